"""One scan of one query's rows, through `sp_scan`."""

import os
from dataclasses import dataclass

import duckdb

from ufsecp import calls
from ufsecp.files import InputError
from ufsecp.keys import Keys
from ufsecp.records import Labels, Payment, Progress, Result

ATTEMPTS = 5


@dataclass(frozen=True, repr=False)
class Search:
    """All that a scan, and so a cluster, gets. It never holds the spend secret key."""

    scan_key: bytes
    spend_key: bytes
    labels: Labels
    prefix_labels: Labels
    """The labels for rows whose outputs are prefixes, where each label adds to the time of every row."""
    backend: str | None
    strict: bool

    @classmethod
    def of(cls, keys: Keys, backend: str | None, strict: bool) -> "Search":
        labels = Labels.of(keys.max_label, keys.labels)
        return cls(keys.scan_key, keys.spend_key, labels, keys.named_labels, backend, strict)

    def parameters(self) -> dict[str, object]:
        """DuckDB 1.x binds a long list slowly, so a range of labels goes as `ml`, and the others as text."""
        return {
            "wallet": f"sp({self.scan_key.hex()},{self.spend_key.hex()})?ml={self.labels.up_to}",
            "labels": str(list(self.labels.others)),
            "backend": self.backend,
            "strict": self.strict,
        }


def sp_scan(connection: duckdb.DuckDBPyConnection, rows: str, total: int, search: Search, progress: Progress) -> Result:
    """Scans the query `rows`, which gives exactly `total` rows."""
    # DuckDB does not start a scan whose input it knows to be empty.
    if total == 0:
        return Result()
    sql = f"""FROM sp_scan((SELECT txid, height, tweak, outputs FROM ({rows})), $wallet, NULL,
        labels := $labels::BIGINT[], strict := $strict, backend := $backend::VARCHAR, total_rows := {total})"""
    # `ufsecp_scans()` lists every scan of this process. Ours is among those that began after `last_id`, and that read
    # and found as much as it did. If two of those differ in their other counts, the scan is run again.
    counts_sql = """SELECT DISTINCT rows_invalid, rows_gpu, rows_cpu, warning FROM ufsecp_scans()
        WHERE id > ? AND state = 'finished' AND rows_read = ? AND matches = ?"""
    with connection.cursor() as watcher:

        def watch() -> None:
            ((percent,),) = watcher.execute("SELECT ufsecp_progress((VALUES (?)))", [search.scan_key]).fetchall()
            if percent >= 0:
                progress(percent / 100)

        for _ in range(ATTEMPTS):
            ((last_id,),) = watcher.execute("SELECT coalesce(max(id), 0) FROM ufsecp_scans()").fetchall()
            payments = [Payment(*row) for row in calls.fetch(connection, sql, search.parameters(), watch)]
            counts = watcher.execute(counts_sql, [last_id, total, len(payments)]).fetchall()
            if not counts:
                raise InputError(f"the scan did not read the {total:,} rows that were counted, so the file has changed")
            if len(counts) == 1:
                ((invalid, gpu, cpu, warning),) = counts
                return Result(payments, total, invalid, gpu, cpu, warnings=[warning] if warning else [])
    raise InputError("the counts of this scan cannot be told from those of other scans that this process is running")


def chosen_backend(connection: duckdb.DuckDBPyConnection, given: str | None) -> str | None:
    """The backend that this process was given, in an option or a setting. With none, a worker uses its own."""
    ((setting,),) = connection.execute("SELECT value FROM ufsecp_settings() WHERE name = 'backend'").fetchall()
    return given or (setting if setting != "auto" or os.environ.get("UFSECP_BACKEND") else None)
