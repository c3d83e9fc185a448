"""What depends on DuckDB's private layout, in each supported version and in one that is not."""

import re
import subprocess
import sys

from support import ROOT, duckdb_folder, need, run_script


def test_waiting_for_a_device_can_be_cancelled(cache_dir, duckdb_version):
    script = """
        import threading
        con, errors = connect(), []
        create_table(con, 10)
        for sql, parameters in [("FROM gpu_info()", []), (SCAN_HEIGHTS, Wallet().raw_keys())]:
            threading.Timer(0.1, con.interrupt).start()
            try:
                con.execute(sql, parameters).fetchall()
            except Exception as error:
                errors.append(type(error).__name__)
        report([errors, con.execute("SELECT count(*) FROM gpu_info(wait := false) WHERE state = 'ready'").fetchone()])
    """
    env = {"UFSECP_CACHE_DIR": cache_dir, "POCL_KERNEL_CACHE": "0", "UFSECP_BACKEND": "gpu"}
    assert run_script(script, env, duckdb_version).value == [["InterruptException"] * 2, [0]]


def test_the_pool_follows_duckdbs_threads(duckdb_version):
    script = """
        from pathlib import Path
        con, counts = connect(), []
        create_table(con, 20_000, distinct=9)
        for threads in (1, 2):
            con.execute(f"SET threads = {threads}")
            con.execute(SCAN_HEIGHTS, Wallet().raw_keys()).fetchall()
            counts.append(sum("ufsecp" in (task / "comm").read_text() for task in Path("/proc/self/task").iterdir()))
        report(counts)
    """
    assert run_script(script, {"UFSECP_BACKEND": "cpu"}, duckdb_version).value == [1, 2]


def test_the_layout_check_prints_the_row_in_the_source(duckdb_version):
    need("cc")
    library = next(duckdb_folder(duckdb_version).glob("_duckdb*.so"))
    command = [sys.executable, ROOT / "extension-ci/check_duckdb.py", library]
    row = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert f"v{duckdb_version}" in row and row in (ROOT / "src/duck/private.rs").read_text()


def test_an_unverified_duckdb(duckdb_version, tmp_path):
    """A copy of each supported DuckDB, with another version number written into it, stands for a later release."""
    subprocess.run(["cp", "-rs", f"{duckdb_folder(duckdb_version).resolve()}/.", tmp_path], check=True)
    library, later = next(tmp_path.glob("_duckdb*.so")), f"v{duckdb_version[:-1]}9"
    content = library.read_bytes().replace(f"v{duckdb_version}\0".encode(), f"{later}\0".encode())
    library.unlink()
    library.write_bytes(content)
    script = """
        con, wallet = connect(), Wallet()
        create_table(con, 10, [(5, wallet)])
        try:
            con.execute(SCAN_HEIGHTS, wallet.raw_keys()).fetchall()
        except Exception as error:
            message = str(error)
        sql = "SELECT height FROM tweak WHERE scan_silent_payments(outputs, [?, ?, tweak_key], [])"
        rows = con.execute(sql, [wallet.scan_key, wallet.spend_key]).fetchall()
        report([message, rows, len(dicts(con, "FROM gpu_info()"))])
    """
    path = f"{tmp_path}:{ROOT}/extension-ci/tests"
    message, rows, devices = run_script(script, {"PYTHONPATH": path, "UFSECP_DEVICES": "none"}).value
    library.unlink()
    assert re.search(f"v1.4.4, v1.5.6, .*v2.0.1.* this is {later}.*scan_silent_payments", message), message
    assert rows == [[5]] and devices > 0
