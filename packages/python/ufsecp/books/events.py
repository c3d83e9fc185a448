"""The events that bring a reader's books from what it was told to what the index holds now."""

from collections.abc import Iterable

from ufsecp.books.formats import plain
from ufsecp.calls import Row
from ufsecp.files import InputError

Fact = tuple[object, ...]
"""What an event says happened, and in which blocks."""


def _fact(kind: str, coin: Row) -> Fact:
    spend = (coin["spent_txid"], coin["spent_block_hash"]) if kind == "spent" else ()
    return coin["txid"], coin["vout"], coin["block_hash"], *spend


def _height(event: Row) -> int:
    return int(event["spent_height" if event["event"] == "spent" else "height"])


class Books:
    """The `received` and `spent` events that have not been undone."""

    def __init__(self, events: Iterable[Row]) -> None:
        self._standing: dict[int, Row] = {}
        self.add(events)

    def add(self, events: Iterable[Row]) -> None:
        for event in events:
            if event["event"] == "undone":
                del self._standing[event["undoes"]]
            elif event["event"] != "tip":
                self._standing[event["seq"]] = event

    def changes(self, result: Row) -> list[Row]:
        """Events without their `seq`: what is undone, the latest first, and then what is new, the earliest first."""
        self._check_covered(result)
        coins = [
            {name: value for name, value in plain(coin).items() if name != "spend_tweak"} for coin in result["coins"]
        ]
        now = {_fact("received", coin): {"event": "received", **coin} for coin in coins}
        now |= {_fact("spent", coin): {"event": "spent", **coin} for coin in coins if coin["spent_txid"]}

        def still_holds(event: Row) -> bool:
            # An index that has no record of a coin's spends does not say that a spend was taken back.
            coin = now.get(_fact("received", event))
            return _fact(event["event"], event) in now or (coin is not None and coin["spent"] is None)

        told = {_fact(event["event"], event) for event in self._standing.values()}
        undone = [seq for seq, event in reversed(self._standing.items()) if not still_holds(event)]
        new = sorted((event for fact, event in now.items() if fact not in told), key=_height)
        return [*({"event": "undone", "undoes": seq} for seq in undone), *new]

    def _check_covered(self, result: Row) -> None:
        """A coin that was not looked for must not be taken for one that left the chain."""
        labels = {wallet["wallet"]: wallet["labels"] for wallet in result["wallets"]}
        for event in self._standing.values():
            label, runs = event["label"], labels.get(event["wallet"], [(0, 2**32)])
            if event["height"] < result["from_height"]:
                raise InputError(
                    f"this state has a coin at height {event['height']}, below the start of the scan. "
                    "Use an index and a --from-height that start no later, or a new state file"
                )
            if label is not None and not any(first <= label <= last for first, last in runs):
                raise InputError(
                    f"this state has a coin of label {label}, which is not among those that are looked for now. "
                    "Give the --max-label and --labels of before, or use a new state file"
                )
