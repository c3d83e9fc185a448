"""JSON files: one array of objects, or objects one after another. Each object's keys are matched on their own."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace

import duckdb

from ufsecp.files import InputError
from ufsecp.readers.cells import HAS_POINT
from ufsecp.readers.source import COLUMNS, EMPTY, Scratch, Source, literal, missing_column, plain_name
from ufsecp.readers.text_file import TextFile

# A key such as `tweak_point`, or a `tweak` further in, whose value is long enough for a point.
OTHER_TWEAK = r'(?i)tweak[^"]*"\s*:[\s\[]*"[^"]{44}'


def _is_object(line: str) -> bool:
    try:
        return isinstance(json.loads(line), dict)
    except (ValueError, RecursionError):
        return False


def _has_lines(file: TextFile) -> bool:
    """Whether it has an object a line, though any may be cut. Objects within objects are indented."""
    lines = [line.removeprefix("\ufeff") for line in file.head.split("\n") if line.strip()]
    return (
        any(map(_is_object, lines[:2]))
        or any(line.startswith("{") and _is_object(line) for line in lines)
        or all(line.lstrip().startswith("{") for line in lines)
    )


def _is_array(file: TextFile) -> bool:
    """A line that has lost its beginning may start with [ too."""
    return bool(re.match(r"\s*\[\s*\{", file.head)) or (file.head.lstrip().startswith("[") and not _has_lines(file))


def _clean_copy(file: TextFile, scratch: Scratch, by_line: bool) -> TextFile:
    """The file without byte-order marks. With `by_line`, a bad line's number takes that line's place."""
    copy = scratch() / "rows.json"
    with copy.open("w", encoding="utf-8") as output:
        for number, line in file.lines():
            output.write(f"{number}\n" if by_line and line.strip() and not _is_object(line) else line)
    return replace(file, path=copy)


def _versions(file: TextFile, scratch: Scratch) -> Iterator[TextFile]:
    """The file, then copies that mend more and more."""
    yield file
    yield _clean_copy(file, scratch, by_line=False)
    if not _is_array(file) and _has_lines(file):
        yield _clean_copy(file, scratch, by_line=True)


def _objects(file: TextFile) -> str:
    layout = "array" if _is_array(file) else "auto"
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
    # Spark and BigQuery leave out a key whose value is null, so an object without a tweak may lack any other.
    return f"""
        SELECT {", ".join(f"{first(names)} AS {role}" for role, names in COLUMNS.items())},
            CASE WHEN len(names) = 0 AND json_type(json) = 'UBIGINT'
                     THEN 'line ' || json || ' is cut short, or is not a JSON object'
                 WHEN (len(names) = 0 AND json_type(json) != 'OBJECT') OR (
                     NOT list_has_any(names, {["txid", *COLUMNS["tweak"]]})
                     AND regexp_matches(json, {literal(HAS_POINT)}))
                     THEN 'a value is not an object with the keys txid, tweak and outputs'
                 WHEN NOT list_has_any(names, {COLUMNS["tweak"]}) AND regexp_matches(json, {literal(OTHER_TWEAK)})
                     THEN 'an object has its tweak under another key' || coalesce(', at height ' || height, '')
                 WHEN starts_with(tweak, '{{"') THEN 'a tweak is an object; pandas needs orient="records"'
                 WHEN tweak IS NOT NULL AND NOT list_contains(names, 'outputs')
                     THEN 'an object has a tweak, but no key named outputs' || coalesce(', at height ' || height, '')
                 {" ".join(repeats)} END AS problem
        FROM (SELECT json, [lower(trim(key)) FOR key IN json_keys(json)] AS names,
                     json_extract_string(json, '$.*') AS cells FROM {_objects(file)})"""


def _first_readable(
    connection: duckdb.DuckDBPyConnection, file: TextFile, scratch: Scratch
) -> tuple[TextFile, int, list[str]]:
    """With its count of values, and their keys."""
    for version in _versions(file, scratch):
        try:
            return version, *_count_and_keys(connection, version)
        except (duckdb.InvalidInputException, duckdb.IOException) as error:
            reason = str(error).replace(f' in file "{version.path}"', "")
    raise InputError(reason)


def read(connection: duckdb.DuckDBPyConnection, file: TextFile, scratch: Scratch) -> Source:
    # DuckDB takes an array that stops after a comma for whole.
    if _is_array(file) and not file.tail.endswith(b"]"):
        raise InputError("the JSON array is cut short (truncated): it does not end in ]")
    file, rows, keys = _first_readable(connection, file, scratch)
    # pandas writes {} for a table without columns, and Go writes null for a list without elements.
    if rows == 0 or (rows == 1 and file.head.strip() in ("{}", "null")):
        return EMPTY
    present = {role for role, names in COLUMNS.items() if any(plain_name(key) in names for key in keys)}
    for role in ("txid", "tweak", "outputs"):
        # Without any key, each line is reported as it is.
        if keys and role not in present:
            raise missing_column(role, keys)
    return Source(_rows(file), rows, "height" in present, format="json")
