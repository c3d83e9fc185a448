"""`ufsecp watch`: how soon it reports a payment, its memory over many blocks, and its cost while it waits.

The chain is the tests' made-up one, whose blocks are tiny. Memory and processor time are read from Linux's /proc.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

from harness import ROOT, Bench
from ufsecp import measure

sys.path.append(str(ROOT / "extension-ci/tests"))
fake_node, history = import_module("fake_node"), import_module("history")

PAYMENTS, IDLE_SECONDS = 10, 10
WARM_UP_BLOCKS, BLOCKS, BLOCKS_AT_ONCE = 1000, 10_000, 5
QUICK_POLL = "from ufsecp.commands import watch; watch.POLL_SECONDS = 0.005"


class Feed:
    """A chain, its index, and the `watch` that follows it."""

    def __init__(self, bench: Bench, work: Path, url: str) -> None:
        self._bench, self._work, self._url = bench, work, url

    def index(self) -> None:
        self._bench.con.execute("FROM sp_index(?, ?)", [str(self._work / "index"), self._url]).fetchall()

    @contextmanager
    def watched(self, *options: str, setup: str = "") -> Iterator[None]:
        self.index()
        code = f"from ufsecp import cli\n{setup}\ncli.main()"
        command = [sys.executable, "-c", code, "watch", "index", "--state=state", *options]
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "UFSECP_SCAN_KEY": history.DESCRIPTOR}
        with subprocess.Popen(command, cwd=self._work, env=environment, stdout=subprocess.PIPE) as self._process:
            try:
                yield
            finally:
                self._process.kill()

    def amounts_up_to(self, height: int) -> list[int]:
        """Waits for the `tip` event of this height, and gives what was received before it."""
        amounts: list[int] = []
        for event in map(json.loads, self._process.stdout or []):
            if event["event"] == "received":
                amounts.append(event["amount"])
            elif event["event"] == "tip" and event["height"] == height:
                return amounts
        raise measure.WrongResultError("watch has ended")

    def megabytes(self) -> float:
        return int(Path(f"/proc/{self._process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6

    def processor_seconds(self) -> float:
        fields = Path(f"/proc/{self._process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def run(bench: Bench) -> None:
    if sys.platform != "linux":
        bench.record("not measured: it needs Linux", None, "")
    else:
        latency_and_waiting(bench)
        memory(bench)


def latency_and_waiting(bench: Bench) -> None:
    """With the default labels and backend."""
    chain, delays = fake_node.Chain(), []
    with tempfile.TemporaryDirectory() as work, fake_node.FakeNode(chain) as node:
        feed = Feed(bench, Path(work), node.url)
        with feed.watched():
            feed.amounts_up_to(chain.height)
            for amount in range(1000, 1000 + PAYMENTS):
                chain.pay((history.WALLET, 99_000, amount))
                feed.index()
                start = time.perf_counter()
                if feed.amounts_up_to(chain.height) != [amount]:
                    raise measure.WrongResultError("watch did not report the payment")
                delays.append(time.perf_counter() - start)
            name = f"watch, from a block in the index to its event, worst of {PAYMENTS}"
            bench.record(name, max(delays), "s", at_most=2, median=statistics.median(delays))
            before = feed.processor_seconds()
            time.sleep(IDLE_SECONDS)
            share = (feed.processor_seconds() - before) / IDLE_SECONDS
            bench.record("watch, processor time while it waits", 100 * share, "% of a core", at_most=1)


def memory(bench: Bench) -> None:
    """With few labels and a quick poll, so that two thousand searches end in time."""
    chain, sizes = fake_node.Chain(), []
    chain.pay((history.WALLET, 1, 1000))
    with tempfile.TemporaryDirectory() as work, fake_node.FakeNode(chain) as node:
        feed = Feed(bench, Path(work), node.url)
        with feed.watched("--max-label=7", "--backend=cpu", setup=QUICK_POLL):
            for _ in range((WARM_UP_BLOCKS + BLOCKS) // BLOCKS_AT_ONCE):
                chain.grow(BLOCKS_AT_ONCE)
                feed.index()
                feed.amounts_up_to(chain.height)
                sizes.append(feed.megabytes())
    window = WARM_UP_BLOCKS // BLOCKS_AT_ONCE
    first, last = max(sizes[:window]), max(sizes[-window:])
    name = f"watch, growth of resident memory over {BLOCKS:,} blocks"
    bench.record(name, last - first, "MB", at_most=10, first=first, last=last, every_1000_blocks=sizes[::window])
