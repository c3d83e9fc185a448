"""Turns a Parquet, CSV or JSON file of transactions into the columns that a scan takes.

DuckDB reads the rows, and guesses nothing: a guess from the first rows can be wrong for the rest.
"""

import codecs
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from duckdb import DuckDBPyConnection

from ufsecp.files import KNOWN_NAMES, InputError, compression_of, format_of
from ufsecp.readers import cells, csv_file, json_file, outputs, parquet_file, text_file
from ufsecp.readers.source import EMPTY, Scratch, Source


def _is_parquet(path: Path) -> bool:
    return format_of(path) == "parquet" and not compression_of(path)


def groups(connection: DuckDBPyConnection, paths: Sequence[Path]) -> Iterator[list[Path]]:
    """The files, in runs that one query can read."""

    def layout(path: Path) -> object:
        return (_is_parquet(path) and parquet_file.plain_layout(connection, path)) or path

    for _, group in groupby(paths, layout):
        yield list(group)


def _source(connection: DuckDBPyConnection, paths: Sequence[Path], scratch: Scratch) -> Source:
    if _is_parquet(paths[0]):
        return parquet_file.read(connection, paths)
    (path,) = paths
    file_format = format_of(path)
    if file_format not in ("csv", "json"):
        raise InputError(KNOWN_NAMES)
    file = text_file.inspect(path)
    if not file.head.strip() and not file.tail.removeprefix(codecs.BOM_UTF8).strip():
        return EMPTY
    read = csv_file.read if file_format == "csv" else json_file.read
    return read(connection, file, scratch)


def _height_in_folder(path: Path) -> str | None:
    """An export that is partitioned by height has it only in the folders' names."""
    matches = (re.fullmatch(r"height=(\d+)", folder.name, re.IGNORECASE) for folder in path.parents)
    return next((match[1] for match in matches if match), None)


def transactions(connection: DuckDBPyConnection, paths: Sequence[Path], scratch: Scratch) -> Source:
    """A group's rows, in types that a scan takes."""
    source = _source(connection, paths, scratch)
    if not source.has_height and (height := _height_in_folder(paths[0])):
        source = replace(source, sql=f"SELECT * REPLACE ('{height}' AS height) FROM ({source.sql})")
    return outputs.convert(connection, cells.convert(source))
