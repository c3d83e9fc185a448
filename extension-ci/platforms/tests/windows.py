"""The windows_amd64 file under Wine, whose OpenCL.dll passes calls on to the Linux drivers: `make test-windows`."""

import contextlib
import re
import subprocess
import time
from pathlib import Path

import emulated
import pytest
from emulated import DUCKDB, HERE, ROWS, as_json, part, scan, scanned

from support import ROOT, VECTORS, jdbc_jar, need

pytestmark = [pytest.mark.timeout(1800), pytest.mark.usefixtures("wine_server")]
DEVICES = as_json("FROM gpu_info()")


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


def environment(**changes):
    """With no `cache_dir` setting, unless one is given. PoCL is outside Wine, and cannot see what the host sets."""
    wine = {"WINEPREFIX": part("windows-prefix"), "WINEDEBUG": "-all", "WINEDLLOVERRIDES": "winedbg.exe=d"}
    env = emulated.environment(**wine, POCL_WORK_GROUP_SPECIALIZATION=0, **changes)
    del env["UFSECP_CACHE_DIR"]
    return env | {name: windows_path(folder) for name, folder in changes.items() if name == "UFSECP_CACHE_DIR"}


def wine(*command):
    env = environment() | {"WINEDLLOVERRIDES": ""}
    return subprocess.run([need("wine"), *command], env=env, stdout=subprocess.PIPE, text=True, check=True).stdout


