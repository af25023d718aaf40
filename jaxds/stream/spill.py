"""Temporary files, and Polars' partitioned sink to bring rows with equal keys together in them.

Every file gets a new name, so a job that is repeated never meets what its first attempt left.
"""

import errno
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import polars as pl

from jaxds.errors import InputError
from jaxds.stream.runner import Runner

# The sink buffers rows for every group, so it is the size of its input that bounds its memory.
SINK_BYTES = 2**27
_REMEDIES: dict[int | None, str] = {
    errno.ENOENT: "that exists",
    errno.ENOTDIR: "that exists",
    errno.EACCES: "that may be written to",
    errno.EPERM: "that may be written to",
    errno.EROFS: "that may be written to",
}


class Piece(NamedTuple):
    """A temporary table, and the rows that are to be made of it."""

    path: Path
    rows: pl.LazyFrame


def regroup(pieces: Sequence[Piece], key: pl.Expr, runner: Runner) -> list[list[Path]]:
    """The files of each key, in the order of the keys and of the rows. The pieces are deleted."""
    groups, runs = defaultdict(list), list(_runs(pieces))
    for run, files in zip(runs, runner.map(partial(_sink, key), runs), strict=True):
        for number, file in files:
            groups[number].append(file)
        discard(piece.path for piece in run)
    return [groups[number] for number in sorted(groups)]


def scan(path: Path) -> pl.LazyFrame:
    """The rows of a temporary table."""
    return pl.scan_ipc(path, glob=False)


def gather(group: Sequence[Path]) -> pl.DataFrame:
    """The rows of one group of `regroup`."""
    return pl.concat(map(scan, group), how="diagonal").collect().rechunk()


def store(rows: pl.DataFrame, folder: Path) -> Path:
    """Write a temporary table."""
    with spilling(folder.parent), (path := _new_file(folder)).open("wb") as file:
        rows.write_ipc(file, compat_level=pl.CompatLevel.oldest())  # whose text is the smaller
    return path


def keep(content: bytes | memoryview, folder: Path) -> Path:
    """Write a temporary file."""
    with spilling(folder.parent):
        (path := _new_file(folder)).write_bytes(content)
    return path


def _new_file(folder: Path) -> Path:
    """An empty file that all may read who may read the folder, whatever this user's umask."""
    (path := folder / uuid4().hex).touch()
    with suppress(OSError):  # not every share has modes
        path.chmod(0o600 | folder.stat().st_mode & 0o044)
    return path


def discard(paths: Iterable[Path]) -> None:
    """Free the disk early. What cannot be deleted yet goes with its folder."""
    for path in paths:
        with suppress(OSError):
            path.unlink()


@contextmanager
def spilling(parent: Path) -> Iterator[None]:
    """Turn a failure to write, such as a full disk, into advice."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot write temporary files into {parent}: {error.strerror or error}. Choose a "
            f"folder {_REMEDIES.get(error.errno, 'with room')} with --spill DIR (spill= in Python)."
        ) from None


def _runs(pieces: Sequence[Piece]) -> Iterator[Sequence[Piece]]:
    start = size = 0
    for end, piece in enumerate(pieces, 1):
        size += piece.path.stat().st_size
        if size >= SINK_BYTES or end == len(pieces):
            yield pieces[start:end]
            start, size = end, 0


def _sink(key: pl.Expr, run: Sequence[Piece]) -> list[tuple[int, Path]]:
    folder, files = run[0].path.parent, []

    def name(asked: Any) -> str:
        path = _new_file(folder)
        files.append((asked.partition_keys.item(), asked.index_in_partition, path))
        return path.name

    target = pl.PartitionBy(folder, file_path_provider=name, key={"key": key}, include_key=False)
    with spilling(folder.parent):
        rows = pl.concat([piece.rows for piece in run], how="diagonal")
        rows.sink_ipc(target, compat_level=pl.CompatLevel.oldest())
    return [(number, path) for number, _, path in sorted(files)]
