"""Key files as people have them. Each gives the clean descriptor's wallet, in SQL and in the command."""

import json
import textwrap

import pytest
from embit.descriptor.checksum import add_checksum

from test_sp_descriptors import ORIGIN, SCAN, SPARROW, SPEND, SPSCAN, SPSPEND, WALLET, XPRV, XPUB, refusal, value, wif
from ufsecp import cli, keys
from ufsecp.files import InputError

CLEAN = add_checksum(f"sp({ORIGIN}{SPSCAN})?bh=840000&ml=57")
WITH_APOSTROPHES = add_checksum(CLEAN[:-9].replace(ORIGIN, "[deadbeef/352'/0'/0']"))
EXTENDED = add_checksum(f"sp({ORIGIN}{XPRV}/1h/0,{XPRV}/0h/0)")
OTHER_WALLET = f"sp({wif(5)},{SPEND})"


def wrapped(text, width, newline="\n"):
    return newline.join(text[at : at + width] for at in range(0, len(text), width))


def labels_file(*references, transactions=1):
    """As BIP-329 has it."""
    label = {"type": "tx", "ref": "ab" * 32, "label": 'sp(are) "change" \\ 😀', "origin": f"sp({ORIGIN})"}
    records = [label] * transactions + [{"type": "spscan", "ref": ref, "label": "Savings"} for ref in references]
    return "".join(json.dumps(record) + "\n" for record in records)


def listdescriptors(*descriptors):
    entries = [{"desc": desc, "timestamp": 1, "active": True} for desc in (f"wpkh({XPUB}/0/*)", *descriptors)]
    return json.dumps({"wallet_name": "sp(ending)", "descriptors": entries}, indent=2)


SIGNER = {
    "chain": "BTC",
    "xpub": XPUB,
    "bip84": {"name": "p2wpkh", "desc": f"wpkh({XPUB}/<0;1>/*)"},
    "bip352": {"name": "p2tr", "deriv": "m/352h/0h/0h", "spscan": SPSCAN, "key_exp": ORIGIN + SPSCAN},
}

#: The file, and the clean text that it stands for.
FILES = {
    "wrapped": (wrapped(CLEAN, 64, "\r\n"), CLEAN),
    "wrapped, indented and spaced out": (textwrap.indent(wrapped(EXTENDED, 70, " \n\n"), "    "), EXTENDED),
    "two wrapped under comments": ("\n".join(wrapped(line, 72) for line in SPARROW.splitlines()), SPARROW),
    "two wrapped": (f"{wrapped(SPSCAN, 40)}\n{wrapped(ORIGIN + SPSPEND, 12)}", SPSPEND),
    "spaces": (wrapped(CLEAN, 50, " "), CLEAN),
    "invisible characters": (wrapped(CLEAN, 50, "\xa0\xad\u200b"), CLEAN),
    "a space that the checksum covers": (add_checksum(f"sp({SCAN}, {SPEND})"), SPSCAN),
    "quoted": (f"“{CLEAN}”\r\n", CLEAN),
    "H with its own checksum": (add_checksum(CLEAN[:-9].replace(ORIGIN, "[deadbeef/352H/0H/0H]")), CLEAN),
    "H for h": (EXTENDED.replace("h/", "H/").replace("0h]", "0H]"), EXTENDED),
    "H for an apostrophe": (WITH_APOSTROPHES.replace("'", "H"), CLEAN),
    "curly apostrophes": (WITH_APOSTROPHES.replace("'", "\u2019"), CLEAN),
    "a signer's export": ("\ufeff" + json.dumps(SIGNER), SPSCAN),
    "labels": (labels_file(SPSCAN), SPSCAN),
    "many labels": (labels_file(SPSCAN, transactions=2000), SPSCAN),
    "listdescriptors": (listdescriptors(CLEAN), CLEAN),
    "an array with escapes": (json.dumps([CLEAN]).replace("/", "\\/").replace("&", "\\u0026"), CLEAN),
    "a text file in JSON": (json.dumps({"export": SPARROW}), SPARROW),
}

