"""`ufsecp watch`.

An event is saved with its number before it is printed, and is printed again by the next run unless it is known to have
arrived. So a kill at any moment repeats events, and loses none.
"""

import argparse
import signal
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from duckdb import DuckDBPyConnection

from ufsecp import calls, keys
from ufsecp.books import outlet
from ufsecp.books.events import Books
from ufsecp.books.search import Search
from ufsecp.books.state import State, fingerprint, open_state
from ufsecp.calls import Row
from ufsecp.commands import options as shared
from ufsecp.files import INDEX_MANIFEST, InputError
from ufsecp.terminal import Commands, complain

POLL_SECONDS = 0.2


class Watcher:
    def __init__(self, connection: DuckDBPyConnection, search: Search, state: State) -> None:
        self._connection, self._search, self._state = connection, search, state
        self._books = Books(state.events())
        self._printed = state.header.delivered
        self._searched: object = None
        self._said: list[str] = []

    def follow(self) -> NoReturn:
        self._print(event for event in self._state.events() if event["seq"] > self._state.header.delivered)
        seen = _stamp(self._search.folder)
        self._report(self._look())
        while True:
            while seen == (seen := _stamp(self._search.folder)):
                outlet.sleep(POLL_SECONDS)
            try:
                found = self._look()
            except InputError as error:
                # The indexer may be repairing the index, or building it anew.
                self._say([f"{error}. Waiting for the index to change"])
            else:
                self._report(found)

    def stop(self) -> None:
        # The signal may have come in the middle of a save.
        self._state.load()
        if self._printed > self._state.header.delivered and outlet.reader_has_everything():
            self._state.save(delivered=self._printed)

    def _look(self) -> tuple[Row, int] | None:
        """The coins now, and how often the index was rewound. None if it has no news."""
        index, tip = calls.index_status(self._connection, self._search.folder), self._state.header.tip
        if index["hash"] is None:
            self._say(["the index holds no block yet. Waiting for it"])
            return None
        result = self._search.run(self._connection, self._state.checkpoints) if index != self._searched else None
        self._searched = index
        # Only a reorganisation takes blocks back. An index that is shorter without one is being built again.
        if result and tip and result["height"] < tip["height"] and index["rewinds"] <= tip["rewinds"]:
            self._say([f"the index ends below height {tip['height']}, which was reported. Waiting for it to catch up"])
            return None
        return (result, index["rewinds"]) if result else None

    def _report(self, found: tuple[Row, int] | None) -> None:
        if not found:
            return
        (result, rewinds), header = found, self._state.header
        self._say([f"warning: {warning}" for warning in result["warnings"]])
        tip = {"height": result["height"], "hash": result["hash"].hex()}
        changes = self._books.changes(result)
        if changes or not header.tip or header.tip["hash"] != tip["hash"]:
            changes.append({"event": "tip", **tip})
        events = [{"seq": seq, **event} for seq, event in enumerate(changes, header.seq + 1)]
        # One reorganisation can shorten the index in several steps, so it is over only once the index grows.
        if header.tip and tip["height"] <= header.tip["height"]:
            rewinds = min(rewinds, header.tip["rewinds"])
        delivered = self._printed if outlet.keeps_what_is_written() else header.delivered
        self._state.save(
            result, events, seq=header.seq + len(events), delivered=delivered, tip=tip | {"rewinds": rewinds}
        )
        self._books.add(events)
        self._print(events)

    def _print(self, events: Iterable[Row]) -> None:
        outlet.write(events)
        self._printed = self._state.header.seq

    def _say(self, messages: list[str]) -> None:
        """Says only what was not said last time."""
        for message in messages:
            if message not in self._said:
                complain(f"ufsecp: {message}")
        self._said = messages


def _stamp(folder: Path) -> object:
    """It changes whenever the indexer replaces a file."""
    with suppress(OSError):
        return [(it.st_ino, it.st_mtime_ns) for it in (folder.stat(), (folder / INDEX_MANIFEST).stat())]
    return None


def run(options: argparse.Namespace) -> None:
    wallets = sorted(keys.read_wallets(options), key=fingerprint)
    # A service manager stops a program with SIGTERM, which then ends it as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with calls.connect() as connection, open_state(options.state, wallets) as state:
        watcher = Watcher(connection, Search.of(options.folder, wallets, options.from_height, options.backend), state)
        try:
            watcher.follow()
        except KeyboardInterrupt:
            watcher.stop()
            raise


def add_to(commands: Commands) -> None:
    command = commands.add_parser("watch", help="follow an index, and print a wallet's payments as lines of JSON")
    command.set_defaults(run=run)
    shared.add_search(command)
    command.add_argument("--state", type=shared.path, metavar="FILE", required=True, help="remembers what was printed")
