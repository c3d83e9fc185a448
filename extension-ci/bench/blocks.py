"""Raw blocks and their spent outputs, as a node serves them. Signatures are never checked, so any bytes will do."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass


def sha256d(data: bytes) -> bytes:
    return hashlib.sha256(hashlib.sha256(data).digest()).digest()


def count(number: int) -> bytes:
    return bytes([number]) if number < 0xFD else b"\xfd" + number.to_bytes(2, "little")


def sized(data: bytes) -> bytes:
    return count(len(data)) + data


def listed(items: Sequence[bytes]) -> bytes:
    return count(len(items)) + b"".join(items)


def output(amount: int, script: bytes) -> bytes:
    return amount.to_bytes(8, "little") + sized(script)


def merkle_root(hashes: Sequence[bytes]) -> bytes:
    while len(hashes) > 1:
        hashes = [sha256d(hashes[i] + hashes[min(i + 1, len(hashes) - 1)]) for i in range(0, len(hashes), 2)]
    return hashes[0]


@dataclass
class Input:
    txid: bytes
    """In display order."""
    vout: int
    script_sig: bytes
    witness: list[bytes]
    prevout_script: bytes

    @property
    def outpoint(self) -> bytes:
        return self.txid[::-1] + self.vout.to_bytes(4, "little")


@dataclass
class Transaction:
    inputs: list[Input]
    outputs: list[tuple[int, bytes]]
    """Each one's amount and script."""

    def serialize(self, with_witnesses: bool = True) -> bytes:
        body = listed([i.outpoint + sized(i.script_sig) + b"\xff" * 4 for i in self.inputs])
        body += listed([output(*pair) for pair in self.outputs])
        if with_witnesses and any(i.witness for i in self.inputs):
            body = b"\x00\x01" + body + b"".join(listed([sized(item) for item in i.witness]) for i in self.inputs)
        return b"\x02\x00\x00\x00" + body + bytes(4)

    @property
    def txid(self) -> bytes:
        """In display order."""
        return sha256d(self.serialize(with_witnesses=False))[::-1]


def with_coinbase(transactions: Sequence[Transaction], script: bytes = b"\x51") -> list[Transaction]:
    """The transactions, after a coinbase that pays `script` and commits to their witnesses."""
    nonce = bytes(32)
    root = merkle_root([bytes(32), *(sha256d(transaction.serialize()) for transaction in transactions)])
    outputs = [(50 * 10**8, script), (0, bytes.fromhex("6a24aa21a9ed") + sha256d(root + nonce))]
    return [Transaction([Input(bytes(32), 2**32 - 1, b"\x01\x01", [nonce], b"")], outputs), *transactions]


def block(transactions: Sequence[Transaction], with_witnesses: bool = True) -> bytes:
    header = bytes(36) + merkle_root([transaction.txid[::-1] for transaction in transactions]) + bytes(12)
    return header + listed([transaction.serialize(with_witnesses) for transaction in transactions])


def spent(transactions: Sequence[Transaction]) -> bytes:
    spends = [listed([output(1, i.prevout_script) for i in transaction.inputs]) for transaction in transactions[1:]]
    return listed([listed([]), *spends])
