"""Fixtures for every test under this folder. The helpers are in tests/support.py and tests/wallets.py."""

import os

import pytest

import faulty
import support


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


@pytest.fixture(params=["cpu", "gpu"])
def backend(request, con):
    if request.param == "gpu":
        support.need(support.POCL_ICD)
        ready = con.execute("SELECT platform FROM gpu_info() WHERE state = 'ready'").fetchall()
        assert ready == [("Portable Computing Language",)], support.dicts(con, "FROM gpu_info()")
    return support.Backend(con, request.param)


@pytest.fixture(params=support.DUCKDB_VERSIONS)
def duckdb_version(request):
    """Each supported version in turn, for `run_script(..., version=duckdb_version)`."""
    return request.param


@pytest.fixture(params=support.JDBC_VERSIONS)
def jdbc_version(request):
    return request.param
