"""Each way a driver can fail, injected by a real ICD: the host lives, the rows are right, and gpu_info() says why."""

import pytest

from faulty import ROWS

NEVER_READY = """
    auto = scan("auto")
    try:
        scan("gpu")
        error = None
    except Exception as caught:
        error = str(caught)
    report(outcome(auto=auto, error=error))
"""


def check_never_ready(result, state, reason):
    (device,) = result["devices"]
    assert (device["state"], device["rows_processed"]) == (state, 0), device
    assert reason in device["reason"] and "\n" not in device["reason"]
    assert device["hint"]
    assert (result["auto"]["rows_cpu"], result["auto"]["state"]) == (ROWS, "finished")
    assert "backend='gpu' requested but" in result["error"]
    assert state in result["error"] and device["reason"] in result["error"]
    assert result["backend"].startswith("cpu (")
    assert ("no GPU detected" in result["backend"]) == (state == "no_device")
    return device


LISTING = {
    "list_abort": ("crashed", "SIGABRT while listing devices"),
    "list_segfault": ("crashed", "SIGSEGV while listing devices"),
    "list_exit": ("crashed", "exited with status 3"),
    "list_hang": ("timed_out", "after 3 s while listing devices"),
    "list_error": ("no_driver", "CL_OUT_OF_HOST_MEMORY"),
    "list_device_error": ("no_driver", "clGetDeviceIDs failed with CL_INVALID_PLATFORM"),
    "list_no_device": ("no_device", "has no device"),
}


@pytest.mark.parametrize("fault", LISTING)
def test_listing_fails(driver, fault):
    timeout = 3 if fault == "list_hang" else 60
    device = check_never_ready(driver.run(NEVER_READY, fault, driver_timeout=timeout), *LISTING[fault])
    assert (device["id"], device["driver"]) == (None, str(driver.library))
    assert ("the faulty driver gives up" in (device["build_log"] or "")) == (fault == "list_abort")


def test_missing_library(driver):
    driver.library.unlink()
    device = check_never_ready(driver.run(NEVER_READY), "no_driver", "No such file")
    assert device["driver"] == str(driver.library)


def test_library_that_is_no_driver(driver):
    (driver.vendors / "a-faulty.icd").write_text("libm.so.6\r\n")
    check_never_ready(driver.run(NEVER_READY), "no_driver", "lacks clIcdGetPlatformIDsKHR")


def test_no_driver(driver):
    (driver.vendors / "a-faulty.icd").unlink()
    check_never_ready(driver.run(NEVER_READY), "no_driver", f"no OpenCL driver is registered in {driver.vendors}")


STARTING = {
    "limits_no_compiler": ("unsupported", "no compiler", None),
    "limits_tiny": ("unsupported", "too few", None),
    "context_error": ("unsupported", "clCreateContext failed with CL_DEVICE_NOT_AVAILABLE", None),
    "context_segfault": ("crashed", "SIGSEGV while creating a context", None),
    "build_error": ("build_failed", "CL_BUILD_PROGRAM_FAILURE", "undefined hidden symbol: fe_mul"),
    "build_binary_log": ("build_failed", "CL_BUILD_PROGRAM_FAILURE", "before \ufffd\ufffd\ufffd\ufffd after"),
    "build_huge_log": ("build_failed", "CL_BUILD_PROGRAM_FAILURE", "more bytes left out"),
    "build_abort": ("crashed", "SIGABRT while building kernels", "the faulty driver gives up"),
    "build_hang": ("timed_out", "after 2 s while building kernels", "variant plain"),
    "build_miscompile": ("self_test_failed", "wrong answer", "variant plain"),
    "run_error": ("self_test_failed", "CL_INVALID_COMMAND_QUEUE", None),
    "run_event_error": ("self_test_failed", "a queued command failed with CL_INVALID_KERNEL_ARGS", None),
    "run_no_memory": ("unsupported", "CL_MEM_OBJECT_ALLOCATION_FAILURE", "half the memory"),
    "run_no_resources": ("unsupported", "CL_OUT_OF_RESOURCES", "half the memory"),
    "run_segfault": ("crashed", "SIGSEGV while running its first launches", None),
    "run_kill": ("crashed", "SIGKILL", None),
    "run_skip_all": ("self_test_failed", "no proof", None),
    "run_skip_one": ("self_test_failed", "no proof", None),
    "run_stale_input": ("self_test_failed", "input on the device differs", None),
    "run_stale_output": ("self_test_failed", "no proof", None),
    "run_garbage": ("self_test_failed", "output received differs", None),
    "run_all_zero": ("self_test_failed", "wrong answer", None),
    "run_wrong_table": ("self_test_failed", "wrong answer", None),
}


