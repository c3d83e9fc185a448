"""Scans one file, or several alike, in this process."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

import ufsecp
from ufsecp import prefixes, query, readers, split
from ufsecp.files import BECAUSE_STRICT, InputError, is_in_index
from ufsecp.query import Search
from ufsecp.readers.source import Source
from ufsecp.records import Progress, Result

# One scan already uses every core and device.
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
    connection: duckdb.DuckDBPyConnection, rows: str, total: int, search: Search, progress: Progress
) -> Result:
    """Scans the rows that have prefixes apart, if they get fewer labels."""
    if search.labels == search.prefix_labels:
        return query.sp_scan(connection, rows, total, search, progress)
    for_prefixes = replace(search, labels=search.prefix_labels)
    has_prefixes = prefixes.condition(connection, rows)
    kind = f"CASE WHEN tweak IS NOT NULL AND list_count(outputs) > 0 THEN {has_prefixes or 'true'} END"

    def count(some_rows: str) -> tuple[int, int]:
        counts = dict(connection.execute(f"SELECT {kind}, count(*) FROM ({some_rows}) GROUP BY ALL").fetchall())
        return counts.get(True, 0), counts.get(False, 0)

    # Reading all rows twice would nearly double a scan on a GPU. If later rows have prefixes, the scan refuses them.
    if has_prefixes and not count(f"FROM ({rows}) LIMIT {split.SAMPLE_ROWS}")[0]:
        try:
            return query.sp_scan(connection, rows, total, search, progress)
        except duckdb.InvalidInputException:
            if not count(rows)[0]:
                raise
    prefix_rows, key_rows = count(rows)
    share = key_rows / max(total, 1)
    of_keys, rest = f"FROM ({rows}) WHERE NOT {kind}", f"FROM ({rows}) WHERE coalesce({kind}, true)"
    result = query.sp_scan(connection, of_keys, key_rows, search, part_of(progress, 0, share))
    rest_progress = part_of(progress, share, 1 - share)
    result.add(query.sp_scan(connection, rest if key_rows else rows, total - key_rows, for_prefixes, rest_progress))
    return replace(result, rows_with_fewer_labels=prefix_rows)


def _scan_strictly(connection: duckdb.DuckDBPyConnection, source: Source, search: Search, progress: Progress) -> Result:
    error = f"error(problem || '{BECAUSE_STRICT}')"
    checked = source.step(f"CASE WHEN problem IS NULL THEN tweak ELSE {error} END AS tweak")
    result = _scan_rows(connection, checked.sql, source.rows, search, progress)
    result.rows_without_tweak = result.rows_read - result.rows_gpu - result.rows_cpu
    return result


def _scan_leniently(
    connection: duckdb.DuckDBPyConnection, source: Source, search: Search, progress: Progress
) -> Result:
    """Rows with a problem are scanned apart, so that each counts as invalid once, whatever the scan finds in it."""
    can_be_scanned = "problem IS NOT NULL AND try(secp256k1_ec_pubkey_serialize(tweak, 'raw')) IS NOT NULL"
    ((bad_rows, example, blank_rows, scannable_rows),) = connection.execute(
        f"""SELECT count(problem), first(problem) FILTER (problem IS NOT NULL),
            count(*) FILTER (problem IS NULL AND tweak IS NULL),
            count(CASE WHEN problem IS NULL THEN NULL WHEN {can_be_scanned} THEN 1 END) FROM ({source.sql})"""
    ).fetchall()
    if not bad_rows:
        return replace(_scan_rows(connection, source.sql, source.rows, search, progress), rows_without_tweak=blank_rows)
    sound = f"FROM ({source.sql}) WHERE problem IS NULL"
    result = _scan_rows(connection, sound, source.rows - bad_rows, search, progress)
    rest = _scan_rows(connection, f"FROM ({source.sql}) WHERE {can_be_scanned}", scannable_rows, search, no_progress)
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


def _scan(connection: duckdb.DuckDBPyConnection, paths: Sequence[Path], search: Search, progress: Progress) -> Scanned:
    may_be_split = not all(map(is_in_index, paths))
    with _one_at_a_time, _open(connection, paths) as source:
        result = (_scan_strictly if search.strict else _scan_leniently)(connection, source, search, progress)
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


def scan_file(connection: duckdb.DuckDBPyConnection, path: Path, search: Search, progress: Progress) -> Scanned:
    """A file that fails because it was replaced meanwhile, as a growing index's last one is, is scanned again."""
    attempts = 0
    while True:
        version, attempts = _version(path), attempts + 1
        try:
            return _scan(connection, [path], search, progress)
        except (duckdb.Error, InputError) as error:
            if attempts == ATTEMPTS or _version(path) == version:
                raise InputError(f"{path}: {str(error).removeprefix('Invalid Input Error: ')}") from None


def scan_file_alone(search: Search, path: Path) -> Scanned:
    """A cluster's task."""
    with connect() as connection:
        return scan_file(connection, path, search, no_progress)


def scan_group(
    connection: duckdb.DuckDBPyConnection, paths: Sequence[Path], search: Search, progress: Progress
) -> list[Scanned]:
    """Scans one of `readers.groups` in one query. If that fails, it goes file by file, to name the one at fault."""
    if len(paths) > 1 and search.strict:
        try:
            return [_scan(connection, paths, search, progress)]
        except split.SplitTransactionError as error:
            raise InputError(f"{_name(paths)}: {error}") from None
        except (duckdb.Error, InputError):
            pass
    return [
        scan_file(connection, path, search, part_of(progress, done / len(paths), 1 / len(paths)))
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
