"""Regroup rows through files, so that equal keys meet and no step holds more than a part.

A key is one of `BUCKETS`. Each step writes its rows as one Arrow file in the order of their keys.
Once all are written the sizes are known, and runs of keys are chosen that each fill one group.
"""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

import numpy as np
import polars as pl

from jaxds.errors import InputError

BUCKETS = 2**12
_BATCH_ROWS = 2**13  # the least that is decoded to read a slice


class Piece(NamedTuple):
    """A file of rows in the order of their keys."""

    path: Path
    sizes: np.ndarray  # (BUCKETS,) the rows with each key


class Group(NamedTuple):
    """All rows with a run of keys."""

    slices: list[tuple[Path, int, int]]  # each piece's file, first row and number of rows

    def read(self) -> pl.DataFrame:
        """The rows piece by piece. Those with one key keep their order."""
        scans = [pl.scan_ipc(path, glob=False).slice(*rows) for path, *rows in self.slices]
        return pl.concat(scans, how="diagonal").collect().rechunk()


def spill(rows: pl.DataFrame, keys: np.ndarray, folder: Path) -> Piece:
    """Write rows with one key each."""
    order = np.argsort(keys.astype(np.uint16), kind="stable")
    sizes = np.bincount(keys, minlength=BUCKETS).astype(np.int32)
    return Piece(store(rows.rechunk()[order], folder), sizes)


def regroup(pieces: Sequence[Piece], size: int) -> list[Group]:
    """Groups of about equally many rows, and about `size` at most, in the order of the keys."""
    ends = np.cumsum(sum(piece.sizes.astype(np.int64) for piece in pieces))
    marks = np.linspace(0, ends[-1], -(-ends[-1] // size) + 1)[1:]
    edges = np.unique([0, *np.searchsorted(ends, marks) + 1])
    groups = [Group([]) for _ in edges[1:]]
    for piece in pieces:
        starts = np.append(0, np.cumsum(piece.sizes))[edges].tolist()
        for group, (start, stop) in zip(groups, pairwise(starts), strict=True):
            if stop > start:
                group.slices.append((piece.path, start, stop - start))
    return groups


def store(rows: pl.DataFrame, folder: Path) -> Path:
    """Write a temporary table."""
    content = io.BytesIO()
    # The older layout of text gives each batch its own bytes, and is the smaller one.
    rows.write_ipc(content, record_batch_size=_BATCH_ROWS, compat_level=pl.CompatLevel.oldest())
    return keep(content.getbuffer(), folder)


def keep(content: bytes | memoryview, folder: Path) -> Path:
    """Write a file under a new name, so that a repeated job never finds a half-written one."""
    path = folder / uuid4().hex
    with spilling(folder.parent):
        path.write_bytes(content)
    return path


@contextmanager
def spilling(parent: Path) -> Iterator[None]:
    """Turn a failure to write, such as a full disk, into advice."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot write temporary files into {parent}: {error.strerror or error}. Choose a "
            "folder with room with --spill DIR (spill= in Python)."
        ) from None
