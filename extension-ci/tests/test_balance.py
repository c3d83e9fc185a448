"""`ufsecp balance` and the reading of keys, on the committed index and against a made-up node."""

import csv
import io
import json
import re
import shutil
import signal
import stat
import threading
from pathlib import Path

import distributed
import duckdb
import pytest

from fake_node import GENESIS_TIME, FakeNode
from history import COINS, DESCRIPTOR, RECEIVED, SECRETS, STRANGER, VERSION_1, VERSION_2, WALLET, history, output_key
from indexes import balance, flip_bit, on_terminal, ufsecp, wait_until, write_manifest, zero_header
from sender import address, coins_of, spscan, spspend, taproot, wif
from ufsecp import cluster
from wallets import N, times_g


@pytest.fixture(autouse=True)
def key_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("UFSECP_PART_BLOCKS", "5")
    Path("key").write_text(DESCRIPTOR)
    shutil.copytree(VERSION_2, "index")
    return Path("key")


@pytest.fixture
def node():
    with FakeNode(history()[0]) as server:
        yield server


def run(*options, status=0):
    done = ufsecp("balance", "index", "--key-file=key", *options, status=status)
    assert not [secret for secret in SECRETS if secret in done.stdout + done.stderr]
    return done


def index(node, *options, status=0):
    return ufsecp("index", "index", "--node", node.url, *options, status=status)


def test_with_no_option_it_gives_every_coin_and_the_balance(node, key_file):
    key_file.write_text(f"sp({spscan(WALLET)})?bh=8")
    coins = COINS + node.chain.pay((WALLET, 57, 1), (WALLET, 100_000, 2))
    node.chain.pay((WALLET, 100_001, 4))
    index(node)
    done = run("--json")
    result, tip = json.loads(done.stdout), node.chain.blocks[-1].hash
    assert (coins_of(result), done.stderr) == (coins, "")
    sums = {"received": RECEIVED + 3, "balance": RECEIVED - 49_997, "spendable": RECEIVED - 49_997}
    wallet = {"address": address(WALLET), "labels": [[0, 100_000]], "highest_label": 100_000, **sums}
    scanned = {"network": "regtest", "from_height": 0, "height": 13, "hash": tip, "complete": True, "warnings": []}
    assert result == {**wallet, **scanned, "wallets": [{"wallet": address(WALLET), **wallet}], "coins": result["coins"]}
    assert result["coins"][0] == {
        "wallet": address(WALLET),
        **dict(zip(["height", "txid", "vout", "amount", "label", "spend_tweak"], COINS[0], strict=True)),
        "block_hash": node.chain.blocks[2].hash,
        "time": "2023-11-14T22:13:22Z",
        "output_key": output_key(COINS[0]).hex(),
        "spent": True,
        "spent_txid": COINS[4][1],
        "spent_height": 7,
        "spent_time": "2023-11-14T22:13:27Z",
        "spent_block_hash": node.chain.blocks[7].hash,
        "status": "spent",
        "descriptor": f"rawtr({output_key(COINS[0]).hex()})#{result['coins'][0]['descriptor'][-8:]}",
    }


@pytest.mark.parametrize(
    ("options", "labels", "coins"),
    [
        (["--max-label=0"], [[0, 2]], COINS[:-1]),
        (["--max-label=0", "--labels=7", "--labels=9-10"], [[0, 2], [7, 7], [9, 10]], COINS),
        (["--max-label=7"], [[0, 7]], COINS),
        (["--labels=4000000000"], [[0, 100_000], [4_000_000_000] * 2], COINS),
    ],
)
def test_labels(options, labels, coins):
    result = balance("index", "--key-file=key", *options)
    assert (result["labels"], coins_of(result)) == (labels, coins)


@pytest.mark.parametrize("fixture", [VERSION_1, VERSION_2], ids=["format 1", "format 2"])
def test_a_committed_index_opens_and_can_be_extended_and_scanned(node, fixture):
    shutil.rmtree("index")
    shutil.copytree(fixture, "index")
    assert coins_of(balance("index", "--key-file=key")) == COINS
    assert balance("index", "--key-file=key", "--node", node.url)["balance"] == RECEIVED - 50_000
    assert ("Balance:  unknown" in run().stdout) == (fixture == VERSION_1)
    coins = node.chain.pay((WALLET, 1, 5))
    index(node)
    assert coins_of(balance("index", "--key-file=key")) == COINS + coins
    done = ufsecp("scan", "index", "--key-file=key", "--json")
    assert [payment["height"] for payment in json.loads(done.stdout)] == [2, 6, 6, 6, 11, 12]
    assert "ufsecp-index" not in done.stderr


