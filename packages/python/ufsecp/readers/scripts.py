"""Keeps a file of scripts from paying through a script that only looks like a key, a prefix or text.

A sender can write any script, but a scan takes 32 bytes for a key, 8 for a prefix, and text for what it spells.
"""

from duckdb import DuckDBPyConnection

from ufsecp.readers.cells import matches
from ufsecp.readers.source import Source

SAMPLE_ROWS = 2048
HEX_KEY_OR_PREFIX = r"\s*(0[xX])?([0-9a-fA-F]{16}|[0-9a-fA-F]{64})\s*"
TAPROOT_TEXT = r"(?i)\s*((0x)?5120[0-9a-f]{64}|(bc|tb|bcrt)1p[a-z0-9]{58})\s*"
# As DuckDB shows a BLOB that is a word of 16 characters or more, perhaps between spaces, tabs or line ends.
SHOWN_WORD = r"( |\\x0[9ACD])*[0-9a-zA-Z]{16,}( |\\x0[9ACD])*"


def _any(condition: str) -> str:
    return f"len([1 FOR e IN outputs IF {condition}]) > 0"


def blank_lookalikes(connection: DuckDBPyConnection, source: Source, *, is_text: bool) -> Source:
    """If the first rows show a file of scripts, such outputs become NULL, so that the others keep their positions.

    A row with nothing but keys or prefixes stays as it is, since it may be of an appended export in that form.
    """
    if is_text:
        is_taproot, is_bare, is_word = matches("e", TAPROOT_TEXT), matches("e", HEX_KEY_OR_PREFIX), "false"
        is_script = f"e != '' AND NOT {is_bare}"
    else:
        is_taproot, is_bare = r"octet_length(e) = 34 AND e[:2] = '\x51\x20'::BLOB", "octet_length(e) IN (8, 32)"
        is_word = f"CASE WHEN {is_taproot} OR {is_bare} THEN false ELSE {matches('e::VARCHAR', SHOWN_WORD)} END"
        is_script = "octet_length(e) NOT IN (0, 8, 32)"
    kind = f"CASE WHEN {_any(is_taproot)} THEN 1 WHEN {_any(f'{is_bare} OR {is_word}')} THEN -1 ELSE 0 END"
    sample = f"FROM ({source.sql}) WHERE tweak IS NOT NULL LIMIT {SAMPLE_ROWS}"
    ((lead_of_scripts,),) = connection.execute(f"SELECT coalesce(sum({kind}), 0) FROM ({sample})").fetchall()
    if lead_of_scripts <= 0:
        return source
    kept = f"[CASE WHEN NOT (({is_bare} AND given) OR {is_word}) THEN e END FOR e IN outputs]"
    return source.keep(_any(is_script)).step(f"{kept} AS outputs")
