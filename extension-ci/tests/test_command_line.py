"""The `ufsecp` command, and the scan of files beneath it."""

import csv
import gzip
import io
import json
import os
import pty
import re
import signal
import subprocess
import sys

import duckdb
import pytest

import ufsecp
from support import ROOT, environment, run
from ufsecp.files import InputError
from ufsecp.scan import Wallet as Keys
from ufsecp.scan import scan_files
from wallets import Wallet, create_table, prefix, tweak_of

WALLET = Wallet(1)
KEYS = Keys(WALLET.scan_key, WALLET.spend_key, [5])
COMMAND = [sys.executable, "-m", "ufsecp"]
SCAN = [*COMMAND, "scan", "--spend-key", WALLET.spend_key.hex()]
OTHER = tweak_of(99).format()[1:]
# txid, height, tweak, outputs. The first pays nothing, the second pays twice, the third pays label 5.
ROWS = [
    (bytes([1]) * 32, 10, tweak_of(1).format(), [OTHER]),
    (bytes([2]) * 32, 20, tweak_of(2).format(), [OTHER, *(WALLET.output(tweak_of(2), k).key for k in (0, 1))]),
    (bytes([0xAB]) * 32, 30, tweak_of(3).format(), [WALLET.output(tweak_of(3), 0, 5).key]),
]
PAID = [(ROWS[1][0], 20, 2, None), (ROWS[1][0], 20, 3, None), (ROWS[2][0], 30, 1, 5)]


def as_csv(header="txid,height,tweak,outputs", cell=lambda keys: " ".join(key.hex() for key in keys), text=bytes.hex):
    separator = re.search("[,;\t]", header)[0]
    lines = [separator.join([text(txid), str(h), text(tweak), cell(keys)]) for txid, h, tweak, keys in ROWS]
    return "\n".join([header, *lines, ""])


def as_objects(output=bytes.hex):
    return [{"outputs": [*map(output, o)], "txid": t.hex(), "height": h, "tweak": w.hex()} for t, h, w, o in ROWS]


def found(path, **options):
    return [(p.txid, p.height, p.output_index, p.label) for p in scan_files(path, KEYS, **options).payments]


SAVED = {
    "plain.csv": as_csv(),
    "it's [1] *.CSV": as_csv(),
    "excel.csv": "\ufeff" + as_csv("TxID; Height ;Tweak_Key;OUTPUTS").replace("\n", "\r\n") + ";;;\r\n",
    "tabs.tsv": as_csv("txid\theight\ttweak\toutputs", text=lambda value: f" 0x{value.hex().upper()} "),
    "pandas.csv": as_csv(cell=lambda keys: f'"{[key.hex() for key in keys]}"'),
    "scripts.csv": as_csv(cell=lambda keys: "|".join(f"5120{key.hex()}" for key in keys)),
    "prefixes.csv": as_csv(cell=lambda keys: f'"{[prefix(key) for key in keys]}"'),
    "hex-prefixes.csv": as_csv(cell=lambda keys: " ".join(key[:8].hex() for key in keys)),
    "compressed.csv.gz": as_csv(),
    "array.json": json.dumps(as_objects(), indent=2),
    "lines.jsonl": "\n".join(map(json.dumps, as_objects(prefix))),
}


@pytest.mark.parametrize("name", SAVED)
def test_files_as_people_save_them(name, tmp_path):
    content = SAVED[name].encode()
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    assert found(tmp_path / name) == PAID


@pytest.mark.parametrize("suffix", ["parquet", "csv", "json"])
def test_frigates_table_as_duckdb_exports_it(suffix, tmp_path):
    con = duckdb.connect()
    create_table(con, 300, [(7, WALLET), (299, WALLET, 5)])
    con.execute(f"COPY tweak TO '{tmp_path}/tweak.{suffix}'")
    assert found(tmp_path) == [((7).to_bytes(32, "big"), 7, 2, None), ((299).to_bytes(32, "big"), 299, 2, 5)]


def test_a_file_named_twice_is_scanned_once_and_height_is_optional(tmp_path):
    (tmp_path / "a.csv").write_text(as_csv("txid,block,tweak,outputs"))
    assert found([tmp_path / "a.csv", tmp_path / "*.csv"]) == [(txid, None, *rest) for txid, _, *rest in PAID]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.csv", as_csv("txid,height,point,outputs"), "needs one column named tweak or tweak_key"),
        ("a.csv", as_csv(cell=lambda keys: "1234567890123456"), "could be decimal or hex"),
        ("a.csv", as_csv(cell=lambda keys: "1.23457E+18"), "output"),
        ("a.csv", as_csv().replace(ROWS[0][2].hex(), "02"), "tweak"),
        ("a.csv", as_csv().replace(",20,", ",295.125,"), "295.125 is not a whole number"),
        ("a.csv", as_csv() + "  \n", "more or fewer cells"),
        ("a.xlsx", "", "must end in one of"),
        ("a.parquet", "PAR1", "Parquet"),
    ],
)
def test_a_bad_file_is_refused_by_name(name, content, words, tmp_path):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=f"(?s){name}: .*{words}"):
        found(tmp_path / name)


