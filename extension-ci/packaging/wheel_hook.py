"""Puts the extension into the wheel: the file that `make dist` names, or else one built here by Cargo."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class ExtensionHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if extension := os.environ.get("UFSECP_WHEEL_EXTENSION"):
            tag = os.environ["UFSECP_WHEEL_TAG"]
        else:
            extension, tag = str(self._build()), sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data["force_include"][extension] = "ufsecp/ufsecp.duckdb_extension"
        build_data.update(pure_python=False, tag=f"py3-none-{tag}")

    def _build(self) -> Path:
        if shutil.which("cargo") is None:
            raise RuntimeError("building ufsecp from source needs Rust's cargo on the PATH; see https://rustup.rs")
        root = Path(self.root)
        extension = root / "build/release/ufsecp.duckdb_extension"
        library = root / os.environ.get("CARGO_TARGET_DIR", "target") / "release"
        subprocess.run(["cargo", "build", "--release", "--locked", "-p", "ufsecp", "--lib"], cwd=root, check=True)
        subprocess.run([sys.executable, Path(__file__).with_name("footer.py"), library, extension], check=True)
        return extension
