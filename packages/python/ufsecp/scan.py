"""Scans files for one wallet's Silent Payments, in this process or on a Dask cluster."""

import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import duckdb

import ufsecp
from ufsecp import files

Progress = Callable[[float], None]
"""Told the share of the work that is done, from 0 to 1."""


@dataclass(frozen=True)
class Wallet:
    """Keys as `sp_scan` takes them. The scan key stays out of `repr`, which Dask logs when a task fails."""

    scan_key: str | bytes = field(repr=False)
    spend_key: str | bytes
    labels: Sequence[int] = field(default=(), repr=False)


class Payment(NamedTuple):
    txid: bytes | None
    height: int | None
    tweak: bytes
    output_index: int
    output_key: bytes
    k: int
    label: int | None
    spend_tweak: bytes


@dataclass
class Result:
    payments: list[Payment] = field(default_factory=list)
    rows_read: int = 0
    rows_invalid: int = 0
    rows_gpu: int = 0
    rows_cpu: int = 0

    def add(self, other: "Result") -> None:
        self.payments += other.payments
        self.rows_read += other.rows_read
        self.rows_invalid += other.rows_invalid
        self.rows_gpu += other.rows_gpu
        self.rows_cpu += other.rows_cpu


# One scan already uses every core and device, and the newest row of ufsecp_scans() is then this one's.
_one_at_a_time = threading.Lock()
_NEWEST_SCAN = "SELECT rows_read, rows_invalid, rows_gpu, rows_cpu, state FROM ufsecp_scans() ORDER BY id DESC LIMIT 1"


def _scan_file(
    path: Path, wallet: Wallet, backend: str | None, strict: bool, progress: Progress | None = None
) -> Result:
    sql = f"FROM sp_scan((FROM input), ?, ?, labels := ?, strict := ?{', backend := ?' if backend else ''})"
    parameters = [wallet.scan_key, wallet.spend_key, list(wallet.labels), strict, *([backend] if backend else [])]
    with _one_at_a_time, ufsecp.connect() as connection, connection.cursor() as watcher, ThreadPoolExecutor(1) as pool:
        try:
            connection.execute("SET enable_progress_bar = false")
            files.transactions(connection, path).create_view("input")
            total = connection.execute("SELECT count(*) FROM input").fetchall()[0][0] if progress else 0
            query = pool.submit(lambda: connection.execute(sql, parameters).fetchall())
            while wait([query], 0.1).not_done:
                for _, invalid, gpu, cpu, state in watcher.execute(_NEWEST_SCAN).fetchall():
                    if progress and total and state == "running":
                        progress((invalid + gpu + cpu) / total)
            payments = [Payment(*row) for row in query.result()]
        except (duckdb.Error, files.InputError) as error:
            raise files.InputError(f"{path}: {error}") from None
        except BaseException:
            connection.interrupt()
            raise
        return Result(payments, *watcher.execute(_NEWEST_SCAN).fetchall()[0][:4])


def _on_cluster(
    address: str, paths: list[Path], wallet: Wallet, backend: str | None, strict: bool, progress: Progress
) -> Iterable[Result]:
    try:
        import distributed
    except ImportError:
        raise files.InputError("scanning on a cluster needs Dask: install ufsecp with its `cluster` extra") from None
    # A task has no effect but its result, so Dask may run it again when its worker dies.
    with distributed.Client(address, set_as_default=False) as client:
        tasks = [client.submit(_scan_file, path, wallet, backend, strict, pure=False) for path in paths]
        for done, task in enumerate(distributed.as_completed(tasks, loop=client.loop), 1):
            yield task.result()
            progress(done / len(paths))


def _in_process(
    paths: list[Path], wallet: Wallet, backend: str | None, strict: bool, progress: Progress | None
) -> Iterable[Result]:
    sizes = [path.stat().st_size + 1 for path in paths]
    total, done, size = sum(sizes), 0, 0

    def report(share: float) -> None:
        if progress:
            progress((done + share * size) / total)

    for path, size in zip(paths, sizes, strict=True):
        yield _scan_file(path, wallet, backend, strict, report if progress else None)
        report(1)
        done += size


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
    With `strict`, a row that cannot be read raises `InputError`; without, it is skipped with a warning.
    """
    found = files.expand([paths] if isinstance(paths, str | Path) else paths)
    result = Result()
    if cluster:
        parts = _on_cluster(cluster, found, wallet, backend, strict, progress or (lambda _: None))
    else:
        parts = _in_process(found, wallet, backend, strict, progress)
    for part in parts:
        result.add(part)
    result.payments.sort(key=lambda p: (p.height is None, p.height or 0, p.txid or b"", p.output_index, p.k))
    return result
