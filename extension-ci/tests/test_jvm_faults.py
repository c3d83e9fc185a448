"""The faults of test_driver_faults.py, one after another, under one JVM whose health is checked after each query."""

import subprocess
from pathlib import Path

import duckdb
import pytest

from support import EXTENSION, JDBC_VERSIONS, environment, jdbc_jar, need
from test_driver_faults import LISTING, MID_SCAN, STARTING
from wallets import Wallet, create_table

WALLET, PAID = Wallet(), [0, 700, 1501, 2999]
STATE = "SELECT state FROM gpu_info()"
RETRY = "SELECT state FROM gpu_info(retry := true)"


class Jvm:
    def __init__(self, process, driver):
        self.process, self.driver = process, driver

    def query(self, sql):
        print(sql, file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        assert line, f"the JVM ended with status {self.process.wait()}"
        return line.strip()

    def set_fault(self, fault):
        self.driver.fault_file.write_text(fault)
        for setting in ("driver_timeout", "build_timeout"):
            self.query(f"SELECT ufsecp_set('{setting}', {3 if 'hang' in fault else 300})")

    def scan(self, backend):
        """How many rows were redone by a scan that found exactly the payments."""
        keys = ", ".join(f"unhex('{key.hex()}')" for key in WALLET.raw_keys()[:2])
        sql = f"SELECT height FROM ufsecp_scan((FROM tweak), {keys}, [], backend := '{backend}', batch_size := 200)"
        assert self.query(f"{sql} ORDER BY 1").split() == list(map(str, PAID))
        return int(self.query("SELECT rows_redone FROM ufsecp_scans() ORDER BY id DESC LIMIT 1"))


@pytest.fixture
def jvm(driver, tmp_path):
    con = duckdb.connect()
    create_table(con, 3000, [(height, WALLET) for height in PAID], distinct=64)
    con.table("tweak").write_parquet(str(tmp_path / "tweak.parquet"))
    command = [need("java"), "-cp", jdbc_jar(JDBC_VERSIONS[0]), Path(__file__).with_name("JdbcHost.java")]
    env = environment(driver.environment())
    with subprocess.Popen(
        command, cwd=tmp_path, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        jvm = Jvm(process, driver)
        jvm.query(f"LOAD '{EXTENSION}'; CREATE TABLE tweak AS FROM 'tweak.parquet'")
        yield jvm
        assert process.communicate(timeout=60) == ("", None) and process.returncode == 0


def test_faults_before_a_device_is_ready(jvm):
    for fault, (state, *_) in {**LISTING, **STARTING}.items():
        if fault.startswith("limits"):
            continue  # The driver does nothing there but describe a device that is then never opened.
        jvm.set_fault(fault)
        # A cached program would spare the driver its build.
        jvm.query(f"SELECT ufsecp_set_cache_dir('{jvm.driver.cache_dir}/{fault}')")
        # A kernel that reads stale input may go out of bounds before it can give a wrong answer.
        assert jvm.query(RETRY) in ([state, "crashed"] if fault == "run_stale_input" else [state]), fault
        jvm.scan("auto")


def test_faults_in_mid_scan(jvm):
    for fault in MID_SCAN:
        jvm.set_fault("")
        assert jvm.query(RETRY) == "ready", fault
        assert jvm.scan("gpu") == 0
        jvm.set_fault(f"{fault} 6")
        assert jvm.scan("gpu") > 0 and jvm.query(STATE) != "ready", fault


def test_a_noisy_driver_does_not_reach_the_jvms_output(jvm):
    jvm.set_fault("build_noise")
    assert jvm.query("SELECT contains(build_log, 'noise on stdout') FROM gpu_info()") == "true"
    assert jvm.scan("gpu") == 0
