"""CSV files.

DuckDB reads a file whose lines all fit its header. Any other file is first copied line by line, which is slower, so
that each bad line is named and costs no other line.
"""

import csv
import json
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import duckdb

from ufsecp.readers.cells import HAS_POINT
from ufsecp.readers.source import (
    COLUMNS,
    EMPTY,
    NAMES,
    Scratch,
    Source,
    file_literal,
    find_columns,
    literal,
    plain_name,
)
from ufsecp.readers.text_file import TextFile

DELIMITERS = ",;\t|"
HASH = re.compile(r"[0-9a-fA-F]{64}")
POINT = re.compile(HAS_POINT)
# Hex or decimal, escapes, base64 or an address.
HAS_OUTPUT = r"[0-9a-fA-F]{12}|\\x|[A-Za-z0-9+/]{11}=|1[pP][A-Za-z0-9]{58}"
NO_CELLS = re.compile(rf'[\s"{DELIMITERS}]*')
# Spark writes \" for a quote. In standard CSV those two are followed by another quote, or end the cell.
BACKSLASH_ESCAPE = re.compile(rf'\\"[^"{DELIMITERS}\r\n]')
LONGEST_LINE = 64 << 20

Line = tuple[int, str]
"""Its number, and its text."""


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quote: str
    escape: str | None

    def split(self, text: str, strict: bool = True) -> list[str]:
        lines = csv.reader(
            [text],
            delimiter=self.delimiter,
            quotechar=self.quote,
            escapechar=self.escape,
            skipinitialspace=True,
            strict=strict,
        )
        return next(lines)


@dataclass(frozen=True)
class Header:
    dialect: Dialect
    names: list[str]

    @classmethod
    def of(cls, line: str, escape: str | None) -> "Header":
        """The line split by the delimiter that gives the most known names."""
        quote = "'" if "'txid'" in line.lower() else '"'
        dialects = [Dialect(delimiter, quote, escape) for delimiter in DELIMITERS]
        headers = [cls(dialect, dialect.split(line, strict=False)) for dialect in dialects]
        return max(headers, key=lambda header: (header.known_names(), len(header.names)))

    def known_names(self) -> int:
        return sum(plain_name(name) in NAMES for name in self.names)

    def is_complete(self) -> bool:
        names = {plain_name(name) for name in self.names}
        return all(names.intersection(COLUMNS[role]) for role in ("txid", "tweak", "outputs"))

    def is_row(self, text: str) -> bool:
        """Whether this looks like a whole transaction, quotes aside."""
        has_bytes = HASH.search(text) or POINT.search(text)
        return text.count(self.dialect.delimiter) >= len(self.names) - 1 and bool(has_bytes)

    def is_comment(self, line: str) -> bool:
        """A row's first cell may start with # too. A comment may name a block."""
        return line.startswith("#") and not (self.is_row(line) and (POINT.search(line) or HASH.findall(line)[1:]))

    def overflow(self) -> list[int]:
        """The columns in which a list without its quotes can end, and make no cell invalid."""
        positions = find_columns(self.names)
        after = range(positions["outputs"] + 1, len(self.names))
        return [position for position in after if position not in (positions["txid"], positions["tweak"])]


def _first_header(head: str) -> tuple[int, Header]:
    """How many lines of titles and comments come first, and the header. Without one, the line that is most like it."""
    escape = "\\" if BACKSLASH_ESCAPE.search(head) else None
    candidates = list[tuple[int, Header]]()
    # A line that starts with # is the header, as in `#,txid,...`, only if the next line proper is none.
    commented = None
    for number, line in enumerate(re.split(r"\r\n?|\n", head)):
        if not line.strip():
            continue
        header = Header.of(line, escape)
        if line.startswith("#") and not (commented and commented[1].is_row(line)):
            commented = (number, header) if header.is_complete() else commented
            candidates.append((number, header))
            continue
        if header.is_complete():
            return number, header
        candidates.append((number, header))
        if commented or POINT.search(line):
            break
    return commented or max(
        candidates,
        key=lambda candidate: (candidate[1].known_names(), not candidate[1].names[0].startswith("#")),
        default=(0, Header.of("", escape)),
    )


