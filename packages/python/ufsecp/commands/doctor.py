"""`ufsecp doctor`."""

import argparse

import ufsecp
from ufsecp import measure
from ufsecp.terminal import Commands, print_fields


def run(options: argparse.Namespace) -> None:
    with ufsecp.connect() as connection:
        if options.cache_dir is not None:
            connection.execute("SELECT ufsecp_set('cache_dir', ?)", [options.cache_dir]).fetchall()
        devices = measure.dicts(connection, f"FROM gpu_info(retry := {options.retry})")
        (summary,) = measure.dicts(
            connection,
            """SELECT extension_version AS ufsecp, ufsecp_backend() AS backend
            FROM duckdb_extensions() WHERE extension_name = 'ufsecp'""",
        )
        print_fields(summary | measure.machine(connection))
        for table in ("ufsecp_duckdb()", "ufsecp_settings()"):
            print_fields(dict(connection.execute(f"SELECT name, value FROM {table}").fetchall()))
        for device in devices:
            print_fields(device)


def add_to(commands: Commands) -> None:
    command = commands.add_parser("doctor", help="print devices, states, hints and logs for a bug report")
    command.set_defaults(run=run)
    command.add_argument("--retry", action="store_true", help="forget recorded failures and try each device again")
    command.add_argument(
        "--cache-dir", metavar="FOLDER", help="the cache of a program that sets its own, as Frigate does"
    )
