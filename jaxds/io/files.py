"""Write a set of files whole or not at all, and never over an input."""

import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from jaxds.errors import InputError

Writer = Callable[[Path], object]
_staging: set[str] = set()  # the folders of writes in progress
_moving = threading.Lock()


def check_targets(folder: Path, names: Iterable[str], inputs: Iterable[str | Path] = ()) -> None:
    """Refuse to write where it would fail or destroy an input. It is cheap: call it early too."""
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not existing.is_dir():
        raise InputError(f"cannot write into {folder}: {existing} is not a folder")
    sources = [source for source in inputs if os.path.exists(source)]
    for target in (folder / name for name in names):
        if target.is_dir():
            raise InputError(f"cannot write {target}: it is a folder")
        if target.exists() and any(target.samefile(source) for source in sources):
            raise InputError(f"{target} is an input and would be overwritten: choose another --out")


def write_files(
    folder: Path, writers: Mapping[str, Writer], inputs: Iterable[str | Path] = ()
) -> None:
    """Write every file beside its place, and move them in only when all are complete."""
    try:
        check_targets(folder, writers, inputs)
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".jaxds-", dir=folder) as staging:
            _staging.add(staging)
            for name, write in writers.items():
                write(Path(staging, name))
            with _moving:
                for name in writers:
                    Path(staging, name).replace(folder / name)
        _staging.discard(staging)
    except OSError as error:
        raise InputError(f"cannot write into {folder}: {error.strerror or error}") from error


def write_file(path: str | os.PathLike[str], write: Writer) -> None:
    """Write one file whole or not at all."""
    target = Path(path)
    write_files(target.parent, {target.name: write})


def abandon_writes() -> None:
    """Remove unfinished files and let no more be moved in, for a process that is about to end."""
    _moving.acquire()
    for staging in tuple(_staging):
        shutil.rmtree(staging, ignore_errors=True)
