"""Turns Cargo's shared library into a DuckDB extension file by appending the footer that LOAD reads."""

import argparse
import os
import platform
import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
C_API = "v1.2.0"
SYSTEMS = {"linux": "linux", "darwin": "osx", "win32": "windows"}
LIBRARIES = {"linux": "libufsecp.so", "osx": "libufsecp.dylib", "windows": "ufsecp.dll"}
MACHINES = {"x86_64": "amd64", "amd64": "amd64", "aarch64": "arm64", "arm64": "arm64"}


def version() -> str:
    """The version in Cargo.toml, which every package takes as its own."""
    return str(re.findall(r'^version = "(.+)"', (ROOT / "Cargo.toml").read_text(), re.MULTILINE)[0])


def host_platform() -> str:
    """DuckDB's name for this machine's platform."""
    return f"{SYSTEMS[sys.platform]}_{MACHINES[platform.machine().lower()]}"


def write_extension(cargo_output: Path, extension: Path, target: str) -> None:
    fields = ["", "", "", "C_STRUCT", f"v{version()}", C_API, target, "4"]
    signature = bytes(256)
    library = (cargo_output / LIBRARIES[target.split("_")[0]]).read_bytes()
    extension.parent.mkdir(parents=True, exist_ok=True)
    # Renamed into place: writing over a file that a process has loaded crashes that process.
    partial = extension.with_suffix(".partial")
    partial.write_bytes(library + b"".join(field.encode().ljust(32, b"\0") for field in fields) + signature)
    os.replace(partial, extension)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cargo_output", type=Path, help="the folder that holds the library")
    parser.add_argument("extension", type=Path)
    parser.add_argument("--platform", default=host_platform(), help="DuckDB's name for the library's platform")
    parser.add_argument("--print-platform", action="version", version=host_platform())
    arguments = parser.parse_args()
    write_extension(arguments.cargo_output, arguments.extension, arguments.platform)
