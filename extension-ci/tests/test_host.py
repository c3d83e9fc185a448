"""What must hold on any machine, whichever OpenCL drivers it has or lacks."""

from support import dicts, run_script


def test_no_worker_fails_to_start_or_dies(con):
    devices = dicts(con, "FROM gpu_info()")
    assert devices
    for device in devices:
        assert device["state"] not in ("crashed", "timed_out") and "worker" not in (device["reason"] or ""), device


def test_a_scan_finds_its_payments_and_the_host_exits(duckdb_version):
    script = """
        con, wallet = connect(), Wallet()
        create_table(con, 5000, [(7, wallet), (4999, wallet, 0)], distinct=64)
        con.execute("FROM gpu_info()").fetchall()
        report(con.execute(SCAN_HEIGHTS, wallet.raw_keys()).fetchall())
    """
    assert run_script(script, version=duckdb_version).value == [[7], [4999]]
