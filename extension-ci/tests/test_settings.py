"""The settings whose effect lasts as long as a process: `locked`, and all of them across a fork."""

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
