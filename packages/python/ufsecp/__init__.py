"""secp256k1 and Silent Payments scanning for DuckDB, on any OpenCL GPU or on the CPU."""

import os
from pathlib import Path

import duckdb

__all__ = ["connect", "extension_path", "load"]


def extension_path() -> Path:
    """The extension file: the one named by `UFSECP_EXTENSION`, or else the one in this package."""
    return Path(os.environ.get("UFSECP_EXTENSION") or Path(__file__).with_name("ufsecp.duckdb_extension")).resolve()


def load(connection: duckdb.DuckDBPyConnection) -> duckdb.DuckDBPyConnection:
    """Loads the extension into the connection's database, and returns the connection."""
    if connection.execute("SELECT current_setting('allow_unsigned_extensions')").fetchall() != [(True,)]:
        raise duckdb.InvalidInputException(
            "ufsecp is an unsigned extension: open the database with ufsecp.connect(), "
            "or with duckdb.connect(config={'allow_unsigned_extensions': True})"
        )
    connection.load_extension(str(extension_path()))
    return connection


def connect(
    database: str | Path = ":memory:",
    read_only: bool = False,
    config: dict[str, str | bool | int | float | list[str]] | None = None,
) -> duckdb.DuckDBPyConnection:
    """Like `duckdb.connect`, with unsigned extensions allowed and this one loaded."""
    return load(duckdb.connect(str(database), read_only, {**(config or {}), "allow_unsigned_extensions": True}))
