"""What the commands share for talking to a person."""

import argparse
import re
import sys
from typing import NoReturn, TypeAlias


def complain(message: str) -> None:
    """Whatever looks like a secret key is hidden, in case one was typed where it does not belong."""
    print(re.sub(r"(?<![0-9a-f])[0-9a-f]{64}(?![0-9a-f])", "<64 hex digits>", message, flags=re.I), file=sys.stderr)


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        complain(f"{self.format_usage()}{self.prog}: error: {message}")
        sys.exit(2)


Commands: TypeAlias = "argparse._SubParsersAction[Parser]"


def print_fields(fields: dict[str, object]) -> None:
    for name, value in fields.items():
        if value not in (None, ""):
            print(f"{name + ':':18}", str(value).strip().replace("\n", "\n" + " " * 19))
    print()
