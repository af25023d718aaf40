"""Move finished files from a scratch folder to their places, so that every step can be undone.

The new files wait in the scratch folder's `new`, and the files that they replace go to its `old`.
A journal lists the moves while they are under way. If the process is killed, the next one that
finds the journal undoes them.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from jaxds.errors import InputError

NEW, _OLD, _JOURNAL = "new", "old", "moves.json"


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
                _move(target, scratch / _OLD / name)
            _move(scratch / NEW / name, target)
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
                _move(target, new)
            if os.path.lexists(old) and not os.path.lexists(target):
                _move(old, target)
        except OSError:
            restored = False
    for name in journal["folders"]:
        with suppress(OSError):  # it is not empty
            (scratch.parent / name).rmdir()
    return restored


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)
