"""Where Bitcoin Core keeps the login for RPC."""

import os
import sys
from pathlib import Path

from ufsecp.node.errors import LoginError

FOLDERS = {"main": "", "test": "testnet3", "testnet4": "testnet4", "signet": "signet", "regtest": "regtest"}
PORTS = {8332: "main", 18332: "test", 48332: "testnet4", 38332: "signet", 18443: "regtest"}
LOOPBACK = {"localhost", "127.0.0.1", "::1"}
MAX_BYTES = 4096


def _data_folder() -> Path:
    if sys.platform == "win32":
        before_version_28 = Path(os.environ["APPDATA"], "Bitcoin")
        return before_version_28 if before_version_28.exists() else Path(os.environ["LOCALAPPDATA"], "Bitcoin")
    else:
        return Path.home() / ("Library/Application Support/Bitcoin" if sys.platform == "darwin" else ".bitcoin")


def default_files(host: str, port: int, network: str | None) -> list[Path]:
    """The cookie of the network, or of the port's. With neither known, a node on this machine may be of any network."""
    network = network or PORTS.get(port)
    networks = [network] if network in FOLDERS else list(FOLDERS) if host in LOOPBACK else []
    return [_data_folder() / FOLDERS[name] / ".cookie" for name in networks]


def read(file: Path) -> bytes:
    """`user:password`. A node writes a new one each time it starts."""
    try:
        with file.open("rb") as opened:
            login = opened.read(MAX_BYTES).removeprefix(b"\xef\xbb\xbf").strip()
    except OSError as error:
        # A name with a colon in it may be the login itself.
        name = "that was given" if ":" in file.name else file
        raise LoginError(
            f"cannot read the cookie file {name}: {error.strerror}. "
            "Give --cookie-file the .cookie in the node's data folder, or start the node with -rest"
        ) from None
    if b":" not in login or b"\n" in login:
        raise LoginError(f"{file} is not a cookie file: it must hold one line, user:password")
    return login
