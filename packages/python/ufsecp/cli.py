"""Scan files for Silent Payments, check this machine's devices, and measure it."""

import duckdb

from ufsecp import measure
from ufsecp.commands import bench, doctor, scan
from ufsecp.files import InputError
from ufsecp.terminal import Parser, complain


def parser() -> Parser:
    top = Parser(prog="ufsecp", description=__doc__)
    commands = top.add_subparsers(required=True, metavar="COMMAND")
    for command in (scan, doctor, bench):
        command.add_to(commands)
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
