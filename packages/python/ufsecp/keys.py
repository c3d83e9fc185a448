"""How the commands are told whose payments to find: the key and the labels."""

import argparse
import getpass
import os
import re
import sys
from pathlib import Path

from ufsecp.files import InputError

SCAN_KEY_VARIABLE = "UFSECP_SCAN_KEY"
MAX_LABELS = 1_000_000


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
