"""`ufsecp index` from a local Bitcoin Core, over REST and over RPC."""

import hashlib
import random
import sys
import tempfile
from pathlib import Path

import command
from harness import ROOT, Bench
from ufsecp import measure, sample

sys.path.append(str(ROOT / "extension-ci/node"))
from regtest import Bitcoind

BLOCK_TRANSACTIONS = 5000
"""Of one input and two outputs, which nearly fill a block."""
BLOCKS = 48
"""The indexer needs the most memory when a part is full, and 40 of these blocks fill one."""


def run(bench: Bench) -> None:
    """The time includes the command's start. The node that `make bitcoind` builds is not optimised."""
    with tempfile.TemporaryDirectory() as work, Bitcoind(Path(work, "node"), "-rest") as node:
        first = mine_full_blocks(node)
        for interface in ("REST", "RPC"):
            folder = Path(work, interface)
            run = command.run("index", folder, "--node", node.url, "--cookie-file", node.cookie, "--from-height", first)
            tweaks = bench.con.execute("SELECT count(DISTINCT tweak) FROM read_parquet(?)", [f"{folder}/*.parquet"])
            if tweaks.fetchall() != [(BLOCKS * BLOCK_TRANSACTIONS,)]:
                raise measure.WrongResultError("the index lacks transactions")
            name = f"index, {BLOCK_TRANSACTIONS:,} transactions a block, {interface}"
            bench.record(name, BLOCKS / run.seconds, "blocks/s")
            bench.record(f"index, peak resident memory, {interface}", run.peak_megabytes, "MB", at_most=1000)
            node.stop()
            node.options = ()
            node.start()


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
