"""`sp_index`, `sp_coins` and their companions in SQL: both formats, damage, and an index that changes meanwhile."""

import os
import re
import shutil
import subprocess
import threading
import time
from datetime import datetime, timedelta
from pathlib import Path

import duckdb
import pytest

from fake_node import GENESIS_TIME, Chain, FakeNode
from history import COINS, DESCRIPTOR, RECEIVED, STRANGER, VERSION_1, VERSION_2, WALLET, history, output_key
from sender import address, spscan, taproot
from support import EXTENSION, connect, dicts, jdbc_jar, last_scan, need, run_script
from wallets import Wallet

SQL = "SELECT height, lower(hex(txid)), vout, amount, label, lower(hex(spend_tweak)) FROM sp_coins(?, ?{})"
FEW = ", max_label := 7, backend := 'cpu'"
"""For the tests that are not about labels or devices."""


@pytest.fixture
def node(monkeypatch):
    monkeypatch.setenv("UFSECP_PART_BLOCKS", "5")
    with FakeNode(history()[0]) as server:
        yield server


def copy_of(fixture, tmp_path):
    return shutil.copytree(fixture, tmp_path / "index")


def coins(con, folder, options=FEW):
    return con.execute(SQL.format(options), [str(folder), DESCRIPTOR]).fetchall()


def balance(con, folder, options="", parameters=()):
    return dicts(con, f"FROM sp_balance(?, ?{FEW}{options})", [str(folder), DESCRIPTOR, *parameters])[0]


def build(con, folder, node, options=""):
    return con.execute(f"FROM sp_index(?, ?{options})", [str(folder), node.url]).fetchall()


@pytest.mark.every_release
def test_from_a_node_to_a_balance_in_two_statements(node, tmp_path, duckdb_version):
    script = f"""
        con = connect()
        con.execute("SET VARIABLE wallet = ?", [{DESCRIPTOR!r}])
        built = con.execute("FROM sp_index('~/sp-index', '{node.url}')").fetchall()
        sql = "SELECT sum(amount) FROM sp_coins('~/sp-index', getvariable('wallet')) WHERE NOT spent"
        rows = con.execute("SELECT count(*) FROM '~/sp-index/*.parquet'").fetchall()
        report([built, con.execute(sql).fetchall(), rows])
    """
    done = run_script(script, {"HOME": tmp_path, "UFSECP_BACKEND": "cpu"}, duckdb_version)
    assert done.value == [[["regtest", 0, 11, node.chain.blocks[-1].hash, "REST"]], [[RECEIVED - 50_000]], [[11]]]


def test_from_a_node_to_a_balance_in_a_jvm(node, tmp_path, jdbc_version):
    statements = [
        f"LOAD '{EXTENSION}'",
        f"SELECT height FROM sp_index('sp-index', '{node.url}')",
        f"SELECT sum(amount) FROM sp_coins('sp-index', '{DESCRIPTOR}', backend := 'cpu') WHERE NOT spent",
        f"SELECT spent_time FROM sp_coins('sp-index', '{DESCRIPTOR}', node := '{node.url}'{FEW}) WHERE spent",
        f"CANCEL FROM sp_index('sp-index', '{node.url}', follow := true)",
        "SELECT running FROM sp_progress('sp-index')",
    ]
    command = [need("java"), "-cp", jdbc_jar(jdbc_version), Path(__file__).with_name("JdbcHost.java")]
    done = subprocess.run(command, cwd=tmp_path, input="\n".join(statements), capture_output=True, text=True)
    words = done.stdout.split()
    assert words[:3] + words[4:] == ["11", str(RECEIVED - 50_000), "2023-11-14", "cancelled", "false"], done.stderr


def test_the_columns_of_a_coin(backend):
    cursor = backend.con.execute(
        "FROM sp_coins(?, ?, spend_key := ?)", [str(VERSION_2), WALLET.scan_key, WALLET.spend_key]
    )
    types = (
        "VARCHAR BLOB UINTEGER BIGINT INTEGER BLOB TIMESTAMP BLOB UINTEGER BLOB BOOLEAN BLOB INTEGER TIMESTAMP VARCHAR"
    )
    assert [str(column[1]) for column in cursor.description][:15] == types.split()
    rows, blocks = cursor.fetchall(), history()[0].blocks
    mined = datetime(1970, 1, 1) + timedelta(seconds=GENESIS_TIME)
    assert rows[0][:15] == (
        *(address(WALLET), bytes.fromhex(COINS[0][1]), 1, 50_000, 2, bytes.fromhex(blocks[2].hash)),
        *(mined + timedelta(seconds=2), output_key(COINS[0]), None, bytes.fromhex(COINS[0][5])),
        *(True, bytes.fromhex(COINS[4][1]), 7, mined + timedelta(seconds=7), "spent"),
    )
    assert [row[10:15] for row in rows[1:]] == [(False, None, None, None, "unspent")] * 6
    scan = last_scan(backend.con)
    assert (scan["state"], scan["rows_read"], scan[f"rows_{backend.name}"], scan["matches"]) == ("finished", 11, 4, 5)