@pytest.mark.parametrize("fault", STARTING)
def test_start_fails(driver, fault):
    state, reason, logged = STARTING[fault]
    result = driver.run(NEVER_READY, fault, build_timeout=2 if fault == "build_hang" else 300)
    device = check_never_ready(result, state, reason)
    assert (device["id"], device["device"], device["type"]) == (0, "Faulty GPU", "gpu")
    assert result["backend"].startswith("cpu (Faulty GPU: ")
    assert logged is None or logged in device["build_log"]
    assert len(device["build_log"] or "") < 5 << 20


def test_backend_returns_within_the_two_timeouts(driver):
    script = """
        con.execute("SELECT ufsecp_set('build_timeout', 3600)").fetchall()
        while not Path(os.environ["FAULT_FILE"]).with_suffix(".struck").exists():
            con.execute("FROM gpu_info(wait := false)").fetchall()
            time.sleep(0.05)
        con.execute("SELECT ufsecp_set('driver_timeout', 0.1), ufsecp_set('build_timeout', 0.1)").fetchall()
        report(con.sql("SELECT ufsecp_backend()").fetchone()[0])
    """
    # The build that is under way has an hour, as if that many variants were left.
    assert driver.run(script, "build_hang") == "cpu (Faulty GPU: still starting, see gpu_info())"


def test_card_in_exclusive_process_mode(driver):
    script = """
        scanned = scan("gpu")
        sql = "SELECT secp256k1_schnorr_verify(?, ?, ?)"
        report(outcome(scan=scanned, verdict=con.execute(sql, [be(1), be(1), be(1) * 2]).fetchone()[0]))
    """
    result = driver.run(script, "context_exclusive", backend="gpu")
    (device,) = result["devices"]
    assert (device["state"], result["scan"]["rows_gpu"], result["verdict"]) == ("ready", ROWS, False)
    assert "curve kernels are out of use: clCreateContext" in device["reason"]
    assert "exclusive-process mode" in device["hint"]


def test_first_launch_hangs(driver):
    driver.run("report(outcome())")
    result = driver.run(NEVER_READY, "run_hang", build_timeout=3)
    check_never_ready(result, "timed_out", "after 3 s")


SURVIVED = {
    "build_noise": "noise on stdout\nnoise on stderr \ufffd",
    "build_flood": "[output left out]",
    "build_options": "CL_INVALID_BUILD_OPTIONS",
    "save_segfault": "SIGSEGV while saving the program",
    "buffer_memory": "trying again with half the memory",
    "limits_small": "self-tested",
}


@pytest.mark.parametrize("fault", SURVIVED)
def test_start_survives(driver, fault):
    result = driver.run('report(outcome(scan=scan("gpu")))', fault)
    (device,) = result["devices"]
    assert (device["state"], device["reason"], result["backend"]) == ("ready", None, "opencl (1 device)")
    assert SURVIVED[fault] in device["build_log"] and len(device["build_log"]) < 2 << 20
    assert device["kernel_variant"].startswith("plain" if fault == "build_options" else "portable")
    assert (result["scan"]["rows_gpu"], device["rows_processed"]) == (ROWS, ROWS)