class _Rows:
    """Sorts a file's lines into headers, rows and problems."""

    def __init__(self, header: Header) -> None:
        self.use(header)

    def use(self, header: Header) -> None:
        self.header, self.positions, self.overflow = header, find_columns(header.names), header.overflow()

    def records(self, lines: Iterator[Line]) -> Iterator[tuple[int, list[str] | str]]:
        """Each record's line number, and its cells or what is wrong with it.

        A quoted cell may span lines. If those lines make no whole row, only the first is at fault: it was cut, and
        the others are read again.
        """
        unread = deque[Line]()

        def next_line() -> Line | None:
            return unread.popleft() if unread else next(lines, None)

        while first := next_line():
            number, text = first
            if self.is_no_row(text):
                continue
            cells, following = self.split(text), list[Line]()
            while cells is None and (line := next_line()):
                following.append(line)
                if self.starts_row(line[1], text):
                    break
                if self.header.dialect.quote in line[1]:
                    cells = self.split(text + "".join(more for _, more in following))
            if cells is None or (following and not (isinstance(cells, list) and self.fits(cells))):
                unread.extendleft(reversed(following))
                cells = "has a quote that is not closed, or is cut short"
            yield number, cells

    def split(self, text: str) -> list[str] | str | None:
        """The cells, or what is wrong with them, or None if the text ends within quotes."""
        try:
            return self.header.dialect.split(text.rstrip(" \n"))
        except csv.Error as error:
            return None if "unexpected end of data" in str(error) else f"has a stray quote or cannot be read ({error})"

    def starts_row(self, line: str, open_line: str) -> bool:
        """Whether this line is a row of its own, and not the rest of a cell whose quote `open_line` left open."""
        if not self.header.is_row(line):
            return False
        if self.header.is_row(open_line):
            return True
        # A line that ends a cell has that cell's closing quote, and so an odd number of them.
        cells = self.split(line) if line.count(self.header.dialect.quote) % 2 == 0 else None
        return isinstance(cells, list) and self.fits(cells) and bool(POINT.search(cells[self.positions["tweak"]]))

    def fits(self, cells: list[str]) -> bool:
        width = len(self.header.names)
        return (
            len(cells) >= width and not any(cell.strip() for cell in cells[width:]) and not self.has_overflowed(cells)
        )

    def is_no_row(self, line: str) -> bool:
        """Blank lines and comments are none. Nor is the header of an appended export, which takes over."""
        is_comment = self.header.is_comment(line)
        if "outputs" in line.lower():
            header = Header.of(line, self.header.dialect.escape)
            if (header.is_complete() and not line.startswith("# ")) if is_comment else header.known_names() > 2:
                self.use(header)
                return True
        return is_comment or not line.strip()

    def has_overflowed(self, cells: list[str]) -> bool:
        """Whether an output stands in a column without a name, or has pushed empty cells past the last column."""
        names = self.header.names
        suspects = (cells[at] for at in self.overflow if len(cells) > len(names) or not names[at].strip())
        return any(re.search(HAS_OUTPUT, cell) for cell in suspects)

    def row(self, number: int, cells: list[str] | str) -> dict[str, str | None]:
        if isinstance(cells, str):
            return {"problem": f"line {number} {cells}"}
        width = len(self.header.names)
        if not self.fits(cells):
            cause = "it is cut short" if len(cells) < width else "a list that holds the delimiter needs quotes"
            named = width if len(cells) != width else sum(bool(name.strip()) for name in self.header.names)
            counts = f"{len(cells)} for {named} columns"
            return {"problem": f"line {number} has more or fewer cells than the header ({counts}); perhaps {cause}"}
        return {role: cells[position] or None for role, position in self.positions.items()}


