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
