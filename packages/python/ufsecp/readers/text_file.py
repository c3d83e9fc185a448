"""A CSV or JSON file as text, whatever its compression."""

import gzip
import io
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import IO, Any

from ufsecp.files import InputError, compression_of
from ufsecp.readers.source import file_literal

BLOCK = 1 << 20


@contextmanager
def _open_bytes(path: Path) -> Iterator[IO[bytes]]:
    compression = compression_of(path)
    opener: Callable[[Path, str], Any] = open
    damage: tuple[type[Exception], ...] = ()
    if compression == "gzip":
        opener, damage = gzip.open, (EOFError, gzip.BadGzipFile, zlib.error)
    elif compression == "zstd":
        zstd = import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
        opener, damage = zstd.open, (EOFError, zstd.ZstdError)
    try:
        if compression and path.stat().st_size == 0:
            raise EOFError("it has no bytes")
        with opener(path, "rb") as stream:
            yield stream
    except damage as error:
        raise InputError(f"the {compression} stream is cut short (truncated) or damaged: {error}") from None


@dataclass(frozen=True)
class TextFile:
    path: Path
    head: str
    """The first block, less any byte-order mark."""
    tail: bytes
    """The last block, less trailing space."""

    def lines(self) -> Iterator[tuple[int, str]]:
        """Each line with its number, and without the byte-order mark that each appended export may bring."""
        # A column that is ignored may be in any encoding. In the others, a replaced byte makes the cell invalid.
        with _open_bytes(self.path) as stream, io.TextIOWrapper(stream, encoding="utf-8", errors="replace") as text:
            yield from enumerate((line.removeprefix("\ufeff") for line in text), 1)

    def arguments(self) -> str:
        """What DuckDB's readers of text need to know."""
        compression = compression_of(self.path) or "uncompressed"
        return f"{file_literal(self.path)}, compression = '{compression}', hive_partitioning = false"


def inspect(path: Path) -> TextFile:
    """Reads a compressed file to its end, since DuckDB takes one that is cut short for whole."""
    if not path.is_file():
        raise InputError("it is not a regular file, and has to be read more than once")
    with _open_bytes(path) as stream:
        head = tail = stream.read(BLOCK)
        if not compression_of(path):
            stream.seek(max(len(head), path.stat().st_size - BLOCK))
        while block := stream.read(BLOCK):
            tail = block.rstrip() or tail
    if b"\0" in head[:4]:
        raise InputError("it is not UTF-8 text; it may be UTF-16, or compressed without saying so in its name")
    return TextFile(path, head.decode("utf-8-sig", errors="replace"), tail.rstrip())
