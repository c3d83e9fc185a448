"""What the arm64 and Windows tests share. Their make targets install the parts and name the DuckDB release."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import duckdb

from fake_node import FakeNode
from history import DESCRIPTOR, RECEIVED, history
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


def check_coins(shell, folder):
    """Builds an index in `folder`, takes it through a reorganisation, and finds its coins. `shell` runs statements."""
    with FakeNode(history()[0]) as node:
        build = as_json(f"SELECT height FROM sp_index('{folder}', '{node.url}')")
        coins = f"sp_coins('{folder}', '{DESCRIPTOR}', max_label := 7, backend := 'cpu')"
        statements = [build, as_json(f"SELECT sum(amount)::BIGINT AS balance FROM {coins} WHERE NOT spent")]
        assert shell(statements) == [{"height": 11}, {"balance": RECEIVED - 50_000}]
        node.chain.cut(3)
        node.chain.grow(9)
        assert shell(statements) == [{"height": 12}, {"balance": 50_000}]


def scanned(answers):
    """The scan's row of `ufsecp_scans()`, once it has found exactly the payments."""
    found, counts = answers
    assert found["heights"] == PAID, counts
    return counts


def answers_in(output):
    return [json.loads(line) for line in output.splitlines() if line.startswith("{")]


def feed(command, statements, env):
    """Runs a program that reads one statement a line. They come from a file: Java cannot read a Linux pipe in Wine."""
    with tempfile.TemporaryFile("w+") as script:
        script.write("\n".join(statements))
        script.seek(0)
        return subprocess.run(command, stdin=script, env=env, capture_output=True, text=True)


def run_sql(command, statements, env):
    """The rows of the `as_json` statements, none of which may fail."""
    done = feed(command, statements, env)
    assert done.returncode == 0, f"exit status {done.returncode}\n{done.stdout}\n{done.stderr}"
    return answers_in(done.stdout)


def check_errors(command, load, env):
    """DuckDB's exceptions pass through the extension's frames, which each platform unwinds in its own way."""
    hashes = "SELECT max(secp256k1_tagged_sha256('a', i::VARCHAR)) FROM range(5000) r(i);"
    statements = [load, "SET threads = 1;", "FROM ufsecp_scan((SELECT 1), 'a'::BLOB, 'b'::BLOB, []);"]
    for limit in range(120, 900, 20):
        statements += [f"SET memory_limit = '{limit}KB';", hashes]
    statements += ["RESET memory_limit;", as_json("SELECT true AS alive")]
    done = feed(command, statements, env)
    assert answers_in(done.stdout) == [{"alive": True}], done.stderr
    assert "Binder Error" in done.stderr and "Out of Memory Error" in done.stderr, done.stderr


def check_sql_suite(command, env, backend):
    """`command` runs sqllogic.py on all of SQL_SUITE."""
    need(VECTORS)
    done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.stdout, f"exit status {done.returncode}\n{done.stderr}"
    result = json.loads(done.stdout)
    assert not result["failures"], "\n\n".join(result["failures"])
    assert (done.returncode, result["version"], result["counts"]["files"]) == (0, DUCKDB, len(SQL_SUITE))
    assert backend == "cpu" or result["counts"]["device rows"] > 0
