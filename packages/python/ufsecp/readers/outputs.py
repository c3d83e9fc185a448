"""The outputs column, from the forms that exports write lists in. Every element keeps its position.

A file has one form, which its first rows show. A later row in another form is invalid, not misread.
"""

import math
import re
from collections import Counter
from collections.abc import Callable

from duckdb import DuckDBPyConnection

from ufsecp.files import InputError
from ufsecp.readers.cells import NULL_WORD, POSTGRES_BYTES, PYTHON_BYTES, from_postgres, from_python, is_null, matches
from ufsecp.readers.scripts import blank_lookalikes
from ufsecp.readers.source import Source, literal, row_has

SAMPLE_ROWS = 2048
PUNCTUATION = r"""[\[\]{}()"']"""
SEPARATOR = r"\s*[,;|]\s*|\s+"
# Five groups of digits or more, as nearly every prefix has.
THOUSANDS = r"(^|\W)\d{1,3}([, '._\xa0]\d{2,3}){3,}[, '._\xa0]\d{3}($|\W)"
# A prefix of 18 or 20 digits and no sign could also be a script in hex.
NEVER_HEX = r"(-\d{17,20}|(^|[^\w\\])(\d{17}|\d{19}))($|\W)"
# A script, a key or an address. No 64-bit number is so long.
LONG_WORD = r"[0-9A-Za-z]{22,}"
POSTGRES_LIST = rf"({PUNCTUATION}|[\s,;|]|NULL|\\+x([0-9a-fA-F]{{2}})*(?![\\\w]))*"
UNREADABLE = row_has("an output that cannot be read")

Form = Callable[[Source, bool], Source]
"""Converts `outputs`, which is a list of text if the second argument is true, and else text."""


def _each(expression: str) -> str:
    return f"[{expression} FOR e IN outputs] AS outputs"


def _search(text: str, pattern: str) -> str:
    return f"regexp_matches({text}, {literal(pattern)})"


def _elements(source: Source, is_list: bool) -> Source:
    """Splits [a, b], ["a", "b"], {a,b}, ['a' 'b'], a b, a;b or a|b. The list's text stays in `given`."""
    if is_list:
        source = source.keep("array_to_string(outputs, ';')")
    else:
        unquoted = f"""regexp_replace(replace(replace(given, '""', 'null'), '''''', 'null'),
                                      {literal(PUNCTUATION)}, ' ', 'g')"""
        is_open = matches("given", r"(?s)\s*[\[{(](.*[^\]})\s])?\s*")
        source = (
            source.keep("outputs")
            .flag(is_open, row_has("a list of outputs that is cut short"))
            .step(f"trim({unquoted}) AS outputs")
            .step(f"CASE WHEN NOT {is_null('outputs')} THEN outputs END AS outputs")
            .step(f"regexp_split_to_array(outputs, {literal(SEPARATOR)}) AS outputs")
        )
    return source.step(_each(f"CASE WHEN NOT {is_null('e')} THEN e END"))


def _convert_each(source: Source, expression: str, problem: str = UNREADABLE) -> Source:
    """An element for which the expression is NULL is the row's problem."""
    converted = source.keep("list_count(outputs)").step(_each(expression))
    return converted.flag("list_count(outputs) < given AND tweak IS NOT NULL", problem)


def _hex(source: Source, is_list: bool) -> Source:
    """Also addresses, which the scan reads, and Postgres's bytea."""
    source = _elements(source, is_list)
    is_decimal = _search("given", f"{NEVER_HEX}|{THOUSANDS}")
    is_postgres = rf"starts_with(e, '\') AND {matches('e', POSTGRES_BYTES)}"
    source = source.flag(is_decimal, row_has("decimal outputs, in a file whose first outputs are hex"))
    return source.step(_each(f"CASE WHEN {is_postgres} THEN {from_postgres('e')} ELSE e END"))


