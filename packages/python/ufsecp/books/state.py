"""The file of `--state`: what was scanned, and the events that `watch` has numbered. docs/state.md has the layout."""

import base64
import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from ufsecp import private
from ufsecp.calls import Row
from ufsecp.files import InputError
from ufsecp.keys import Keys

VERSION = 1
START = b'{"ufsecp_state": '


@dataclass(frozen=True)
class Header:
    wallets: list[str]
    """A hash of each wallet's keys, sorted."""
    checkpoint: str | None = None
    """From `sp_balance`, in base64."""
    height: int = -1
    """Where the checkpoint ends."""
    seq: int = 0
    """Of the last event."""
    delivered: int = 0
    """The events up to this one are known to have reached their reader."""
    tip: dict[str, Any] | None = None
    """The `height` and `hash` of the last `tip` event, and the index's `rewinds` then."""


def fingerprint(keys: Keys) -> str:
    return hashlib.sha256(b"ufsecp state" + keys.scan_key + keys.spend_key).hexdigest()


class State:
    """Made by `open_state`. The events stay on disk, since every block adds one."""

    def __init__(self, path: Path, wallets: Sequence[Keys]) -> None:
        self._path = path
        self.header = Header(sorted(map(fingerprint, wallets)))
        self.load()

    def load(self) -> None:
        self._exists = self._path.exists()
        stored = self._read_header() if self._exists else self.header
        if stored.wallets != self.header.wallets:
            raise InputError(f"{self._path} is the state of another wallet, or of another set of them. Use a new file")
        self.header = stored

    @property
    def checkpoints(self) -> list[bytes]:
        return [base64.b64decode(self.header.checkpoint)] if self.header.checkpoint else []

    def events(self) -> Iterator[Row]:
        """Every event in order, but for the `tip` events that were delivered."""
        return islice(self._items(), 1, None) if self._exists else iter([])

    def save(self, result: Row | None = None, events: Iterable[Row] = (), **changes: Any) -> None:
        """In one step, keeps the checkpoint of a result, adds events, and changes fields of the header."""
        header = replace(self.header, **changes)
        if result:
            header = replace(
                header, checkpoint=base64.b64encode(result["checkpoint"]).decode(), height=result["height"]
            )
        kept = (event for event in self.events() if event["event"] != "tip" or event["seq"] > header.delivered)
        items = chain([{"ufsecp_state": VERSION, **asdict(header)}], kept, events)
        private.replace(self._path, _sealed(json.dumps(item).encode() + b"\n" for item in items))
        self.header, self._exists = header, True

    def _read_header(self) -> Header:
        if not self._path.is_file():
            raise InputError(f"{self._path} is not a file, so it cannot be a state. Use a new name")
        with self._path.open("rb") as file:
            start = file.read(len(START) + 10)
        if not start.startswith(START):
            raise InputError(f"{self._path} is not a state file of ufsecp, so it is left as it is. Use a new name")
        version = start.removeprefix(START).partition(b",")[0]
        if version.isdigit() and int(version) > VERSION:
            raise InputError(f"{self._path} has format version {int(version)}, newer than this release. Upgrade ufsecp")
        return Header(**{name: value for name, value in next(self._items()).items() if name != "ufsecp_state"})

    def _items(self) -> Iterator[Row]:
        """Every line but the last, once the checksum in that one has been found right."""
        with self._path.open("rb") as file:
            digest, last, count = hashlib.sha256(), b"", 0
            for line in file:
                digest.update(last)
                last, count = line, count + 1
            if last != _seal(digest.hexdigest()):
                raise InputError(
                    f"{self._path} is damaged. Restore it from a copy, or delete it to scan again. "
                    "`watch` then numbers its events from 1 again"
                )
            file.seek(0)
            yield from map(json.loads, islice(file, count - 1))


def _seal(digest: str) -> bytes:
    return json.dumps({"sha256": digest}).encode() + b"\n"


def _sealed(lines: Iterable[bytes]) -> Iterator[bytes]:
    digest = hashlib.sha256()
    for line in lines:
        digest.update(line)
        yield line
    yield _seal(digest.hexdigest())


@contextmanager
def open_state(path: Path, wallets: Sequence[Keys]) -> Iterator[State]:
    """The system ends the lock with the process, however that dies."""
    import filelock

    path = path.resolve()
    if not path.parent.is_dir():
        raise InputError(f"--state: there is no folder {path.parent}")
    lock = filelock.FileLock(path.with_name(f".{path.name}.ufsecp-lock"), mode=0o600)
    try:
        held = lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"another process is using {path}. Each needs a state file of its own") from None
    with held:
        state = State(path, wallets)
        # A restored copy may be readable by others.
        with suppress(FileNotFoundError):
            os.chmod(path, 0o600)
        yield state
