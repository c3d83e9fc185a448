"""The kernels alone, as `gpu_benchmark()` times them on the first device, after `gpu_self_test()` has passed there."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import ufsecp
from harness import Bench

#: The least rate with one label on an H100, by variant.
TARGETS = {"nvidia-ptx": 60e6, "portable": 35e6}
#: The least share of that rate, by case, and the scans that one row of the case stands for.
SHARES = {"10 labels": (0.85, 1), "33-byte tweaks": (0.75, 1), "100,000 labels": (0.5, 1), "16 wallets": (1.7, 16)}


RUSTICL = Path("/etc/OpenCL/vendors/rusticl.icd")

START = """
import time, ufsecp
con = ufsecp.connect()
started = time.monotonic()
assert con.execute("FROM gpu_info() WHERE state = 'ready'").fetchall(), con.execute("FROM gpu_info()").fetchall()
print(time.monotonic() - started)
"""


def start_up(bench: Bench, name: str, cold: float | None, warm: float | None, **changes: str) -> None:
    """Times two new processes until the scan is ready. The drivers' own caches start empty too."""
    with tempfile.TemporaryDirectory() as folder:
        caches = {variable: f"{folder}/{variable}" for variable in ("UFSECP_CACHE_DIR", "CUDA_CACHE_PATH")}
        paths = {
            "XDG_CACHE_HOME": folder,
            "PYTHONPATH": os.pathsep.join([str(Path(ufsecp.__path__[0]).parent), *sys.path]),
        }
        for cache, limit in (("an empty", cold), ("a warm", warm)):
            output = subprocess.check_output([sys.executable, "-c", START], env=os.environ | caches | paths | changes)
            bench.record(f"{name} ready from {cache} cache", float(output), "s", at_most=limit)


def run(bench: Bench) -> None:
    if bench.devices:
        start_up(bench, "device", 10 if bench.has_real_gpu else None, 2)
    if bench.devices and not bench.has_real_gpu and RUSTICL.exists():
        only_rusticl = {"OCL_ICD_VENDORS": str(RUSTICL), "RUSTICL_ENABLE": "llvmpipe", "UFSECP_DEVICES": "all"}
        start_up(bench, "Rusticl", 30, None, **only_rusticl)
    if not bench.has_real_gpu:
        bench.record("not measured: kernels alone, with no GPU", None, "")
        return
    failed = bench.con.execute("SELECT variant, name, error FROM gpu_self_test() WHERE NOT passed").fetchall()
    bench.record("failed checks of gpu_self_test()", len(failed), "checks", at_most=0, failed=failed)

    rows = bench.con.execute("""
        SELECT variant, program, name, rows_per_second, launch_rows, step_milliseconds, error
        FROM gpu_benchmark() QUALIFY id = min(id) OVER ()
    """).fetchall()
    rates = {(variant, name): rate for variant, _, name, rate, *_ in rows}
    for variant, program, name, rate, launch_rows, steps, error in rows:
        headline = name == "1 label" and variant in TARGETS
        target = TARGETS[variant] if headline else None
        if name.endswith(" verify") and variant == "nvidia-ptx":
            target = 25e6
        label = f"kernel only, {variant}" + ("" if headline else f", {program}: {name}")
        details = {"rows": launch_rows, "step_milliseconds": steps, "error": error}
        bench.record(label, rate, "rows/s", target, None, "gpu" if headline else None, **details)
        if name in SHARES and variant == rows[0][0] and rate and rates[variant, "1 label"]:
            share, scans = SHARES[name]
            bench.record(f"{label}, against 1 label", scans * rate / rates[variant, "1 label"], "x", share)
