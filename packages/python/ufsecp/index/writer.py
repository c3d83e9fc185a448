"""Adds blocks to an index, and takes them back.

The parts always cover the manifest's heights: they grow before it does, and shrink after it. So whenever a run ends,
the next one need only cut the parts back to the manifest.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection

from ufsecp.files import InputError
from ufsecp.index import checksums, disk, manifest, parts
from ufsecp.index.manifest import Manifest
from ufsecp.index.parts import Header, Part
from ufsecp.node.client import Block, Chain, Node
from ufsecp.node.errors import NodeError, UnavailableError

# A part ends with the block that brings it to either size, so the chain alone decides where. The sizes bound the
# memory, and what is written again for each new block.
PART_BLOCKS = 1000
PART_OUTPUTS = 400_000

_INDEX_BLOCKS = """CREATE OR REPLACE TABLE batch AS
    SELECT tx.txid, height::INTEGER AS height, tx.tweak, tx.outputs, tx.vouts, tx.amounts
    FROM (SELECT height, unnest(sp_index_block(block, spent)) AS tx
          FROM (SELECT unnest(?) AS height, unnest(?) AS block, unnest(?) AS spent))"""


class Writer:
    """Made by `open_index`. The part that is still growing is held in the table `open_part`."""

    def __init__(self, connection: DuckDBPyConnection, folder: Path, warn: Callable[[str], None]) -> None:
        self._connection, self._folder, self._warn = connection, folder, warn
        self._manifest = Manifest.read(folder) if (folder / manifest.NAME).exists() else None
        self._full: list[Part] = []
        self._open: list[Header] = []
        self._open_outputs = 0
        self._open_parent: str | None = None
        self._checked: dict[Path, checksums.Stamp] = {}

    @property
    def manifest(self) -> Manifest:
        """As last saved. It exists once `start` has run."""
        assert self._manifest
        return self._manifest

    @property
    def height(self) -> int:
        """Of the last block added, saved or not."""
        return self._open_from + len(self._open) - 1

    @property
    def hash(self) -> str | None:
        """Of the last block added. None in an empty index."""
        return self._open[-1].hash if self._open else self._open_parent

    @property
    def _open_from(self) -> int:
        return self._full[-1].height + 1 if self._full else self.manifest.from_height

    def hash_at(self, height: int) -> str:
        if height >= self._open_from:
            return self._open[height - self._open_from].hash
        *before, part = (part for part in self._full if part.from_height <= height)
        if not checksums.is_sound(part.path):
            raise parts.GapError(part.path, "is damaged", before).with_advice()
        return parts.headers(self._connection, part)[height].hash

    def start(self, node: Node, from_height: int | None) -> None:
        """Makes a new index, or checks that this one is sound and fits the node, and goes on from what was saved."""
        chain = node.chain()
        if self._manifest:
            self._manifest.check_network(chain)
        if not self._manifest or (self._manifest.height < self._manifest.from_height and from_height is not None):
            first = manifest.first_useful_height(chain.network) if from_height is None else from_height
            rewinds = self._manifest.rewinds if self._manifest else 0
            self._save_manifest(Manifest(chain.network, chain.signet_challenge, first, first - 1, rewinds))
        if from_height not in (None, self.manifest.from_height):
            raise InputError(
                f"{self._folder} starts at height {self.manifest.from_height}. "
                f"Leave out --from-height to go on with it, or use a new folder to start at {from_height}"
            )
        try:
            self._cut_to_manifest(self._read_parts(self.manifest.height))
        except parts.GapError as gap:
            self._check_can_fill(gap, node, chain)
            self._warn(f"{gap}. Indexing again from there")
            self._rewind(gap.parts[-1].height if gap.parts else self.manifest.from_height - 1, gap.parts)

    def rewind(self, height: int) -> None:
        """Takes back every block above `height`."""
        self.save()
        try:
            self._rewind(height, self._read_parts(height))
        except parts.GapError as gap:
            raise gap.with_advice() from None

    def add(self, blocks: Sequence[Block]) -> None:
        """The blocks must follow the last one. Those before a damaged one are kept."""
        try:
            columns = [[getattr(block, name) for block in blocks] for name in ("height", "raw", "spent")]
            self._connection.execute(_INDEX_BLOCKS, columns)
        except duckdb.InvalidInputException as error:
            if len(blocks) == 1:
                raise NodeError(f"the node gave a damaged block at height {blocks[0].height}: {error}") from None
            for block in blocks:
                self.add([block])
            return
        outputs = dict(self._connection.execute("SELECT height, sum(len(outputs)) FROM batch GROUP BY ALL").fetchall())
        for block in blocks:
            self._open_parent = self._open_parent or block.parent
            self._open.append(Header(block.hash, block.time))
            self._open_outputs += outputs.get(block.height, 0)
            if self._is_full() or block is blocks[-1]:
                sql = "INSERT INTO open_part FROM batch WHERE height BETWEEN ? AND ?"
                self._connection.execute(sql, [self._open_from, block.height])
            if self._is_full():
                self.save()
                self._close_part()

    def save(self) -> None:
        """Puts every block that was added on disk, for readers and for the next run."""
        if self.height > self.manifest.height:
            self._write_open_part()
            self._save_manifest(replace(self.manifest, height=self.height))

    def _read_parts(self, cut_at: int) -> list[Part]:
        """Checks each file that this run has not written or checked."""
        # The part that is cut will get a new checksum, which would hide any damage.
        for path in parts.paths_from(self._folder, cut_at)[:1]:
            self._checked.pop(path, None)
        stamps = {path: checksums.stamp(path) for path in parts.paths_in(self._folder)}
        damaged = checksums.damaged([path for path in stamps if self._checked.get(path) != stamps[path]])
        self._checked = {path: stamp for path, stamp in stamps.items() if path not in damaged}
        # From this, readers learn which files they need not check, and of damage that may have to stay.
        self._save_manifest(self.manifest)
        return parts.read(self._connection, self._folder, self.manifest, damaged)

    def _check_can_fill(self, gap: parts.GapError, node: Node, chain: Chain) -> None:
        """The parts after a gap may be the only copy of their blocks. A node prunes from the bottom up."""
        kept = "Nothing was removed. Restore the file from a copy, or run `ufsecp index` with a node that has them"
        if chain.syncing and chain.height < self.manifest.height:
            raise UnavailableError(f"{gap}, and {node.name} has synced only to height {chain.height}. {kept}")
        try:
            node.block(int(gap.path.stem))
        except NodeError as error:
            raise type(error)(f"{gap}, and {error}. {kept}") from None

    def _rewind(self, height: int, sound: list[Part]) -> None:
        self._save_manifest(replace(self.manifest, height=height, rewinds=self.manifest.rewinds + 1))
        self._cut_to_manifest([part for part in sound if part.from_height <= height])

    def _cut_to_manifest(self, kept: list[Part]) -> None:
        # From the top down, so that what remains is always a chain without a gap.
        for path in sorted(set(parts.paths_in(self._folder)) - {part.path for part in kept}, reverse=True):
            disk.remove(path)
            self._checked.pop(path, None)
        self._full = kept[:-1]
        self._empty_open_part(kept[-1].parent if kept else None)
        if not kept:
            return
        last, height = kept[-1], self.manifest.height
        sql = f"INSERT INTO open_part FROM {parts.READ} WHERE height <= {height}"
        self._connection.execute(sql, {"files": parts.patterns([last.path])})
        self._open = [header for at, header in parts.headers(self._connection, last).items() if at <= height]
        sql = "SELECT coalesce(sum(len(outputs)), 0) FROM open_part"
        self._open_outputs = self._connection.execute(sql).fetchall()[0][0]
        if last.height > height:
            self._write_open_part()
        if self._is_full():
            self._close_part()

    def _is_full(self) -> bool:
        return len(self._open) >= PART_BLOCKS or self._open_outputs >= PART_OUTPUTS

    def _close_part(self) -> None:
        assert self._open_parent and self.hash
        path = parts.path_of(self._folder, self._open_from)
        self._full.append(Part(path, self._open_from, self.height, self._open_parent, self.hash))
        self._empty_open_part(self._full[-1].hash)

    def _empty_open_part(self, parent: str | None) -> None:
        self._connection.execute(f"CREATE OR REPLACE TABLE open_part ({parts.COLUMNS})")
        self._open, self._open_outputs, self._open_parent = [], 0, parent

    def _write_open_part(self) -> None:
        assert self._open_parent
        path = parts.path_of(self._folder, self._open_from)
        with disk.replacing(path) as partial:
            parts.write(self._connection, "open_part", partial, self._open_from, self._open_parent, self._open)
        self._checked[path] = checksums.stamp(path)

    def _save_manifest(self, new: Manifest) -> None:
        with disk.replacing(self._folder / manifest.NAME) as partial:
            partial.write_bytes(new.text(self._checked).encode())
        self._manifest = new


@contextmanager
def open_index(folder: Path, warn: Callable[[str], None]) -> Iterator[Writer]:
    """Creates the folder if need be, and locks it."""
    folder = folder.expanduser().absolute()
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.glob("*.parquet")) and not (folder / manifest.NAME).exists():
        raise InputError(f"{folder} holds Parquet files but no {manifest.NAME}, so it is no index. Use an empty folder")
    with disk.locked(folder), parts.connect() as connection:
        yield Writer(connection, folder, warn)
