"""`sp_tweak` on damaged and unusual inputs, against BIP-352's input rules written on libsecp256k1."""

import hashlib
import json
import random
import re

import duckdb
import pytest
from coincurve import PublicKey
from embit.networks import NETWORKS
from embit.script import Script

from support import last_scan, run_script
from wallets import N, Wallet, tagged_hash, times_g, tweak_of

NUMS = hashlib.sha256(times_g(1).format(compressed=False)).digest()
INPUTS = "STRUCT(txid VARCHAR, vout BIGINT, script_sig VARCHAR, witness VARCHAR[], prevout_script VARCHAR)[]"
AS_BLOBS = """[{txid: unhex(i.txid), vout: i.vout, script_sig: unhex(i.script_sig),
    witness: [unhex(item) FOR item IN i.witness], prevout_script: unhex(i.prevout_script)} FOR i IN inputs]"""


def hash160(data):
    return hashlib.new("ripemd160", hashlib.sha256(data).digest()).digest()


def parse(key):
    try:
        return PublicKey(key) if len(key) == 33 else None
    except ValueError:
        return None


def input_key(script, script_sig, witness):
    def is_like(pattern, data=script):
        return re.fullmatch(pattern, data.hex())

    if is_like("76a914.{40}88ac"):
        windows = (script_sig[i : i + 33] for i in range(len(script_sig)))
        return next((parse(key) for key in windows if len(key) == 33 and hash160(key) == script[3:23]), None)
    if not witness:
        return None
    if is_like("0014.{40}") or (is_like("a914.{40}87") and is_like("160014.{40}", script_sig)):
        return parse(witness[-1])
    if is_like("5120.{64}"):
        items = len(witness) - (len(witness) > 1 and witness[-1][:1] == b"\x50")
        return None if items > 1 and witness[items - 1][1:33] == NUMS else parse(b"\x02" + script[2:])
    return None


def tweak(inputs):
    scripts = [i["prevout_script"] for i in inputs]
    if any(4 <= len(s) <= 42 and 0x52 <= s[0] <= 0x60 and s[1] == len(s) - 2 for s in scripts):
        return None
    keys = list(filter(None, (input_key(i["prevout_script"], i["script_sig"], i["witness"]) for i in inputs)))
    try:
        total = PublicKey.combine_keys(keys) if keys else None
    except ValueError:
        return None
    outpoints = [i["txid"][::-1] + i["vout"].to_bytes(4, "little") for i in inputs]
    return total and total.multiply(tagged_hash("BIP0352/Inputs", min(outpoints) + total.format())).format()


def random_input(rng):
    # Few keys and txids, so that sums double and cancel and outpoints tie.
    key = times_g(rng.choice([1, 2, 3, N - 1, N - 2, N - 3])).format(compressed=rng.random() < 0.9)
    signature, nested = rng.randbytes(71), b"\x00\x14" + hash160(key)
    control = b"\xc0" + rng.choice([NUMS, key[1:33]]) + rng.randbytes(rng.choice([0, 32]))
    taproot = rng.choice([[signature], [b"\x51", control], [signature, b"\x51", control], [control], []])
    pushes = bytes([71]) + signature + bytes([len(key)]) + key + rng.choice([b"", b"\x21" + b"\x02" * 33 + b"\x75"])
    length = rng.choice([1, 2, 20, 32, 40, 41])
    script, script_sig, witness = rng.choice(
        [
            (b"\x76\xa9\x14" + hash160(key) + b"\x88\xac", pushes, []),
            (b"\xa9\x14" + hash160(nested) + b"\x87", b"\x16" + nested, [signature, key]),
            (nested, b"", [signature, key]),
            (b"\x51\x20" + key[1:33], b"", taproot),
            (b"\x51\x20" + key[1:33], b"", [*taproot, b"\x50" + rng.choice([b"", NUMS])]),
            (bytes([rng.choice([0, 0x50, 0x51, 0x52, 0x60, 0x61]), length]) + rng.randbytes(length), b"", [key]),
        ]
    )
    return {
        "txid": bytes([rng.randrange(2), *[7] * 30, rng.randrange(2)]),
        "vout": rng.choice([0, 1, 255, 256, 2**32 - 1]),
        "script_sig": damage(rng, script_sig),
        "witness": [damage(rng, item) for item in witness if rng.random() < 0.95],
        "prevout_script": damage(rng, script),
    }


def damage(rng, data):
    at = rng.choice([0, 1, max(0, len(data) - 1), rng.randrange(len(data) + 1)])
    changes = [data[:at], data[at:], data + b"\0", data[:at] + rng.randbytes(1) + data[at + 1 :]]
    return rng.choice(changes) if rng.random() < 0.12 else data


