"""Scans one file, or several alike, in this process."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

import ufsecp
from ufsecp import matching, query, readers, split
from ufsecp.files import InputError, is_in_index
from ufsecp.query import Options
from ufsecp.readers.source import Source
from ufsecp.records import Progress, Result

# One scan already uses every core and device, and the newest row of ufsecp_scans() is then this one's.
_one_at_a_time = threading.Lock()
ATTEMPTS = 5


def no_progress(share: float) -> None:
    pass


@contextmanager
def connect() -> Iterator[duckdb.DuckDBPyConnection]:
    """A database for reading each file once."""
    with ufsecp.connect(config={"enable_external_file_cache": False}) as connection:
        connection.execute("SET enable_progress_bar = true; SET enable_progress_bar_print = false")
        try:
            yield connection
        except RuntimeError as error:
            # How DuckDB reports a Ctrl-C that comes while it has the main thread.
            if str(error) == "Query interrupted":
                raise KeyboardInterrupt from None
            raise


@dataclass(frozen=True)
class Scanned:
    """One file, or several that were read as one."""

    paths: Sequence[Path]
    result: Result
    has_single_outputs: bool


def _scan_rows(
    connection: duckdb.DuckDBPyConnection, rows: str, total: int, options: Options, progress: Progress
) -> Result:
    if matching.is_needed(connection):
        return matching.sp_match(connection, rows, options, progress)
    return query.sp_scan(connection, rows, total, options, progress)


def _scan_strictly(
    connection: duckdb.DuckDBPyConnection, source: Source, options: Options, progress: Progress
) -> Result:
    error = f"error(problem || '{query.BECAUSE_STRICT}')"
    checked = source.step(f"CASE WHEN problem IS NULL THEN tweak ELSE {error} END AS tweak")
    result = _scan_rows(connection, checked.sql, source.rows, options, progress)
    result.rows_without_tweak = result.rows_read - result.rows_gpu - result.rows_cpu
    return result


def _scan_leniently(
    connection: duckdb.DuckDBPyConnection, source: Source, options: Options, progress: Progress
) -> Result:
    """Rows with a problem are scanned apart, so that each counts as invalid once, whatever the scan finds in it."""
    ((bad_rows, example, blank_rows),) = connection.execute(
        f"SELECT count(problem), first(problem) FILTER (problem IS NOT NULL), count(*) FILTER "
        f"(problem IS NULL AND tweak IS NULL) FROM ({source.sql})"
    ).fetchall()
    if not bad_rows:
        return replace(
            _scan_rows(connection, source.sql, source.rows, options, progress), rows_without_tweak=blank_rows
        )
    result = _scan_rows(connection, f"FROM ({source.sql}) WHERE problem IS NULL", source.rows, options, progress)
    has_point = "try(secp256k1_ec_pubkey_serialize(tweak, 'raw')) IS NOT NULL"
    rest = _scan_rows(
        connection, f"FROM ({source.sql}) WHERE problem IS NOT NULL AND {has_point}", 0, options, no_progress
    )
    result.add(replace(rest, rows_read=bad_rows, rows_invalid=bad_rows, rows_without_tweak=blank_rows, warnings=[]))
    result.warnings.insert(0, example)
    return result


def _name(paths: Sequence[Path]) -> str:
    return f"{paths[0]} and {len(paths) - 1} more" if paths[1:] else str(paths[0])


@contextmanager
def _open(connection: duckdb.DuckDBPyConnection, paths: Sequence[Path]) -> Iterator[Source]:
    with ExitStack() as cleanup:

        def scratch() -> Path:
            return Path(cleanup.enter_context(TemporaryDirectory(prefix="ufsecp-")))

        yield readers.transactions(connection, paths, scratch)


def _scan(
    connection: duckdb.DuckDBPyConnection, paths: Sequence[Path], options: Options, progress: Progress
) -> Scanned:
    may_be_split = not all(map(is_in_index, paths))
    with _one_at_a_time, _open(connection, paths) as source:
        result = (_scan_strictly if options.strict else _scan_leniently)(connection, source, options, progress)
        if result.payments and may_be_split:
            split.refuse_within(connection, source, result.payments)
        has_single_outputs = may_be_split and split.has_single_outputs(connection, source)
    if result.rows_invalid:
        result.warnings = [
            f"{result.rows_invalid:,} of {result.rows_read:,} rows are invalid: {'. '.join(result.warnings)}"
        ]
    if source.rows == 0 and not is_in_index(paths[0]):
        result.warnings.append("it has no rows")
    result.warnings = [f"{_name(paths)}: {warning}" for warning in result.warnings]
    return Scanned(paths, result, has_single_outputs)


def _version(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def scan_file(connection: duckdb.DuckDBPyConnection, path: Path, options: Options, progress: Progress) -> Scanned:
    """A file that fails because it was replaced meanwhile, as a growing index's last one is, is scanned again."""
    attempts = 0
    while True:
        version, attempts = _version(path), attempts + 1
        try:
            return _scan(connection, [path], options, progress)
        except (duckdb.Error, InputError) as error:
            if attempts == ATTEMPTS or _version(path) == version:
                raise InputError(f"{path}: {str(error).removeprefix('Invalid Input Error: ')}") from None


def scan_group(
    connection: duckdb.DuckDBPyConnection, paths: Sequence[Path], options: Options, progress: Progress
) -> list[Scanned]:
    """Scans one of `readers.groups` in one query. If that fails, it goes file by file, to name the one at fault."""
    if len(paths) > 1 and options.strict:
        try:
            return [_scan(connection, paths, options, progress)]
        except split.SplitTransactionError as error:
            raise InputError(f"{_name(paths)}: {error}") from None
        except (duckdb.Error, InputError):
            pass
    return [
        scan_file(connection, path, options, part_of(progress, done / len(paths), 1 / len(paths)))
        for done, path in enumerate(paths)
    ]


def refuse_split_across(parts: Sequence[Scanned]) -> None:
    """A file with one output a row that has a paying transaction must give all its payments, as a mere copy does."""
    paid = split.paid_keys(payment for part in parts for payment in part.result.payments)
    suspects = [part for part in parts if part.has_single_outputs]
    if not paid or not suspects or len(parts) == 1:
        return
    with connect() as connection:
        for part in sorted(suspects, key=lambda part: part.paths[0]):
            own = split.paid_keys(part.result.payments)
            lacking = [transaction for transaction, keys in paid.items() if own.get(transaction) != keys]
            if not lacking:
                continue
            try:
                with _open(connection, part.paths) as source:
                    shared = split.look_up(connection, source, lacking)
            except (duckdb.Error, InputError) as error:
                raise InputError(f"{_name(part.paths)}: {error}") from None
            for other in parts if shared else []:
                if other is not part and shared & split.paid_keys(other.result.payments).keys():
                    raise InputError(f"{_name(other.paths)} and {_name(part.paths)}: {split.SplitTransactionError()}")


def part_of(progress: Progress, start: float, share: float) -> Progress:
    return lambda done: progress(start + done * share)
