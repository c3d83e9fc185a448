"""`ufsecp index`."""

import argparse
from functools import partial
from pathlib import Path
from typing import NoReturn

from tqdm import tqdm

from ufsecp.commands import node_options
from ufsecp.index import sync
from ufsecp.index.writer import Writer, open_index
from ufsecp.node.client import Node, connect
from ufsecp.terminal import Commands, complain


class Report:
    """A progress bar, when standard error is a terminal, and a line for each event."""

    def __init__(self) -> None:
        self._bar: tqdm[NoReturn] | None = None
        self._from_height = 0

    def progress(self, height: int, tip: int) -> None:
        if self._bar is None:
            self._bar = tqdm(total=tip - height, unit=" blocks", smoothing=0.05, disable=None, leave=False)
            self._from_height = height
        self._bar.total = tip - self._from_height
        self._bar.set_description(f"height {height}", refresh=False)
        self._bar.update(height - self._from_height - self._bar.n)

    def reached_tip(self, writer: Writer, node: Node) -> None:
        self.close()
        held = f"heights {writer.manifest.from_height} to {writer.height}" if writer.hash else "no block yet"
        complain(f"The index holds {held} (network {writer.manifest.network}, over {node.interface})")

    def warn(self, message: str) -> None:
        self.close()
        complain(f"ufsecp: {message}")

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar = None


def run(options: argparse.Namespace) -> None:
    report = Report()
    connect_node = partial(connect, options.node, options.cookie_file, for_blocks=True)
    try:
        with open_index(options.folder, report.warn) as writer:
            if options.follow:
                sync.follow(writer, connect_node, options.from_height, report)
            with connect_node() as node:
                writer.start(node, options.from_height)
                sync.catch_up(writer, node, report)
                report.reached_tip(writer, node)
                if node.chain().syncing:
                    report.warn("the node is still syncing, so later blocks may exist. Run this again when it is done")
    finally:
        report.close()


def add_to(commands: Commands) -> None:
    command = commands.add_parser("index", help="build or update a tweak index from a Bitcoin node")
    command.set_defaults(run=run)
    command.add_argument("folder", type=Path, metavar="FOLDER", help="the index; it is created if need be")
    node_options.add_to(command, required=True, from_height="default: Taproot's start on mainnet, and 0 elsewhere")
    command.add_argument("--follow", action="store_true", help="keep up with the node's tip until stopped")