@pytest.mark.parametrize(
    ("fault", "variant"),
    [("intel_floats", "intel-float"), ("intel_doubles", "portable"), ("intel_bad_floats", "portable")],
)
def test_an_intel_gpu_without_doubles_gets_its_own_variant_if_that_is_right(driver, fault, variant):
    result = driver.run('report(outcome(scan=scan("gpu")))', fault)
    (device,) = result["devices"]
    assert (device["kernel_variant"].split()[0], result["scan"]["rows_gpu"]) == (variant, ROWS)
    assert ("variant intel-float of the scan kernels is skipped" in str(device["reason"])) == ("bad" in fault)


MID_SCAN = {
    "run_error": ("crashed", "CL_INVALID_COMMAND_QUEUE"),
    "run_no_memory": ("unsupported", "CL_MEM_OBJECT_ALLOCATION_FAILURE"),
    "run_no_resources": ("crashed", "CL_OUT_OF_RESOURCES (-5): the driver has reset the device, or the device has run"),
    "run_abort": ("crashed", "SIGABRT"),
    "run_segfault": ("crashed", "SIGSEGV"),
    "run_exit": ("crashed", "exited with status 3"),
    "run_kill": ("crashed", "SIGKILL"),
    "run_hang": ("timed_out", "after 4 s while running a launch"),
    "run_all_zero": ("self_test_failed", "known row"),
    "run_false_hit": ("self_test_failed", "a launch of scan gave"),
}


@pytest.mark.parametrize("fault", MID_SCAN)
def test_fault_in_mid_scan(driver, fault):
    script = f"""
        scan("gpu")
        con.execute("SELECT ufsecp_set('driver_timeout', {4 if fault == "run_hang" else 60})").fetchall()
        set_fault("{fault} 6")
        during = scan("gpu", batch_size=200)
        report(outcome(during=during, after=scan("gpu")))
    """
    result = driver.run(script)
    (device,), during, after = result["devices"], result["during"], result["after"]
    state, reason = MID_SCAN[fault]
    assert device["state"] == state and reason in device["reason"] and device["hint"], device
    assert device["faults"] > 0 and "failed in service" in device["build_log"]
    # Each smaller launch that is tried counts too, and only a failed allocation is worth that.
    assert device["faults"] == 1 or fault == "run_no_memory"
    assert during["rows_gpu"] > 0 and 0 < during["rows_redone"] <= during["rows_cpu"] == ROWS - during["rows_gpu"]
    assert device["reason"] in during["warning"]
    assert (after["rows_cpu"], after["rows_redone"]) == (ROWS, 0) and device["reason"] in after["warning"]
    assert result["backend"].startswith("cpu (Faulty GPU: ")


def test_error_that_only_an_event_reports_is_named_though_small_launches_have_no_events(driver):
    script = """
        scan("gpu")
        set_fault("run_event_error 6")
        report(outcome(during=scan("gpu", batch_size=100)))
    """
    result = driver.run(script)
    (device,), during = result["devices"], result["during"]
    assert device["state"] == "crashed" and "a queued command failed with CL_INVALID_KERNEL_ARGS" in device["reason"]
    assert "no proof" in during["warning"] and device["faults"] > 1
    assert during["rows_gpu"] > 0 and during["rows_cpu"] == ROWS - during["rows_gpu"]


#: One flipped bit can look like each of these, so it takes several before the device is set aside.
DAMAGE = {
    "run_skip_all": "no proof",
    "run_skip_one": "no proof",
    "run_stale_input": "input on the device differs",
    "run_stale_output": "no proof",
    "run_garbage": "output received differs",
    "run_wrong_table": "a known row failed its check",
}


