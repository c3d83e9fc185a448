"""Brings an index to a node's tip, through reorganisations, and keeps it there."""

import bisect
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing
from itertools import islice
from typing import NoReturn, Protocol

from ufsecp.index.writer import Writer
from ufsecp.node.client import Block, Chain, Node
from ufsecp.node.errors import LoginError, NodeError, UnavailableError

FETCH_THREADS = 4
"""As many as a node serves at once, before version 29."""
# A block is at most 4 MB, so these bound the memory.
BLOCKS_AHEAD = 32
BATCH_BYTES = 2**24
BATCH_BLOCKS = 256

BATCH_SECONDS = 1
SAVE_SECONDS = 10
POLL_SECONDS = 1


class Report(Protocol):
    def progress(self, height: int, tip: int) -> None: ...
    def reached_tip(self, writer: Writer, node: Node) -> None: ...
    def warn(self, message: str) -> None: ...


def catch_up(writer: Writer, node: Node, report: Report) -> None:
    """Returns once the index ends at the node's tip."""
    tried = None
    while (chain := node.chain()).hash != writer.hash:
        writer.manifest.check_network(chain)
        _rewind_to_fork(writer, node, chain, report)
        if writer.hash is None and writer.height >= chain.height:
            return
        # A reorganisation explains a block that does not link only if the tip has changed since.
        if tried == (chain.hash, writer.hash):
            raise NodeError(f"{node.name} has no block at height {writer.height + 1} that links to the one before")
        tried = chain.hash, writer.hash
        try:
            _extend(writer, node, chain.height, report)
        except NodeError:
            writer.save()
            raise
        writer.save()


def follow(
    writer: Writer, connect: Callable[[], AbstractContextManager[Node]], from_height: int | None, report: Report
) -> NoReturn:
    """Waits for a node that is away. A refused login is final only if none has worked yet."""
    has_connected, waiting_for = False, None
    while True:
        try:
            with connect() as node:
                has_connected, reported = True, None
                writer.start(node, from_height)
                while True:
                    catch_up(writer, node, report)
                    if writer.hash != reported:
                        report.reached_tip(writer, node)
                    reported, waiting_for = writer.hash, None
                    time.sleep(POLL_SECONDS)
        except (UnavailableError, LoginError) as error:
            if isinstance(error, LoginError) and not has_connected:
                raise
            if str(error) != waiting_for:
                report.warn(f"{error}. Waiting for the node")
            waiting_for = str(error)
            time.sleep(POLL_SECONDS)


def _rewind_to_fork(writer: Writer, node: Node, chain: Chain, report: Report) -> None:
    first, top = writer.manifest.from_height, min(writer.height, chain.height)

    def differs(height: int) -> bool:
        return writer.hash_at(height) != node.block_hash(height)

    shared = top
    if top >= first and differs(top):
        shared = first - 1 + bisect.bisect_left(range(first, top), True, key=differs)
    elif chain.height < writer.height and writer.hash is None:
        raise UnavailableError(
            f"{node.name} is only at height {chain.height}, and the index starts at {first}. "
            "Wait until it has synced, or give a lower --from-height"
        )
    elif chain.height < writer.height and chain.syncing:
        # Such a node has not left the index's blocks. It has yet to get them.
        raise UnavailableError(
            f"{node.name} is only at height {chain.height}, behind the index, which ends at {writer.height}. "
            "Wait until it has synced"
        )
    shared = max(shared, first - 1)
    if shared < writer.height:
        report.warn(f"the chain was reorganised: taking back heights {shared + 1} to {writer.height}")
        writer.rewind(shared)


def _extend(writer: Writer, node: Node, tip: int, report: Report) -> None:
    """It ends early if the node's chain changes on the way."""
    saved = time.monotonic()
    report.progress(writer.height, tip)
    with closing(_fetch(node, range(writer.height + 1, tip + 1))) as blocks:
        for batch in _batches(_linked(blocks, writer.hash)):
            writer.add(batch)
            report.progress(writer.height, tip)
            if time.monotonic() - saved > SAVE_SECONDS:
                writer.save()
                saved = time.monotonic()


def _fetch(node: Node, heights: range) -> Generator[Block, None, None]:
    """In order, while later ones are fetched. It ends early if the chain has become shorter."""
    pool = ThreadPoolExecutor(FETCH_THREADS)
    try:
        requests = (pool.submit(node.block, height) for height in heights)
        ahead = deque(islice(requests, BLOCKS_AHEAD))
        while ahead and (block := ahead.popleft().result()):
            ahead.extend(islice(requests, 1))
            yield block
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _linked(blocks: Iterable[Block], parent: str | None) -> Iterator[Block]:
    """Ends before a block of another branch."""
    for block in blocks:
        if parent not in (None, block.parent):
            return
        parent = block.hash
        yield block


def _batches(blocks: Iterable[Block]) -> Iterator[list[Block]]:
    """The blocks before an error come out before it does."""
    batch: list[Block] = []
    size, started = 0, time.monotonic()
    try:
        for block in blocks:
            batch.append(block)
            size += len(block.raw) + len(block.spent)
            if size >= BATCH_BYTES or len(batch) >= BATCH_BLOCKS or time.monotonic() - started > BATCH_SECONDS:
                yield batch
                batch, size, started = [], 0, time.monotonic()
    except NodeError:
        if batch:
            yield batch
        raise
    if batch:
        yield batch
