"""`SET ufsecp_backend` and `SET ufsecp_variable_time`, which need DuckDB 1.5.6."""

import pytest

from support import DUCKDB_VERSIONS, need_device, run_script

START = """
import duckdb
con, wallet = connect(), Wallet()
other = con.cursor()
create_table(con, 300)
SCAN = f"FROM sp_scan((FROM tweak), '{wallet.scan_key.hex()}', '{wallet.spend_key.hex()}'"

def one(connection, sql):
    try:
        return connection.execute(sql).fetchall()[0][0]
    except duckdb.Error as error:
        return str(error)

def scanned_by(connection, sql=SCAN + ")"):
    connection.execute(sql).fetchall()
    return last_scan(connection)["backend"]

def uses_device(connection, call):
    rows = lambda: one(connection, "SELECT coalesce(sum(rows_processed), 0) FROM gpu_info(wait := false)")
    before = rows()
    assert one(connection, f"SELECT count({call}) FROM tweak") == 300
    return rows() > before
"""


def has_options(version):
    return tuple(map(int, version.split("."))) >= (1, 5, 6)


def run(script, version, **settings):
    env = {f"UFSECP_{name.upper()}": value for name, value in settings.items()}
    return run_script("".join(f"        {line}\n" for line in START.splitlines()) + script, env, version).value


@pytest.fixture(params=[version for version in DUCKDB_VERSIONS if has_options(version)])
def version(request):
    return request.param


@pytest.mark.every_release
def test_the_options_exist_where_the_api_has_them(duckdb_version):
    script = """
        found = one(con, "SELECT value FROM ufsecp_duckdb() WHERE name = 'connection options'")
        options = con.execute("SELECT name, value FROM duckdb_settings() WHERE name ^@ 'ufsecp' ORDER BY 1").fetchall()
        report([found, options, scanned_by(con)])
    """
    found, options, backend = run(script, duckdb_version, backend="cpu")
    if has_options(duckdb_version):
        assert (found, options) == ("available", [["ufsecp_backend", None], ["ufsecp_variable_time", None]])
    else:
        assert "older than 1.5.6" in found and options == []
    assert backend == "cpu"


def test_a_scan_follows_its_own_connection(version):
    script = """
        con.execute(f"PREPARE scan AS {SCAN})")
        con.execute("SET ufsecp_backend = 'CPU'")
        shown = "SELECT value FROM ufsecp_settings() WHERE name = 'backend'"
        seen = [scanned_by(con), scanned_by(con, "EXECUTE scan"), one(con, shown), scanned_by(other), one(other, shown)]
        seen += [scanned_by(con, SCAN + ", backend := 'auto')"), one(con, "SELECT ufsecp_backend()")]
        # Changing the process's settings does not copy the connection's into them.
        con.execute("SELECT ufsecp_set('driver_timeout', 20)").fetchall()
        con.execute("RESET ufsecp_backend")
        seen += [scanned_by(con), one(con, shown)]
        con.execute("SET GLOBAL ufsecp_backend = 'cpu'")
        report([*seen, scanned_by(other), scanned_by(con.cursor())])
    """
    backend = "cpu (the backend setting is 'cpu')"
    expected = ["cpu", "cpu", "cpu", "auto", "auto", "auto", backend, "auto", "auto", "cpu", "cpu"]
    assert run(script, version, devices="none") == expected


def test_scalar_functions_follow_their_own_connection(version, con):
    need_device(con)
    script = """
        add = "secp256k1_ec_pubkey_tweak_add(tweak_key, sha256(txid))"
        create = "secp256k1_ec_pubkey_create(sha256(txid))"
        match = f"sp_match(tweak_key, outputs, '{wallet.scan_key.hex()}', '{wallet.spend_key.hex()}')"
        con.execute("SET threads = 1; SET ufsecp_backend = 'gpu'")
        seen = [uses_device(con, add), uses_device(con, match), uses_device(other, add), uses_device(con, create)]
        con.execute("SET ufsecp_variable_time = true")
        other.execute("SET ufsecp_backend = 'gpu'")
        seen += [uses_device(con, create), uses_device(other, create)]
        other.execute("SELECT ufsecp_set('variable_time', true)").fetchall()
        con.execute("SET ufsecp_variable_time = false")
        report([*seen, uses_device(con, create), uses_device(other, create)])
    """
    assert run(script, version, backend="cpu") == [True, True, False, False, True, False, False, True]


def test_a_wrong_value_is_an_error_that_quotes_no_query(version):
    script = """
        con.execute("SET ufsecp_backend = 'cuda'")
        errors = [one(con, SCAN + ")"), one(con, f"SELECT secp256k1_ec_pubkey_create('{wallet.scan_key.hex()}')")]
        report([errors, wallet.scan_key.hex()[:16], one(con, "SET ufsecp_variable_time = 'perhaps'")])
    """
    errors, secret, flag = run(script, version, devices="none")
    for error in errors:
        assert "ufsecp_backend must be 'cpu', 'gpu', or 'auto', got 'cuda'" in error and secret not in error
    assert "perhaps" in flag


def test_the_options_are_no_way_around_a_lock(version):
    script = """
        create, errors = "SELECT secp256k1_ec_pubkey_create(sha256('a')) IS NOT NULL", []
        for option, value in [("backend", "'gpu'"), ("variable_time", "true"), ("backend", "'cpu'")]:
            con.execute(f"SET ufsecp_{option} = {value}")
            errors.append(one(con, create))
            con.execute(f"RESET ufsecp_{option}")
        con.execute("SET lock_configuration = true")
        report([*errors, one(con, "SET ufsecp_backend = 'cpu'")])
    """
    backend, variable_time, same, locked = run(script, version, backend="cpu", locked="true")
    assert "run RESET ufsecp_backend" in backend and "run RESET ufsecp_variable_time" in variable_time
    assert same is True and "locked" in locked


def test_an_index_on_a_function_outlives_the_connection_that_made_it(version):
    script = """
        other.execute("SET ufsecp_backend = 'cpu'; CREATE TABLE t (k BLOB); CREATE UNIQUE INDEX i ON t (hash160(k))")
        other.execute("INSERT INTO t VALUES ('a')")
        other.close()
        report([one(con, "INSERT INTO t VALUES ('b')"), one(con, "INSERT INTO t VALUES ('a')")])
    """
    inserted, error = run(script, version, devices="none")
    assert inserted == 1 and "Constraint Error" in error
