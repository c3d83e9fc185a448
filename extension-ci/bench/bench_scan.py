"""`ufsecp_scan` beyond the headline: labels, concurrent scans, short ranges, cancels, memory and `LOAD`."""

import multiprocessing
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb

import ufsecp
from harness import Bench
from ufsecp import measure, sample

SCAN = "SELECT height FROM ufsecp_scan((FROM {}), ?, ?, ?, backend := ?) ORDER BY height"
RANGE = 127_804
"""The range for which Frigate publishes a time."""


def run(bench: Bench) -> None:
    for backend in bench.backends:
        has_targets = backend == "gpu" and bench.has_real_gpu
        rate = bench.scan_rate(backend)
        labelled = bench.scan_rate(backend, labels=10)
        bench.record(f"{backend}: 10 labels", 100 * labelled / rate, "% of one label", 85 if has_targets else None)
        concurrent(bench, backend, rate, has_targets)
        if backend == "cpu" or has_targets:
            taken = milliseconds(bench, RANGE, backend, 9 if has_targets else 1)
            bench.record(f"{backend}: {RANGE:,} rows", taken, "ms", at_most=25 if has_targets else None)
        bench.record(
            f"{backend}: cancel, the slowest of 5", max(cancel(bench, backend) for _ in range(5)), "ms", at_most=100
        )
        with multiprocessing.get_context("spawn").Pool(1) as fresh:
            load, megabytes = fresh.apply(load_and_memory, [backend])
        bench.record(f"{backend}: memory of a long scan, shared memory included", megabytes, "MB", at_most=500)
    bench.record("LOAD, the first in a process", load, "ms", at_most=50)
    hundred_rows(bench)
    feed(bench)


def query(bench: Bench, rows: int, backend: str, number: int = 0) -> tuple[str, list[object], list[measure.Row]]:
    """A scan for one of the sample wallets, its parameters and its answer."""
    wallet = sample.Wallet(number)
    return SCAN.format(bench.table(rows)), [*wallet.raw_keys(), backend], [(it,) for it in wallet.heights(rows)]


def milliseconds(bench: Bench, rows: int, backend: str, runs: int) -> float:
    return 1e3 * bench.seconds(*query(bench, rows, backend), runs)


def concurrent(bench: Bench, backend: str, alone: float, has_targets: bool) -> None:
    rows = bench.rows(backend) // 4
    queries = [query(bench, rows, backend, number) for number in range(10)]
    cursors = [bench.con.cursor() for _ in queries]
    start = time.perf_counter()

    def scan(number: int) -> float:
        sql, parameters, expect = queries[number]
        if cursors[number].execute(sql, parameters).fetchall() != expect:
            raise measure.WrongResultError(f"wallet {number}")
        return time.perf_counter() - start

    with ThreadPoolExecutor(len(queries)) as pool:
        ends = sorted(pool.map(scan, range(len(queries))))
    share = 100 * len(queries) * rows / ends[-1] / alone
    bench.record(f"{backend}: 10 scans at once", share, "% of one scan", 90 if has_targets else None, ends=ends)


def cancel(bench: Bench, backend: str) -> float:
    """Interrupts an endless scan, and returns the milliseconds until its error."""
    sql = SCAN.format(f"(SELECT t.* FROM range(1_000_000_000), {bench.table(100)} t)")
    con, keys, asked = bench.con, sample.Wallet(99).raw_keys(), []

    def interrupt() -> None:
        asked.append(time.perf_counter())
        con.interrupt()

    threading.Timer(0.15, interrupt).start()
    try:
        con.execute(sql, [*keys, backend])
    except duckdb.InterruptException:
        return 1e3 * (time.perf_counter() - asked[0])
    raise measure.WrongResultError("an endless scan ended")


def load_and_memory(backend: str) -> tuple[float, float | None]:
    """In a new process: milliseconds for `LOAD`, and how far a scan raises the peak of resident memory."""
    con = duckdb.connect(config={"allow_unsigned_extensions": True})
    start = time.perf_counter()
    con.load_extension(str(ufsecp.extension_path()))
    load = 1e3 * (time.perf_counter() - start)
    status = Path("/proc/self/status")
    if not status.exists():
        return load, None

    def megabytes() -> float:
        return int(status.read_text().split("VmRSS:")[1].split()[0]) / 1024

    sample.create_tile(con, 7)
    sample.create_table(con, "few", 7)
    con.execute("CREATE TABLE many AS SELECT few.* FROM range(300_000), few")
    if backend == "gpu":
        measure.ready_devices(con)
    before, peak = megabytes(), 0.0
    sql = SCAN.format(f"({' UNION ALL '.join(['FROM many'] * 200)})")
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(con.execute, sql, [*sample.Wallet(99).raw_keys(), backend])
        for _ in range(75):
            time.sleep(0.02)
            peak = max(peak, megabytes())
        con.interrupt()
        error = running.exception()
    if error and not isinstance(error, duckdb.InterruptException):
        raise error
    return load, peak - before


def hundred_rows(bench: Bench) -> None:
    """In turns, so that a drift in the machine's speed falls on both."""
    turns = [[milliseconds(bench, 100, backend, 3) for backend in ("cpu", "auto")] for _ in range(100)]
    cpu, auto = map(statistics.median, zip(*turns, strict=True))
    bench.record("cpu: 100 rows", cpu, "ms")
    bench.record("auto: 100 rows", auto / cpu, "x the time of cpu", at_most=1.05, milliseconds=auto)


def feed(bench: Bench) -> None:
    """A ceiling: DuckDB reads the same four columns, and next to nothing is done with them."""
    rows = bench.rows(bench.backends[-1])
    every_column = "octet_length(txid) + octet_length(tweak_key) + len(outputs) > -height"
    sql = f"SELECT count(*) FROM {bench.table(rows)} WHERE {every_column}"
    bench.record("DuckDB reading the table", rows / bench.seconds(sql, [], [(rows,)]), "rows/s")
