"""One scan of one query's rows, through `sp_scan`."""

import operator
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any

import duckdb

from ufsecp.records import Payment, Progress, Result, Wallet

BECAUSE_STRICT = " (an error because strict := true)"
NEWEST_SCAN = "(FROM ufsecp_scans() ORDER BY id DESC LIMIT 1)"


@dataclass(frozen=True)
class Options:
    wallet: Wallet
    backend: str | None
    strict: bool

    def keys(self) -> dict[str, object]:
        """Parameters for SQL. DuckDB 1.x binds a long list 200 times slower than its text."""
        labels = ",".join("NULL" if label is None else str(operator.index(label)) for label in self.wallet.labels)
        return {"scan": self.wallet.scan_key, "spend": self.wallet.spend_key, "labels": f"[{labels}]"}


def fetch(
    connection: duckdb.DuckDBPyConnection,
    sql: str,
    parameters: dict[str, object],
    watch: Callable[[], None] = lambda: None,
) -> list[Any]:
    """Runs the query on another thread, so that this one can show progress and take Ctrl-C."""
    with ThreadPoolExecutor(1) as pool:
        query = pool.submit(lambda: connection.execute(sql, parameters).fetchall())
        try:
            while wait([query], 0.1).not_done:
                watch()
        finally:
            # An interrupt is lost if it comes before the query starts.
            while not query.done():
                connection.interrupt()
                wait([query], 0.1)
        return query.result()


def sp_scan(
    connection: duckdb.DuckDBPyConnection, rows: str, total: int, options: Options, progress: Progress
) -> Result:
    """Scans the query `rows`, which gives about `total` rows. No other scan may run in this process meanwhile."""
    parameters = options.keys() | {"strict": options.strict} | ({"backend": options.backend} if options.backend else {})
    sql = f"""FROM sp_scan((SELECT txid, height, tweak, outputs FROM ({rows})), $scan, $spend,
        labels := $labels::BIGINT[], strict := $strict {", backend := $backend" if options.backend else ""})"""
    with connection.cursor() as watcher:

        def watch() -> None:
            running = f"SELECT rows_invalid + rows_gpu + rows_cpu FROM {NEWEST_SCAN} WHERE state = 'running'"
            for (done,) in watcher.execute(running).fetchall():
                progress(min(done / max(total, 1), 1))

        last_id = watcher.execute("SELECT coalesce(max(id), 0) FROM ufsecp_scans()").fetchall()[0][0]
        result = Result([Payment(*row) for row in fetch(connection, sql, parameters, watch)])
        counts = f"SELECT rows_read, rows_invalid, rows_gpu, rows_cpu, warning FROM {NEWEST_SCAN} WHERE id > ?"
        # DuckDB does not start a scan whose input it knows to be empty.
        for read, invalid, gpu, cpu, warning in watcher.execute(counts, [last_id]).fetchall():
            result.add(Result([], read, invalid, gpu, cpu, warnings=[warning] if warning else []))
    return result


def backend_setting(connection: duckdb.DuckDBPyConnection) -> str:
    return str(connection.execute("SELECT value FROM ufsecp_settings() WHERE name = 'backend'").fetchall()[0][0])
