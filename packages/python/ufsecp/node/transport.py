"""HTTP to one node, from any number of threads. It follows no redirect and uses no proxy."""

import contextlib
import http.client
import socket
import threading
from typing import NamedTuple
from urllib.parse import urlsplit

from ufsecp.node.errors import NodeError, UnavailableError

TIMEOUT = 300
"""Seconds. A node answers nothing while it writes its cache to disk, which can take minutes."""
CONNECT_TIMEOUT = 10
SCHEMES = {"http": (http.client.HTTPConnection, 80), "https": (http.client.HTTPSConnection, 443)}


class Reply(NamedTuple):
    status: int
    body: bytes

    def text(self) -> str:
        """The start of the body, fit to print."""
        return "".join(filter(str.isprintable, self.body[:200].decode(errors="replace")))


class Transport:
    def __init__(self, url: str) -> None:
        """No error quotes the URL, which may hold a password."""
        if "@" in url:
            raise NodeError(
                "--node must not hold a user or password, since others can read a command's arguments. "
                "Put user:password in a file, and give it as --cookie-file"
            )
        try:
            parts = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
            self._kind, default_port = SCHEMES[parts.scheme]
            self.host, self.port = parts.hostname or "", parts.port or default_port
            if not self.host or parts.query or parts.fragment or " " in parts.geturl() or not url.isascii():
                raise ValueError
        except (KeyError, ValueError):
            raise NodeError("--node must be a URL such as http://127.0.0.1:8332") from None
        self.name = f"the node at {parts.netloc}"
        self._prefix = parts.path.rstrip("/")
        self._connections: dict[int, http.client.HTTPConnection] = {}
        self._closed = False

    def request(self, path: str, body: bytes | None = None, headers: dict[str, str] | None = None) -> Reply:
        """A GET, or with a body a POST. Every request only reads, so it can be sent twice."""
        try:
            try:
                reply = self._exchange(path, body, headers or {})
            except ConnectionError:
                # A node closes a connection that has been idle.
                reply = self._exchange(path, body, headers or {})
        except (OSError, http.client.HTTPException) as error:
            reason = getattr(error, "strerror", None) or type(error).__name__
            raise UnavailableError(
                f"cannot reach {self.name}: {reason}. Check that Bitcoin Core is running, with -server or -rest, "
                "and that this is its RPC port (8332 on mainnet)"
            ) from None
        if reply.status == http.client.SERVICE_UNAVAILABLE:
            raise self.warming_up(reply.text())
        return reply

    def warming_up(self, words: str) -> UnavailableError:
        return UnavailableError(f"{self.name} is warming up or busy ({words}). Wait for it, and try again")

    def _exchange(self, path: str, body: bytes | None, headers: dict[str, str]) -> Reply:
        if self._closed:
            raise ConnectionAbortedError
        thread = threading.get_ident()
        if thread not in self._connections:
            self._connections[thread] = self._kind(self.host, self.port, timeout=CONNECT_TIMEOUT)
        connection = self._connections[thread]
        try:
            connection.request("GET" if body is None else "POST", self._prefix + path, body, headers)
            connection.sock.settimeout(TIMEOUT)
            response = connection.getresponse()
            return Reply(response.status, response.read())
        except BaseException:
            connection.close()
            raise

    def close(self) -> None:
        """Also wakes each thread that waits for a reply."""
        self._closed = True
        for connection in list(self._connections.values()):
            if opened := connection.sock:
                with contextlib.suppress(OSError):
                    opened.shutdown(socket.SHUT_RDWR)
                opened.close()