def test_the_table_gives_each_coins_history_and_each_labels_total():
    lines = run().stdout.splitlines()
    assert lines[:2] == ["Wallet:", address(WALLET)] and max(map(len, lines[2:])) <= 80
    assert lines[4].split() == ["2023-11-14", "2", "50,000", "none", "spent", "on", "2023-11-14"]
    assert lines[5:7] == [f"  {COINS[0][1]}:1", f"  spent by {COINS[4][1]}"]
    assert [line.split() for line in lines[-9:-5]] == [
        ["none", "4", "51,630", "1,630"],
        ["change", "1", "2,100,000,000,000,000", "2,100,000,000,000,000"],
        ["2", "1", "7,000", "7,000"],
        ["7", "1", "9,000", "9,000"],
    ]
    assert lines[-4:-2] == ["Labels:   checked 0 to 100,000. The highest that was paid is 7.", "Heights:  0 to 11"]
    assert lines[-1] == "Balance:  2,100,000,000,017,630 sats (21000000.00017630 BTC)"


def test_the_table_sums_up_thousands_of_coins(node):
    node.chain.pay(*((WALLET, label, 1) for label in range(10, 110)))
    node.chain.mine(node.chain.plain([(1, output_key(COINS[0]))] * 3000))
    index(node)
    table = run().stdout
    assert "the newest 40 of 3,107 coins" in table and re.search("^64 others +64 +64 +64$", table, re.MULTILINE)
    assert f"Received: {RECEIVED + 3100:,} sats" in table and len(table.splitlines()) < 140


def test_csv_has_the_coins_and_no_secret_or_formula():
    text, coins = run("--csv").stdout, balance("index", "--key-file=key")["coins"]
    rows = list(csv.DictReader(io.StringIO(text)))
    shown = {None: "", True: "true", False: "false"}
    assert set(coins[0]) - set(rows[0]) == {"spend_tweak", "descriptor"} and COINS[0][5] not in text
    for row, coin in zip(rows, coins, strict=True):
        cells = {name: coin[name] for name in row}
        assert row == {name: str(it) if type(it) in (int, str) else shown[it] for name, it in cells.items()}
        assert all(re.fullmatch(r"(\w[-\w:]*)?", cell) for cell in row.values())
    assert "not allowed with" in run("--csv", "--json", status=2).stderr


def test_several_wallets_are_scanned_together_and_one_given_twice_counts_once(node):
    Path("other").write_text(f"sp({spspend(STRANGER)})")
    Path("same").write_text(spscan(WALLET))
    options = ["--key-file=other", "--key-file=same"]
    result = json.loads(run(*options, "--json", "--node", node.url, "--export=coins.json").stdout)
    received = {wallet["address"]: wallet["received"] for wallet in result["wallets"]}
    assert received == {address(WALLET): RECEIVED, address(STRANGER): 1} and result["received"] == RECEIVED + 1
    assert [coin["height"] for coin in result["coins"] if coin["wallet"] == address(STRANGER)] == [3]
    with_secret = [item for item in json.loads(Path("coins.json").read_text()) if item["desc"].startswith("rawtr(c")]
    assert [item["timestamp"] for item in with_secret if len(item["desc"]) < 70] == [GENESIS_TIME + 3]
    table = run(*options).stdout
    assert address(WALLET) in table and address(STRANGER) in table and "All 2 wallets:" in table


def test_a_terminal_shows_coins_as_they_are_found_and_ctrl_c_gives_no_sum(node):
    release = threading.Event()
    node.before_request = lambda request: "getutxos" in request and release.wait()
    with on_terminal("balance", "index", "--key-file=key", "--node", node.url, stdout=-1) as process:
        process.read_until("Found 9,000 sats at height 11, label 7")
        wait_until(lambda: any("getutxos" in request for request in node.requests), process)
        process.send_signal(signal.SIGINT)
        process.read_until("stopped. Heights 0 to 11 were scanned, and the balance is not known")
        assert (process.wait(), process.stdout.read()) == (130, "")
    release.set()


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
    assert coins_of(balance("index", "--key-file=~/key", "--labels=2")) == COINS


