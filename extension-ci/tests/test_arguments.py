"""How DuckDB hands arguments to our functions: filtered rows, text with a NUL, and secrets in plans."""

import duckdb
import pytest

from support import run_script
from wallets import Wallet


@pytest.mark.every_release
def test_a_bad_row_harms_no_other_row(duckdb_version, tmp_path):
    """Parquet gives a dictionary vector, over which DuckDB 1.x runs a function that it thinks cannot fail."""
    script = f"""
        con, wallet, file = connect(), Wallet(), {str(tmp_path / "keys.parquet")!r}
        rows = f"SELECT range % 3 > 0 AS ok, if(ok, '{{wallet.scan_key.hex()}}', 'bad') AS k FROM range(900)"
        con.execute(f"COPY ({{rows}}) TO '{{file}}'")
        call = f"sp_address(k, '{{wallet.spend_key.hex()}}')"
        address = con.execute(f"SELECT {{call}} FROM (SELECT ? AS k)", [wallet.scan_key]).fetchone()[0]
        queries = [f"SELECT {{call}} AS a FROM '{{file}}' WHERE ok", f"SELECT TRY({{call}}) AS a FROM '{{file}}'"]
        counts = "SELECT count(*) FILTER (a = ?), count(a), count(*) FROM ({{}})"
        report([con.execute(counts.format(sql), [address]).fetchone() for sql in queries])
    """
    assert run_script(script, version=duckdb_version).value == [[600, 600, 600], [600, 600, 900]]


def test_text_with_a_nul_is_refused(duckdb_version):
    script = """
        con, wallet, errors = connect(), Wallet(), []
        scan, spend = wallet.scan_key.hex(), wallet.spend_key.hex()
        rows = "(SELECT '', 1, NULL::BLOB, [1::BIGINT])"
        for sql, parameters in [
            (f"FROM sp_scan({rows}, ?, ?)", [scan + "\\0junk", spend]),
            (f"FROM sp_scan({rows}, ?, ?, backend := ?)", [scan, spend, "cpu\\0"]),
            (f"FROM sp_scan_wallets({rows}, ?)", [[{"name": "a]\\0b", "scan_key": scan, "spend_key": spend}]]),
            ("FROM gpu_self_test(variant := ?)", ["plain\\0"]),
        ]:
            try:
                con.execute(sql, parameters).fetchall()
            except Exception as error:
                errors.append(str(error).split(": ", 1)[1])
        report(errors)
    """
    arguments = ["sp_scan: argument 2", "sp_scan: backend", "sp_scan_wallets: argument 2", "gpu_self_test: variant"]
    errors = run_script(script, {"UFSECP_DEVICES": "none"}, duckdb_version).value
    assert errors == [f"{argument} holds text with a NUL character" for argument in arguments]


def test_a_scalar_function_reads_past_a_nul(con):
    digests = con.execute("SELECT secp256k1_tagged_sha256('a', unnest(?))", [["b", "b\0c", "b\0d"]]).fetchall()
    assert len(set(digests)) == 3
    with pytest.raises(duckdb.InvalidInputException, match="scan_key"):
        con.execute("SELECT sp_address(?, ?)", [Wallet().scan_key.hex() + "\0", Wallet().spend_key]).fetchall()


@pytest.mark.every_release
def test_a_secret_in_a_values_subquery_stays_out_of_plans_and_profiles(duckdb_version, tmp_path):
    script = f"""
        from pathlib import Path
        con, wallet, profile = connect(), Wallet(), Path({str(tmp_path / "profile.json")!r})
        secret = wallet.scan_key.hex()
        create_table(con, 9)
        con.execute("SET VARIABLE secret = ?", [secret])
        con.execute(f"SET enable_profiling = 'json'; SET profiling_output = '{{profile}}'")

        def shows(sql):
            parameters = [secret] * sql.count("?")
            con.execute(sql, parameters).fetchall()
            texts = [profile.read_text()]
            for explain in ["EXPLAIN (FORMAT json)", "EXPLAIN (ANALYZE, FORMAT json)"]:
                texts.append(str(con.execute(f"{{explain}} {{sql}}", parameters).fetchall()))
            return [secret[:16] in text for text in texts]

        queries = [
            "SELECT secp256k1_ecdh(tweak_key, ?) FROM tweak",
            "SELECT secp256k1_ecdh(tweak_key, (VALUES (?))) FROM tweak",
            "SELECT height FROM tweak WHERE secp256k1_ecdh(tweak_key, (VALUES (getvariable('secret')))) > txid",
            f"SELECT sp_address((VALUES (?)), '{{wallet.spend_key.hex()}}')",
            f"FROM sp_scan((FROM tweak), ?, '{{wallet.spend_key.hex()}}')",
        ]
        report([shows(sql) for sql in queries])
    """
    bare, *hidden = run_script(script, {"UFSECP_BACKEND": "cpu"}, duckdb_version).value
    assert all(bare) and hidden == [[False] * 3] * 4
