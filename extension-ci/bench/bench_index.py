"""`ufsecp index` on full blocks, from a local server that is faster than any node."""

import subprocess
import tempfile
from pathlib import Path

import command
from harness import Bench
from ufsecp import measure

TARGETS = {12: 180, 4: 75}
"""Blocks a second, for a number of cores."""
BLOCKS_PER_CORE = 200


def run(bench: Bench) -> None:
    if server := bench.program("block_server"):
        for cores in list(filter(command.can_hold_to, TARGETS)) or [0]:
            index(bench, server, cores)


def index(bench: Bench, server: Path, cores: int) -> None:
    """The time includes the command's start. The server may use every core."""
    used = cores or bench.threads
    blocks = BLOCKS_PER_CORE * used
    with tempfile.TemporaryDirectory() as folder:
        with subprocess.Popen([server, str(blocks)], stdout=subprocess.PIPE, text=True) as process:
            try:
                assert process.stdout
                url, rows = process.stdout.readline().split()
                run = command.run("index", folder, "--node", url, cores=cores)
            finally:
                process.kill()
        tweaks = bench.con.execute("SELECT count(tweak) FROM read_parquet(?)", [f"{folder}/*.parquet"])
        if tweaks.fetchall() != [(int(rows),)]:
            raise measure.WrongResultError("the index lacks transactions")
    rate, processor = blocks / run.seconds, run.processor_seconds / blocks
    bench.record(f"full blocks, {used} cores", rate, "blocks/s", TARGETS.get(cores), processor_seconds_each=processor)
    bench.record(f"peak resident memory, {used} cores", run.peak_megabytes, "MB", at_most=1000, blocks=blocks)
