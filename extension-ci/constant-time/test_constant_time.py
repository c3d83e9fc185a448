"""No branch and no address depends on a scan key. `make test-constant-time` builds the program and runs this.

Valgrind's Memcheck follows undefined bits through a program, and reports each branch and address that they reach.
`crates/bip352/examples/constant_time.rs` marks its scan keys as undefined. Release builds have no symbols, so to see
where a report comes from, build that program with CARGO_PROFILE_RELEASE_STRIP=none.
"""

import os
import platform
import re
from pathlib import Path

import pytest

from support import need, run

pytestmark = pytest.mark.skipif(
    (platform.system(), platform.machine()) != ("Linux", "x86_64"),
    reason="hardware: secrets are marked for Valgrind only on Linux for x86-64",
)

FOUND_ERRORS = 99


def memcheck(*arguments, status):
    command = [need("valgrind"), "--quiet", f"--error-exitcode={FOUND_ERRORS}", os.environ["CONSTANT_TIME"], *arguments]
    return run(command, status=status)


def test_nothing_depends_on_a_scan_key():
    done = memcheck(status=0)
    has_avx2 = re.search(r"\bavx2\b", Path("/proc/cpuinfo").read_text())
    assert done.stdout.split()[:2] == (["portable", "avx2"] if has_avx2 else ["portable"])


@pytest.mark.parametrize(
    ("leak", "report"),
    [("branch", "Conditional jump or move depends on uninitialised"), ("address", "Use of uninitialised value")],
)
def test_a_planted_leak_is_reported(leak, report):
    assert report in memcheck(leak, status=FOUND_ERRORS).stderr