@pytest.mark.parametrize("scan_key", [WALLET.scan_key.hex(), wif(WALLET.scan)], ids=["hex", "wif"])
@pytest.mark.parametrize("spend_key", [WALLET.spend_key.hex(), address(WALLET)], ids=["point", "address"])
def test_a_bare_scan_key_needs_the_spend_key(scan_key, spend_key, monkeypatch):
    expected = balance("index", "--key-file=key")
    monkeypatch.setenv("UFSECP_SCAN_KEY", scan_key)
    assert "needs --spend-key" in ufsecp("balance", "index", status=2).stderr
    monkeypatch.setenv("UFSECP_SCAN_KEY", scan_key)
    done = ufsecp("balance", "index", "--spend-key", spend_key, "--json")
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


def test_a_cluster_gets_no_spend_secret(key_file, monkeypatch):
    def run_here(address, task, items, **options):
        sent.append(str(vars(task.__self__)))
        return map(task, items)

    sent = []
    monkeypatch.setattr(cluster, "run", run_here)
    key_file.write_text(f"sp({spspend(WALLET)})")
    assert coins_of(json.loads(run("--cluster=name", "--max-label=7", "--json").stdout)) == COINS
    assert WALLET.scan_key.hex() in sent[0] and f"{WALLET.spend:064x}" not in sent[0] and "spspend" not in sent[0]


def test_a_start_above_a_keys_first_payment_is_said():
    done = run("--from-height=5", "--json")
    result = json.loads(done.stdout)
    assert coins_of(result) == [*COINS[1:4], COINS[-1]] and not result["complete"]
    assert re.search("scan starts at height 5.* later payments to their output keys", result["warnings"][0])
    assert result["warnings"][0] in done.stderr and "Coins may be missing" in run("--from-height=5").stdout
    assert run("--from-height=0").stderr == ""
    assert "nothing was scanned" in run("--from-height=12").stderr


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
    key_file.write_text(f"{DESCRIPTOR}&bh=5")
    assert "index starts at height 5. Earlier payments are not counted" in run().stderr
    node.chain.grow(2)
    node.syncing = True
    warnings = run("--node", node.url).stderr
    assert "behind the node: it ends at height 11, and the node's chain at 13" in warnings and "syncing" in warnings
    key_file.write_text(spscan(WALLET, "spscan"))
    assert "for mainnet, but the index is of the network regtest" in run().stderr


def test_an_index_that_has_not_been_updated_for_a_day_is_said_to_be_old(node):
    write_manifest(Path("index"), network="signet")
    node.network = "signet"
    for result in (balance("index", "--key-file=key"), balance("index", "--key-file=key", "--node", node.url)):
        assert not result["complete"] and "hours old" in result["warnings"][0]


@pytest.mark.parametrize("height", [0, 5, 10])
def test_a_missing_file_is_an_error(height):
    Path(f"index/{height:09}.parquet").unlink()
    assert re.search(f"{height:09}.parquet is missing.* lacks blocks from height {height}", run(status=1).stderr)


