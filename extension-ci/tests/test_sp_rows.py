"""With no option, a row that cannot be read is an error, and nothing that the chain can hold is one."""

import json
import random
import re

import duckdb
import pytest

from support import last_scan
from test_sp_scan import KEYS, WALLET, load
from test_sp_tweak import AS_BLOBS, GOOD, INPUTS, KEY, hash160, tweak
from wallets import Wallet, tweak_of

WALLETS = (
    "[{name: 'other', scan_key: repeat('03', 32), spend_key: $2}, {name: 'ours', scan_key: hex($1), spend_key: $2}]"
)
# Each gives the height and the position of every payment in the rows {0}, with the labels {1}.
SCANS = {
    "sp_scan": "SELECT height, output_index FROM sp_scan(({0}), $1, $2, labels := {1})",
    "sp_scan_wallets": "SELECT height, output_index FROM sp_scan_wallets(({0}), WALLETS) WHERE wallet = 'ours'",
    "sp_match": "SELECT height, unnest(sp_match(tweak, outputs, $1, $2, {1})).output_index FROM ({0})",
}
BLOBS = "SELECT unhex(txid), height, unhex(tweak) AS tweak, [unhex(o) FOR o IN outputs] AS outputs FROM txs"


def scan(con, function, rows="FROM txs", labels="[]"):
    wallets = WALLETS.replace("$2}", f"$2, labels: {labels}}}")
    return sorted(con.execute(SCANS[function].format(rows, labels).replace("WALLETS", wallets), KEYS).fetchall())


def script(height, k=0, label=None):
    return b"\x51\x20" + WALLET.output(tweak_of(height), k, label).key


@pytest.mark.parametrize("function", SCANS)
@pytest.mark.parametrize(
    ("change", "words"),
    [("tweak[3:] AS tweak", "wrong length"), ("['xyz'] AS outputs", "an output that cannot be read")],
)
def test_a_row_that_cannot_be_read_is_an_error(con, tmp_path, function, change, words):
    load(con, tmp_path, [(height, [script(height), b"\xff"]) for height in range(3)])
    with pytest.raises(duckdb.Error, match=f"{words}.*the default; if you pass false for strict"):
        scan(con, function, f"FROM txs UNION ALL SELECT * REPLACE ({change}) FROM txs WHERE height = 1")


def odd_scripts():
    rng = random.Random(19)
    scripts = [rng.randbytes(length) for length in [*range(80), 520, 10_001, 1_000_000]]
    scripts += [
        bytes([opcode]) * length for opcode in (0, 0x4C, 0x4E, 0x6A, 0x30, 0x61) for length in (1, 8, 16, 33, 64)
    ]
    return [*scripts, b"\x51\x20" + bytes(32), b"\x51\x20" + b"\xff" * 32, b"\x22\x51\x20" + KEY[1:], b"bc1p"]


@pytest.mark.parametrize("function", SCANS)
@pytest.mark.parametrize("labels", ["[]", "range(10002)"])
@pytest.mark.parametrize("rows", ["FROM txs", BLOBS], ids=["hex", "blobs"])
def test_no_output_script_fails_a_scan_or_hides_a_payment(con, tmp_path, function, labels, rows):
    scripts = odd_scripts()
    last = len(scripts)
    load(con, tmp_path, [*((height, [odd]) for height, odd in enumerate(scripts)), (last, [*scripts, script(last)])])
    assert scan(con, function, rows, labels) == [(last, last + 1)]


@pytest.mark.parametrize("function", SCANS)
def test_a_few_prefixes_are_searched_however_many_labels_there_are(con, tmp_path, function):
    load(con, tmp_path, [(0, [bytes(8)]), (1, [script(1, 1), script(1, 0, 10_001)[2:10]]), (2, [script(2)])])
    assert scan(con, function, labels="range(10002)") == [(1, 1), (1, 2), (2, 1)]


def test_a_damaged_key_warns(con, tmp_path):
    load(con, tmp_path, [(7, [script(7)[3:]])])
    assert scan(con, "sp_scan") == []
    assert "at height 7 has an output that is a damaged key or a malformed script" in last_scan(con)["warning"]


