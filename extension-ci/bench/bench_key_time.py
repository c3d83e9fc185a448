"""Whether a scan on a GPU takes the same time whatever the scan key."""

import statistics

from harness import Bench
from ufsecp import measure, sample

#: Below 2^127, a key's digits are its octal digits. So the third reads one entry of each row's table at every step.
KEYS = {
    "tiny": 3,
    "sparse": 2**255 + 2**100 + 1,
    "repetitive": int("1" * 42, 8),
    "another random": int.from_bytes(sample.Wallet(98).keys()[0], "big"),
    "random": int.from_bytes(sample.Wallet(99).keys()[0], "big"),
}
#: Each row then costs so much that the device sets the time, and not the host that feeds it.
WALLETS = 8
TURNS = 9


def run(bench: Bench) -> None:
    if not bench.has_real_gpu:
        bench.record("not measured: the time of different keys, with no GPU", None, "")
        return
    rows, (_, spend_key) = min(bench.rows("gpu"), 2**24), sample.Wallet(99).keys()
    table = bench.table(rows)
    one = f"SELECT height FROM sp_scan((FROM {table}), ?, ?, backend := 'gpu')"
    compare(bench, "one wallet", one, {name: [key.to_bytes(32, "big"), spend_key] for name, key in KEYS.items()})

    def wallets(key: int) -> list[object]:
        return [[{"name": i, "scan_key": key.to_bytes(32, "big"), "spend_key": spend_key} for i in range(WALLETS)]]

    many = f"SELECT height FROM sp_scan_wallets((FROM {table} WHERE height < {rows // 4}), ?, backend := 'gpu')"
    compare(bench, f"{WALLETS} wallets", many, {name: wallets(key) for name, key in KEYS.items()})


def compare(bench: Bench, case: str, sql: str, parameters: dict[str, list[object]]) -> None:
    """The keys take turns, so that a drift in the machine's speed falls on all. The other random key shows the noise."""
    times: dict[str, list[float]] = {name: [] for name in parameters}
    for _ in range(1 + TURNS):
        for name, given in parameters.items():
            times[name].append(measure.once(bench.con, sql, given, []))
            measure.check_last_scan(bench.con, "gpu")
    seconds = {name: statistics.median(taken[1:]) for name, taken in times.items()}
    usual = seconds.pop("random")
    for name, taken in seconds.items():
        label = f"{case}: {name} key, off a random key's time by"
        bench.record(label, 100 * abs(taken / usual - 1), "%", at_most=1, seconds=[taken, usual])
