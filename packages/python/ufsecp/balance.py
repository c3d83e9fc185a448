"""Finds a wallet's coins in an index, and asks a node which of them are spent."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection

from ufsecp.files import InputError
from ufsecp.index import checksums, parts, snapshot
from ufsecp.index.manifest import Manifest
from ufsecp.index.parts import Part
from ufsecp.index.snapshot import ATTEMPTS, Snapshot
from ufsecp.keys import Keys
from ufsecp.node.client import Chain, Node
from ufsecp.node.errors import NodeError
from ufsecp.query import Search
from ufsecp.scan import Payment, Progress, scan_paths

# The first query reads two columns of every part, and the second all columns of a few.
_PAID_HEIGHTS = f"""SELECT DISTINCT height FROM (SELECT height, unnest(outputs) AS key FROM {parts.READ})
    SEMI JOIN received USING (key) WHERE height BETWEEN $first AND $last"""
_PAID_OUTPUTS = f"""SELECT key, txid, vout, height, amount
    FROM (SELECT txid, height, unnest(outputs) AS key, unnest(vouts) AS vout, unnest(amounts) AS amount
          FROM {parts.READ} SEMI JOIN paid USING (height))
    SEMI JOIN received USING (key) ORDER BY height, txid, vout"""


@dataclass(frozen=True)
class Coin:
    txid: str
    vout: int
    height: int
    time: int
    """Of its block."""
    amount: int
    label: int | None
    spend_tweak: bytes = field(repr=False)
    spent: bool | None = None


@dataclass(frozen=True)
class Found:
    index: Snapshot
    from_height: int
    coins: list[Coin]


def find_coins(
    folder: Path,
    wallet: Keys,
    from_height: int = 0,
    *,
    node: Node | None = None,
    cluster: str | None = None,
    insecure: bool = False,
    progress: Progress | None = None,
) -> Found:
    """The wallet's coins in the index, in order of height. Only with a `node` is `spent` known."""
    folder = folder.expanduser()
    with parts.connect() as connection:
        for _ in range(ATTEMPTS):
            manifest, stamps = Manifest.read(folder), snapshot.stamps(folder)
            first = max(from_height, manifest.from_height)
            try:
                changed = checksums.unchecked(folder, parts.paths_from(folder, first))
                index = snapshot.take(connection, folder, manifest, changed)
                if node:
                    check_node(node, index)
                coins = _search(connection, index, wallet, first, cluster, insecure, progress)
            except (InputError, OSError, LookupError, ValueError, TypeError, duckdb.Error) as error:
                if (manifest, stamps) != (Manifest.read(folder), snapshot.stamps(folder)):
                    continue
                if suspects := _suspects(folder, error):
                    snapshot.take(connection, folder, manifest, suspects)
                raise
            if Manifest.read(folder).rewinds == manifest.rewinds:
                return Found(index, first, _mark_spent(node, index, coins) if node else coins)
    raise InputError(f"{folder} changed during each of {ATTEMPTS} searches. Try again when the indexer has caught up")


def check_node(node: Node, index: Snapshot) -> Chain:
    """To a node that lacks a coin's block, the coin looks spent."""
    chain, height = node.chain(), index.manifest.height
    index.manifest.check_network(chain)
    if node.block_hash(height) == index.hash:
        return chain
    if chain.height < height:
        raise NodeError(
            f"{node.name} is behind the index: its chain ends at height {chain.height}, and the index at {height}. "
            "It would call coins spent. Wait until it has synced, or run `ufsecp index` if the chain was reorganised"
        )
    raise NodeError(
        f"the index's last block, at height {height}, is not on the chain of {node.name}, which would call coins "
        "spent. Run `ufsecp index` to follow the node's branch"
    )


def _suspects(folder: Path, error: Exception) -> list[Path]:
    """The parts whose damage would explain an error. Our own errors name the file if they are about one."""
    paths = parts.paths_in(folder)
    return [path for path in paths if path.name in str(error) or not isinstance(error, InputError | OSError)]


def _search(
    connection: DuckDBPyConnection,
    index: Snapshot,
    wallet: Keys,
    first: int,
    cluster: str | None,
    insecure: bool,
    progress: Progress | None,
) -> list[Coin]:
    heights = range(first, index.manifest.height + 1)
    if not heights:
        return []
    wanted = [part for part in index.parts if part.height >= first]
    rows = parts.rows(connection, wanted)
    paths = [part.path.absolute() for part in wanted]
    result = scan_paths(paths, Search.of(wallet, None, True), cluster, progress, insecure)
    # The last part may have grown meanwhile.
    if result.rows_read != rows and not rows < result.rows_read <= parts.rows(connection, wanted):
        cause = "A worker's copy of the index differs from this one. Copy the folder to every worker again"
        raise InputError(
            f"the scan read {result.rows_read:,} rows, but the index holds {rows:,}, so it may have missed payments. "
            + (cause if cluster else "Run `ufsecp index`, which checks every file")
        )
    received = {payment.output_key: payment for payment in result.payments}
    return _outputs_to(connection, wanted, heights, received) if received else []


def _outputs_to(
    connection: DuckDBPyConnection, wanted: Sequence[Part], heights: range, received: dict[bytes, Payment]
) -> list[Coin]:
    """Every output to these keys. Anyone can pay one again, in a transaction with another tweak or with none."""
    keys = " ".join(key.hex() for key in received)
    connection.execute("CREATE OR REPLACE TABLE received AS SELECT unhex(unnest(split(?, ' '))) AS key", [keys])
    files = parts.patterns([part.path for part in wanted])
    connection.execute(
        f"CREATE OR REPLACE TABLE paid AS {_PAID_HEIGHTS}", {"files": files, "first": heights[0], "last": heights[-1]}
    )
    paid = {height for (height,) in connection.execute("FROM paid").fetchall()}
    paid_parts = [part for part in wanted if not paid.isdisjoint(range(part.from_height, part.height + 1))]
    if not paid_parts:
        return []
    times = {
        height: header.time
        for part in paid_parts
        for height, header in parts.headers(connection, part).items()
        if height in paid
    }
    rows = connection.execute(_PAID_OUTPUTS, {"files": parts.patterns([part.path for part in paid_parts])}).fetchall()
    return [
        Coin(txid.hex(), vout, height, times[height], amount, received[key].label, received[key].spend_tweak)
        for key, txid, vout, height, amount in rows
    ]


def _mark_spent(node: Node, index: Snapshot, coins: list[Coin]) -> list[Coin]:
    check_node(node, index)
    unspent = node.unspent([(coin.txid, coin.vout) for coin in coins])
    check_node(node, index)
    return [replace(coin, spent=not is_unspent) for coin, is_unspent in zip(coins, unspent, strict=True)]