def _read_copy(file: TextFile, skipped: int, header: Header, scratch: Scratch) -> Source:
    copy, rows, count = scratch() / "rows.jsonl", _Rows(header), 0
    with copy.open("w", encoding="utf-8") as output:
        for number, cells in rows.records(islice(file.lines(), skipped + 1, None)):
            print(json.dumps(rows.row(number, cells)), file=output)
            count += 1
    columns = ", ".join(f"{name}: 'VARCHAR'" for name in [*COLUMNS, "problem"])
    options = f"format = 'newline_delimited', maximum_object_size = {LONGEST_LINE}, hive_partitioning = false"
    has_height = "height" in rows.positions or "height" in find_columns(header.names)
    return Source(
        f"FROM read_json({file_literal(copy)}, columns = {{{columns}}}, {options})", count, has_height, format="csv"
    )


def _reader(file: TextFile, dialect: Dialect, cells: list[str], options: str = "") -> str:
    return f"""read_csv({file.arguments()}, auto_detect = false, header = true, strict_mode = true, comment = '',
        delim = {literal(dialect.delimiter)}, quote = {literal(dialect.quote)},
        escape = {literal(dialect.escape or dialect.quote)}, columns = {dict.fromkeys(cells, "VARCHAR")}{options})"""


def _has_wider_line(connection: duckdb.DuckDBPyConnection, file: TextFile, dialect: Dialect, cells: list[str]) -> bool:
    """DuckDB drops empty cells after the last column, even in strict mode."""
    reader = _reader(file, dialect, [*cells, "extra"], ", null_padding = true, nullstr = '\x01'")
    return bool(connection.execute(f"SELECT 1 FROM {reader} WHERE extra IS NOT NULL LIMIT 1").fetchall())


def _read_directly(connection: duckdb.DuckDBPyConnection, file: TextFile, header: Header) -> Source | None:
    """None if some line may not fit the header, be a header or a comment, or have been swallowed by a stray quote."""
    positions = find_columns(header.names)
    cells = [f"cell{position}" for position in range(len(header.names))]
    reader = _reader(file, header.dialect, cells)
    has_output = {at: f"regexp_matches({cells[at]}, {literal(HAS_OUTPUT)})" for at in header.overflow()}
    doubts = [f"contains({cell}, chr(10)) OR contains({cell}, chr(13))" for cell in cells]
    doubts += [
        f"lower(trim({cell}[:20])) IN {tuple(NAMES)}" for cell in (cells[positions[r]] for r in ("txid", "tweak"))
    ]
    doubts += ["starts_with(cell0, '#')", *(test for at, test in has_output.items() if not header.names[at].strip())]
    try:
        ((rows, has_doubt, may_overflow),) = connection.execute(
            f"""SELECT count(*), bool_or({" OR ".join(doubts)}), bool_or({" OR ".join(has_output.values()) or "false"})
            FROM {reader}"""
        ).fetchall()
        has_doubt = has_doubt or (may_overflow and _has_wider_line(connection, file, header.dialect, cells))
    except (duckdb.InvalidInputException, duckdb.IOException, duckdb.NotImplementedException):
        return None
    columns = [f"{cells[positions[role]] if role in positions else 'NULL'} AS {role}" for role in COLUMNS]
    sql = f"SELECT {', '.join(columns)}, NULL::VARCHAR AS problem FROM {reader}"
    return None if has_doubt else Source(sql, rows, "height" in positions, format="csv")


def read(connection: duckdb.DuckDBPyConnection, file: TextFile, scratch: Scratch) -> Source:
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    # pandas writes "" for a table without columns.
    if all(NO_CELLS.fullmatch(line) or (line.startswith("#") and not POINT.search(line)) for _, line in file.lines()):
        return EMPTY
    skipped, header = _first_header(file.head)
    direct = None if skipped else _read_directly(connection, file, header)
    return direct or _read_copy(file, skipped, header, scratch)
