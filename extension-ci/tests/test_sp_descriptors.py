"""Wallets as they are exported (BIP-392, BIP-393). Keys are encoded by embit, and computed by libsecp256k1."""

import random
import re

import duckdb
import pytest
from embit import base58, bech32, bip32
from embit.descriptor.checksum import add_checksum
from embit.networks import NETWORKS

from wallets import N, Wallet, be, times_g, tweak_of


def bech32m(prefix, payload, version=0):
    return bech32.bech32_encode(bech32.Encoding.BECH32M, prefix, [version, *bech32.convertbits(payload, 8, 5)])


def wif(secret, version=b"\x80", end=b"\x01"):
    return base58.encode_check(version + be(secret) + end)


def even(secret):
    return secret if times_g(secret).format()[0] == 2 else N - secret


def address(wallet, prefix="sp"):
    return bech32m(prefix, times_g(wallet.scan).format() + wallet.spend_key)


ACCOUNT = bip32.HDKey.from_seed(bytes(range(32))).derive("m/352h/0h/0h")
WALLET = Wallet(0, *(int.from_bytes(ACCOUNT.derive(path).secret, "big") for path in ["m/1h/0", "m/0h/0"]))
SCAN, SPEND, ORIGIN = wif(WALLET.scan), WALLET.spend_key.hex(), "[deadbeef/352h/0h/0h]"
XPRV, XPUB = ACCOUNT.to_base58(), ACCOUNT.derive("m/0h").to_public().to_base58()
TPRV = ACCOUNT.to_base58(NETWORKS["test"]["xprv"])
WATCHING, SPENDING = WALLET.scan_key + WALLET.spend_key, WALLET.scan_key + be(WALLET.spend)
SPSCAN, SPSPEND = bech32m("spscan", WATCHING), bech32m("spspend", SPENDING)
SPARROW = (
    f"# Single argument descriptor:\n{add_checksum(f'sp({ORIGIN}{SPSCAN})?bh=850000')}\n\n# Two argument descriptor:\n"
    f"{add_checksum(f'sp([deadbeef/352h/0h/0h/1h/0]{SCAN},[deadbeef/352h/0h/0h/0h/0]{SPEND})?bh=850000')}\n"
)

#: The text, the prefix of its address, and whether it can spend.
EXPORTS = [
    (SPSCAN, "sp", False),
    (f" {SPSCAN.upper()}\n", "sp", False),
    (SPSPEND, "sp", True),
    (bech32m("tspscan", WATCHING), "tsp", False),
    (add_checksum(f"sp({bech32m('tspspend', SPENDING)})"), "tsp", True),
    (add_checksum(f"sp([deadbeef/352'/0'/0']{SPSCAN})?gl=30&xx={10**30}"), "sp", False),
    (f"sp({SCAN},{SPEND})", "sp", False),
    (f"sp({WALLET.scan_key.hex()}, {ORIGIN}{SPEND})", "sp", False),
    (f"sp({SCAN},{wif(WALLET.spend)})", "sp", True),
    (f"sp({wif(WALLET.scan, bytes([0xEF]))},{SPEND})", "tsp", False),
    (add_checksum(f"sp({ORIGIN}{XPRV}/1h/0,{XPUB}/0)"), "sp", False),
    (f"sp({TPRV}/1'/0,{TPRV}/0h/0)", "tsp", True),
    (SPARROW, "sp", False),
    (("\ufeff" + SPARROW.replace("\n", "\r\n")).encode(), "sp", False),
    (f"{SPSCAN}\n{SPSPEND}", "sp", True),
]

TWEAK = tweak_of(0)
LABELS = [None, 0, 3, 4, 9]
OUTPUTS = [WALLET.output(TWEAK, 0, label).key.hex() for label in LABELS]
ROW = f"(SELECT 'ab', 1, '{TWEAK.format().hex()}', {OUTPUTS})"
SCANS = {
    "sp_scan": f"SELECT label FROM sp_scan({ROW}, ?, ?, labels := ?::INTEGER[]) ORDER BY output_index",
    "sp_match": f"SELECT unnest(sp_match('{TWEAK.format().hex()}', {OUTPUTS}, ?, ?, ?::INTEGER[])).label",
    "sp_scan_wallets": f"""SELECT label FROM sp_scan_wallets({ROW},
        [{{name: 1, scan_key: ?, spend_key: ?, labels: ?::INTEGER[]}}]) ORDER BY output_index""",
}


