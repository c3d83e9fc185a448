"""`ufsecp watch` on a made-up chain: no event is lost, and no number comes again with other content."""

import json
import os
import random
import shutil
import signal
from pathlib import Path

import pytest

from fake_node import FakeNode
from feed import UNSPENT, Books, kinds, watching
from history import COINS, STRANGER, VERSION_1, VERSION_2, WALLET, history, output_key
from indexes import balance, ufsecp, wait_until, with_faulty_disk, write_manifest
from sender import address, spscan, taproot
from wallets import N, Wallet

KEY = ["--key-file=wallet.txt", "--max-label=7"]
WATCH = ["index", *KEY, "--state=state"]


class Site:
    """A node, its index, and the books of a reader."""

    def __init__(self, con, node):
        self.con, self.node, self.chain, self.books = con, node, node.chain, Books()

    def index(self, options=""):
        self.con.execute(f"FROM sp_index('index', ?{options})", [self.node.url]).fetchall()

    def read(self, process, key=KEY):
        """The events up to the node's tip, once they are seen to give the books of `balance`."""
        events = self.books.read_to(self.chain.blocks[-1].hash, process)
        self.books.check(balance("index", *key))
        return events

    def follow(self, process):
        self.index()
        return self.read(process)

    def spend(self, coin):
        self.chain.mine(self.chain.plain([], [coin[1:3]]))


@pytest.fixture
def site(wallet_folder, con):
    shutil.copytree(VERSION_2, "index")
    with FakeNode(history()[0]) as node:
        yield Site(con, node)


def hear(process, words):
    while words not in (line := process.stderr.readline()):
        assert line, f"it ended without saying: {words}"


def test_payments_spends_and_reorganisations_as_they_happen(site):
    with watching(*WATCH) as process:
        first = site.read(process)
        assert kinds(first) == ["received"] * 6 + ["spent", "received"]
        assert first[0] == first[6] | UNSPENT | {"seq": 1, "event": "received"}
        assert first[-1] == {"seq": 9, "event": "tip", "height": 11, "hash": site.chain.blocks[-1].hash}

        (coin,) = site.chain.pay((WALLET, 3, 77))
        received, _ = site.follow(process)
        site.spend(coin)
        spent, _ = site.follow(process)
        assert (received["amount"], received["label"], spent["spent_height"]) == (77, 3, 13)

        # The same payment, one block later.
        payment = site.chain.blocks[12].transactions[1]
        site.chain.cut(11)
        site.chain.grow(1)
        site.chain.mine(payment)
        events = site.follow(process)
        assert kinds(events) == ["undone", "undone", "received"]
        assert [event["undoes"] for event in events if "undoes" in event] == [spent["seq"], received["seq"]]

        # The chain gets shorter, by several parts.
        site.chain.cut(3)
        assert kinds(site.follow(process)) == ["undone"] * 8

        site.chain.mine(reward=taproot(output_key(COINS[0])))
        assert site.follow(process)[0]["status"] == "immature"
        process.send_signal(signal.SIGINT)
        assert (process.wait(), process.stderr.read()) == (130, "")


def test_a_key_that_was_paid_before_it_was_revealed(site):
    site.chain.pay((WALLET, 1, 5))
    revealing = site.chain.blocks.pop().transactions[1]
    site.chain.mine(site.chain.plain([(6, site.chain.last_payments[0].key)]))
    with watching(*WATCH) as process:
        site.follow(process)
        site.chain.mine(revealing)
        assert [event.get("amount") for event in site.follow(process)] == [6, 5, None]
        site.chain.cut(12)
        assert kinds(site.follow(process)) == ["undone"] * 2


def test_kills_and_reorganisations_while_it_is_down(site):
    """Each run is killed after a few lines, of which the reader handles only some."""
    rng = random.Random(0)
    for _ in range(5):
        site.chain.cut(site.chain.height - rng.randrange(5))
        coins = site.chain.pay((WALLET, 1, 5), (WALLET, None, 6))
        site.spend(coins[0])
        site.index()
        with watching(*WATCH) as process:
            for _ in range(len(site.books.events) + rng.randrange(3)):
                site.books.take(process.stdout.readline())
            process.stdout.readline()
    with watching(*WATCH) as process:
        site.read(process)
    assert "undone" in kinds(site.books.events)


