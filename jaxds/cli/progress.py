"""Show on a terminal that long work is under way, and end at once on a signal."""

import itertools
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from jaxds.io.scratch import TERMINATIONS, abandon_writes

INTERRUPTED = 128 + signal.SIGINT
_PATIENCE, _TICK = 0.5, 0.2  # seconds before the line first shows, and between redrawings
_ERASE = "\r\x1b[K"


@contextmanager
def working(activity: str) -> Iterator[None]:
    """Keep one line with the activity and its seconds on standard error, and then erase it.

    A compiled fit reports nothing until it ends, so there is no fraction to show.
    """
    if not _on_terminal():
        yield
        return
    done = threading.Event()
    drawer = threading.Thread(target=_draw, args=(activity, done), daemon=True)
    drawer.start()
    try:
        yield
    finally:
        done.set()
        drawer.join()


def exit_on_interrupt() -> None:
    """Make Ctrl-C, SIGTERM and SIGHUP end this process quietly, and leave no unfinished file.

    A KeyboardInterrupt would wait for compiled code to return, and prints a traceback if it lands
    in an import or a destructor. So a thread hears of the signal through Python's wake-up socket.
    """
    # A background job ignores the first, and `nohup` the last.
    numbers = [x for x in (signal.SIGINT, *TERMINATIONS) if signal.getsignal(x) != signal.SIG_IGN]
    if threading.current_thread() is not threading.main_thread():
        return
    receiver, sender = socket.socketpair()
    sender.setblocking(False)

    def wait() -> None:
        with receiver, sender:
            while (number := receiver.recv(1)[0]) not in numbers:
                pass
            abandon_writes()
            with suppress(OSError):  # the terminal may be gone
                if _on_terminal():
                    os.write(sys.stderr.fileno(), _ERASE.encode())
            os._exit(128 + number)

    signal.set_wakeup_fd(sender.fileno())
    for number in numbers:
        signal.signal(number, lambda *_: None)
    threading.Thread(target=wait, daemon=True).start()


def _on_terminal() -> bool:
    return sys.stderr.isatty() and os.environ.get("TERM") != "dumb"


def _draw(activity: str, done: threading.Event) -> None:
    began = time.monotonic()
    if done.wait(_PATIENCE):
        return
    for mark in itertools.cycle("|/-\\"):
        sys.stderr.write(f"{_ERASE}{mark} {activity}, {time.monotonic() - began:.0f} s")
        sys.stderr.flush()
        if done.wait(_TICK):
            break
    sys.stderr.write(_ERASE)
    sys.stderr.flush()
