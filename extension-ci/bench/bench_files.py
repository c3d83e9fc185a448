"""Scans of files in the page cache, beside DuckDB's own rate for reading the same four columns."""

import statistics
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from duckdb import DuckDBPyConnection

import ufsecp
from harness import Bench
from ufsecp import measure, sample

SCAN = "SELECT height FROM ufsecp_scan((FROM {}), ?, ?, ?, backend := ?) ORDER BY height"
READ = "SELECT count(*) FROM {} WHERE octet_length(txid) + octet_length(tweak_key) + len(outputs) > -height"
#: Rows a second on an H100, by threads.
TARGETS = {"database file just reopened": {16: 50e6, 4: 22e6}, "Parquet, 33-byte tweaks": {16: 52e6, 4: 33e6}}


def run(bench: Bench) -> None:
    backend = bench.backends[0]
    rows, wallet = bench.rows(backend), sample.Wallet()
    database, parquet = bench.database_file(rows), bench.parquet_file(rows)
    sources = [(database, "rows"), (None, "read_parquet(getvariable('parquet'))")]
    for (name, targets), (file, source) in zip(TARGETS.items(), sources, strict=True):
        for threads in dict.fromkeys([bench.threads, min(4, bench.threads)]):
            timed = partial(seconds, partial(connect, file, parquet, threads), bench.runs)
            paid: list[measure.Row] = [(height,) for height in wallet.heights(rows)]
            ours = rows / timed(SCAN.format(source), [*wallet.raw_keys(), backend], paid)
            measure.check_last_scan(bench.con, backend)
            alone = rows / timed(READ.format(source), [], [(rows,)])
            # Where DuckDB itself reads too slowly for the target, the scan should come near that rate.
            target = min(targets[threads], 0.8 * alone) if bench.has_real_gpu and threads in targets else None
            chart = backend if threads == bench.threads else None
            bench.record(f"{name}, {threads} threads", ours, "rows/s", target, chart=chart)
            bench.record(f"{name}, {threads} threads, DuckDB alone", alone, "rows/s")


def connect(database: Path | None, parquet: Path, threads: int) -> DuckDBPyConnection:
    con = ufsecp.connect(str(database or ":memory:"), config={"preserve_insertion_order": False, "threads": threads})
    con.execute("SET enable_progress_bar = false; SET VARIABLE parquet = ?", [str(parquet)])
    return con


def seconds(
    open_database: Callable[[], DuckDBPyConnection],
    runs: int,
    sql: str,
    parameters: Sequence[object],
    expect: list[measure.Row],
) -> float:
    """The median time of the first query in a database that was just opened."""
    times = []
    for _ in range(runs):
        with open_database() as con:
            times.append(measure.once(con, sql, parameters, expect))
    return statistics.median(times)
