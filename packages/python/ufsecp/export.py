"""Descriptors of a wallet's coins, and the file with which Bitcoin Core spends them."""

import json
from collections.abc import Sequence
from pathlib import Path

from ufsecp import private
from ufsecp.balance import Coin
from ufsecp.index.parts import connect
from ufsecp.keys import Keys


def _descriptors(wallet: str, spend_tweaks: Sequence[bytes], network: str) -> list[str]:
    # Values in a VALUES subquery show in no plan or profile.
    sql = """SELECT sp_output_descriptor((VALUES ($wallet)), tweak, $network)
             FROM (SELECT unnest(tweaks) AS tweak, generate_subscripts(tweaks, 1) AS position
                   FROM (SELECT split(joined, ' ') AS tweaks FROM (VALUES ($tweaks)) given(joined)))
             ORDER BY position"""
    if not spend_tweaks:
        return []
    tweaks = " ".join(tweak.hex() for tweak in spend_tweaks)
    parameters = {"wallet": wallet, "tweaks": tweaks, "network": "mainnet" if network == "main" else "testnet"}
    with connect() as connection:
        return [descriptor for (descriptor,) in connection.execute(sql, parameters).fetchall()]


def _watch_only(keys: Keys) -> str:
    return f"sp({keys.scan_key.hex()},{keys.spend_key.hex()})"


def watch_only_descriptors(keys: Keys, coins: Sequence[Coin]) -> list[str]:
    return _descriptors(_watch_only(keys), [coin.spend_tweak for coin in coins], "main")


def _own(keys: Keys) -> str:
    return keys.export or _watch_only(keys)


def write(path: Path, keys: Keys, coins: Sequence[Coin], network: str) -> None:
    """The request for `importdescriptors`, in a new file that only its owner can read."""
    descriptors = _descriptors(_own(keys), [coin.spend_tweak for coin in coins], network)
    requests = [{"desc": desc, "timestamp": coin.time} for desc, coin in zip(descriptors, coins, strict=True)]
    private.write_new(path, (json.dumps(requests) + "\n").encode())