@pytest.mark.parametrize("column", ["inputs", AS_BLOBS], ids=["hex", "blobs"])
def test_no_input_fails_sp_tweak(con, tmp_path, column):
    """Beside a sound input stands one that only a miner would accept. Some look like a mistake in an export."""
    taproot, p2sh, digits = b"\x51\x20" + KEY[1:], b"\xa9\x14" + hash160(b"a" * 48) + b"\x87", b"0" + b"a" * 49
    bare = [b"", b"\x51", digits, b"5120" + b"a" * 64, b"\x61" * 9999 + b"\x51", b"\x22" + taproot]
    bare += [b"\x16" + GOOD["prevout_script"], b"\x04\x52\x02\x01\x01"]
    odd = [{"prevout_script": script, "witness": witness} for script in bare for witness in ([], None)]
    pushed = b"\x19\x76\xa9\x14" + hash160(KEY) + b"\x88\xac"
    odd += [{"prevout_script": pushed, "script_sig": sig, "witness": None} for sig in (digits, b"\x21" + KEY)]
    odd += [{"prevout_script": p2sh, "script_sig": sig, "witness": None} for sig in (b"", digits, b"\x00" * 10_000)]
    witnesses = [[b"", b"0" * 65], [b"a" * 1_000_000, b"\xc0" + KEY[1:], b"\x50"], [b""] * 5000 + [b"\xc0" + KEY[1:]]]
    odd += [{"prevout_script": taproot, "witness": witness} for witness in witnesses]
    odd += [{"prevout_script": b"\x00\x20" + bytes(32), "witness": [b"ab" * 33]}]
    transactions = [[GOOD, GOOD | {"vout": 0} | change] for change in odd]
    path = tmp_path / "transactions.json"
    path.write_text(json.dumps([{"inputs": inputs} for inputs in transactions], default=bytes.hex))
    got = con.execute(f"SELECT sp_tweak({column}) FROM read_json(?, columns = {{inputs: '{INPUTS}'}})", [str(path)])
    assert [row[0] for row in got.fetchall()] == [tweak(inputs) for inputs in transactions]


def test_a_spent_script_that_looks_like_an_address_shows_no_key(con):
    (address,) = con.execute("SELECT bitcoin_address(bitcoin_script(?, 'p2pkh'))", [KEY]).fetchone()
    odd = GOOD | {"vout": 0, "prevout_script": address.encode().ljust(50), "script_sig": b"\x21" + KEY, "witness": []}
    assert con.execute("SELECT sp_tweak(?)", [[GOOD, odd]]).fetchone() == (tweak([GOOD, odd]),)


@pytest.mark.parametrize("strict", ["", ", NULL"])
def test_sp_tweak_is_strict(con, strict):
    inputs = "[{txid: repeat('09', 32), vout: 0, script_sig: '', witness: [], prevout_script: NULL}]"
    with pytest.raises(duckdb.Error, match="NULL prevout_script"):
        con.execute(f"SELECT sp_tweak({inputs}{strict})")


@pytest.mark.parametrize("function", SCANS)
def test_a_script_that_pushes_the_wallets_script_is_no_payment(con, tmp_path, function):
    pushes = [(height, [b"\x22" + script(height), script(height).hex().encode()]) for height in range(40)]
    load(con, tmp_path, [*pushes, (40, [script(40)])])
    assert scan(con, function) == [(40, 1)]
    assert function == "sp_match" or "length byte" in last_scan(con)["warning"]
    assert con.execute("SELECT sum(len(sp_outputs(outputs))) FROM txs").fetchone() == (1,)


@pytest.mark.parametrize("function", [*SCANS, "sp_outputs"])
@pytest.mark.parametrize(("rows", "start"), [("FROM txs", "s[3:]"), (BLOBS, "s[2:]")], ids=["hex", "blobs"])
def test_an_export_with_a_length_before_every_script_is_told_how_to_strip_it(con, tmp_path, function, rows, start):
    def found(outputs, count=32):
        outputs, name = (f"sp_outputs({outputs})", "sp_scan") if function == "sp_outputs" else (outputs, function)
        return scan(con, name, f"SELECT * REPLACE ({outputs} AS outputs) FROM ({rows}) WHERE height < {count}")

    load(con, tmp_path, [(height, [b"\x22" + script(height)]) for height in range(32)])
    assert found("outputs", 31) == []
    with pytest.raises(duckdb.Error, match=f"32 rows have a length byte.*{re.escape(start)}"):
        found("outputs")
    assert found(f"[{start} FOR s IN outputs]") == [(height, 1) for height in range(32)]


