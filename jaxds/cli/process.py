"""What only a whole process may do: show progress, handle signals and change global settings."""

import atexit
import gc
import itertools
import os
import signal
import socket
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from jaxds._numerics.machine import reuse_memory
from jaxds.io.scratch import TERMINATIONS, abandon_writes

INTERRUPTED = 128 + signal.SIGINT
_PATIENCE, _TICK = 0.5, 0.2  # seconds before the line first shows, and between redrawings
_ERASE = "\r\x1b[K"
_OBJECTS_BETWEEN_COLLECTIONS = 200_000
_CACHE_BYTES = 2**28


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


def tune_process() -> None:
    """Call this before NumPy and Polars are imported."""
    # Importing and tracing make many lasting objects, so collect garbage less often.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    reuse_memory()
    # Have Polars ask Linux for large pages, as NumPy does. That halves a large job's faults.
    os.environ.setdefault("POLARS_THP", "1")
    # Our products are small, and BLAS threads that wait for a busy core make them far slower.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def prepare_jax(defer: bool) -> None:
    """Have JAX, when it is imported, keep compiled programs between runs."""
    if defer:
        from jaxds._numerics.backend import defer_jax

        defer_jax()
    # An entry that cannot be read or written is compiled as usual, and that needs no warning.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ and (folder := _cache_folder()):
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(_CACHE_BYTES))
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def _cache_folder() -> Path | None:
    """The cache's folder, unless others can write to it: JAX runs the programs it finds there."""
    with suppress(OSError, RuntimeError):
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "jaxds", "xla")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        facts = folder.stat()
        if hasattr(os, "getuid") and (facts.st_uid != os.getuid() or facts.st_mode & 0o022):
            return None
        # JAX stores nothing while an entry lacks its record of last use, as those do that were
        # written without a limit or by an interrupted run. An empty record means "the oldest".
        for entry in folder.glob("*-cache"):
            entry.with_name(entry.name.removesuffix("cache") + "atime").touch()
        return folder
    return None
