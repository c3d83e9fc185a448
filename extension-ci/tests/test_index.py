"""`ufsecp index` against a made-up node, for the faults that a real one will not produce. See also `make test-node`."""

import fcntl
import json
import os
import pty
import re
import shutil
import signal
import socket
import struct
import termios
import threading
import zlib
from pathlib import Path

import duckdb
import pytest

from fake_node import GENESIS_TIME, Chain, FakeNode
from indexes import content, flip_bit, height_of, manifest, started, ufsecp, wait_until, zero_page_header
from ufsecp.index import checksums, disk, sync, writer
from ufsecp.node import cookie
from wallets import Wallet


@pytest.fixture(autouse=True)
def small_parts(monkeypatch, tmp_path):
    monkeypatch.setattr(writer, "PART_BLOCKS", 5)
    monkeypatch.setattr(writer, "PART_OUTPUTS", 12)
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture
def node(tmp_path):
    chain = Chain()
    chain.grow(5)
    chain.grow(2, outputs=7)
    chain.pay((Wallet(1), None, 1000))
    chain.grow(5)
    with FakeNode(chain) as server:
        server.cookie = tmp_path / ".bitcoin/regtest/.cookie"
        server.cookie.parent.mkdir(parents=True)
        server.cookie.write_text(server.login)
        yield server


@pytest.fixture(params=["REST", "RPC"])
def interface(request, node):
    node.rest = request.param == "REST"
    return request.param


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "height=1" / "it's [an] *index"


def index(folder, node, *options, status=0):
    return ufsecp("index", folder, "--node", node.url, *options, status=status).stderr


def clean(folder, node, *options):
    """What a first run gives."""
    fresh = folder.with_name("clean")
    shutil.rmtree(fresh, ignore_errors=True)
    index(fresh, node, *options)
    return content(fresh)


def test_it_records_every_block_and_every_transaction_with_a_taproot_output(folder, node, interface):
    assert f"heights 0 to 13 (network regtest, over {interface})" in index(folder, node)
    found, blocks = content(folder), node.chain.blocks
    assert found.blocks == [(height, block.hash, GENESIS_TIME + height) for height, block in enumerate(blocks)]
    assert [row[0].hex() for row in found.rows] == [block.transactions[1].txid for block in blocks[1:]]
    assert [row[1] for row in found.rows if row[2]] == [8]
    parts = [f"{height:09}.parquet" for height in (0, 5, 8, 13)]
    assert found.names == [*parts, "ufsecp-index", "ufsecp-index.lock"]
    assert ("getblock" in node.requests) == (interface == "RPC")


def test_a_node_without_spent_outputs_in_rest_is_read_through_rpc(folder, node):
    expected = clean(folder, node)
    node.rest_spent_outputs = False
    assert "over RPC" in index(folder, node)
    assert content(folder) == expected


def test_mainnet_starts_at_taproot(folder):
    chain = Chain(first_height=709_630)
    chain.grow(4)
    with FakeNode(chain) as node:
        node.network = "main"
        assert "heights 709632 to 709634" in index(folder, node)


def test_the_first_height_is_chosen_once(folder, node):
    assert "only at height 13, and the index starts at 1000" in index(folder, node, "--from-height=1,000", status=1)
    index(folder, node, "--from-height=7")
    assert "starts at height 7" in index(folder, node, "--from-height=3", status=1)
    node.chain.grow(1)
    assert "heights 7 to 14" in index(folder, node)


def test_block_by_block_gives_the_same_files_and_fetches_nothing_twice(folder, node):
    index(folder, node)
    for _ in range(7):
        node.chain.grow(1, outputs=3)
        node.requests.clear()
        index(folder, node)
        assert sum("/block/" in request for request in node.requests) == 1
    assert content(folder) == clean(folder, node)


@pytest.mark.parametrize(("fork", "new"), [(12, 1), (12, 0), (9, 9), (7, 2), (4, 0), (0, 3)])
def test_a_reorganisation_gives_the_new_chain(folder, node, fork, new):
    index(folder, node)
    node.chain.cut(fork)
    node.chain.grow(new)
    assert f"taking back heights {fork + 1} to 13" in index(folder, node)
    assert content(folder) == clean(folder, node)


def test_a_reorganisation_below_the_first_height(folder, node):
    index(folder, node, "--from-height=6")
    node.chain.cut(2)
    node.chain.grow(8)
    index(folder, node)
    assert content(folder) == clean(folder, node, "--from-height=6")


