"""The worker process: what it holds, when it ends, and what a long-lived or forking host sees of it."""

import json
import re
import subprocess
import time
from pathlib import Path

import pytest

import support
from faulty import HOST, ROWS

# A seccomp filter that refuses the two calls that macOS lacks: memfd_create, and prctl(PR_SET_PDEATHSIG).
LIKE_MACOS = """
import ctypes, errno, platform, struct
memfd_create, prctl = {"x86_64": (319, 157), "aarch64": (279, 167)}[platform.machine()]
LOAD, JUMP_IF_EQUAL, RETURN, ALLOW, REFUSE = 0x20, 0x15, 0x06, 0x7FFF0000, 0x50000 | errno.ENOSYS
NUMBER, FIRST_ARGUMENT, PR_SET_PDEATHSIG, PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS = 0, 16, 1, 22, 38
rules = [
    (LOAD, 0, 0, NUMBER), (JUMP_IF_EQUAL, 3, 0, memfd_create), (JUMP_IF_EQUAL, 0, 3, prctl),
    (LOAD, 0, 0, FIRST_ARGUMENT), (JUMP_IF_EQUAL, 0, 1, PR_SET_PDEATHSIG),
    (RETURN, 0, 0, REFUSE), (RETURN, 0, 0, ALLOW),
]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
libc = ctypes.CDLL(None)
assert libc.prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0
assert libc.prctl(PR_SET_SECCOMP, 2, struct.pack("HP", len(rules), ctypes.addressof(code))) == 0
assert libc.prctl(PR_SET_PDEATHSIG, 0) == -1
"""


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize(
    ("fault", "system"), [("", "linux"), ("list_hang", "linux"), ("build_hang", "linux"), ("build_hang", "macos")]
)
def test_worker_dies_with_a_killed_host(driver, fault, system):
    # The forked child keeps the host's ends of the sockets open, so the worker cannot go by those.
    script = f"""
scan("auto" if "{fault}" else "gpu")
while "{fault}" and not Path(os.environ["FAULT_FILE"]).with_suffix(".struck").exists():
    time.sleep(0.05)
pids = workers()
if os.fork() == 0:
    os.read(0, 1)
    os._exit(0)
report(pids)
time.sleep(600)
"""
    env = support.environment(driver.environment(fault, driver_timeout=600))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = support.script_command((LIKE_MACOS if system == "macos" else "") + HOST + script)
    with subprocess.Popen(command, env=env, **pipes) as host:
        (worker,) = json.loads(host.stdout.readline())
        assert is_running(worker)
        host.kill()
        deadline = time.monotonic() + 30
        while is_running(worker) and time.monotonic() < deadline:
            time.sleep(0.05)
        assert not is_running(worker)


def test_route_that_macos_takes(driver):
    script = """
rows = scan("gpu")["rows_gpu"]
(worker,) = workers()
shared = {line.split(maxsplit=5)[5].strip() for line in open("/proc/self/maps") if "ufsecp-slot" in line}
report([rows, os.readlink(f"/proc/{worker}/exe"), sorted(shared)])
"""
    rows, program, shared = support.run_script(LIKE_MACOS + HOST + script, driver.environment()).value
    assert rows == ROWS
    assert Path(program).is_relative_to(driver.cache_dir.resolve())
    assert shared and all(name.startswith("/dev/shm/") and name.endswith("(deleted)") for name in shared)


@pytest.mark.parametrize(
    ("limit", "words"),
    [
        (1000, r"cannot start the worker process: from memory: .*ulimit -f.*; from the cache folder: .*ulimit -f"),
        (2_000_000, r"cannot share memory with the worker: .*ulimit -f"),
    ],
)
def test_file_size_limit_is_a_reason(driver, limit, words):
    script = f"""
        import resource
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}))
        report([dicts(con, "FROM gpu_info()"), scan("auto")["rows_cpu"]])
    """
    (device,), rows = driver.run(script)
    assert device["state"] == "unsupported" and re.search(words, device["reason"]), device
    assert rows == ROWS
    assert not list(driver.cache_dir.rglob("*.part"))


def test_closed_standard_descriptors_stay_free(driver):
    script = """
        stdout = os.dup(1)
        os.closerange(0, 3)
        rows = scan("gpu")["rows_gpu"]
        taken = [os.readlink(path) for path in (f"/proc/self/fd/{n}" for n in range(3)) if os.path.lexists(path)]
        os.dup2(stdout, 1)
        report([rows, taken])
    """
    assert driver.run(script) == [ROWS, []]


def test_cpu_backend_starts_no_worker(driver):
    assert driver.run('scan("cpu"); report(workers())') == []
    assert driver.run('scan("auto"); report(workers())', devices="none") == []


def test_worker_holds_nothing_of_the_host(driver, tmp_path):
    script = f"""
        database = connect("{tmp_path}/index.duckdb")
        os.set_inheritable(os.open("{tmp_path}/index.duckdb.inherited", os.O_CREAT), True)
        scan("gpu")
        (worker,) = workers()
        files = [os.readlink(path) for path in Path(f"/proc/{{worker}}/fd").iterdir()]
        core = next(line for line in open(f"/proc/{{worker}}/limits") if "core" in line).split()[4:6]
        report([files, core, Path(f"/proc/{{worker}}/environ").read_text()])
    """
    files, core, environment = driver.run(script, scan_key="ab" * 32)
    assert not any("index.duckdb" in file for file in files) and any("socket:" in file for file in files)
    assert core == ["0", "0"] and "ab" * 32 not in environment


