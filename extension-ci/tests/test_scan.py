"""ufsecp_scan where a SQL file cannot go: outside data, several connections, cancels, progress and memory."""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest
from coincurve import PublicKey

from support import connect, last_scan, run_script
from wallets import SCAN_HEIGHTS, Wallet, create_table, prefix, raw

WALLET = Wallet(1)
# Never ends within a test.
ENDLESS = "SELECT txid, height, tweak_key, outputs FROM range(1_000_000_000), tweak"


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_bip352_receiving_cases(backend, vectors):
    entries = [entry for case in json.loads((vectors / "bip352.json").read_text()) for entry in case["receiving"]]
    entries = [entry for entry in entries if entry["expected"].get("tweak")]
    assert len(entries) == 27
    for entry in entries:
        given, expected = entry["given"], entry["expected"]
        scan, spend = (int(given["key_material"][f"{name}_priv_key"], 16) for name in ("scan", "spend"))
        tweak = raw(PublicKey(bytes.fromhex(expected["tweak"])))
        prefixes = [prefix(bytes.fromhex(output)) for output in given["outputs"]]
        keys = Wallet(scan=scan, spend=spend).raw_keys(given["labels"])
        rows = backend.scan(
            "SELECT tweak_key FROM ufsecp_scan((SELECT NULL, 1, ?, ?::BIGINT[]), ?, ?, ?)", [tweak, prefixes, *keys]
        )
        assert rows == ([(tweak,)] if expected.get("outputs") or expected.get("n_outputs") else [])


def test_signet_blocks(backend, vectors):
    sql = """SELECT height, lower(hex(tweak_key)) FROM ufsecp_scan((
                 SELECT NULL, ?, unhex(json ->> '$'),
                        (SELECT list(hash_prefix_to_int(unhex(scriptpubkey), 2)) FROM read_json(?))
                 FROM read_json_objects(?, format = 'array')), ?, ?, ?)"""
    keys = Wallet(scan=int("01" * 32, 16), spend=int("02" * 32, 16)).raw_keys()
    found = []
    for height in (200000, 200001, 295125):
        files = [str(vectors / f"signet/{height}-{kind}.json") for kind in ("utxos", "tweaks")]
        found += backend.scan(sql, [height, *files, *keys])
        assert last_scan(backend.con)["rows_read"] > 0
    assert found == [(295125, "035bd0e67734121fcb64c8f6c377c69fa2ca80403cd4efd3d8a55579086ace31c8")]


def test_a_million_rows_on_the_cpu_and_the_device_together(con):
    heights = [0, 2047, 2048, 8191, 8192, 122_879, 122_880, 500_000, 999_999]
    create_table(con, 1_000_000, [(height, WALLET, height % 2 or None) for height in heights])
    assert con.execute(SCAN_HEIGHTS, WALLET.raw_keys([1])).fetchall() == [(height,) for height in heights]
    scan = last_scan(con)
    assert (scan["backend"], scan["rows_read"], scan["rows_cpu"] + scan["rows_gpu"]) == ("auto", 1_000_000, 1_000_000)


def test_ten_scans_at_once_with_different_keys(backend):
    wallets = [Wallet(seed) for seed in range(10)]
    create_table(backend.con, 1000, [(height, wallets[height % 10]) for height in range(0, 1000, 27)], distinct=64)

    def scan(wallet):
        return backend.con.cursor().execute(SCAN_HEIGHTS, wallet.raw_keys()).fetchall()

    with ThreadPoolExecutor(10) as pool:
        results = list(pool.map(scan, wallets))
    assert results == [[(height,) for height in range(0, 1000, 27) if height % 10 == seed] for seed in range(10)]
    sql = f"SELECT state, rows_{backend.name} FROM ufsecp_scans() ORDER BY id DESC LIMIT 10"
    assert backend.con.execute(sql).fetchall() == [("finished", 1000)] * 10


def progress(con, wallet=WALLET):
    return con.execute("SELECT ufsecp_progress(?)", wallet.raw_keys()[:1]).fetchone()[0]


def start_endless(pool, con, total_rows):
    cursor = con.cursor()
    sql = f"SELECT count(*) FROM ufsecp_scan(({ENDLESS}), ?, ?, ?, total_rows := {total_rows})"
    return cursor, pool.submit(lambda: cursor.execute(sql, WALLET.raw_keys()).fetchall())


