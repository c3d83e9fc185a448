"""The CPU scan through SQL: each `cpu_kernel` against libsecp256k1, the use of all cores, and small scans."""

import multiprocessing
import statistics
import subprocess
import time
from pathlib import Path

import duckdb

import ufsecp
from harness import Bench
from ufsecp import measure, sample

RANGE = 100_000
"""Rows that lie in one row group, and so arrive on one thread."""
KERNELS = {"portable": (1.7, 20_000), "avx2": (3.5, 40_000), "ifma": (10, RANGE)}
"""Each kernel's target, as a multiple of the peer, and the rows that it scans on one thread."""


def run(bench: Bench) -> None:
    peer = bench.program("libsecp256k1_scan")
    kernels = [kernel for kernel in KERNELS if is_supported(bench, kernel)]
    one_thread(bench, kernels, peer)
    all_threads(bench, kernels[-1], peer)
    small_scans(bench)


def is_supported(bench: Bench, kernel: str) -> bool:
    try:
        with bench.settings(cpu_kernel=kernel):
            return True
    except duckdb.InvalidInputException:
        bench.record(f"not measured: this processor lacks {kernel}", None, "")
        return False


def peer_rate(peer: Path, threads: int) -> float:
    return statistics.median(float(subprocess.check_output([peer, "3000", str(threads)])) for _ in range(3))


def one_thread(bench: Bench, kernels: list[str], peer: Path | None) -> None:
    baseline = peer and peer_rate(peer, 1)
    if baseline:
        bench.record("libsecp256k1, 1 thread", baseline, "rows/s")
    for kernel in kernels:
        target, rows = KERNELS[kernel]
        with bench.settings(threads=1, cpu_kernel=kernel):
            rate = bench.scan_rate("cpu", rows)
        bench.record(f"{kernel}, 1 thread", rate, "rows/s", rows=rows)
        if baseline:
            bench.record(f"{kernel} against libsecp256k1, 1 thread", rate / baseline, "x", at_least=target)


def all_threads(bench: Bench, kernel: str, peer: Path | None) -> None:
    threads = f"{bench.threads} threads"
    if peer:
        bench.record(f"libsecp256k1, {threads}", peer_rate(peer, bench.threads), "rows/s", chart="cpu")
    with bench.settings(cpu_kernel=kernel):
        target = 1.5e6 if kernel == "ifma" and bench.threads >= 16 else None
        bench.record(f"{kernel}, {threads}", bench.scan_rate("cpu"), "rows/s", at_least=target)
        bench.record(f"{kernel}, {threads}, a range of {RANGE:,} rows", bench.scan_rate("cpu", RANGE), "rows/s")
        wall, busy = time.perf_counter(), time.process_time()
        bench.scan_rate("cpu", RANGE)
        cores = (time.process_time() - busy) / (time.perf_counter() - wall)
        bench.record("cores busy during that range", cores, "cores")


def prepare(connection: duckdb.DuckDBPyConnection, table: str) -> str:
    """A scan with its keys in variables, because Python can take longer to bind them than a small scan takes."""
    for name, key in zip(["scan", "spend", "labels"], sample.Wallet().raw_keys(), strict=True):
        connection.execute(f"SET VARIABLE {name} = ?", [key])
    keys = "getvariable('scan'), getvariable('spend'), getvariable('labels')"
    connection.execute(f"PREPARE small AS SELECT height FROM ufsecp_scan((FROM {table}), {keys}, backend := 'cpu')")
    return "EXECUTE small"


def small_scans(bench: Bench) -> None:
    seconds = bench.seconds(prepare(bench.con, bench.table(1)), [], [], runs=101)
    bench.record("a prepared query of one row", seconds * 1e3, "ms", at_most=1)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        bench.record("a process's first scan, over a later one", pool.apply(set_up_seconds) * 1e3, "ms", at_most=50)


def set_up_seconds() -> float:
    with ufsecp.connect() as connection:
        sample.create_tile(connection, 7)
        sample.create_table(connection, "few", 7)
        sql = prepare(connection, "few")
        start = time.perf_counter()
        connection.execute(sql).fetchall()
        return time.perf_counter() - start - measure.seconds(connection, sql, [], [])
