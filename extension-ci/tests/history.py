"""The chain of the committed indexes, and the wallet that it pays."""

from pathlib import Path

from fake_node import Chain
from sender import spscan, wif
from wallets import N, Wallet, times_g, xonly

VERSION_1, VERSION_2 = (Path(__file__).with_name(f"index-v{version}") for version in (1, 2))
"""What the first release of each format wrote for `history`, in parts of 5 blocks. They are never written again."""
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
RECEIVED = sum(coin[3] for coin in COINS)


def output_key(coin):
    return xonly(times_g((WALLET.spend + int(coin[5], 16)) % N))
