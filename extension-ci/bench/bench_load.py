"""Busy wallets and many wallets, and whether `auto` keeps up with the better of `cpu` and `gpu` for each."""

import itertools
import statistics
import time
from dataclasses import dataclass

import tables
from harness import Bench
from ufsecp import measure, sample

BUSY_WALLET = sample.Wallet(99)
#: The most work, in rows times wallets, for which the grid also times the CPU: about a second's worth on 16 threads.
GRID_PAIRS = 2**21
#: The grid times each case for about this long, in turns, so that a change in the host's load meets every backend.
GRID_SECONDS = 0.6


@dataclass(frozen=True)
class Query:
    #: Its last parameter is the backend.
    sql: str
    parameters: list[object]
    expect: list[measure.Row]

    def seconds(self, bench: Bench, backend: str) -> float:
        seconds = bench.seconds(self.sql, [*self.parameters, backend], self.expect)
        measure.check_last_scan(bench.con, backend)
        return seconds


def run(bench: Bench) -> None:
    if not bench.has_real_gpu:
        bench.record("not measured: busy and many wallets, with no GPU", None, "")
        return
    rows = bench.rows("gpu")
    table = busy_table(bench, rows, 10)
    for function, target in ("ufsecp_scan", 10e6), ("sp_scan", 15e6):
        rate = rows / busy(table, rows, 10, function).seconds(bench, "auto")
        bench.record(f"{function}: a tenth of the rows pay the wallet, auto", rate, "rows/s", target)
    bench.con.execute(f"DROP TABLE {table}")

    for wallets, rows in (16, 2**22), (256, 2**20), (4096, 2**16):
        tables.set_wallets(bench.con, wallets)
        rate = wallets * rows / many_wallets(bench, wallets, rows).seconds(bench, "gpu")
        bench.record(f"{wallets:,} wallets", rate, "pairs/s", {256: 140e6, 4096: 150e6}.get(wallets))
    tables.set_wallets(bench.con, 10_000)
    for rows, target in (1, 0.2), (2000, 0.4):
        seconds = many_wallets(bench, 10_000, rows).seconds(bench, "auto")
        bench.record(f"10,000 wallets, {rows:,} rows, auto", seconds, "s", at_most=target)
    grid(bench)


def busy_table(bench: Bench, rows: int, every: int) -> str:
    with bench.settings(variable_time=True):
        tables.create_busy(bench.con, "busy", bench.table(rows), BUSY_WALLET, every)
    return "busy"


def busy(table: str, rows: int, every: int, function: str = "ufsecp_scan") -> Query:
    keys = BUSY_WALLET.raw_keys() if function == "ufsecp_scan" else BUSY_WALLET.keys()
    sql = f"SELECT count(*), sum(height) FROM {function}((FROM {table}), {'?, ' * len(keys)} backend := ?)"
    paid = range(0, rows, every)
    return Query(sql, [*keys], [(len(paid), sum(paid))])


def many_wallets(bench: Bench, wallets: int, rows: int) -> Query:
    sql = f"""SELECT wallet::INTEGER, height
              FROM sp_scan_wallets((FROM {bench.table(rows)}), getvariable('wallets'), backend := ?) ORDER BY ALL"""
    paid: list[measure.Row] = [
        (number, height)
        for number in range(min(wallets, sample.WALLETS))
        for height in sample.Wallet(number).heights(rows)
    ]
    return Query(sql, [], paid)


def compare_backends(bench: Bench, case: str, query: Query) -> None:
    times: dict[str, list[float]] = {"cpu": [], "gpu": [], "auto": []}
    end = time.monotonic() + GRID_SECONDS
    # A query is a little slower or faster for the one before it.
    orders = itertools.cycle(itertools.permutations(times))
    while len(times["auto"]) <= bench.runs or time.monotonic() < end:
        for backend in next(orders):
            times[backend].append(measure.once(bench.con, query.sql, [*query.parameters, backend], query.expect))
            measure.check_last_scan(bench.con, backend)
    seconds = {backend: statistics.median(taken[1:]) for backend, taken in times.items()}
    ratio = seconds["auto"] / min(seconds["cpu"], seconds["gpu"])
    bench.record(f"auto / the better backend: {case}", ratio, "x", at_most=1.1, seconds=seconds)


def grid(bench: Bench) -> None:
    for wallets in 1, 16, 256, 10_000:
        tables.set_wallets(bench.con, wallets)
        for rows in (rows for rows in (1, 100, 500, 2000, 2**16, 2**20) if rows * wallets <= GRID_PAIRS):
            compare_backends(bench, f"{wallets:,} wallets, {rows:,} rows", many_wallets(bench, wallets, rows))
    for rows in 2000, 2**19:
        for every in 1, 2, 100:
            query = busy(busy_table(bench, rows, every), rows, every)
            compare_backends(bench, f"1 in {every} of {rows:,} rows pay", query)
