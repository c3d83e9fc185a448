"""Puts the three scans into random plans, and compares each with a plain join on the heights that are paid."""

import random
from pathlib import Path

import duckdb

from support import connect
from wallets import Wallet, create_table

ROWS = 20_000
PAID = sorted({0, ROWS - 1, *range(0, ROWS, 397), *range(4090, 4102)})
COLUMNS = "txid, height, tweak_key, outputs"
SCANS = [
    "ufsecp_scan(({}), getvariable('raw_scan'), getvariable('raw_spend'), [])",
    "sp_scan(({}), getvariable('scan'), getvariable('spend'))",
    "sp_scan_wallets(({}), [{{name: 'a', scan_key: getvariable('scan'), spend_key: getvariable('spend')}}])",
]
# DuckDB 1.4 moves a join's filter below a LIMIT, and then its own answers are wrong.
NO_PUSHDOWN = "SET disabled_optimizers = 'join_filter_pushdown'"


def prepare(folder: Path) -> duckdb.DuckDBPyConnection:
    """Small row groups give every thread some input. Most tweaks are NULL, which keeps it quick."""
    con, wallet = connect(), Wallet()
    create_table(con, ROWS, [(height, wallet) for height in PAID], distinct=16)
    con.execute(f"ATTACH '{folder / 'rows.db'}' AS stored (ROW_GROUP_SIZE 2048)")
    con.execute("CREATE TABLE paid AS SELECT unnest(?) AS height", [PAID])
    con.execute(
        """CREATE TABLE stored.txs AS FROM tweak
        SELECT * REPLACE (CASE WHEN height IN (FROM paid) OR height % 211 = 1 THEN tweak_key END AS tweak_key)
        ORDER BY height"""
    )
    keys = [wallet.scan_key, wallet.spend_key, *wallet.raw_keys()[:2]]
    for name, key in zip(["scan", "spend", "raw_scan", "raw_spend"], keys, strict=True):
        con.execute(f"SET VARIABLE {name} = unhex('{key.hex()}')")
    return con


def leaf(rng: random.Random) -> str:
    low, count = rng.randrange(ROWS), rng.choice([0, 1, 7, 2048, 2049, 9000])
    one_paid = "(SELECT {} FROM stored.txs WHERE height = 0)"
    return rng.choice(
        [
            "FROM stored.txs",
            f"FROM stored.txs WHERE height >= {low}",
            f"FROM stored.txs WHERE height % {rng.randrange(2, 9)} = 0",
            "FROM stored.txs WHERE height % 2 = 3",
            f"FROM stored.txs LIMIT {count}",
            f"FROM stored.txs WHERE height % 3 <> 1 LIMIT {count} OFFSET {low // 2}",
            f"""SELECT 'a'::BLOB AS txid, 0 AS height, {one_paid.format("tweak_key")} AS tweak_key,
                {one_paid.format("outputs")} AS outputs FROM range(5000) WHERE range % 400 = 0 LIMIT {count}""",
        ]
    )


def subquery(rng: random.Random, depth: int) -> str:
    """Rows of the four columns. Which rows they are does not depend on the order of execution."""
    if depth == 0:
        return leaf(rng)
    rows, other = f"({subquery(rng, depth - 1)})", f"({subquery(rng, rng.randrange(depth))})"
    keys = f"range(0, {rng.choice([0, 5000, 2 * ROWS])}, {rng.randrange(1, 5)})"
    name, side = f"c{rng.randrange(10**9)}", rng.choice(["INNER", "LEFT", "RIGHT", "FULL"])
    return rng.choice(
        [
            f"{rows} UNION ALL {other}",
            f"{rows} UNION ALL {other} UNION ALL {rows}",
            f"{rows} {rng.choice(['UNION', 'EXCEPT', 'INTERSECT'])} {other}",
            f"SELECT {COLUMNS} FROM {rows} {side} JOIN {keys} ON range = height",
            f"SELECT {COLUMNS} FROM {keys} {side} JOIN {rows} ON range = height",
            f"SELECT {COLUMNS} FROM {rows} {side} JOIN range(0, 900, 400) ON height < range",
            f"SELECT {COLUMNS} FROM {rows} {rng.choice(['SEMI', 'ANTI'])} JOIN {keys} ON range = height",
            f"SELECT {COLUMNS} FROM {rows}, range(2)",
            f"SELECT {COLUMNS} FROM {rows}, unnest(outputs)",
            f"FROM {rows} ORDER BY height LIMIT {rng.choice([3, 3000])}",
            f"FROM {rows} LIMIT 1000000000",
            f"FROM {rows} QUALIFY dense_rank() OVER (PARTITION BY height % 3 ORDER BY height) % 2 = 1",
            f"""WITH {name} AS {rng.choice(["", "NOT"])} MATERIALIZED {rows}
                FROM {name} UNION ALL FROM {name} WHERE height % 2 = 0""",
        ]
    )


