"""Keys as people paste them, and their mistakes, in each function that takes a wallet."""

import re

import duckdb
import pytest

from wallets import N, Wallet, be, raw, times_g, tweak_of

# The receiver of BIP-352's test vectors.
SCAN = "0f694e068028a717f8af6b9411f9a133dd3565258714cc226594b34db90c1f2c"
SPEND_SECRET = "9d6ad855ce3417ef84e836892e5a56392bfba05fa5d97ccea30e266f540e08b3"
ADDRESS = (
    "sp1qqgste7k9hx0qftg6qmwlkqtwuy6cycyavzmzj85c6qdfhjdpdjtdgq"
    "juexzk6murw56suy3e0rd2cgqvycxttddwsvgxe2usfpxumr70xc9pkqwv"
)
WALLET = Wallet(scan=int(SCAN, 16), spend=int(SPEND_SECRET, 16))
SPEND = WALLET.spend_key.hex()
OUTPUT = WALLET.output(tweak_of(0))
ROW = f"(SELECT 'ab', 1, '{tweak_of(0).format().hex()}', ['{OUTPUT.key.hex()}'])"
CALLS = {
    "sp_address": ("SELECT sp_address({}, {})", ADDRESS),
    "sp_scan": (f"SELECT spend_tweak FROM sp_scan({ROW}, {{}}, {{}})", OUTPUT.spend_tweak),
    "sp_scan_wallets": (
        f"SELECT spend_tweak FROM sp_scan_wallets({ROW}, [{{{{name: 'w', scan_key: {{}}, spend_key: {{}}}}}}])",
        OUTPUT.spend_tweak,
    ),
}


def literal(value):
    return f"unhex('{value.hex()}')" if isinstance(value, bytes) else f"'{value}'" if isinstance(value, str) else value


def message_of(con, sql):
    with pytest.raises(duckdb.Error) as raised:
        con.execute(sql).fetchall()
    message = str(raised.value)
    assert not re.search("[0-9a-fA-F]{8}", message.replace("4294967295", "")), message
    return message


@pytest.mark.parametrize("function", CALLS)
def test_pasted_keys(con, function):
    sql, expected = CALLS[function]
    scan_keys = [WALLET.scan_key, SCAN.upper(), f" 0x{SCAN}\r\n", f"\ufeff0X{SCAN}\u00a0", f"{SCAN}\n".encode()]
    scan_keys += [f'"{SCAN[:30]}\r\n  {SCAN[30:]}"']
    uncompressed = WALLET.spend_point.format(compressed=False)
    testnet = con.execute("SELECT sp_address(?, ?, NULL, 'signet')", [SCAN, SPEND]).fetchone()[0]
    spend_keys = [WALLET.spend_key, f"\t0x{SPEND.upper()} ", uncompressed, uncompressed[1:].hex()]
    spend_keys += [raw(WALLET.spend_point), ADDRESS, f" {ADDRESS.upper()}\n", ADDRESS.encode(), testnet]
    spend_keys += [f"{ADDRESS[:50]}\n{ADDRESS[50:]}"]
    for keys in [(scan_key, SPEND) for scan_key in scan_keys] + [(SCAN, spend_key) for spend_key in spend_keys]:
        assert con.execute(sql.format("?", "?"), keys).fetchall() == [(expected,)], keys


