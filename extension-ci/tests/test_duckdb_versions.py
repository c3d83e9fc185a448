"""What depends on DuckDB's private layout, in each supported version and in one that is not."""

from support import run_script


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
