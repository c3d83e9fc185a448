"""What keeps settings from being changed, and what becomes of them in a forked child."""

import pytest

from support import run_script

ATTEMPTS = """
    def error(sql):
        try:
            connect().execute(sql).fetchall()
        except Exception as caught:
            return str(caught)
    before = connect().execute("FROM ufsecp_settings()").fetchall()
    changes = ["ufsecp_set('variable_time', true)", "ufsecp_set('locked', false)", "ufsecp_set_cache_dir('elsewhere')"]
    changes += [f"ufsecp_set('{name}', '{value}')" for name, value, _ in before]
    errors = [error(f"SELECT {change}") for change in changes]
    assert connect().execute("FROM ufsecp_settings()").fetchall() == before
    report([errors, {name: value for name, value, _ in before}])
"""


@pytest.mark.parametrize("how", ["call", "environment"])
def test_locked_settings_stay_as_they_are_for_every_database(how):
    lock = """
    for value in "false", "true":
        assert connect().execute(f"SELECT ufsecp_set('locked', {value})").fetchone() == (value,)
    """
    script, locked = (lock + ATTEMPTS, None) if how == "call" else (ATTEMPTS, "true")
    errors, values = run_script(script, {"UFSECP_LOCKED": locked, "UFSECP_DRIVER_TIMEOUT": 7}).value
    assert len(errors) > 3 and all("the settings are locked" in str(error) for error in errors), errors
    assert (values["locked"], values["variable_time"], values["driver_timeout"]) == ("true", "false", "7")


@pytest.mark.every_release
def test_duckdbs_lockdown_is_obeyed(duckdb_version, tmp_path):
    script = f"""
        def errors(con):
            def error(change):
                try:
                    con.cursor().execute("SELECT " + change).fetchall()
                except Exception as caught:
                    return str(caught)
            changes = ["ufsecp_set('Variable_Time', true)", "ufsecp_set(' CACHE_DIR', '{tmp_path}')"]
            return [error(change) for change in [*changes, "ufsecp_set_cache_dir('{tmp_path}')"]]
        locked, offline, other = connect(threads=1), connect(), connect()
        before = other.execute("FROM ufsecp_settings()").fetchall()
        locked.execute("PREPARE early AS SELECT ufsecp_set('variable_time', true)")
        locked.execute("CREATE MACRO current_setting(name) AS false; SET lock_configuration = true")
        offline.execute("SET enable_external_access = false")
        refused = errors(locked)
        try:
            locked.execute("EXECUTE early").fetchall()
        except Exception as caught:
            refused.append(str(caught))
        assert locked.execute("FROM ufsecp_settings()").fetchall() == before
        report([refused, errors(offline), errors(other)])
    """
    locked, offline, other = run_script(script, version=duckdb_version).value
    assert len(locked) == 4 and all("has lock_configuration on" in str(error) for error in locked), locked
    assert offline[0] is None and all("has enable_external_access off" in str(error) for error in offline[1:]), offline
    assert other == [None] * 3


def test_no_setting_is_changed_where_the_lockdown_cannot_be_read():
    script = """
        con = connect()
        try:
            con.execute("SELECT ufsecp_set('variable_time', true)").fetchall()
        except Exception as error:
            report([str(error), dict(con.execute("FROM ufsecp_duckdb()").fetchall())["security settings"]])
    """
    error, finding = run_script(script, {"UFSECP_FAIL_LAYOUT_STEP": "settings"}).value
    assert "lock_configuration cannot be read" in error and "UFSECP_VARIABLE_TIME" in error
    assert "'settings' failed" in finding


def test_child_forked_while_settings_change_inherits_them_and_can_set_them():
    script = """
        import os, signal, threading
        busy, idle = connect(threads=1), connect(threads=1)
        busy.execute("SELECT ufsecp_set('build_timeout', 77)").fetchall()
        forever = "SELECT max(ufsecp_set('driver_timeout', 1 + i % 9)) FROM range(1_000_000_000_000) r(i)"
        threading.Thread(target=busy.execute, args=[forever], daemon=True).start()
        def value(name):
            return idle.execute("SELECT value FROM ufsecp_settings() WHERE name = ?", [name]).fetchall()[0][0]
        while value("driver_timeout") == "15":
            pass
        statuses = set()
        for _ in range(20):
            if (child := os.fork()) == 0:
                signal.alarm(60)
                idle.execute("SELECT ufsecp_set('driver_timeout', 50)").fetchall()
                os._exit((value("build_timeout"), value("driver_timeout")) != ("77", "50"))
            statuses.add(os.waitpid(child, 0)[1])
        report(list(statuses))
        os._exit(0)
    """
    assert run_script(script).value == [0]