PART = Path("index/000000005.parquet")
DAMAGE = {
    "output key": lambda: flip_bit(PART, output_key(COINS[1])[8:20]),
    "header": lambda: zero_header(PART),
    "block hash": lambda: flip_bit(PART, bytes.fromhex(history()[0].blocks[6].hash)),
}
SCAN_FAULTS = {
    "000000005.parquet is missing": PART.unlink,
    "000000010.parquet is missing": Path("index/000000010.parquet").unlink,
    "is damaged": DAMAGE["output key"],
    "Upgrade ufsecp": lambda: write_manifest(Path("index"), version=3),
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
    flip_bit(Path("index/000000000.parquet"), output_key(COINS[0])[8:20])
    assert "is damaged" in ufsecp("scan", "index/000000000.parquet", "--key-file=key", status=1).stderr


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_named_and_the_indexer_repairs_it(node, damage):
    DAMAGE[damage]()
    assert re.search(f"{PART} is damaged, .* from height 5. .* run `ufsecp index`", run(status=1).stderr)
    index(node)
    assert coins_of(balance("index", "--key-file=key")) == COINS


@pytest.mark.parametrize("copy", ["older", "newer", "other branch", "damaged"])
def test_a_workers_other_copy_of_the_index_changes_no_result(node, monkeypatch, copy):
    def run_on_the_copy(address, task, items, **options):
        Path("index").rename("ours")
        Path("copy").rename("index")
        outcomes = list(map(task, items))
        shutil.rmtree("index")
        Path("ours").rename("index")
        return outcomes

    shutil.copytree("index", "copy")
    if copy == "other branch":
        node.chain.cut(4)
    node.chain.pay((WALLET, 1, 5))
    ufsecp("index", "index" if copy == "older" else "copy", "--node", node.url)
    expected = balance("index", "--key-file=key", "--max-label=7")
    monkeypatch.setattr(cluster, "run", run_on_the_copy)
    if copy == "damaged":
        flip_bit(Path("copy", PART.name), output_key(COINS[1])[8:20])
        assert re.search(f"on a worker: .*{PART} is damaged", run("--cluster=name", "--max-label=7", status=1).stderr)
    else:
        assert balance("index", "--key-file=key", "--max-label=7", "--cluster=name") == expected


def test_a_cluster_does_the_scanning(con):
    options = {"n_workers": 1, "processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as workers:
        result = balance("index", "--key-file=key", "--max-label=7", "--cluster", workers.scheduler_address)
    rows = [count for (count,) in con.execute("SELECT rows_read FROM ufsecp_scans() ORDER BY id DESC").fetchall()]
    assert coins_of(result) == COINS and (rows[0], sum(rows[1:13])) == (0, 11)


def test_a_file_of_another_branch_a_newer_version_and_no_index_are_errors(node):
    node.chain.cut(3)
    node.chain.grow(8)
    ufsecp("index", "other", "--node", node.url)
    shutil.copy("other/000000005.parquet", "index")
    assert "does not link" in run(status=1).stderr
    write_manifest(Path("index"), version=3)
    assert "Upgrade ufsecp" in run(status=1).stderr
    shutil.rmtree("index")
    assert "not an index" in run(status=1).stderr


def test_an_older_manifest_hides_no_coin():
    write_manifest(Path("index"), height=3)
    assert coins_of(balance("index", "--key-file=key")) == COINS
    PART.write_bytes(PART.read_bytes()[:1000])
    assert f"{PART} is damaged" in run(status=1).stderr


@pytest.mark.parametrize("over_rest", [True, False])
def test_a_fresh_reward_and_a_coin_that_is_being_spent_are_not_exported(node, over_rest):
    Path("login").write_text(node.login)
    node.rest, login = over_rest, "--cookie-file=login"
    node.chain.mine(reward=taproot(output_key(COINS[0])))
    node.chain.grow(99)
    node.chain.mempool = [node.chain.plain([], [COINS[2][1:3]])]
    index(node, login)
    result = balance("index", "--key-file=key", "--node", node.url, login, "--export=coins.json")
    assert [coin["status"] for coin in result["coins"]] == ["spent", "unspent", "pending", *["unspent"] * 4, "immature"]
    assert (result["balance"], result["spendable"]) == (RECEIVED - 50_000 + 50 * 10**8, 17_630)
    assert len(json.loads(Path("coins.json").read_text())) == 5 and not any(COINS[0][1] in it for it in node.requests)
    assert "To spend: 17,630 sats" in run("--node", node.url, login).stdout
    assert balance("index", "--key-file=key")["coins"][-1]["status"] == "immature"
    node.chain.grow(1)
    index(node, login)
    assert balance("index", "--key-file=key")["coins"][-1]["status"] == "unspent"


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
    secrets = [(WALLET.spend + int(coin[5], 16)) % N for coin in COINS[1:]]
    keys = [wif(secret if times_g(secret).format()[0] == 2 else N - secret) for secret in secrets]
    exported = json.loads(Path("coins.json").read_text())
    assert [(item["desc"][:-9], item["timestamp"]) for item in exported] == [
        (f"rawtr({key})", GENESIS_TIME + coin[0]) for key, coin in zip(keys, COINS[1:], strict=True)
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
            if re.search("sp_(wallet|balance|output)", sql):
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
    assert len(plans) >= 3 and "operator" in shown
    assert not [secret for secret in [*SECRETS, node.url, spspend(WALLET)[10:40], COINS[1][5]] if secret in shown]
    assert escaped not in "".join(re.findall(r"x[0-9A-F]{2}", shown))