def value(con, sql, *parameters):
    return con.execute(f"SELECT {sql}", parameters).fetchone()[0]


def found(con, function, scan_key, spend_key=None, labels=()):
    return [row[0] for row in con.execute(SCANS[function], [scan_key, spend_key, list(labels)]).fetchall()]


@pytest.mark.parametrize(("text", "prefix", "can_spend"), EXPORTS, ids=range(len(EXPORTS)))
def test_an_export_gives_the_wallet(con, text, prefix, can_spend):
    wallet = value(con, "sp_wallet(?)", text)
    assert list(wallet.values())[:3] == [WALLET.scan_key, WALLET.spend_key, address(WALLET, prefix)]
    assert wallet["can_spend"] == can_spend
    assert value(con, "sp_wallet(?, NULL)", text) == wallet
    assert value(con, "sp_address(?, NULL)", text) == wallet["address"]
    for function in SCANS:
        for spend_key in [None, "", SPEND, WALLET.spend_point.format(compressed=False), wallet["address"]]:
            assert found(con, function, text, spend_key) == [None, 0]

    coin = WALLET.output(TWEAK, 0, 3)
    secret = even((WALLET.spend + int.from_bytes(coin.spend_tweak, "big")) % N)
    own = "mainnet" if prefix == "sp" else "signet"
    for network, version in [("mainnet", b"\x80"), ("signet", b"\xef"), ("sprt", b"\xef")]:
        expected = add_checksum(f"rawtr({wif(secret, version) if can_spend else coin.key.hex()})")
        assert value(con, "sp_output_descriptor(?, ?, ?)", text, coin.spend_tweak, network) == expected
        assert network != own or value(con, "sp_output_descriptor(?, ?)", text, coin.spend_tweak.hex()) == expected


@pytest.mark.parametrize("function", SCANS)
def test_ml_adds_labels(con, function):
    assert found(con, function, f"sp({SPSCAN})?ml=0") == [None, 0]
    assert found(con, function, f"sp({SPSCAN})?ml=3") == [None, 0, 3]
    assert found(con, function, f"sp({SPSCAN})?ml=3", labels=[9, 2]) == [None, 0, 3, 9]
    with pytest.raises(duckdb.Error, match="at most 1,000,000 labels"):
        found(con, function, f"sp({SPSCAN})?ml={2**32 - 1}")


def test_annotations_nulls_and_rows_that_differ(con):
    texts = [SPSCAN, None, SPARROW, f"sp({SPSCAN})?ml=5&bh=0", f"{SPSCAN}?bh=9&ml=1\n{SPSCAN}?bh=7&ml=2"]
    sql = "SELECT w IS NULL, w.birth_height, w.max_label FROM (SELECT sp_wallet(unnest(?)) AS w)"
    expected = [(False, None, None), (True, None, None), (False, 850000, None), (False, 0, 5), (False, 7, 2)]
    assert con.execute(sql, [texts]).fetchall() == expected
    sql = "[sp_output_descriptor(w, repeat('00', 32))[7:-11] FOR w IN ?]"
    assert value(con, sql, [SPSCAN, SPSPEND, None, SPSCAN]) == [SPEND[2:], wif(even(WALLET.spend)), None, SPEND[2:]]
    assert con.execute(
        f"SELECT count(*) FROM sp_scan_wallets({ROW}, [{{name: 1, scan_key: ?}}])", [SPSCAN]
    ).fetchone() == (2,)


def test_a_bare_scan_key(con):
    for scan_key in [SCAN, f"{SCAN}\n".encode(), wif(WALLET.scan, b"\xef")]:
        assert found(con, "sp_scan", scan_key, SPEND) == [None, 0]
    assert value(con, "sp_wallet(?, ?).address", wif(WALLET.scan, b"\xef"), SPEND) == address(WALLET, "tsp")
    assert value(con, "sp_wallet(?, ?).spend_key", WALLET.scan_key, address(WALLET, "sprt")) == WALLET.spend_key


