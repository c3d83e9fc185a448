"""Fixtures for every test under this folder. The helpers are in tests/support.py and tests/wallets.py."""

import os

import pytest

import faulty
import support


def pytest_addoption(parser):
    parser.addoption(
        "--duckdb",
        type=lambda text: support.RELEASES if text == "all" else text.split(","),
        default=support.DUCKDB_VERSIONS,
        help="the values of the duckdb_version fixture, as in --duckdb=1.4.0,1.5.2 or --duckdb=all",
    )
    parser.addoption("--all-platforms", action="store_true", help="expect all five platforms in build/dist")


def pytest_generate_tests(metafunc):
    """`duckdb_version` is each chosen version in turn, for `run_script(..., version=duckdb_version)`."""
    if "duckdb_version" in metafunc.fixturenames:
        metafunc.parametrize("duckdb_version", metafunc.config.getoption("duckdb"))


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than the cores, since the fault tests mostly wait. Past eight, the longest test sets the time."""
    return min(os.cpu_count() + 1, 8)


def pytest_configure():
    """Every test, and every process it starts, sees PoCL alone and keeps out of the user's cache."""
    for name in list(os.environ):
        if name.startswith(("UFSECP_", "OCL_ICD_", "SECP256K1_")):
            del os.environ[name]
    kernels = support.ROOT / "build/test-cache"
    kernels.mkdir(mode=0o700, parents=True, exist_ok=True)
    os.environ.update(
        UFSECP_EXTENSION=str(support.EXTENSION),
        UFSECP_VECTORS=str(support.VECTORS),
        UFSECP_CACHE_DIR=str(kernels),
        UFSECP_DEVICES="all",
        OCL_ICD_VENDORS=str(support.POCL_ICD),
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs every tool and has the vectors, so there only a reason that starts with "hardware" may skip."""
    report = yield
    skipped = report.skipped and not hasattr(report, "wasxfail")
    if skipped and os.environ.get("CI") == "true" and not report.longrepr[2].startswith("Skipped: hardware"):
        report.outcome, report.longrepr = "failed", f"{report.longrepr[2]}, which CI does not allow"
    return report


@pytest.fixture(scope="session")
def vectors():
    return support.need(support.VECTORS)


@pytest.fixture
def cache_dir(tmp_path):
    """An empty, private cache folder. Otherwise tests share one that stays warm between runs."""
    folder = tmp_path / "cache"
    folder.mkdir(mode=0o700)
    return folder


@pytest.fixture
def driver(tmp_path, cache_dir):
    return faulty.FaultyDriver(tmp_path, cache_dir)


@pytest.fixture
def con():
    """A new in-memory database. Settings that the test changes are put back."""
    query = "SELECT name, value FROM ufsecp_settings()"
    with support.connect() as connection, support.connect() as keeper:
        before = set(keeper.execute(query).fetchall())
        yield connection
        for name, value in before - set(keeper.execute(query).fetchall()):
            shown_as_auto = value.startswith("auto (")
            keeper.execute("SELECT ufsecp_set(?, ?)", [name, "auto" if shown_as_auto else value]).fetchall()


@pytest.fixture
def wallet_folder(tmp_path, monkeypatch, con):
    """A working folder with the test wallet in wallet.txt. Commands scan on the CPU, and write parts of 5 blocks."""
    # It needs coincurve, which the emulated platforms do not have.
    from history import DESCRIPTOR

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("UFSECP_PART_BLOCKS", "5")
    monkeypatch.setenv("UFSECP_BACKEND", "cpu")
    con.execute("SELECT ufsecp_set('backend', 'cpu')")
    (tmp_path / "wallet.txt").write_text(DESCRIPTOR)


@pytest.fixture(params=["cpu", "gpu"])
def backend(request, con):
    if request.param == "gpu":
        support.need_device(con)
    return support.Backend(con, request.param)


@pytest.fixture(params=support.JDBC_VERSIONS)
def jdbc_version(request):
    return request.param
