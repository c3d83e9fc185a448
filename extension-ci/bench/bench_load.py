"""Busy wallets and many wallets, and whether `auto` keeps up with the better of `cpu` and `gpu` for each."""

import tables
from harness import Bench
from ufsecp import measure, sample

BUSY_WALLET = sample.Wallet(99)
#: The most work, in rows times wallets, for which the grid also times the CPU: about a second's worth on 16 threads.
GRID_PAIRS = 2**21


def run(bench: Bench) -> None:
    if not bench.has_real_gpu:
        bench.record("not measured: busy and many wallets, with no GPU", None, "")
        return
    rows = min(bench.rows("gpu"), 2**24)
    table = busy_table(bench, rows, 10)
    for function, target in ("ufsecp_scan", 10e6), ("sp_scan", None):
        rate = rows / busy_seconds(bench, table, rows, 10, "auto", function)
        bench.record(f"{function}: a tenth of the rows pay the wallet, auto", rate, "rows/s", target)
    bench.con.execute(f"DROP TABLE {table}")

    for wallets, rows in (16, 2**22), (256, 2**20), (4096, 2**16):
        tables.set_wallets(bench.con, wallets)
        rate = wallets * rows / wallets_seconds(bench, wallets, rows, "gpu")
        bench.record(f"{wallets:,} wallets", rate, "pairs/s", 150e6 if wallets > 16 else None)
    tables.set_wallets(bench.con, 10_000)
    for rows, target in (1, 0.2), (2000, 0.4):
        bench.record(
            f"10,000 wallets, {rows:,} rows, auto", wallets_seconds(bench, 10_000, rows, "auto"), "s", at_most=target
        )
    grid(bench)


def busy_table(bench: Bench, rows: int, every: int) -> str:
    with bench.settings(variable_time=True):
        tables.create_busy(bench.con, "busy", bench.table(rows), BUSY_WALLET, every)
    return "busy"


def busy_seconds(bench: Bench, table: str, rows: int, every: int, backend: str, function: str = "ufsecp_scan") -> float:
    keys = BUSY_WALLET.raw_keys() if function == "ufsecp_scan" else BUSY_WALLET.keys()
    sql = f"SELECT count(*), sum(height) FROM {function}((FROM {table}), {'?, ' * len(keys)} backend := ?)"
    paid = range(0, rows, every)
    return bench.seconds(sql, [*keys, backend], [(len(paid), sum(paid))], runs_for(bench, rows))


def wallets_seconds(bench: Bench, wallets: int, rows: int, backend: str) -> float:
    sql = f"""SELECT wallet::INTEGER, height
              FROM sp_scan_wallets((FROM {bench.table(rows)}), getvariable('wallets'), backend := ?) ORDER BY ALL"""
    paid: list[measure.Row] = [
        (number, height)
        for number in range(min(wallets, sample.WALLETS))
        for height in sample.Wallet(number).heights(rows)
    ]
    seconds = bench.seconds(sql, [backend], paid, runs_for(bench, rows * wallets))
    measure.check_last_scan(bench.con, backend)
    return seconds


def runs_for(bench: Bench, pairs: int) -> int:
    """A short query needs more runs for a steady median."""
    return bench.runs * (7 if pairs < 5000 else 1)


def grid(bench: Bench) -> None:
    def record(case: str, seconds: dict[str, float]) -> None:
        ratio = seconds["auto"] / min(seconds["cpu"], seconds["gpu"])
        bench.record(f"auto / the better backend: {case}", ratio, "x", at_most=1.1, seconds=seconds)

    backends = "cpu", "gpu", "auto"
    for wallets in 1, 16, 256, 10_000:
        tables.set_wallets(bench.con, wallets)
        for rows in (rows for rows in (1, 100, 2000, 2**16, 2**20) if rows * wallets <= GRID_PAIRS):
            seconds = {backend: wallets_seconds(bench, wallets, rows, backend) for backend in backends}
            record(f"{wallets:,} wallets, {rows:,} rows", seconds)
    for rows in 2000, 2**19:
        for every in 1, 2, 100:
            table = busy_table(bench, rows, every)
            seconds = {backend: busy_seconds(bench, table, rows, every, backend) for backend in backends}
            record(f"1 in {every} of {rows:,} rows pay", seconds)
