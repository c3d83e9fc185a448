"""Seeded test wallets and payments, computed by libsecp256k1 (through coincurve) and never by the extension."""

import hashlib
import random
import tempfile
from pathlib import Path
from typing import NamedTuple

from coincurve import PublicKey

N = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141
P = 2**256 - 2**32 - 977


def be(scalar):
    return scalar.to_bytes(32, "big")


def times_g(scalar):
    return PublicKey.from_secret(be(scalar))


def raw(point):
    """x, then y, each little-endian."""
    return b"".join(coordinate.to_bytes(32, "little") for coordinate in point.point())


def xonly(point):
    return point.format()[1:]


def prefix(key):
    return int.from_bytes(key[:8], "big", signed=True)


def tagged_hash(tag, message):
    return hashlib.sha256(hashlib.sha256(tag.encode()).digest() * 2 + message).digest()


class Output(NamedTuple):
    key: bytes
    spend_tweak: bytes

    @property
    def prefix(self):
        return prefix(self.key)


class Wallet:
    def __init__(self, seed=0, scan=None, spend=None):
        rng = random.Random(f"wallet {seed}")
        self.scan, self.spend = scan or rng.randrange(1, N), spend or rng.randrange(1, N)
        self.scan_key, self.spend_point = be(self.scan), times_g(self.spend)
        self.spend_key = self.spend_point.format()

    def label_scalar(self, m):
        return int.from_bytes(tagged_hash("BIP0352/Label", self.scan_key + m.to_bytes(4, "big")), "big")

    def raw_keys(self, labels=(0,)):
        """The three key arguments of `ufsecp_scan`."""
        return [self.scan_key[::-1], raw(self.spend_point), [raw(times_g(self.label_scalar(m))) for m in labels]]

    def output(self, tweak, k=0, label=None):
        """The k-th output that a transaction with this tweak (a point) pays to the wallet."""
        shared = tweak.multiply(self.scan_key).format()
        t = int.from_bytes(tagged_hash("BIP0352/SharedSecret", shared + k.to_bytes(4, "big")), "big")
        t = (t + (0 if label is None else self.label_scalar(label))) % N
        return Output(xonly(self.spend_point.add(be(t))), be(t))


def tweak_of(height):
    """The tweak (a point) of the row at this height in `create_table`, where it is a planted row."""
    return times_g(random.Random(f"tweak {height}").randrange(1, N))


def create_table(con, rows, payments=(), name="tweak", distinct=4096):
    """Creates Frigate's table: txid (32 bytes), height (the row's number), tweak_key (raw), outputs (prefixes).

    `payments` lists (height, wallet) or (height, wallet, label). The other rows repeat `distinct` valid tweaks.
    """
    tile = max(1, min(rows, distinct))
    lines = [f"{i},false,{raw(tweak_of(i)).hex()}," for i in range(tile)]
    for height, wallet, *label in payments:
        output = wallet.output(tweak_of(height), 0, *label)
        lines.append(f"{height},true,{raw(tweak_of(height)).hex()},{output.prefix}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.csv")
        path.write_text("\n".join(lines))
        con.execute(
            f"""CREATE OR REPLACE TABLE {name} AS
            WITH given AS (FROM read_csv(?, header = false, auto_detect = false,
                columns = {{i: 'BIGINT', planted: 'BOOLEAN', point: 'VARCHAR', paid: 'BIGINT'}}))
            SELECT unhex(printf('%064x', h)) AS txid, h::INTEGER AS height,
                   unhex(coalesce(p.point, t.point)) AS tweak_key, [h, coalesce(p.paid, -h)] AS outputs
            FROM range({rows}) r(h)
            JOIN (FROM given WHERE NOT planted) t ON t.i = h % {tile}
            LEFT JOIN (FROM given WHERE planted) p ON p.i = h
            ORDER BY h""",
            [str(path)],
        )


SCAN_HEIGHTS = "SELECT height FROM ufsecp_scan((FROM tweak), ?, ?, ?) ORDER BY height"
