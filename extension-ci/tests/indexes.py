"""Runs `ufsecp index` and `ufsecp balance`, and reads an index with plain DuckDB, as docs/index.md describes it."""

import contextlib
import glob
import io
import json
import subprocess
import sys
import time
from types import SimpleNamespace
from unittest import mock

import duckdb

from support import environment
from ufsecp import cli


def ufsecp(*arguments, status=0):
    """The command, in this process."""
    out, err = io.StringIO(), io.StringIO()
    argv = mock.patch.object(sys, "argv", ["ufsecp", *map(str, arguments)])
    with argv, contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            ended = cli.main()
        except SystemExit as error:
            ended = error.code
    assert ended == status, f"exit status {ended}\n{out.getvalue()}\n{err.getvalue()}"
    return SimpleNamespace(stdout=out.getvalue(), stderr=err.getvalue())


def balance(*arguments):
    return json.loads(ufsecp("balance", "--json", *arguments).stdout)


@contextlib.contextmanager
def started(*arguments, setup="", **options):
    """The command in a process of its own, after the Python in `setup`. It is killed at the end."""
    code = f"import sys\nfrom ufsecp import cli\nfrom ufsecp.index import sync, writer\n{setup}\nsys.exit(cli.main())"
    options = {"stdin": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True, **options}
    with subprocess.Popen([sys.executable, "-c", code, *map(str, arguments)], env=environment(), **options) as process:
        try:
            yield process
        finally:
            process.kill()


def manifest(folder):
    return json.loads((folder / "ufsecp-index").read_text())


def height_of(folder):
    return manifest(folder)["height"] if (folder / "ufsecp-index").exists() else -1


def flip_bit(path, text):
    """In the first byte of `text`."""
    content = bytearray(path.read_bytes())
    content[content.index(text)] ^= 1
    path.write_bytes(content)


def zero_page_header(path):
    content = path.read_bytes()
    path.write_bytes(content[:4] + bytes(20) + content[24:])


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)


def content(folder):
    """The names of the files, the rows, and each block's height, hash and time."""
    pattern = f"{glob.escape(str(folder))}/*.parquet"
    names = sorted(path.name for path in folder.iterdir())
    if not glob.glob(pattern):
        return SimpleNamespace(names=names, rows=[], blocks=[])
    with duckdb.connect() as con:
        rows = con.execute("FROM read_parquet(?, hive_partitioning = false)", [pattern]).fetchall()
        lists = con.execute(
            "SELECT value FROM parquet_kv_metadata(?) WHERE key = 'ufsecp.blocks'", [pattern]
        ).fetchall()
    blocks = sorted((block["height"], block["hash"], block["time"]) for (text,) in lists for block in json.loads(text))
    return SimpleNamespace(names=names, rows=rows, blocks=blocks)