def test_a_list_of_wallets(con):
    wallets = [{"name": "shop", "scan_key": DESCRIPTOR}, {"name": "other", "scan_key": spscan(STRANGER)}]
    sql = f"SELECT wallet, sum(amount) FROM sp_coins(?, ?{FEW}) GROUP BY ALL ORDER BY ALL"
    assert con.execute(sql, [str(VERSION_2), wallets]).fetchall() == [("other", 1), ("shop", RECEIVED)]
    with pytest.raises(duckdb.Error, match="wallet 3: it has the keys of wallet 1"):
        con.execute(sql, [str(VERSION_2), [*wallets, {"name": "again", "scan_key": spscan(WALLET)}]])
    many = [{"name": number, "scan_key": spscan(Wallet(number))} for number in range(21)]
    with pytest.raises(duckdb.Error, match=r"2,000,000 labels .* max_label"):
        con.execute("FROM sp_coins(?, ?)", [str(VERSION_2), many])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("sp_coins(NULL, $key)", "folder must be a path, got NULL"),
        ("sp_coins('', $key)", "folder is empty"),
        ("sp_coins($folder, NULL)", "scan_key is NULL"),
        ("sp_coins($folder, [])", "list of wallets is empty"),
        ("sp_coins($folder, $key, max_label := 1000001)", "max_label must be from 0 to 1,000,000"),
        ("sp_coins($folder, $key, max_label := 1000000, labels := [2000000])", "at most 1,000,000 labels.* max_label"),
        ("sp_coins($folder, $key, labels := NULL)", "labels is NULL"),
        ("sp_coins($folder, $key, from_height := -1)", "from_height must be a block height"),
        ("sp_coins($folder, $key, from_height := 5, to_height := 4)", "to_height is below from_height"),
        ("sp_coins($folder, $key, cookie_file := 'x')", "of no use without node"),
        ("sp_coins($folder, $key, node := 'http://user:made-up-password@127.0.0.1:1')", "must not hold a user"),
        ("sp_coins($folder, $key, resume := 'x')", "resume must be a checkpoint"),
        ("sp_coins($key, $folder)", "looks like a URL or a wallet's key"),
        ("sp_index('http://user:made-up-password@127.0.0.1:1', $folder)", "looks like a URL"),
        ("sp_index($folder, 'http://127.0.0.1:1', follow := true, timeout := 5)", "timeout cannot be given"),
        ("sp_index($folder, NULL)", "node must be a URL, got NULL"),
        ("sp_index($folder, 'http://127.0.0.1:1', timeout := -1)", "timeout must be"),
    ],
)
def test_a_wrong_argument_is_named_and_not_shown(con, tmp_path, call, words):
    given = {"folder": str(copy_of(VERSION_2, tmp_path)), "key": DESCRIPTOR}
    with pytest.raises(duckdb.InvalidInputException, match=words) as error:
        con.execute(f"FROM {call}", {name: value for name, value in given.items() if f"${name}" in call})
    assert "made-up-password" not in str(error.value) and DESCRIPTOR[12:40] not in str(error.value)


def test_without_external_access_nothing_is_opened(node, tmp_path):
    with connect() as con:
        con.execute("PREPARE early AS FROM sp_index($1, $2); SET enable_external_access = false")
        calls = [f"sp_index('{tmp_path}/new', '{node.url}')", f"sp_index_status('{VERSION_2}')"]
        calls += [f"{name}('{VERSION_2}', '{DESCRIPTOR}')" for name in ("sp_coins", "sp_balance")]
        for sql in [f"EXECUTE early('{tmp_path}/new', '{node.url}')", *(f"FROM {call}" for call in calls)]:
            with pytest.raises(duckdb.Error, match="enable_external_access"):
                con.execute(sql)
    assert not node.requests and not (tmp_path / "new").exists()


def test_both_formats_are_the_same_rows_to_plain_duckdb_and_format_2_is_written_as_it_was(con, node, tmp_path):
    build(con, tmp_path / "fresh", node)
    with duckdb.connect() as plain:
        tables = [plain.read_parquet(f"{folder}/*.parquet") for folder in (VERSION_1, VERSION_2, tmp_path / "fresh")]
        first, *others = [(table.columns, table.types, table.fetchall()) for table in tables]
    assert others == [first, first] and balance(con, tmp_path / "fresh") == balance(con, VERSION_2)


