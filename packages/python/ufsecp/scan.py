"""Scans files for one wallet's Silent Payments, in this process or on a Dask cluster."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from ufsecp import calls, files, keys, query, readers, scanner
from ufsecp import cluster as dask_cluster
from ufsecp.query import Search
from ufsecp.records import Payment, Progress, Result, Wallet
from ufsecp.terminal import complain

__all__ = ["Payment", "Progress", "Result", "Wallet", "scan_files"]


def _in_process(paths: list[Path], search: Search, progress: Progress) -> Iterator[scanner.Scanned]:
    sizes = {path: path.stat().st_size + 1 for path in paths}
    total, done = sum(sizes.values()), 0
    with scanner.connect() as connection:
        for group in readers.groups(connection, paths):
            size = sum(sizes[path] for path in group)
            its_progress = scanner.part_of(progress, done / total, size / total)
            yield from scanner.scan_group(connection, group, search, its_progress)
            done += size
            progress(done / total)


def _warn(warnings: list[str], warning: str) -> None:
    warnings.append(warning)
    complain(f"ufsecp: {warning}")


def _check_indexes(found: list[Path]) -> None:
    """Each part that is named must be sound, and an index whose parts are all named must be whole."""
    named = {file for file in found if files.is_in_index(file)}
    for folder in sorted({file.parent for file in named}):
        parts = set(filter(files.is_in_index, folder.iterdir()))
        heights = [None] if parts <= named else [int(part.stem) for part in sorted(parts & named)]
        sql = "FROM sp_index_status($folder, verify := true, from_height := $height, to_height := $height)"
        with calls.connect() as connection:
            for height in heights:
                calls.row_of(connection, sql, {"folder": calls.path_argument(folder), "height": height})


def _for_workers(search: Search) -> Search:
    with scanner.connect() as connection:
        return replace(search, backend=query.chosen_backend(connection, search.backend))


def scan_files(
    paths: str | Path | Iterable[str | Path],
    wallet: Wallet | keys.Keys,
    *,
    backend: str | None = None,
    strict: bool = True,
    cluster: str | None = None,
    insecure: bool = False,
    progress: Progress | None = None,
) -> Result:
    """Every payment to `wallet` in these files, folders or patterns, in order of height.

    `cluster` is a Dask scheduler's address. Its workers see the scan key, and need this package and the same paths.
    Unless `insecure`, a cluster that is neither on loopback nor uses TLS is refused.
    With `strict`, a row that cannot be read raises `InputError`; without, it is counted, with a warning on stderr.
    """
    skipped: list[str] = []
    found = files.expand([paths] if isinstance(paths, str | Path) else paths, partial(_warn, skipped), strict)
    _check_indexes(found)
    checked = keys.check(wallet) if isinstance(wallet, Wallet) else wallet
    search = Search.of(checked, backend, strict)
    result = scan_paths(found, search, cluster, progress, insecure)
    return replace(result, address=checked.address, warnings=skipped + result.warnings)


def scan_paths(
    paths: list[Path], search: Search, cluster: str | None, progress: Progress | None, insecure: bool = False
) -> Result:
    """Scans exactly these files, whose paths are absolute."""
    result, parts, progress = Result(labels=search.labels), [], progress or scanner.no_progress
    if cluster:
        task = partial(scanner.scan_file_alone, _for_workers(search))
        scanned = dask_cluster.run(cluster, task, paths, insecure=insecure, progress=progress)
    else:
        scanned = _in_process(paths, search, progress)
    for part in scanned:
        for warning in part.result.warnings:
            complain(f"ufsecp: {warning}")
        result.add(part.result)
        parts.append(part)
    scanner.refuse_split_across(parts)
    if result.rows_with_fewer_labels:
        result.labels = search.prefix_labels
        _warn(
            result.warnings,
            f"{result.rows_with_fewer_labels:,} of {result.rows_read:,} rows give their outputs as 8-byte prefixes, "
            f"where each label costs time, so only these labels were checked in them: {result.labels}. "
            "--max-label or --labels checks more",
        )
    result.payments.sort(key=lambda p: (p.height is None, p.height or 0, p.txid or b"", p.output_index, p.k))
    return result
