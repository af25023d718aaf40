"""Temporary folders that are removed however the work ends: by an error, or by a signal."""

import os
import shutil
import signal
import stat
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# What `kill`, a job scheduler and a closed terminal send. Windows has only the first.
TERMINATIONS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
MOVING = threading.Lock()  # held during what a signal must not cut in two
_folders: set[Path] = set()


@contextmanager
def scratch_folder(parent: Path, shared: bool = False) -> Iterator[Path]:
    """A new hidden folder. It is private, or if `shared` open to whoever may use its parent."""
    with _cleaning_up_on_signals():
        with MOVING:
            folder = Path(tempfile.mkdtemp(prefix=".jaxds-", dir=parent)).absolute()
            _folders.add(folder)
        try:
            if shared:
                _share(folder)
            yield folder
        finally:
            with MOVING:
                _remove(folder)
                _folders.discard(folder)


def abandon_writes() -> None:
    """Remove unfinished files and let no more be moved in, for a process that is about to end."""
    MOVING.acquire()
    for folder in tuple(_folders):
        _remove(folder)


def _share(folder: Path) -> None:
    """Take the parent's group and permissions, and hand the group on to new files."""
    parent = folder.parent.stat()
    with suppress(OSError, AttributeError):  # not every system or share has owners and modes
        os.chown(folder, -1, parent.st_gid)
    with suppress(OSError):
        folder.chmod(stat.S_IMODE(parent.st_mode) | stat.S_IRWXU | stat.S_ISGID)


def _remove(folder: Path) -> None:
    """Rename the folder first, so that a thread or worker that still runs cannot add to it."""
    with suppress(OSError):
        folder = folder.rename(f"{folder}-removed")
    shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _cleaning_up_on_signals() -> Iterator[None]:
    """Step in only where a signal would kill the process: a program's own handlers stay."""
    in_main = threading.current_thread() is threading.main_thread()
    fatal = [x for x in TERMINATIONS if in_main and signal.getsignal(x) is signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, _terminate)
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)


def _terminate(number: int, _: object) -> None:
    """Clean up in another thread, as the interrupted one may hold the lock, and die as told."""

    def end() -> None:
        abandon_writes()
        os.kill(os.getpid(), number)
        os._exit(128 + number)  # a container's first process outlives its own signal

    signal.signal(number, signal.SIG_DFL)
    threading.Thread(target=end).start()
