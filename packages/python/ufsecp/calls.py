"""Calls the extension's long-running functions, while this thread shows their progress and takes Ctrl-C."""

import os
import re
import secrets
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, TypeAlias

import duckdb

import ufsecp
from ufsecp.files import InputError
from ufsecp.terminal import complain

Row: TypeAlias = dict[str, Any]
"""By column name."""


def connect() -> duckdb.DuckDBPyConnection:
    """A database that draws no progress bar of its own, and that spills nothing to disk."""
    connection = ufsecp.connect(config={"temp_directory": ""})
    connection.execute("SET enable_progress_bar = false")
    return connection


def fetch(
    connection: duckdb.DuckDBPyConnection, sql: str, parameters: Mapping[str, object], watch: Callable[[], None]
) -> list[Any]:
    """Runs the query on another thread, and calls `watch` ten times a second meanwhile."""
    with ThreadPoolExecutor(1) as pool:
        query = pool.submit(lambda: connection.execute(sql, parameters).fetchall())
        try:
            while wait([query], 0.1).not_done:
                watch()
        finally:
            # An interrupt is lost if it comes before the query starts.
            while not query.done():
                connection.interrupt()
                wait([query], 0.1)
        return query.result()


def row_of(
    connection: duckdb.DuckDBPyConnection,
    sql: str,
    parameters: Mapping[str, object],
    show: Callable[[Row], None] | None = None,
) -> Row:
    """The one row of a query. Given `show`, the query takes `$progress`, and `show` gets each row of `sp_progress`."""
    name = secrets.token_hex(16)
    with connection.cursor() as watcher:

        def watch() -> None:
            for row in watcher.execute("FROM sp_progress(?)", [name]).fetchall() if show else []:
                progress = _named(watcher, row)
                for message in progress["messages"]:
                    complain(f"ufsecp: {message['text']}" if message["is_warning"] else message["text"])
                if show:
                    show(progress)

        try:
            (row,) = fetch(connection, sql, {**parameters, "progress": name} if show else parameters, watch)
        except duckdb.InvalidInputException as error:
            raise InputError(re.sub(r"^Invalid Input Error: \w+: ", "", str(error))) from None
        finally:
            watch()
    return _named(connection, row)


def _named(cursor: duckdb.DuckDBPyConnection, row: tuple[Any, ...]) -> Row:
    return {column[0]: value for column, value in zip(cursor.description or [], row, strict=True)}


def path_argument(path: Path | None) -> bytes | None:
    """As bytes, since a name need not be UTF-8."""
    return None if path is None else os.fsencode(path)


def index_status(connection: duckdb.DuckDBPyConnection, folder: Path) -> Row:
    return row_of(connection, "FROM sp_index_status($folder)", {"folder": path_argument(folder)})
