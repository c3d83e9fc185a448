"""Runs sqllogictest files in the DuckDB that Python imports: python sqllogic.py BACKEND FILE...

It takes this much of DuckDB's dialect:

    statement ok | statement error     an error's words follow `----`, as text or as <REGEX>:pattern
    query TYPES [rowsort]              one letter a column; rows follow `----`, their values split by tabs
    loop NAME FROM TO | foreach NAME WORD... | endloop
    include FILE                       relative to the including file
    require ufsecp | require vectors
    onlyif NAME | skipif NAME          before a record; NAME is cpu, gpu, or a DuckDB version

`${NAME}` is a loop's variable, `${BACKEND}`, `${VECTORS}` or `${TEMP}`. Values print as true, false, NULL, (empty),
[a, b] and, for a BLOB, lower-case hex. Each file gets a new database, and the settings that the process began with.
"""

import json
import re
import sys
import tempfile
from collections import Counter
from pathlib import Path

import duckdb

from support import VECTORS, connect


class SkippedError(Exception):
    pass


def show(value):
    if value is None:
        return "NULL"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(show, value))}]"
    return (value.hex() if isinstance(value, bytes) else str(value)) or "(empty)"


def records(path):
    """Yields (place, lines). A record with SQL runs to the next blank line, and any other is one line."""
    lines = enumerate(path.read_text().splitlines(), 1)
    for number, line in lines:
        if line.startswith("include "):
            yield from records(path.parent / line.split()[1])
        elif line.strip() and not line.startswith("#"):
            record = [line]
            while line.startswith(("statement", "query")) and (following := next(lines, (0, ""))[1]).strip():
                record.append(following)
            yield f"{path.name}:{number}", record


def loop_body(remaining):
    body, depth = [], 1
    for record in remaining:
        depth += {"loop": 1, "foreach": 1, "endloop": -1}.get(record[1][0].split()[0], 0)
        if depth == 0:
            return body
        body.append(record)
    raise SyntaxError("a loop has no endloop")


def expand(remaining, variables):
    """Unrolls loops, fills in variables, and drops the records that a condition rules out."""
    for place, lines in remaining:
        lines = [re.sub(r"\$\{(\w+)\}", lambda match: str(variables[match[1]]), line) for line in lines]
        word, *rest = lines[0].split()
        if word in ("loop", "foreach"):
            body = loop_body(remaining)
            for value in range(int(rest[1]), int(rest[2])) if word == "loop" else rest[1:]:
                for inner, record in expand(iter(body), {**variables, rest[0]: value}):
                    yield f"{inner} ({rest[0]} = {value})", record
        elif word in ("onlyif", "skipif"):
            if (rest[0] in (variables["BACKEND"], duckdb.__version__)) == (word == "skipif"):
                next(remaining)
        else:
            yield place, lines


def check(con, lines):
    """Returns what is wrong, if anything is."""
    split = lines.index("----") if "----" in lines else len(lines)
    head, sql, expected = lines[0].split(), "\n".join(lines[1:split]), lines[split + 1 :]
    if head[0] == "require" and head[1] in ("ufsecp", "vectors"):
        if head[1] == "vectors" and not VECTORS.exists():
            raise SkippedError
        return None
    if head[0] != "query" and head != ["statement", "ok"] and (head != ["statement", "error"] or not expected):
        return "unknown record, or an error without its words"
    try:
        rows = con.execute(sql).fetchall()
    except duckdb.Error as error:
        words = "\n".join(expected)
        pattern = words.removeprefix("<REGEX>:") if words.startswith("<REGEX>:") else f".*{re.escape(words)}.*"
        # DuckDB echoes the query after some errors, and words found there would prove nothing.
        message = str(error).split("\n\nLINE ")[0]
        is_fatal = isinstance(error, duckdb.InternalException | duckdb.FatalException)
        return None if head[1] == "error" and not is_fatal and re.fullmatch(pattern, message, re.S) else str(error)
    if head[0] == "statement":
        return "it succeeded" if head[1] == "error" else None
    if len(con.description) != len(head[1]):
        return f"it has {len(con.description)} columns"
    got = ["\t".join(map(show, row)) for row in rows]
    if "rowsort" in head:
        got, expected = sorted(got), sorted(expected)
    return None if got == expected else "it gave\n" + "\n".join(got[:20])


def run_file(path, backend, counts):
    """Returns the first failure, if there is one."""
    with tempfile.TemporaryDirectory() as temp, connect() as keeper, connect(threads=4) as con:
        keeper.execute("SELECT ufsecp_set('backend', ?)", [backend]).fetchall()
        settings = keeper.execute("SELECT name, value FROM ufsecp_settings()").fetchall()
        try:
            for place, lines in expand(records(path), {"BACKEND": backend, "VECTORS": VECTORS, "TEMP": temp}):
                if wrong := check(con, lines):
                    return "\n".join([place, *lines, wrong])
                counts["records"] += 1
        finally:
            for setting in settings:
                keeper.execute("SELECT ufsecp_set(?, ?)", setting).fetchall()
    counts["files"] += 1
    return None


def main(backend, *files):
    counts, failures, skipped = Counter(), [], []
    for file in files:
        try:
            failures += filter(None, [run_file(Path(file), backend, counts)])
        except SkippedError:
            skipped.append(file)
    if backend == "gpu":
        # A fault is redone on the CPU, so right answers alone do not show that the device gave them.
        sql = "SELECT sum(rows_processed), sum(faults) FROM gpu_info()"
        counts["device rows"], faults = connect().execute(sql).fetchone()
        failures += [f"the device had {faults} faults"] if faults else []
    print(*failures, sep="\n\n", file=sys.stderr)
    print(json.dumps({"version": duckdb.__version__, "counts": counts, "failures": failures, "skipped": skipped}))
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
