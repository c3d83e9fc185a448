"""The file that says what an index holds. A change takes effect when this file is replaced."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path

from ufsecp.files import InputError
from ufsecp.node.client import Chain

VERSION = 1
NAME = "ufsecp-index"
TAPROOT_HEIGHT = 709_632


def first_useful_height(network: str) -> int:
    return TAPROOT_HEIGHT if network == "main" else 0


@dataclass(frozen=True)
class Manifest:
    network: str
    signet_challenge: str | None
    from_height: int
    height: int
    """The last block. In an empty index it is one below `from_height`."""
    rewinds: int = 0
    """How often blocks were taken back. While it stays the same, so does every row up to `height`."""

    @staticmethod
    def read(folder: Path) -> "Manifest":
        path = folder / NAME
        if not path.is_file():
            raise InputError(f"{folder} is not an index: the file {NAME} is missing. `ufsecp index` builds one")
        try:
            content = json.loads(path.read_bytes())
            version = content["version"]
            if version <= VERSION:
                values = {field.name: content[field.name] for field in fields(Manifest)}
                if all(isinstance(values[field.name], field.type) for field in fields(Manifest)):  # type: ignore[arg-type]
                    return Manifest(**values)
                raise ValueError
        except (ValueError, LookupError, TypeError):
            raise InputError(f"{path} is damaged. Restore it, or build the index again in a new folder") from None
        raise InputError(f"{folder} has format version {version}, newer than this release reads. Upgrade ufsecp")

    def text(self, checked: Mapping[Path, str] | None = None) -> str:
        """`checked` has the stamp of each part that is known to match its checksum."""
        stamps = {path.name: stamp for path, stamp in sorted((checked or {}).items())}
        return json.dumps({"version": VERSION, **asdict(self), "checked": stamps}, indent=1) + "\n"

    def check_network(self, chain: Chain) -> None:
        if chain.network != self.network:
            raise InputError(
                f"the index is of the network {self.network}, but the node is on {chain.network}. "
                "Each network needs a folder of its own"
            )
        # Nodes before version 29 do not say which signet they are on.
        if len({self.signet_challenge, chain.signet_challenge} - {None}) > 1:
            raise InputError("the node is on another signet than the index. Each network needs a folder of its own")
