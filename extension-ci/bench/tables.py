"""The benchmarks' tables. Every row is distinct, since storage would compress rows that repeat.

Row i has a random txid, the tweak (sample.FIRST + i) * G, and 1 to 3 random outputs, or 1,000 in every 5,000th row.
The extension computes the tweaks. The planted payments come from `sample`, so a wrong tweak loses its payment.
"""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from duckdb import DuckDBPyConnection

from ufsecp import sample

RANDOM_OUTPUT = {
    "prefixes": "(hash(i, j) >> 1)::BIGINT - (hash(j, i, 1) >> 1)::BIGINT",
    "keys": "unhex(sha256(i || ' ' || j))",
}
PAYMENT = {"prefixes": "hash_prefix_to_int(paid, 0)", "keys": "paid"}
TWEAK = "secp256k1_ec_pubkey_tweak_add($first, unhex(printf('%064x', i)))"
SHARED_SECRET = "secp256k1_ec_pubkey_tweak_mul(tweak_key, $scan) || unhex('00000000')"


def _payment(row: int, number: int, label: int | None) -> str:
    return f"({row}, unhex('{sample.Wallet(number).output_key(row, label).hex()}'))"


def _payments(rows: int) -> str:
    """A VALUES list of each paid row with its output key."""
    planted = [
        (row, number, label)
        for first, label in sample.PAYMENTS.items()
        for number in range(sample.WALLETS)
        for row in range(first + number, rows, sample.TILE)
    ]
    if len(planted) < 200:
        values = [_payment(*payment) for payment in planted]
    else:
        with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
            values = list(pool.map(_payment, *zip(*planted, strict=True), chunksize=16))
    return "VALUES " + ", ".join([*values, "(-1, NULL::BLOB)"])


def create(con: DuckDBPyConnection, name: str, rows: int, tweak: sample.TweakForm, outputs: sample.OutputForm) -> None:
    """A table of txid, height (the row's number), tweak_key and outputs."""
    # `range` has one thread, and a table has one for each row group.
    con.execute(f"CREATE OR REPLACE TABLE numbers AS SELECT range::INTEGER AS i FROM range({rows})")
    con.execute(f"CREATE OR REPLACE TABLE planted AS FROM ({_payments(rows)}) AS planted(i, paid)")
    point = f"secp256k1_ec_pubkey_serialize({TWEAK}, 'raw')" if tweak == "raw" else TWEAK
    con.execute(
        f"""CREATE OR REPLACE TABLE {name} AS
        SELECT unhex(sha256(i::VARCHAR)) AS txid, i AS height, {point} AS tweak_key,
               [if(j = 0 AND paid IS NOT NULL, {PAYMENT[outputs]}, {RANDOM_OUTPUT[outputs]})
                FOR j IN range(if(i % 5000 = 4999, 1000, 1 + i % 3))] AS outputs
        FROM numbers LEFT JOIN planted USING (i)""",
        {"first": sample.compressed(sample.times_g(sample.FIRST))},
    )
    con.execute("DROP TABLE numbers; DROP TABLE planted")


def create_busy(con: DuckDBPyConnection, name: str, source: str, wallet: sample.Wallet, every: int) -> None:
    """A copy of a table of prefixes in which each row whose height is a multiple of `every` pays the wallet."""
    scan_key, spend_key = wallet.keys()
    output = f"secp256k1_ec_pubkey_tweak_add($spend, secp256k1_tagged_sha256('BIP0352/SharedSecret', {SHARED_SECRET}))"
    con.execute(
        f"""CREATE OR REPLACE TABLE paid AS
        SELECT height, hash_prefix_to_int({output}, 1) AS prefix
        FROM (SELECT height, tweak_key FROM {source} WHERE height % {every} = 0)""",
        {"scan": scan_key, "spend": spend_key},
    )
    ((first,),) = con.execute("SELECT prefix FROM paid WHERE height = 0").fetchall()
    if first != int.from_bytes(wallet.output_key(0, None)[:8], "big", signed=True):
        raise ValueError("the extension computed a wrong output")
    con.execute(
        f"""CREATE OR REPLACE TABLE {name} AS
        SELECT txid, height, tweak_key, if(prefix IS NULL, outputs, [prefix] || outputs[2:]) AS outputs
        FROM {source} LEFT JOIN paid USING (height); DROP TABLE paid"""
    )


def set_wallets(con: DuckDBPyConnection, count: int) -> None:
    """Sets the variable `wallets`, for `sp_scan_wallets`. The first are the sample's paid ones."""
    paid = [sample.Wallet(number).keys() for number in range(min(count, sample.WALLETS))]
    known = ", ".join(f"({i}, unhex('{scan.hex()}'), unhex('{spend.hex()}'))" for i, (scan, spend) in enumerate(paid))
    con.execute(
        f"""SET VARIABLE wallets = (SELECT list({{name: i, scan_key: scan_key, spend_key: spend_key}} ORDER BY i) FROM (
            FROM (VALUES {known}) AS paid(i, scan_key, spend_key) UNION ALL
            SELECT range, unhex(sha256('scan ' || range)), secp256k1_ec_pubkey_create(sha256('spend ' || range))
            FROM range({len(paid)}, {count})))"""
    )