@pytest.mark.parametrize("column", ["inputs", AS_BLOBS], ids=["hex", "blobs"])
def test_fuzzed_transactions(con, tmp_path, column):
    rng = random.Random(352)
    transactions = [[random_input(rng) for _ in range(rng.choice([0, 1, 1, 1, 2, 2, 5]))] for _ in range(6000)]
    path = tmp_path / "transactions.json"
    path.write_text(json.dumps([{"inputs": inputs} for inputs in transactions], default=bytes.hex))
    sql = f"SELECT sp_tweak({column}) FROM read_json(?, columns = {{inputs: '{INPUTS}'}})"
    got = [row[0] for row in con.execute(sql, [str(path)]).fetchall()]
    assert got == [tweak(inputs) for inputs in transactions]
    assert 2000 < got.count(None) < 4000


KEY = times_g(5).format()
GOOD = {"txid": b"\x09" * 32, "vout": 1, "script_sig": b"", "witness": [KEY], "prevout_script": b"\x00\x14" + bytes(20)}


def tweak_in_sql(con, inputs, strict=False):
    text = json.loads(json.dumps(inputs, default=bytes.hex))
    return con.execute(f"SELECT sp_tweak(?::JSON::{INPUTS}, ?)", [json.dumps(text), strict]).fetchone()[0]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"witness": None}, "NULL witness"),
        ({"witness": ["zz", KEY]}, "witness item"),
        ({"witness": ["zz", KEY, KEY, KEY]}, "witness item"),
        ({"script_sig": "0"}, "script_sig"),
        ({"prevout_script": None}, "NULL prevout_script"),
        ({"prevout_script": "bc1qw508d6qejxtdg4y5r3zarvary0c5xw7kv8f3t5"}, "prevout_script that is neither"),
    ],
)
def test_an_unreadable_input_gives_only_its_outpoint(con, change, cause):
    first = GOOD | {"vout": 0}
    assert tweak_in_sql(con, [first | change, GOOD]) == tweak([first | {"witness": []}, GOOD])
    assert tweak_in_sql(con, [first | change]) is None
    with pytest.raises(duckdb.Error, match=f"input 2 .*{cause}"):
        tweak_in_sql(con, [GOOD, first | change], strict=True)


@pytest.mark.parametrize("outpoint", [{"txid": None, "vout": None}, {"txid": bytes(32), "vout": 2**32 - 1}])
def test_a_coinbase_needs_no_prevout(con, outpoint):
    assert tweak_in_sql(con, [GOOD | outpoint | {"prevout_script": None}], strict=True) is None


def test_a_null_prevout_warns_in_later_queries_too_and_at_most_once_a_second():
    done = run_script("""
        import sys, time
        con = connect()
        sql = '''SELECT count(sp_tweak([{txid: repeat(?, 32), vout: i, script_sig: '', witness: [],
                                         prevout_script: NULL}], false)) FROM range(100000) r(i)'''
        con.execute(sql, ["00"]).fetchall()
        print("after coinbases", file=sys.stderr, flush=True)
        started = time.monotonic()
        for _ in range(2):
            con.execute(sql, ["09"]).fetchall()
            time.sleep(1.1)
        report(time.monotonic() - started)
    """)
    before, after = done.stderr.split("after coinbases")
    assert "prevout_script" not in before
    assert 2 <= after.count("NULL prevout_script") <= done.value


def forms_of(script):
    """As exports hold it: after its length, and as an address of each network."""
    addresses = [Script(script).address(NETWORKS[network]) for network in ["main", "test", "regtest"]]
    return [(bytes([len(script)]) + script).hex(), *addresses, f" {addresses[0]}\n"]


def test_a_prevout_may_be_an_address_or_have_its_length(con):
    nested = b"\x00\x14" + hash160(KEY)
    for change in [
        {"prevout_script": nested},
        {"prevout_script": b"\x51\x20" + KEY[1:]},
        {"prevout_script": b"\x76\xa9\x14" + hash160(KEY) + b"\x88\xac", "script_sig": b"\x21" + KEY, "witness": None},
        {"prevout_script": b"\xa9\x14" + hash160(nested) + b"\x87", "script_sig": b"\x16" + nested},
    ]:
        expected = tweak([GOOD | change])
        for form in forms_of(change["prevout_script"]):
            assert expected and tweak_in_sql(con, [GOOD | change | {"prevout_script": form}], strict=True) == expected
    version_2 = "bc1zw508d6qejxtdg4y5r3zarvaryvaxxpcs"
    assert tweak_in_sql(con, [GOOD, GOOD | {"prevout_script": version_2}], strict=True) is None


