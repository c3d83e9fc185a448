"""`sp_address` over many rows, against keys computed by libsecp256k1."""

import duckdb
import pytest

from sender import bech32m
from wallets import N, Wallet, times_g


def address(wallet, label, prefix):
    spend = wallet.spend if label is None else (wallet.spend + wallet.label_scalar(label)) % N
    return bech32m(prefix, times_g(wallet.scan).format() + times_g(spend).format())


def test_each_row_gets_its_own_wallet_label_and_network(con):
    first, second = Wallet(1), Wallet(2)
    # Neighbours share the scan key, the spend key, or neither.
    wallets = [first, Wallet(scan=first.scan, spend=second.spend), second, first]
    sql = """SELECT sp_address(if(i % 11 = 3, NULL, $scan[w]), $spend[w], if(i % 7, i, NULL), if(i % 5, 'sp', 'tsp'))
             FROM (SELECT i, 1 + if(i < 2200, i // 700, i % 4) AS w FROM range(2220) r(i)) ORDER BY i"""
    keys = {"scan": [wallet.scan_key for wallet in wallets], "spend": [wallet.spend_key for wallet in wallets]}

    def expected(i):
        wallet = wallets[i // 700 if i < 2200 else i % 4]
        return None if i % 11 == 3 else address(wallet, i if i % 7 else None, "sp" if i % 5 else "tsp")

    assert con.execute(sql, keys).fetchall() == [(expected(i),) for i in range(2220)]


def test_a_label_that_cancels_the_spend_key_is_refused_among_others(con):
    wallet = Wallet(scan=Wallet().scan, spend=N - Wallet().label_scalar(5))
    with pytest.raises(duckdb.Error, match="cancel"):
        con.execute("SELECT sp_address(?, ?, i) FROM range(9) r(i)", [wallet.scan_key, wallet.spend_key]).fetchall()
