"""Runs every function of the extension under memory limits around the least that it needs."""

import bisect
import hashlib
from pathlib import Path

import duckdb

from support import connect
from wallets import Wallet, raw, tweak_of

SCAN_INPUT = "SELECT secret, i::INTEGER, tweak, [paid] FROM rows WHERE i % 7 <> 0"
# A call of each scalar function on the columns of `rows`.
SCALARS = """
    bitcoin_address(script)
    bitcoin_script(point, 'p2wpkh')
    create_outpoint(secret, i)
    ethereum_address(point)
    hash160(point)
    hash_prefix_to_int(secret, 0)
    int_to_big_endian(i)
    keccak256(point)
    min_outpoint([outpoint])
    scan_silent_payments(prefixes, keys, [])
    secp256k1_bip32_derive(xpub, [0, i])
    secp256k1_ec_pubkey_combine([point])
    secp256k1_ec_pubkey_create(secret)
    secp256k1_ec_pubkey_serialize(point, 'raw')
    secp256k1_ec_pubkey_tweak_add(point, secret)
    secp256k1_ec_pubkey_tweak_mul(point, secret)
    secp256k1_ec_seckey_tweak_add(secret, secret)
    secp256k1_ecdh(point, secret)
    secp256k1_ecdsa_parse(secret || secret)
    secp256k1_ecdsa_recover(secret, point[2:], secret, 27)
    secp256k1_ecdsa_verify(point, secret, tweak)
    secp256k1_ecdsa_verify_consensus(point, secret, tweak)
    secp256k1_msm([secret], [point])
    secp256k1_schnorr_verify(secret, secret, tweak)
    secp256k1_tagged_sha256('a', i::VARCHAR)
    secp256k1_taproot_output_key(point[2:], secret)
    secp256k1_xonly_key_match(prefixes, point, [])
    sp_address(secret, point)
    sp_index_block(block, spent)
    sp_match(tweak, prefixes, secret, point)
    sp_output_descriptor(descriptor, secret)
    sp_outputs([script])
    sp_tweak([{txid: secret, vout: i, script_sig: '', witness: [tweak], prevout_script: script}])
    sp_wallet(descriptor)
    ufsecp_backend()
    ufsecp_progress(secret)
    ufsecp_set('backend', 'cpu')
    ufsecp_set_cache_dir(getvariable('folder'))
"""
INDEX = Path(__file__).with_name("index-v2")
TABLES = f"""
    gpu_info()
    sp_balance('{INDEX}', getvariable('secret'), spend_key := getvariable('point'), max_label := 0)
    sp_coins('{INDEX}', getvariable('secret'), spend_key := getvariable('point'), max_label := 0)
    sp_index_status('{INDEX}')
    sp_progress('{INDEX}')
    sp_scan(({SCAN_INPUT}), getvariable('secret'), getvariable('point'))
    sp_scan_wallets(({SCAN_INPUT}), [{{name: 'a', scan_key: getvariable('secret'), spend_key: getvariable('point')}}])
    ufsecp_duckdb()
    ufsecp_functions()
    ufsecp_scan(({SCAN_INPUT}), getvariable('raw_secret'), getvariable('raw_point'), [])
    ufsecp_scans()
    ufsecp_settings()
"""
# They need a device and minutes, or a node. Their rows are stored by the same code as gpu_info()'s.
NOT_SWEPT = {"gpu_benchmark", "gpu_self_test", "sp_index"}


def by_name(calls: str, template: str) -> dict[str, str]:
    return {call.split("(")[0]: template.format(call) for call in map(str.strip, calls.strip().splitlines())}


QUERIES = by_name(SCALARS, "SELECT count({}) FROM rows") | by_name(TABLES, "SELECT count(COLUMNS(*)) FROM {}")
# The secret key of 32 bytes of 01.
WIF = "KwFfNUhSDaASSAwtG7ssQM1uVX8RgX5GHWnnLfhfiQDigjioWXHH"
XPUB = "xpub661MyMwAqRbcFtXgS5sYJABqqG9YLmC4Q1Rdap9gSE8NqtwybGhePY2gZ29ESFjqJoCu1Rupje8YtGqsefD265TMg7usUDFdp6W1EGMcet8"
# It has one taproot output.
COINBASE = "0100000001" + "00" * 32 + "ffffffff025151ffffffff01" + "00" * 8 + "225120" + "11" * 32 + "00000000"


def prepare(folder: str) -> duckdb.DuckDBPyConnection:
    """`rows` is a view, since a table would not fit under the limits."""
    con, wallet, tweak = connect(threads=1), Wallet(), tweak_of(1)
    output, coinbase = wallet.output(tweak), bytes.fromhex(COINBASE)
    merkle_root = hashlib.sha256(hashlib.sha256(coinbase).digest()).digest()
    values = {
        "secret": wallet.scan_key,
        "point": wallet.spend_key,
        "raw_secret": wallet.scan_key[::-1],
        "raw_point": raw(wallet.spend_point),
        "tweak": raw(tweak),
        "keys": [wallet.scan_key, wallet.spend_key, raw(tweak)],
        "script": b"\x51\x20" + output.key,
        "paid": output.prefix,
        "prefixes": [output.prefix],
        "outpoint": bytes(36),
        "descriptor": f"sp({WIF},{wallet.spend_key.hex()})",
        "block": bytes(36) + merkle_root + bytes(12) + b"\1" + coinbase,
        "spent": b"\1\0",
        "xpub": XPUB,
        "folder": folder,
    }
    for name, value in values.items():
        con.execute(f"SET VARIABLE {name} = ?", [value])
    # A constant argument would be folded while the query is planned.
    columns = ", ".join(f"if(hash(i) > 0, getvariable('{name}'), NULL) AS {name}" for name in values)
    con.execute(f"CREATE VIEW rows AS SELECT i, {columns} FROM range(1, 200) r(i)")
    return con


def our_functions(con: duckdb.DuckDBPyConnection) -> set[str]:
    sql = "SELECT DISTINCT function_name FROM duckdb_functions()"
    return {name for (name,) in set(con.execute(sql).fetchall()) - set(duckdb.connect().execute(sql).fetchall())}


def least_kilobytes(con: duckdb.DuckDBPyConnection, sql: str) -> int:
    """Just under it, what fails is the query's last allocation, which is that of our results."""

    def fits(kilobytes: int) -> bool:
        try:
            con.execute(f"SET memory_limit = '{kilobytes}KB'")
            rows = con.execute(sql).fetchall()
        except duckdb.OutOfMemoryException:
            return False
        assert rows == expected, (sql, kilobytes)
        return True

    con.execute("SET memory_limit = '1GB'")
    expected = con.execute(sql).fetchall()
    least = bisect.bisect_left(range(4096), True, key=fits)
    for tenths in range(6, 10):
        fits(least * tenths // 10)
    assert fits(1_000_000), sql
    return least


def sweep(folder: str) -> dict[str, int]:
    con = prepare(folder)
    names = our_functions(con) - NOT_SWEPT
    assert names <= set(QUERIES), f"SCALARS or TABLES needs a call of {names - set(QUERIES)}"
    return {name: least_kilobytes(con, QUERIES[name]) for name in sorted(names)}