@pytest.mark.parametrize("fault", DAMAGE)
def test_device_that_keeps_failing_its_checks_is_set_aside(driver, fault):
    script = f"""
        scan("gpu")
        set_fault("{fault} 6")
        scans = []
        while outcome()["devices"][0]["state"] == "ready" and len(scans) < 20:
            scans.append(scan("gpu", batch_size=200))
        report(outcome(during=scans[0], after=scan("gpu")))
    """
    result = driver.run(script)
    (device,), during, after = result["devices"], result["during"], result["after"]
    assert device["state"] == "self_test_failed" and "overclocking" in device["hint"], device
    assert "memory or clocks are suspect" in device["reason"] and DAMAGE[fault] in device["reason"]
    assert device["faults"] >= 5 and "failed in service" in device["build_log"]
    assert during["rows_gpu"] > 0 and during["rows_redone"] > 0 and DAMAGE[fault] in during["warning"]
    assert (after["rows_cpu"], after["rows_redone"]) == (ROWS, 0) and device["reason"] in after["warning"]


def test_damaged_table_is_filled_again(driver):
    script = """
        scan("gpu")
        set_fault("run_wrong_table_once")
        scans = [scan("gpu")]
        while scans[-1]["rows_redone"] and len(scans) < 20:
            scans.append(scan("gpu"))
        report(outcome(scans=scans))
    """
    result = driver.run(script)
    (device,), scans = result["devices"], result["scans"]
    assert scans[0]["rows_redone"] > 0 and scans[-1]["rows_gpu"] == ROWS
    assert (device["state"], device["reason"]) == ("ready", None) and device["faults"] > 0


def test_driver_that_writes_after_it_has_answered(driver):
    script = """
        warnings = []
        for _ in range(5):
            set_fault("")
            con.execute("FROM gpu_info(retry := true)").fetchall()
            set_fault("run_late_write")
            while not (done := scan("gpu", batch_size=200))["rows_cpu"]:
                pass
            warnings.append(done["warning"])
        report(warnings)
    """
    # Were the output read again after its checksum, the zeros could be what a known row or a payment gives.
    for warning in driver.run(script):
        assert "the output received differs from the output on the device" in warning


@pytest.mark.parametrize("fault", ["run_false_hit", "run_all_zero", "run_wrong_table"])
def test_fault_in_a_scan_of_many_wallets(driver, fault):
    script = f"""
        wallets, paid = [Wallet(seed) for seed in range(100)], [(1, 0), (7, 30), (8, 31), (20, 64), (39, 99)]
        create_table(con, 40, [(height, wallets[number]) for height, number in paid], "few")
        listed = [dict(name=str(i), scan_key=w.scan_key, spend_key=w.spend_key) for i, w in enumerate(wallets)]
        def scan_all():
            rows = "SELECT txid, height, tweak_key, outputs FROM few"
            sql = f"SELECT height, wallet::INTEGER FROM sp_scan_wallets(({{rows}}), ?, backend := 'gpu') ORDER BY 1"
            assert con.execute(sql, [listed]).fetchall() == paid
            return last_scan(con)
        healthy = scan_all()
        set_fault("{fault}")
        for _ in range(20):
            faulty = scan_all()
            if outcome()["devices"][0]["state"] != "ready":
                break
        report(outcome(healthy=healthy, faulty=faulty))
    """
    result = driver.run(script)
    (device,) = result["devices"]
    assert (result["healthy"]["rows_gpu"], device["state"]) == (40, "self_test_failed")
    assert result["faulty"]["rows_redone"] > 0 and device["reason"] in result["faulty"]["warning"]


def test_a_false_hit_among_the_payments_of_a_busy_wallet(driver):
    script = """
        paid = list(range(300, 400))
        create_table(con, 400, [(height, wallet) for height in paid], "busy")
        sql = "SELECT height FROM sp_scan((FROM busy), ?, ?, backend := 'gpu') ORDER BY 1"
        keys = [wallet.scan_key, wallet.spend_key]
        scan("gpu")
        set_fault("run_false_hit")
        # The false hit can fall on a known row that pays.
        while outcome()["devices"][0]["state"] == "ready" and last_scan(con)["id"] < 20:
            assert [height for (height,) in con.execute(sql, keys).fetchall()] == paid
        report(outcome(scan=last_scan(con)))
    """
    result = driver.run(script)
    assert result["devices"][0]["state"] == "self_test_failed" and result["scan"]["rows_redone"] > 0