def test_shared_memory_is_wiped_after_a_scan(driver):
    script = """
        import contextlib, threading
        def holds_key():
            slots = [line.split()[0].split("-") for line in open("/proc/self/maps") if "ufsecp-slot" in line]
            for start, end in [(int(start, 16), int(end, 16)) for start, end in slots]:
                with contextlib.suppress(OSError), open("/proc/self/mem", "rb", 0) as memory:
                    if raw(wallet.spend_point) in os.pread(memory.fileno(), end - start, start):
                        return True
            return False
        def eventually(condition):
            return any(condition() or time.sleep(0.1) for _ in range(300))
        scan("gpu")
        wiped = eventually(lambda: not holds_key())
        set_fault("run_hang")
        threading.Thread(target=scan, args=["gpu"]).start()
        held = eventually(holds_key)
        os.kill(*workers(), signal.SIGKILL)
        report([wiped, held, eventually(lambda: not holds_key())])
    """
    assert driver.run(script, driver_timeout=600) == [True, True, True]


def test_killed_idle_worker_is_reaped_and_reported(driver):
    script = """
        scan("gpu")
        os.kill(*workers(), signal.SIGKILL)
        while workers():
            time.sleep(0.05)
        killed = outcome(scan=scan("gpu"))
        con.execute("FROM gpu_info(retry := true)").fetchall()
        report([killed, scan("gpu")])
    """
    killed, again = driver.run(script)
    assert killed["devices"][0]["state"] == "crashed" and "SIGKILL" in killed["devices"][0]["reason"]
    assert (killed["scan"]["rows_cpu"], again["rows_gpu"]) == (ROWS, ROWS)


def test_deselected_device_loses_its_worker(driver):
    script = """
        scan("gpu")
        con.execute("SELECT ufsecp_set('devices', 'none')").fetchall()
        off = outcome(scan=scan("auto"))
        while workers():
            time.sleep(0.05)
        con.execute("SELECT ufsecp_set('devices', '0')").fetchall()
        report([off, scan("gpu")])
    """
    off, on = driver.run(script)
    assert (off["devices"][0]["state"], off["devices"][0]["faults"]) == ("not_selected", 0)
    assert (off["backend"], off["scan"]["rows_cpu"]) == ("cpu (the devices setting is 'none')", ROWS)
    assert on["rows_gpu"] == ROWS


def test_host_that_ignores_sigchld_and_dies_of_sigpipe(driver):
    script = """
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        first = scan("gpu")
        set_fault("run_segfault")
        report([first, scan("gpu", batch_size=100), dicts(con, "FROM gpu_info()")[0]])
    """
    first, second, device = driver.run(script)
    assert (first["rows_gpu"], second["rows_cpu"], device["state"]) == (ROWS, ROWS, "crashed")


def test_forked_child_scans_with_a_worker_of_its_own(driver):
    script = """
        scan("gpu"), scan("cpu")
        parents = workers()
        child = os.fork()
        if child == 0:
            held = [os.path.realpath(path) for path in Path("/proc/self/fd").iterdir()] + list(open("/proc/self/maps"))
            if any("ufsecp-slot" in thing for thing in held):
                os._exit(2)
            inherited, con = con, connect()
            create_table(con, ROWS, [(height, wallet) for height in PAID], distinct=64)
            good = scan("gpu")["rows_gpu"] == scan("cpu")["rows_cpu"] == ROWS and len(workers()) == 1
            os._exit(0 if good else 1)
        report([os.waitpid(child, 0)[1], scan("gpu")["rows_gpu"], workers() == parents])
    """
    assert driver.run(script) == [0, ROWS, True]


def test_thousand_cycles_leak_nothing(driver, tmp_path):
    script = f"""
        import ctypes, gc
        from support import thread_names
        class Heap(ctypes.Structure):
            _fields_ = [(name, ctypes.c_size_t) for name in "a b c d mapped e f used g h".split()]
        mallinfo = ctypes.CDLL(None).mallinfo2
        mallinfo.restype = Heap

        PAID = [3]
        with connect("{tmp_path}/index.duckdb") as con:
            create_table(con, 8, [(3, wallet)])
        def cycles(count):
            global con
            for cycle in range(count):
                with connect("{tmp_path}/index.duckdb", read_only=True) as con:
                    scan(["gpu", "cpu", "auto"][cycle % 3])
            while "ufsecp-cpu" in thread_names():
                time.sleep(1)
            gc.collect()
            heap = mallinfo()
            threads, descriptors = (len(os.listdir(f"/proc/self/{{kind}}")) for kind in ("task", "fd"))
            return [threads, descriptors, workers()], heap.used + heap.mapped
        report([cycles(150), cycles(1000)])
    """
    # mallinfo2 counts the freed chunks in each thread's cache as used, and those caches fill over thousands of scans.
    no_thread_caches = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
    (resources_before, heap_before), (resources_after, heap_after) = driver.run(script, env=no_thread_caches)
    assert resources_after == resources_before
    assert heap_after - heap_before < 24_000, "the smallest chunk, of 32 bytes, must show if each scan leaks one"
