"""What a scan of files takes and gives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

MAX_LABELS = 1_000_000

Progress = Callable[[float], None]
"""Told the share of the work that is done, from 0 to 1."""


@dataclass(frozen=True)
class Wallet:
    """Keys as `sp_scan` takes them. They stay out of `repr`, which Dask logs when a task fails."""

    scan_key: str | bytes = field(repr=False)
    spend_key: str | bytes | None = None
    labels: Sequence[int] = field(default=(), repr=False)


class Payment(NamedTuple):
    """One output that pays the wallet, as `sp_scan` gives it."""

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
    """An invalid row whose tweak is good is scanned as far as it can be read, so it is also in a backend's count."""

    payments: list[Payment] = field(default_factory=list)
    rows_read: int = 0
    rows_invalid: int = 0
    rows_gpu: int = 0
    rows_cpu: int = 0
    rows_without_tweak: int = 0
    warnings: list[str] = field(default_factory=list)
    """What was said on stderr about each file's rows."""

    def add(self, other: "Result") -> None:
        self.payments += other.payments
        self.rows_read += other.rows_read
        self.rows_invalid += other.rows_invalid
        self.rows_gpu += other.rows_gpu
        self.rows_cpu += other.rows_cpu
        self.rows_without_tweak += other.rows_without_tweak
        self.warnings += other.warnings