@pytest.mark.parametrize("new", [1, 12])
def test_a_reorganisation_while_blocks_are_fetched(folder, node, new):
    def reorganise(request):
        if request.endswith("height/9.hex"):
            node.before_request = lambda request: None
            node.chain.cut(3)
            node.chain.grow(new)

    node.before_request = reorganise
    index(folder, node)
    assert height_of(folder) == 3 + new
    assert content(folder) == clean(folder, node)


def test_a_node_that_is_still_syncing_takes_nothing_back(folder, node):
    index(folder, node)
    before = content(folder)
    node.chain.cut(3)
    node.syncing = True
    assert "Wait until it has synced" in index(folder, node, status=1)
    assert content(folder) == before


def test_every_state_on_disk_is_whole_and_resumes_to_the_same_index(folder, node, monkeypatch, tmp_path):
    """A kill leaves the folder as it is between two changes, perhaps with a file that is partly written."""
    states, change = [], disk._change

    def copy_then_change(*arguments):
        states.append(shutil.copytree(folder, tmp_path / f"state-{len(states)}"))
        change(*arguments)

    old = clean(folder, node)
    with monkeypatch.context() as patch:
        patch.setattr(disk, "_change", copy_then_change)
        index(folder, node)
        node.chain.cut(2)
        node.chain.grow(9)
        index(folder, node)
    new = clean(folder, node)
    assert len(states) > 15
    for state in states:
        seen = content(state)
        height = len(seen.blocks) - 1
        starts = [(chain.blocks[: height + 1], [row for row in chain.rows if row[1] <= height]) for chain in (old, new)]
        assert (seen.blocks, seen.rows) in starts and height >= height_of(state)
        index(state, node)
        assert content(state) == new


@pytest.mark.parametrize("limit", [50, 20_000])
def test_a_full_disk_loses_nothing(folder, node, limit):
    node.chain.grow(1, outputs=1000)
    setup = f"""import resource
writer.PART_BLOCKS, writer.PART_OUTPUTS = 5, 12
resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}))"""
    with started("index", folder, "--node", node.url, setup=setup) as process:
        assert process.wait() == 1
        assert re.fullmatch(r"ufsecp: .*File too large.*\n", process.stderr.read())
    assert not (folder / disk.PARTIAL).exists()
    index(folder, node)
    assert content(folder) == clean(folder, node)


DAMAGE = {
    "missing": os.remove,
    "cut": lambda path: os.truncate(path, 100),
    "page header": zero_page_header,
    "block time": lambda path: flip_bit(path, b"17000000"),
}


def test_the_checksum_is_the_manuals_and_covers_every_byte(folder, node):
    index(folder, node)
    path = folder.parent / "part.parquet"
    sound = (folder / "000000013.parquet").read_bytes()
    path.write_bytes(sound)
    sql = "SELECT value FROM parquet_kv_metadata(?) WHERE key = 'ufsecp.checksum'"
    with duckdb.connect() as con:
        ((value,),) = con.execute(sql, [str(path)]).fetchall()
    assert value == b"crc32=%08x" % zlib.crc32(sound.replace(value, b"crc32=00000000")) and checksums.is_sound(path)
    with path.open("r+b", buffering=0) as file:
        for at, byte in enumerate(sound):
            os.pwrite(file.fileno(), bytes([byte ^ (1 << at % 8)]), at)
            assert not checksums.is_sound(path), at
            os.pwrite(file.fileno(), bytes([byte]), at)


@pytest.mark.parametrize("name", ["000000000", "000000008", "000000013"])
@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_lost_or_decayed_file_is_indexed_again(folder, node, name, damage, monkeypatch):
    monkeypatch.setattr(checksums, "stamp", lambda path: "unchanged")
    index(folder, node)
    before = content(folder)
    damage(folder / f"{name}.parquet")
    assert f"lacks blocks from height {int(name)}" in index(folder, node)
    assert content(folder) == before


@pytest.mark.parametrize("damage", ["missing", "page header"])
@pytest.mark.parametrize("fault", ["pruned", "without_undo", "syncing"])
def test_nothing_is_removed_unless_the_node_can_fill_the_gap(folder, node, damage, fault):
    def files():
        return height_of(folder), {path: path.read_bytes() for path in folder.iterdir() if path.suffix == ".parquet"}

    index(folder, node)
    DAMAGE[damage](folder / "000000005.parquet")
    before = files()
    setattr(node, fault, node.getblockhash(5))
    if fault == "syncing":
        node.chain.cut(7)
    assert re.search(r"000000005.parquet is .* Nothing was removed", index(folder, node, status=1))
    assert files() == before


