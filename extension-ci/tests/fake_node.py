"""A made-up chain, and a loopback server that answers for it as Bitcoin Core would, or with a fault."""

import base64
import json
import random
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import sender
from sender import counted, sha256d, sized, taproot, txout
from wallets import N, times_g

GENESIS_TIME = 1_700_000_000
COIN = 50 * 10**8


class Transaction(NamedTuple):
    raw: bytes
    outpoints: list
    spent_script: bytes
    outputs: int

    @property
    def txid(self):
        return sha256d(self.raw)[::-1].hex()


class Block(NamedTuple):
    raw: bytes
    transactions: list

    @property
    def hash(self):
        return sha256d(self.raw[:80])[::-1].hex()

    @property
    def spent(self):
        return counted([counted([txout(COIN, tx.spent_script) for _ in tx.outpoints]) for tx in self.transactions])


class Chain:
    """Its blocks have no proof of work, and its transactions no valid signature."""

    def __init__(self, first_height=0):
        self.blocks, self.first_height, self._rng = [], first_height, random.Random(0)
        self.by_hash, self.mempool = {}, []
        self.mine()

    @property
    def height(self):
        return self.first_height + len(self.blocks) - 1

    def mine(self, *transactions, reward=b"\x51"):
        raw = sender.transaction([("00" * 32, 2**32 - 1)], [(COIN, reward)], self._rng.randbytes(8))
        transactions = [Transaction(raw, [], b"", 1), *transactions]
        level = [sha256d(tx.raw) for tx in transactions]
        while len(level) > 1:
            level = [sha256d(level[at] + level[min(at + 1, len(level) - 1)]) for at in range(0, len(level), 2)]
        parent = bytes.fromhex(self.blocks[-1].hash)[::-1] if self.blocks else bytes(32)
        header = b"\4\0\0\0" + parent + level[0] + (GENESIS_TIME + self.height + 1).to_bytes(4, "little") + bytes(8)
        block = Block(header + counted([tx.raw for tx in transactions]), transactions)
        self.by_hash[block.hash] = block
        self.blocks.append(block)

    def grow(self, blocks, outputs=1):
        """Blocks that each hold one transaction to strangers."""
        for _ in range(blocks):
            self.mine(self.plain([(1000, self._rng.randbytes(32)) for _ in range(outputs)]))

    def pay(self, *recipients):
        """Mines a payment to each wallet, label and amount, after an output that is not taproot. Gives the coins."""
        secret, outpoints = self._rng.randrange(1, N), [(self._rng.randbytes(32).hex(), 0)]
        key = times_g(secret).format()
        payments = sender.payments(outpoints, [secret], recipients)
        outputs = [(0, b"\x6a"), *((payment.amount, taproot(payment.key)) for payment in payments)]
        raw = sender.transaction(outpoints, outputs, sized(bytes(71)) + sized(key))
        tx = Transaction(raw, outpoints, b"\x76\xa9\x14" + sender.hash160(key) + b"\x88\xac", len(outputs))
        self.mine(tx)
        self.last_payments = payments
        return [payment.coin(tx.txid, vout, self.height) for vout, payment in enumerate(payments, 1)]

    def plain(self, outputs, outpoints=None):
        """A transaction without a tweak, which pays each amount to a taproot key. `outpoints` are taproot outputs."""
        spent_script = taproot(bytes(32)) if outpoints else b"\x51"
        outpoints = outpoints or [(self._rng.randbytes(32).hex(), 0)]
        raw = sender.transaction(outpoints, [(amount, taproot(key)) for amount, key in outputs])
        return Transaction(raw, outpoints, spent_script, len(outputs))

    def cut(self, height):
        del self.blocks[height - self.first_height + 1 :]

    def is_unspent(self, txid, vout, with_mempool=False):
        transactions = [tx for block in self.blocks for tx in block.transactions] + self.mempool * with_mempool
        exists = any(tx.txid == txid and vout < tx.outputs for tx in transactions)
        return exists and not any((txid, vout) in tx.outpoints for tx in transactions)


class RefusedError(Exception):
    def __init__(self, message, code=-1):
        super().__init__(message)
        self.code = code