def test_format_1_knows_no_spend_until_they_are_added(con, node, tmp_path):
    def spent():
        return [coin["spent"] for coin in balance(con, folder)["coins"]]

    folder = copy_of(VERSION_1, tmp_path)
    result = balance(con, folder)
    assert (coins(con, folder), spent(), result["balance"], result["complete"]) == (COINS, [None] * 7, None, True)
    assert "no record of spends up to height 11" in result["warnings"][0]

    node.chain.mine(node.chain.plain([], [COINS[1][1:3]]))
    node.chain.pay((WALLET, 1, 5))
    build(con, folder, node)
    assert sum("/block/" in request for request in node.requests) == 2
    assert spent() == [None, True, *[None] * 5, False]

    node.pruned = node.getblockhash(1)
    with pytest.raises(duckdb.Error, match=r"spends were not added for height 4 and below: .*pruned"):
        build(con, folder, node, ", add_spends := true")
    assert spent() == [True, True, *[False] * 6]
    node.pruned = None
    build(con, folder, node, ", add_spends := true")
    build(con, tmp_path / "fresh", node)
    assert balance(con, folder)["coins"] == balance(con, tmp_path / "fresh")["coins"]


def test_with_format_1_the_node_tells_a_reward_from_a_payment(con, node, tmp_path):
    """The committed index has no reward, so the node names one of its transactions as one."""
    result = balance(con, VERSION_1, ", node := ?", [node.url])
    assert [coin["status"] for coin in result["coins"]] == ["spent", *["unspent"] * 6]
    node.chain.blocks[7].transactions.reverse()
    result = balance(con, VERSION_1, ", node := ?", [node.url])
    assert [coin["status"] for coin in result["coins"]][4:6] == ["immature"] * 2


@pytest.mark.parametrize("fixture", [VERSION_1, VERSION_2], ids=["format 1", "format 2"])
def test_a_flip_in_any_byte_gives_the_right_answer_or_names_the_file(con, tmp_path, fixture):
    folder = copy_of(fixture, tmp_path)
    sql = f"SELECT * EXCLUDE (checkpoint) FROM sp_balance('{folder}', getvariable('wallet'){FEW})"
    con.execute("SET threads = 1; SET VARIABLE wallet = ?", [DESCRIPTOR])
    expected, refused = con.execute(sql).fetchall(), 0
    for path in sorted(folder.iterdir()):
        with path.open("r+b", buffering=0) as file:
            for at, byte in enumerate(path.read_bytes()):
                for bit in range(8) if path.name == "ufsecp-index" else [at % 8]:
                    os.pwrite(file.fileno(), bytes([byte ^ 1 << bit]), at)
                    try:
                        assert con.execute(sql).fetchall() == expected, (path.name, at)
                    except duckdb.InvalidInputException as error:
                        assert path.name in str(error) and "a bug" not in str(error), (path.name, at, error)
                        refused += 1
                os.pwrite(file.fileno(), bytes([byte]), at)
    assert refused > 3000


def test_an_output_that_differs_from_a_coin_in_one_bit_does_not_spend_it(con, node, tmp_path):
    txid, vout = COINS[1][1:3]
    near = [(f"{int(txid, 16) ^ 1 << bit:064x}", vout) for bit in range(256)] + [(txid, vout + 256)]
    node.chain.mine(*(node.chain.plain([], [outpoint]) for outpoint in near))
    build(con, tmp_path / "index", node)
    assert balance(con, tmp_path / "index")["balance"] == RECEIVED - 50_000


def test_coins_and_spends_in_many_row_groups(con, tmp_path):
    chain, expected = Chain(), []
    for _ in range(3):
        expected += chain.pay((WALLET, 3, 1000))
        crowd = [chain.plain([(7, os.urandom(32))]) for _ in range(5000)]
        chain.mine(*crowd, spender := chain.plain([(9, output_key(expected[-1]))], [expected[-1][1:3]]))
        expected.append((chain.height, spender.txid, 0, 9, *expected[-1][4:]))
    with FakeNode(chain) as node:
        build(con, tmp_path / "index", node)
    found = balance(con, tmp_path / "index")["coins"]
    assert coins(con, tmp_path / "index") == expected
    assert [coin["spent_txid"] for coin in found[::2]] == [coin["txid"] for coin in found[1::2]]
    assert coins(con, tmp_path / "index", f"{FEW}, from_height := 3, to_height := 5") == expected[2:5]