@pytest.mark.parametrize(("name", "fork"), [("000000008.parquet", 10), ("000000013.parquet", 13)])
def test_a_reorganisation_gives_no_new_checksum_to_a_decayed_part(folder, node, monkeypatch, name, fork):
    def decay_and_reorganise(*arguments):
        flip_bit(folder / name, b"17000000")
        node.chain.cut(fork)
        catch_up(*arguments)

    node.chain.grow(1)
    index(folder, node)
    catch_up = sync.catch_up
    with monkeypatch.context() as patch:
        patch.setattr(checksums, "stamp", lambda path: "unchanged")
        patch.setattr(sync, "catch_up", decay_and_reorganise)
        assert re.search(f"{name} is damaged.* delete it", index(folder, node, status=1))
    index(folder, node)
    assert content(folder) == clean(folder, node)


def prune(node):
    node.pruned = node.getblockhash(9)


def lose_undo_data(node):
    node.without_undo = node.getblockhash(9)


def unlink(node):
    other = Chain()
    other.grow(9)
    node.chain.by_hash |= other.by_hash
    node.chain.blocks[9] = other.blocks[9]


def alter_a_transaction(node):
    block = node.chain.blocks[9]
    node.chain.by_hash[block.hash] = block._replace(raw=block.raw[:-1] + b"\1")


def give_another_block(node):
    node.chain.by_hash[node.getblockhash(9)] = node.chain.blocks[10]


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (prune, "pruned"),
        (lose_undo_data, "undo"),
        (unlink, "links"),
        (alter_a_transaction, "merkle"),
        (give_another_block, "hash"),
    ],
)
def test_a_block_that_cannot_be_had_is_named_and_leaves_no_gap(folder, node, interface, fault, words):
    fault(node)
    message = index(folder, node, status=1)
    assert words in message and "height 9" in message
    assert [block[0] for block in content(folder).blocks] == list(range(9))


@pytest.mark.parametrize(
    ("faults", "words"),
    [
        ({"warming_up": True}, "warming up .*Loading block index.* try again"),
        ({"warming_up": True, "rest": False}, "warming up .*Loading block index.* try again"),
        ({"version": 220000, "rest_spent_outputs": False}, r"too old \(version 22.0\).* Upgrade"),
        ({"login": "other:login", "rest": False}, "refused the login .* --cookie-file"),
        ({"get": lambda path: b"<html>"}, "does not answer as Bitcoin Core"),
    ],
)
def test_a_node_that_cannot_serve_says_what_to_do(folder, node, faults, words):
    vars(node).update(faults)
    message = index(folder, node, status=1)
    assert re.search(words, message) and "made-up-password" not in message


def test_a_node_that_is_down(folder):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        done = ufsecp("index", folder, "--node", f"127.0.0.1:{unused.getsockname()[1]}", status=1)
    assert "Connection refused. Check that Bitcoin Core is running" in done.stderr


def test_logins(folder, node, tmp_path):
    node.rest = False
    node.cookie.unlink()
    assert "needs a login" in index(folder, node, status=1)
    assert f"cannot read the cookie file {node.cookie}" in index(folder, node, "--cookie-file", node.cookie, status=1)
    logins = [node.login, f"{node.login}/pw", f"~{node.login}", node.login * 20, "made-up-password"]
    in_url = node.url.replace("//", f"//{node.login}@")
    for options in ([in_url], *([node.url, "--cookie-file", x] for x in logins)):
        message = ufsecp("index", folder, "--node", *options, status=1).stderr
        assert "--cookie-file" in message and "made-up-password" not in message
    (tmp_path / "login").write_text("made-up-password")
    assert "user:password" in index(folder, node, "--cookie-file=~/login", status=1)
    (tmp_path / "login").write_text(f"\ufeff{node.login}\r\n")
    assert "over RPC" in index(folder, node, "--cookie-file=~/login")


@pytest.mark.parametrize(
    ("host", "port", "network", "folders"),
    [
        ("127.0.0.1", 8332, None, ["."]),
        ("::1", 9999, "main", ["."]),
        ("localhost", 8332, "signet", ["signet"]),
        ("127.0.0.2", 9999, None, ["regtest"]),
        ("node.example", 8332, None, []),
        ("192.0.2.1", 9999, "main", []),
        ("127.0.0.1.example", 18443, "regtest", []),
    ],
)
def test_default_cookies_stay_on_this_machine(node, tmp_path, host, port, network, folders):
    (tmp_path / ".bitcoin/.cookie").write_text(node.login)
    expected = [Path(tmp_path, ".bitcoin", folder, ".cookie") for folder in folders]
    assert cookie.default_files(host, port, network) == expected