def load_split(con, tmp_path, between):
    """Creates `split`, whose first and last rows are a transaction's outputs for k = 0 and k = 1."""
    load(con, tmp_path, [(1, [script(1, 0)]), (1, [script(1, 1)])])
    con.execute(f"""CREATE TABLE split AS SELECT if(rowid = 0, -1, {between}) AS place, * FROM txs
        UNION ALL SELECT i, printf('ff%062x', i), 2, '{tweak_of(2).format().hex()}', ['51']
        FROM range({between}) r(i)""")


@pytest.mark.parametrize("function", ["sp_scan", "sp_scan_wallets"])
@pytest.mark.parametrize("order", ["place", "place DESC"])
@pytest.mark.parametrize(("between", "limit"), [(0, ""), (20_000, ""), (5000, "LIMIT 9999")])
def test_a_paying_transaction_with_a_row_for_each_output_is_refused(con, tmp_path, function, order, between, limit):
    load_split(con, tmp_path, between)
    con.execute(f"CREATE TABLE sorted AS SELECT * EXCLUDE place FROM split ORDER BY {order}")
    with pytest.raises(duckdb.Error, match="a transaction has several rows") as caught:
        scan(con, function, f"FROM sorted {limit}")
    grouped = re.search(r"SELECT txid, .* GROUP BY txid, height, tweak", str(caught.value))[0]
    assert scan(con, function, grouped.replace("…", "sorted WHERE height = 1")) == [(1, 1), (1, 2)]


@pytest.mark.parametrize("function", SCANS)
@pytest.mark.parametrize("rows", ["FROM txs", BLOBS], ids=["hex", "blobs"])
def test_one_script_without_a_length_shows_that_the_export_has_none(con, tmp_path, function, rows):
    load(
        con, tmp_path, [*((height, [b"\x22" + script(height)]) for height in range(40)), (40, [GOOD["prevout_script"]])]
    )
    assert scan(con, function, rows) == []
    assert con.execute(f"SELECT sum(len(sp_outputs(outputs))) FROM ({rows})").fetchone() == (0,)


def test_sp_outputs_leaves_out_scripts_of_32_bytes(con):
    assert con.execute("SELECT sum(len(sp_outputs([printf('1f%062x', range)]))) FROM range(99)").fetchone() == (0,)


@pytest.mark.parametrize("function", ["sp_scan", "sp_scan_wallets"])
@pytest.mark.parametrize("bare", [slice(2, 34), slice(2, 10)], ids=["key", "prefix"])
def test_a_bare_payment_among_scripts_warns(con, tmp_path, function, bare):
    for paid, other, warns in [
        (script(1)[bare], script(3), True),
        (script(1)[bare], script(3)[bare], False),
        (script(1), script(3)[bare], False),
    ]:
        load(con, tmp_path, [(1, [paid]), (2, [other])])
        assert scan(con, function) == [(1, 1)]
        assert ("bare key or prefix" in (last_scan(con)["warning"] or "")) == warns


def test_rows_that_are_no_split_transaction(con, tmp_path):
    outputs = [script(1, 0), script(1, 1), b"\x51"]
    load(con, tmp_path, [(1, outputs), (1, outputs), (1, [outputs[1][2:], outputs[0][2:10]])])
    assert len(scan(con, "sp_scan")) == 6
    load(con, tmp_path, [(1, [script(1, 0)]), (1, [script(1, 1)])])
    assert scan(con, "sp_scan", "SELECT * REPLACE (NULL AS txid) FROM txs") == [(1, 1)]
    assert con.execute("FROM sp_scan((FROM txs), ?, ?)", [Wallet(1).scan_key, KEYS[1]]).fetchall() == []