@pytest.mark.parametrize("change", ["grown", "reorganised", "rebuilt"])
def test_an_index_that_changes_after_it_was_opened_gives_one_chains_answer(con, node, tmp_path, monkeypatch, change):
    """The node is first asked about the index's last block between the snapshot and the scan."""

    def answer_and_change(height):
        block_hash = FakeNode.getblockhash(node, height)
        if height == 11:
            del node.getblockhash
            node.chain.cut(11 if change == "grown" else 2)
            node.chain.pay((WALLET, 1, 77))
            node.chain.grow(10)
            if change == "rebuilt":
                shutil.rmtree(folder)
            build(con.cursor(), folder, node)
        return block_hash

    monkeypatch.setenv("UFSECP_PART_BLOCKS", "2")
    build(con, folder := tmp_path / "index", node)
    node.getblockhash = answer_and_change
    result = balance(con, folder, ", node := ?", [node.url])
    assert (result["height"], result["received"]) == ((11, RECEIVED) if change == "grown" else (13, 50_077))


def test_a_reader_beside_a_follower_on_a_busy_chain(con, node, tmp_path, monkeypatch):
    """Every block above the fixture's pays 1 sat, so each height has one right answer."""
    monkeypatch.setenv("UFSECP_PART_BLOCKS", "2")
    folder, writer, done = tmp_path / "index", con.cursor(), threading.Event()

    def churn():
        for turn in range(12):
            node.chain.cut(11 if turn % 3 == 0 else node.chain.height)
            for _ in range(4):
                node.chain.pay((WALLET, 1, 1))
            build(writer, folder, node)
        done.set()

    build(con, folder, node)
    thread = threading.Thread(target=churn)
    thread.start()
    heights = set()
    while thread.is_alive():
        result = balance(con, folder)
        assert result["received"] == RECEIVED + result["height"] - 11
        heights.add(result["height"])
    assert done.is_set() and heights


def test_a_checkpoint_saves_the_scanning_and_a_wrong_one_is_not_used(con, node, tmp_path):
    folder = copy_of(VERSION_2, tmp_path)
    old = balance(con, folder)["checkpoint"]
    node.chain.pay((WALLET, 1, 5))
    node.chain.mine(reward=taproot(output_key(COINS[0])))
    build(con, folder, node)
    fresh = balance(con, folder)
    assert balance(con, folder, ", resume := ?", [old]) == fresh and last_scan(con)["rows_read"] == 2
    assert WALLET.scan_key not in old and bytes.fromhex(COINS[0][5]) not in old
    for at in range(0, len(old), 37):
        result = balance(con, folder, ", resume := ?", [old[:at] + bytes([old[at] ^ 1]) + old[at + 1 :]])
        assert result["coins"] == fresh["coins"] and "was not used" in result["warnings"][0]


@pytest.mark.parametrize("function", ["sp_index", "sp_coins"])
def test_a_call_shows_its_progress_and_can_be_cancelled_while_the_node_stalls(con, node, tmp_path, function):
    folder, release, shown = copy_of(VERSION_2, tmp_path), threading.Event(), []
    node.chain.grow(4)
    node.before_request = lambda request: re.search("height/14|getutxos", request) and release.wait()
    expected = [("indexing blocks", 2, 4, [])] if function == "sp_index" else [("finding coins", 0, 0, [])]

    def cancel():
        watcher = con.cursor()
        while shown[-1:] != [expected]:
            shown.append(
                watcher.execute("SELECT stage, done, total, found FROM sp_progress(?)", [str(folder)]).fetchall()
            )
            time.sleep(0.01)
        con.interrupt()

    threading.Thread(target=cancel, daemon=True).start()
    with pytest.raises(duckdb.InterruptException):
        build(con, folder, node) if function == "sp_index" else coins(con, folder, f"{FEW}, node := '{node.url}'")
    release.set()
    assert con.execute("SELECT running FROM sp_progress(?)", [str(folder)]).fetchall() == [(False,)]
    assert build(con, folder, node)[0][2] == 15


def test_the_newest_blocks_are_scanned_first(con, node):
    def note_what_was_found(request):
        if "getutxos" in request:
            found.extend(con.cursor().execute("SELECT found FROM sp_progress('mine')").fetchall()[0][0])

    found, node.before_request = [], note_what_was_found
    con.execute("SET threads = 1")
    balance(con, VERSION_2, ", node := ?, progress := 'mine'", [node.url])
    assert [coin["height"] for coin in found] == [11, 6, 6, 6, 2]


def test_a_warning_reaches_the_record_of_the_scan(con):
    assert coins(con, VERSION_2, f"{FEW}, from_height := 8") == COINS[-1:]
    assert "the scan starts at height 8" in last_scan(con)["warning"]
