"""Runs small queries while the faulty driver flips one bit in each. Every expected row comes from libsecp256k1."""

import mmap
import os
import random
from collections import defaultdict

from coincurve import PrivateKey, PublicKey

from support import dicts, last_scan
from wallets import N, P, Wallet, be, raw, times_g, tweak_of, xonly

#: The targets, in the order of ../faulty-driver/flips.h.
BUFFERS = ["input", "scratch", "output", "table", "proof"]
SITES = ["u256_load", "fe_mul", "fe_sub", "divide", "sha256_compress", "prefix_of", "fe_canonical", "generator_digits"]
SITES += [
    "entry_load",
    "lazy_reduce",
    "prefix_load",
    "word_load",
    "step_load",
    "layout_word",
    "u256_again",
    "partial_of",
]
#: Most of a launch's bits are in the scratch, and its single words are of many kinds.
TARGETS = [*BUFFERS, *SITES, *["scratch"] * 6, *["word_load"] * 3]
#: The wallets that share a word of answer.
GROUP = 31
#: The words of the order in ../faulty-driver/flips.h.
IS_DUE, TARGET, WHEN, WHERE, FLIPPED, _, _, CALLS = range(8)


def create(con, name, columns, rows):
    con.execute(f"CREATE OR REPLACE TABLE {name} ({columns})")
    con.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' * len(rows[0]))})", rows)


def transactions(con, rows, wallets, labels):
    """Returns each paid row and wallet. Every other row pays one wallet of each group.

    The CPU redoes a row for a whole group, so a second payment to the group would hide a lost one.
    """
    rng, table, paid = random.Random(0), [], []
    for height in range(rows):
        tweak = tweak_of(height)
        # About half of these are the x of no point.
        outputs = [rng.randbytes(32)]
        for first in range(0, len(wallets) if height % 2 else 0, GROUP):
            number = rng.randrange(first, min(first + GROUP, len(wallets)))
            label = labels[len(paid) % len(labels)]
            outputs.insert(rng.randint(0, len(outputs)), wallets[number].output(tweak, 0, label).key)
            paid.append((height, number))
        table.append([be(height), height, raw(tweak) if height % 3 == 0 else tweak.format(), outputs])
    create(con, "txs", "txid BLOB, height INTEGER, tweak BLOB, outputs BLOB[]", table)
    return paid


def one_wallet(con, labels=(None, 0), listed=1):
    wallet = Wallet()
    paid = transactions(con, 24, [wallet], labels)
    keys = f"'{wallet.scan_key.hex()}', '{wallet.spend_key.hex()}'"
    return [(f"SELECT height, 0 FROM sp_scan((FROM txs), {keys}, labels := range({listed})) ORDER BY 1", paid)]


def many_labels(con):
    """So many that each output is subtracted from, and the difference looked up."""
    return one_wallet(con, (0, 17, 199, None, 101), 200)


def many_wallets(con):
    """Four groups with digits of four bits, whose shared tables several work-items build."""
    wallets = [Wallet(seed) for seed in range(96)]
    paid = transactions(con, 4, wallets, (None, 0))
    listed = [{"name": i, "scan_key": it.scan_key, "spend_key": it.spend_key} for i, it in enumerate(wallets)]
    create(con, "wallets", "name INTEGER, scan_key BLOB, spend_key BLOB", [list(it.values()) for it in listed])
    con.execute("SET VARIABLE wallets = (SELECT list(wallets ORDER BY name) FROM wallets)")
    scan = "sp_scan_wallets((FROM txs), getvariable('wallets'))"
    return [(f"SELECT height, wallet::INTEGER FROM {scan} ORDER BY ALL", paid)]


def curve_functions(con):
    """A query for each formula. Some sums double or cancel on the way, and some scalars have one digit."""
    rng, table, expected = random.Random(0), [], defaultdict(list)
    for i in range(12):
        a, b, digest = rng.randrange(1, N), rng.randrange(1, N) if i % 4 else 1, rng.randbytes(32)
        key, point = PrivateKey(be(a)), times_g(a)
        other = [point, times_g(N - a), times_g(b + 1)][i % 3]
        given = [raw(it) if i % 2 else it.format() for it in (point, other, times_g(b))]
        signed = [key.sign_recoverable(digest, hasher=None), key.sign_schnorr(digest, bytes(32))]
        table.append([*given, xonly(point), be(b), digest, *signed])
        total = PublicKey.combine_keys([point, other, times_g(b)]).format()
        for call, result in {
            "ec_pubkey_create(k)": times_g(b).format(),
            "ec_pubkey_serialize(p, 'raw')": raw(point),
            "ec_pubkey_tweak_add(p, k)": point.add(be(b)).format(),
            "ec_pubkey_tweak_mul(p, k)": point.multiply(be(b)).format(),
            "ecdsa_recover(digest, ecdsa)": point.format(),
            "schnorr_verify(x, digest, schnorr)": True,
            "msm([p, q, r], [k, k, k])": PublicKey(total).multiply(be(b)).format(),
        }.items():
            expected[f"SELECT secp256k1_{call} FROM operands"].append((result,))
    create(con, "operands", "p BLOB, q BLOB, r BLOB, x BLOB, k BLOB, digest BLOB, ecdsa BLOB, schnorr BLOB", table)
    return [*expected.items(), *special_points(con)]


