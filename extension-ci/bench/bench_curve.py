"""The curve functions through SQL: on a GPU, and on one CPU thread against libsecp256k1. Every result is checked."""

import csv
import hashlib
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

from harness import Bench
from ufsecp import measure, sample
from ufsecp.sample import FIRST, STEP, N, compressed

DISTINCT = 15_360
"""A larger table repeats these rows. Nothing remembers a result from one row to the next."""
ROW_GROUP = 8 * DISTINCT
PEER_ROWS = 4096
MSM_TERMS = 4 * 2**20


@dataclass(frozen=True)
class Case:
    name: str
    call: str
    columns: str
    """The arguments, then the right result."""
    on_gpu: bool = True
    """Whether to measure it there too."""
    gpu_target: float | None = None
    secret: bool = False


CASES = [
    Case("ecdsa_verify", "secp256k1_ecdsa_verify(point, hash, ecdsa)", "point hash ecdsa valid", gpu_target=10e6),
    Case(
        "schnorr_verify", "secp256k1_schnorr_verify(xonly, hash, schnorr)", "xonly hash schnorr valid", gpu_target=10e6
    ),
    Case("ecdsa_recover", "secp256k1_ecdsa_recover(hash, recoverable)", "hash recoverable point", gpu_target=10e6),
    Case("create", "secp256k1_ec_pubkey_create(secret)", "secret point", gpu_target=30e6, secret=True),
    Case("tweak_mul", "secp256k1_ec_pubkey_tweak_mul(point, ratio)", "point ratio next", gpu_target=10e6, secret=True),
    Case("tweak_add", "secp256k1_ec_pubkey_tweak_add(point, gap)", "point gap far"),
    Case("taproot", "secp256k1_taproot_output_key(xonly, hash)", "xonly hash taproot"),
    Case("serialize", "secp256k1_ec_pubkey_serialize(point, 'uncompressed')", "point uncompressed"),
    Case("combine", "secp256k1_ec_pubkey_combine([next, far, negated])", "next far negated farther", on_gpu=False),
    Case("ecdh", "secp256k1_ecdh(point, ratio)", "point ratio shared", on_gpu=False, secret=True),
    Case(
        "key_match",
        "secp256k1_xonly_key_match([hash_prefix_to_int(added, 1)], point, [next])",
        "added point next yes",
        on_gpu=False,
    ),
    Case(
        "scan",
        "scan_silent_payments([hash_prefix_to_int(paid, 1)], [scan, spend, point], [label])",
        "paid scan spend point label yes",
        on_gpu=False,
    ),
]


def be(value: int) -> bytes:
    return (value % N).to_bytes(32, "big")


def uncompressed(point: sample.Point) -> bytes:
    return b"\4" + b"".join(coordinate.to_bytes(32, "big") for coordinate in point)


def generate() -> Iterator[dict[str, bytes]]:
    """Points of known logarithms make every signature and result a matter of integers. Each eighth hash is altered."""
    points = list(islice(sample.tweaks(), 2 * DISTINCT + 2))
    tag = hashlib.sha256(b"BIP0340/challenge").digest() * 2
    for i in range(DISTINCT):
        (x, y), nonce = points[i], points[i + 1]
        d, k = FIRST + i * STEP, FIRST + (i + 1) * STEP
        xonly, r = compressed(points[i])[1:], compressed(nonce)[1:]
        shown = hashlib.sha256(xonly).digest()
        signed = shown if i % 8 else shown[::-1]
        s, s_shown = ((int.from_bytes(z, "big") + nonce[0] * d) * pow(k, -1, N) % N for z in (signed, shown))
        e = int.from_bytes(hashlib.sha256(tag + r + xonly + signed).digest(), "big")
        yield {
            "secret": be(d),
            "point": compressed(points[i]),
            "negated": compressed((x, y + 1)),
            "xonly": xonly,
            "uncompressed": uncompressed(points[i]),
            "ratio": be(k * pow(d, -1, N)),
            "next": compressed(nonce),
            "shared": r,
            "gap": be((i + 1) * STEP),
            "far": compressed(points[2 * i + 1]),
            "farther": compressed(points[2 * i + 2]),
            "scan": be(STEP),
            "spend": uncompressed(points[0]),
            "label": uncompressed(points[1]),
            "hash": shown,
            "valid": bytes([signed == shown]),
            "ecdsa": r + be(min(s, N - s)),
            "recoverable": r + be(s_shown) + bytes([nonce[1] % 2]),
            "schnorr": r + be((-k if nonce[1] % 2 else k) + e * (-d if y % 2 else d)),
        }


def load(bench: Bench) -> None:
    rows = list(generate())
    with tempfile.TemporaryDirectory() as folder, Path(folder, "rows.csv").open("w") as file:
        csv.writer(file).writerows([list(rows[0]), *([value.hex() for value in row.values()] for row in rows)])
        file.flush()
        sql = "CREATE TABLE given AS SELECT unhex(COLUMNS(*)) FROM read_csv(?, header = true, all_varchar = true)"
        bench.con.execute(sql, [file.name])
    # These results come from our own CPU path, so it is the peer that checks them.
    with bench.settings(backend="cpu", variable_time="true"):
        bench.con.execute("""
            CREATE TABLE curve AS SELECT * REPLACE (valid = unhex('01') AS valid), true AS yes,
                secp256k1_taproot_output_key(xonly, hash) AS taproot,
                secp256k1_ec_pubkey_combine([point, next]) AS added,
                secp256k1_ec_pubkey_tweak_add(secp256k1_ec_pubkey_combine([spend, label]), secp256k1_tagged_sha256(
                    'BIP0352/SharedSecret', secp256k1_ec_pubkey_tweak_mul(point, scan) || int_to_big_endian(0))) AS paid
            FROM given;
            DROP TABLE given""")


