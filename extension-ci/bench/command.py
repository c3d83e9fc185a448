"""Times the `ufsecp` command as a whole process."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass

# The command is this small process's child, since a direct child would count the benchmark's memory as its own.
TIMER = """import json, os, resource, subprocess, sys, time
if cores := int(sys.argv[1]):
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
start = time.perf_counter()
output = subprocess.check_output(sys.argv[2:], text=True)
seconds, usage = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
json.dump([seconds, usage.ru_utime + usage.ru_stime, peak / 10**6, output], sys.stdout)"""


@dataclass(frozen=True)
class Run:
    seconds: float
    processor_seconds: float
    peak_megabytes: float
    output: str


def run(*arguments: object, cores: int = 0) -> Run:
    """With `cores`, the command is held to so many, as `taskset` would do it."""
    command = [sys.executable, "-m", "ufsecp", *map(str, arguments)]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    timer = [sys.executable, "-c", TIMER, str(cores)]
    ended = subprocess.run([*timer, *command], env=environment, capture_output=True, text=True)
    if ended.returncode:
        raise RuntimeError(f"ufsecp {arguments[0]} failed: {ended.stderr}")
    return Run(*json.loads(ended.stdout))


def can_hold_to(cores: int) -> bool:
    return sys.platform == "linux" and cores <= len(os.sched_getaffinity(0))