def test_a_transaction_has_a_length_before_every_prevout_or_before_none(con):
    def with_lengths(*inputs):
        return [i | {"prevout_script": bytes([len(i["prevout_script"])]) + i["prevout_script"]} for i in inputs]

    p2pkh = {"prevout_script": b"\x76\xa9\x14" + hash160(KEY) + b"\x88\xac", "script_sig": b"\x21" + KEY}
    legacy = GOOD | p2pkh | {"vout": 7, "witness": []}
    p2pk, version_2 = (legacy | {"prevout_script": s} for s in (b"\x21" + KEY + b"\xac", b"\x52\x02\x01\x01"))
    for inputs in [[legacy, GOOD], [legacy, p2pk], [GOOD, version_2]]:
        assert tweak_in_sql(con, with_lengths(*inputs), strict=True) == tweak(inputs)
    for inputs in [[*with_lengths(legacy), legacy], [p2pk, *with_lengths(legacy)]]:
        assert tweak_in_sql(con, inputs, strict=True) == tweak(inputs)
    with pytest.raises(duckdb.Error, match="NULL witness"):
        tweak_in_sql(con, with_lengths(GOOD | {"witness": None}, GOOD), strict=True)
    # As a script of one push, this is a valid input.
    assert tweak_in_sql(con, with_lengths(legacy | {"script_sig": b"1" * 50}), strict=True) is None


@pytest.mark.parametrize("column", ["?::VARCHAR[]", "[encode(text) FOR text IN ?]"])
def test_an_output_may_be_an_address(con, column):
    wallet = Wallet()
    output = wallet.output(tweak_of(0))
    others = forms_of(b"\x00\x14" + bytes(20)) + forms_of(b"\xa9\x14" + bytes(20) + b"\x87")
    sql = f"SELECT output_index FROM sp_scan((SELECT '', 1, ?, {column}), ?, ?, strict := true)"
    addresses = forms_of(b"\x51\x20" + output.key)[1:]
    for form in [*addresses, addresses[0].upper()]:
        parameters = [tweak_of(0).format(), [*others, form], wallet.scan_key, wallet.spend_key]
        assert con.execute(sql, parameters).fetchall() == [(len(others) + 1,)]
        assert con.execute("SELECT sp_outputs(?)", [[*others, form]]).fetchone() == ([output.prefix],)


def test_a_mistyped_address_is_no_silent_miss(con):
    wallet, mistyped = Wallet(), forms_of(b"\x51\x20" + KEY[1:])[1][:-1]
    parameters = [KEY, mistyped, wallet.scan_key, wallet.spend_key]
    con.execute("FROM sp_scan((SELECT '', 1, ?, [?]), ?, ?, strict := false)", parameters).fetchall()
    assert last_scan(con)["rows_invalid"] == 1
    with pytest.raises(duckdb.Error, match="no valid Bitcoin address"):
        con.execute("SELECT sp_outputs([?])", [mistyped]).fetchall()


def test_empty_cells_and_pasted_hex(con):
    pasted = {"script_sig": None, "witness": [None, f" 0x{KEY.hex().upper()} "], "txid": "0X" + "09" * 32}
    assert tweak_in_sql(con, [GOOD | pasted]) == tweak([GOOD])


@pytest.mark.parametrize(
    "change", [{"txid": None}, {"txid": b"\x01" * 31}, {"vout": None}, {"vout": -1}, {"vout": 2**32}]
)
def test_an_unknown_outpoint_never_gives_a_wrong_tweak(con, change):
    with pytest.raises(duckdb.Error, match=r"input 2 .*32-byte txid"):
        tweak_in_sql(con, [GOOD, GOOD | change])
    coinbase = GOOD | change | {"prevout_script": None}
    assert tweak_in_sql(con, [coinbase]) is None


@pytest.mark.parametrize("field", ["prevout_script", "script_sig", "witness"])
def test_hex_text_inside_a_blob_is_not_taken_for_an_input_without_a_key(con, field):
    key = times_g(7).format()
    given = {"prevout_script": b"\x00\x14" + bytes(20), "script_sig": bytes(23), "witness": key}
    sql = """SELECT sp_tweak([{txid: repeat('09', 32), vout: 0, script_sig: $script_sig,
                               witness: ['30'::BLOB, $witness], prevout_script: $prevout_script}], true)"""
    assert con.execute(sql, given).fetchall() != [(None,)]
    with pytest.raises(duckdb.Error, match="hex text inside a BLOB"):
        con.execute(sql, given | {field: given[field].hex().encode()}).fetchall()
