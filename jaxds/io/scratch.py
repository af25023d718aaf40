"""Temporary folders that are removed however the work ends, and safe moves out of them.

After an error or a signal, the process removes its own folders. If it is killed, the system
releases the lock that it held in each, and the next process to work there removes them.

New files wait in a folder's `new`, and the files that they replace go to its `old`. A journal lists
the moves while they are under way, and any that it still lists are undone before the removal.
"""

import hashlib
import json
import os
import shutil
import signal
import stat
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from jaxds.errors import InputError

# What `kill`, a job scheduler and a closed terminal send. Windows has only the first.
TERMINATIONS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
MOVING = threading.Lock()  # held during what a signal must not cut in two
_PREFIX, _REMOVED, _LOCK, _STARTED = ".jaxds-", "-removed", "lock", "started"
_locks: dict[Path, Any] = {}  # of the folders that are in use
NEW, _OLD, _JOURNAL = "new", "old", "moves.json"


@contextmanager
def scratch_folder(parent: Path, shared: bool = False) -> Iterator[Path]:
    """A new hidden folder. It is private, or if `shared` open to whoever may use its parent."""
    with ExitStack() as handlers:
        # Step in only where a signal would kill the process: a program's own handlers stay.
        in_main = threading.current_thread() is threading.main_thread()
        for number in TERMINATIONS:
            if in_main and signal.getsignal(number) is signal.SIG_DFL:
                handlers.callback(signal.signal, number, signal.signal(number, _terminate))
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


def _terminate(number: int, _: object) -> None:
    """Clean up in another thread, as the interrupted one may hold the lock, and die as told."""

    def end() -> None:
        abandon_writes()
        os.kill(os.getpid(), number)
        os._exit(128 + number)  # a container's first process outlives its own signal

    signal.signal(number, signal.SIG_DFL)
    threading.Thread(target=end).start()


def digest(path: Path) -> str | None:
    """The SHA-256 of a file, or of a folder's names and files. None if it cannot be read."""
    with suppress(OSError):
        if path.is_dir():
            parts = {part.name: digest(part) for part in sorted(path.iterdir())}
            return hashlib.sha256(json.dumps(parts).encode()).hexdigest()
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return None


def copy_permissions(old: Path, new: Path) -> None:
    """Give a file the owner, group and mode of the one that it replaces, as far as is allowed."""
    if not old.exists() or old.is_dir() != new.is_dir():
        return
    for owner in ((-1, old.stat().st_gid), (old.stat().st_uid, -1)):
        with suppress(OSError, AttributeError):  # not every system or share has owners and modes
            os.chown(new, *owner)
    with suppress(OSError):
        shutil.copymode(old, new)


def move_in(scratch: Path, digests: Mapping[str, str | None]) -> None:
    """Move all these files of `new` to the same paths beside the scratch folder, or none."""
    root = scratch.parent
    folders = {x for name in digests for x in Path(name).parents if not (root / x).exists()}
    journal = {"files": digests, "folders": sorted(map(str, folders), reverse=True)}
    (scratch / _JOURNAL).write_text(json.dumps(journal))
    try:
        for name in digests:
            copy_permissions(target := root / name, scratch / NEW / name)
            if os.path.lexists(target):
                move(target, scratch / _OLD / name)
            move(scratch / NEW / name, target)
    except OSError as error:
        state = "No file was changed" if undo(scratch) else f"Old files are in {scratch / _OLD}"
        raise InputError(
            f"cannot replace {target}: {error.strerror or error}. If it is open in a program, "
            f"close it and run again. {state}."
        ) from error
    (scratch / _JOURNAL).unlink()


def undo(scratch: Path) -> bool:
    """Undo any unfinished moves, and tell whether the scratch folder may now be removed.

    A file that somebody has changed since it was moved in stays in its place.
    """
    try:
        journal = json.loads((scratch / _JOURNAL).read_text())
    except (FileNotFoundError, ValueError):  # the moves have all been made, or have not begun
        return True
    restored = True
    for name, written in journal["files"].items():
        target, new, old = scratch.parent / name, scratch / NEW / name, scratch / _OLD / name
        try:
            if not new.exists() and digest(target) == written:
                move(target, new)
            if os.path.lexists(old) and not os.path.lexists(target):
                move(old, target)
        except OSError:
            restored = False
    for name in journal["folders"]:
        with suppress(OSError):  # it is not empty
            (scratch.parent / name).rmdir()
    return restored


def move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)
