"""Finds transactions whose outputs are spread over several rows.

Only the first payment of such a transaction is found, and its position is wrong. That one is always found, though, so
it is enough to look for the transactions that paid.
"""

from collections import defaultdict
from collections.abc import Iterable

from duckdb import DuckDBPyConnection

from ufsecp.files import InputError
from ufsecp.readers.source import Source
from ufsecp.records import Payment

SAMPLE_ROWS = 2048

Transaction = tuple[bytes | None, int | None, bytes]
"""The txid, the height and the compressed tweak."""


class SplitTransactionError(InputError):
    """The rows that it is about may be in different files."""

    def __init__(self) -> None:
        super().__init__(
            "a transaction has several rows, as when there is one row for each output. Each needs one row with all its"
            " outputs: export SELECT txid, height, tweak, list(outputs) AS outputs ... GROUP BY ALL"
        )


def refuse_within(connection: DuckDBPyConnection, source: Source, found: list[Payment]) -> None:
    """The first rows count too, since the rest of the paying transaction may be in a file that was not given."""
    heights = {payment.height for payment in found}
    is_paid = f"height IN ({','.join(str(height or 0) for height in heights)})"
    is_paid += " OR height IS NULL" if None in heights else ""
    split = connection.execute(
        f"""FROM ((FROM ({source.sql}) LIMIT {SAMPLE_ROWS}) UNION ALL (FROM ({source.sql}) WHERE {is_paid}))
        SELECT 1 WHERE txid IS NOT NULL OR problem IS NULL
        GROUP BY hash(txid), hash(tweak), height
        HAVING count(tweak) > 0 AND min(hash(outputs)) != max(hash(outputs)) LIMIT 1"""
    )
    if split.fetchall():
        raise SplitTransactionError


def has_single_outputs(connection: DuckDBPyConnection, source: Source) -> bool:
    """Whether the first rows are those of an export with one row for each output."""
    sql = f"SELECT 1 FROM (FROM ({source.sql}) LIMIT {SAMPLE_ROWS}) WHERE len(outputs) > 1 LIMIT 1"
    return source.rows > 0 and not connection.execute(sql).fetchall()


def paid_keys(payments: Iterable[Payment]) -> dict[Transaction, set[bytes]]:
    keys = defaultdict(set)
    for payment in payments:
        keys[payment.txid, payment.height, payment.tweak].add(payment.output_key)
    return dict(keys)


def look_up(connection: DuckDBPyConnection, source: Source, wanted: Iterable[Transaction]) -> set[Transaction]:
    """Those of these transactions that have a row."""
    wanted = set(wanted)
    names = ",".join(f"{(txid or b'').hex().upper()}:{'' if height is None else height}" for txid, height, _ in wanted)
    sql = f"""SELECT txid, height, try(secp256k1_ec_pubkey_serialize(tweak, 'compressed')) FROM ({source.sql})
        WHERE concat(hex(txid), ':', height) IN (SELECT unnest(string_split(?, ',')))"""
    return wanted.intersection(connection.execute(sql, [names]).fetchall())