@pytest.fixture(scope="module")
def wine_server():
    """Wine's services would otherwise start with the first program, and keep its pipes open."""
    quiet = {"env": environment(), "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    subprocess.run([need("wineserver"), "--persistent"], **quiet)
    subprocess.run([need("wine"), "wineboot"], **quiet, check=True)
    yield
    subprocess.run(["wineserver", "--kill"], **quiet)


@pytest.fixture
def rows(tmp_path):
    return windows_path(emulated.write_rows(tmp_path / "rows.parquet"))


def load():
    return f"LOAD '{windows_path(emulated.extension('windows_amd64'))}';"


def shell_command():
    program = part(f"windows-shell@{DUCKDB}") / "duckdb_cli/duckdb.exe"
    return [need("wine"), program, "-unsigned", "-list", "-noheader"]


def shell(statements, **env):
    return emulated.run_sql(shell_command(), [load(), *statements], environment(**env))


def python(*arguments, **env):
    """The command and the environment for Windows' Python, which can import the tests' helpers."""
    path = [part(f"windows-duckdb@{DUCKDB}"), ROOT / "extension-ci/tests", ROOT / "packages/python"]
    return [need("wine"), part("windows-programs") / "python.exe", *arguments], environment(
        PYTHONPATH=";".join(map(windows_path, path)),
        PYTHONUTF8=1,
        UFSECP_EXTENSION=windows_path(emulated.extension("windows_amd64")),
        UFSECP_VECTORS=windows_path(VECTORS),
        **env,
    )


def check_both_backends(answers):
    assert scanned(answers[:2])["rows_cpu"] == ROWS
    on_device = scanned(answers[2:])
    assert (on_device["rows_gpu"], on_device["rows_redone"]) == (ROWS, 0)


def test_shell_scans(rows):
    folder = as_json("SELECT value FROM ufsecp_settings() WHERE name = 'cache_dir'")
    cache, *answers = shell([folder, *scan(rows, "cpu"), *scan(rows, "gpu")])
    check_both_backends(answers)
    assert cache["value"].endswith(r"\AppData\Local\ufsecp")


def test_shell_indexes_and_finds_coins(tmp_path):
    emulated.check_coins(shell, windows_path(tmp_path / "index"))


def test_shell_outlives_errors():
    emulated.check_errors(shell_command(), load(), environment())


def test_jdbc_driver_scans(rows, tmp_path):
    subprocess.run([need("javac"), "--release", "17", "-d", tmp_path, HERE / "Jdbc.java"], check=True)
    java = part("windows-programs") / "Library/lib/jvm/bin/java.exe"
    command = [need("wine"), java, "-cp", ";".join(map(windows_path, [jdbc_jar(f"{DUCKDB}.0"), tmp_path])), "Jdbc"]
    check_both_backends(emulated.run_sql(command, [load(), *scan(rows, "cpu"), *scan(rows, "gpu")], environment()))


@pytest.mark.parametrize("backend", ["cpu", "gpu"])
def test_sql_suite(backend):
    runner = windows_path(ROOT / "extension-ci/tests/sqllogic.py")
    emulated.check_sql_suite(*python(runner, backend, *map(windows_path, emulated.SQL_SUITE)), backend)


def workers(driver):
    """The Linux processes that have loaded this test's own copy of the faulty driver."""
    found = []
    for maps in Path("/proc").glob("[0-9]*/maps"):
        with contextlib.suppress(OSError):
            if str(driver.library) in maps.read_text():
                found.append(int(maps.parent.name))
    return found


def wait_until(condition):
    deadline = time.monotonic() + 900
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@contextlib.contextmanager
def hanging_shell(driver, statements, fault=""):
    """A shell that has been given the statements, once the faulty driver hangs in its worker."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    env = environment(**driver.environment(fault, driver_timeout=900, build_timeout=900))
    with subprocess.Popen(shell_command(), env=env, **pipes) as host:
        try:
            host.stdin.write("\n".join([load(), *statements]))
            host.stdin.close()
            wait_until(lambda: driver.fault_file.with_suffix(".struck").exists() or host.poll() is not None)
            yield host
        finally:
            host.kill()


def test_killed_worker_costs_no_row(driver, rows):
    hang = f"COPY (SELECT 'run_hang') TO '{windows_path(driver.fault_file)}' (HEADER false, USE_TMP_FILE false);"
    retry = as_json("FROM gpu_info(retry := true)")
    statements = [DEVICES, hang, *scan(rows, "gpu"), DEVICES, retry, *scan(rows, "gpu")]
    with hanging_shell(driver, statements) as host:
        (worker,) = re.findall(r"(?m)^\W*([0-9a-f]{8}) .*\.worker'", wine("winedbg", "--command", "info proc"))
        driver.fault_file.write_text("")
        wine("taskkill", "/f", "/pid", str(int(worker, 16)))
        before, found, counts, killed, again, *later = emulated.answers_in(host.stdout.read())
    assert [device["state"] for device in (before, killed, again)] == ["ready", "crashed", "ready"]
    assert killed["reason"].startswith("the worker ")
    assert scanned([found, counts])["rows_redone"] > 0
    assert scanned(later)["rows_gpu"] == ROWS


def test_worker_dies_with_a_killed_host(driver):
    with hanging_shell(driver, [DEVICES], "build_hang") as host:
        assert len(workers(driver)) == 1
        host.kill()
    wait_until(lambda: not workers(driver))


def test_hung_driver_times_out(driver):
    (device,) = shell(["SELECT ufsecp_set('driver_timeout', '3');", DEVICES], **driver.environment("list_hang"))
    assert device["state"] == "timed_out"


def test_worker_inherits_no_handle_of_the_host():
    script = """if True:
        import _winapi, msvcrt, os, support
        reader, writer = os.pipe()
        os.set_inheritable(writer, True)
        con = support.connect()
        assert con.sql("SELECT state FROM gpu_info()").fetchall() == [("ready",)]
        os.close(writer)
        try:
            _winapi.PeekNamedPipe(msvcrt.get_osfhandle(reader), 0)
        except BrokenPipeError:
            print("no writer")
    """
    command, env = python("-c", script)
    assert subprocess.run(command, input="", env=env, capture_output=True, text=True).stdout.strip() == "no writer"


def test_drivers_are_found_in_the_registry(tmp_path, request):
    def build(name, *flags):
        library = tmp_path / f"{name}.dll"
        compiler = [need("x86_64-w64-mingw32-gcc"), "-shared", "-Wall", "-Werror", f'-DDEVICE_NAME="{name}"', *flags]
        subprocess.run([*compiler, HERE / "windows_driver.c", "-o", library], check=True)
        return windows_path(library)

    def register(key, name, kind, data):
        wine("reg", "add", key, "/v", name, "/t", kind, "/d", data, "/f")
        request.addfinalizer(lambda: wine("reg", "delete", key, "/v", name, "/f"))

    vendors, classes = r"HKLM\SOFTWARE\Khronos\OpenCL\Vendors", r"HKLM\SYSTEM\CurrentControlSet\Control\Class"
    display, component = "{4d36e968-e325-11ce-bfc1-08002be10318}", "{5c4c3332-344d-483c-8739-259e934c9cc8}"
    register(rf"{classes}\{display}\0098", "OpenCLDriverName", "REG_SZ", r"C:\removed.dll")
    register(rf"{classes}\{display}\0099", "OpenCLDriverName", "REG_MULTI_SZ", build("adapter"))
    register(rf"{classes}\{component}\0099", "OpenCLDriverName", "REG_SZ", build("component"))
    register(vendors, build("enabled"), "REG_DWORD", "0")
    register(vendors, build("disabled"), "REG_DWORD", "1")
    register(vendors, crashing := build("crashing", "-DCRASH"), "REG_DWORD", "0")

    listed = shell([DEVICES])
    (pocl,) = [row for row in listed if row["driver"] is None]
    (crashed,) = [row for row in listed if row["driver"] == crashing]
    others = {row["device"]: row["reason"] for row in listed if row not in (pocl, crashed)}
    assert others == dict.fromkeys(["adapter", "component", "enabled"], "the driver has no compiler")
    assert (crashed["state"], pocl["state"]) == ("crashed", "ready") and "access violation" in crashed["reason"]


def test_cache_folder_is_private_or_refused(cache_dir):
    """Wine keeps a folder's access rules as its Unix permissions."""
    (device,) = shell([DEVICES], UFSECP_CACHE_DIR=cache_dir, UFSECP_DEVICES="999")
    (folder,) = cache_dir.iterdir()
    assert device["state"] == "not_selected" and folder.stat().st_mode & 0o007 == 0
    folder.chmod(0o777)
    (device,) = shell([DEVICES], UFSECP_CACHE_DIR=cache_dir)
    assert device["state"] == "unsupported" and "other users can write" in device["reason"]
