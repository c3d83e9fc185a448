"""Built kernels and recorded failures on disk."""

import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from faulty import ROWS

SCAN = 'assert scan("gpu")["rows_gpu"] == ROWS; report(outcome()["devices"][0])'
LOOK = 'report(outcome()["devices"][0])'


def entries(driver):
    return sorted((driver.cache_dir / "ufsecp-kernels").iterdir())


def test_second_process_builds_from_the_cache(driver):
    assert [driver.run(SCAN)["from_cache"] for _ in range(2)] == [False, True]
    (entry,) = entries(driver)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (entry, entry.parent)] == [0o600, 0o700]
    assert driver.builds == 1

    driver.compile("2.0")
    assert (driver.run(SCAN)["from_cache"], driver.builds) == (False, 2)


def replace_with_fifo(entry):
    entry.unlink()
    os.mkfifo(entry)


def replace_with_link(entry):
    entry.symlink_to(entry.rename(entry.parent.parent / "elsewhere"))


DAMAGE = {
    "emptied": lambda entry: entry.write_bytes(b""),
    "truncated": lambda entry: entry.write_bytes(entry.read_bytes()[:-1]),
    "altered": lambda entry: entry.write_bytes(entry.read_bytes()[:-40] + b"x" + entry.read_bytes()[-39:]),
    "foreign": lambda entry: entry.write_text("not a kernel\n" * 100),
    "writable by others": lambda entry: entry.chmod(0o666),
    "a FIFO": replace_with_fifo,
    "a link": replace_with_link,
}


def test_damaged_entry_is_rebuilt(driver):
    driver.run(LOOK)
    for name, damage in DAMAGE.items():
        damage(*entries(driver))
        assert driver.run(SCAN)["from_cache"] is False, name
    assert driver.run(SCAN)["from_cache"] is True


def test_binary_that_crashes_the_driver_is_rebuilt(driver):
    driver.run(LOOK)
    device = driver.run(SCAN, "binary_segfault")
    assert device["from_cache"] is False and "failed from the cache" in device["build_log"]


def test_cached_binary_is_self_tested(driver):
    driver.run(LOOK)
    assert driver.run(LOOK, "run_wrong_table")["state"] == "self_test_failed"


@pytest.mark.parametrize("part", [".", "ufsecp-kernels"])
def test_folder_that_others_can_write_is_not_used(driver, part):
    driver.run(LOOK)
    (driver.cache_dir / part).chmod(0o777)
    device = driver.run(SCAN)
    assert device["from_cache"] is False and "other users can write to" in device["build_log"]


def test_missing_folder_is_created(driver):
    driver.cache_dir /= "not/yet/there"
    driver.run(SCAN)
    assert len(entries(driver)) == 1


def test_folder_that_cannot_be_written(driver):
    # Not even root can create a folder here.
    driver.cache_dir = "/proc/self"
    assert "the cache is not used" in driver.run(SCAN)["build_log"]


def test_processes_at_once(driver):
    with ThreadPoolExecutor() as pool:
        assert [device["rows_processed"] for device in pool.map(driver.run, [SCAN] * 3)] == [ROWS] * 3
    assert len(entries(driver)) == 1 and driver.run(SCAN)["from_cache"] is True


@pytest.mark.parametrize(("fault", "state"), [("build_error", "build_failed"), ("build_hang", "timed_out")])
def test_failed_build_is_paid_once(driver, fault, state):
    first = driver.run(LOOK, fault, build_timeout=2)
    builds = driver.builds
    second = driver.run(LOOK, fault, build_timeout=2)
    assert (first["state"], second["state"], driver.builds) == (state, state, builds)
    assert first["reason"] in second["reason"] and first["reason"] in second["build_log"]

    retry = """
        states = [con.sql("SELECT state FROM gpu_info()").fetchone()[0]]
        con.execute("SELECT ufsecp_set('build_timeout', 300)").fetchall()
        report(states + [con.sql("SELECT state FROM gpu_info(retry := true)").fetchone()[0]])
    """
    assert driver.run(retry, build_timeout=2) == [state, "ready"]
    assert driver.run(LOOK)["from_cache"] is True


def test_new_driver_clears_a_recorded_failure(driver):
    assert [driver.run(LOOK, fault)["state"] for fault in ("build_error", "")] == ["build_failed"] * 2
    driver.compile("2.0")
    assert driver.run(LOOK)["state"] == "ready"


def test_longer_timeout_clears_a_recorded_hang(driver):
    assert driver.run(LOOK, "build_hang", build_timeout=2)["state"] == "timed_out"
    assert driver.run(LOOK)["state"] == "ready"


def test_crash_on_saving_is_paid_once(driver):
    assert [driver.run(SCAN, "save_segfault")["faults"] for _ in range(2)] == [1, 0]
