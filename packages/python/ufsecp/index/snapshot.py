"""An index at one moment, for a reader, who must know that it is whole."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection

from ufsecp.files import InputError, is_in_index
from ufsecp.index import checksums, parts
from ufsecp.index.manifest import Manifest
from ufsecp.index.parts import Part

ATTEMPTS = 10
"""How often a reader starts again because the indexer changed a file under it."""


@dataclass(frozen=True)
class Snapshot:
    manifest: Manifest
    parts: list[Part]
    hash: str
    """Of its last block."""


def take(connection: DuckDBPyConnection, folder: Path, manifest: Manifest, to_check: Sequence[Path]) -> Snapshot:
    """Fails unless the parts cover the manifest's heights, and those in `to_check` match their checksums."""
    damaged = checksums.damaged(to_check)
    try:
        found = parts.read(connection, folder, manifest, damaged)
    except parts.GapError as gap:
        # Damage to the heights or the hash of a part looks like a fault of the next one.
        if gap.parts and not checksums.is_sound(gap.parts[-1].path):
            raise parts.GapError(gap.parts[-1].path, "is damaged", gap.parts[:-1]).with_advice() from None
        raise gap.with_advice() from None
    if not found:
        raise InputError(f"{folder} holds no block yet. Run `ufsecp index`")
    return Snapshot(manifest, found, parts.header(connection, found, manifest.height).hash)


def stamps(folder: Path) -> list[tuple[Path, int]] | None:
    """If these differ before and after an error, the indexer may have caused it."""
    try:
        return [(path, path.stat().st_mtime_ns) for path in parts.paths_in(folder)]
    except FileNotFoundError:
        return None


def check_indexes(files: Sequence[Path]) -> None:
    """Each index that has files among these must be of a known version, and whole if all its parts are among them."""
    named = set(files)
    for folder in sorted({file.parent for file in files if is_in_index(file)}):
        for attempts_left in reversed(range(ATTEMPTS)):
            manifest, before, paths = Manifest.read(folder), stamps(folder), parts.paths_in(folder)
            try:
                if named.issuperset(paths) and manifest.height >= manifest.from_height:
                    with parts.connect() as connection:
                        take(connection, folder, manifest, checksums.unchecked(folder, paths))
                break
            except (InputError, OSError, duckdb.Error):
                if not attempts_left or (manifest, before) == (Manifest.read(folder), stamps(folder)):
                    raise
