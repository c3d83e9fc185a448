"""`sp_index_block` on generated blocks, against BIP-352's input rules written on libsecp256k1."""

import random
import sys
from dataclasses import asdict, replace

import duckdb
import pytest

from support import ROOT
from test_sp_tweak import random_input, tweak
from wallets import times_g

sys.path.append(str(ROOT / "extension-ci/bench"))
from blocks import Input, Transaction, block, sha256d, spent, with_coinbase

TAPROOT = b"\x51\x20" + b"\x07" * 32
SPEND = Input(b"\x09" * 32, 1, b"", [b"\x30" * 71, times_g(5).format()], b"\x00\x14" + bytes(20))
PAYMENTS = [Transaction([replace(SPEND, vout=vout)], [(1, b"\x6a"), (330, TAPROOT)]) for vout in range(2)]
GOOD = with_coinbase(PAYMENTS)


def random_transaction(rng):
    scripts = [b"\x51\x20" + rng.randbytes(32), b"\x51\x20" + rng.randbytes(32), b"\x52\x20" + rng.randbytes(32)]
    scripts += [b"\x22" + TAPROOT, TAPROOT + b"\x00", rng.randbytes(32), b"", rng.randbytes(300)]
    outputs = [(rng.randrange(21 * 10**14), rng.choice(scripts)) for _ in range(rng.choice([1, 2, 5]))]
    return Transaction([Input(**random_input(rng)) for _ in range(rng.choice([1, 1, 2, 5]))], outputs)


def rows_of(transactions):
    rows = []
    for transaction in transactions:
        paid = [(v, a, s[2:]) for v, (a, s) in enumerate(transaction.outputs) if len(s) == 34 and s[:2] == TAPROOT[:2]]
        if paid:
            vouts, amounts, keys = map(list, zip(*paid, strict=True))
            expected = tweak([asdict(i) for i in transaction.inputs])
            rows.append(dict(txid=transaction.txid, tweak=expected, outputs=keys, vouts=vouts, amounts=amounts))
    return rows


def index(con, raw, spent_outputs):
    return con.execute("SELECT sp_index_block(?, ?)", [raw, spent_outputs]).fetchone()[0]


@pytest.mark.parametrize(("threads", "arguments"), [(1, "block, spent"), (4, "hex(block), hex(spent)")])
def test_random_blocks(con, threads, arguments):
    rng = random.Random(352)
    sizes = [0, 1, 2, 3, 4, 7, 40, 300, 1000]
    chain = [with_coinbase([random_transaction(rng) for _ in range(n)], TAPROOT if n % 2 else b"") for n in sizes]
    con.execute(f"SET threads = {threads}; CREATE TABLE blocks (block BLOB, spent BLOB)")
    con.executemany("INSERT INTO blocks VALUES (?, ?)", [(None, b""), *((block(b), spent(b)) for b in chain)])
    got = [row[0] for row in con.execute(f"SELECT sp_index_block({arguments}) FROM blocks").fetchall()]
    assert got == [None, *map(rows_of, chain)]
    assert 100 < sum(row["tweak"] is None for row in got[-1]) < len(got[-1]) - 100


def test_more_keys_than_a_batch_holds(con):
    keys = [times_g(i + 1).format() for i in range(50)] + [b"\x02" + bytes(32)]
    wide = Transaction([replace(SPEND, vout=i, witness=[keys[i % 51]]) for i in range(9000)], [(1, TAPROOT)])
    transactions = with_coinbase([PAYMENTS[0], wide, replace(wide, inputs=wide.inputs[:4000]), PAYMENTS[1]])
    assert index(con, block(transactions), spent(transactions)) == rows_of(transactions)


def test_blocks_from_before_segwit(con):
    """Some have a commitment all the same."""
    legacy = [Transaction([replace(SPEND, witness=[], prevout_script=b"\x51")], [(1, TAPROOT)])]
    committed = with_coinbase(legacy)
    for transactions in [committed, [replace(committed[0], outputs=[(1, b"")]), *legacy]]:
        assert index(con, block(transactions, with_witnesses=False), spent(transactions)) == rows_of(legacy)


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


BLOCK, SPENT = block(GOOD), spent(GOOD)
UNCOMMITTED = [replace(GOOD[0], outputs=[(1, b"")]), *PAYMENTS]
DAMAGE = {
    "empty": (b"", SPENT, "cut"),
    "header alone": (BLOCK[:80], SPENT, "cut"),
    "last byte lost": (BLOCK[:-1], SPENT, "cut"),
    "hex digit lost": (BLOCK.hex()[:-1], SPENT, "block has an odd number .* cut"),
    "vast count": (BLOCK[:80] + b"\xff" * 9 + BLOCK[81:], SPENT, "cut"),
    "byte added": (BLOCK + b"\0", SPENT, "1 bytes follow"),
    "no transaction": (BLOCK[:80] + b"\0", b"\0", "merkle"),
    "root": (flipped(BLOCK, 40), SPENT, "merkle root in its header"),
    "output": (flipped(BLOCK, BLOCK.index(TAPROOT) + 9), SPENT, f"merkle.*{sha256d(BLOCK[:80])[::-1].hex()}"),
    "last transaction twice": (block([*GOOD, GOOD[-1]]), spent([*GOOD, GOOD[-1]]), "merkle root in its header"),
    "witness": (flipped(BLOCK, len(BLOCK) - 9), SPENT, "merkle.*witness commitment"),
    "no commitment": (block(UNCOMMITTED), SPENT, "witness commitment"),
    "stripped": (block(GOOD, with_witnesses=False), SPENT, "witness commitment.*stripped"),
    "amount": (block(with_coinbase([Transaction([SPEND], [(2**63, TAPROOT)])])), spent(GOOD[:2]), "amount"),
    "no spent outputs": (BLOCK, b"", "spent.*cut"),
    "spent outputs cut": (BLOCK, SPENT[:-1], "spent.*cut"),
    "spent outputs too long": (BLOCK, SPENT + b"\0", "spent.*follow"),
    "another block's": (BLOCK, spent(GOOD[:2]), "spent.*for 2 transactions, and it has 3"),
    "an input too many": (BLOCK, spent([*GOOD[:2], Transaction([SPEND] * 2, [])]), "spent.*transaction 2 spends 1"),
    "wrong type": (5, SPENT, "block must be BLOB or hex text"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_named(con, damage):
    raw, spent_outputs, cause = DAMAGE[damage]
    with pytest.raises(duckdb.Error, match=f"sp_index_block: .*{cause}"):
        index(con, raw, spent_outputs)
    assert index(con, BLOCK, SPENT) == rows_of(GOOD)


def test_the_first_damaged_block_of_many_is_named(con):
    con.execute("SET threads = 4")
    blocks = "CASE i WHEN 70 THEN $1[:99] WHEN 71 THEN $1 || $1 ELSE $1 END"
    sql = f"SELECT sp_index_block({blocks}, $2) FROM range(200) r(i)"
    with pytest.raises(duckdb.Error, match="cut"):
        con.execute(sql, [BLOCK, SPENT]).fetchall()
