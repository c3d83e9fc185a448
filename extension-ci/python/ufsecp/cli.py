"""Scan files for Silent Payments, check this machine's devices, and measure it."""

import argparse
import csv
import getpass
import json
import os
import re
import sys
import time
from pathlib import Path
from typing import NoReturn

import duckdb
from tqdm import tqdm

import ufsecp
from ufsecp import measure, sample
from ufsecp.files import InputError
from ufsecp.scan import Payment, Wallet, scan_files

SCAN_KEY_VARIABLE = "UFSECP_SCAN_KEY"
MAX_LABELS = 1_000_000


def complain(message: str) -> None:
    """Whatever looks like a secret key is hidden, in case one was typed where it does not belong."""
    print(re.sub(r"(?<![0-9a-f])[0-9a-f]{64}(?![0-9a-f])", "<64 hex digits>", message, flags=re.I), file=sys.stderr)


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        complain(f"{self.format_usage()}{self.prog}: error: {message}")
        sys.exit(2)


def read_scan_key(file: Path | None) -> str:
    # Taken out of the environment, so that no child process inherits it.
    from_environment = os.environ.pop(SCAN_KEY_VARIABLE, None)
    if file:
        return file.read_text(encoding="utf-8-sig", errors="replace").strip()
    if from_environment:
        return from_environment
    if not sys.stdin.isatty():
        raise InputError(f"no scan key: give --key-file, set {SCAN_KEY_VARIABLE}, or run in a terminal to be asked")
    return getpass.getpass("Scan key (hex, hidden): ")


def labels(text: str) -> list[int]:
    numbers: list[int] = []
    for part in text.replace(",", " ").split():
        bounds = re.fullmatch(r"(\d+)(?:-(\d+))?", part)
        first, last = (int(bounds[1]), int(bounds[2] or bounds[1])) if bounds else (1, 0)
        if not first <= last < min(2**32, first + MAX_LABELS - len(numbers)):
            raise argparse.ArgumentTypeError(f"write up to {MAX_LABELS:,} labels, each below 2^32, as in 1,2,10-20")
        numbers += range(first, last + 1)
    return numbers


def row_count(text: str) -> int:
    if not 0 < (rows := int(text.replace(",", ""))) < 2**31:
        raise argparse.ArgumentTypeError("must be positive and below 2^31")
    return rows


def scan(options: argparse.Namespace) -> None:
    wallet = Wallet(read_scan_key(options.key_file), options.spend_key, options.labels)
    start = time.perf_counter()
    with tqdm(total=1, bar_format="{l_bar}{bar}| {elapsed}<{remaining}", disable=None, leave=False) as bar:

        def show(share: float) -> None:
            bar.update(min(share, 1) - bar.n)

        result = scan_files(
            options.files,
            wallet,
            backend=options.backend,
            strict=not options.skip_invalid,
            cluster=options.cluster,
            progress=None if bar.disable else show,
        )
    rows = [[value.hex() if isinstance(value, bytes) else value for value in payment] for payment in result.payments]
    if options.json:
        print(json.dumps([dict(zip(Payment._fields, row, strict=True)) for row in rows], indent=1))
    else:
        csv.writer(sys.stdout, lineterminator="\n").writerows([Payment._fields, *rows])
    blank = result.rows_read - result.rows_gpu - result.rows_cpu - result.rows_invalid
    print(
        f"{len(rows):,} found in {result.rows_read:,} rows ({result.rows_gpu:,} on a GPU, {result.rows_cpu:,} on the"
        f" CPU, {result.rows_invalid:,} invalid, {blank:,} without a tweak) in {time.perf_counter() - start:.1f} s",
        file=sys.stderr,
    )


def print_fields(fields: dict[str, object]) -> None:
    for name, value in fields.items():
        if value not in (None, ""):
            print(f"{name + ':':18}", str(value).strip().replace("\n", "\n" + " " * 19))
    print()


def doctor(options: argparse.Namespace) -> None:
    with ufsecp.connect() as connection:
        devices = measure.dicts(connection, f"FROM gpu_info(retry := {options.retry})")
        (summary,) = measure.dicts(
            connection,
            """SELECT extension_version AS ufsecp, ufsecp_backend() AS backend
            FROM duckdb_extensions() WHERE extension_name = 'ufsecp'""",
        )
        print_fields(summary | measure.machine(connection))
        print_fields(dict(connection.execute("SELECT name, value FROM ufsecp_settings()").fetchall()))
        for device in devices:
            print_fields(device)


def bench(options: argparse.Namespace) -> None:
    with ufsecp.connect(config={"preserve_insertion_order": False}) as connection:
        connection.execute("SET enable_progress_bar = false")
        devices = [device["device"] for device in measure.ready_devices(connection)]
        (backend,) = connection.execute("SELECT ufsecp_backend()").fetchall()[0]
        print_fields(measure.machine(connection) | {"backend": backend, "devices": ", ".join(devices)})
        sample.create_tile(connection, min(options.rows or sample.TILE, sample.TILE))
        for name in ["gpu", "cpu"] if devices else ["cpu"]:
            rows = options.rows or 2**15
            # Grows the table until a scan takes long enough to time, or needs about 4 GB.
            while True:
                sample.create_table(connection, "sample", rows)
                rate = measure.scan_rate(connection, "sample", rows, name)
                if options.rows or rows / rate > 0.25 or rows >= 2**24:
                    break
                rows *= 8
            print(f"{name}: {rate:,.0f} rows/s over {rows:,} rows; 133 million rows would take {133e6 / rate:,.0f} s")


def parser() -> Parser:
    top = Parser(prog="ufsecp", description=__doc__)
    commands = top.add_subparsers(required=True, metavar="COMMAND")

    command = commands.add_parser("scan", help="find a wallet's payments in Parquet, CSV or JSON files")
    command.epilog = f"The scan key is read from --key-file, else from {SCAN_KEY_VARIABLE}, else from a prompt."
    command.set_defaults(run=scan)
    command.add_argument("files", nargs="+", metavar="FILE", help="a file, folder or pattern")
    command.add_argument("--spend-key", required=True, help="the spend public key in hex, or the wallet's address")
    command.add_argument("--key-file", type=Path, help="a file that holds the scan key in hex")
    command.add_argument("--labels", type=labels, default=[], help="as in 1,2,10-20; label 0 is always scanned")
    command.add_argument("--backend", type=str.lower, choices=["auto", "cpu", "gpu"])
    command.add_argument("--skip-invalid", action="store_true", help="warn about unreadable rows instead of failing")
    command.add_argument("--json", action="store_true", help="print JSON instead of CSV")
    command.add_argument("--cluster", metavar="ADDRESS", help="a Dask scheduler; its workers see the scan key")

    command = commands.add_parser("doctor", help="print devices, states, hints and logs for a bug report")
    command.set_defaults(run=doctor)
    command.add_argument("--retry", action="store_true", help="forget recorded failures and try each device again")

    command = commands.add_parser("bench", help="measure how fast this machine scans")
    command.set_defaults(run=bench)
    command.add_argument("--rows", type=row_count, help="default: chosen by each backend's speed")
    return top


def main() -> int:
    options = parser().parse_args()
    try:
        options.run(options)
    except (InputError, OSError, duckdb.Error, measure.WrongResultError) as error:
        complain(f"ufsecp: {error}")
        if "because strict" in str(error):
            complain("--skip-invalid scans the rest.")
        return 1
    except (KeyboardInterrupt, EOFError):
        return 130
    return 0
