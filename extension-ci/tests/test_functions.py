"""`ufsecp_functions()`: it lists all that is registered, its examples run, and the reference is made from it."""

import hashlib
import os
import re
import runpy
import shutil
from pathlib import Path

import pytest

from fake_node import FakeNode
from history import DESCRIPTOR, VERSION_2, history
from memory_sweep import COINBASE, our_functions
from support import ROOT, connect, dicts, need_device, run_script
from test_docs import run_block

NEED_A_DEVICE = ["gpu_benchmark", "gpu_self_test"]


def test_every_function_is_listed_with_a_description_and_an_example(con):
    forms = dicts(con, "FROM ufsecp_functions()")
    assert {form["name"] for form in forms} == our_functions(con)
    for form in forms:
        assert form["category"] and form["description"].endswith("."), form["name"]
        assert f"{form['name']}(" in form["example"], form["name"]


def test_the_signatures_give_every_number_of_arguments_that_a_scalar_function_takes(con):
    listed = set()
    for name, signature in con.execute(
        "SELECT name, signature FROM ufsecp_functions() WHERE returns !~ 'TABLE.*'"
    ).fetchall():
        most = 0 if signature.endswith("()") else signature.count(",") + 1
        listed |= {(name, count) for count in range(most - signature.count("["), most + 1)}
    registered = """SELECT function_name, len(parameter_types) FROM duckdb_functions()
                    WHERE function_type = 'scalar' AND function_name IN (SELECT name FROM ufsecp_functions())"""
    assert listed == set(con.execute(registered).fetchall())


def test_the_reference_is_up_to_date(con):
    reference = runpy.run_path(str(ROOT / "extension-ci/reference.py"))
    assert reference["PAGE"].read_text(encoding="utf-8") == reference["page"](con), "run extension-ci/reference.py"


def run_examples(folder, on_device):
    """The folder gets the files that the examples name. The node is one of our own, in place of the default port's."""
    os.chdir(folder)
    shutil.copytree(VERSION_2, "index")
    coinbase = bytes.fromhex(COINBASE)
    merkle_root = hashlib.sha256(hashlib.sha256(coinbase).digest()).digest()
    Path("block.bin").write_bytes(bytes(36) + merkle_root + bytes(12) + b"\1" + coinbase)
    Path("spent.bin").write_bytes(b"\1\0")
    with connect() as con, FakeNode(history()[0]) as node:
        con.execute("SET VARIABLE wallet = ?", [DESCRIPTOR])
        sql = "SELECT example FROM ufsecp_functions() WHERE list_contains(?, name) = ?"
        examples = con.execute(sql, [NEED_A_DEVICE, on_device]).fetchall()
        for (example,) in examples:
            run_block(con, re.sub(r"'https?://.*?'", f"'{node.url}'", example))
    return len(examples)


@pytest.mark.every_release
def test_the_examples(duckdb_version, tmp_path):
    script = f"import test_functions; report(test_functions.run_examples({str(tmp_path)!r}, False))"
    assert run_script(script, {"UFSECP_DEVICES": "none"}, duckdb_version).value > 40


def test_the_examples_that_need_a_device(con, tmp_path):
    need_device(con)
    script = f"import test_functions; report(test_functions.run_examples({str(tmp_path)!r}, True))"
    assert run_script(script, {"UFSECP_BUILD_TIMEOUT": 600}, timeout=600).value == len(NEED_A_DEVICE)


@pytest.mark.every_release
def test_a_call_with_the_wrong_number_of_arguments_shows_the_right_forms(duckdb_version):
    calls = {
        "SELECT secp256k1_ecdsa_recover('00')": ["(hash32, sig65)", "(hash32, r, s, v)"],
        "SELECT keccak256()": ["keccak256(bytes)"],
        "SELECT bitcoin_address('00', 'main', 1) WHERE false": ["(script)", "(script, network)"],
    }
    if duckdb_version.startswith("1."):
        calls["FROM sp_coins('index')"] = ["sp_coins(folder, wallet)"]
        calls["FROM sp_scan((SELECT 1), '00')"] = ["sp_scan(input, scan_key, spend_key)"]
    script = f"""
        import duckdb
        con, errors = connect(), []
        for call in {list(calls)!r}:
            try:
                con.execute(call)
            except duckdb.BinderException as error:
                errors.append(str(error))
        report(errors)
    """
    errors = run_script(script, version=duckdb_version).value
    for error, forms in zip(errors, calls.values(), strict=True):
        # DuckDB 2.0.0 writes (col0 hash32, col1 sig65, /).
        assert all(form in re.sub(r"col\d |, /", "", error) for form in forms), error