@pytest.mark.parametrize(
    ("scan_key", "spend_key", "network"),
    [
        (SPSCAN, None, "mainnet"),
        (f"sp({TPRV}/1h/0,{SPEND})", None, "testnet"),
        (f"sp([deadbeef/352h/1h/0h]{WALLET.scan_key.hex()},{SPEND})", None, None),
        (f"sp({WALLET.scan_key.hex()},{SPEND})", address(WALLET, "tsp"), "testnet"),
        (f"sp({WALLET.scan_key.hex()},{SPEND})\n{bech32m('tspscan', WATCHING)}", None, "testnet"),
        (WALLET.scan_key, SPEND, None),
        (WALLET.scan_key, address(WALLET, "sprt"), "testnet"),
        (SCAN, SPEND, "mainnet"),
    ],
    ids=range(8),
)
def test_the_network_is_the_one_that_the_keys_name(con, scan_key, spend_key, network):
    assert value(con, "sp_wallet(?, ?).network", scan_key, spend_key) == network


def test_a_coins_secret_key_has_an_even_y(con):
    secrets = {tweak: (WALLET.spend + tweak) % N for tweak in range(16)}
    assert {times_g(secret).format()[0] for secret in secrets.values()} == {2, 3}
    for tweak, secret in secrets.items():
        exported = base58.decode_check(value(con, "sp_output_descriptor(?, ?)[7:-11]", SPSPEND, be(tweak)))[1:33]
        assert times_g(int.from_bytes(exported, "big")).format() == b"\2" + times_g(secret).format()[1:]


def test_the_example_of_bip_392(con):
    scan, spend = (
        "L4rK1yDtCWekvXuE6oXD9jCYfFNV2cWRpVuPLBcCU2z8TrisoyY1",
        "0260b2003c386519fc9eadf2b5cf124dd8eea4c4e68d5e154050a9346ea98ce600",
    )
    wallet = value(con, "sp_wallet(?)", f"sp({scan},{spend})")
    assert (wallet["scan_key"], wallet["spend_key"].hex()) == (base58.decode_check(scan)[1:33], spend)


BAD_ANNOTATIONS = ["Bh=1", "bh=", "bh", "bh=-1", "bh=abc", "bh=01", "=100", "bh=1&", "", "bh=1&bh=2", "bh=1?gl=2"]
MISTAKES = [
    *((add_checksum(f"sp({SPSCAN})?{pairs}"), "annotations") for pairs in BAD_ANNOTATIONS),
    (f"sp({SPSCAN})?bh={2**31}", "bh is too large"),
    (f"sp({SPSCAN})?ml={2**32}", "ml is too large"),
    (SPARROW.replace("850000", "850001"), "checksum after #"),
    (add_checksum(f"sp({SPSCAN})")[:-1], "checksum after #"),
    (f"sp({SPSCAN})#", "checksum after #"),
    (f"sp({SPSCAN[:60]}", "cut short"),
    (SPSPEND[:-1], "wrong checksum"),
    (f"sp({SCAN[:-1]},{SPEND})", "wrong checksum"),
    (f"sp({XPRV[:-1]}/1h/0,{SPEND})", "wrong checksum"),
    (f"sp({SCAN}/0,{SPEND})", "stray character"),
    (bech32m("spscan", WATCHING, version=1), "unknown kind, version"),
    (bech32m("spscan1x", WATCHING), "unknown kind"),
    (bech32m("spscan", SPENDING), "length"),
    (bech32m("spspend", WATCHING), "length"),
    (bech32m("spspend", WALLET.scan_key + be(N)), "order of the curve"),
    (bech32m("spscan", WALLET.scan_key + b"\x02" + bytes(32)), "not a point"),
    (bech32m("spscan", WALLET.scan_key + b"\x05" + WALLET.spend_key[1:]), "not a point"),
    ("sp()", "takes one spscan"),
    (f"sp({XPUB})", "takes one spscan"),
    (f"sp({SPSCAN},{SPSCAN})", "takes one spscan"),
    (f"sp({SCAN},{SPEND},{SPEND})", "takes one spscan"),
    (f"sp({XPUB},{XPUB})", "must be the scan secret key"),
    (f"sp({SPEND},{SCAN})", "must be the scan secret key"),
    (f"sp({wif(WALLET.scan, end=b'')},{SPEND})", "compressed keys only"),
    (f"sp({SCAN},{WALLET.spend_point.format(compressed=False).hex()})", "compressed keys only"),
    (f"sp({SCAN},{SPEND[2:]})", "32 bytes of hex"),
    (f"sh(sp({SPSCAN}))", r"not of the form sp\("),
    (f"# Receive descriptor:\nwpkh({XPUB}/0/*)", "export the descriptor of a Silent Payments wallet"),
    (f"sp({SCAN},musig({SPEND},{XPUB}))", "musig.*export"),
    ("zoo " * 11 + "wrong", "seed phrase.*export"),
    (" ".join(f"{i}. zoo" for i in range(1, 13)), "seed phrase.*export"),
    (f"sp({XPRV}/1h/*,{SPEND})", "one key"),
    (f"sp({SCAN},{XPUB}/<0;1>)", "one key"),
    (f"sp({SCAN},{XPUB}/0h)", "hardened"),
    (f"sp([deadbee/0h]{SPSCAN})", "key origin"),
    (f"sp({TPRV}/1h/0,{XPUB}/0)", "mainnet and the other"),
    (f"{SPSCAN}\nsp({wif(5)},{SPEND})", "different wallets"),
    (SPSCAN * 600, "far more than any"),
]


