"""Temporary folders that are removed however the work ends.

After an error or a signal, the process removes its own. If it is killed, the system releases the
lock that it held in each, and the next process to work there removes them.
"""

import os
import shutil
import signal
import stat
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from jaxds.io.moves import undo

# What `kill`, a job scheduler and a closed terminal send. Windows has only the first.
TERMINATIONS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
MOVING = threading.Lock()  # held during what a signal must not cut in two
_PREFIX, _REMOVED, _LOCK, _STARTED = ".jaxds-", "-removed", "lock", "started"
_locks: dict[Path, Any] = {}  # of the folders that are in use


@contextmanager
def scratch_folder(parent: Path, shared: bool = False) -> Iterator[Path]:
    """A new hidden folder. It is private, or if `shared` open to whoever may use its parent."""
    with _cleaning_up_on_signals():
        with MOVING:
            folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent)).absolute()
            _locks[folder] = _lock_of(folder)
        try:
            with MOVING:
                _locks[folder].acquire()
                (folder / _STARTED).touch()  # from now on, a free lock means a dead process
                _remove_abandoned(folder)
            if shared:
                _share(folder)
            yield folder
        finally:
            with MOVING:
                _remove(folder, _locks.pop(folder))


def abandon_writes() -> None:
    """Remove unfinished files and let no more be moved in, for a process that is about to end."""
    MOVING.acquire()
    for folder, lock in tuple(_locks.items()):
        _remove(folder, lock)


def _lock_of(folder: Path) -> Any:
    from filelock import FileLock  # slow to import, and `--help` does not need it

    return FileLock(folder / _LOCK, timeout=0, thread_local=False)


def _remove_abandoned(new: Path) -> None:
    """Clean up after this user's killed runs, beside a new scratch folder and above it."""
    for place in new.resolve().parents:
        for folder in place.glob(f"{_PREFIX}*"):
            with suppress(OSError):  # which includes a lock that is held
                if folder.lstat().st_uid != new.stat().st_uid or folder.is_symlink():
                    continue
                if folder.name.endswith(_REMOVED):
                    shutil.rmtree(folder)
                elif folder.name not in (x.name for x in _locks) and (folder / _STARTED).exists():
                    (lock := _lock_of(folder)).acquire()
                    _remove(folder, lock)


def _share(folder: Path) -> None:
    """Take the parent's group and permissions, and hand the group on to new files."""
    parent = folder.parent.stat()
    with suppress(OSError, AttributeError):  # not every system or share has owners and modes
        os.chown(folder, -1, parent.st_gid)
    with suppress(OSError):
        folder.chmod(stat.S_IMODE(parent.st_mode) | stat.S_IRWXU | stat.S_ISGID)


def _remove(folder: Path, lock: Any) -> None:
    """Remove a scratch folder, unless it holds old files that cannot return to their places."""
    try:
        restored = undo(folder)
    finally:
        lock.release()
    if restored:
        with suppress(OSError):  # so that a thread or worker that still runs cannot add to it
            folder = folder.rename(f"{folder}{_REMOVED}")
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
