"""Rows a second through SQL on each backend, with one label."""

from harness import Bench


def run(bench: Bench) -> None:
    for backend in bench.backends:
        where = "GPU" if backend == "gpu" else f"{bench.threads} CPU threads"
        target = 50e6 if backend == "gpu" and bench.has_real_gpu else None
        rate = bench.scan_rate(backend)
        bench.record(f"through SQL, {where}", rate, "rows/s", target, chart=backend, rows=bench.rows(backend))
