"""The backend that is shown is the one in use, and each hint works as written, in SQL and in `ufsecp doctor`."""

import re
import shlex
import sys

import pytest

from support import environment, run

# The driver's fault, the settings, and the device's state before its hint is followed. The fault passes meanwhile.
CASES = {
    "backend": ("", {"backend": "cpu"}, "ready"),
    "no devices": ("", {"devices": "none"}, "not_selected"),
    "another device": ("", {"devices": "7", "backend": "cpu"}, "not_selected"),
    "listing crashed": ("list_abort", {}, "crashed"),
    "build refused": ("build_error", {}, "build_failed"),
    "no context": ("context_error", {}, "unsupported"),
    "no compiler": ("limits_no_compiler", {}, "unsupported"),
    "driver_timeout": ("list_hang", {"driver_timeout": 0.001}, "timed_out"),
    "build_timeout": ("", {"build_timeout": 0.001}, "timed_out"),
}
FOLLOW_IN_SQL = r"""
    import re
    before = outcome()
    set_fault("")
    REPAIR
    for statement in re.findall(r"run ((?:SELECT|FROM) .*?;)", before["devices"][0]["hint"]):
        con.execute(statement).fetchall()
    report([before, outcome(scan=scan("gpu"))])
"""


def check_followed(result, state):
    before, after = result
    assert before["devices"][0]["state"] == state
    assert [(device["state"], device["reason"], device["hint"]) for device in after["devices"]] == [
        ("ready", None, None)
    ]
    assert (after["backend"], after["scan"]["rows_cpu"]) == ("opencl (1 device)", 0)


@pytest.mark.parametrize("case", CASES)
def test_a_hint_in_sql(driver, case):
    fault, settings, state = CASES[case]
    check_followed(driver.run(FOLLOW_IN_SQL.replace("REPAIR", ""), fault, **settings), state)


def test_a_driver_that_is_installed_as_the_hint_says_is_found(driver):
    icd = (driver.vendors / "a-faulty.icd").rename(driver.vendors / "absent")
    install = f"Path('{icd}').rename('{icd}.icd')"
    check_followed(driver.run(FOLLOW_IN_SQL.replace("REPAIR", install)), "no_driver")


def doctor(command, env):
    report = run([sys.executable, "-m", *command], **environment(env)).stdout
    assert not re.search(r"ufsecp_set|gpu_info|SELECT", report), "a command's user cannot run SQL"
    return dict(reversed(re.findall(r"(?m)^(\w+): +(.*)", report)))


@pytest.mark.parametrize("case", ["backend", "another device", "build refused", "build_timeout"])
def test_a_hint_of_doctors(driver, case, tmp_path):
    fault, settings, state = CASES[case]
    # As for a program that sets a cache folder of its own.
    command = ["ufsecp", "doctor", "--cache-dir", str(tmp_path / "frigate's cache")]
    env = driver.environment(fault, **settings)
    before = doctor(command, env)
    assert before["state"] == state and before["backend"].startswith("cpu (")
    driver.fault_file.write_text("")
    env |= dict(re.findall(r"set (\w+)=(\S+) in the environment", before["hint"]))
    retry = re.search(r"run (ufsecp .*)", before["hint"])
    after = doctor(shlex.split(retry[1]) if retry else command, env)
    assert (after["backend"], after["state"], after.get("hint")) == ("opencl (1 device)", "ready", None)
    assert after["cache_dir"] == command[-1]


def test_the_cpu_backend_is_shown_and_starts_no_driver(driver):
    script = 'report([con.sql("SELECT ufsecp_backend()").fetchone()[0], workers(), scan(None)["rows_gpu"]])'
    assert driver.run(script, backend="cpu") == ["cpu (the backend setting is 'cpu')", [], 0]


def test_the_gpu_backend_without_a_device_says_that_scans_fail(driver):
    result = driver.run("report(outcome())", "list_no_device", backend="gpu")
    assert result["backend"] == "cpu (no GPU detected; scans fail, because the backend setting is 'gpu')"