MISTAKES = [
    (SPEND, SCAN, "look swapped"),
    (ADDRESS, SCAN, "look swapped"),
    (SPEND_SECRET, ADDRESS, "scan_key is the spend secret key"),
    (times_g(WALLET.scan).format(), SPEND, "scan_key is a public key"),
    (SCAN, SPEND_SECRET, "spend_key is 32 bytes, as a secret key is"),
    (Wallet(1).scan_key, ADDRESS, "belongs to another scan key"),
    (WALLET.scan_key[::-1], ADDRESS, "big-endian"),
    (SCAN, ADDRESS[:-1] + "q", "checksum"),
    (SCAN, ADDRESS[:90], "checksum"),
    (SCAN, ADDRESS[:50] + ADDRESS[50:].upper(), "mixes upper and lower case"),
    (SCAN, ADDRESS[:50] + "-" + ADDRESS[50:], "a character that no address has"),
    (SCAN, "bc1qw508d6qejxtdg4y5r3zarvary0c5xw7kv8f3t4", "ordinary Bitcoin address"),
    (SCAN, "02" + "00" * 32, "spend_key .*not a point on the curve"),
    (SCAN, "05" + SPEND[2:], "spend_key .*not a point on the curve"),
    (SCAN, SPEND + "00", "spend_key .*got 34 bytes"),
    (SCAN[:-2], SPEND, "scan_key must be 32 bytes .*got 31"),
    (SCAN[:-1], SPEND, "scan_key has an odd number"),
    (SCAN[:9] + "O" + SCAN[10:], SPEND, "scan_key is not hex: character 10"),
    (bytes(32), SPEND, "scan_key .*is 0"),
    (be(N), SPEND, "scan_key .*order of the curve"),
    (" ", SPEND, "scan_key is empty"),
    ("L" + "1x" * 25 + "z", SPEND, "scan_key looks like .*WIF"),
    ("xprv9s21ZrQH143K", SPEND, "scan_key looks like an extended"),
    ("zoo " * 11 + "wrong", SPEND, "scan_key looks like a seed phrase"),
    (5, SPEND, "scan_key must be BLOB or hex text"),
    (SCAN, [1], "spend_key must be BLOB or hex text"),
]


@pytest.mark.parametrize("function", CALLS)
def test_a_mistake_is_named_and_no_key_is_quoted(con, function):
    for scan_key, spend_key, cause in MISTAKES:
        message = message_of(con, CALLS[function][0].format(literal(scan_key), literal(spend_key)))
        assert re.search(f"{function}: .*{cause}", message), message


WALLET_FIELDS = f"scan_key: '{SCAN}', spend_key: '{SPEND}'"
BAD_CALLS = [
    (f"SELECT sp_address('{SCAN}', '{SPEND}', 'signet')", "label must be an integer.*fourth"),
    (f"SELECT sp_address('{SCAN}', '{SPEND}', '1')", "label must be an integer"),
    (f"SELECT sp_address('{SCAN}', '{SPEND}', -1)", "label must be from 0"),
    (f"SELECT sp_address('{SCAN}', '{SPEND}', 1, '{SCAN}')", "network must be 'mainnet'"),
    (f"FROM sp_scan({ROW}, NULL, '{SPEND}')", "scan_key is NULL"),
    (f"FROM sp_scan({ROW}, '{SCAN}', getvariable('misspelt'))", "spend_key is NULL"),
    (f"FROM sp_scan({ROW}, '{SCAN}', '{SPEND}', labels := 5)", "labels must be a list of integers"),
    (f"FROM sp_scan({ROW}, '{SCAN}', '{SPEND}', labels := ['{SCAN}'])", "labels must be a list of integers"),
    (f"FROM sp_scan({ROW}, '{SCAN}', '{SPEND}', labels := [1, 4294967296])", "label must be from 0"),
    (f"FROM sp_scan({ROW}, '{SCAN}', '{SPEND}', labels := range(1000002))", "at most 1,000,000 labels"),
    (f"FROM sp_scan((SELECT '', 1, '', [1.5]), '{SCAN}', '{SPEND}')", "outputs.* must be a list of"),
    (f"FROM sp_scan((SELECT '', 1, '', [1::INTEGER]), '{SCAN}', '{SPEND}')", "outputs.* must be a list of"),
    (f"FROM sp_scan_wallets({ROW}, getvariable('misspelt'))", "wallets must be a list.*got NULL"),
    (f"FROM sp_scan_wallets({ROW}, [{{{WALLET_FIELDS}}}])", "wallet 1: .*name"),
    (f"FROM sp_scan_wallets({ROW}, [{{name: 'a', {WALLET_FIELDS}, label: [1]}}])", "wallet 1: .*labels"),
    (
        f"FROM sp_scan_wallets({ROW}, [{{name: 'a', {WALLET_FIELDS}}} FOR i IN range(2)])",
        "wallet 2: .*name of wallet 1",
    ),
]


@pytest.mark.parametrize(("sql", "cause"), BAD_CALLS, ids=[cause for _, cause in BAD_CALLS])
def test_other_bad_arguments(con, sql, cause):
    assert re.search(cause, message_of(con, sql))
    assert con.execute("SELECT sp_address(?, ?)", [SCAN, SPEND]).fetchall() == [(ADDRESS,)]
