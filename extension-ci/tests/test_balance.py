"""`ufsecp balance` and the reading of keys, on the committed index and against a made-up node."""

import json
import os
import re
import shutil
import stat
from pathlib import Path

import duckdb
import pytest

import ufsecp.balance as finding
from fake_node import GENESIS_TIME, Chain, FakeNode
from indexes import balance, flip_bit, manifest, ufsecp, zero_page_header
from sender import address, coins_of, spscan, spspend, wif
from ufsecp.index import checksums, writer
from wallets import N, Wallet, times_g, xonly

VERSION_1 = Path(__file__).with_name("index-v1")
"""What the first release with `ufsecp index` wrote for `history`. It is never written again."""
WALLET, STRANGER = Wallet(1), Wallet(2)
DESCRIPTOR = f"sp({spscan(WALLET)})?ml=2"
SECRETS = [WALLET.scan_key.hex(), f"{WALLET.spend:064x}", spscan(WALLET)[9:40], wif(WALLET.scan), wif(WALLET.spend)]


def history():
    """A chain, and the coins that it pays to WALLET. The first is spent, and the last has label 7."""
    chain = Chain()
    chain.grow(1)
    coins = chain.pay((WALLET, None, 50_000))
    (first,) = chain.last_payments
    chain.pay((STRANGER, None, 1))
    chain.grow(2)
    coins += chain.pay((WALLET, 2, 7_000), (WALLET, 0, 2_100_000_000_000_000), (WALLET, None, 330))
    again = chain.plain([(5, bytes(32)), (600, first.key), (700, first.key)], [(coins[0][1], coins[0][2])])
    chain.mine(again)
    coins += [first._replace(amount=amount).coin(again.txid, vout, 7) for vout, amount in [(1, 600), (2, 700)]]
    chain.grow(3)
    return chain, coins + chain.pay((WALLET, 7, 9_000))


COINS = history()[1]


def output_key(coin):
    return xonly(times_g((WALLET.spend + int(coin[5], 16)) % N))


@pytest.fixture(autouse=True)
def key_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(writer, "PART_BLOCKS", 5)
    Path("key").write_text(DESCRIPTOR)
    shutil.copytree(VERSION_1, "index")
    return Path("key")


@pytest.fixture
def node():
    with FakeNode(history()[0]) as server:
        yield server


def run(*options, status=0):
    done = ufsecp("balance", "index", "--key-file=key", *options, status=status)
    assert not [secret for secret in SECRETS if secret in done.stdout + done.stderr]
    return done


def test_the_committed_index_opens_and_gives_every_coin():
    done = run("--json")
    result = json.loads(done.stdout)
    assert coins_of(result) == COINS[:-1]
    summary = {"from_height": 0, "height": 11, "labels": [0, 1, 2], "balance": None}
    assert result == {**summary, "received": sum(coin[3] for coin in COINS[:-1]), "coins": result["coins"]}
    assert {coin["spent"] for coin in result["coins"]} == {None} and done.stderr == ""
    assert coins_of(balance("index", "--key-file=key", "--labels=7")) == COINS


def test_the_committed_index_can_be_extended_and_scanned(node):
    coins = node.chain.pay((WALLET, 1, 5))
    ufsecp("index", "index", "--node", node.url)
    assert coins_of(balance("index", "--key-file=key")) == COINS[:-1] + coins
    done = ufsecp("scan", "index", "--key-file=key", "--json")
    assert [payment["height"] for payment in json.loads(done.stdout)] == [2, 6, 6, 6, 11, 12]
    assert "ufsecp-index" not in done.stderr


def test_the_table_says_what_it_covered(node):
    lines = run("--labels=4-5,7", "--node", node.url).stdout.splitlines()
    assert lines[1].split() == ["2", f"{COINS[0][1]}:1", "50,000", "spent"]
    assert lines[3].split()[2:] == ["2,100,000,000,000,000", "change", "unspent"]
    assert lines[-4] == "Heights:  0 to 11" and lines[-3].startswith("Labels:   0-2,4-5,7. ")
    assert lines[-1] == "Balance:  2,100,000,000,017,630 sats (21000000.00017630 BTC)"
    assert "Balance:  unknown" in run().stdout


