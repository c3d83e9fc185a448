"""No secret result stays in the memory that the extension has freed."""

import sys

import pytest

from support import run_script
from wallets import Wallet, tweak_of, xonly

WALLET = Wallet(3)
ROWS = range(200)
# The extension allocates through glibc, which then keeps everything in one heap and gives nothing back.
# DuckDB keeps its own copies of results elsewhere, with an allocator of its own.
ONE_HEAP = {"MALLOC_ARENA_MAX": 1, "MALLOC_MMAP_MAX_": 0, "MALLOC_TRIM_THRESHOLD_": 2**40, "UFSECP_BACKEND": "cpu"}


def shared_secrets():
    return [xonly(tweak_of(row).multiply(WALLET.scan_key)) for row in ROWS]


def spend_tweaks():
    return [WALLET.output(tweak_of(row), 0, 0).spend_tweak for row in ROWS]


CASES = {
    "ecdh": ("SELECT secp256k1_ecdh(tweak, $scan) FROM txs", shared_secrets),
    "tweak_mul": ("SELECT secp256k1_ec_pubkey_tweak_mul(tweak, $scan) FROM txs", shared_secrets),
    "sp_scan": ("SELECT spend_tweak FROM sp_scan((FROM txs), $scan, $spend)", spend_tweaks),
    "many labels": ("SELECT spend_tweak FROM sp_scan((FROM txs), $scan, $spend, labels := range(99))", spend_tweaks),
    "sp_match": ("SELECT sp_match(tweak, outputs, $scan, $spend)[1].spend_tweak FROM txs", spend_tweaks),
}


@pytest.mark.skipif(sys.platform != "linux", reason="it reads glibc's heap")
@pytest.mark.parametrize("name", CASES)
def test_the_heap_holds_no_secret_result(name, tmp_path):
    query, secrets = CASES[name]
    rows = [f"{row},{tweak_of(row).format().hex()},{WALLET.output(tweak_of(row), 0, 0).key.hex()}" for row in ROWS]
    (tmp_path / "txs.csv").write_text("\n".join(rows))
    keys = {"scan": WALLET.scan_key} | ({"spend": WALLET.spend_key} if "$spend" in query else {})
    script = f"""
        import ctypes, os
        con = connect(threads=1)
        con.execute('''CREATE TABLE txs AS SELECT NULL::BLOB, height::INTEGER, tweak, [output] AS outputs
                       FROM read_csv('{tmp_path}/txs.csv', header = false, all_varchar = true)
                       t(height, tweak, output)''')
        heap = os.open({str(tmp_path / "heap")!r}, os.O_WRONLY | os.O_CREAT)
        found = con.execute("SELECT count(secret) FROM ({query}) t(secret)", {keys!r}).fetchall()
        (bounds,) = [line.split()[0] for line in open("/proc/self/maps") if line.endswith("[heap]\\n")]
        start, end = (int(bound, 16) for bound in bounds.split("-"))
        os.write(heap, (ctypes.c_char * (end - start)).from_address(start))
        report(found)
    """
    assert run_script(script, ONE_HEAP).value == [[len(ROWS)]]
    # Most of it is zeros, which would only slow the search.
    heap = (tmp_path / "heap").read_bytes().replace(bytes(256), b"\0")
    assert b"sp_scan_wallets" in heap, "it is the heap, and DuckDB's catalog is in it"
    # The allocator overwrites the start of what is freed, and the extension holds some numbers little-endian.
    assert [row for row, secret in enumerate(secrets()) if secret[16:] in heap or secret[15::-1] in heap] == []
