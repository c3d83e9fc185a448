"""Built kernels and recorded failures on disk."""

import os
import stat
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from faulty import ROWS
from support import POCL_ICD, need, run_script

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
    device = driver.run(SCAN)
    assert "the cache is not used: /proc/self" in device["reason"] and device["reason"] in device["build_log"]
    assert "cache_dir" in device["hint"]


def test_entry_that_cannot_be_written(driver):
    driver.run(LOOK)
    (entry,) = entries(driver)
    entry.unlink()
    entry.mkdir()
    device = driver.run(SCAN)
    assert device["state"] == "ready" and "the build was not cached: Is a directory" in device["reason"]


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


def test_crash_on_saving_is_paid_once_a_day(driver):
    assert [driver.run(SCAN, "save_segfault")["faults"] for _ in range(2)] == [1, 0]
    age_entries(driver, 25)
    assert [driver.run(SCAN)["from_cache"] for _ in range(2)] == [False, True]


def age_entries(driver, hours):
    """Dates every entry that many hours back, and returns the time a day after that, as gpu_info() writes it."""
    written = int(time.time()) - hours * 3600
    for entry in entries(driver):
        os.utime(entry, (written, written))
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(written + 86_400))


def test_crashed_build_is_skipped_for_a_day(driver):
    first = driver.run(LOOK, "fast_build_segfault")
    until = age_entries(driver, 23)
    second = driver.run(LOOK)
    for device in first, second:
        assert (device["state"], device["kernel_variant"]) == ("ready", "plain (no options)")
        assert "variant portable of the scan kernels is skipped until 2" in device["reason"]
        assert "retry := true" in device["hint"]
    assert f"until {until} (driver crashed)" in second["reason"]

    age_entries(driver, 25)
    third = driver.run(LOOK)
    assert third["kernel_variant"].startswith("portable") and third["reason"] is None


def test_retry_replaces_a_slower_variant_that_is_in_service(driver):
    script = """
        before = outcome()["devices"]
        set_fault("")
        report(before + dicts(con, "FROM gpu_info(retry := true)") + [scan("gpu")])
    """
    before, after, scan = driver.run(script, "fast_build_abort")
    assert [device["kernel_variant"].split()[0] for device in (before, after)] == ["plain", "portable"]
    assert (after["reason"], scan["rows_gpu"]) == (None, ROWS)


@pytest.mark.parametrize("hours", [25, -100])
def test_recorded_hang_lapses(driver, hours):
    assert driver.run(LOOK, "build_hang", build_timeout=2)["state"] == "timed_out"
    until = age_entries(driver, 23)
    assert f"skipped until {until}" in driver.run(LOOK, "build_error", build_timeout=2)["build_log"]
    builds = driver.builds
    age_entries(driver, hours)
    assert until not in driver.run(LOOK, "build_error", build_timeout=2)["build_log"] and driver.builds > builds


def test_compilers_refusal_does_not_lapse(driver):
    driver.run(LOOK, "build_error")
    age_entries(driver, 1000)
    device = driver.run(LOOK)
    assert device["state"] == "build_failed" and "skipped until a retry" in device["reason"]


@pytest.mark.timeout(900)
def test_rusticl_has_a_shader_cache_when_mesas_is_off_and_there_is_no_home(tmp_path):
    script = """
        con, wallet = connect(), Wallet()
        create_table(con, 10, [(3, wallet)])
        sql = "SELECT height FROM ufsecp_scan((FROM tweak), ?, ?, ?, backend := 'gpu')"
        report([con.execute(sql, wallet.raw_keys()).fetchall(), last_scan(con)["rows_gpu"]])
    """
    env = {
        "OCL_ICD_VENDORS": need(POCL_ICD.with_name("rusticl.icd")),
        "RUSTICL_ENABLE": "llvmpipe",
        "MESA_SHADER_CACHE_DISABLE": "true",
        "TMPDIR": tmp_path,
        "UFSECP_CACHE_DIR": "/proc/self",
        "UFSECP_BUILD_TIMEOUT": 800,
        "UFSECP_DRIVER_TIMEOUT": 800,
    }
    assert run_script(script, env, timeout=850).value == [[[3]], 10]
    # Mesa keeps each compiled kernel in a folder that is named by two hex digits.
    assert list(tmp_path.glob(f"ufsecp-{os.geteuid()}/mesa_shader_cache*/??/*"))
