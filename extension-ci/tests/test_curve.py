"""The curve functions on every backend, against the official vectors and against libsecp256k1 (coincurve)."""

import csv
import hashlib
import json
import random

import pytest
from coincurve import PrivateKey, PublicKey, PublicKeyXOnly
from coincurve.ecdsa import cdata_to_der, deserialize_compact

from support import needs_proc, run_script
from wallets import N, P

LAMBDA = 0x5363AD4CC05C30E0A5261C028812645A122E22EA20816678DF02967C1B23BD72
LONGEST = 0xAB907A25797374281E733BF7FB03CF054A16C1050A1996CA7DD1FAFD1913DF77
"""The scalar whose two halves are longest."""
EDGES = [sign * k % N for k in (1, 2, 3, 8, LAMBDA, LAMBDA + 1, 2**127, 2**128, N // 2, LONGEST) for sign in (1, -1)]


def be(value):
    return value.to_bytes(32, "big")


def number(data):
    return int.from_bytes(data, "big")


def times_g(k):
    return PublicKey.from_secret(be(k % N))


def raw(key):
    return b"".join(coordinate.to_bytes(32, "little") for coordinate in key.point())


def parse(data):
    """libsecp256k1 does not know raw points, and takes hybrid ones, which the contract does not."""
    if len(data) == 64:
        try:
            return PublicKey(b"\4" + data[31::-1] + data[:31:-1])
        except ValueError:
            return PublicKey(b"\4" + data)
    if data[:1] not in (b"\2", b"\3", b"\4"):
        raise ValueError("not SEC1")
    return PublicKey(data)


def parse_or_lift(data):
    return parse(b"\2" + data if len(data) == 32 else data)


def exactly(length, *values):
    if any(len(value) != length for value in values):
        raise ValueError("wrong length")


def tagged(tag, message):
    return hashlib.sha256(hashlib.sha256(tag).digest() * 2 + message).digest()


class Draw(random.Random):
    def scalar(self):
        """From 1 to n - 1: uniform, at an edge, or with long runs of 0 and 1 bits."""
        runs = 0
        for _ in range(self.randint(1, 8)):
            runs ^= (1 << self.randint(1, 256)) - 1
        return self.choice([self.getrandbits(256), self.choice(EDGES), runs]) % N or 1

    def form(self, key):
        return self.choice([key.format(), key.format(compressed=False), raw(key), key.format(False)[1:]])

    def point(self):
        return self.form(times_g(self.scalar()))

    def point_or_x(self):
        return self.choice([self.point(), times_g(self.scalar()).format()[1:]])

    def spoil(self, data):
        """Mostly the bytes as they are; else with a bit flipped, at another length, or with a value at a limit."""
        at, limit = self.randrange(len(data) or 1), be(self.choice([0, 5, N, N + 1, P, P + 1, 2**256 - 1]))
        flipped = data[:at] + bytes(byte ^ 1 << self.randrange(8) for byte in data[at : at + 1]) + data[at + 1 :]
        spoiled = [flipped, flipped, data[:at], data + b"\0", data[:-32] + limit, limit + data[32:], None]
        return self.choice(spoiled) if self.random() < 0.15 else data

    def rows(self, make, count=400):
        return [[self.spoil(value) for value in make(self)] for _ in range(count)]


def create_given(con, rows, **types):
    """Makes the table `given`. One JSON text a column binds far faster than a list of values does."""
    select = ", ".join(
        f"unnest(?::JSON::{kind.replace('BLOB', 'TEXT')}[])::{kind} AS {name}" for name, kind in types.items()
    )
    escaped = lambda data: "".join(f"\\x{byte:02x}" for byte in data)  # noqa: E731
    columns = [json.dumps(column, default=escaped) for column in zip(*rows, strict=True)]
    con.execute(f"CREATE OR REPLACE TABLE given AS SELECT {select}", columns)


def ask(backend, call, rows, on_device=True):
    """The result of `call` for each row of columns a, b, ..., which hold bytes, lists of bytes or None."""
    kind = "BLOB[]" if isinstance(rows[0][0], list) else "BLOB"
    create_given(backend.con, rows, **dict.fromkeys("abc"[: len(rows[0])], kind))
    sql = f"SELECT secp256k1_{call} FROM given"
    return [result for (result,) in (backend.compute(sql) if on_device else backend.con.execute(sql).fetchall())]


def agree(backend, call, rows, oracle, malformed=None, on_device=True):
    """Compares each row with the oracle, which raises ValueError for a malformed one."""

    def expected(row):
        try:
            return None if None in row else oracle(*row)
        except ValueError:
            return malformed

    wanted = [expected(row) for row in rows]
    assert len(rows) // 4 < sum(map(bool, wanted)) < len(rows), "the rows must be a mix of good and bad"
    for row, got, want in zip(rows, ask(backend, call, rows, on_device), wanted, strict=True):
        assert got == want, row


@pytest.fixture(params=["false", "true"])
def variable_time(request, backend):
    backend.con.execute("SELECT ufsecp_set('variable_time', ?)", [request.param]).fetchall()
    return request.param == "true"


def test_bip340(backend, vectors):
    cases = list(csv.DictReader((vectors / "bip340.csv").read_text().splitlines()))
    rows = [[bytes.fromhex(case[name]) for name in ("public key", "message", "signature")] for case in cases]
    assert len(cases) == 19
    assert ask(backend, "schnorr_verify(a, b, c)", rows) == [case["verification result"] == "TRUE" for case in cases]


def test_schnorr_verify_takes_the_witnesses_and_scripts_of_bip341(backend, vectors):
    (case,) = json.loads((vectors / "bip341.json").read_text())["keyPathSpending"]
    scripts = [spent["scriptPubKey"] for spent in case["given"]["utxosSpent"]]
    rows = [
        [scripts[spend["given"]["txinIndex"]], spend["intermediary"]["sigHash"], *spend["expected"]["witness"]]
        for spend in case["inputSpending"]
    ]
    assert {len(signature) // 2 for _, _, signature in rows} == {64, 65}
    assert all(ask(backend, "schnorr_verify(a, b, c)", [list(map(bytes.fromhex, row)) for row in rows]))


def test_bip341(backend, vectors):
    cases = json.loads((vectors / "bip341.json").read_text())["scriptPubKey"]
    rows = [[case["given"]["internalPubkey"], case["intermediary"]["merkleRoot"] or ""] for case in cases]
    rows = [[bytes.fromhex(value) for value in row] for row in rows]
    expected = [bytes.fromhex(case["intermediary"]["tweakedPubkey"]) for case in cases]
    assert ask(backend, "taproot_output_key(a, b)", rows) == expected
    assert rows[0][1] == b"" and ask(backend, "taproot_output_key(a)", rows)[0] == expected[0]


@pytest.mark.parametrize("encoding", ["der", "p1363"])
def test_wycheproof(backend, vectors, encoding):
    groups = json.loads((vectors / f"wycheproof-ecdsa-{encoding}.json").read_text())["testGroups"]
    cases = [(group["publicKey"]["uncompressed"], case) for group in groups for case in group["tests"]]
    digest = lambda case: hashlib.sha256(bytes.fromhex(case["msg"])).digest()  # noqa: E731
    rows = [[bytes.fromhex(key), digest(case), bytes.fromhex(case["sig"])] for key, case in cases]
    valid = [case["result"] == "valid" for _, case in cases]
    assert len(cases) > 200
    assert ask(backend, "ecdsa_verify(a, b, c, true)", rows) == valid
    low = [ok and number(sig[32:] if len(sig) == 64 and encoding == "p1363" else sig[6 + sig[3] :]) <= N // 2
           for ok, (_, _, sig) in zip(valid, rows, strict=True)]  # fmt: skip
    assert ask(backend, "ecdsa_verify(a, b, c)", rows) == low != valid
    if encoding == "der":
        by_consensus = list(zip(ask(backend, "ecdsa_verify_consensus(a, b, c)", rows), cases, strict=True))
        lax = {"BerEncodedSignature", "MissingZero", "InvalidEncoding", "ModifiedSignature"}
        assert all(ok for ok, (_, case) in by_consensus if case["result"] == "valid" or "MissingZero" in case["flags"])
        assert all(case["result"] == "valid" or lax & {*case["flags"]} for ok, (_, case) in by_consensus if ok)


def test_create(backend, variable_time):
    def oracle(secret):
        exactly(32, secret)
        return PublicKey.from_secret(secret).format()

    rows = Draw(1).rows(lambda draw: [be(draw.scalar())])
    agree(backend, "ec_pubkey_create(a)", rows, oracle, on_device=variable_time)


def multiply(point, scalar):
    exactly(32, scalar)
    return parse(point).multiply(scalar).format()


def test_tweak_mul(backend, variable_time):
    rows = Draw(2).rows(lambda draw: [draw.point(), be(draw.scalar())])
    agree(backend, "ec_pubkey_tweak_mul(a, b)", rows, multiply, on_device=variable_time)


def test_ecdh(backend):
    rows = Draw(3).rows(lambda draw: [draw.point_or_x(), be(draw.scalar())])
    oracle = lambda point, secret: multiply(parse_or_lift(point).format(), secret)[1:]  # noqa: E731
    agree(backend, "ecdh(a, b)", rows, oracle, on_device=False)


def test_seckey_tweak_add(backend):
    def make(draw):
        k = draw.scalar()
        return [be(k), be(draw.choice([draw.scalar(), draw.scalar(), k, N - k, 0]))]

    def oracle(secret, tweak):
        exactly(32, secret, tweak)
        key = PrivateKey(secret)
        return (key.add(tweak) if any(tweak) else key).secret

    edges = [[be(a), be(b)] for a in (0, 1, N - 1, N) for b in (0, 1, N - 1, N)]
    agree(backend, "ec_seckey_tweak_add(a, b)", Draw(12).rows(make) + edges, oracle, on_device=False)


def test_a_secret_reaches_a_device_only_in_variable_time(backend, variable_time):
    work = "SELECT coalesce(sum(rows_processed), 0) FROM gpu_info(wait := false)"
    for call in ["ec_pubkey_create(b)", "ec_pubkey_tweak_mul(a, b)", "ecdh(a, b)"]:
        before = backend.con.execute(work).fetchall()
        ask(backend, call, [[times_g(7).format(), be(k)] for k in EDGES], on_device=False)
        allowed = backend.name == "gpu" and variable_time and "ecdh" not in call
        assert (backend.con.execute(work).fetchall() != before) == allowed, call


def test_tweak_add(backend):
    def make(draw):
        k = draw.scalar()
        return [draw.form(times_g(k)), be(draw.choice([draw.scalar(), draw.scalar(), k, N - k, 0]))]

    def oracle(point, scalar):
        exactly(32, scalar)
        return (parse(point).add(scalar) if any(scalar) else parse(point)).format()

    agree(backend, "ec_pubkey_tweak_add(a, b)", Draw(4).rows(make), oracle)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("compressed", PublicKey.format),
        ("uncompressed", lambda key: key.format(compressed=False)),
        ("xonly", lambda key: key.format()[1:]),
        ("raw", raw),
    ],
)
def test_serialize(backend, name, write):
    rows = Draw(5).rows(lambda draw: [draw.choice([draw.point(), draw.point(), draw.randbytes(32)])], 200)
    rows += [[bytes([tag]) + times_g(1).format(compressed=False)[1:]] for tag in range(8)]
    rows += [[b"\2" + be(x)] for x in (0, 1, 5, P - 3, P, P + 1)] + [[bytes(64)], [b"\0"], [b"\xff" * 64]]
    call = f"ec_pubkey_serialize(a, '{name}')"
    agree(backend, call, rows, lambda point: write(parse_or_lift(point)))


def test_taproot_output_key(backend):
    def oracle(key, root):
        key = parse_or_lift(key).format()[1:]
        exactly(32, root or key)
        return parse(b"\2" + key).add(tagged(b"TapTweak", key + root)).format()[1:]

    rows = Draw(6).rows(lambda draw: [draw.point_or_x(), draw.randbytes(draw.choice([0, 32]))])
    agree(backend, "taproot_output_key(a, b)", rows, oracle)


def recover(digest, signature):
    exactly(32, digest)
    exactly(65, signature)
    v = signature[64]
    v = (v - 35) % 2 if v >= 35 else (v - 27) % 4 if v >= 27 else v
    return PublicKey.from_signature_and_message(signature[:64] + bytes([v]), digest, hasher=None)


def signed(draw):
    """A key, a hash and (r, s, v), made backwards so that the sum aG + bP doubles or has an edge for a or b."""
    if draw.random() < 0.1:
        # The x of R is r + n.
        while True:
            digest, signature = draw.randbytes(32), be(draw.randrange(1, P - N)) + be(draw.scalar()) + b"\3"
            try:
                return recover(digest, signature), digest, signature
            except ValueError:
                continue
    d, b = draw.scalar(), draw.scalar()
    a = draw.choice([draw.scalar(), draw.scalar(), b * d, 0])
    x, y = times_g((a + b * d) % N or 1).point()
    s = x * pow(b, -1, N) % N
    return times_g(d), be(a * s % N or draw.choice([0, N])), be(x) + be(s) + bytes([y % 2 + draw.choice([0, 27])])


def test_ecdsa_recover(backend):
    rows = Draw(7).rows(lambda draw: signed(draw)[1:])
    r = times_g(5).format()
    infinity = [be(5 * 9), r[1:] + be(9) + bytes([r[0] % 2])]
    rows += [infinity, *([be(1), be(x) + be(1) + bytes([v])] for x in (1, 2, P - N + 1, N - 1) for v in range(36))]
    rows += [[be(1), be(1) + be(1) + bytes([v])] for v in range(256)]
    agree(backend, "ecdsa_recover(a, b)", rows, lambda *row: recover(*row).format())


@pytest.mark.parametrize("kind", ["BLOB", "TEXT"])
def test_ecdsa_recover_from_r_s_and_v(backend, kind):
    draw, rows, expected = Draw(13), [], []
    write = lambda n: n.to_bytes((n.bit_length() + 7) // 8, "big") if kind == "BLOB" else hex(n)  # noqa: E731
    for _ in range(300):
        _, digest, signature = signed(draw)
        r, s, parity = number(signature[:32]), number(signature[32:64]), signature[64] % 27
        chains = [35 + 2 * chain for chain in (0, 1, 137, 2**40, 2**63)] if parity < 2 else []
        rows.append([digest, write(r), write(s), parity + draw.choice([0, 27, 31, *chains])])
        expected.append(recover(digest, signature).format())
    assert any(len(row[1]) % 2 for row in rows) and any(len(row[2]) < 32 for row in rows)
    digest, r, s, v = rows[0]
    bad = [[digest, r, s, wrong] for wrong in (None, -1, *range(4, 27))] + [[digest[1:], r, s, v]]
    for wrong in (None, write(0), write(N), write(2**256 + 1), "0xg1" if kind == "TEXT" else b""):
        bad += [[digest, wrong, s, v], [digest, r, wrong, v]]
    create_given(
        backend.con, [[*row[:3], row[3] and str(row[3])] for row in rows + bad], hash="BLOB", r=kind, s=kind, v="TEXT"
    )
    got = backend.compute("SELECT secp256k1_ecdsa_recover(hash, r, s, v::HUGEINT) FROM given")
    assert [key for (key,) in got] == expected + [None] * len(bad)


def test_ecdsa_verify_consensus(backend):
    """The Rust tests compare the parser itself with libsecp256k1's."""
    draw, cases = Draw(14), []

    def field(tag, content):
        return bytes([tag, *draw.choice([[], [], [0x81], [0x83, 0, 0]]), len(content)]) + content

    for _ in range(80):
        _, digest, signature = signed(draw)
        key, r, s = recover(digest, signature), signature[:32], signature[32:64]
        r_field, s_field = (field(2, bytes(draw.choice([0, 1, 5])) + value.lstrip(b"\0")) for value in (r, s))
        sloppy = field(0x30, r_field + s_field) + draw.choice([b"", b"\1", b"junk"])
        xy, odd = key.format(compressed=False)[1:], key.format()[0] & 1
        keys = [key.format(), b"\4" + xy, bytes([6 + odd]) + xy]
        assert PublicKey(keys[2]) == key
        cases += [(True, [form, digest, sloppy]) for form in keys]
        cases += [(True, [keys[0], digest, b"\x30\0" + r_field + field(2, be(N - number(s)))])]
        cases += [(False, [form, digest, sloppy]) for form in (bytes([7 - odd]) + xy, xy, raw(key), xy[:32])]
        wrong = [r + s, b"", b"\x30\0" + r_field + s_field[:-1], b"\x30\0" + r_field + field(2, b"\1" + s)]
        cases += [(False, [keys[0], digest, draw.choice(wrong)]), (False, [keys[0], draw.randbytes(32), sloppy])]
    cases.append((None, [keys[0], digest, None]))
    verdicts, rows = zip(*cases, strict=True)
    assert ask(backend, "ecdsa_verify_consensus(a, b, c)", rows) == list(verdicts)


@pytest.mark.parametrize("allow_high_s", [False, True])
def test_ecdsa_verify(backend, allow_high_s):
    def make(draw):
        key, digest, signature = signed(draw)
        return [
            draw.form(key),
            digest,
            draw.choice([signature[:64], cdata_to_der(deserialize_compact(signature[:64]))]),
        ]

    def oracle(key, digest, signature):
        if len(signature) == 64:
            signature = cdata_to_der(deserialize_compact(signature))
        if allow_high_s and len(signature) > 3:
            r, s = signature[4 : 4 + signature[3]], number(signature[6 + signature[3] :])
            if 0 < number(r) < N and s < N and signature == cdata_to_der(deserialize_compact(be(number(r)) + be(s))):
                signature = cdata_to_der(deserialize_compact(be(number(r)) + be(min(s, N - s))))
        return parse(key).verify(signature, digest, hasher=None)

    infinity = [times_g(3).format(), be(N - 3 * 11), be(11) + be(13)]
    agree(backend, f"ecdsa_verify(a, b, c, {allow_high_s})", [*Draw(8).rows(make), infinity], oracle, malformed=False)


def test_64_bytes_that_parse_as_der_are_tried_both_ways(backend):
    digest, rows = be(1), []
    for r in range(2**230, 2**230 + 20):
        der = cdata_to_der(deserialize_compact(be(r) + be(2**230)))
        assert len(der) == 64
        for reading, compact in enumerate([be(r) + be(2**230), der]):
            try:
                rows.append((reading, [recover(digest, compact + b"\0").format(), digest, der]))
            except ValueError:
                continue
    assert {reading for reading, _ in rows} == {0, 1}
    assert all(ask(backend, "ecdsa_verify(a, b, c, true)", [row for _, row in rows]))


def test_schnorr_verify(backend):
    def make(draw):
        d, k, message = draw.scalar(), draw.scalar(), draw.randbytes(draw.choice([0, 1, 32, 32, 55, 56, 1000]))
        key, r = times_g(d).format(), times_g(k).format()
        e = number(tagged(b"BIP0340/challenge", r[1:] + key[1:] + message))
        # Now and then R has the wrong y, or is infinity.
        k = (k if r[0] == 2 else -k) * draw.choice([1] * 8 + [-1, 0])
        signature = r[1:] + be((k + e * (d if key[0] == 2 else -d)) % N)
        sighash = draw.choice([b"", b"", bytes([draw.choice([1, 2, 3, 0x81, 0x82, 0x83] * 2 + [0, 4, 0x80, 0x84])])])
        return [draw.choice([key[1:], b"\x51\x20" + key[1:], draw.form(times_g(d))]), message, signature + sighash]

    def oracle(key, message, signature):
        key = key[2:] if len(key) == 34 and key[:2] == b"\x51\x20" else parse_or_lift(key).format()[1:]
        if len(signature) == 65 and signature[64] in (1, 2, 3, 0x81, 0x82, 0x83):
            signature = signature[:64]
        return PublicKeyXOnly(key).verify(signature, message)

    agree(backend, "schnorr_verify(a, b, c)", Draw(9).rows(make), oracle, malformed=False)


def total(keys):
    if not keys:
        raise ValueError("infinity")
    return PublicKey.combine_keys(keys).format()


def term_lists(draw, lengths):
    """Lists of points and of scalars, with repeats, negations and zeros. Some have one element spoiled."""
    for length in lengths:
        logs, factors = ([draw.scalar() for _ in range(draw.choice([1, length + 1]))] for _ in range(2))
        points = [draw.form(times_g(draw.choice(logs) * draw.choice([1, -1]))) for _ in range(length)]
        scalars = [be(draw.choice(factors) * (draw.random() < 0.9)) for _ in range(length)]
        for values in (points, scalars) if length else ():
            at = draw.randrange(length)
            values[at] = draw.spoil(values[at])
        yield [points, scalars]


def test_combine(backend):
    rows = [row[:1] for row in term_lists(Draw(10), [0, 1, 2, 2, 3, 4, 40] * 30)] + [[None]]
    oracle = lambda points: total([parse(point or b"") for point in points])  # noqa: E731
    agree(backend, "ec_pubkey_combine(a)", rows, oracle, on_device=False)


def test_msm(backend):
    def oracle(points, scalars):
        exactly(32, *(scalar or b"" for scalar in scalars))
        terms = list(zip([parse(point or b"") for point in points], scalars, strict=True))
        return total([key.multiply(scalar) for key, scalar in terms if any(scalar)])

    g = times_g(1).format()
    rows = [*term_lists(Draw(11), [0, 1, 2, 2, 3, 4, 31, 32, 33, 64, 70] * 8), [[g], [be(1)] * 2], [[g], None]]
    rows.append([[g] * 64, [be(1)] * 32 + [be(N - 1)] * 32])
    agree(backend, "msm(a, b)", rows, oracle)


def test_msm_of_lists_that_span_batches(backend):
    lengths = [20_000, 14_000, 100, 0, 50]
    backend.con.execute(
        """CREATE TABLE terms AS SELECT list, i, if(list = 2 AND i = 99, NULL, ?[1 + i % 2]) AS p,
                  unhex(sha256(i::TEXT)) AS s
           FROM (SELECT list, unnest(range(?[list + 1])) AS i FROM range(5) t(list))""",
        [[raw(times_g(1)), raw(times_g(2))], lengths],
    )
    sums = [sum((1 + i % 2) * number(hashlib.sha256(b"%d" % i).digest()) for i in range(n)) for n in lengths]
    sql = "SELECT list, secp256k1_msm(list(p), list(s)) FROM terms GROUP BY list ORDER BY list"
    assert backend.compute(sql) == [(i, None if i == 2 else times_g(sums[i]).format()) for i in (0, 1, 2, 4)]


def prefix(key):
    return int.from_bytes(key.format()[1:9], "big", signed=True)


@pytest.mark.parametrize("wallets", [1, 3, 40])
def test_scan_silent_payments_and_key_match_with_keys_that_differ_by_row(backend, wallets):
    draw = Draw(wallets)
    keys = [(draw.scalar(), draw.getrandbits(255), [draw.scalar() for _ in range(w % 3 * 2)]) for w in range(1, 41)]
    rows, expected = [], []
    for _ in range(200):
        scan, spend, labels = draw.choice(keys[:wallets])
        tweak, paid = draw.scalar(), draw.choice([None, 0, *labels])
        log = spend + number(tagged(b"BIP0352/SharedSecret", times_g(scan * tweak).format() + bytes(4)))
        prefixes = [7, None, prefix(times_g(log + (12345 if paid is None else paid)))]
        points = [None, b"\2" + be(5), b"", *(times_g(label).format() for label in labels)]
        good = draw.random() < 0.9
        tweak, output = (draw.form(times_g(k)) if good else b"\2" + be(5) for k in (tweak, log))
        rows.append([prefixes, [be(scan), times_g(spend).format(), tweak], points, output])
        expected.append((paid is not None if good else None,) * 2)
    create_given(backend.con, rows, prefixes="BIGINT[]", keys="BLOB[]", labels="BLOB[]", output="BLOB")
    sql = """SELECT scan_silent_payments(prefixes, keys, labels), secp256k1_xonly_key_match(prefixes, output, labels)
             FROM given"""
    assert (backend.compute(sql) if wallets <= 16 else backend.con.execute(sql).fetchall()) == expected


def test_dictionary_vectors_on_many_threads(backend, tmp_path):
    keys = [PrivateKey(be(k)) for k in range(1, 8)]
    rows = [[key.public_key.format(), be(i), key.sign(be(i or 9), hasher=None)] for i, key in enumerate(keys)]
    assert ask(backend, "ecdsa_verify(a, b, c)", rows) == [False] + [True] * 6
    backend.con.execute(f"""SET threads = 4;
        COPY (SELECT i, a, if(i % 5 = 0, NULL, b) AS b, c FROM range(9000) t(i) JOIN given ON given.rowid = i % 7)
        TO '{tmp_path}/signatures.parquet' (ROW_GROUP_SIZE 2048)""")
    sql = f"SELECT i, secp256k1_ecdsa_verify(a, b, c) FROM '{tmp_path}/signatures.parquet' WHERE i % 3 > 0 ORDER BY i"
    assert backend.compute(sql) == [(i, None if i % 5 == 0 else i % 7 > 0) for i in range(9000) if i % 3]


@needs_proc
def test_a_list_that_outgrows_the_address_space_is_an_error():
    """DuckDB has room for each list, and our form of it takes over 300 MB."""
    script = """
        import duckdb, pathlib, resource
        con = connect(threads=1)
        key = "repeat('01', 32)"
        point = f"hex(secp256k1_ec_pubkey_create({key}))"
        points, prefixes = "list_resize([''], 5000000 + i)", "list_resize([1::TINYINT], 40000000 + i)"
        calls = [f"secp256k1_ec_pubkey_combine({points})", f"secp256k1_xonly_key_match({prefixes}, {point}, [])",
                 f"scan_silent_payments({prefixes}, [{key}, {point}, {point}], [])",
                 f"scan_silent_payments([1], [{key}, {point}, {point}], {points})"]
        used = int(pathlib.Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (300 << 20), -1))
        con.execute(f"SELECT len({points}) FROM range(1) t(i); SELECT len({prefixes}) FROM range(1) t(i)").fetchall()
        refused = 0
        for call in calls:
            try:
                con.execute(f"SELECT {call} FROM range(1) t(i)").fetchall()
            except duckdb.OutOfMemoryException:
                refused += 1
        report([refused, con.execute("SELECT 42").fetchone()[0]])
    """
    assert run_script(script).value == [4, 42]
