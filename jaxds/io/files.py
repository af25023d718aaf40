"""Write a set of files whole or not at all, and never over an input."""

import json
import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from jaxds.errors import InputError

Writer = Callable[[Path], object]
_staging: set[Path] = set()  # the folders of writes in progress
_moving = threading.Lock()


def check_targets(folder: Path, names: Iterable[str], inputs: Iterable[str | Path] = ()) -> None:
    """Refuse to write where it would fail or destroy an input. It is cheap: call it early too.

    A name that ends in a slash is a folder, which is replaced as a whole.
    """
    if not (existing := nearest_existing(folder)).is_dir():
        raise InputError(f"cannot write into {folder}: {existing} is not a folder")
    sources = [source for source in inputs if os.path.exists(source)]
    for name in names:
        target = folder / name
        if target.is_dir() and not name.endswith("/"):
            raise InputError(f"cannot write {target}: it is a folder")
        if target.exists() and any(
            target.samefile(source) or target.resolve() in Path(source).resolve().parents
            for source in sources
        ):
            raise InputError(f"{target} is an input and would be overwritten: choose another --out")


def nearest_existing(path: Path) -> Path:
    """The path itself, or else the deepest of its parents that exists."""
    return next(place for place in (path, *path.absolute().parents) if os.path.lexists(place))


@contextmanager
def scratch_folder(parent: Path | None) -> Iterator[Path]:
    """A new folder that is removed at the end, after an error, and by `abandon_writes`."""
    with _moving:
        folder = Path(tempfile.mkdtemp(prefix=".jaxds-", dir=parent)).absolute()
        _staging.add(folder)
    try:
        yield folder
    finally:
        with _moving:
            _remove(folder)
            _staging.discard(folder)


def write_files(
    folder: Path, writers: Mapping[str, Writer], inputs: Iterable[str | Path] = ()
) -> None:
    """Write every file beside its place, and move them in only when all are complete."""
    try:
        check_targets(folder, writers, inputs)
        folder.mkdir(parents=True, exist_ok=True)
        with scratch_folder(folder) as staging:
            for name, write in writers.items():
                write(staging / name)
            with _moving:
                for name in writers:
                    if name.endswith("/") and os.path.lexists(folder / name):
                        (folder / name).replace(staging / f"old-{name}")
                    (staging / name).replace(folder / name)
    except OSError as error:
        raise InputError(f"cannot write into {folder}: {error.strerror or error}") from error


def write_file(path: str | os.PathLike[str], write: Writer) -> None:
    """Write one file whole or not at all."""
    target = Path(path)
    write_files(target.parent, {target.name: write})


def write_json(facts: Mapping[str, Any], path: Path) -> None:
    """Write JSON for people to read."""
    path.write_text(json.dumps(facts, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def abandon_writes() -> None:
    """Remove unfinished files and let no more be moved in, for a process that is about to end."""
    _moving.acquire()
    for staging in tuple(_staging):
        _remove(staging)


def _remove(folder: Path) -> None:
    """Rename the folder first, so that a thread or worker that still runs cannot add to it."""
    with suppress(OSError):
        folder = folder.rename(f"{folder}-removed")
    shutil.rmtree(folder, ignore_errors=True)
