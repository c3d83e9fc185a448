"""What `make dist` writes, installed and used away from the checkout."""

import gzip
import os
import re
import shutil
import sys
import zipfile

import pytest

from support import ROOT, duckdb_folder, jdbc_jar, need, run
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


def shipped_file(dist):
    (wheel,), (jar,) = dist.glob("*.whl"), dist.glob("*.jar")
    copies = {gzip.decompress(path.read_bytes()) for path in dist.glob("repository/*/*/ufsecp.duckdb_extension.gz")}
    for archive in map(zipfile.ZipFile, (wheel, jar)):
        (name,) = (name for name in archive.namelist() if name.endswith(".duckdb_extension"))
        copies.add(archive.read(name))
    (only,) = copies
    return only


def test_every_package_holds_one_small_stripped_file_that_needs_only_glibc_2_28(dist, tmp_path):
    extension = shipped_file(dist)
    worker = (ROOT / "build/portable/ufsecp-worker").read_bytes()
    assert len(extension) < 15_000_000
    assert worker in extension
    for binary in (extension, worker):
        (tmp_path / "binary").write_bytes(binary)
        elf = run([need("readelf"), "--wide", "--sections", "--dynamic", "--version-info", "binary"]).stdout
        assert ".symtab" not in elf and ".debug_info" not in elf
        assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", elf))) <= 28
        libraries = re.findall(r"NEEDED.*\[(.*?)\.so", elf)
        assert "libc" in libraries
        assert [name for name in libraries if not re.fullmatch(r"lib(c|m|dl|pthread|gcc_s)|ld-linux.*", name)] == []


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
    # A copy of the compiled dependencies saves minutes. Cargo still compiles all of the project's own crates.
    os.mkdir("target")
    built = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
    run(["cp", "-a", built / "release", built / "worker", "target"])
    check_pip_install(f"git+file://{tmp_path}/source.git", tmp_path, CARGO_TARGET_DIR=tmp_path / "target")
    shutil.rmtree("target")
