"""`ufsecp balance`."""

import argparse
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from itertools import groupby
from pathlib import Path
from typing import Any

from ufsecp import cluster, export, keys
from ufsecp.balance import Found, find_coins
from ufsecp.commands import node_options
from ufsecp.files import InputError
from ufsecp.index.manifest import Manifest, first_useful_height
from ufsecp.keys import Keys, UsageError
from ufsecp.node.client import Chain, connect
from ufsecp.terminal import Commands, complain, progress_bar


def run(options: argparse.Namespace) -> None:
    _check_options(options)
    options.max_label = options.max_label or 0
    wallet = keys.read_keys(options)
    from_height = (wallet.birth_height or 0) if options.from_height is None else options.from_height
    with connect(options.node, options.cookie_file) if options.node else nullcontext() as node, progress_bar() as bar:
        found = find_coins(
            options.folder,
            wallet,
            from_height,
            node=node,
            cluster=options.cluster,
            insecure=options.insecure,
            progress=bar,
        )
        chain = node.chain() if node else None
    if options.export:
        _export(options.export, wallet, found)
    result = _result(wallet, found, with_node=chain is not None)
    print(json.dumps(result, indent=1) if options.json else "\n".join(_table(result)), flush=True)
    for warning in _warnings(wallet, found, chain, options.from_height):
        complain(f"ufsecp: warning: {warning}")


def _check_options(options: argparse.Namespace) -> None:
    """What can be refused before a long scan, and before the key is asked for."""
    if options.export and not options.node:
        raise UsageError("--export needs --node, to leave out the spent coins")
    if options.export and os.path.lexists(options.export):
        raise InputError(f"{options.export} already exists, and --export writes only a new file")
    if options.export and not options.export.parent.is_dir():
        raise InputError(f"--export: there is no folder {options.export.parent}")
    Manifest.read(options.folder)


def _result(wallet: Keys, found: Found, with_node: bool) -> dict[str, Any]:
    coins = [
        {
            "txid": coin.txid,
            "vout": coin.vout,
            "height": coin.height,
            "amount": coin.amount,
            "label": coin.label,
            "spend_tweak": coin.spend_tweak.hex(),
            "descriptor": descriptor,
            "spent": coin.spent,
        }
        for coin, descriptor in zip(found.coins, export.watch_only_descriptors(wallet, found.coins), strict=True)
    ]
    return {
        "from_height": found.from_height,
        "height": found.index.manifest.height,
        "labels": [*range(wallet.max_label + 1), *wallet.labels],
        "received": sum(coin.amount for coin in found.coins),
        "balance": sum(coin.amount for coin in found.coins if not coin.spent) if with_node else None,
        "coins": coins,
    }


def _table(result: dict[str, Any]) -> Iterator[str]:
    labels, states = {None: "", 0: "change"}, {None: "", False: "unspent", True: "spent"}
    if result["coins"]:
        yield f"{'height':>7}  {'outpoint':69}  {'sats':>17}  label"
    for coin in result["coins"]:
        outpoint, label = f"{coin['txid']}:{coin['vout']}", labels.get(coin["label"], coin["label"])
        yield f"{coin['height']:7}  {outpoint:69}  {coin['amount']:17,}  {label!s:7} {states[coin['spent']]}".rstrip()
    if result["coins"]:
        yield ""
    is_empty = result["from_height"] > result["height"]
    yield f"Heights:  {'none' if is_empty else '{from_height} to {height}'.format(**result)}"
    yield f"Labels:   {_ranges(result['labels'])}. Payments to others are not counted; --labels adds them"
    yield f"Received: {_amount(result['received'])}, change included"
    balance = "unknown; --node tells which coins are spent" if result["balance"] is None else _amount(result["balance"])
    yield f"Balance:  {balance}"


def _amount(sats: int) -> str:
    return f"{sats:,} sats ({sats // 10**8}.{sats % 10**8:08} BTC)"


def _ranges(numbers: Sequence[int]) -> str:
    """Sorted numbers, as --labels takes them."""
    runs = ([number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def _warnings(wallet: Keys, found: Found, chain: Chain | None, asked_height: int | None) -> Iterator[str]:
    """Each reason why the result may not be the wallet's whole balance."""
    index, birth = found.index.manifest, wallet.birth_height
    if wallet.network not in (None, "mainnet" if index.network == "main" else "testnet"):
        kind = "mainnet" if wallet.network == "mainnet" else "a test network"
        yield f"the wallet is for {kind}, but the index is of the network {index.network}"
    if found.from_height > first_useful_height(index.network):
        start = (
            f"the {'index' if found.from_height == index.from_height else 'scan'} starts at height {found.from_height}"
        )
        missed = "Earlier payments are not counted, and later payments to their output keys may be missed too"
        if birth is not None and birth < found.from_height:
            yield f"{start}, after the wallet's birth at height {birth}. {missed}"
        elif asked_height is not None and asked_height < found.from_height:
            yield f"{start}, after --from-height {asked_height}. {missed}"
        elif birth is None:
            yield f"{start}, and the wallet's birth height is unknown. {missed}"
    if found.from_height > index.height:
        yield f"nothing was scanned: the index ends at height {index.height}, before height {found.from_height}"
    if chain and chain.height > index.height:
        yield (
            f"the index is behind the node: it ends at height {index.height}, and the node's chain at {chain.height}. "
            "Payments and change in between are not counted. Run `ufsecp index`"
        )
    if chain and chain.syncing:
        yield f"the node is still syncing, and knows no payment or spend after height {chain.height}"


def _export(path: Path, wallet: Keys, found: Found) -> None:
    unspent = [coin for coin in found.coins if not coin.spent]
    export.write(path, wallet, unspent, found.index.manifest.network)
    if wallet.can_spend:
        nature = (
            "The file is as secret as the wallet's spend key: any one key in it and that coin's spend tweak give the "
            "spend key, and with it every coin"
        )
    else:
        nature = "The wallet is watch-only, so the file cannot spend them"
    complain(f"Wrote the unspent coins ({len(unspent):,}) to {path}, for Bitcoin Core's importdescriptors. {nature}.")


def _path(text: str) -> Path:
    return Path(text).expanduser()


def add_to(commands: Commands) -> None:
    command = commands.add_parser("balance", help="list a wallet's coins in an index, and which are spent")
    command.set_defaults(run=run)
    command.add_argument("folder", type=_path, metavar="FOLDER", help="made by `ufsecp index`")
    keys.add_options(command)
    node_options.add_to(command, required=False, from_height="default: the wallet's birth height")
    cluster.add_options(command)
    command.add_argument("--json", action="store_true", help="print JSON instead of a table")
    command.add_argument("--export", type=_path, metavar="FILE", help="write the unspent coins for importdescriptors")