SPARROW = f"# Single argument descriptor:\n{DESCRIPTOR}\n\n# Two argument descriptor:\n"
SAVED = {
    "with comments": f"{SPARROW}sp({wif(WALLET.scan)},{WALLET.spend_key.hex()})\n".encode(),
    "notepad": f"\ufeff{DESCRIPTOR}\r\n".encode(),
    "powershell": f"{DESCRIPTOR}\r\n".encode("utf-16"),
    "quoted": f'"{DESCRIPTOR}" \r\n'.encode(),
    "spscan": spscan(WALLET).encode(),
    "spspend": spspend(WALLET).encode(),
    "two secrets": f"sp({wif(WALLET.scan)},{wif(WALLET.spend)})".encode(),
}


@pytest.mark.parametrize("name", SAVED)
def test_exports_as_people_save_them(name, key_file):
    key_file.write_bytes(SAVED[name])
    assert coins_of(balance("index", "--key-file=~/key", "--labels=2")) == COINS[:-1]


@pytest.mark.parametrize("scan_key", [WALLET.scan_key.hex(), wif(WALLET.scan)], ids=["hex", "wif"])
@pytest.mark.parametrize("spend_key", [WALLET.spend_key.hex(), address(WALLET)], ids=["point", "address"])
def test_a_bare_scan_key_needs_the_spend_key(scan_key, spend_key, monkeypatch):
    expected = balance("index", "--key-file=key")
    monkeypatch.setenv("UFSECP_SCAN_KEY", scan_key)
    assert "needs --spend-key" in ufsecp("balance", "index", status=2).stderr
    monkeypatch.setenv("UFSECP_SCAN_KEY", scan_key)
    done = ufsecp("balance", "index", "--spend-key", spend_key, "--labels=1-2", "--json")
    assert (json.loads(done.stdout), done.stderr) == (expected, "")