def test_launches_shrink_when_memory_runs_out(driver):
    result = driver.run('scan("gpu"); set_fault("run_memory"); report(outcome(scan=scan("gpu")))')
    (device,) = result["devices"]
    assert (device["state"], result["scan"]["rows_gpu"], result["scan"]["warning"]) == ("ready", ROWS, None)
    assert device["faults"] > 0


def test_launches_stay_large_on_a_slow_device_that_runs_one_at_a_time(driver):
    script = """
        scan("gpu")
        set_fault("run_one_at_a_time")
        report([scan("gpu")["rows_gpu"] for _ in range(6)])
    """
    assert driver.run(script, driver_timeout=300) == [ROWS] * 6
    assert 6 <= driver.slow_launches < 6 * ROWS / 30


@pytest.mark.parametrize("fault", ["list_hang", "context_hang", "build_hang"])
def test_auto_does_not_wait_for_a_start_that_hangs(driver, fault):
    script = 'report([scan("auto"), dicts(con, "FROM gpu_info(wait := false)")])'
    scan, (device,) = driver.run(script, fault, driver_timeout=3600, build_timeout=3600)
    assert (scan["rows_cpu"], device["state"]) == (ROWS, "building")


def test_auto_takes_rows_back_from_a_launch_that_hangs(driver):
    script = """
        create_table(con, 30_000, [(h, wallet) for h in PAID], "large", distinct=64)
        con.execute("FROM gpu_info()").fetchall()
        set_fault("run_hang")
        scans = [scan("auto", "large"), scan("auto", "large")]
        report([scans, Path(os.environ["FAULT_FILE"]).with_suffix(".struck").exists()])
    """
    scans, struck = driver.run(script, driver_timeout=3600)
    assert struck and [scan["rows_cpu"] for scan in scans] == [30_000, 30_000]


@pytest.mark.parametrize("fault", ["list_abort", "list_hang", "build_hang", "run_garbage"])
def test_healthy_driver_behind_a_faulty_one(driver, fault):
    driver.add_healthy_driver()
    script = 'report([scan("gpu"), dicts(con, "FROM gpu_info(wait := false) WHERE rows_processed > 0")])'
    scan, (device,) = driver.run(script, fault, driver_timeout=3600, build_timeout=3600)
    assert (scan["rows_gpu"], device["rows_processed"], device["state"]) == (ROWS, ROWS, "ready")
    assert "pocl" in device["driver"]


def test_devices_share_a_scan_by_speed_and_one_can_be_lost(driver):
    driver.add_healthy_driver()
    script = """
        create_table(con, 8_000, [(h, wallet) for h in PAID], "large", distinct=64)
        con.execute("FROM gpu_info()").fetchall()
        set_fault("run_slow")
        shared = outcome(scan=scan("gpu", "large", 500))
        set_fault("run_segfault")
        report([shared, outcome(scan=scan("gpu", "large", 500))])
    """
    shared, lost = driver.run(script)
    slow, fast = (device["rows_processed"] for device in shared["devices"])
    assert (shared["backend"], slow + fast) == ("opencl (2 devices)", 8_000) and 0 < slow < fast
    assert [device["state"] for device in lost["devices"]] == ["crashed", "ready"]
    assert lost["backend"] == "opencl (1 device)" and lost["scan"]["rows_gpu"] + lost["scan"]["rows_redone"] == 8_000


def test_launches_of_many_sizes_do_not_upset_pocl(driver):
    script = 'report([scan("gpu", batch_size=size)["rows_gpu"] for size in (130, 300, 700, 300)])'
    assert driver.run(script) == [ROWS] * 4


def test_two_devices_of_one_driver(driver):
    script = 'con.execute("FROM gpu_info()").fetchall(); report(outcome(scan=scan("gpu", batch_size=50)))'
    result = driver.run(script, env={"POCL_DEVICES": "pthread pthread"})
    rows = [device["rows_processed"] for device in result["devices"]]
    assert (result["backend"], sum(rows)) == ("opencl (2 devices)", ROWS) and min(rows) > 0