@pytest.mark.parametrize("change", range(4))
def test_a_kill_before_each_change_of_the_state(site, tmp_path, change):
    """The events go to a file, so the state is saved before and after they are written."""
    (kept := tmp_path / "kept").mkdir()
    options, log = ["index", *KEY, "--state", kept / "state"], Path("events")
    env = with_faulty_disk(tmp_path, STOP_BEFORE_CHANGES_IN=kept / ".state.ufsecp-partial")
    with log.open("a") as file, watching(*options, stdout=file, env=env) as process:
        for _ in range(change):
            assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
            process.send_signal(signal.SIGCONT)
        assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
    assert bool(log.read_text()) == (change > 1)
    site.chain.cut(5)
    site.chain.grow(7)
    site.index()
    write_to_file(site, log, options)


def write_to_file(site, log, options=WATCH):
    """Runs `watch` until its state says that the node's tip is in the file, and checks the books of the whole file."""

    def is_written():
        header, *_, last, _ = map(json.loads, state.read_text().splitlines())
        return (last["seq"], last["hash"]) == (header["written"], site.chain.blocks[-1].hash)

    state = Path(str(options[-1]).removeprefix("--state="))
    with log.open("a") as file, watching(*options, stdout=file) as process:
        wait_until(lambda: state.exists() and is_written(), process)
    for line in log.read_text().splitlines():
        site.books.take(line)
    site.books.check(balance("index", *KEY))


def test_a_file_gets_each_event_once_and_a_pipe_gets_them_all(site):
    write_to_file(site, log := Path("events"))
    site.chain.pay((WALLET, 1, 5))
    site.index()
    balance(*WATCH)
    write_to_file(site, log)
    assert len(log.read_text().splitlines()) == len(site.books.events) == 11
    with watching(*WATCH) as process:
        assert Books().read_to(site.books.tip, process) == site.books.events


def test_a_terminal_keeps_nothing_and_an_empty_file_gets_every_event(site):
    def show_on_a_terminal():
        screen, terminal = os.openpty()
        with open(screen) as lines, open(terminal, "w") as stdout, watching(*WATCH, stdout=stdout):
            shown = Books()
            # Once a later block is shown, `watch` has finished with the events before it.
            for _ in range(2):
                site.chain.grow(1)
                site.index()
                while shown.tip != site.chain.blocks[-1].hash:
                    shown.take(lines.readline())

    show_on_a_terminal()
    write_to_file(site, log := Path("events"))
    show_on_a_terminal()
    write_to_file(site, log)
    site.chain.grow(1)
    site.index()
    write_to_file(site, other := Path("other"))
    assert [*map(json.loads, other.read_text().splitlines())] == site.books.events


def test_a_full_disk_leaves_no_half_line(site):
    """The file is longer than the state will be, so only it meets the limit."""
    (log := Path("events")).write_text(" " * 100_000)
    limit = "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (101_000, 101_000))"
    with log.open("a") as file, watching(*WATCH, stdout=file, setup=limit) as process:
        assert process.wait() == 1 and "File too large" in process.stderr.read()
    assert json.loads(log.read_text())["seq"] == 1
    write_to_file(site, log)


@pytest.mark.parametrize("stop", ["the reader", "SIGINT", "SIGTERM"])
def test_events_that_were_read_and_not_handled_come_again(site, stop):
    with watching(*WATCH) as process:
        Books().read_to(site.chain.blocks[-1].hash, process)
        if stop == "the reader":
            process.stdout.close()
            assert process.wait() == 1 and "reader of the events has stopped" in process.stderr.read()
        else:
            process.send_signal(getattr(signal, stop))
            process.wait()
    site.chain.cut(6)
    site.chain.grow(6)
    site.index()
    with watching(*WATCH) as process:
        assert kinds(site.read(process)).count("undone") == 4


def test_ctrl_c_while_the_reader_stalls(site):
    """These events are more than a pipe holds."""
    site.chain.pay(*[(WALLET, None, 5)] * 200)
    site.index()
    with watching(*WATCH) as process:
        site.books.take(process.stdout.readline())
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
        for line in process.stdout:
            site.books.take(line)
    assert len(site.books.events) < 200
    with watching(*WATCH) as process:
        site.read(process)


def test_old_tips_leave_the_state_and_nothing_else_does(site):
    few = "from ufsecp.books import state\nstate.RECENT_EVENTS = 3"
    with watching(*WATCH, setup=few) as process:
        site.read(process)
        for _ in range(8):
            site.chain.grow(1)
            site.follow(process)
    kept = [json.loads(line) for line in Path("state").read_text().splitlines()[1:-1]]
    assert kept[:8] == site.books.events[:8] and kept[8:] in (site.books.events[-3:], site.books.events[-4:])


