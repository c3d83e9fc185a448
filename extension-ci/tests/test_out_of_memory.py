"""A lack of memory is DuckDB's out-of-memory error, and the connection goes on."""

import pytest

from support import run_script

CPU_ONLY = {"UFSECP_BACKEND": "cpu", "UFSECP_DEVICES": "none"}


def test_every_function_at_the_memory_limit(duckdb_version, tmp_path):
    script = f"import memory_sweep; report(memory_sweep.sweep({str(tmp_path)!r}))"
    least = run_script(script, CPU_ONLY, duckdb_version).value
    assert len(least) > 30 and all(0 < kilobytes < 4096 for kilobytes in least.values()), least


LONG_LIST = "range(4000000 + i)"
KEYS = "getvariable('scan'), getvariable('spend')"
LARGE_INPUTS = {
    "flat_outputs": f"FROM sp_scan((SELECT '', 1, getvariable('spend'), {LONG_LIST} FROM range(1) r(i)), {KEYS})",
    "constant_outputs": f"FROM sp_scan((SELECT '', 1, getvariable('spend'), o FROM range(2), long), {KEYS})",
    "hex_text": "SELECT hash_prefix_to_int(repeat('ab', 20000000 + i), 0) FROM range(1) r(i)",
    "prefixes": f"SELECT secp256k1_xonly_key_match({LONG_LIST}, getvariable('spend'), []) FROM range(1) r(i)",
    "long_result": "SELECT len(sp_outputs(list_resize([getvariable('script')], 1000000 + i, getvariable('script'))))"
    " FROM range(1) r(i)",
    "labels": f"FROM sp_scan((SELECT '', 1, getvariable('spend'), [getvariable('script')] LIMIT 0), {KEYS}, "
    "labels := getvariable('labels'))",
}


@pytest.mark.parametrize("sql", LARGE_INPUTS.values(), ids=LARGE_INPUTS)
def test_a_large_input_under_an_address_space_limit(sql):
    """The limit rises until the query runs, so that each large allocation in turn is the one that fails."""
    script = f"""
        import duckdb, resource
        con, wallet, failures = connect(threads=1), Wallet(), 0
        con.execute("SET VARIABLE scan = ?", [wallet.scan_key])
        con.execute("SET VARIABLE spend = ?", [wallet.spend_key])
        con.execute("SET VARIABLE script = ?", [b"\\x51\\x20" + bytes(32)])
        con.execute("SET VARIABLE labels = list_resize([1], {300_000 if "labels" in sql else 1}, 1)")
        con.execute("CREATE VIEW long AS SELECT {LONG_LIST} AS o FROM range(1) r(i)")
        con.execute("FROM sp_scan((SELECT '', 1, getvariable('spend'), [1::BIGINT]), {KEYS})").fetchall()
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        for megabytes in range(16, 1000, 12):
            resource.setrlimit(resource.RLIMIT_AS, (used + (megabytes << 20), resource.RLIM_INFINITY))
            try:
                con.execute({sql!r}).fetchall()
                break
            except (duckdb.OutOfMemoryException, MemoryError):
                failures += 1
        report([failures, megabytes])
    """
    failures, megabytes = run_script(script, {**CPU_ONLY, "MALLOC_ARENA_MAX": 1}).value
    assert failures > 0 and megabytes < 900