def test_failed_device_is_retried_after_a_back_off(driver):
    script = """
        scan("gpu")
        set_fault("run_segfault")
        scan("gpu")
        failed_at = time.monotonic()
        set_fault("")
        while scan("gpu")["rows_gpu"] < ROWS:
            time.sleep(0.5)
        report(outcome(waited=time.monotonic() - failed_at))
    """
    result = driver.run(script)
    assert result["waited"] > 5 and [(d["state"], d["faults"]) for d in result["devices"]] == [("ready", 1)]


@pytest.mark.parametrize("fault", ["run_all_zero", "run_wrong_table", "run_segfault"])
def test_signatures_are_judged_rightly_on_a_faulty_device(driver, fault):
    script = f"""
        from coincurve import PrivateKey
        key = PrivateKey(be(7))
        rows = [(key.public_key.format(), be(i), key.sign(be(i + i % 2), hasher=None)) for i in range(40)]
        def verify():
            sql = "SELECT secp256k1_ecdsa_verify(unnest(?), unnest(?), unnest(?))"
            return [verdict for (verdict,) in con.execute(sql, list(map(list, zip(*rows)))).fetchall()]
        con.execute("FROM gpu_info()").fetchall()
        before = verify()
        set_fault("{fault}")
        report(outcome(verdicts=[before, *(verify() for _ in range(20))]))
    """
    result = driver.run(script, backend="gpu")
    (device,) = result["devices"]
    assert result["verdicts"] == [[True, False] * 20] * 21
    assert (device["state"], device["rows_processed"]) == ("ready", 40) and "curve kernels" in device["reason"]


@pytest.mark.parametrize("fault", ["list_abort", "list_no_device", "limits_no_compiler", "context_error"])
def test_retry_finds_a_repaired_driver(driver, fault):
    script = """
        before = outcome()
        set_fault("")
        report([before["backend"], con.sql("SELECT state FROM gpu_info(retry := true)").fetchall(), scan("gpu")])
    """
    before, after, scan = driver.run(script, fault)
    assert before.startswith("cpu (") and (after, scan["rows_gpu"]) == ([["ready"]], ROWS)


def test_retry_forgets_a_driver_that_was_removed(driver):
    driver.library.unlink()
    script = f"""
        con.execute("FROM gpu_info()").fetchall()
        os.unlink("{driver.vendors}/a-faulty.icd")
        report(con.sql("SELECT driver, reason FROM gpu_info(retry := true)").fetchall())
    """
    assert driver.run(script) == [[None, f"no OpenCL driver is registered in {driver.vendors}"]]


def test_another_driver_takes_over_a_card_until_a_retry(driver, tmp_path):
    twin = tmp_path / "twin.so"
    twin.write_bytes(driver.library.read_bytes())
    (driver.vendors / "b-twin.icd").write_text(str(twin))
    script = """
        def states(arguments=""):
            return [state for (state,) in con.sql(f"SELECT state FROM gpu_info({arguments})").fetchall()]
        seen = [states()]
        set_fault("run_segfault")
        scan("gpu")
        seen.append(states())
        set_fault("")
        report([*seen, states("retry := true")])
    """
    assert driver.run(script) == [["ready", "not_selected"], ["crashed", "ready"], ["ready", "not_selected"]]


def test_unregistered_nvidia_library_is_reported_only_if_it_exists(driver, tmp_path):
    (driver.vendors / "a-faulty.icd").unlink()
    (tmp_path / "libnvidia-opencl.so.1").touch()
    env = {"OCL_ICD_VENDORS": "", "OPENCL_VENDOR_PATH": driver.vendors}
    (broken,) = driver.run("report(outcome())", env={**env, "LD_LIBRARY_PATH": tmp_path})["devices"]
    assert (broken["driver"], broken["state"]) == ("libnvidia-opencl.so.1", "no_driver")
    rows = driver.run("report(outcome())", env=env)["devices"]
    assert not any("No such file" in (row["reason"] or "") for row in rows)
