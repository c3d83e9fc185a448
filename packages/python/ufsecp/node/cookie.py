"""Where Bitcoin Core keeps the login for RPC."""

import ipaddress
import os
import sys
from pathlib import Path

from ufsecp.node.errors import LoginError

FOLDERS = {"main": "", "test": "testnet3", "testnet4": "testnet4", "signet": "signet", "regtest": "regtest"}
PORTS = {8332: "main", 18332: "test", 48332: "testnet4", 38332: "signet", 18443: "regtest"}
NAME = ".cookie"
MAX_BYTES = 4096


def _data_folder() -> Path:
    if sys.platform == "win32":
        before_version_28 = Path(os.environ["APPDATA"], "Bitcoin")
        return before_version_28 if before_version_28.exists() else Path(os.environ["LOCALAPPDATA"], "Bitcoin")
    else:
        return Path.home() / ("Library/Application Support/Bitcoin" if sys.platform == "darwin" else ".bitcoin")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def default_files(host: str, port: int, network: str | None) -> list[Path]:
    """The cookie of the network, or of the port's. With neither known, those of the test networks that have one.

    A cookie controls its node and that node's wallets, so none leaves this machine, and mainnet's is never a guess.
    """
    if not _is_loopback(host):
        return []
    files = {name: _data_folder() / folder / NAME for name, folder in FOLDERS.items()}
    network = network or PORTS.get(port)
    if network in files:
        return [files[network]]
    return [file for name, file in files.items() if name != "main" and file.exists()]


def read(file: Path) -> bytes:
    """`user:password`. A node writes a new one each time it starts."""
    try:
        with file.open("rb") as opened:
            login = opened.read(MAX_BYTES).removeprefix(b"\xef\xbb\xbf").strip()
    except OSError as error:
        # Any other name may be the login itself.
        name = file if file.name == NAME else "that was given"
        raise LoginError(
            f"cannot read the cookie file {name}: {error.strerror}. "
            "Give --cookie-file the .cookie in the node's data folder, or start the node with -rest"
        ) from None
    if b":" not in login or b"\n" in login:
        raise LoginError(f"{file} is not a cookie file: it must hold one line, user:password")
    return login