def cancel(cursor, running):
    cursor.interrupt()
    with pytest.raises(duckdb.InterruptException):
        running.result(timeout=60)


def test_cancel(backend):
    con = backend.con
    create_table(con, 100, [(5, WALLET)])
    with ThreadPoolExecutor(1) as pool:
        cursor, running = start_endless(pool, con, 0)
        wait_until(lambda: last_scan(con)["state"] == "running" and last_scan(con)["matches"] > 0)
        during = progress(con)
        cancel(cursor, running)
    assert (during, progress(con), last_scan(con)["state"]) == (0, -1, "stopped")
    assert cursor.execute(SCAN_HEIGHTS, WALLET.raw_keys()).fetchall() == [(5,)]


def test_progress_of_overlapping_scans_and_of_a_low_total(con):
    create_table(con, 100)
    con.execute("SELECT ufsecp_set('backend', 'cpu')")
    with ThreadPoolExecutor(2) as pool:
        first = start_endless(pool, con, 10)
        wait_until(lambda: progress(con) > 0)
        overrun, other_key = progress(con), progress(con, Wallet(2))
        second = start_endless(pool, con, 10**12)
        wait_until(lambda: 0 < progress(con) < 1)
        cancel(*second)
        after = progress(con)
        cancel(*first)
    assert (overrun, other_key, after, progress(con)) == (99, -1, 99, -1)


def test_progress_rises_through_the_branches_of_a_union(con):
    create_table(con, 20_000, distinct=64)
    sql = """CREATE TABLE found AS FROM ufsecp_scan((FROM tweak UNION ALL FROM tweak UNION ALL FROM tweak), ?, ?, ?,
                                                    total_rows := 60000, backend := 'cpu')"""
    seen = [-1]
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(con.cursor().execute, sql, WALLET.raw_keys())
        while not running.done():
            if (now := progress(con)) != seen[-1]:
                seen.append(now)
        running.result()
    during = seen[1:-1] if seen[-1] == -1 else seen[1:]
    assert during == sorted(during) and len(during) > 2 and during[0] >= 0 and during[-1] < 100


def test_a_result_that_is_read_slowly_or_not_at_all(con):
    create_table(con, 10, [(height, WALLET) for height in range(10)])
    con.execute("SET streaming_buffer_size = '10KB'")
    sql = "SELECT height FROM ufsecp_scan((SELECT tweak.* FROM range({}), tweak), ?, ?, ?, backend := 'cpu')"
    result = con.execute(sql.format(3000), WALLET.raw_keys())
    assert sum(height for rows in iter(lambda: result.fetchmany(999), []) for (height,) in rows) == 45 * 3000
    assert con.execute(sql.format(10**9), WALLET.raw_keys()).fetchone() is not None
    assert last_scan(con)["state"] == "stopped"


def test_the_database_is_free_once_closed(tmp_path):
    path = tmp_path / "index.duckdb"
    with connect(path) as con:
        create_table(con, 100, [(5, WALLET)])
    with connect(path, read_only=True) as con:
        assert con.cursor().execute(SCAN_HEIGHTS, WALLET.raw_keys()).fetchall() == [(5,)]
    subprocess.run([sys.executable, "-c", "import duckdb, sys; duckdb.connect(sys.argv[1])", path], check=True)


def test_no_message_holds_the_scan_key():
    script = """
        con, wallet = connect(), Wallet(1)
        create_table(con, 40)
        key, spend, _ = (f"unhex('{it.hex()}')" if it else "" for it in wallet.raw_keys(()))
        for arguments in [f"(FROM tweak), {key} || 'x'::BLOB, {spend}, []", f"(FROM tweak), {key}, {key}, []",
                          f"(FROM tweak), {key}, {spend}, [{key}]", f"(FROM tweak), {key}, {key} || {key}, []",
                          f"(SELECT txid, height, {key}, outputs FROM tweak), {key}, {spend}, []"]:
            try:
                con.execute(f"FROM ufsecp_scan({arguments})").fetchall()
            except Exception as error:
                print(error)
        print(dicts(con, "FROM ufsecp_scans()"))
    """
    done = run_script(script, {"UFSECP_LOG": "trace", "UFSECP_BACKEND": "cpu"})
    said = (done.stdout + done.stderr).lower()
    assert said.count("invalid input error") == 4 and "nothing can match" in done.stderr
    assert not any(key.hex()[at : at + 8] in said for key in (WALLET.scan_key, WALLET.scan_key[::-1]) for at in (0, 56))


