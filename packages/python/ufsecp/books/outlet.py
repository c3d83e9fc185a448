"""Standard output as the way to a reader of events, and what can be known about whether they arrived."""

import json
import os
import stat
import sys
from collections.abc import Iterable

from ufsecp.calls import Row
from ufsecp.files import InputError

LINGER_SECONDS = 0.5
"""A reader that is stopped by the same signal as we are is gone within this time."""

if sys.platform == "win32":

    def _hangs_up_within(seconds: float) -> bool:
        import time

        time.sleep(seconds)
        return False

    def _is_drained() -> bool:
        return False

else:
    import fcntl
    import select
    import termios

    def _hangs_up_within(seconds: float) -> bool:
        poll = select.poll()
        poll.register(sys.stdout, 0)
        return any(events & (select.POLLERR | select.POLLHUP) for _, events in poll.poll(seconds * 1000))

    def _is_drained() -> bool:
        # Only Linux counts a pipe's unread bytes at the end that is written to.
        is_counted = sys.platform == "linux" and stat.S_ISFIFO(_mode())
        return is_counted and not any(fcntl.ioctl(sys.stdout, termios.FIONREAD, bytes(4)))


def _mode() -> int:
    return os.fstat(sys.stdout.fileno()).st_mode


def _reader_stopped() -> InputError:
    return InputError("the reader of the events has stopped. The next run prints again what it may have missed")


def write(events: Iterable[Row]) -> None:
    """Each line is one write, so a kill leaves no half of one in a pipe."""
    try:
        for event in events:
            line = json.dumps(event).encode() + b"\n"
            while line:
                line = line[os.write(sys.stdout.fileno(), line) :]
    except BrokenPipeError:
        raise _reader_stopped() from None
    if stat.S_ISREG(_mode()):
        os.fsync(sys.stdout.fileno())


def sleep(seconds: float) -> None:
    """Fails as soon as the reader is gone."""
    if _hangs_up_within(seconds):
        raise _reader_stopped()


def keeps_what_is_written() -> bool:
    """True of a file or a terminal. The reader of a pipe may die with events that it has read and not yet handled."""
    return stat.S_ISREG(_mode()) or stat.S_ISCHR(_mode())


def reader_has_everything() -> bool:
    """Asked when we stop: whether the reader has taken every event, and goes on running."""
    return keeps_what_is_written() or (not _hangs_up_within(LINGER_SECONDS) and _is_drained())