def test_the_mainnet_cookie_is_never_a_guess(folder, node, tmp_path):
    node.rest = False
    node.cookie.rename(tmp_path / ".bitcoin/.cookie")
    assert "needs a login" in index(folder, node, status=1)
    assert "getnetworkinfo" not in node.requests


def test_another_network_a_newer_version_and_a_foreign_folder_are_refused(folder, node):
    node.network, node.signet_challenge = "signet", "51"
    index(folder, node)
    before = content(folder)
    node.signet_challenge = "52"
    assert "another signet" in index(folder, node, status=1)
    node.network = "testnet4"
    assert "network signet, but the node is on testnet4" in index(folder, node, status=1)
    for text, words in [
        (json.dumps({"version": 2}), "version 2, newer"),
        (json.dumps(manifest(folder) | {"height": "3"}), "damaged"),
        ("", "damaged"),
    ]:
        (folder / "ufsecp-index").write_text(text)
        assert words in index(folder, node, status=1)
    (folder / "ufsecp-index").unlink()
    assert "no index" in index(folder, node, status=1)
    assert content(folder).rows == before.rows


def test_blocks_are_fetched_while_others_are_indexed_but_only_so_many(folder, node, monkeypatch):
    node.chain.grow(60)
    monkeypatch.setattr(sync, "BATCH_BYTES", 1)
    add, ahead, indexing, fetched = writer.Writer.add, [], threading.Event(), threading.Event()

    def hold_back_one_block(request):
        if request.endswith("height/20.hex"):
            indexing.wait()
        if node.getblockhash(20) in request:
            fetched.set()

    def add_once_it_is_fetched(self, blocks):
        indexing.set()
        fetched.wait()
        ahead.append(sum("/block/" in request for request in node.requests) - blocks[-1].height - 1)
        add(self, blocks)

    node.before_request = hold_back_one_block
    monkeypatch.setattr(writer.Writer, "add", add_once_it_is_fetched)
    index(folder, node)
    assert 0 < max(ahead) <= sync.BLOCKS_AHEAD


def test_a_terminal_shows_progress_a_second_indexer_is_refused_and_ctrl_c_ends_a_stalled_one(folder, node):
    release = threading.Event()
    node.before_request = lambda request: request.endswith("height/9.hex") and release.wait()
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 120, 0, 0))
    setup = """import signal, time
signal.signal(signal.SIGINT, signal.default_int_handler)
add, sync.BATCH_BYTES = writer.Writer.add, 1
writer.Writer.add = lambda *arguments: (time.sleep(0.11), add(*arguments))"""
    with started("index", folder, "--node", node.url, setup=setup, stderr=terminal) as process:
        os.close(terminal)
        seen = b""
        while not re.search(rb"/14 \[\d\d:\d\d<\d\d:\d\d, +[\d.]+( blocks/s|s/ blocks)", seen):
            seen += os.read(screen, 4096)
        assert "another `ufsecp index` is running" in index(folder, node, status=1)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    release.set()
    os.close(screen)


def test_follow_waits_for_a_node_that_warms_up_but_not_for_a_wrong_login(folder, node):
    node.rest, node.warming_up = False, True
    with started("index", folder, "--node", node.url, "--follow", setup="sync.POLL_SECONDS = 0.02") as process:
        assert "Waiting for the node" in process.stderr.readline()
        node.warming_up = False
        wait_until(lambda: height_of(folder) == 13, process)
    node.login = "other:login"
    assert "refused the login" in index(folder, node, "--follow", status=1)


def test_follow_goes_on_when_rest_is_gone_and_stops_at_another_network(folder, node):
    with started("index", folder, "--node", node.url, "--follow", setup="sync.POLL_SECONDS = 0.02") as process:
        assert "over REST" in process.stderr.readline()
        node.rest = False
        assert "Waiting for the node" in process.stderr.readline()
        assert "over RPC" in process.stderr.readline()
        vars(node).update(network="signet", chain=Chain())
        assert process.wait() == 1 and "the node is on signet" in process.stderr.read()
    assert height_of(folder) == 13