@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        (f"sp({spscan(WALLET)})#qqqqqqqq", [], "checksum"),
        (f"sp({spscan(WALLET)})?ml=1000000", ["--labels=4000000"], "1,000,000 labels"),
        ("abandon " * 11 + "about", [], "seed phrase"),
        ("", [], "empty"),
        (f"{{\\rtf1 {DESCRIPTOR}}}", [], "rich text"),
        (DESCRIPTOR * 1000, [], "far more than any key"),
        (DESCRIPTOR, ["--spend-key", STRANGER.spend_key.hex()], "does not agree"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_a_wrong_key_is_named_and_never_shown(content, options, words, key_file):
    key_file.write_text(content)
    assert words in run(*options, status=1).stderr


def test_a_scan_gets_no_spend_secret(key_file, monkeypatch):
    scan_paths, wallets = finding.scan_paths, []

    def note_the_wallet(paths, options, cluster, progress, insecure):
        wallets.append((options.scan_key, options.spend_key, options.labels.up_to, cluster))
        return scan_paths(paths, options, None, progress)

    monkeypatch.setattr(finding, "scan_paths", note_the_wallet)
    key_file.write_text(f"sp({spspend(WALLET)})?ml=1")
    run("--cluster=name")
    assert wallets == [(WALLET.scan_key, WALLET.spend_key, 1, "name")]


def test_it_starts_at_the_birth_height(key_file):
    key_file.write_text(f"{DESCRIPTOR}&bh=6")
    result = balance("index", "--key-file=key")
    assert (result["from_height"], coins_of(result)) == (6, COINS[1:4])
    assert coins_of(balance("index", "--key-file=key", "--from-height=2")) == COINS[:-1]
    assert "scan starts at height 8, after the wallet's birth at height 6" in run("--from-height=8").stderr
    assert "nothing was scanned" in run("--from-height=12").stderr


@pytest.mark.parametrize("birth", ["", "&bh=1"])
def test_a_start_above_a_keys_first_payment_is_said(key_file, birth):
    key_file.write_text(DESCRIPTOR + birth)
    done = run("--from-height=5", "--json")
    assert coins_of(json.loads(done.stdout)) == COINS[1:4]
    assert re.search("scan starts at height 5.* later payments to their output keys", done.stderr)
    assert run("--from-height=0").stderr == ""


@pytest.mark.parametrize(
    ("key", "is_for_mainnet"),
    [
        (f"sp([deadbeef/352h/1h/0h/1h/0]{WALLET.scan_key.hex()},{WALLET.spend_key.hex()})", False),
        (f"# {spscan(STRANGER, 'spscan')}\n  sp({WALLET.scan_key.hex()},[deadbeef]{WALLET.spend_key.hex()})", False),
        (f"sp({WALLET.scan_key.hex()},{wif(WALLET.spend)})", False),
        (f"sp({WALLET.scan_key.hex()},KwDiBf89QgGbjEhKnhXJuH7LrciVrZi3qYjgd9M7rFU73sVHnoWn)", True),
    ],
    ids=["origin", "comment", "test wif", "main wif"],
)
def test_only_a_key_that_names_a_network_is_said_to_be_for_one(key_file, key, is_for_mainnet):
    key_file.write_text(key)
    assert ("the wallet is for mainnet" in run().stderr) == is_for_mainnet


def test_a_late_index_a_stale_one_and_another_network_are_said(node, key_file):
    shutil.rmtree("index")
    ufsecp("index", "index", "--node", node.url, "--from-height=5")
    assert "index starts at height 5, and the wallet's birth height is unknown" in run().stderr
    key_file.write_text(f"{DESCRIPTOR}&bh=4")
    assert "index starts at height 5, after the wallet's birth at height 4" in run().stderr
    key_file.write_text(f"{DESCRIPTOR}&bh=5")
    assert run("--node", node.url).stderr == ""
    node.chain.grow(2)
    node.syncing = True
    warnings = run("--node", node.url).stderr
    assert "behind the node: it ends at height 11, and the node's chain at 13" in warnings and "syncing" in warnings
    key_file.write_text(spscan(WALLET, "spscan"))
    assert "for mainnet, but the index is of the network regtest" in run().stderr


@pytest.mark.parametrize("height", [0, 5, 10])
def test_a_missing_file_is_an_error(height):
    Path(f"index/{height:09}.parquet").unlink()
    assert f"is missing, so the index lacks blocks from height {height}" in run(status=1).stderr


PART = Path("index/000000005.parquet")
DAMAGE = {
    "output key": lambda: flip_bit(PART, output_key(COINS[1])[8:20]),
    "page header": lambda: zero_page_header(PART),
    "last height": lambda: flip_bit(PART, b'9, "parent"'),
    "list of blocks": lambda: flip_bit(PART, b'time"'),
}
ADVICE = f"{PART} is damaged, .* from height 5. .* delete it and run `ufsecp index index --node URL`"


SCAN_FAULTS = {
    "is missing, so the index lacks blocks from height 5": PART.unlink,
    "is missing, so the index lacks blocks from height 10": Path("index/000000010.parquet").unlink,
    "is damaged": DAMAGE["output key"],
    "Upgrade ufsecp": lambda: Path("index/ufsecp-index").write_text(json.dumps(manifest(VERSION_1) | {"version": 2})),
}


@pytest.mark.parametrize("words", SCAN_FAULTS)
def test_scan_refuses_an_index_that_is_not_whole(words):
    SCAN_FAULTS[words]()
    for names in (["index"], ["."], ["index/*.parquet"], sorted(Path("index").glob("*.parquet"))):
        assert words in ufsecp("scan", *names, "--key-file=key", status=1).stderr


def test_scan_takes_some_parts_of_an_index_alone():
    PART.unlink()
    done = ufsecp("scan", "index/000000000.parquet", "--key-file=key", "--json")
    assert [payment["height"] for payment in json.loads(done.stdout)] == [2]


@pytest.mark.parametrize("is_recorded", [False, True])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_named_and_the_indexer_repairs_it(node, damage, is_recorded):
    if is_recorded:
        ufsecp("index", "index", "--node", node.url)
    DAMAGE[damage]()
    assert re.search(ADVICE, run(status=1).stderr)
    ufsecp("index", "index", "--node", node.url)
    assert coins_of(balance("index", "--key-file=key")) == COINS[:-1]


@pytest.mark.parametrize("damage", DAMAGE)
def test_decay_is_named_once_it_causes_an_error_or_the_indexer_has_seen_it(node, damage, monkeypatch):
    monkeypatch.setattr(checksums, "stamp", lambda path: "unchanged")
    ufsecp("index", "index", "--node", node.url)
    DAMAGE[damage]()
    if damage == "output key":
        node.pruned = node.getblockhash(5)
        ufsecp("index", "index", "--node", node.url, status=1)
    assert re.search(ADVICE, run(status=1).stderr)


def test_only_files_that_changed_since_the_indexer_ran_are_checked(node, monkeypatch):
    node.chain.grow(5)
    ufsecp("index", "index", "--node", node.url)
    checked = []
    monkeypatch.setattr(checksums, "is_sound", lambda path: not checked.append(path))
    os.utime(PART, ns=(0, 0))
    run()
    run("--from-height=10")
    assert checked == [PART]
    Path("index/ufsecp-index").write_text(json.dumps(manifest(Path("index")) | {"checked": 1}))
    run()
    assert len(checked) == 1 + 4


@pytest.mark.parametrize("is_behind", [True, False])
def test_a_worker_with_another_copy_of_the_index_is_an_error(node, monkeypatch, is_behind):
    def scan_the_copy(paths, options, cluster, progress, insecure):
        return scan_paths([Path("copy", path.name).absolute() for path in paths], options, None, progress)

    scan_paths = finding.scan_paths
    shutil.copytree("index", "copy")
    node.chain.pay((WALLET, 1, 5))
    ufsecp("index", "index" if is_behind else "copy", "--node", node.url)
    monkeypatch.setattr(finding, "scan_paths", scan_the_copy)
    read, held = (11, 12) if is_behind else (12, 11)
    assert re.search(f"read {read} rows, but the index holds {held}.* worker", run("--cluster=name", status=1).stderr)


def test_a_file_of_another_branch_a_newer_version_and_no_index_are_errors(node):
    node.chain.cut(3)
    node.chain.grow(8)
    ufsecp("index", "other", "--node", node.url)
    shutil.copy("other/000000005.parquet", "index")
    assert "does not link" in run(status=1).stderr
    Path("index/ufsecp-index").write_text(json.dumps(manifest(VERSION_1) | {"version": 2}))
    assert "Upgrade ufsecp" in run(status=1).stderr
    shutil.rmtree("index")
    assert "not an index" in run(status=1).stderr


def test_rows_beyond_the_manifest_do_not_count():
    Path("index/ufsecp-index").write_text(json.dumps(manifest(VERSION_1) | {"height": 6}))
    assert coins_of(balance("index", "--key-file=key")) == COINS[:4]


@pytest.mark.parametrize("moment", ["before", "after"])
@pytest.mark.parametrize("new", [0, 9])
def test_a_reorganisation_during_the_scan_gives_the_new_chain(node, monkeypatch, moment, new):
    scan_paths, paid = finding.scan_paths, []

    def reorganise():
        monkeypatch.setattr(finding, "scan_paths", scan_paths)
        node.chain.cut(2)
        paid.extend(node.chain.pay((WALLET, 1, 77)))
        node.chain.grow(new)
        ufsecp("index", "index", "--node", node.url)

    def scan(*arguments, **options):
        if moment == "before":
            reorganise()
        result = scan_paths(*arguments, **options)
        if moment == "after":
            reorganise()
        return result

    monkeypatch.setattr(finding, "scan_paths", scan)
    result = balance("index", "--key-file=key", "--node", node.url)
    assert (coins_of(result), result["height"], result["balance"]) == ([COINS[0], *paid], 3 + new, 50_077)


def test_a_node_that_would_call_coins_spent_is_refused(node):
    def leave_the_branch(request):
        if "getutxos" in request:
            node.chain.cut(5)

    node.before_request = leave_the_branch
    assert "is behind the index" in run("--node", node.url, status=1).stderr
    node.chain.grow(9)
    assert "is not on the chain" in run("--node", node.url, "--export=coins.json", status=1).stderr
    node.network = "main"
    assert "the node is on main" in run("--node", node.url, status=1).stderr
    assert not Path("coins.json").exists()


def test_an_export_is_new_private_and_called_secret(node, key_file):
    key_file.write_text(f"sp({spspend(WALLET)})?ml=2")
    assert "--export needs --node" in run("--export=coins.json", status=2).stderr
    done = run("--node", node.url, "--export=coins.json", "--json")
    assert "as secret as the wallet's spend key" in done.stderr
    assert stat.S_IMODE(Path("coins.json").stat().st_mode) == 0o600
    secrets = [(WALLET.spend + int(coin[5], 16)) % N for coin in COINS[1:-1]]
    keys = [wif(secret if times_g(secret).format()[0] == 2 else N - secret) for secret in secrets]
    exported = json.loads(Path("coins.json").read_text())
    assert [(item["desc"][:-9], item["timestamp"]) for item in exported] == [
        (f"rawtr({key})", GENESIS_TIME + coin[0]) for key, coin in zip(keys, COINS[1:-1], strict=True)
    ]
    assert not [key for key in keys if key in done.stdout + done.stderr]
    Path("link").symlink_to("nowhere")
    for name in ("coins.json", "link"):
        assert "already exists" in run("--node", node.url, "--export", name, status=1).stderr


def test_a_watch_only_export_says_that_it_cannot_spend(node):
    done = run("--node", node.url, "--export=coins.json", "--json")
    assert "cannot spend" in done.stderr
    unspent = [coin["descriptor"] for coin in json.loads(done.stdout)["coins"] if not coin["spent"]]
    assert [item["desc"] for item in json.loads(Path("coins.json").read_text())] == unspent


def test_no_secret_reaches_a_profile(node, key_file, monkeypatch):
    connect, plans = duckdb.connect, []

    class Profiled:
        def __init__(self, *arguments, **options):
            self.connection = connect(*arguments, **options)

        def execute(self, sql, parameters=None):
            if "sp_" in sql:
                plans.append(
                    str(self.connection.execute(f"EXPLAIN (ANALYZE, FORMAT json) {sql}", parameters).fetchall())
                )
            return self.connection.execute(sql, parameters)

        def __getattr__(self, name):
            return getattr(self.connection, name)

        def __enter__(self):
            return self

        def __exit__(self, *_):
            self.connection.close()

    monkeypatch.setattr(duckdb, "connect", Profiled)
    key_file.write_text(f"sp({spspend(WALLET)})?ml=2")
    run("--node", node.url, "--export=coins.json")
    escaped = "".join(f"x{byte:02X}" for byte in WALLET.scan_key if not 32 <= byte < 127)
    shown = " ".join(plans)
    assert len(plans) >= 4 and "operator" in shown
    assert not [secret for secret in [*SECRETS, spspend(WALLET)[10:40], COINS[1][5]] if secret in shown]
    assert escaped not in "".join(re.findall(r"x[0-9A-F]{2}", shown))