REFUSED = {
    "two wallets in JSON": (listdescriptors(CLEAN, OTHER_WALLET), "different wallets"),
    "two wallets, wrapped": (f"{wrapped(CLEAN, 60)}\n{wrapped(OTHER_WALLET, 60)}", "different wallets"),
    "a damaged key beside a sound one": (labels_file(SPSCAN, SPSCAN[:-1]), "wrong checksum"),
    "JSON without a key": (labels_file(), "JSON without an sp"),
    "public keys only": (listdescriptors(f"sp({XPUB},{XPUB})"), "with its private keys"),
    "JSON that is cut short": (labels_file(SPSCAN)[:-20], "line 2 is not valid JSON"),
    "a thousand keys": (labels_file(*[SPSCAN] * 1000), "far more Silent Payments keys"),
    "deep JSON": ('{"a":' * 100_000, "not valid JSON"),
    "a wrong checksum on its own line": (f"{CLEAN[:-9]}\n#qqqqqqqq", "checksum after #"),
    "a line lost": ("\n".join(wrapped(CLEAN, 40).split("\n")[::2]), "cut short"),
    "UR": ("UR:CRYPTO-OUTPUT/TAADMWTAADDLOSAOWKAXHDCLAO", "QR code; have the wallet export its sp"),
    "BBQr": ("B$ZJ0100" + "ABCDEFGH" * 20, "QR code; have the wallet export its sp"),
    "SQLite": (b"SQLite format 3\0" + CLEAN.encode() + bytes(100_000), "a wallet's database"),
    "Berkeley DB": (bytes(12) + bytes.fromhex("62310500") + b"\xff" * 4096, "a wallet's database"),
    "Sparrow's": (b"H:2,block:2,blockSize:1000,format:3\n" + b"\0\xff" * 4096, "a wallet's database"),
    "Sparrow's, encrypted": (b"H2encrypt\n" + b"\0\xff" * 4096, "a wallet's database"),
    "rich text": (f"{{\\rtf1 {CLEAN}}}", "rich text"),
}


def read_by_command(content, folder, *arguments):
    (folder / "key").write_bytes(content.encode() if isinstance(content, str) else content)
    return keys.read_keys(cli.parser().parse_args(["scan", "a.csv", "--key-file", str(folder / "key"), *arguments]))


@pytest.mark.parametrize("name", FILES)
def test_a_file_gives_the_clean_descriptors_wallet(name, con, tmp_path):
    text, clean = FILES[name]
    expected = value(con, "sp_wallet(?)", clean)
    assert text != clean and expected["scan_key"] == WALLET.scan_key
    assert value(con, "sp_wallet(?)", text) == value(con, "sp_wallet(?, NULL)", text.encode()) == expected
    assert value(con, "sp_address(?, NULL)", text) == expected["address"]
    assert vars(read_by_command(text, tmp_path)) == vars(read_by_command(clean, tmp_path)) | {"export": text}


@pytest.mark.parametrize("clean", [CLEAN, EXTENDED, ORIGIN + SPSPEND], ids=["one key", "two keys", "bare"])
@pytest.mark.parametrize("blank", ["\n", " "], ids=["break", "space"])
def test_a_break_or_a_space_may_be_anywhere(clean, blank, con):
    texts = [clean[:at] + blank + clean[at:] for at in range(len(clean))]
    wallets = con.execute("SELECT DISTINCT sp_wallet(text) FROM unnest(?) t(text)", [texts]).fetchall()
    assert wallets == [(value(con, "sp_wallet(?)", clean),)]


@pytest.mark.parametrize("scan_key", [SCAN, WALLET.scan_key.hex()], ids=["wif", "hex"])
def test_a_bare_key_may_be_wrapped_too(scan_key, tmp_path):
    read = read_by_command(f'"{wrapped(scan_key, 20)}"\n', tmp_path, "--spend-key", wrapped(SPEND, 40, " "))
    assert (read.scan_key, read.spend_key, read.export) == (WALLET.scan_key, WALLET.spend_key, None)


@pytest.mark.parametrize("name", REFUSED)
def test_another_file_is_refused_by_name_and_not_quoted(name, con, tmp_path):
    content, words = REFUSED[name]
    in_sql = refusal(con, "SELECT sp_wallet(?, NULL)", [content])
    assert words in in_sql and words in refusal(con, "SELECT sp_wallet(?)", [content])
    with pytest.raises(InputError) as raised:
        read_by_command(content, tmp_path)
    assert in_sql.endswith(str(raised.value))