def _decimal(source: Source, is_list: bool) -> Source:
    """Signed or unsigned. A cast alone would also take 1.2e18 and 0x10."""
    has_thousands = _search("given", THOUSANDS)
    if source.format == "json":
        has_thousands += """ AND (contains(given, '"') OR NOT starts_with(given, '['))"""
    source = _elements(source, is_list).flag(has_thousands, row_has("outputs with thousands separators such as commas"))
    source = source.flag(matches("given", r"(?s)\s*\[\s*\[.*"), row_has("outputs that are lists of numbers"))
    number = "coalesce(try_cast(e AS BIGINT), (try_cast(e AS UBIGINT)::HUGEINT - 18446744073709551616)::BIGINT)"
    is_integer = matches("e", r"\s*[-+]?\d+\s*")
    problem = row_has("an output that is not a 64-bit whole number; a spreadsheet may have rounded it")
    return _convert_each(source, f"CASE WHEN {is_integer} THEN {number} END", problem)


def _base64(source: Source, is_list: bool) -> Source:
    """As BigQuery and Spark write bytes."""
    return _convert_each(_elements(source, is_list), "try(from_base64(e))")


def _python(source: Source, is_list: bool) -> Source:
    """As pandas writes bytes to CSV."""
    if not is_list:
        element = literal(f"{PYTHON_BYTES}|None")
        rest = f"regexp_replace(outputs, {element}, '', 'g')"
        is_whole = matches(rest, r"(bytearray\(\))?|\[([\s,]|bytearray\(\))*\]")
        source = source.flag(f"NOT {is_whole}", UNREADABLE)
        source = source.step(f"[nullif(e, 'None') FOR e IN regexp_extract_all(outputs, {element})] AS outputs")
    return _convert_each(source, from_python("e"))


def _escaped(source: Source, is_list: bool) -> Source:
    """As DuckDB writes a BLOB: printable bytes as themselves, commas and brackets too, and others as \\xAB."""
    if not is_list:
        source = source.keep("outputs").step("try_cast(given AS VARCHAR[]) AS outputs")
        source = source.flag("outputs IS NULL AND given IS NOT NULL", row_has("outputs that are cut short, or no list"))
    return _convert_each(source, "try_cast(e AS BLOB)")


def _form_of(cell: str, is_json: bool, has_long_words: bool) -> Form | None:
    """None if the cell is empty, or only has digits that could be decimal or hex.

    Where the file has words that are too long for numbers, any even count of digits may be a script.
    """
    if re.match(r"""[\[\s]*(None[,\s]+)*(bytearray\()?b['"]""", cell):
        return _python
    if "\\x" in cell:
        return _hex if re.fullmatch(POSTGRES_LIST, cell) else _escaped
    words = _words(cell)
    if any(re.fullmatch(r"[A-Za-z0-9+/]{4,}==?", word) for word in words):
        return _base64
    if has_long_words:
        words = [word for word in words if not re.fullmatch(r"\d{18}|\d{20}", word)]
    if re.search(THOUSANDS, cell) or any(re.fullmatch(r"-\d+|\d{17,20}|-?\d+\.\d+([eE]\+?\d+)?", w) for w in words):
        return _decimal
    if not all(re.fullmatch(r"\d{1,16}", word) for word in words):
        return _hex
    return _decimal if words and is_json and cell.startswith("[") and '"' not in cell else None


def _words(cell: str) -> list[str]:
    return [word for word in re.sub(f"{PUNCTUATION}|[,;|]", " ", cell).split() if not re.fullmatch(NULL_WORD, word)]


def _from_text(connection: DuckDBPyConnection, source: Source, is_list: bool) -> Source:
    text = "array_to_string(outputs, ';')" if is_list else "outputs"
    has_outputs = "tweak IS NOT NULL AND cell NOT IN ('', '[]', '{}')"
    query = f"SELECT {text} AS cell FROM ({source.sql}) WHERE {has_outputs} LIMIT 200"
    sample = [cell for (cell,) in connection.execute(query).fetchall()]
    has_long_words = any(re.search(LONG_WORD, cell) for cell in sample)
    votes = Counter(form for cell in sample if (form := _form_of(cell, source.format == "json", has_long_words)))
    if not votes and (digits := [word for cell in sample for word in _words(cell)]):
        raise InputError(f"outputs such as {digits[0]} could be decimal or hex; write hex with 0x in front")
    form = max(votes, key=lambda form: (votes[form], form is not _hex), default=_hex)
    if form is _escaped and not is_list and 2 * sum(cell.startswith("[") for cell in sample) < len(sample):
        source, is_list = source.step("[outputs] AS outputs"), True
    source = form(source, is_list)
    if form is not _decimal:
        return blank_lookalikes(connection, source, is_text=form is _hex)
    has_bare_numbers = source.format == "csv" and not all(cell.lstrip().startswith(("[", "{")) for cell in sample)
    return _flag_rounded(connection, source, has_bare_numbers)


