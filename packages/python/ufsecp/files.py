"""Turns a Parquet, CSV or JSON file of transactions into the four columns that `sp_scan` takes."""

import glob
import re
from collections.abc import Iterable
from pathlib import Path

from duckdb import DuckDBPyConnection, DuckDBPyRelation

FORMATS = {
    ".parquet": "parquet",
    ".csv": "csv",
    ".tsv": "csv",
    ".txt": "csv",
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
}
# No type is guessed from a sample: the rest of the file could differ.
READ_OPTIONS = {"parquet": "", "csv": ", header = true, all_varchar = true", "json": ", sample_size = -1"}
COLUMNS = {"txid": ["txid"], "height": ["height"], "tweak": ["tweak", "tweak_key"], "outputs": ["outputs"]}
# An element of a list, however it was printed: [a, b], {a,b}, ["a", "b"], a b, a;b or a|b.
ELEMENT = r"""[^\s,;|\[\]{}"'']+"""


class InputError(ValueError):
    """A file or a key cannot be used. The message says why."""


def _format(path: Path) -> str | None:
    return FORMATS.get(Path(re.sub(r"\.(gz|zst)$", "", path.name.lower())).suffix)


def expand(names: Iterable[str | Path]) -> list[Path]:
    """The files that these paths, folders and patterns name, each once."""
    files: list[Path] = []
    for name in names:
        path = Path(name).expanduser()
        if path.is_dir():
            found = [file for file in path.rglob("*") if file.is_file() and _format(file)]
        else:
            found = [path] if path.exists() else [Path(file) for file in glob.glob(str(path), recursive=True)]
        if not found:
            raise InputError(f"{name}: no such file, or no Parquet, CSV or JSON file in it")
        files += sorted(file.resolve() for file in found)
    return list(dict.fromkeys(files))


def _read(connection: DuckDBPyConnection, path: Path) -> DuckDBPyRelation:
    form = _format(path)
    if form is None:
        raise InputError(f"the name must end in one of {', '.join(FORMATS)}")
    literal = glob.escape(str(path)).replace("'", "''")
    return connection.sql(f"FROM read_{form}('{literal}'{READ_OPTIONS[form]})")


def _whole_number(text: str) -> str:
    """A plain cast would round 295.125, which is how some spreadsheets write 295125."""
    return rf"""CASE WHEN regexp_full_match({text}, '[-+]?\d+(\.00?)?') THEN {text}::BIGINT
        WHEN lower({text}) NOT IN ('', 'null') THEN error('the height ' || {text} || ' is not a whole number') END"""


def _outputs(file: DuckDBPyRelation, column: str, kind: str) -> str:
    if re.fullmatch(r"(BIGINT|BLOB)\[\d*\]", kind):
        return column
    if kind == "BLOB":
        return f"[{column}]"
    texts = f"[CASE WHEN lower(e) != 'null' THEN e END FOR e IN regexp_extract_all({column}::VARCHAR, '{ELEMENT}')]"
    sample = [text for (text,) in file.select(f"unnest({texts})").limit(1000).fetchall() if text]
    numbers = [text for text in sample if re.fullmatch(r"-?\d{1,20}", text)]
    if "INT" in kind or any(len(number.lstrip("-")) > 16 or number[0] == "-" for number in numbers):
        return f"{texts}::BIGINT[]"
    if numbers and numbers == sample:
        raise InputError(f"outputs such as {sample[0]} could be decimal or hex; write hex with 0x in front")
    return texts


def transactions(connection: DuckDBPyConnection, path: Path) -> DuckDBPyRelation:
    """The file's txid, height, tweak and outputs, found by name. Only the height may be missing."""
    file = _read(connection, path)
    if len(file.columns) == 1 and re.search("[,;\t]", file.columns[0]):
        raise InputError("some line has more or fewer cells than the header; a list that holds commas needs quotes")
    selected = []
    for role, names in COLUMNS.items():
        found = [i for i, column in enumerate(file.columns) if column.strip().lower() in names]
        if not found and role == "height":
            selected.append("NULL::BIGINT")
            continue
        if len(found) != 1:
            raise InputError(f"needs one column named {' or '.join(names)}; its columns are {file.columns}")
        column, kind = f'"{file.columns[found[0]]}"', str(file.types[found[0]])
        if role == "outputs":
            column = _outputs(file, column, kind)
        elif role == "height":
            column = column if "INT" in kind else _whole_number(f"trim({column}::VARCHAR, ' \"')")
        elif kind != "BLOB":
            # DuckDB exports a BLOB to CSV and JSON as text with \x escapes.
            text = f"({column} || '')" if kind != "JSON" else f"({column} ->> '$')"
            column = rf"CASE WHEN contains({text}, '\x') THEN hex({text}::BLOB) ELSE {text} END"
        selected.append(column)
    return file.select(", ".join(f"{column} AS {role}" for column, role in zip(selected, COLUMNS, strict=True)))
