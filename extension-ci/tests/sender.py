"""Wallet exports, and the sender's side of BIP-352, by libsecp256k1 and never by the extension."""

import hashlib
from collections import Counter
from typing import NamedTuple

from wallets import N, be, tagged_hash, times_g

BECH32 = "qpzry9x8gf2tvdw0s3jn54khce6mua7l"
BASE58 = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"


def sha256d(data):
    return hashlib.sha256(hashlib.sha256(data).digest()).digest()


def hash160(data):
    return hashlib.new("ripemd160", hashlib.sha256(data).digest()).digest()


def wif(secret, compressed=True):
    """For a test network."""
    payload = b"\xef" + be(secret) + b"\1" * compressed
    number = int.from_bytes(payload + sha256d(payload)[:4], "big")
    return "".join(BASE58[number // 58**place % 58] for place in reversed(range(51 + compressed)))


def bech32m(prefix, payload):
    bits = "".join(f"{byte:08b}" for byte in payload)
    groups = [0, *(int(bits[at : at + 5].ljust(5, "0"), 2) for at in range(0, len(bits), 5))]
    check = 1
    for value in [*(ord(c) >> 5 for c in prefix), 0, *(ord(c) & 31 for c in prefix), *groups, *[0] * 6]:
        top, check = check >> 25, (check & 0x1FFFFFF) << 5 ^ value
        for bit, generator in enumerate([0x3B6A57B2, 0x26508E6D, 0x1EA119FA, 0x3D4233DD, 0x2A1462B3]):
            check ^= generator * (top >> bit & 1)
    groups += [(check ^ 0x2BC830A3) >> shift & 31 for shift in range(25, -1, -5)]
    return f"{prefix}1{''.join(BECH32[group] for group in groups)}"


def spscan(wallet, prefix="tspscan"):
    return bech32m(prefix, wallet.scan_key + wallet.spend_key)


def spspend(wallet):
    return bech32m("tspspend", wallet.scan_key + be(wallet.spend))


def address(wallet):
    return bech32m("tsp", times_g(wallet.scan).format() + wallet.spend_key)


def compact_size(number):
    return bytes([number]) if number < 0xFD else b"\xfd" + number.to_bytes(2, "little")


def sized(data):
    return compact_size(len(data)) + data


def counted(items):
    return compact_size(len(items)) + b"".join(items)


def outpoint(txid, vout):
    return bytes.fromhex(txid)[::-1] + vout.to_bytes(4, "little")


def txout(amount, script):
    return amount.to_bytes(8, "little") + sized(script)


def transaction(outpoints, outputs, script_sig=b""):
    """Without witnesses. `outputs` are amounts with scripts."""
    inputs = [outpoint(*spent) + sized(script_sig) + b"\xff" * 4 for spent in outpoints]
    return b"\2\0\0\0" + counted(inputs) + counted([txout(*output) for output in outputs]) + bytes(4)


def taproot(key):
    return b"\x51\x20" + key


class Payment(NamedTuple):
    amount: int
    label: int | None
    key: bytes
    spend_tweak: bytes

    def coin(self, txid, vout, height):
        """What `coins_of` gives for it."""
        return (height, txid, vout, self.amount, self.label, self.spend_tweak.hex())


def tweak(outpoints, secrets):
    """`secrets` are those of the eligible inputs, a taproot key's negated if its y is odd."""
    total = times_g(sum(secrets) % N)
    return total.multiply(tagged_hash("BIP0352/Inputs", min(outpoint(*spent) for spent in outpoints) + total.format()))


def payments(outpoints, secrets, recipients):
    """A Payment for each wallet, label and amount."""
    point, ks, made = tweak(outpoints, secrets), Counter(), []
    for wallet, label, amount in recipients:
        made.append(Payment(amount, label, *wallet.output(point, ks[wallet], label)))
        ks[wallet] += 1
    return made


def coins_of(result):
    """The coins that `ufsecp balance --json` printed."""
    names = ["height", "txid", "vout", "amount", "label", "spend_tweak"]
    return [tuple(coin[name] for name in names) for coin in result["coins"]]
