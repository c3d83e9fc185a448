"""Bitcoin Core's JSON-RPC, which needs a login."""

import base64
import json
from collections.abc import Callable, Sequence
from decimal import Decimal
from http import HTTPStatus
from pathlib import Path
from typing import Any

from ufsecp.node import cookie
from ufsecp.node.errors import LoginError, NodeError, RefusedError
from ufsecp.node.transport import Reply, Transport

OLDEST_VERSION = 230000
"""The first whose `getblock` gives spent outputs."""
IN_WARMUP = -28
SATS_PER_BITCOIN = 10**8


class Rpc:
    def __init__(self, transport: Transport, cookie_files: Sequence[Path]) -> None:
        self._transport = transport
        self._cookie_files = cookie_files
        self._headers: dict[str, str] = {}

    def chain_info(self) -> Any:
        return self._call("getblockchaininfo")

    def block_hash(self, height: int) -> str:
        return str(self._call("getblockhash", height))

    def check_version(self) -> None:
        version = self._call("getnetworkinfo")["version"]
        if version < OLDEST_VERSION:
            raise NodeError(
                f"{self._transport.name} is too old (version {version // 10000}.{version // 100 % 100}): "
                "it cannot give a block's spent outputs. Upgrade it to Bitcoin Core 23 or later"
            )

    def block(self, block_hash: str) -> tuple[bytes, bytes]:
        """The raw block, and its spent outputs as REST would give them."""
        raw = bytes.fromhex(self._call("getblock", block_hash, 0))
        transactions = self._call("getblock", block_hash, 3, object_hook=_keep_spent_outputs)["tx"]
        return raw, _counted(transactions)

    def unspent(self, outpoints: Sequence[tuple[str, int]]) -> list[bool]:
        with_mempool = False
        return [self._call("gettxout", txid, vout, with_mempool) is not None for txid, vout in outpoints]

    def _call(self, method: str, *parameters: object, object_hook: Callable[[Any], Any] | None = None) -> Any:
        reply = self._post(json.dumps({"id": 0, "method": method, "params": parameters}).encode())
        if reply.status == HTTPStatus.FORBIDDEN:
            raise NodeError(f"{self._transport.name} forbids {method}. Check its -rpcallowip and -rpcwhitelist")
        answer = json.loads(reply.body, parse_float=Decimal, object_hook=object_hook)
        if error := answer.get("error"):
            message = Reply(reply.status, error["message"].encode()).text()
            raise self._transport.warming_up(message) if error["code"] == IN_WARMUP else RefusedError(message)
        return answer["result"]

    def _post(self, body: bytes) -> Reply:
        if self._headers:
            reply = self._transport.request("/", body, self._headers)
            if reply.status != HTTPStatus.UNAUTHORIZED:
                return reply
        for file in self._cookie_files:
            headers = {"Authorization": f"Basic {base64.b64encode(cookie.read(file)).decode()}"}
            reply = self._transport.request("/", body, headers)
            if reply.status != HTTPStatus.UNAUTHORIZED:
                self._headers = headers
                return reply
        tried = " or ".join(map(str, self._cookie_files))
        raise LoginError(
            f"{self._transport.name} {f'refused the login in {tried}' if tried else 'needs a login'}. "
            "Give --cookie-file the .cookie in that node's data folder, or a file that holds user:password"
        )


def _keep_spent_outputs(item: dict[str, Any]) -> Any:
    """Shrinks each transaction as it is parsed: a whole block's objects would take 100 MB."""
    if "vin" not in item:
        return item
    inputs = [spend for spend in item["vin"] if "coinbase" not in spend]
    if not all("prevout" in spend for spend in inputs):
        raise RefusedError("undo data not available")
    return _counted([_output(spend["prevout"]) for spend in inputs])


def _output(prevout: dict[str, Any]) -> bytes:
    script = bytes.fromhex(prevout["scriptPubKey"]["hex"])
    return int(prevout["value"] * SATS_PER_BITCOIN).to_bytes(8, "little") + _compact_size(len(script)) + script


def _counted(items: list[bytes]) -> bytes:
    return _compact_size(len(items)) + b"".join(items)


def _compact_size(number: int) -> bytes:
    if number < 0xFD:
        return bytes([number])
    return b"\xfd" + number.to_bytes(2, "little") if number <= 0xFFFF else b"\xfe" + number.to_bytes(4, "little")
