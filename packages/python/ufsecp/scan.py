"""Scans files for one wallet's Silent Payments, in this process or on a Dask cluster."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from ufsecp import cluster as dask_cluster
from ufsecp import files, readers, scanner
from ufsecp.index.snapshot import check_indexes
from ufsecp.query import Options
from ufsecp.records import Payment, Progress, Result, Wallet
from ufsecp.terminal import complain

__all__ = ["Payment", "Progress", "Result", "Wallet", "scan_files"]


def _in_process(paths: list[Path], options: Options, progress: Progress) -> Iterator[scanner.Scanned]:
    sizes = {path: path.stat().st_size + 1 for path in paths}
    total, done = sum(sizes.values()), 0
    with scanner.connect() as connection:
        for group in readers.groups(connection, paths):
            size = sum(sizes[path] for path in group)
            its_progress = scanner.part_of(progress, done / total, size / total)
            yield from scanner.scan_group(connection, group, options, its_progress)
            done += size
            progress(done / total)


def scan_files(
    paths: str | Path | Iterable[str | Path],
    wallet: Wallet,
    *,
    backend: str | None = None,
    strict: bool = True,
    cluster: str | None = None,
    progress: Progress | None = None,
) -> Result:
    """Every payment to `wallet` in these files, folders or patterns, in order of height.

    `cluster` is a Dask scheduler's address. Its workers see the scan key, and need this package and the same paths.
    With `strict`, a row that cannot be read raises `InputError`; without, it is counted, with a warning on stderr.
    """
    found = files.expand([paths] if isinstance(paths, str | Path) else paths)
    check_indexes(found)
    return scan_paths(found, Options(wallet, backend, strict), cluster, progress)


def scan_paths(paths: list[Path], options: Options, cluster: str | None, progress: Progress | None) -> Result:
    """Scans exactly these files, whose paths are absolute."""
    result, parts, progress = Result(), [], progress or scanner.no_progress
    for part in (
        dask_cluster.scan(cluster, paths, options, progress) if cluster else _in_process(paths, options, progress)
    ):
        for warning in part.result.warnings:
            complain(f"ufsecp: {warning}")
        result.add(part.result)
        parts.append(part)
    scanner.refuse_split_across(parts)
    result.payments.sort(key=lambda p: (p.height is None, p.height or 0, p.txid or b"", p.output_index, p.k))
    return result
