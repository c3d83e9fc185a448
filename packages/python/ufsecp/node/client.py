"""One node, through REST where it offers what is needed, and otherwise through RPC."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from ufsecp.node import cookie
from ufsecp.node.errors import NodeError, RefusedError, UnavailableError
from ufsecp.node.rest import Rest
from ufsecp.node.rpc import Rpc
from ufsecp.node.transport import Transport

HEADER_BYTES = 80


class Chain(NamedTuple):
    """The node's best chain. `network` is Core's name: main, test, testnet4, signet or regtest."""

    network: str
    signet_challenge: str | None
    height: int
    hash: str
    syncing: bool


class Block(NamedTuple):
    height: int
    hash: str
    raw: bytes
    spent: bytes

    @property
    def parent(self) -> str:
        return self.raw[4:36][::-1].hex()

    @property
    def time(self) -> int:
        return int.from_bytes(self.raw[68:72], "little")


class Node:
    """Made by `connect`. Hashes and txids are hex, as the node prints them."""

    def __init__(self, transport: Transport, cookie_file: Path | None, for_blocks: bool) -> None:
        self.name = transport.name
        self._source: Rest | Rpc
        with self._answers():
            rest = Rest(transport)
            try:
                network = rest.chain_info()["chain"]
            except RefusedError:
                network = None
            if network and (not for_blocks or rest.has_spent_outputs()):
                self._source = rest
            else:
                files = [cookie_file] if cookie_file else cookie.default_files(transport.host, transport.port, network)
                self._source = Rpc(transport, files)
                if for_blocks:
                    self._source.check_version()
        self.interface = "REST" if self._source is rest else "RPC"

    def chain(self) -> Chain:
        with self._answers():
            try:
                info = self._source.chain_info()
            except RefusedError as error:
                # As when it was started again without -rest.
                raise UnavailableError(f"{self.name} does not tell its tip: {error}. Try again") from None
            height = int(info["blocks"])
            syncing = info.get("initialblockdownload", False) or info.get("headers", height) > height
            return Chain(info["chain"], info.get("signet_challenge"), height, info["bestblockhash"], syncing)

    def block_hash(self, height: int) -> str | None:
        """None above the node's tip."""
        with self._answers():
            try:
                return bytes.fromhex(self._source.block_hash(height)).hex()
            except RefusedError as error:
                if "out of range" in str(error):
                    return None
                raise

    def block(self, height: int) -> Block | None:
        """None above the node's tip."""
        block_hash = self.block_hash(height)
        if block_hash is None:
            return None
        with self._answers():
            try:
                raw, spent = self._source.block(block_hash)
            except RefusedError as error:
                raise NodeError(
                    f"{self.name} cannot give the block at height {height} with its spent outputs: {error}. "
                    "Use a node that holds that block and its undo data, as a synced one that never pruned does"
                ) from None
        if hashlib.sha256(hashlib.sha256(raw[:HEADER_BYTES]).digest()).digest()[::-1].hex() != block_hash:
            raise NodeError(f"{self.name} gave a block at height {height} that does not have the hash it named")
        return Block(height, block_hash, raw, spent)

    def unspent(self, outpoints: Sequence[tuple[str, int]]) -> list[bool]:
        """Whether each txid and vout is unspent on the node's chain. The mempool does not count."""
        with self._answers():
            return self._source.unspent(outpoints)

    @contextmanager
    def _answers(self) -> Iterator[None]:
        try:
            yield
        except RefusedError as error:
            raise NodeError(f"{self.name} refused a request: {error}") from None
        except (ValueError, LookupError, TypeError, AttributeError):
            raise NodeError(f"{self.name} does not answer as Bitcoin Core does. Check the URL and its port") from None


@contextmanager
def connect(url: str, cookie_file: Path | None = None, *, for_blocks: bool = False) -> Iterator[Node]:
    """Without `for_blocks`, a node will do that is too old to give a block's spent outputs."""
    transport = Transport(url)
    try:
        # Path.expanduser raises for a name such as ~nobody:password.
        yield Node(transport, cookie_file and Path(os.path.expanduser(cookie_file)), for_blocks)
    finally:
        transport.close()
