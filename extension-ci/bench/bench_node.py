"""`ufsecp balance` against `sp_scan` on the same files, and `ufsecp index` from a local Bitcoin Core."""

import hashlib
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ufsecp.balance import find_coins
from ufsecp.index import checksums, manifest, parts, writer

from harness import ROOT, Bench
from ufsecp import keys, measure, sample
from ufsecp.scan import Wallet

sys.path.append(str(ROOT / "extension-ci/node"))
from regtest import Bitcoind

BLOCK_TRANSACTIONS = 5000
"""Of one input and two outputs, which nearly fill a block."""
PART_BLOCKS = writer.PART_OUTPUTS // (2 * BLOCK_TRANSACTIONS)
BLOCKS = PART_BLOCKS + 8
"""The indexer needs the most memory when a part is full."""
PEAK_MEMORY = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))"""
"""Runs a command and prints its peak in bytes. A direct child would count this large process's memory as its own."""


def run(bench: Bench) -> None:
    with tempfile.TemporaryDirectory() as work:
        for backend in bench.backends:
            if backend == "cpu" or bench.has_real_gpu:
                balance(bench, backend, Path(work, backend))
        indexing(bench, Path(work))


def balance(bench: Bench, backend: str, folder: Path) -> None:
    rows, wallet = min(8 * bench.rows(backend), 2**24), sample.Wallet()
    write_index(bench, folder, rows)
    heights = [row // BLOCK_TRANSACTIONS for row in wallet.heights(rows)]
    sql = "SELECT height FROM sp_scan((FROM read_parquet(?)), ?, ?) ORDER BY height"
    parameters = [parts.patterns(parts.paths_in(folder)), *wallet.keys()]
    with bench.settings(backend=backend):
        peers, times = [], []
        for _ in range(bench.runs):
            peers.append(bench.seconds(sql, parameters, [(height,) for height in heights], runs=1))
            start = time.perf_counter()
            coins = find_coins(folder, keys.check(Wallet(wallet.keys()[0], wallet.keys()[1], max_label=0))).coins
            times.append(time.perf_counter() - start)
            if [coin.height for coin in coins] != heights:
                raise measure.WrongResultError(f"balance found {len(coins)} coins, not {len(heights)}")
    peer, seconds = statistics.median(peers), statistics.median(times)
    name = f"balance / sp_scan on the same files, {backend.upper()}"
    bench.record(name, peer / seconds, "x", 0.9, rows=rows, rows_per_second=rows / seconds)


def write_index(bench: Bench, folder: Path, rows: int) -> None:
    """The sample's transactions, in blocks with made-up hashes."""
    folder.mkdir()
    table, last = bench.table(rows, "compressed", "keys"), (rows - 1) // BLOCK_TRANSACTIONS
    for first in range(0, last + 1, PART_BLOCKS):
        heights = range(first, min(first + PART_BLOCKS, last + 1))
        select = f"""SELECT txid, (height // {BLOCK_TRANSACTIONS})::INTEGER AS height, tweak_key AS tweak, outputs,
                range(len(outputs))::UINTEGER[] AS vouts, [1000::BIGINT FOR key IN outputs] AS amounts
            FROM {table} AS t WHERE t.height // {BLOCK_TRANSACTIONS} BETWEEN {first} AND {heights[-1]}"""
        headers = [parts.Header(f"{height + 1:064x}", height) for height in heights]
        parts.write(bench.con, f"({select})", parts.path_of(folder, first), first, f"{first:064x}", headers)
    checked = {path: checksums.stamp(path) for path in parts.paths_in(folder)}
    (folder / manifest.NAME).write_text(manifest.Manifest("regtest", None, 0, last).text(checked))
    bench.drop(table)


def indexing(bench: Bench, work: Path) -> None:
    """The time includes the command's start. The node that `make bitcoind` builds is not optimised."""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    with Bitcoind(work / "node", "-rest") as node:
        first = mine_full_blocks(node)
        for interface in ("REST", "RPC"):
            folder = work / interface
            options = ["--node", node.url, "--cookie-file", str(node.cookie), "--from-height", str(first)]
            start = time.perf_counter()
            command = [sys.executable, "-m", "ufsecp", "index", str(folder), *options]
            peak = int(subprocess.check_output([sys.executable, "-c", PEAK_MEMORY, *command], env=environment))
            seconds = time.perf_counter() - start
            files = parts.paths_in(folder)
            tweaks = bench.con.execute("SELECT count(DISTINCT tweak) FROM read_parquet(?)", [parts.patterns(files)])
            if tweaks.fetchall() != [(BLOCKS * BLOCK_TRANSACTIONS,)]:
                raise measure.WrongResultError("the index lacks transactions")
            bench.record(
                f"index, {BLOCK_TRANSACTIONS:,} transactions a block, {interface}", BLOCKS / seconds, "blocks/s"
            )
            bench.record(f"index, peak resident memory, {interface}", peak / 10**6, "MB", at_most=1000)
            node.stop()
            node.options = ()
            node.start()
    size = sum(file.stat().st_size for file in files) / (BLOCKS * BLOCK_TRANSACTIONS)
    bench.record("index size of a transaction with two taproot outputs", size, "bytes")


def mine_full_blocks(node: Bitcoind) -> int:
    """Gives the first one's height. Inputs spend a taproot script that is always true, so they have a tweak."""
    leaf, internal = b"\xc0\x01\x51", sample.compressed(sample.G)[1:]
    tweak = int.from_bytes(tagged("TapTweak", internal + tagged("TapLeaf", leaf)), "big")
    key = sample.compressed(sample.times_g(1 + tweak))
    witness = b"\x02\x01\x51\x21" + bytes([0xC0 + key[0] % 2]) + internal
    node.mine(100 + BLOCKS)
    fundings = []
    for height in range(1, BLOCKS + 1):
        funding = transaction(bytes.fromhex(node.coinbase(height))[::-1], 0, [(10**5, key[1:])] * BLOCK_TRANSACTIONS)
        node.confirm([funding.hex()])
        fundings.append(hashlib.sha256(hashlib.sha256(funding).digest()).digest())
    rng, first = random.Random(0), 101 + 2 * BLOCKS
    for txid in fundings:
        outputs = ([(rng.randrange(50_000), rng.randbytes(32)) for _ in range(2)] for _ in range(BLOCK_TRANSACTIONS))
        node.confirm([transaction(txid, vout, paid, witness).hex() for vout, paid in enumerate(outputs)])
    return first


def tagged(tag: str, message: bytes) -> bytes:
    return hashlib.sha256(hashlib.sha256(tag.encode()).digest() * 2 + message).digest()


def transaction(txid: bytes, vout: int, outputs: list[tuple[int, bytes]], witness: bytes = b"") -> bytes:
    """One input, and an amount to each taproot key."""
    count = bytes([len(outputs)]) if len(outputs) < 0xFD else b"\xfd" + len(outputs).to_bytes(2, "little")
    spend = b"\x01" + txid + vout.to_bytes(4, "little") + b"\x00\xff\xff\xff\xff"
    paid = count + b"".join(amount.to_bytes(8, "little") + b"\x22\x51\x20" + key for amount, key in outputs)
    return b"\x02\x00\x00\x00" + (b"\x00\x01" if witness else b"") + spend + paid + witness + bytes(4)
