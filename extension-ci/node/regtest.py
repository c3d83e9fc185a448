"""A real Bitcoin Core on regtest, which listens on loopback and has no peers."""

import base64
import contextlib
import http.client
import json
import socket
import subprocess
import time
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Any

ANYONE = "raw(51)"
"""A descriptor whose coins need no signature."""
START_SECONDS = 120


class RpcError(Exception):
    pass


@cache
def program() -> Path:
    found = subprocess.run([Path(__file__).with_name("bitcoind.sh")], check=True, stdout=subprocess.PIPE, text=True)
    return Path(found.stdout.strip())


class Bitcoind:
    def __init__(self, folder: Path, *options: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port: int = free.getsockname()[1]
        self.folder, self.options = folder, options
        self.url, self.cookie = f"http://127.0.0.1:{self.port}", folder / "regtest/.cookie"

    def __enter__(self) -> "Bitcoind":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()

    def start(self) -> None:
        offline = ["-networkactive=0", "-listen=0", "-dnsseed=0", "-natpmp=0"]
        rpc = ["-rpcbind=127.0.0.1", "-rpcallowip=127.0.0.1", f"-rpcport={self.port}"]
        quiet = ["-printtoconsole=0", "-checkblockindex=0", "-checkmempool=0"]
        command = [str(program()), "-regtest", f"-datadir={self.folder}", *offline, *rpc, *quiet, *self.options]
        self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL)
        deadline = time.monotonic() + START_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError, ValueError, RpcError):
                self.call("getblockcount")
                return
            time.sleep(0.05)
        self.__exit__()
        raise RpcError(f"bitcoind did not start; see {self.folder}/regtest/debug.log")

    def stop(self) -> None:
        self.call("stop")
        self._process.wait()

    def call(self, method: str, *parameters: object) -> Any:
        login = {"Authorization": f"Basic {base64.b64encode(self.cookie.read_bytes()).decode()}"}
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request("POST", "/", json.dumps({"id": 0, "method": method, "params": parameters}), login)
            answer = json.loads(connection.getresponse().read(), parse_float=Decimal)
        if answer["error"]:
            raise RpcError(f"{method}: {answer['error']['message']}")
        return answer["result"]

    def mine(self, blocks: int, descriptor: str = ANYONE) -> list[str]:
        return list(self.call("generatetodescriptor", blocks, descriptor))

    def confirm(self, transactions: list[str]) -> int:
        """Mines one block of these txids or raw transactions, and gives its height."""
        self.call("generateblock", ANYONE, transactions)
        return int(self.call("getblockcount"))

    def coinbase(self, height: int) -> str:
        return str(self.call("getblock", self.call("getblockhash", height))["tx"][0])
