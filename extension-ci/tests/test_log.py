"""The log goes to the standard error, and to no other file that has its descriptor."""

import duckdb
import pytest

import support

# LOAD warns of the environment, and each call of `warn` of an invalid row.
ENVIRONMENT = {"UFSECP_BACKEND": "cuda"}
HOST = """
    import duckdb, os, resource, signal, support
    def warn(con):
        sql = "FROM sp_scan((SELECT 'ab', 1, 'zz', [repeat('11', 32)]), ?, ?, backend := 'cpu', strict := false)"
        con.execute(sql, ["11" * 32, "0279be667ef9dcbbac55a06295ce870b07029bfcdb2dce28d959f2815b16f81798"]).fetchall()
        assert last_scan(con)["warning"]
"""


def run(script, version=None):
    return support.run_script(HOST + script, ENVIRONMENT, version)


@pytest.mark.parametrize("when", ["before LOAD", "after LOAD"])
def test_database_that_has_descriptor_2_is_left_alone(tmp_path, duckdb_version, when):
    database = tmp_path / "index.duckdb"
    with duckdb.connect(database) as con:
        con.execute("CREATE TABLE kept AS SELECT 42")
    before = database.read_bytes()
    script = f"""
    first = connect() if "{when}" == "after LOAD" else None
    os.close(2)
    con = connect("{database}")
    assert os.readlink("/proc/self/fd/2") == "{database}"
    warn(con)
    os._exit(0)
    """
    run(script, duckdb_version)
    assert database.read_bytes() == before


@pytest.mark.parametrize(("closed_at_load", "mode"), [(True, "os.O_WRONLY | os.O_APPEND"), (False, "os.O_RDWR")])
def test_file_opened_as_c_and_java_do_is_left_alone(tmp_path, closed_at_load, mode):
    file = tmp_path / "data"
    file.write_text("the host's own")
    script = f"""
    first = None if {closed_at_load} else connect()
    os.close(2)
    con = connect()
    assert os.open("{file}", {mode}) == 2
    os.set_inheritable(2, True)
    warn(con)
    """
    run(script)
    assert file.read_text() == "the host's own"


@pytest.mark.parametrize("mode", ["w", "a", "w+"])
def test_log_follows_a_redirection(tmp_path, mode):
    script = f"""
    con, log = connect(), open("{tmp_path}/log", "{mode}")
    os.dup2(log.fileno(), 2)
    warn(con), warn(con)
    """
    assert "UFSECP_BACKEND is ignored" in run(script).stderr
    assert (tmp_path / "log").read_text().count("WARN") == 2


def test_log_that_can_take_no_more_does_not_end_the_host(tmp_path):
    script = f"""
    con, log = connect(), open("{tmp_path}/log", "w")
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    reader, writer = os.pipe()
    os.dup2(writer, 2)
    os.close(reader)
    warn(con)
    os.dup2(log.fileno(), 2)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))
    warn(con)
    report("alive")
    """
    assert run(script).value == "alive"
