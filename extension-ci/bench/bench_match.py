"""`sp_match` with constant keys against `sp_scan`, on the CPU."""

from harness import Bench
from ufsecp import measure, sample

SCALE = 7.5
"""Makes the usual table four row groups a thread: DuckDB runs a scalar function on one thread for each row group."""


def run(bench: Bench) -> None:
    if "cpu" not in bench.backends:
        return
    rows = int(SCALE * bench.rows("cpu"))
    table, wallet = bench.table(rows), sample.Wallet()
    paid: list[measure.Row] = [(height,) for height in wallet.heights(rows)]
    scan = f"SELECT height FROM sp_scan((FROM {table}), ?, ?, labels := range(1)) ORDER BY height"
    match = f"""SELECT height FROM {table}
                WHERE len(sp_match(tweak_key, outputs, (VALUES (?)), (VALUES (?)), range(1))) > 0 ORDER BY height"""
    with bench.settings(backend="cpu"):
        peer = rows / bench.seconds(scan, wallet.keys(), paid)
        measure.check_last_scan(bench.con, "cpu")
        rate = rows / bench.seconds(match, wallet.keys(), paid)
    bench.record("sp_match / sp_scan, CPU", rate / peer, "x", at_least=0.8, rows_per_second=rate, rows=rows)
    bench.drop(table)
