"""What `make dist` or `make dist-native` writes, installed and used away from the checkout."""

import gzip
import os
import re
import shutil
import sys
import time
import zipfile
from pathlib import Path

import lief
import pytest

from assemble import FILE, WHEEL_TAGS
from footer import host_platform
from support import RELEASES, ROOT, duckdb_folder, jdbc_jar, need, run, run_script
from wallets import Wallet, raw, tweak_of

WALLET = Wallet()
# One payment, so that the table-input functions are shown to work wherever the file is installed.
SCAN = f"""SELECT height FROM ufsecp_scan(
    (SELECT 'x'::BLOB, 42, unhex('{raw(tweak_of(1)).hex()}'), [{WALLET.output(tweak_of(1)).prefix}]::BIGINT[]),
    unhex('{WALLET.raw_keys()[0].hex()}'), unhex('{WALLET.raw_keys()[1].hex()}'), [], backend := 'gpu')"""


@pytest.fixture
def dist(tmp_path, monkeypatch):
    """A copy of build/dist, with nothing in the environment or the working directory that leads to the checkout."""
    for name in ("UFSECP_EXTENSION", "PYTHONPATH"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(need(ROOT / "build/dist"), tmp_path / "it's shipped")


def install_and_scan(dist):
    folder = str(dist / "repository").replace("'", "''")
    return [f"SET home_directory = '{dist.parent}'", f"INSTALL ufsecp FROM '{folder}'", "LOAD ufsecp", SCAN]


def shipped_file(dist, platform):
    """The one file that the platform's wheel, the jar and each release's folder of the repository all hold."""
    wheels = dist if platform == host_platform() else dist / "wheels"
    (wheel,), (jar,) = wheels.glob(f"*-py3-none-{WHEEL_TAGS[platform]}.whl"), dist.glob("*.jar")
    entries = [dist / f"repository/v{release}/{platform}/{FILE}.gz" for release in RELEASES]
    copies = {gzip.decompress(entry.read_bytes()) for entry in entries}
    copies.add(zipfile.ZipFile(wheel).read(f"ufsecp/{FILE}"))
    copies.add(zipfile.ZipFile(jar).read(f"ufsecp/{platform}/{FILE}"))
    (only,) = copies
    return only


def check_linux(binary, machine):
    assert binary.header.machine_type.name == {"amd64": "X86_64", "arm64": "AARCH64"}[machine]
    assert not binary.has_section(".symtab") and not binary.has_section(".debug_info")
    needed = [need.name for library in binary.symbols_version_requirement for need in library.get_auxiliary_symbols()]
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", " ".join(needed)))) <= 28
    return [name for name in binary.libraries if not re.match(r"lib(c|m|dl|pthread|gcc_s)\.so|ld-linux", name)]


def check_macos(binary, machine):
    assert binary.header.cpu_type.name == {"amd64": "X86_64", "arm64": "ARM64"}[machine]
    assert list(binary.build_version.minos) == [11, 0, 0]
    assert machine == "amd64" or binary.has_code_signature
    loaded = [library.name for library in binary.libraries if library.command.name != "ID_DYLIB"]
    return [name for name in loaded if not name.startswith(("/usr/lib/", "/System/Library/"))]


def check_windows(binary, machine):
    assert binary.header.machine.name == machine.upper()
    # MinGW's own libraries are all named lib*, and a machine without a driver has no OpenCL.dll.
    return [name for name in binary.libraries if name.lower().startswith(("lib", "opencl"))]


# The pattern that starts an executable, and a check that returns the libraries it needs that the system does not bring.
SYSTEMS = {
    "linux": (b"\x7fELF\x02\x01\x01\x00", check_linux),
    "osx": (b"\xcf\xfa\xed\xfe[\x07\x0c]\x00\x00\x01", check_macos),
    "windows": (b"MZ\x90\x00\x03\x00", check_windows),
}


def pytest_generate_tests(metafunc):
    if "platform" in metafunc.fixturenames:
        everywhere = metafunc.config.getoption("all_platforms")
        metafunc.parametrize("platform", list(WHEEL_TAGS) if everywhere else [host_platform()])


def test_every_package_holds_one_small_file_that_needs_only_its_system(dist, platform):
    extension = shipped_file(dist, platform)
    system, machine = platform.split("_")
    magic, check = SYSTEMS[system]
    assert len(extension) < 15_000_000
    assert platform.encode().ljust(32, b"\0") in extension[-512:]
    worker = extension[re.compile(magic).search(extension, 1).start() :]
    for content in (extension, worker):
        Path("binary").write_bytes(content)
        assert check(lief.parse("binary"), machine) == []


def test_exceptions_are_unwound_by_the_system_that_threw_them(dist, platform):
    """A second unwinder in the file would crash on DuckDB's exceptions. Windows has one unwinder, the system's."""
    Path("binary").write_bytes(shipped_file(dist, platform))
    binary = lief.parse("binary")
    if platform.startswith("windows"):
        imported, needed = binary.imported_functions, "RtlUnwindEx"
    else:
        imported, needed = binary.imported_symbols, "_Unwind_Resume"
    assert any(symbol.name.endswith(needed) for symbol in imported)


def test_the_file_outlives_duckdbs_exceptions(dist, tmp_path):
    extension = tmp_path / FILE
    extension.write_bytes(shipped_file(dist, host_platform()))
    script = """
        from memory_sweep import QUERIES, least_kilobytes, prepare
        report(least_kilobytes(prepare("."), QUERIES["secp256k1_tagged_sha256"]))
    """
    assert 0 < run_script(script, {"UFSECP_EXTENSION": extension}).value < 4096


def test_repository_in_python(dist, duckdb_version):
    script = f"""import duckdb
con = duckdb.connect(config={{"allow_unsigned_extensions": True}})
print(duckdb.__version__, [con.execute(sql).fetchall() for sql in {install_and_scan(dist)}][-1])"""
    done = run([sys.executable, "-c", script], PYTHONPATH=duckdb_folder(duckdb_version))
    assert done.stdout == f"{duckdb_version} [(42,)]\n"


def test_repository_in_the_command_line_client(dist, duckdb_version):
    folder = duckdb_folder(duckdb_version)
    # The 1.4 package has it in another place, and not marked executable.
    client = shutil.copy(next(folder.glob("duckdb_cli/duckdb"), folder / "bin/duckdb"), dist.parent)
    os.chmod(client, 0o700)
    done = run([client, "-unsigned", "-csv", "-c", ";".join(install_and_scan(dist))])
    assert done.stdout == "height\n42\n"


def java(classpath, body, *arguments):
    source = f"""import java.sql.*;
    class Main {{ public static void main(String[] arguments) throws Exception {{
        {body}
        Statement statement = connection.createStatement();
        for (String sql : arguments) statement.execute(sql);
        ResultSet result = statement.getResultSet();
        while (result.next()) System.out.println(result.getString(1));
    }} }}"""
    with open("Main.java", "w") as file:
        file.write(source)
    return run([need("java"), "-cp", os.pathsep.join(map(str, classpath)), "Main.java", *arguments]).stdout


def test_repository_in_jdbc(dist, jdbc_version):
    body = 'Connection connection = DriverManager.getConnection("jdbc:duckdb:;allow_unsigned_extensions=true");'
    assert java([jdbc_jar(jdbc_version)], body, *install_and_scan(dist)) == "42\n"


def test_jar(dist, jdbc_version):
    body = """
        try { ufsecp.Ufsecp.load(DriverManager.getConnection("jdbc:duckdb:")); }
        catch (SQLException error) { System.out.println(error.getMessage()); }
        ufsecp.Ufsecp.connect("jdbc:duckdb:").createStatement().execute("SELECT ufsecp_set('driver_timeout', 77)");
        Connection connection = ufsecp.Ufsecp.connect("jdbc:duckdb:");"""
    query = f"SELECT height || ' ' || value FROM ({SCAN}), ufsecp_settings() WHERE name = 'driver_timeout'"
    refusal, result = java([jdbc_jar(jdbc_version), *dist.glob("*.jar")], body, query).splitlines()
    assert "allow_unsigned_extensions=true" in refusal
    assert result == "42 77"


def check_pip_install(requirement, tmp_path, **env):
    python = tmp_path / "venv/bin/python"
    run([sys.executable, "-m", "venv", "venv"])
    run([python, "-m", "pip", "install", "-q", requirement], **env)
    script = f"""import duckdb, ufsecp
assert ufsecp.extension_path().is_relative_to({str(tmp_path)!r})
other = ufsecp.load(duckdb.connect(config={{"allow_unsigned_extensions": True}}))
print(ufsecp.connect("file.duckdb").execute({SCAN!r}).fetchall(), other.execute({SCAN!r}).fetchall())"""
    assert run([python, "-c", script]).stdout == "[(42,)] [(42,)]\n"
    assert re.search(r"state: +ready", run([tmp_path / "venv/bin/ufsecp", "doctor"]).stdout)
    return python


def test_wheel_works_and_is_typed(dist, tmp_path):
    python = check_pip_install(*dist.glob("*.whl"), tmp_path)
    mypy = [sys.executable, "-m", "mypy", "--strict", "--python-executable", python]
    assert "DuckDBPyConnection" in run([*mypy, "-c", "import ufsecp; reveal_type(ufsecp.connect())"]).stdout


@pytest.mark.timeout(1800)
def test_pip_builds_the_package_from_a_git_url(dist, tmp_path):
    git = [need("git"), "--git-dir", tmp_path / "source.git"]
    run([*git, "init", "--bare"])
    run([*git, "--work-tree", ROOT, "add", "--all"])
    run([*git, "--work-tree", ROOT, "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m", "Test"])
    # Given a copy of the release build that is dated ahead, Cargo compiles nothing unless a source file is missing.
    built = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
    for folder in ("release", "worker"):
        shutil.copytree(built / folder, f"target/{folder}")
    tomorrow = time.time() + 86_400
    for path in Path("target").rglob("*"):
        os.utime(path, (tomorrow, tomorrow))
    check_pip_install(f"git+file://{tmp_path}/source.git", tmp_path, CARGO_TARGET_DIR=tmp_path / "target")
    shutil.rmtree("target")
