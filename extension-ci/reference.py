"""Writes docs/functions.md from `ufsecp_functions()`. `UFSECP_EXTENSION` names the extension file."""

import itertools
import os
import textwrap
from pathlib import Path

import duckdb

PAGE = Path(__file__).resolve().parents[1] / "docs/functions.md"
START = """\
# Function reference

<!-- extension-ci/reference.py writes this page from the declarations in src/sql. Edit those, and run it again. -->

`FROM ufsecp_functions()` gives this same list in SQL. Arguments in brackets may be left out, and so may those with
`:=`. After an example, `-- =>` shows its result, with bytes in hex. The examples use well-known test keys. Before you
pass a real secret key, read [Security](security.md).
"""
CURVE = "[Curve functions](curve-functions.md) has the rules for bytes, points, NULL and bad input."
GUIDES = {
    "Scanning": "[Silent Payments](silent-payments.md) and [Scanning with `ufsecp_scan`](scan.md) have the details.",
    "Wallets": "[The wallet guide](wallet.md) and [Silent Payments](silent-payments.md) have the details. The variable "
    "`wallet` holds a wallet's export.",
    "Indexing": "[The index](index.md) and [Silent Payments](silent-payments.md) have the details.",
    "Keys": CURVE,
    "Signatures": CURVE,
    "Addresses and hashes": "[From keys to addresses](addresses.md) shows them at work.",
    "From the secp256k1 extension": "These keep the names and results of an earlier DuckDB extension. "
    "[Curve functions](curve-functions.md#from-the-secp256k1-extension) lists the differences.",
    "Devices and settings": "[Settings](settings.md) and [Testing your card](diagnostics.md) have the details.",
}


def wrapped(text: str) -> str:
    return textwrap.fill(text, 120, break_long_words=False, break_on_hyphens=False)


def page(connection: duckdb.DuckDBPyConnection) -> str:
    forms = connection.execute("SELECT category, signature, description, returns, example FROM ufsecp_functions()")
    parts = [START.rstrip()]
    for category, rows in itertools.groupby(forms.fetchall(), key=lambda row: row[0]):
        parts += [f"## {category}", wrapped(GUIDES[category])]
        for _, signature, description, returns, example in rows:
            parts += [f"### `{signature}`", wrapped(description), wrapped(f"It returns `{returns}`.")]
            parts.append(f"```sql\n{example}\n```")
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    with duckdb.connect(config={"allow_unsigned_extensions": True}) as database:
        database.load_extension(os.environ["UFSECP_EXTENSION"])
        PAGE.write_text(page(database), encoding="utf-8")
