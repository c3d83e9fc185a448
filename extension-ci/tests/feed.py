"""A reader of `ufsecp watch` that keeps books from the events alone, and checks every promise about them."""

import contextlib
import json
import subprocess

from indexes import started

UNSPENT = {
    "spent": False,
    "status": "unspent",
    **dict.fromkeys(["spent_txid", "spent_height", "spent_time", "spent_block_hash"]),
}
WITH_CTRL_C = "import signal\nsignal.signal(signal.SIGINT, signal.default_int_handler)"


class Books:
    def __init__(self):
        self.events, self.standing, self.tip = [], {}, None

    def take(self, line):
        event = json.loads(line)
        if event["seq"] <= len(self.events):
            assert event == self.events[event["seq"] - 1], "a number came again with other content"
            return
        assert event["seq"] == len(self.events) + 1, "an event was left out"
        self.events.append(event)
        self.tip = event["hash"] if event["event"] == "tip" else None
        if event["event"] == "undone":
            del self.standing[event["undoes"]]
        elif event["event"] != "tip":
            self.standing[event["seq"]] = event
        self.coins()

    def read_to(self, block_hash, process):
        """Gives the new events, up to the `tip` of this block."""
        before = len(self.events)
        while self.tip != block_hash or len(self.events) == before:
            line = process.stdout.readline()
            assert line, process.stderr.read()
            self.take(line)
        return self.events[before:]

    def coins(self):
        """By wallet and outpoint. No coin is received twice, and none is spent twice or before it is received."""
        coins = {}
        for event in self.standing.values():
            earlier = coins.get(_name(event))
            if event["event"] == "received":
                assert earlier is None and event["spent_txid"] is None and not event["spent"]
            else:
                assert earlier["spent_txid"] is None and event["spent"]
            coins[_name(event)] = {name: value for name, value in event.items() if name not in ("seq", "event")}
        return coins

    def check(self, balance):
        """Against what `ufsecp balance --json` printed."""
        coins = {_name(coin): {k: v for k, v in coin.items() if k != "spend_tweak"} for coin in balance["coins"]}
        assert (self.tip, self.coins()) == (balance["hash"], coins)


def _name(coin):
    return coin["wallet"], coin["txid"], coin["vout"]


def kinds(events):
    """Without the tips, of which the number depends on when `watch` looks."""
    return [event["event"] for event in events if event["event"] != "tip"]


@contextlib.contextmanager
def watching(*arguments, setup="", **options):
    with started("watch", *arguments, setup=f"{WITH_CTRL_C}\n{setup}", **{"stdout": subprocess.PIPE, **options}) as it:
        yield it
