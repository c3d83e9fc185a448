"""Each part's CRC-32, and the record of which files were found to match theirs."""

import json
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ufsecp.index import manifest

_MARK, _ZEROS = b"crc32=", b"00000000"
BLANK = (_MARK + _ZEROS).decode()
"""What a part's metadata holds until `seal` fills it in."""
_THREADS = 4
"""Each holds one part in memory, which is some 50 MB."""

Stamp = str
"""What the file system says of a file. It changes when the file is written or copied, but not when a disk decays."""


def _checksum(content: bytes) -> tuple[slice, bytes]:
    """Where its digits are, and what they must be. Rows precede the metadata, so they cannot fake the last mark."""
    start = content.rindex(_MARK) + len(_MARK)
    digits, view = slice(start, start + len(_ZEROS)), memoryview(content)
    crc = zlib.crc32(view[digits.stop :], zlib.crc32(_ZEROS, zlib.crc32(view[:start])))
    return digits, b"%08x" % crc


def seal(path: Path) -> None:
    with path.open("r+b") as file:
        digits, checksum = _checksum(file.read())
        file.seek(digits.start)
        file.write(checksum)


def is_sound(path: Path) -> bool:
    """Reads the whole file. One that cannot be read is not known to be damaged, so that is an `OSError`."""
    content = path.read_bytes()
    try:
        digits, checksum = _checksum(content)
    except ValueError:
        return False
    return content[digits] == checksum


def damaged(paths: Sequence[Path]) -> set[Path]:
    with ThreadPoolExecutor(_THREADS) as pool:
        return {path for path, sound in zip(paths, pool.map(is_sound, paths), strict=True) if not sound}


def stamp(path: Path) -> Stamp:
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def unchecked(folder: Path, paths: Sequence[Path]) -> list[Path]:
    """Those that changed since the indexer wrote or checked them. Without a usable record, all."""
    try:
        stamps = dict(json.loads((folder / manifest.NAME).read_bytes())["checked"])
    except (ValueError, LookupError, TypeError):
        stamps = {}
    return [path for path in paths if stamps.get(path.name) != stamp(path)]
