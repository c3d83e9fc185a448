"""The options that `index` and `balance` share."""

import argparse
import re
from pathlib import Path


def height(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}|[0-9]{1,3}([,_][0-9]{3}){1,2}", text.strip()):
        raise argparse.ArgumentTypeError("write a block height, as in 840000")
    return int(text.replace(",", ""))


def add_to(command: argparse.ArgumentParser, *, required: bool, from_height: str) -> None:
    command.add_argument("--node", metavar="URL", required=required, help="Bitcoin Core, as in http://127.0.0.1:8332")
    command.add_argument("--cookie-file", type=Path, metavar="FILE", help="the RPC login; default: the network's")
    command.add_argument("--from-height", type=height, metavar="N", help=from_height)