def test_an_index_that_is_built_again_undoes_nothing(site):
    with watching(*WATCH) as process:
        site.read(process)
        shutil.rmtree("index")
        hear(process, "Waiting for the index to change")
        later = site.chain.blocks[5:]
        site.chain.cut(4)
        site.index()
        hear(process, "ends below height 11")
    with watching(*WATCH) as process:
        hear(process, "ends below height 11")
        site.chain.blocks += later
        site.chain.pay((WALLET, 1, 5))
        assert kinds(site.follow(process)) == ["received"]

        shutil.rmtree("index")
        site.chain.cut(11)
        site.chain.grow(2)
        assert kinds(site.follow(process)) == ["undone"]


def test_it_goes_on_once_a_damaged_manifest_is_restored(site):
    with watching(*WATCH) as process:
        site.read(process)
        site.chain.pay((WALLET, 1, 5))
        process.send_signal(signal.SIGSTOP)
        site.index()
        good = (manifest := Path("index/ufsecp-index")).read_bytes()
        manifest.write_bytes(good[:-9])
        process.send_signal(signal.SIGCONT)
        hear(process, "is damaged")
        manifest.write_bytes(good)
        assert kinds(site.read(process)) == ["received"]


def test_an_index_of_format_1_and_its_upgrade(site):
    shutil.rmtree("index")
    shutil.copytree(VERSION_1, "index")
    with watching(*WATCH) as process:
        assert kinds(site.read(process)) == ["received"] * 7
        hear(process, "no record of spends")
        site.spend(COINS[1])
        assert kinds(site.follow(process)) == ["spent"]
        site.chain.cut(11)
        site.chain.grow(1)
        assert kinds(site.follow(process)) == ["undone"]
        site.index(", add_spends := true")
        (spent, _) = site.books.read_to(site.books.tip, process)
        assert (spent["event"], spent["txid"]) == ("spent", COINS[0][1])


def test_an_older_copy_of_the_index_undoes_no_spend(site):
    with watching(*WATCH) as process:
        assert "spent" in kinds(site.read(process))
    shutil.rmtree("index")
    shutil.copytree(VERSION_1, "index")
    site.chain.grow(1)
    site.index()
    with watching(*WATCH) as process:
        assert kinds(site.books.read_to(site.chain.blocks[-1].hash, process)) == []
        site.index(", add_spends := true")
        site.chain.grow(1)
        assert kinds(site.follow(process)) == []


def test_several_wallets(site):
    """The third wallet's plain address is the first's with label 2, so one coin is in both."""
    nested = Wallet(scan=WALLET.scan, spend=(WALLET.spend + WALLET.label_scalar(2)) % N)
    for name, wallet in [("other", STRANGER), ("nested", nested), ("again", WALLET)]:
        Path(name).write_text(spscan(wallet))
    key = [*KEY, "--key-file=other", "--key-file=nested"]
    with watching("index", *key, "--key-file=again", "--state=state") as process:
        events = site.read(process, key)
    assert {event["wallet"] for event in events if event.get("amount") == 7000} == {address(WALLET), address(nested)}
    site.chain.pay((STRANGER, 1, 5), (WALLET, 1, 6))
    site.index()
    with watching("index", *reversed(key), "--state=state") as process:
        paid = [(event["wallet"], event["amount"]) for event in site.read(process, key)[:-1]]
    assert paid == [(address(STRANGER), 5), (address(WALLET), 6)]


def test_a_wider_search_adds_events_and_a_narrower_one_is_refused(site):
    narrow = ["--key-file=wallet.txt", "--max-label=2", "--from-height=3"]
    with watching("index", *narrow, "--state=state") as process:
        assert kinds(site.read(process, narrow)) == ["received"] * 3
    with watching(*WATCH) as process:
        assert kinds(site.read(process)) == ["received"] * 3 + ["spent", "received"]
    for options, words in [(narrow[:2], "coin of label 7"), ([*KEY, "--from-height=1"], "start at height 0")]:
        assert words in ufsecp("watch", "index", *options, "--state=state", status=1).stderr
    write_manifest(Path("index"), network="testnet4")
    assert "of the network regtest" in ufsecp("watch", *WATCH, status=1).stderr
    assert list(map(json.loads, Path("state").read_text().splitlines()[1:-1])) == site.books.events


def test_a_folder_that_is_no_index_is_an_error(site):
    assert "is not an index" in ufsecp("watch", "none", *KEY, "--state=state", status=1).stderr
    assert not Path("state").exists()
