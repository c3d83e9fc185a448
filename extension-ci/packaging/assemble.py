"""Lays out the platforms' files as an extension repository and wheels in build/dist, and as the jar's resources."""

import argparse
import gzip
import os
import shutil
import subprocess
import sys
from pathlib import Path

from footer import ROOT, host_platform

FILE = "ufsecp.duckdb_extension"
DIST = ROOT / "build/dist"
JAR_CLASSES = ROOT / "build/java/classes"
WHEEL_TAGS = {
    "linux_amd64": "manylinux_2_28_x86_64",
    "linux_arm64": "manylinux_2_28_aarch64",
    "osx_amd64": "macosx_11_0_x86_64",
    "osx_arm64": "macosx_11_0_arm64",
    "windows_amd64": "win_amd64",
}


def add_to_repository(extension: Path, platform: str) -> None:
    """One file serves every release, so the later releases' entries are hard links to the first's."""
    releases = (ROOT / "extension-ci/duckdb-releases.txt").read_text().split()
    first, *later = entries = [DIST / f"repository/v{release}/{platform}/{FILE}.gz" for release in releases]
    for entry in entries:
        entry.parent.mkdir(parents=True)
    first.write_bytes(gzip.compress(extension.read_bytes(), mtime=0))
    for entry in later:
        entry.hardlink_to(first)


def build_wheel(extension: Path, platform: str) -> None:
    """Only this machine's wheel goes at the top, so that `pip install build/dist/*.whl` works."""
    folder = DIST if platform == host_platform() else DIST / "wheels"
    choice = {"UFSECP_WHEEL_EXTENSION": str(extension), "UFSECP_WHEEL_TAG": WHEEL_TAGS[platform]}
    command = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", str(folder)]
    subprocess.run(command, cwd=ROOT, env=os.environ | choice, check=True)


def add_to_jar(extension: Path, platform: str) -> None:
    folder = JAR_CLASSES / "ufsecp" / platform
    folder.mkdir(parents=True)
    shutil.copy(extension, folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("platforms", nargs="+", choices=WHEEL_TAGS)
    platforms = parser.parse_args().platforms
    for stale in (DIST, JAR_CLASSES):
        shutil.rmtree(stale, ignore_errors=True)
    for platform in platforms:
        extension = ROOT / "build" / platform / FILE
        if not extension.exists():
            print(f"The packages leave out {platform}, which was not built.", file=sys.stderr)
            continue
        add_to_repository(extension, platform)
        build_wheel(extension, platform)
        add_to_jar(extension, platform)


if __name__ == "__main__":
    main()