def refusal(con, sql, parameters):
    """The error's message, which holds no run of 6 characters from any key."""
    with pytest.raises(duckdb.Error) as raised:
        con.execute(sql, parameters).fetchall()
    message = str(raised.value)
    for key in [SPSCAN[8:], SPSPEND[9:], SCAN, SPEND, XPRV, XPUB, WALLET.scan_key.hex()]:
        assert not any(key[at : at + 6] in message for at in range(len(key) - 5)), message
    return message


def test_a_mistake_is_named_and_no_key_is_quoted(con):
    calls = ["SELECT sp_wallet(?)", "SELECT sp_output_descriptor(?, repeat('01', 32))", f"FROM sp_scan({ROW}, ?, NULL)"]
    for text, cause in MISTAKES:
        for sql in calls:
            assert re.search(cause, refusal(con, sql, [text])), (text, sql)
    for sql, parameters, cause in [
        (SCANS["sp_scan"], [SPSCAN, Wallet(1).spend_key, []], "does not agree"),
        (SCANS["sp_scan_wallets"], [SPSCAN, address(Wallet(1, spend=WALLET.spend)), []], "another scan key"),
        (SCANS["sp_scan"], [SCAN, None, []], "spend_key is NULL"),
        (SCANS["sp_scan"], [wif(WALLET.scan, end=b""), SPEND, []], "WIF, but for an uncompressed key"),
        (SCANS["sp_scan"], [SCAN, SPSCAN, []], "spend_key looks like a Silent Payments descriptor"),
        ("SELECT sp_wallet(?)", [SCAN], "WIF; export"),
        ("SELECT sp_output_descriptor(?, ?)", [SPSPEND, be(N)], "order of the curve"),
        ("SELECT sp_output_descriptor(?, ?)", [SPSPEND, be(N - WALLET.spend)], "cancels"),
        ("SELECT sp_output_descriptor(?, ?)", [SPSCAN, be(N - WALLET.spend)], "cancels"),
        ("SELECT sp_output_descriptor(?, ?)", [SPSCAN, bytes(31)], "32 bytes, got 31"),
        ("SELECT sp_output_descriptor(?, ?, ?)", [SPSCAN, bytes(32), SCAN], "network must be"),
    ]:
        assert cause in refusal(con, sql, parameters)


def test_a_mistyped_descriptor_is_refused(con):
    rng = random.Random(392)
    for text in [add_checksum(f"sp({ORIGIN}{SPSPEND})?ml=3"), add_checksum(f"sp({XPRV}/1h/0,{SPEND})")]:
        for _ in range(150):
            at = rng.randrange(len(text))
            typed = rng.choice([c for c in ["", "é", *"q1(),[]/?#'*"] if c != text[at]])
            assert "bug" not in refusal(con, "SELECT sp_wallet(?)", [text[:at] + typed + text[at + 1 :]])


def test_address_prefixes_are_matched_whole(con):
    for network, prefix in [("sp", "sp"), ("tsp", "tsp"), ("SPRT", "sprt"), ("regtest", "tsp")]:
        assert value(con, "sp_address(?, ?, NULL, ?)", SCAN, SPEND, network) == address(WALLET, prefix)
        assert found(con, "sp_scan", SCAN, address(WALLET, prefix)) == [None, 0]
    for prefix in ["sp1x", "tsp1y", "sprt1"]:
        assert "its prefix" in refusal(con, SCANS["sp_scan"], [SCAN, address(WALLET, prefix), []])
