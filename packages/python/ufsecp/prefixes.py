"""Tells rows whose outputs are 8-byte prefixes from rows of full keys or scripts.

More labels cost nothing for a key, but each adds to the time of a row of prefixes. So the two get different labels.
"""

from duckdb import DuckDBPyConnection

from ufsecp.readers.cells import matches
from ufsecp.readers.scripts import HEX_KEY_OR_PREFIX

HEX_PREFIX = r"\s*(0[xX])?[0-9a-fA-F]{16}\s*"
HEX_OP_RETURN = r"\s*(0[xX])?6[aA].*"


def condition(connection: DuckDBPyConnection, rows: str) -> str | None:
    """SQL that is true for those of the query's rows that have prefixes. None if its type holds nothing else."""
    column_type = connection.execute(f"DESCRIBE SELECT outputs FROM ({rows})").fetchall()[0][1]
    if column_type == "BIGINT[]":
        return None
    if column_type == "BLOB[]":
        # The scan also reads hex text that was stored as bytes.
        size, text = "octet_length(e)", "CASE WHEN octet_length(e) = 8 THEN hex(e) ELSE e::VARCHAR END"
        is_long_script = f"{size} > 8 AND {size} != 32 AND NOT {matches('e::VARCHAR', HEX_KEY_OR_PREFIX)}"
    else:
        size, text = "strlen(e)", "e"
        is_long_script = f"{size} > 16 AND NOT {matches('e', HEX_KEY_OR_PREFIX)}"
    short = f"[{text} FOR e IN outputs IF {size} < 32]"
    prefixes = f"[e FOR e IN {short} IF {matches('e', HEX_PREFIX)}]"
    # 8 bytes are a script beside a longer script, and beside a key if they start with OP_RETURN.
    has_only_prefixes = f"len({prefixes}) = len([e FOR e IN outputs IF {size} > 0])"
    has_other_start = f"len([e FOR e IN {prefixes} IF NOT {matches('e', HEX_OP_RETURN)}]) > 0"
    has_no_long_script = f"len([e FOR e IN outputs IF {is_long_script}]) = 0"
    is_of_prefixes = f"{has_only_prefixes} OR ({has_other_start} AND {has_no_long_script})"
    return f"CASE WHEN len({prefixes}) > 0 THEN {is_of_prefixes} ELSE false END"
