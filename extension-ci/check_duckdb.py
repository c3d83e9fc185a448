"""Measures a DuckDB release's private layout, and prints its row for VERIFIED in src/duck/private.rs.

It also checks the offsets that the same file takes to be alike in every release. It needs Linux x86-64 and `cc`.
A release that has moved them fails an assertion here, or crashes this process.
"""

import argparse
import ctypes
import platform
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterable
from ctypes import CFUNCTYPE, byref, c_bool, c_char_p, c_uint8, c_void_p
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
BIGINT = 5
# An extension whose entry point calls back into Python, since only an extension is shown the API table.
STUB = "_Bool (*hook)(void *, void *); _Bool probe_init_c_api(void *info, void *access) { return hook(info, access); }"


def word(address: int) -> int:
    return ctypes.c_uint64.from_address(address).value


def byte(address: int) -> int:
    return c_uint8.from_address(address).value


def only(what: str, candidates: Iterable[T]) -> T:
    found = list(candidates)
    assert len(found) == 1, f"{what}: expected one candidate, found {found}"
    return found[0]


def class_of(instance: int) -> bytes:
    return ctypes.string_at(word(word(word(instance) - 8) + 8))


class DuckDB:
    def __init__(self, library: Path) -> None:
        self.library = ctypes.CDLL(str(library))
        config, database, connection = c_void_p(), c_void_p(), c_void_p()
        self.call("create_config", byref(config))
        self.call("set_config", config, b"allow_unsigned_extensions", b"true")
        self.call("open_ext", None, byref(database), config, None)
        self.call("connect", database, byref(connection))
        assert connection.value, "could not open a database"
        self.connection = connection.value
        self.context = word(self.connection)

    def call(self, name: str, *arguments: object) -> int:
        function = self.library[f"duckdb_{name}"]
        function.restype = c_void_p
        return function(*(c_void_p(it) if isinstance(it, int) else it for it in arguments)) or 0

    def query(self, sql: str) -> None:
        assert self.call("query", self.connection, sql.encode(), None) & 0xFF == 0, f"failed: {sql}"

    def threads(self) -> int:
        instance, offsets = word(self.context + 16), list(range(0, 2048, 8))
        for count in (5, 11, 1):
            self.query(f"SET threads = {count}")
            offsets = [offset for offset in offsets if word(instance + offset) == count]
        return only("the threads setting", offsets)

    def check_interrupt(self) -> None:
        before = byte(self.context + 32)
        self.call("interrupt", self.connection)
        assert (before, byte(self.context + 32)) == (0, 1), "the interrupt state has moved"

    def boxed(self) -> bool:
        bigint = self.call("create_logical_type", BIGINT)
        boxed = byte(bigint) != 14
        assert not boxed or byte(word(bigint) + 9) == 14, "a type's id has moved"
        vector = self.call("create_vector", bigint, 2048)
        flat = byte(word(vector + 8) + 24 if boxed else vector)
        self.call("slice_vector", vector, self.call("create_selection_vector", 1), 1)
        assert (flat, byte(word(vector + 8) + 24 if boxed else vector)) == (0, 3), "a vector's type has moved"
        return boxed

    def copy_sel(self, folder: Path) -> int:
        stub = folder / "probe.duckdb_extension"
        subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-o", stub, "-"], input=STUB, text=True, check=True)
        fields = ["", "", "", "C_STRUCT", "v0", "v1.2.0", "linux_amd64", "4"]
        stub.write_bytes(stub.read_bytes() + b"".join(it.encode().ljust(32, b"\0") for it in fields) + bytes(256))
        names = ["create_selection_vector", "destroy_selection_vector", "selection_vector_get_data_ptr"]
        wanted = [ctypes.cast(self.library[f"duckdb_{it}"], c_void_p).value for it in [*names, "vector_copy_sel"]]
        slots: list[int] = []

        def entry(info: int, access: int) -> bool:
            table = CFUNCTYPE(c_void_p, c_void_p, c_char_p)(word(access + 16))(info, b"v1.2.0")
            rows = (slot for slot in range(3, 1000) if [word(table + 8 * (slot + i)) for i in range(-3, 1)] == wanted)
            slots.append(next(rows))
            return True

        hook = CFUNCTYPE(c_bool, c_void_p, c_void_p)(entry)
        c_void_p.in_dll(ctypes.CDLL(str(stub)), "hook").value = ctypes.cast(hook, c_void_p).value
        self.query(f"LOAD '{stub}'")
        return only("duckdb_vector_copy_sel", slots)

    def in_out(self) -> tuple[int, tuple[int, int]]:
        """Runs an in-out function over three correlated columns. Returns `callbacks` and `operator`."""
        function, bigint = self.call("create_table_function"), self.call("create_logical_type", BIGINT)
        # Four of the callbacks are DuckDB's adapters, which no data pointer is near.
        code = ctypes.cast(self.library.duckdb_create_table_function, c_void_p).value or 0
        pattern = [1, 0, 0, 1, 1, 1, 0, 0]

        def holds_callbacks(offset: int) -> bool:
            words = [word(function + offset + 8 * index) for index in range(8)]
            return all(
                abs(it - code) < 1 << 24 if is_set else it == 0 for it, is_set in zip(words, pattern, strict=True)
            )

        callbacks = next(filter(holds_callbacks, range(0, 400, 8)))
        fields: set[tuple[int, int]] = set()

        def run(execution: int, data: int, _input: int, _output: int) -> int:
            assert word(execution) == self.context, "the client has moved in an ExecutionContext"
            assert word(word(data + 16) + 8) == 0xC0FFEE, "the init data has moved"
            pipeline = word(execution + 16)
            operators = [word(at) for at in range(word(pipeline + 40), word(pipeline + 48), 8)]
            operator = only("the operator", (it for it in operators if b"PhysicalTableInOutFunction" in class_of(it)))
            before = [word(pipeline + 32), *operators][operators.index(operator)]
            assert word(word(operator + 16) + 8) == before, "an operator's children have moved"
            # Padding can hold a stale copy of the pointer, but not one that the three columns' vector follows.
            for at in (at for at in range(0, 1024, 8) if word(operator + at) == word(data)):
                sizes = {to: word(operator + to + 8) - word(operator + to) for to in range(at + 8, at + 128, 8)}
                fields.update((at, to) for to, size in sizes.items() if size == 24)
            return 0

        callback = CFUNCTYPE(None, c_void_p)
        bind = callback(lambda info: self.call("bind_add_result_column", info, b"i", bigint))
        init = callback(lambda info: self.call("init_set_init_data", info, 0xC0FFEE, None))
        body = CFUNCTYPE(c_uint8, *[c_void_p] * 4)(run)
        self.call("table_function_set_name", function, b"probe")
        self.call("table_function_add_parameter", function, bigint)
        for name, value in [("bind", bind), ("init", init), ("function", body)]:
            self.call(f"table_function_set_{name}", function, value)
        (c_void_p * 2).from_address(function + callbacks + 40)[:] = [None, ctypes.cast(body, c_void_p).value]
        self.call("register_table_function", self.connection, function)
        self.query("FROM (SELECT range x, range + 1 y, range * 2 z FROM range(3)), probe(x + y + z)")
        return callbacks, only("bind_data and projected_input", fields)