@pytest.mark.parametrize(
    "outputs", ["outputs", "getvariable('long')", "CASE WHEN i % 2048 < 9 THEN [] ELSE getvariable('short') END"]
)
def test_memory_is_bounded_when_input_comes_faster_than_it_is_scanned(outputs):
    script = f"""
        import resource, threading, time
        con = connect(threads=16)
        create_table(con, 1)
        con.execute('''SET VARIABLE long = range(50_000); SET VARIABLE short = range(500);
                       SET VARIABLE one = (SELECT tweak FROM tweak);
                       CREATE TABLE many AS SELECT range AS i FROM range(4_000_000)''')
        sql = '''SELECT count(*) FROM ufsecp_scan((SELECT txid, height, tweak_key, {outputs}
                 FROM (SELECT i, unnest(getvariable('one')) FROM many)), ?, ?, ?)'''
        def peak():
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
        def cancel():
            watcher = con.cursor()
            while sum(scan["rows_cpu"] for scan in dicts(watcher, "FROM ufsecp_scans()")) < 3000:
                time.sleep(0.05)
            con.interrupt()
        before = peak()
        threading.Thread(target=cancel, daemon=True).start()
        try:
            con.execute(sql, Wallet().raw_keys()).fetchall()
        except Exception as error:
            report([type(error).__name__, peak() - before])
    """
    error, megabytes = run_script(script, {"UFSECP_BACKEND": "cpu"}).value
    assert error == "InterruptException"
    assert megabytes < 400


def test_one_list_larger_than_any_batch(backend):
    create_table(backend.con, 3, [(1, WALLET)])
    backend.con.execute("UPDATE tweak SET outputs = range(1_000_000) || outputs")
    assert backend.con.execute(SCAN_HEIGHTS, WALLET.raw_keys()).fetchall() == [(1,)]


def test_gpu_without_a_device_fails_and_cpu_starts_no_worker():
    script = """
        from support import workers
        con, keys = connect(), Wallet().raw_keys()
        create_table(con, 5000, [(5, Wallet())], distinct=9)
        rows = con.execute("SELECT height FROM ufsecp_scan((FROM tweak), ?, ?, ?, backend := 'cpu')", keys).fetchall()
        children = workers()
        errors = []
        for wanted in ("true", "height % 2 = 3"):
            try:
                con.execute(f"FROM ufsecp_scan((FROM tweak WHERE {wanted}), ?, ?, ?, backend := 'gpu')", keys)
            except Exception as error:
                errors.append(str(error))
        report([rows, children, errors, last_scan(con)["state"]])
    """
    rows, children, errors, state = run_script(script, {"UFSECP_DEVICES": "gpus"}).value
    assert (rows, children, len(errors), state) == ([[5]], [], 2, "failed")
    assert all("backend='gpu' requested but" in error and "not_selected" in error for error in errors)


def test_settings_from_the_environment(tmp_path):
    script = "report({row['name']: row for row in dicts(connect(), 'FROM ufsecp_settings()')})"
    env = {"UFSECP_CACHE_DIR": tmp_path, "UFSECP_BACKEND": "CPU", "UFSECP_DEVICES": "gpu"}
    done = run_script(script, env)
    assert [done.value[name]["value"] for name in ("backend", "devices", "cache_dir")] == ["cpu", "gpus", str(tmp_path)]
    assert "UFSECP_DEVICES is ignored: devices must be" in done.stderr
    assert "UFSECP_DEVICES is ignored" in done.value["devices"]["description"]
    quiet = run_script(script, {**env, "UFSECP_LOG": "off", "UFSECP_CACHE_DIR": "", "XDG_CACHE_HOME": tmp_path})
    assert (quiet.stderr, quiet.value["cache_dir"]["value"]) == ("", str(tmp_path / "ufsecp"))
