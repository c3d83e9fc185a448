"""Find Silent Payments in a Bitcoin node's chain or in files, check this machine's devices, and measure it."""

import argparse
import os
import re
import sys

import duckdb

import ufsecp
from ufsecp import measure
from ufsecp.commands import balance, bench, doctor, index, scan, watch
from ufsecp.files import InputError
from ufsecp.keys import UsageError
from ufsecp.terminal import Parser, complain

FAILED, WRONG_USAGE, INTERRUPTED = 1, 2, 130


class _PrintVersion(argparse.Action):
    """Asks the extension, which `UFSECP_EXTENSION` may replace, and only when the option is given."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        sql = "SELECT extension_version FROM duckdb_extensions() WHERE extension_name = 'ufsecp'"
        with ufsecp.connect() as connection:
            ((version,),) = connection.execute(sql).fetchall()
        print(f"ufsecp {version.removeprefix('v')}")
        parser.exit()


def parser() -> Parser:
    top = Parser(prog="ufsecp", description=__doc__)
    top.add_argument("--version", action=_PrintVersion, nargs=0, help="print the version and exit")
    commands = top.add_subparsers(required=True, metavar="COMMAND")
    for command in (index, balance, watch, scan, doctor, bench):
        command.add_to(commands)
    return top


def unrecognized(arguments: list[str]) -> str:
    """Names only the options, since a value may be a password or a key."""
    names = [name[0] for argument in arguments if (name := re.match("--[a-z-]+|-[a-zA-Z]", argument))]
    return (
        f"unrecognized arguments: {' '.join(names) or f'{len(arguments)} too many'}. "
        "A key goes in --key-file, and a node's user:password in --cookie-file"
    )


def main() -> int:
    # Python has no `sys.stderr` in a process that was started with it closed.
    sys.stderr = sys.stderr or open(os.devnull, "w")  # noqa: SIM115
    options = argparse.Namespace()
    try:
        _, unknown = parser().parse_known_args(namespace=options)
        if unknown:
            parser().error(unrecognized(unknown))
        options.run(options)
    except (InputError, OSError, duckdb.Error, measure.WrongResultError) as error:
        complain(f"ufsecp: {error}")
        if "because strict" in str(error) and "skip_invalid" in options:
            complain("--skip-invalid scans the rest.")
        return WRONG_USAGE if isinstance(error, UsageError) else FAILED
    except (KeyboardInterrupt, EOFError):
        return INTERRUPTED
    except RuntimeError as error:
        # DuckDB's form of a Ctrl-C during a query.
        if str(error) != "Query interrupted":
            raise
        return INTERRUPTED
    return 0
