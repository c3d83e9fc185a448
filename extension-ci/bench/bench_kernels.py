"""The kernels alone, as `gpu_benchmark()` times them on the first device, after `gpu_self_test()` has passed there.

Also the instructions that AMD's and Intel's compilers make of them, which takes no device.
"""

import os
import runpy
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import ROOT, Bench

#: The least rate with one label on an H100, by variant.
TARGETS = {"nvidia-ptx": 63.5e6, "portable": 45e6}
#: The least share of that rate, by case, and the scans that one row of the case stands for. Wallets also share the
#: reading of the table, so their target is in the `wallet` family.
SHARES = {"10 labels": (0.85, 1), "33-byte tweaks": (0.75, 1), "100,000 labels": (0.5, 1), "16 wallets": (None, 16)}
#: The most instructions of a multiplication, of one with its call, and of a doubling.
MOST_INSTRUCTIONS = {"skl": (358, 358, 2539), "tgllp": (524, 524, 3532), "acm-g10": (524, 524, 3532)}
MOST_ON_AMD = (220, 220, 1500)

COUNTS = ROOT / "extension-ci/gates/counts.py"
RUSTICL = Path("/etc/OpenCL/vendors/rusticl.icd")

START = """
import time, ufsecp
con = ufsecp.connect()
con.execute("SET enable_progress_bar = false")
started = time.monotonic()
assert con.execute("FROM gpu_info() WHERE state = 'ready'").fetchall(), con.execute("FROM gpu_info()").fetchall()
print(time.monotonic() - started)
"""


def rusticl_start(bench: Bench, has_shader_cache: bool) -> None:
    """Rusticl is the slowest of the compilers that run without a GPU. Its own cache starts empty too."""
    with tempfile.TemporaryDirectory() as cache:
        changes = {"OCL_ICD_VENDORS": str(RUSTICL), "RUSTICL_ENABLE": "llvmpipe", "UFSECP_DEVICES": "all"}
        changes |= {"UFSECP_CACHE_DIR": cache, "XDG_CACHE_HOME": cache, "PYTHONPATH": os.pathsep.join(sys.path)}
        if not has_shader_cache:
            changes |= {"MESA_SHADER_CACHE_DISABLE": "true", "TMPDIR": cache}
        seconds = float(subprocess.check_output([sys.executable, "-c", START], env=os.environ | changes))
    case, target = ("", 30) if has_shader_cache else (", with Mesa's turned off", 45)
    bench.record(f"Rusticl ready from an empty cache{case}", seconds, "s", at_most=target)


def instruction_counts(bench: Bench) -> None:
    counts = runpy.run_path(str(COUNTS))
    for processor in counts["RECORDED"]:
        if not shutil.which(compiler := counts["compiler"](processor)):
            bench.record(f"not counted: instructions for {processor}, with no {compiler}", None, "")
            continue
        targets = MOST_INSTRUCTIONS.get(processor, MOST_ON_AMD)
        for (piece, instructions), target in zip(counts["count"](processor).items(), targets, strict=True):
            bench.record(f"{piece}, compiled for {processor}", instructions, "instructions", at_most=target)


def run(bench: Bench) -> None:
    if COUNTS.exists():
        instruction_counts(bench)
    if bench.devices and not bench.has_real_gpu and RUSTICL.exists():
        rusticl_start(bench, has_shader_cache=True)
        rusticl_start(bench, has_shader_cache=False)
    if not bench.has_real_gpu:
        bench.record("not measured: kernels alone, with no GPU", None, "")
        return
    in_use = bench.devices[0]["kernel_variant"].split()[0]
    checks = "SELECT name, error FROM gpu_self_test(variant := ?) WHERE NOT passed"
    failed = bench.con.execute(checks, [in_use]).fetchall()
    bench.record("failed checks of gpu_self_test()", len(failed), "checks", at_most=0, failed=failed)

    speeds = """
        SELECT variant, program, name, rows_per_second, launch_rows, step_milliseconds, error
        FROM gpu_benchmark(variant := ?) QUALIFY id = min(id) OVER ()
    """
    variants = dict.fromkeys([in_use, "portable"])
    rows = [row for variant in variants for row in bench.con.execute(speeds, [variant]).fetchall()]
    rates = {(variant, name): rate for variant, _, name, rate, *_ in rows}
    for variant, program, name, rate, launch_rows, steps, error in rows:
        headline = name == "1 label" and variant in TARGETS
        target = TARGETS[variant] if headline else None
        if name.endswith(" verify") and variant == "nvidia-ptx":
            target = 25e6
        label = f"kernel only, {variant}" + ("" if headline else f", {program}: {name}")
        details = {"rows": launch_rows, "step_milliseconds": steps, "error": error}
        bench.record(label, rate, "rows/s", target, None, "gpu" if headline else None, **details)
        if name in SHARES and variant == in_use and rate and rates[variant, "1 label"]:
            share, scans = SHARES[name]
            bench.record(f"{label}, against 1 label", scans * rate / rates[variant, "1 label"], "x", share)
