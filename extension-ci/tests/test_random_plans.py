"""The scans lose and repeat no row, whatever plan is around them and in their subquery."""

import pytest

from support import run_script

PLANS = 50


@pytest.mark.every_release
def test_random_plans_agree_with_a_plain_join(duckdb_version, tmp_path):
    script = f"""
        import random_plans
        report(random_plans.compare(range({PLANS}), {str(tmp_path)!r}))
    """
    assert run_script(script, {"UFSECP_BACKEND": "cpu"}, duckdb_version).value > PLANS // 2


@pytest.mark.every_release
def test_a_limit_at_which_duckdb_makes_no_final_call(duckdb_version):
    """It makes none if the limit is reached while cached rows are flushed, or in the last step of a task's 50."""
    script = """
        con, wallet = connect(threads=2), Wallet()
        tweak, paid = raw(tweak_of(0)), wallet.output(tweak_of(0)).prefix
        con.execute("CREATE TABLE one AS SELECT ? AS tweak, [?::BIGINT] AS outputs", [tweak, paid])
        subqueries = [
            "SELECT '', 0, (SELECT tweak FROM one), (SELECT outputs FROM one) FROM range(5000) "
            "WHERE range % 400 = 0 LIMIT 7"
        ]
        for rows in range(46 * 2048, 52 * 2048, 2048):
            subqueries.append(
                f"SELECT '', 0, if(range BETWEEN {rows - 7} AND {rows - 1}, unhex('{tweak.hex()}'), NULL), "
                f"[{paid}::BIGINT] FROM range(200000) LIMIT {rows}"
            )
        keys = [wallet.scan_key, wallet.spend_key]
        report([con.execute(f"SELECT count(*) FROM sp_scan(({sql}), ?, ?)", keys).fetchone()[0] for sql in subqueries])
    """
    assert run_script(script, {"UFSECP_BACKEND": "cpu"}, duckdb_version).value == [7] * 7


# Reports, for each query, how many of its 7 payments it returned, or its error.
UNDER_A_LIMIT = """
    con, wallet = connect(threads=2), Wallet()
    tweak, paid = raw(tweak_of(0)), wallet.output(tweak_of(0)).prefix
    con.execute("CREATE TABLE one AS SELECT ? AS tweak, [?::BIGINT] AS outputs", [tweak, paid])
    row = "SELECT '', 0, (SELECT tweak FROM one), (SELECT outputs FROM one)"
    outcomes = []
    for rows in [f"{row} FROM range(5000) LIMIT 7", f"{row} FROM range(5000) WHERE range % 400 = 0 LIMIT 7"]:
        scan = f"FROM sp_scan(({rows}), ?, ?)"
        for query in [scan, f"SELECT unnest(list(k)) {scan}", f"CREATE OR REPLACE TABLE t AS {scan}"]:
            try:
                found = con.execute(query, [wallet.scan_key, wallet.spend_key]).fetchall()
                outcomes.append(found[0][0] if query.startswith("CREATE") else len(found))
            except Exception as error:
                outcomes.append(str(error))
                assert last_scan(con)["state"] == "failed"
    report(outcomes)
"""


@pytest.mark.every_release
def test_a_plan_that_is_misread_never_ends_as_a_success_with_rows_missing(duckdb_version):
    env = {"UFSECP_BACKEND": "cpu", "UFSECP_FAIL_LAYOUT_STEP": "limit"}
    outcomes = run_script(UNDER_A_LIMIT, env, duckdb_version).value
    assert all(outcome == 7 or "without the final call" in str(outcome) for outcome in outcomes), outcomes
    assert 7 not in outcomes[:3] or not duckdb_version.startswith("1.4."), (
        "DuckDB 1.4 makes no call after a plain LIMIT"
    )


def test_without_a_way_to_fail_the_query_no_row_is_held():
    env = {"UFSECP_BACKEND": "cpu", "UFSECP_FAIL_LAYOUT_STEP": "limit,states"}
    assert run_script(UNDER_A_LIMIT, env).value == [7] * 6


@pytest.mark.every_release
def test_a_limit_around_a_scan_is_no_missing_call(duckdb_version):
    script = """
        con, wallet = connect(threads=3), Wallet()
        row = f"SELECT '', 0, unhex('{raw(tweak_of(0)).hex()}'), [{wallet.output(tweak_of(0)).prefix}::BIGINT]"
        con.execute(f"CREATE TABLE paid AS {row} FROM range(400000)")
        sql = "FROM sp_scan((FROM paid), ?, ?) LIMIT {}"
        keys = [wallet.scan_key, wallet.spend_key]
        report([len(con.execute(sql.format(limit), keys).fetchall()) for limit in (1, 2048, 9000)])
    """
    assert run_script(script, {"UFSECP_BACKEND": "cpu"}, duckdb_version).value == [1, 2048, 9000]


@pytest.mark.every_release
def test_threads_that_start_late_do_not_upset_an_ordered_sink(duckdb_version, tmp_path):
    """More threads than cores, and few row groups, so that some start after the others have ended."""
    script = f"""
        import pathlib, random_plans
        con = random_plans.prepare(pathlib.Path({str(tmp_path)!r}))
        scan = random_plans.SCANS[1].format("FROM stored.txs WHERE height >= 14707")
        for run in range(300):
            con.execute(f"SET threads = {{2 + run % 7}}; CREATE OR REPLACE TABLE result AS SELECT height FROM {{scan}}")
            assert sorted(con.execute("FROM result").fetchall()) == [(h,) for h in random_plans.PAID if h >= 14707]
    """
    run_script(script, {"UFSECP_BACKEND": "cpu"}, duckdb_version)