def tile(bench: Bench, columns: str, rows: int) -> None:
    """Makes `tiled`. DuckDB gives each row group to one thread."""
    select = f"SELECT {columns.replace(' ', ', ')} FROM curve"
    bench.con.execute(f"CREATE OR REPLACE TABLE row_group AS {' UNION ALL '.join([select] * 8)}")
    parts = [f"FROM row_group WHERE rowid < {rows - start}" for start in range(0, rows, ROW_GROUP)]
    bench.con.execute(f"CREATE OR REPLACE TABLE tiled AS {' UNION ALL '.join(parts)}")


def query(case: Case) -> str:
    return f"SELECT count_if({case.call} = {case.columns.split()[-1]}) FROM tiled"


def msm_query(bench: Bench, terms: int) -> tuple[str, list[measure.Row]]:
    tile(bench, "point hash secret", terms)
    counted = bench.con.execute("SELECT secret, hash, count(*) FROM tiled GROUP BY ALL").fetchall()
    total = sum(int.from_bytes(d, "big") * int.from_bytes(scalar, "big") * count for d, scalar, count in counted)
    return "SELECT secp256k1_msm(list(point), list(hash)) FROM tiled", [(compressed(sample.times_g(total)),)]


def on_device(bench: Bench, sql: str, expect: list[measure.Row]) -> float:
    counters = "SELECT sum(rows_processed), sum(faults) FROM gpu_info()"
    ((rows_before, faults_before),) = bench.con.execute(counters).fetchall()
    seconds = bench.seconds(sql, [], expect)
    ((rows_after, faults_after),) = bench.con.execute(counters).fetchall()
    if rows_after == rows_before or faults_after != faults_before:
        raise measure.WrongResultError(f"the device did not do the work of: {sql}")
    return seconds


def gpu(bench: Bench) -> None:
    real = bench.has_real_gpu
    rows = min(bench.rows("gpu"), 3 * bench.threads * ROW_GROUP if real else PEER_ROWS)
    for case in (case for case in CASES if case.on_gpu):
        tile(bench, case.columns, rows)
        rate = rows / on_device(bench, query(case), [(rows,)])
        bench.record(f"{case.name}, through SQL, GPU", rate, "rows/s", case.gpu_target if real else None, rows=rows)
    terms = MSM_TERMS if real else PEER_ROWS
    seconds = on_device(bench, *msm_query(bench, terms))
    bench.record(f"msm of {terms:,} terms, through SQL, GPU", seconds, "s", at_most=1 if real else None)


def our_rate(bench: Bench, sql: str, expect: list[measure.Row]) -> float:
    """By processor time, as the peer measures itself."""
    start = time.process_time()
    if bench.con.execute(sql).fetchall() != expect:
        raise measure.WrongResultError(sql)
    return PEER_ROWS / (time.process_time() - start)


def peer_rate(peer: Path | None, case: str, rows: list[measure.Row]) -> float:
    """0 when the peer is not built."""
    lines = "".join(" ".join(bytes([v] if isinstance(v, bool) else v).hex() for v in row) + "\n" for row in rows)
    return float(subprocess.check_output([peer, case], input=lines, text=True)) if peer else 0


def compare(bench: Bench, name: str, ours: Callable[[], float], theirs: Callable[[], float], target: float) -> None:
    """The two take turns, and each keeps its best rate, so that a busy moment does not decide the ratio."""
    best, peers_best = map(max, zip(*((ours(), theirs()) for _ in range(3)), strict=True))
    bench.record(f"{name}, one CPU thread", best, "rows/s")
    if peers_best:
        bench.record(f"{name}, against libsecp256k1", best / peers_best, "x", target, peer_rate=peers_best)


def cpu(bench: Bench) -> None:
    peer = bench.program("curve_peer")
    for case in CASES:
        tile(bench, case.columns, PEER_ROWS)
        ours = partial(our_rate, bench, query(case), [(PEER_ROWS,)])
        theirs = partial(peer_rate, peer, case.name, bench.con.execute("FROM tiled").fetchall())
        for variable_time in ["false", "true"] if case.secret and case.on_gpu else ["false"]:
            constant = case.secret and variable_time == "false"
            with bench.settings(variable_time=variable_time):
                compare(bench, case.name + " in constant time" * constant, ours, theirs, 0.4 if constant else 0.7)

    sql, expect = msm_query(bench, PEER_ROWS)
    ((points, scalars),) = bench.con.execute("SELECT list(point), list(hash) FROM tiled").fetchall()
    ours, lists = partial(our_rate, bench, sql, expect), [(*points, *scalars, *expect[0])]
    compare(bench, "msm terms", ours, lambda: PEER_ROWS * peer_rate(peer, "msm", lists), 0.7)


def run(bench: Bench) -> None:
    load(bench)
    if "gpu" in bench.backends:
        with bench.settings(backend="gpu", variable_time="true"):
            gpu(bench)
    if "cpu" in bench.backends:
        with bench.settings(threads=1, backend="cpu"):
            cpu(bench)
    bench.con.execute("DROP TABLE curve; DROP TABLE IF EXISTS row_group; DROP TABLE IF EXISTS tiled")
