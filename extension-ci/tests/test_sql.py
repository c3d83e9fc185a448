"""Every file in sql-tests/, on the CPU and on PoCL, in each chosen DuckDB."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from support import ROOT, environment, need_device


@pytest.mark.every_release
@pytest.mark.timeout(900)
@pytest.mark.parametrize("side", ["cpu", "gpu"])
def test_sql_files(side, duckdb_version, con):
    if side == "gpu":
        need_device(con)
    files = sorted((ROOT / "sql-tests").glob("*.test"))
    command = [sys.executable, Path(__file__).with_name("sqllogic.py"), side, *files]
    done = subprocess.run(command, env=environment(version=duckdb_version), capture_output=True, text=True)
    assert done.stdout, f"exit status {done.returncode}\n{done.stderr}"
    result = json.loads(done.stdout)
    assert not result["failures"], "\n\n".join(result["failures"])
    counts = result["counts"]
    assert (done.returncode, result["version"]) == (0, duckdb_version), done.stderr
    assert side == "cpu" or counts["device rows"] > 0
    if result["skipped"]:
        pytest.skip(f"the vectors are missing for {result['skipped']}")
    assert counts["files"] == len(files) > 0
