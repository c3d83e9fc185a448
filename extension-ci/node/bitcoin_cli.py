"""Stands in for the bitcoin-cli that `make bitcoind` does not build: bitcoin_cli.py FOLDER PORT [-stdin] METHOD ..."""

import json
import sys
from pathlib import Path

from regtest import Bitcoind

folder, port, *words = sys.argv[1:]
if words[0] == "-stdin":
    words = [*words[1:], *sys.stdin.read().splitlines()]
node = Bitcoind(Path(folder))
node.port = int(port)
result = node.call(words[0], *(json.loads(word) if word[0] in "[{" else word for word in words[1:]))
print(result if isinstance(result, str) else json.dumps(result, default=float))
