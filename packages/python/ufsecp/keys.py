"""How the commands are told whose payments to find: the key and the labels."""

import argparse
import codecs
import getpass
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

import ufsecp
from ufsecp.files import InputError
from ufsecp.records import MAX_LABELS, Wallet

SCAN_KEY_VARIABLE = "UFSECP_SCAN_KEY"
MAX_KEY_FILE_BYTES = 2**16

_SINGLE_KEY = re.compile(r"(0[xX])?[0-9a-fA-F]{64}|[59KLc][0-9A-Za-z]{50,51}")
"""A scan key in hex or WIF, which says nothing of the spend key."""
_KEY_WITH_NETWORK = re.compile(r"\b(?!(0[xX])?[0-9a-fA-F]+\b)[0-9A-Za-z]{50,}")
"""Every form of key or address but hex names a network."""
_OTHER_FILES = {b"{\\rtf": "rich text", b"PK\x03\x04": "a zip archive or a Word document", b"%PDF": "a PDF"}


class UsageError(InputError):
    """The options do not fit together."""


@dataclass(frozen=True, repr=False)
class Keys:
    scan_key: bytes
    spend_key: bytes
    """The public key."""
    labels: list[int]
    birth_height: int | None
    on_mainnet: bool | None
    """None if the keys are in hex, which names no network."""
    export: str | None
    """The wallet's descriptor or key as it was given. It may hold the spend secret key, so it stays in this process."""

    @property
    def wallet(self) -> Wallet:
        """All that a scan, and so a cluster, gets."""
        return Wallet(self.scan_key, self.spend_key, self.labels)


def add_options(command: argparse.ArgumentParser) -> None:
    command.epilog = f"The key is read from --key-file, else from {SCAN_KEY_VARIABLE}, else from a prompt."
    command.add_argument(
        "--key-file",
        type=Path,
        metavar="FILE",
        help="holds the wallet's sp(...) descriptor, its spscan or spspend key, or its scan key in hex or WIF",
    )
    command.add_argument(
        "--spend-key", metavar="KEY", help="with a bare scan key: the wallet's address, or its spend public key in hex"
    )
    command.add_argument(
        "--labels", type=labels, default=[], metavar="LIST", help="as in 1,2,10-20, besides 0 and the descriptor's ml"
    )


def read_keys(options: argparse.Namespace) -> Keys:
    """From the options of `add_options`. A mistake is found here, before anything is sent anywhere."""
    text = read_scan_key(options.key_file)
    is_single = _SINGLE_KEY.fullmatch(text)
    if is_single and options.spend_key is None:
        raise UsageError("a bare scan key needs --spend-key: the wallet's address, or its spend public key")
    # Values in a VALUES subquery show in no plan or profile.
    sql = "SELECT unnest(sp_wallet(key, spend)) FROM (VALUES (?::VARCHAR, ?::VARCHAR)) secret(key, spend)"
    with ufsecp.connect() as connection:
        scan_key, spend_key, address, birth_height, max_label = connection.execute(
            sql, [text, options.spend_key]
        ).fetchall()[0]
    names_network = _KEY_WITH_NETWORK.search(f"{re.sub('#.*', '', text)} {options.spend_key or ''}")
    return Keys(
        scan_key,
        spend_key,
        _with_labels_up_to(max_label or 0, options.labels),
        birth_height,
        address.startswith("sp1") if names_network else None,
        None if is_single else text,
    )


def read_scan_key(file: Path | None) -> str:
    # Taken out of the environment, so that no child process inherits it.
    text = os.environ.pop(SCAN_KEY_VARIABLE, None)
    if file:
        text = _read_key_file(file.expanduser())
    elif not text and sys.stdin.isatty():
        text = getpass.getpass("Scan key or descriptor (hidden): ")
    elif not text:
        raise InputError(f"no scan key: give --key-file, set {SCAN_KEY_VARIABLE}, or run in a terminal to be asked")
    # The `echo` of Windows keeps the quotes around its argument.
    return text.encode(errors="replace").decode().strip("\ufeff\u200b\xa0 \t\r\n\"'“”")


def _read_key_file(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_KEY_FILE_BYTES + 1)
    except OSError as error:
        # The name is left out, in case it is the key itself.
        raise InputError(f"--key-file: {error.strerror}. It takes the name of a file that holds the key") from None
    for start, kind in _OTHER_FILES.items():
        if content.startswith(start):
            raise InputError(f"{path} is {kind}. Save the key as plain text")
    if len(content) > MAX_KEY_FILE_BYTES:
        raise InputError(f"{path} is too large for a key. Export the wallet's sp(...) descriptor as text")
    # Notepad and PowerShell write UTF-16.
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16" if is_utf16 else "utf-8", errors="replace")


def _with_labels_up_to(max_label: int, given: list[int]) -> list[int]:
    others = sorted({label for label in given if label > max_label})
    if max_label + len(others) > MAX_LABELS:
        raise InputError(f"the descriptor's ml and --labels name more than {MAX_LABELS:,} labels")
    return [*range(1, max_label + 1), *others]


def labels(text: str) -> list[int]:
    numbers: list[int] = []
    for part in text.replace(",", " ").split():
        bounds = re.fullmatch(r"(\d+)(?:-(\d+))?", part)
        first, last = (int(bounds[1]), int(bounds[2] or bounds[1])) if bounds else (1, 0)
        if not first <= last < min(2**32, first + MAX_LABELS - len(numbers)):
            raise argparse.ArgumentTypeError(f"write up to {MAX_LABELS:,} labels, each below 2^32, as in 1,2,10-20")
        numbers += range(first, last + 1)
    return numbers
