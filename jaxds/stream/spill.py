"""Temporary files, and Polars' partitioned sink to bring rows with equal keys together in them.

Every file gets a new name, so a job that is repeated never meets what its first attempt left.

Where the work on blocks and partitions is done.
"""

import errno
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from uuid import uuid4

import polars as pl

from jaxds._numerics.backend import on_numpy
from jaxds.errors import InputError

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
_THREADS = 2  # each holds a block or a partition, and Polars spreads its share over all cores

# The sink buffers rows for every group, so it is the size of its input that bounds its memory.
SINK_BYTES = 2**27
_REMEDIES: dict[int | None, str] = {
    errno.ENOENT: "that exists",
    errno.ENOTDIR: "that exists",
    errno.EACCES: "that may be written to",
    errno.EPERM: "that may be written to",
    errno.EROFS: "that may be written to",
}


class Runner:
    """Maps functions with an executor. On a cluster, one may run twice on the same item."""

    width = 1  # how many jobs may each hold all the moments at once
    _ahead = _THREADS  # jobs that are submitted before the oldest is awaited

    def __init__(self, executor: Executor) -> None:
        self._submit: Callable[[Callable[[], Any]], Any] = executor.submit

    def map(self, function: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
        """The outcomes in order. Items are drawn only a little ahead of them."""
        pending: deque[Any] = deque()
        for item in items:
            pending.append(self._submit(partial(_run, function, item)))
            if len(pending) > self._ahead:
                yield self._outcome(pending.popleft())
        while pending:
            yield self._outcome(pending.popleft())

    def compute(self, jobs: list[Any]) -> list[Any]:
        """The values of Dask's delayed objects."""
        import dask

        return list(dask.compute(*jobs, scheduler="threads", num_workers=_THREADS))

    def _outcome(self, future: Any) -> Any:
        return future.result()


@on_numpy()
def _run(function: Callable[[Item], Outcome], item: Item) -> Outcome:
    """Another thread or process does not inherit the caller's backend."""
    return function(item)


@contextmanager
def local() -> Iterator[Runner]:
    """Run in threads of this process."""
    executor = ThreadPoolExecutor(_THREADS)
    try:
        yield Runner(executor)
    finally:
        executor.shutdown(cancel_futures=True)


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