def _is_no_accident(count: int, rounded: int, chance: float) -> bool:
    """Whether so many round numbers would come up in under one file in 100,000."""
    return rounded > 0 and math.log(math.comb(count, rounded)) + rounded * math.log(chance) < math.log(1e-5)


def _flag_rounded(connection: DuckDBPyConnection, source: Source, may_be_from_spreadsheet: bool = False) -> Source:
    """Prefixes are random, so their last digits show rounding. A spreadsheet only rounds one that has a cell alone.

    One prefix in several thousand looks rounded by chance. So a single one counts only in a file that a spreadsheet
    could have saved, where rounding is by far the likelier cause.
    """
    query = f"SELECT list_count(outputs) = 1, unnest(outputs) FROM (FROM ({source.sql}) LIMIT {SAMPLE_ROWS})"
    sample = connection.execute(f"FROM ({query}) t(alone, e) WHERE abs(e::HUGEINT) >= 1e17 LIMIT {SAMPLE_ROWS}")
    long = sample.fetchall()
    for numbers in ([e for _, e in long], [e for alone, e in long if alone]):
        rounded = sum(e % 10 ** (len(str(abs(e))) - 15) == 0 for e in numbers)
        if (may_be_from_spreadsheet and 0 < rounded == len(numbers)) or _is_no_accident(len(numbers), rounded, 2e-4):
            return _flag_multiples(source, [1000], "to 15 digits, as a spreadsheet does")
    longest = [e for _, e in long if abs(e) >= 10**18]
    if _is_no_accident(len(longest), sum(e % 100 == 0 or e % 128 == 0 for e in longest), 0.018):
        return _flag_multiples(source, [10, 16], "to floating point, as JavaScript and pandas do")
    return source


def _flag_multiples(source: Source, steps: list[int], how: str) -> Source:
    is_round = " OR ".join(f"e % {step} = 0" for step in steps)
    condition = f"len([e FOR e IN outputs IF abs(e::HUGEINT) >= 1e17 AND ({is_round})]) > 0"
    return source.flag(condition, row_has(f"outputs that were rounded {how}; export them again, best as hex"))


def convert(connection: DuckDBPyConnection, source: Source) -> Source:
    """The outputs become a list of BIGINT, of BLOB or of hex text."""
    element, brackets, rest = source.types["outputs"].partition("[")
    if "[" in rest or element.startswith(("STRUCT", "MAP", "UNION")):
        raise InputError(f"outputs must be a list of bytes, text or integers, not {source.types['outputs']}")
    if element in ("VARCHAR", "JSON"):
        as_text = source.step(f"outputs::VARCHAR{'[]' if brackets else ''} AS outputs")
        return _from_text(connection, as_text, is_list=bool(brackets))
    as_list = "outputs" if brackets else "(CASE WHEN outputs IS NOT NULL THEN [outputs] END)"
    if element == "BLOB":
        return blank_lookalikes(connection, source.step(f"{as_list}::BLOB[] AS outputs"), is_text=False)
    if element in ("DOUBLE", "FLOAT"):
        problem = row_has("outputs that were rounded to floating point")
        return source.flag(f"list_count({as_list}) > 0", problem).step("NULL::BIGINT[] AS outputs")
    if element == "BIGINT":
        return _flag_rounded(connection, source.step(f"{as_list}::BIGINT[] AS outputs"))
    as_digits = source.step(rf"[regexp_replace(e::VARCHAR, '\.0+$', '') FOR e IN {as_list}] AS outputs")
    return _flag_rounded(connection, _decimal(as_digits, True))