def test_load_says_how_to_allow_unsigned_extensions():
    with pytest.raises(duckdb.Error, match="allow_unsigned_extensions"):
        ufsecp.load(duckdb.connect())


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", environment()["PYTHONPATH"])
    (tmp_path / "a.csv").write_text(as_csv())
    (tmp_path / "key").write_text(f"\ufeff{WALLET.scan_key.hex().upper()}\r\n")
    return tmp_path


def test_scan_prints_spendable_outputs_as_csv_or_json(folder):
    done = run([*SCAN, "a.csv", "--key-file", "key", "--labels", "1, 4-6", "--backend", "gpu"])
    rows = list(csv.DictReader(io.StringIO(done.stdout)))
    assert [(row["height"], row["k"], row["label"]) for row in rows] == [
        ("20", "0", ""),
        ("20", "1", ""),
        ("30", "0", "5"),
    ]
    assert rows[2]["spend_tweak"] == WALLET.output(tweak_of(3), 0, 5).spend_tweak.hex()
    assert "3 found in 3 rows (3 on a GPU, 0 on the CPU, 0 invalid, 0 without a tweak)" in done.stderr
    done = run([*SCAN, "a.csv", "--json"], UFSECP_SCAN_KEY=WALLET.scan_key.hex())
    assert [row["output_key"] for row in json.loads(done.stdout)] == [key.hex() for key in ROWS[1][3][1:]]


def test_skip_invalid_counts_the_rows_it_skips(folder):
    (folder / "a.csv").write_text(as_csv().replace(ROWS[0][2].hex(), "02"))
    assert "--skip-invalid" in run([*SCAN, "a.csv", "--key-file=key"], status=1).stderr
    assert re.search(
        r"2 found in 3 rows .* 1 invalid", run([*SCAN, "a.csv", "--key-file=key", "--skip-invalid"]).stderr
    )


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["a.csv"], 1, "no scan key"),
        (["missing.csv", "--key-file", "key"], 1, "missing.csv: no such file"),
        (["a.csv", "--scan-key", WALLET.scan_key.hex()], 2, "unrecognized arguments"),
        (["a.csv", "--key-file", WALLET.scan_key.hex()], 1, "No such file"),
        (["a.csv", "--key-file", "key", "--spend-key", WALLET.scan_key.hex()], 1, "spend_key"),
        (["a.csv", "--key-file", "key", "--labels", "0-4000000000"], 2, "up to 1,000,000 labels"),
    ],
)
def test_mistakes_are_named_and_the_key_is_never_shown(arguments, status, words, folder):
    done = run([*SCAN, *arguments], status=status)
    assert words in done.stderr and "Traceback" not in done.stderr
    assert WALLET.scan_key.hex() not in (done.stdout + done.stderr).lower()


def test_on_a_terminal_it_asks_for_the_key_shows_progress_and_stops_at_ctrl_c(folder):
    con = duckdb.connect()
    create_table(con, 256)
    con.execute("COPY (SELECT tweak.* FROM range(8000), tweak) TO 'long.parquet'")
    screen, terminal = pty.openpty()
    run(["stty", "-F", os.ttyname(terminal), "cols", "80", "rows", "24"])
    # A test run in the background passes on an ignored SIGINT.
    arguments = ["env", "--default-signal=INT", *SCAN, "long.parquet"]
    child = subprocess.Popen(arguments, stdin=terminal, stdout=terminal, stderr=terminal, start_new_session=True)
    os.close(terminal)
    seen = b""
    try:
        while b"Scan key" not in seen:
            seen += os.read(screen, 1000)
        os.write(screen, f"{WALLET.scan_key.hex()}\n".encode())
        while not re.search(rb"[1-9]\d?%\|", seen):
            seen += os.read(screen, 1000)
        child.send_signal(signal.SIGINT)
        assert child.wait(60) == 130
    finally:
        child.kill()
        os.close(screen)
    assert WALLET.scan_key.hex().encode() not in seen


def test_doctor_says_why_there_is_no_device(folder):
    (folder / "gone.icd").write_text("libgone.so\n")
    report = run([*COMMAND, "doctor"], OCL_ICD_VENDORS=folder).stdout
    assert re.search(r"backend: +cpu \(", report) and re.search(r"reason: .*libgone", report)
    assert re.search(r"ufsecp: +v\d", report) and re.search(r"hint: +\w", report)


def test_bench_measures_each_backend(folder):
    report = run([*COMMAND, "bench", "--rows", "2,000"]).stdout
    assert re.findall(r"(?m)^(\w+): [\d,]+ rows/s over 2,000 rows", report) == ["gpu", "cpu"]


def test_demo_finds_the_signet_payment_without_opencl(folder):
    report = run([sys.executable, ROOT / "extension-ci/demo.py"], OCL_ICD_VENDORS=folder).stdout
    assert "78258954dccdba6597729dab70068bc4353ebd046f7156d9a3f8db8438b62aa5" in report
    assert "rows/s" in report and "no_driver" in report