def special_points(con):
    """Coordinates of 1 are one bit from zero, and a y of -1 is its own inverse. So few rows get split scalars."""
    # As p is 7 modulo 9, this power is a cube root.
    x, k = pow(-6, (P + 2) // 9, P), be(random.Random(0).randrange(1, N))
    points = [PublicKey.from_point(x, 1), PublicKey.from_point(x, P - 1), PublicKey(b"\2" + be(1))]
    given = [raw(points[0]), raw(points[1]), points[2].format()]
    create(con, "special", "p BLOB, k BLOB", [[point, k] for point in given * 2])
    products = [(point.multiply(k).format(),) for point in points * 2]
    return [("SELECT secp256k1_ec_pubkey_tweak_mul(p, k) FROM special", products)]


def quotients(con):
    return [query for query in curve_functions(con) if "recover" in query[0]]


def faults(con):
    """Also brings back a device that a flip has crashed, and forgives the flips so far."""
    return dicts(con, "SELECT faults FROM gpu_info(retry := true)")[0]["faults"]


class Flipper:
    """Runs a case's queries with one flipped bit each, and keeps a tally for each target."""

    def __init__(self, con, case):
        with open(os.environ["FLIPS_FILE"], "r+b") as file:
            self.order = memoryview(mmap.mmap(file.fileno(), 0)).cast("I")
        (device,) = dicts(con, "FROM gpu_info()")
        assert device["state"] == "ready", device["build_log"]
        self.con, self.cases = con, globals()[case](con)
        self.tallies = defaultdict(lambda: {"flipped": 0, "counted": 0, "single_rows": 0, "wrong": []})

    def queries(self):
        """Runs each query once with no flip, so that the driver counts its calls."""
        for sql, expected in self.cases:
            assert self.con.execute(sql).fetchall() == expected
            self.faults = faults(self.con)
            yield sql, expected

    def flipped(self):
        return sum(tally["flipped"] for tally in self.tallies.values())

    def flip(self, sql, expected, target, when, where):
        """Returns whether the result was wrong."""
        order, tally, flipped = self.order, self.tallies[target], self.order[FLIPPED]
        order[TARGET], order[WHEN], order[WHERE] = [*BUFFERS, *SITES].index(target), when, where
        order[IS_DUE] = 1
        is_wrong = self.con.execute(sql).fetchall() != expected
        order[IS_DUE] = 0
        before, self.faults = self.faults, faults(self.con)
        tally["flipped"] += order[FLIPPED] - flipped
        if self.faults > before:
            tally["counted"] += 1
            tally["single_rows"] += "sp_scan" in sql and last_scan(self.con)["rows_redone"] == 1
        if is_wrong:
            tally["wrong"].append({"sql": sql, "when": when, "where": where})
        return is_wrong


def at_random(con, case, count, targets, until_wrong):
    """Flips `count` bits among `targets`, or stops at the first wrong result. Returns the tallies."""
    rng, flipper = random.Random(case), Flipper(con, case)
    for number, query in enumerate(flipper.queries(), 1):
        tries = 0
        while flipper.flipped() < count * number // len(flipper.cases):
            tries += 1
            assert tries < 5 * count, "the driver flips nothing"
            if flipper.flip(*query, rng.choice(targets), rng.getrandbits(32), rng.getrandbits(32)) and until_wrong:
                return flipper.tallies
    return flipper.tallies


def in_every_call(con, case, site, bits):
    """Flips each of `bits` in each call of `site`, and returns its tally. Known rows vary, and so does the count."""
    flipper = Flipper(con, case)
    for query in flipper.queries():
        for call in range(flipper.order[CALLS + SITES.index(site)]):
            for bit in bits:
                flipper.flip(*query, site, call, bit)
    return flipper.tallies[site]
