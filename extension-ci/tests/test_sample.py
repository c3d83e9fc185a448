"""The generated data of the demo and the benchmarks, checked against libsecp256k1."""

import duckdb
from coincurve import PublicKey

import wallets
from ufsecp import sample


def test_tweaks_are_valid_and_exactly_the_planted_rows_pay():
    rows, con = 2100, duckdb.connect()
    sample.create_tile(con, rows)
    ours = sample.Wallet(3)
    scan_key, spend_key = ours.keys()
    theirs = wallets.Wallet(scan=int.from_bytes(scan_key, "big"))
    theirs.spend_point = PublicKey(spend_key)
    assert ours.raw_keys(2) == theirs.raw_keys([0, 1])

    tile = con.execute("SELECT i, raw, compressed, keys, prefixes FROM tile ORDER BY i").fetchall()
    assert len({raw for _, raw, *_ in tile}) == rows
    assert sum(len(keys) for *_, keys, _ in tile) == 2 * rows
    paid = []
    for i, raw, compressed, keys, prefixes in tile:
        assert wallets.raw(PublicKey(compressed)) == raw
        assert prefixes == [wallets.prefix(key) for key in keys]
        if theirs.output(PublicKey(compressed)).key in keys:
            paid.append(i)
    assert paid == ours.heights(rows) == [10]

    tweak = wallets.times_g((sample.FIRST + 30_003) % wallets.N)
    assert ours.output_key(30_003, 0) == theirs.output(tweak, label=0).key


def test_the_parts_that_other_processes_write_follow_on():
    rows, con = 2**16 + 3, duckdb.connect()
    sample.create_tile(con, rows)
    last = wallets.raw(wallets.times_g((sample.FIRST + rows - 1) % wallets.N))
    assert con.execute("SELECT count(DISTINCT raw), arg_max(raw, i) FROM tile").fetchall() == [(rows, last)]
