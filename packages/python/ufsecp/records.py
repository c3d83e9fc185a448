"""What a scan of files takes and gives."""

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

MAX_LABELS = 1_000_000
DEFAULT_MAX_LABEL = 100_000

Progress = Callable[[float], None]
"""Told the share of the work that is done, from 0 to 1."""


@dataclass(frozen=True)
class Wallet:
    """Keys as `sp_scan` takes them. They stay out of `repr`, which Dask logs when a task fails."""

    scan_key: str | bytes = field(repr=False)
    spend_key: str | bytes | None = None
    labels: Sequence[int] = field(default=(), repr=False)
    max_label: int | None = None
    """Labels up to this one are looked for. By default that is 100,000, or 0 where the outputs are prefixes."""


@dataclass(frozen=True)
class Labels:
    """The labels from 0 to `up_to`, and some higher ones, in order."""

    up_to: int
    others: tuple[int, ...]

    @classmethod
    def of(cls, up_to: int, others: Iterable[int]) -> "Labels":
        return cls(up_to, tuple(sorted({operator.index(label) for label in others if label > up_to})))

    def __str__(self) -> str:
        ranges = [[0, self.up_to]]
        for label in self.others:
            if label == ranges[-1][1] + 1:
                ranges[-1][1] = label
            else:
                ranges.append([label, label])
        return "; ".join(f"{first:,} to {last:,}" if last > first else f"{first:,}" for first, last in ranges)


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
    """What was said on stderr about the files and their rows."""
    rows_with_fewer_labels: int = 0
    """Their outputs are prefixes, so they were searched only for the labels that were named, not the default ones."""
    address: str | None = None
    labels: Labels | None = None
    """Those that were looked for. If any row has prefixes, they are the named ones, which hold for every row."""

    @property
    def highest_label(self) -> int | None:
        """The highest label that was paid."""
        return max((payment.label for payment in self.payments if payment.label is not None), default=None)

    def add(self, other: "Result") -> None:
        self.payments += other.payments
        self.rows_read += other.rows_read
        self.rows_invalid += other.rows_invalid
        self.rows_gpu += other.rows_gpu
        self.rows_cpu += other.rows_cpu
        self.rows_without_tweak += other.rows_without_tweak
        self.rows_with_fewer_labels += other.rows_with_fewer_labels
        self.warnings += other.warnings
