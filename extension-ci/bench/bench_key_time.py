"""Whether a scan on a GPU takes the same time whatever the scan key: in the kernels alone, and through SQL."""

import statistics

from harness import Bench
from ufsecp import measure, sample

#: The keys of `gpu_benchmark()`. A short key's digits are its octal digits, so the third repeats one digit.
KEYS = {"tiny": 3, "sparse": 2**255 + 2**100 + 1, "repetitive": int("1" * 42, 8)}
#: With one wallet the host that feeds the device sets the time, and it varies by several percent from run to run.
WALLETS = 8
TURNS = 7


def run(bench: Bench) -> None:
    if not bench.has_real_gpu:
        bench.record("not measured: the time of different keys, with no GPU", None, "")
        return
    record(bench, "kernel only", kernel_seconds(bench))
    record(bench, f"{WALLETS} wallets through SQL", sql_seconds(bench))


def record(bench: Bench, case: str, seconds: dict[str, float]) -> None:
    for name in KEYS:
        difference = 100 * abs(seconds[name] / seconds["random"] - 1)
        bench.record(f"{case}: a {name} key against a random one", difference, "%", at_most=1, seconds=seconds)


def kernel_seconds(bench: Bench) -> dict[str, float]:
    sql = "SELECT name, 1 / rows_per_second FROM gpu_benchmark(variant := ?) QUALIFY id = min(id) OVER ()"
    seconds = dict(bench.con.execute(sql, [bench.devices[0]["kernel_variant"].split()[0]]).fetchall())
    return {name: seconds[f"{name} key"] for name in KEYS} | {"random": seconds["1 label"]}


def sql_seconds(bench: Bench) -> dict[str, float]:
    """The keys take turns, so that a drift in the machine's speed falls on all of them."""
    random_key, spend_key = sample.Wallet(99).keys()
    keys = {name: key.to_bytes(32, "big") for name, key in KEYS.items()} | {"random": random_key}
    table = bench.table(min(bench.rows("gpu"), 2**22))
    sql = f"SELECT height FROM sp_scan_wallets((FROM {table}), ?, backend := 'gpu')"
    times: dict[str, list[float]] = {name: [] for name in keys}
    for _ in range(1 + TURNS):
        for name, key in keys.items():
            wallets = [{"name": i, "scan_key": key, "spend_key": spend_key} for i in range(WALLETS)]
            times[name].append(measure.once(bench.con, sql, [wallets], []))
            measure.check_last_scan(bench.con, "gpu")
    return {name: statistics.median(taken[1:]) for name, taken in times.items()}
