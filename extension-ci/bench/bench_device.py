"""A device's start-up, the processor time that its worker takes, and what `auto` makes of it."""

import multiprocessing
import os
import tempfile
import time
from pathlib import Path

import ufsecp
from harness import Bench
from ufsecp import measure


def run(bench: Bench) -> None:
    if not bench.devices:
        return
    with tempfile.TemporaryDirectory() as cache:
        for name, target in ("an empty", 4.5 if bench.has_real_gpu else None), ("a warm", 2):
            with multiprocessing.get_context("spawn").Pool(1) as fresh:
                seconds = fresh.apply(seconds_until_ready, [cache])
            bench.record(f"ready from {name} cache", seconds, "s", at_most=target)

    rows = bench.rows("gpu")
    bench.table(rows)
    started, before = time.perf_counter(), worker_seconds()
    fastest = bench.scan_rate("gpu")
    busy = (worker_seconds() - before) / (time.perf_counter() - started)
    bench.record("the worker during a scan", 100 * busy, "% of a core")
    time.sleep(0.2)
    before = worker_seconds()
    time.sleep(1)
    bench.record("the worker when idle", 100 * (worker_seconds() - before), "% of a core", at_most=1)

    if not bench.has_real_gpu:
        rows, fastest = bench.rows("cpu"), bench.scan_rate("cpu")
    bench.record("auto", 100 * bench.scan_rate("auto", rows) / fastest, "% of the faster backend", 95)


def seconds_until_ready(cache: str) -> float:
    """In a new process. The drivers' own caches are as empty as ours."""
    os.environ.update(UFSECP_CACHE_DIR=cache, CUDA_CACHE_PATH=cache, XDG_CACHE_HOME=cache)
    con = ufsecp.connect()
    started = time.perf_counter()
    if not measure.ready_devices(con):
        raise measure.WrongResultError("no device became ready")
    return time.perf_counter() - started


def worker_seconds() -> float:
    """The processor time of this process's workers so far."""
    ticks = 0
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            name, _, rest = path.read_text().rpartition(")")
        except OSError:
            continue
        fields = rest.split()
        if name.endswith("ufsecp-worker") and int(fields[1]) == os.getpid():
            ticks += int(fields[11]) + int(fields[12])
    return ticks / os.sysconf("SC_CLK_TCK")
