"""Bitcoin Core's REST interface, which needs `-rest` and no login."""

import json
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

from ufsecp.node.errors import RefusedError
from ufsecp.node.transport import Transport

OUTPOINTS_PER_REQUEST = 15
"""The node's limit."""


class Rest:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def chain_info(self) -> Any:
        return json.loads(self._get("chaininfo.json"))

    def block_hash(self, height: int) -> str:
        return self._get(f"blockhashbyheight/{height}.hex").decode().strip()

    def has_spent_outputs(self) -> bool:
        """True from Bitcoin Core 30. Even a pruned node answers for the genesis block."""
        return self._transport.request(f"/rest/spenttxouts/{self.block_hash(0)}.bin").status == HTTPStatus.OK

    def block(self, block_hash: str) -> tuple[bytes, bytes]:
        """The raw block and its spent outputs."""
        return self._get(f"block/{block_hash}.bin"), self._get(f"spenttxouts/{block_hash}.bin")

    def unspent(self, outpoints: Sequence[tuple[str, int]]) -> list[bool]:
        answers = []
        for start in range(0, len(outpoints), OUTPOINTS_PER_REQUEST):
            names = [f"{txid}-{vout}" for txid, vout in outpoints[start : start + OUTPOINTS_PER_REQUEST]]
            bitmap = json.loads(self._get(f"getutxos/{'/'.join(names)}.json"))["bitmap"]
            answers += [bit == "1" for _, bit in zip(names, bitmap, strict=True)]
        return answers

    def _get(self, path: str) -> bytes:
        reply = self._transport.request(f"/rest/{path}")
        if reply.status != HTTPStatus.OK:
            raise RefusedError(reply.text() or f"HTTP status {reply.status}")
        return reply.body
