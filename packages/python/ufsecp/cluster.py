"""Scans files on a Dask cluster, one task a file."""

import asyncio
import logging
import os
from collections.abc import Iterator
from concurrent.futures import CancelledError
from pathlib import Path
from typing import Any

import duckdb

from ufsecp import query, scanner
from ufsecp.files import InputError
from ufsecp.query import Options
from ufsecp.records import MAX_LABELS, Progress, Wallet
from ufsecp.scanner import Scanned
from ufsecp.terminal import complain


def _task(path: Path, options: Options) -> Scanned:
    """It has no effect but its result, so Dask may run it again when its worker dies."""
    with scanner.connect() as connection:
        return scanner.scan_file(connection, path, options, scanner.no_progress)


def _watch_only(connection: duckdb.DuckDBPyConnection, wallet: Wallet) -> Wallet:
    """The scan key and the spend public key alone: a descriptor may hold the spend secret key."""
    sql = "SELECT w.scan_key, w.spend_key, w.max_label FROM (SELECT sp_wallet((VALUES (?)), (VALUES (?))) AS w)"
    try:
        ((scan_key, spend_key, max_label),) = connection.execute(sql, [wallet.scan_key, wallet.spend_key]).fetchall()
    except duckdb.InvalidInputException as error:
        raise InputError(str(error)) from None
    if (max_label or 0) > MAX_LABELS:
        raise InputError(f"a wallet may have at most {MAX_LABELS:,} labels, but the descriptor's ml is {max_label}")
    return Wallet(scan_key, spend_key, [*range(1, (max_label or 0) + 1), *wallet.labels])


def _for_workers(options: Options) -> Options:
    """Workers use the backend that this process was given, and their own if it was given none."""
    with scanner.connect() as connection:
        setting = query.backend_setting(connection)
        wallet = _watch_only(connection, options.wallet)
    is_given = setting != "auto" or os.environ.get("UFSECP_BACKEND")
    return Options(wallet, options.backend or (setting if is_given else None), options.strict)


def _results(client: Any, paths: list[Path], options: Options) -> Iterator[Scanned]:
    import distributed

    pending = {client.submit(_task, path, options, pure=False): path for path in paths}
    had_workers = True
    while pending:
        has_workers = bool(client.nthreads())
        if had_workers and not has_workers:
            complain(f"ufsecp: the cluster has no worker; waiting for one to join {client.scheduler.address}")
        had_workers = has_workers
        try:
            distributed.wait(list(pending), timeout=1, return_when="FIRST_COMPLETED")
        except (TimeoutError, asyncio.TimeoutError):
            continue
        for task in [task for task in pending if task.done()]:
            path = pending.pop(task)
            try:
                yield task.result()
            except distributed.KilledWorker:
                cause = "see their logs; a low --memory-limit is the usual cause"
                raise InputError(f"{path}: every worker that scanned it was killed or died: {cause}") from None
            except (ImportError, AttributeError) as error:
                raise InputError(f"the cluster needs this version of ufsecp on every machine: {error}") from None


def _has_no_traceback(record: logging.LogRecord) -> bool:
    """Dask logs one when a send fails, and when it is closed while it tries to reconnect."""
    return not record.exc_info


def scan(address: str, paths: list[Path], options: Options, progress: Progress) -> Iterator[Scanned]:
    """Each file's result, as it comes."""
    try:
        import distributed
    except ImportError:
        raise InputError("scanning on a cluster needs Dask: install ufsecp with its `cluster` extra") from None
    options = _for_workers(options)
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError, RuntimeError, TypeError) as error:
        raise InputError(f"cannot reach the scheduler at {address}: {error}") from None
    logs = [logging.getLogger(f"distributed.{name}") for name in ("client", "batched", "core")]
    for log in logs:
        log.addFilter(_has_no_traceback)
    try:
        with client, client.as_current():
            for done, result in enumerate(_results(client, paths, options), 1):
                yield result
                progress(done / len(paths))
    except (CancelledError, asyncio.CancelledError, distributed.comm.core.CommClosedError):
        raise InputError(f"lost the scheduler at {address}, or it cancelled the scan") from None
    finally:
        for log in logs:
            log.removeFilter(_has_no_traceback)