def query(rng: random.Random, depth: int) -> tuple[str, str]:
    """Two queries for the same heights: with scans, and with joins in their place."""
    if depth == 0:
        rows = subquery(rng, rng.randrange(3))
        # A join that directly follows a LIMIT loses rows on DuckDB 1.5.0.
        stored = f"(WITH input AS MATERIALIZED ({rows}) FROM input)"
        sources = rng.choice(SCANS).format(rows), f"{stored} JOIN paid USING (height)"
        return f"SELECT height FROM {sources[0]}", f"SELECT height FROM {sources[1]}"
    name = f"c{rng.randrange(10**9)}"
    shape = rng.choice(
        [
            "({0}) UNION ALL ({1})",
            "({0}) EXCEPT ALL ({1})",
            "SELECT height FROM ({0}) FULL JOIN (SELECT DISTINCT height FROM ({1})) USING (height)",
            "SELECT height FROM paid p WHERE EXISTS (FROM ({0}) s WHERE s.height = p.height)",
            "FROM ({0}) ORDER BY height DESC LIMIT 9",
            "SELECT count(*) AS height FROM (FROM ({0}) LIMIT 5)",
            "SELECT height + count(*) AS height FROM ({0}) GROUP BY height",
            "SELECT height + rank() OVER (ORDER BY height) AS height FROM ({0})",
            "SELECT row_number() OVER () AS height FROM ({0})",
            f"WITH {name} AS MATERIALIZED ({{0}}) FROM {name} UNION ALL FROM {name}",
            f"""WITH RECURSIVE {name}(height) AS (SELECT 0::BIGINT UNION ALL
                SELECT step.height + found FROM {name} step, (SELECT count(*) + 1 AS found FROM ({{0}}))
                WHERE step.height <= found) FROM {name}""",
        ]
    )
    first, second = query(rng, depth - 1), query(rng, 0)
    return shape.format(first[0], second[0]), shape.format(first[1], second[1])


def through_sink(con: duckdb.DuckDBPyConnection, rng: random.Random, sql: str, folder: Path) -> list[tuple[int]]:
    file = folder / "result.parquet"
    statements = rng.choice(
        [
            sql,
            f"CREATE OR REPLACE TABLE result AS {sql}; FROM result",
            f"CREATE OR REPLACE TABLE stored.hits (height BIGINT); INSERT INTO stored.hits {sql}; FROM stored.hits",
            f"COPY ({sql}) TO '{file}'; FROM '{file}'",
            f"PREPARE plan AS {sql}; EXECUTE plan; EXECUTE plan",
        ]
    )
    return con.execute(statements).fetchall()


def compare(seeds: range, folder: str) -> int:
    """Returns how many of the plans gave rows."""
    con, with_rows = prepare(Path(folder)), 0
    for seed in seeds:
        rng = random.Random(seed)
        with_scans, with_joins = query(rng, rng.randrange(3))
        con.execute(f"SET threads = 1; {NO_PUSHDOWN}")
        expected = sorted(con.execute(with_joins).fetchall())
        con.execute(f"SET threads = {rng.randint(1, 8)}")
        if "LIMIT" not in with_scans:
            con.execute("RESET disabled_optimizers")
        try:
            found = sorted(through_sink(con, rng, with_scans, Path(folder)))
        except duckdb.Error as error:
            raise AssertionError(f"seed {seed}: {with_scans}") from error
        assert found == expected, f"seed {seed}: {len(found)} rows for {len(expected)}: {with_scans}"
        with_rows += bool(expected)
    return with_rows
