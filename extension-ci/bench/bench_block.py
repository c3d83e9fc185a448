"""`sp_index_block` on full blocks: one thread against libsecp256k1's tweak arithmetic, then all threads."""

import itertools
import random
import statistics
import subprocess
import time
from collections.abc import Iterator

import blocks
from harness import Bench
from ufsecp import measure, sample

WEIGHT = 4_000_000
BLOCKS_PER_THREAD = 4
INDEX = """SELECT sum(len(list_filter(sp_index_block(block, spent), lambda t: t.tweak IS NOT NULL)))
           FROM blocks WHERE height < ?"""


def run(bench: Bench) -> None:
    rng, keys = random.Random(352), map(sample.compressed, sample.tweaks())
    chain = [blocks.with_coinbase(list(full_block(rng, keys))) for _ in range(BLOCKS_PER_THREAD * bench.threads)]
    bench.con.execute("CREATE OR REPLACE TABLE blocks (height INTEGER, block BLOB, spent BLOB)")
    for height, block in enumerate(chain):
        bench.con.execute("INSERT INTO blocks VALUES (?, ?, ?)", [height, blocks.block(block), blocks.spent(block)])

    with bench.settings(threads=1):
        wall_alone, alone = seconds_a_block(bench, chain[:BLOCKS_PER_THREAD])
    bench.record("processor time for a full block, 1 thread", alone * 1e3, "ms", transactions=len(chain[0]))
    if peer := bench.program("libsecp256k1_tweaks"):
        rows = peer_rows(bench, chain[:BLOCKS_PER_THREAD])
        runs = [float(subprocess.check_output([peer], input=rows, text=True)) for _ in range(bench.runs)]
        ratio = statistics.median(runs) / BLOCKS_PER_THREAD / alone
        bench.record("against libsecp256k1's tweak arithmetic alone, 1 thread", ratio, "x", at_least=1)
    together, _ = seconds_a_block(bench, chain)
    bench.record(f"full blocks, {bench.threads} threads", 1 / together, "blocks/s")
    bench.record(f"{bench.threads} threads / 1 thread", wall_alone / together, "x")
    bench.con.execute("DROP TABLE blocks")


def seconds_a_block(bench: Bench, chain: list[list[blocks.Transaction]]) -> tuple[float, float]:
    """By the wall, and of the processor, which other work on the machine disturbs less."""
    expected, walls, busy = [(sum(len(eligible(block)) for block in chain),)], [], []
    for _ in range(bench.runs):
        wall, processor = time.perf_counter(), time.process_time()
        if bench.con.execute(INDEX, [len(chain)]).fetchall() != expected:
            raise measure.WrongResultError("the number of tweaks is wrong")
        walls.append(time.perf_counter() - wall)
        busy.append(time.process_time() - processor)
    return statistics.median(walls) / len(chain), statistics.median(busy) / len(chain)


def full_block(rng: random.Random, keys: Iterator[bytes]) -> Iterator[blocks.Transaction]:
    """Transactions of 1 to 5 inputs with distinct keys, half of which have a taproot output."""
    weight = 0
    for number in itertools.count():
        inputs = [spend(rng, next(keys)) for _ in range(rng.choice([1, 1, 1, 2, 2, 5]))]
        first = b"\x51\x20" + rng.randbytes(32) if number % 2 else b"\x00\x14" + rng.randbytes(20)
        transaction = blocks.Transaction(inputs, [(10_000, first), (20_000, b"\x00\x14" + rng.randbytes(20))])
        weight += 3 * len(transaction.serialize(with_witnesses=False)) + len(transaction.serialize())
        if weight > WEIGHT - 1000:
            return
        yield transaction


def spend(rng: random.Random, key: bytes) -> blocks.Input:
    """Taproot for a key with an even y, else P2WPKH."""
    if key[0] == 2:
        return blocks.Input(rng.randbytes(32), 0, b"", [rng.randbytes(64)], b"\x51\x20" + key[1:])
    return blocks.Input(rng.randbytes(32), 0, b"", [rng.randbytes(71), key], b"\x00\x14" + rng.randbytes(20))


def eligible(block: list[blocks.Transaction]) -> list[blocks.Transaction]:
    return [transaction for transaction in block[1:] if transaction.outputs[0][1][0] == 0x51]


def peer_rows(bench: Bench, chain: list[list[blocks.Transaction]]) -> str:
    """The peer checks each of our tweaks against its own."""
    sql = "SELECT unnest(sp_index_block(block, spent), max_depth := 2) FROM blocks WHERE height < ?"
    tweaks = {txid: tweak for txid, tweak, *_ in bench.con.execute(sql, [len(chain)]).fetchall()}
    lines = []
    for transaction in itertools.chain.from_iterable(map(eligible, chain)):
        keys = [i.witness[1] if len(i.witness) == 2 else b"\x02" + i.prevout_script[2:] for i in transaction.inputs]
        fields = [tweaks[transaction.txid], min(i.outpoint for i in transaction.inputs), *keys]
        lines.append(" ".join(field.hex() for field in fields))
    return "\n".join(lines)