def find_library(release: str, folder: Path) -> Path:
    if release.endswith(".jar"):
        return Path(zipfile.ZipFile(release).extract("libduckdb_java.so_linux_amd64", folder))
    if Path(release).is_file():
        return Path(release).resolve()
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--target", folder, f"duckdb=={release}"], check=True)
    return next(folder.glob("_duckdb*.so"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", help="a version on PyPI, a JDBC jar, or a shared library that holds DuckDB")
    release = parser.parse_args().release
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        parser.error("this needs Linux x86-64")
    with tempfile.TemporaryDirectory() as folder:
        duck = DuckDB(find_library(release, Path(folder)))
        version = ctypes.string_at(duck.call("library_version")).decode()
        threads, boxed, copy_sel = duck.threads(), str(duck.boxed()).lower(), duck.copy_sel(Path(folder))
        callbacks, operator = duck.in_out()
        duck.check_interrupt()
    offsets = f"callbacks: {callbacks}, threads: {threads}, copy_sel: {copy_sel}, operator: {operator}"
    print(f'Layout {{ version: "{version}", {offsets}, boxed: {boxed} }},')
    print("Add the row, add the release to extension-ci/duckdb-versions.txt, and run `make test`.", file=sys.stderr)


if __name__ == "__main__":
    main()
