"""What `query.sp_scan` does, through `sp_match`, for a DuckDB on which `sp_scan` is not available."""

from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

from ufsecp import query
from ufsecp.files import InputError
from ufsecp.query import Options
from ufsecp.records import Payment, Progress, Result

GENERATOR = "0279be667ef9dcbbac55a06295ce870b07029bfcdb2dce28d959f2815b16f81798"
# From this many rows on, `sp_scan` takes an input without a usable tweak, or without an output, for a mistake.
MANY_ROWS = 32
CAUSES = "The usual causes are a join that matched nothing and column order (txid, height, tweak_key, outputs)"


def is_needed(connection: duckdb.DuckDBPyConnection) -> bool:
    state = connection.execute("SELECT value FROM ufsecp_duckdb() WHERE name = 'subquery scans'").fetchall()
    return state != [("available",)]


@contextmanager
def _backend_setting(connection: duckdb.DuckDBPyConnection, backend: str | None) -> Iterator[None]:
    """`sp_match` has no argument for the backend."""
    before = query.backend_setting(connection)
    if backend in (None, before):
        yield
        return
    connection.execute("SELECT ufsecp_set('backend', ?)", [backend]).fetchall()
    try:
        yield
    finally:
        connection.execute("SELECT ufsecp_set('backend', ?)", [before]).fetchall()


def _device_rows(connection: duckdb.DuckDBPyConnection) -> int:
    sql = "SELECT coalesce(sum(rows_processed), 0) FROM gpu_info(wait := false)"
    return int(connection.execute(sql).fetchall()[0][0])


def _match(strict: bool, row: str = "tweak, outputs") -> str:
    return f"sp_match({row}, scan_key, spend_key, $labels::BIGINT[], {strict})"


def _with_keys(rows: str) -> str:
    """A key that is joined from VALUES stays out of the plan, where a bare parameter would show."""
    return f"({rows}), (VALUES ($scan, $spend)) wallet(scan_key, spend_key)"


def _reason(error: duckdb.Error) -> str:
    return str(error).removeprefix("Invalid Input Error: ").removeprefix("sp_match: ")


def _first_invalid(connection: duckdb.DuckDBPyConnection, rows: str, options: Options) -> str | None:
    """What is wrong with the first invalid row, with its height, which `sp_match` does not know."""
    is_invalid = f"CASE WHEN tweak IS NOT NULL THEN try({_match(True)}) IS NULL END"
    sql = f"SELECT height, tweak, outputs FROM {_with_keys(rows)} WHERE {is_invalid} LIMIT 1"
    for height, tweak, outputs in query.fetch(connection, sql, options.keys()):
        alone = f"SELECT {_match(True, '$tweak, $outputs')} FROM {_with_keys('SELECT 1')}"
        try:
            query.fetch(connection, alone, options.keys() | {"tweak": tweak, "outputs": outputs})
        except duckdb.InvalidInputException as error:
            row = "a row with a NULL height" if height is None else f"a row at height {height}"
            return _reason(error).replace("a row", row, 1)
    return None


def _scan(connection: duckdb.DuckDBPyConnection, rows: str, options: Options, progress: Progress) -> Result:
    def watch() -> None:
        progress(max(connection.query_progress(), 0) / 100)

    # Only the strict form tells a row with an unreadable output from a good one.
    checked = _match(True) if options.strict else f"try({_match(True)})"
    hits = "checked" if options.strict else f"coalesce(checked, {_match(False)})"
    sql = f"""
        SELECT count(*), count(tweak), count(checked), count(hits), bool_or(len(outputs) > 0),
            [(paid.txid, paid.height, secp256k1_ec_pubkey_serialize(paid.tweak, 'compressed'), paid.hits)
             FOR paid IN list(struct_pack(txid, height, tweak, hits)) FILTER (len(hits) > 0)]
        FROM (SELECT *, {hits} AS hits FROM (SELECT *, {checked} AS checked FROM {_with_keys(rows)}))"""
    device_rows = _device_rows(connection)
    ((read, with_tweak, valid, scanned, has_outputs, paid),) = query.fetch(connection, sql, options.keys(), watch)
    on_device = min(_device_rows(connection) - device_rows, scanned)
    payments = [Payment(txid, height, tweak, **hit) for txid, height, tweak, hits in paid or [] for hit in hits]
    result = Result(payments, read, with_tweak - valid, on_device, scanned - on_device)
    if read >= MANY_ROWS and not with_tweak:
        result.warnings.append(f"none of the {read} rows read has a tweak: each is NULL or blank. {CAUSES}")
    elif scanned >= MANY_ROWS and not has_outputs:
        result.warnings.append(
            f"none of the {scanned} rows scanned has an output: each list is NULL or empty. {CAUSES}"
        )
    return result


def sp_match(connection: duckdb.DuckDBPyConnection, rows: str, options: Options, progress: Progress) -> Result:
    """Scans the query `rows`. The `backend` setting is changed meanwhile."""
    with _backend_setting(connection, options.backend):
        # A bad key or backend is an error even if no row has a tweak.
        no_outputs = _match(True, f"'{GENERATOR}', []::BLOB[]")
        query.fetch(connection, f"SELECT {no_outputs} FROM {_with_keys('SELECT 1')}", options.keys() | {"labels": "[]"})
        try:
            result = _scan(connection, rows, options, progress)
        except duckdb.InvalidInputException as error:
            if _reason(error).startswith("a row has") and (located := _first_invalid(connection, rows, options)):
                raise InputError(located) from None
            raise
        if result.rows_invalid and (located := _first_invalid(connection, rows, options)):
            result.warnings.insert(0, located.removesuffix(query.BECAUSE_STRICT))
    if result.rows_gpu + result.rows_cpu == 0 and result.rows_invalid >= MANY_ROWS:
        raise InputError(f"all {result.rows_invalid} tweaks in the input are invalid: {result.warnings[0]}")
    return result
