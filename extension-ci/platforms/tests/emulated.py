"""What the arm64 and Windows tests share. Their make targets install the parts and name the DuckDB release."""

import json
import os
import subprocess
from pathlib import Path

import duckdb

from support import ROOT, VECTORS, need
from wallets import Wallet, create_table

HERE = ROOT / "extension-ci/platforms"
DUCKDB = os.environ["EMULATED_DUCKDB"]
SQL_SUITE = sorted((ROOT / "sql-tests").glob("*.test"))
ROWS, PAID = 3000, [0, 700, 1501, 2222, 2999]


def part(name):
    return need(Path(os.environ["EMULATED_CACHE"], name))


def extension(platform):
    return need(ROOT / "build" / platform / "ufsecp.duckdb_extension")


def environment(**changes):
    return {name: str(value) for name, value in {**os.environ, **changes}.items()}


def write_rows(path):
    """A Parquet file of Frigate's table, in which the rows at the heights in PAID pay `Wallet()`."""
    with duckdb.connect() as con:
        create_table(con, ROWS, [(height, Wallet(), 0 if height % 2 else None) for height in PAID], distinct=64)
        con.table("tweak").write_parquet(str(path))
    return path


def as_json(query):
    """A statement that gives each row of the query as one line of JSON."""
    return f"SELECT to_json(answer)::VARCHAR FROM ({query}) answer;"


def scan(rows, backend):
    """Two statements, for `scanned`."""
    scan_key, spend_key, (label,) = Wallet().raw_keys()
    keys = f"unhex('{scan_key.hex()}'), unhex('{spend_key.hex()}'), [unhex('{label.hex()}')]"
    found = f"ufsecp_scan((FROM '{rows}'), {keys}, backend := '{backend}')"
    last = "FROM ufsecp_scans() ORDER BY id DESC LIMIT 1"
    return [as_json(f"SELECT list(height ORDER BY height) AS heights FROM {found}"), as_json(last)]


def scanned(answers):
    """The scan's row of `ufsecp_scans()`, once it has found exactly the payments."""
    found, counts = answers
    assert found["heights"] == PAID, counts
    return counts


def answers_in(output):
    return [json.loads(line) for line in output.splitlines() if line.startswith("{")]


def run_sql(command, statements, env):
    """The rows of the `as_json` statements, from a program that reads one statement a line."""
    done = subprocess.run(command, input="\n".join(statements), env=env, capture_output=True, text=True)
    assert done.returncode == 0, f"exit status {done.returncode}\n{done.stdout}\n{done.stderr}"
    return answers_in(done.stdout)


def check_sql_suite(command, env, backend):
    """`command` runs sqllogic.py on all of SQL_SUITE."""
    need(VECTORS)
    done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.stdout, f"exit status {done.returncode}\n{done.stderr}"
    result = json.loads(done.stdout)
    assert not result["failures"], "\n\n".join(result["failures"])
    assert (done.returncode, result["version"], result["counts"]["files"]) == (0, DUCKDB, len(SQL_SUITE))
    assert backend == "cpu" or result["counts"]["device rows"] > 0