class FakeNode(ThreadingHTTPServer):
    """Set its attributes to choose its faults."""

    network, version, login = "regtest", 300000, "__cookie__:made-up-password"
    rest = rest_spent_outputs = True
    warming_up = syncing = False
    signet_challenge = pruned = without_undo = None

    def __init__(self, chain):
        super().__init__(("127.0.0.1", 0), Handler)
        self.chain, self.requests = chain, []
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.before_request = lambda request: None
        self.fault_of = lambda request: None
        """Gives an HTTP status to answer with, or "cut" for a reply that ends early."""
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        """A client may hang up at any time."""

    def getnetworkinfo(self):
        return {"version": self.version}

    def getblockchaininfo(self):
        tip = {"blocks": self.chain.height, "headers": self.chain.height, "bestblockhash": self.chain.blocks[-1].hash}
        signet = {"signet_challenge": self.signet_challenge} if self.signet_challenge else {}
        return {"chain": self.network, "initialblockdownload": self.syncing, **tip, **signet}

    def getchainstates(self):
        return {"chainstates": [{}]}

    def getblockhash(self, height):
        if height > self.chain.height:
            raise RefusedError("Block height out of range", -8)
        return self.chain.blocks[max(0, height - self.chain.first_height)].hash

    def gettxout(self, txid, vout, with_mempool):
        return {} if self.chain.is_unspent(txid, vout, with_mempool) else None

    def getblock(self, block_hash, verbosity):
        block = self.block(block_hash)
        if verbosity == 0:
            return block.raw.hex()
        if verbosity == 1:
            return {"tx": [tx.txid for tx in block.transactions]}

        def spend(tx):
            prevout = {"value": 50.0, "scriptPubKey": {"hex": tx.spent_script.hex()}}
            return {} if block_hash == self.without_undo else {"prevout": prevout}

        inputs = ([spend(tx) for _ in tx.outpoints] or [{"coinbase": ""}] for tx in block.transactions)
        return {"tx": [{"vin": vin} for vin in inputs]}

    def block(self, block_hash):
        if block_hash == self.pruned:
            raise RefusedError("Block not available (pruned data)")
        if block_hash not in self.chain.by_hash:
            raise RefusedError("Block not found", -5)
        return self.chain.by_hash[block_hash]

    def get(self, path):
        _, _, kind, *names = path.rpartition(".")[0].split("/")
        if not self.rest or (kind == "spenttxouts" and not self.rest_spent_outputs):
            raise RefusedError("")
        if kind == "spenttxouts" and names[0] == self.without_undo:
            raise RefusedError("undo not available")
        if kind == "getutxos":
            with_mempool = names[0] == "checkmempool"
            outpoints = [name.split("-") for name in names[with_mempool:]]
            assert len(outpoints) <= 15
            bits = (self.chain.is_unspent(txid, int(vout), with_mempool) for txid, vout in outpoints)
            return {"bitmap": "".join(str(int(bit)) for bit in bits)}
        if names[:1] == ["notxdetails"]:
            return self.getblock(names[1], 1)
        return {
            "chaininfo": self.getblockchaininfo,
            "blockhashbyheight": lambda: f"{self.getblockhash(int(names[0]))}\n".encode(),
            "block": lambda: self.block(names[0]).raw,
            "spenttxouts": lambda: self.block(names[0]).spent,
        }[kind]()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        node = self.note(self.path)
        if node.warming_up and node.rest:
            return self.reply(503, b"Service temporarily unavailable: Loading block index")
        try:
            self.reply(200, node.get(self.path))
        except RefusedError as error:
            self.reply(404, str(error).encode())

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        is_batch = isinstance(request, list)
        node = self.note((request[0] if is_batch else request)["method"])
        if self.headers["Authorization"] != f"Basic {base64.b64encode(node.login.encode()).decode()}":
            return self.reply(401, b"")
        answer = list(map(self.answer, request)) if is_batch else self.answer(request)
        self.reply(500 if not is_batch and answer["error"] else 200, answer)

    def answer(self, request):
        try:
            if self.server.warming_up:
                raise RefusedError("Loading block index", -28)
            result, error = getattr(self.server, request["method"])(*request["params"]), None
        except RefusedError as refusal:
            result, error = None, {"code": refusal.code, "message": str(refusal)}
        return {"result": result, "error": error, "id": request["id"]}

    def note(self, request):
        self.server.requests.append(request)
        self.server.before_request(request)
        self.fault = self.server.fault_of(request)
        return self.server

    def reply(self, status, body):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        if isinstance(self.fault, int):
            status, body = self.fault, b"Work queue depth exceeded" if self.fault == 503 else b"<html>"
        self.close_connection = self.fault == "cut"
        self.send_response(status)
        self.send_header("Content-Length", str(len(body) + self.close_connection))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
