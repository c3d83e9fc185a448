"""JSON files: one array of objects, or objects one after another. Each object's keys are matched on their own."""

import json
from dataclasses import replace

import duckdb

from ufsecp.files import InputError
from ufsecp.readers.source import COLUMNS, EMPTY, Scratch, Source, missing_column, plain_name
from ufsecp.readers.text_file import TextFile


def _is_object(line: str) -> bool:
    try:
        return isinstance(json.loads(line), dict)
    except (ValueError, RecursionError):
        return False


def _clean_copy(file: TextFile, scratch: Scratch) -> TextFile:
    """The file without byte-order marks. If it has an object a line, a bad line's number takes that line's place."""
    copy = scratch() / "rows.json"
    has_lines = not file.head.lstrip().startswith("[") and any(map(_is_object, file.head.lstrip().split("\n", 2)[:2]))
    with copy.open("w", encoding="utf-8") as output:
        for number, line in file.lines():
            output.write(f"{number}\n" if has_lines and line.strip() and not _is_object(line) else line)
    return replace(file, path=copy)


def _objects(file: TextFile) -> str:
    layout = "array" if file.head.lstrip().startswith("[") else "auto"
    return f"read_json_objects({file.arguments()}, format = '{layout}')"


def _count_and_keys(connection: duckdb.DuckDBPyConnection, file: TextFile) -> tuple[int, list[str]]:
    query = f"SELECT json_keys(json), count(*) FROM {_objects(file)} GROUP BY ALL"
    shapes = connection.execute(query).fetchall()
    return sum(count for _, count in shapes), sorted({key for keys, _ in shapes for key in keys})


def _rows(file: TextFile) -> str:
    def first(names: list[str]) -> str:
        return f"coalesce({', '.join(f'cells[list_position(names, {name!r})]' for name in names)})"

    def count(names: list[str]) -> str:
        return f"len([name FOR name IN names IF name IN {names}])"

    repeats = [
        f"WHEN {count(names)} > 1 THEN 'an object has two keys named {' or '.join(names)}'"
        for names in COLUMNS.values()
    ]
    # Spark and BigQuery leave out a key whose value is null, so an object may lack its tweak, and then its outputs.
    return f"""
        SELECT {", ".join(f"{first(names)} AS {role}" for role, names in COLUMNS.items())},
            CASE WHEN len(names) = 0 AND json_type(json) = 'UBIGINT'
                     THEN 'line ' || json || ' is cut short, or is not a JSON object'
                 WHEN NOT list_has_any(names, {["txid", *COLUMNS["tweak"]]})
                     THEN 'a value is not an object with the keys txid, tweak and outputs'
                 WHEN starts_with(tweak, '{{"') THEN 'a tweak is an object; pandas needs orient="records"'
                 WHEN tweak IS NOT NULL AND NOT list_contains(names, 'outputs')
                     THEN 'an object has a tweak, but no key named outputs' || coalesce(', at height ' || height, '')
                 {" ".join(repeats)} END AS problem
        FROM (SELECT json, [lower(trim(key)) FOR key IN json_keys(json)] AS names,
                     json_extract_string(json, '$.*') AS cells FROM {_objects(file)})"""


def read(connection: duckdb.DuckDBPyConnection, file: TextFile, scratch: Scratch) -> Source:
    # DuckDB takes an array that stops after a comma for whole.
    if file.head.lstrip().startswith("[") and not file.tail.endswith(b"]"):
        raise InputError("the JSON array is cut short (truncated): it does not end in ]")
    try:
        rows, keys = _count_and_keys(connection, file)
    except (duckdb.InvalidInputException, duckdb.IOException):
        file = _clean_copy(file, scratch)
        try:
            rows, keys = _count_and_keys(connection, file)
        except duckdb.InvalidInputException as error:
            raise InputError(str(error).replace(f' in file "{file.path}"', "")) from None
    if rows == 0:
        return EMPTY
    present = {role for role, names in COLUMNS.items() if any(plain_name(key) in names for key in keys)}
    for role in ("txid", "tweak", "outputs"):
        if role not in present:
            raise missing_column(role, keys)
    return Source(_rows(file), rows, "height" in present, is_json=True)
