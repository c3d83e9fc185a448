"""Locking and replacing files, on each operating system."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ufsecp.files import InputError
from ufsecp.index import manifest

LOCK = f"{manifest.NAME}.lock"
PARTIAL = f"{manifest.NAME}.partial"

if sys.platform == "win32":
    import msvcrt

    READER_SECONDS = 600

    def _lock(descriptor: int) -> None:
        try:
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        except OSError as error:
            raise BlockingIOError from error

    def _change(folder: Path, change: Callable[[], object]) -> None:
        """Windows neither replaces nor removes a file while a reader has it open."""
        deadline = time.monotonic() + READER_SECONDS
        while True:
            try:
                change()
                return
            except PermissionError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.05)

else:
    import fcntl

    def _lock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def _change(folder: Path, change: Callable[[], object]) -> None:
        """Syncs the folder, so that a power cut keeps the changes in their order."""
        change()
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The system ends the lock with the process, however that dies."""
    with (folder / LOCK).open("ab") as file:
        try:
            _lock(file.fileno())
        except BlockingIOError:
            raise InputError(f"another `ufsecp index` is running on {folder}, and has locked it") from None
        (folder / PARTIAL).unlink(missing_ok=True)
        yield


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a path to write, which then takes the place of `path` in one step. Needs the lock."""
    partial = path.with_name(PARTIAL)
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        _change(path.parent, lambda: partial.replace(path))
    finally:
        partial.unlink(missing_ok=True)


def remove(path: Path) -> None:
    _change(path.parent, path.unlink)
