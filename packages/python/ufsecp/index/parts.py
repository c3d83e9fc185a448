"""An index's Parquet files. Each is a part: the rows of a run of blocks, with those blocks' hashes and times."""

import glob
import json
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import duckdb
from duckdb import DuckDBPyConnection

import ufsecp
from ufsecp.files import InputError
from ufsecp.index import checksums
from ufsecp.index.manifest import Manifest

COLUMNS = "txid BLOB, height INTEGER, tweak BLOB, outputs BLOB[], vouts UINTEGER[], amounts BIGINT[]"
READ = "read_parquet($files, hive_partitioning = false)"
"""Takes `patterns(...)` as `$files`."""
ROW_GROUP_ROWS = 32_768
"""Small enough that several threads can read one part."""


class Header(NamedTuple):
    hash: str
    time: int


class Part(NamedTuple):
    path: Path
    from_height: int
    height: int
    parent: str
    """The hash of the block before its first."""
    hash: str
    """The hash of its last block."""


class GapError(InputError):
    """The parts do not reach the manifest's height. `parts` are the sound ones before the gap."""

    def __init__(self, path: Path, problem: str, parts: list[Part]) -> None:
        super().__init__(f"{path} {problem}, so the index lacks blocks from height {int(path.stem)}")
        self.path, self.parts = path, parts

    def with_advice(self) -> InputError:
        remove = "delete it and " if self.path.exists() else ""
        return InputError(
            f"{self}. Restore the file from a copy, or {remove}run `ufsecp index {self.path.parent} --node URL`, "
            "which indexes again from there"
        )


def connect() -> DuckDBPyConnection:
    """A database that caches no file, since the last part is replaced under the same name, and that spills nothing."""
    connection = ufsecp.connect(config={"enable_external_file_cache": False, "temp_directory": ""})
    connection.execute("SET enable_progress_bar = false")
    return connection


def path_of(folder: Path, from_height: int) -> Path:
    return folder / f"{from_height:09}.parquet"


def paths_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if re.fullmatch(r"[0-9]{9}\.parquet", path.name))


def paths_from(folder: Path, height: int) -> list[Path]:
    """The part that holds `height`, and those after it."""
    paths = paths_in(folder)
    return paths[max(sum(int(path.stem) <= height for path in paths) - 1, 0) :]


def patterns(paths: Sequence[Path]) -> list[str]:
    """DuckDB reads every file name as a pattern."""
    return [glob.escape(str(path.absolute())) for path in paths]


def write(
    connection: DuckDBPyConnection, table: str, path: Path, from_height: int, parent: str, headers: Sequence[Header]
) -> None:
    height = from_height + len(headers) - 1
    summary = {"from_height": from_height, "height": height, "parent": parent, "hash": headers[-1].hash}
    blocks = [{"height": height, **header._asdict()} for height, header in enumerate(headers, from_height)]
    connection.execute(
        f"""COPY {table} TO {_literal(str(path))} (FORMAT parquet, USE_TMP_FILE false, ROW_GROUP_SIZE {ROW_GROUP_ROWS},
        KV_METADATA {{'ufsecp.part': {_literal(json.dumps(summary))},
                      'ufsecp.blocks': {_literal(json.dumps(blocks))},
                      'ufsecp.checksum': '{checksums.BLANK}'}})"""
    )
    checksums.seal(path)


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def headers(connection: DuckDBPyConnection, part: Part) -> dict[int, Header]:
    """By height, in order."""
    sql = "SELECT value FROM parquet_kv_metadata(?) WHERE key = 'ufsecp.blocks'"
    ((blocks,),) = connection.execute(sql, [patterns([part.path])]).fetchall()
    return {block["height"]: Header(block["hash"], block["time"]) for block in json.loads(blocks)}


def header(connection: DuckDBPyConnection, parts: Sequence[Part], height: int) -> Header:
    part = next(part for part in parts if height <= part.height)
    return headers(connection, part)[height]


def rows(connection: DuckDBPyConnection, parts: Sequence[Part]) -> int:
    sql = "SELECT sum(num_rows) FROM parquet_file_metadata(?)"
    return int(connection.execute(sql, [patterns([part.path for part in parts])]).fetchall()[0][0])


def _summaries(connection: DuckDBPyConnection, paths: Sequence[Path]) -> dict[str, bytes]:
    """Each part's `ufsecp.part`, by its file name. A damaged file has none."""
    sql = "SELECT parse_filename(file_name), value FROM parquet_kv_metadata(?) WHERE key = 'ufsecp.part'"
    try:
        return dict(connection.execute(sql, [patterns(paths)]).fetchall()) if paths else {}
    except duckdb.OutOfMemoryException:
        raise
    except (duckdb.Error, UnicodeError):
        if len(paths) > 1:
            return {name: summary for path in paths for name, summary in _summaries(connection, [path]).items()}
        # A file that cannot be read at all is not known to be damaged, so the indexer must not drop it.
        paths[0].read_bytes()
        return {}


def read(
    connection: DuckDBPyConnection, folder: Path, manifest: Manifest, damaged: Collection[Path] = ()
) -> list[Part]:
    """The parts that cover the manifest's heights. While a change is under way, the last may go beyond them.

    It reads only their metadata. `damaged` are the files that are known not to match their checksums.
    """
    summaries = _summaries(connection, [path for path in paths_in(folder) if path not in damaged])
    parts: list[Part] = []
    while (start := parts[-1].height + 1 if parts else manifest.from_height) <= manifest.height:
        path = path_of(folder, start)
        try:
            summary = json.loads(summaries[path.name])
            part = Part(path, *(summary[field] for field in Part._fields[1:]))
        except (ValueError, LookupError, TypeError):
            raise GapError(path, "is damaged" if path.exists() else "is missing", parts) from None
        if not start == part.from_height <= part.height or (parts and part.parent != parts[-1].hash):
            raise GapError(path, "does not link to the file before it", parts)
        parts.append(part)
    return parts
