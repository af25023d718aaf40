"""Write a set of files whole or not at all, and never over an input."""

import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

from jaxds.errors import InputError
from jaxds.io.scratch import MOVING, scratch_folder

Writer = Callable[[Path], object]


class _Batch(NamedTuple):
    """Complete files that wait to be moved in."""

    folders: ExitStack  # removes the scratch folders that they lie in
    staged: dict[Path, Path]  # the file for each target
    afterwards: list[Callable[[], object]]


_batch: ContextVar[_Batch | None] = ContextVar("batch", default=None)


def check_targets(folder: Path, names: Iterable[str], inputs: Iterable[str | Path] = ()) -> None:
    """Refuse to write where it would fail or destroy an input. It is cheap: call it early too.

    A name that ends in a slash is a folder, which is replaced as a whole.
    """
    with _writing(folder):
        if not (existing := nearest_existing(folder)).is_dir():
            raise InputError(f"cannot write into {folder}: {existing} is not a folder")
        with scratch_folder(existing):  # only a trial tells on every system
            pass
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


def write_files(
    folder: Path,
    writers: Mapping[str, Writer],
    inputs: Iterable[str | Path] = (),
    mapper: Callable[..., Iterable[object]] = map,
) -> None:
    """Write every file beside its place, and move them in only when all are complete.

    Only then is a missing folder made. Ctrl-C waits for threads, so only short writes should take
    `map_in_threads` as their `mapper`.
    """
    with _writing(folder), all_or_none() as batch:
        check_targets(folder, writers, inputs)
        staging = batch.folders.enter_context(scratch_folder(nearest_existing(folder)))
        list(mapper(lambda name: writers[name](staging / name), list(writers)))
        batch.staged.update({folder / name: staging / name for name in writers})


@contextmanager
def all_or_none() -> Iterator[_Batch]:
    """Let the files of every `write_files` in the block take their places together, at its end."""
    if (outer := _batch.get()) is not None:
        yield outer
        return
    with ExitStack() as folders:
        folders.callback(_batch.reset, _batch.set(batch := _Batch(folders, {}, [])))
        yield batch
        with MOVING:
            _move_in(batch.staged)
    for action in batch.afterwards:
        action()


def once_in_place(action: Callable[[], object]) -> None:
    """Act when the files written so far have taken their places, and never if they do not."""
    with all_or_none() as batch:
        batch.afterwards.append(action)


def write_file(path: str | os.PathLike[str], write: Writer) -> None:
    """Write one file whole or not at all."""
    target = Path(path)
    write_files(target.parent, {target.name: write})


def write_json(facts: Mapping[str, Any], path: Path) -> None:
    """Write JSON for people to read."""
    path.write_text(json.dumps(facts, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write into {folder}: {error.strerror or error}") from error


def _move_in(staged: Mapping[Path, Path]) -> None:
    """Put the old files aside and the new ones in their places, or else undo every move."""
    in_one_step = len(staged) == 1 and not any(path.is_dir() for path in staged.values())
    old = [] if in_one_step else [target for target in staged if os.path.lexists(target)]
    # They stay out of the scratch folders, which are removed even if an old file cannot return.
    aside = {target: target.with_name(f".jaxds-{uuid4().hex[:8]}-{target.name}") for target in old}
    moves = [(target, target, place) for target, place in aside.items()]
    moves += [(target, path, target) for target, path in staged.items()]
    missing = {folder for target in staged for folder in target.parents if not folder.exists()}
    try:
        for target, source, place in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            source.replace(place)
    except BaseException as error:
        for _, source, place in reversed(moves):
            if not os.path.lexists(source):
                with suppress(OSError):
                    place.replace(source)
        for folder in sorted(missing, reverse=True):
            with suppress(OSError):
                folder.rmdir()
        if not isinstance(error, OSError):
            raise
        left = ", ".join(str(place) for place in aside.values() if os.path.lexists(place))
        state = f"Old files are kept as {left}" if left else "No file was changed"
        raise InputError(
            f"cannot replace {target}: {error.strerror or error}. If it is open in a program, "
            f"close it and run again. {state}."
        ) from error
    for place in aside.values():
        with suppress(OSError):
            (shutil.rmtree if place.is_dir() and not place.is_symlink() else os.unlink)(place)
