"""`ufsecp doctor`."""

import argparse
import os
import re
import shlex
import subprocess

import ufsecp
from ufsecp import measure
from ufsecp.terminal import Commands, print_fields


def for_the_command_line(hint: str, cache_dir: str | None) -> str:
    """Rewrites the SQL statements in a hint of `gpu_info()`."""
    retry = ["ufsecp", "doctor", "--retry", *([] if cache_dir is None else [f"--cache-dir={cache_dir}"])]
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    hint = re.sub(
        r"run SELECT ufsecp_set\('(\w+)', '(.*?)'\);",
        lambda setting: f"set UFSECP_{setting[1].upper()}={setting[2]} in the environment.",
        hint,
    )
    return hint.replace("FROM gpu_info(retry := true);", join(retry))


def run(options: argparse.Namespace) -> None:
    with ufsecp.connect() as connection:
        if options.cache_dir is not None:
            connection.execute("SELECT ufsecp_set('cache_dir', ?)", [options.cache_dir]).fetchall()
        devices = measure.dicts(connection, f"FROM gpu_info(retry := {options.retry})")
        (summary,) = measure.dicts(
            connection,
            """SELECT extension_version AS ufsecp, replace(ufsecp_backend(), 'gpu_info()', 'below') AS backend
            FROM duckdb_extensions() WHERE extension_name = 'ufsecp'""",
        )
        print_fields(summary | measure.machine(connection))
        for table in ("ufsecp_duckdb()", "ufsecp_settings()"):
            print_fields(dict(connection.execute(f"SELECT name, value FROM {table}").fetchall()))
        for device in devices:
            print_fields(device | {"hint": for_the_command_line(device["hint"] or "", options.cache_dir)})


def add_to(commands: Commands) -> None:
    command = commands.add_parser("doctor", help="print devices, states, hints and logs for a bug report")
    command.set_defaults(run=run)
    command.add_argument("--retry", action="store_true", help="forget recorded failures and try each device again")
    command.add_argument(
        "--cache-dir", metavar="FOLDER", help="the cache of a program that sets its own, as Frigate does"
    )
