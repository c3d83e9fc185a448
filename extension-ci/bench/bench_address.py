"""From keys to addresses: what an address adds to a recovery, and an xpub's keys against libsecp256k1."""

import time
from collections.abc import Callable
from functools import partial

import bench_curve
from bench_curve import PEER_ROWS, ROW_GROUP
from harness import Bench
from ufsecp import measure

ZPUB = "zpub6rFR7y4Q2AijBEqTUquhVz398htDFrtymD9xYYfG1m4wAcvPhXNfE3EfH1r1ADqtfSdVCToUG868RvUUkgDKf31mGDtKsAYz2oz2AGutZYs"
"""BIP-84's example."""
CHAIN_CODE = "5fb17f32471143583da296b3af79da1a98f63db12389a0150a67610620925a38"
"""That of its child 0, from which the peer takes the last step."""
ONE_THREAD_ROWS = 8 * PEER_ROWS

RECOVER = "secp256k1_ecdsa_recover(hash, recoverable)"
DERIVE = f"secp256k1_bip32_derive('{ZPUB}', path)"
COLUMNS = {
    "path": "'0/' || rowid",
    "child": DERIVE,
    "child_script": "bitcoin_script(child, 'p2wpkh')",
    "sender": "ethereum_address(signer)",
    "script": "bitcoin_script(signer, 'p2wpkh')",
    "taproot": "bitcoin_script(signer, 'p2tr')",
    "bech32": "bitcoin_address(script)",
    "legacy": "bitcoin_script(signer, 'p2pkh')",
    "base58": "bitcoin_address(legacy)",
    "keccak": "keccak256(signer)",
    "key_hash": "hash160(signer)",
}
"""Each column from those before it, on the CPU."""

ALONE = {
    "keccak256": ("keccak256(signer)", "keccak"),
    "hash160": ("hash160(signer)", "key_hash"),
    "ethereum_address": ("ethereum_address(signer)", "sender"),
    "bitcoin_script, p2wpkh": ("bitcoin_script(signer, 'p2wpkh')", "script"),
    "bitcoin_script, p2tr": ("bitcoin_script(signer, 'p2tr')", "taproot"),
    "bitcoin_script of Bech32": ("bitcoin_script(bech32)", "script"),
    "bitcoin_script of Base58": ("bitcoin_script(base58)", "legacy"),
    "bitcoin_address, Bech32": ("bitcoin_address(script)", "bech32"),
    "bitcoin_address, Base58": ("bitcoin_address(legacy)", "base58"),
    "ecdsa_parse": ("secp256k1_ecdsa_parse(recoverable).r", "xonly"),
}
"""Each function on stored columns, with the column that holds its result."""

Rate = Callable[[str, str], float]


def create_table(bench: Bench, rows: int, columns: list[str]) -> None:
    bench_curve.create_table(bench, "hash recoverable signer xonly", rows)
    select = "SELECT rowid, * FROM curve"
    for name in columns:
        select = f"SELECT *, {COLUMNS[name]} AS {name} FROM ({select})"
    with bench.settings(backend="cpu"):
        bench.con.execute(f"CREATE OR REPLACE TABLE curve AS SELECT * EXCLUDE (rowid) FROM ({select})")


def query(call: str, result: str) -> str:
    return f"SELECT count_if({call} = {result}) FROM curve"


def one_thread_rate(bench: Bench, call: str, result: str) -> float:
    """By processor time, which other work on the machine disturbs less than the wall's."""
    start = time.process_time()
    if bench.con.execute(query(call, result)).fetchall() != [(ONE_THREAD_ROWS,)]:
        raise measure.WrongResultError(call)
    return ONE_THREAD_ROWS / (time.process_time() - start)


def chains(bench: Bench, where: str, rate: Rate, has_target: bool = True) -> float:
    """The calls take turns, and each keeps its best rate. Returns that of the recovery."""
    calls = [
        (RECOVER, "signer"),
        (f"ethereum_address({RECOVER})", "sender"),
        (f"bitcoin_script({DERIVE}, 'p2wpkh')", "child_script"),
    ]
    turns = [[rate(*call) for call in calls] for _ in range(3)]
    recovery, senders, scripts = (max(turn[index] for turn in turns) for index in range(len(calls)))
    bench.record(f"ethereum_address of ecdsa_recover, {where}", senders, "rows/s")
    target = 0.8 if has_target else None
    bench.record(f"the same against ecdsa_recover alone, {where}", senders / recovery, "x", target, alone=recovery)
    bench.record(f"bitcoin_script of bip32_derive, {where}", scripts, "rows/s")
    return recovery


def cpu(bench: Bench) -> None:
    create_table(bench, ONE_THREAD_ROWS, list(COLUMNS))
    rate = partial(one_thread_rate, bench)
    steps = bench.con.execute(
        f"""SELECT secp256k1_ec_pubkey_serialize(secp256k1_bip32_derive('{ZPUB}', '0'), 'uncompressed'),
                   unhex('{CHAIN_CODE}'), int_to_big_endian(path[3:]::INTEGER), child
            FROM curve LIMIT {PEER_ROWS}"""
    ).fetchall()
    theirs = partial(bench_curve.peer_rate, bench.program("curve_peer"), "derive", steps)
    with bench.settings(threads=1):
        recovery = chains(bench, "one CPU thread", rate)
        bench_curve.compare(bench, "bip32_derive", partial(rate, DERIVE, "child"), theirs, 4)
        for name, call in ALONE.items():
            bench.record(f"{name}, one CPU thread", max(rate(*call) for _ in range(3)), "rows/s", recovery)


def gpu(bench: Bench) -> None:
    rows = min(bench.rows("gpu"), 3 * bench.threads * ROW_GROUP if bench.has_real_gpu else PEER_ROWS)
    create_table(bench, rows, ["path", "child", "child_script", "sender"])

    def rate(call: str, result: str) -> float:
        return rows / bench_curve.on_device(bench, query(call, result), [(rows,)])

    chains(bench, "GPU", rate, bench.has_real_gpu)


def run(bench: Bench) -> None:
    if "cpu" in bench.backends:
        with bench.settings(backend="cpu"):
            cpu(bench)
    if "gpu" in bench.backends:
        with bench.settings(backend="gpu"):
            gpu(bench)
    bench.con.execute("DROP TABLE IF EXISTS curve")
