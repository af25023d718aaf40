"""Every possible cell, for tables whose shape must not depend on the labels."""

from typing import Any

import numpy as np

from jaxds._numerics.arrays import add_rows, put
from jaxds._numerics.backend import Array, ArrayLike, is_traced, xp
from jaxds.errors import InputError, require_memory
from jaxds.model.params import Params
from jaxds.moments.cells import BYTES_PER_CELL, Cells, check_size, number_columns

_BYTES_PER_ANSWER = 24  # the table of possible answers and two weighted copies, in float64


def count_cells(workers: int, classes: int) -> int:
    """The number of possible cells."""
    return workers * (workers - 1) // 2 * classes**2


def all_cells(workers: int, classes: int) -> Cells:
    """The cells of all pairs of workers and of answers."""
    check_size(count_cells(workers, classes))
    owner = np.arange(workers * classes) // classes
    first, second = (x.astype(np.int32) for x in np.nonzero(owner[:, None] < owner))
    return number_columns(first, second, classes)


def in_all_cells(cells: Cells, counts: Array, workers: int, classes: int) -> Array:
    """The counts of some cells, which may be traced, in the order of `all_cells`."""
    if len(cells.first) == count_cells(workers, classes):
        return counts
    least = (np.arange(workers * classes) // classes + 1) * classes  # each response's first partner
    widths = workers * classes - least
    place = xp.asarray(np.cumsum(widths) - widths - least)[cells.first] + cells.second
    return add_rows(xp.zeros(count_cells(workers, classes), counts.dtype), place, counts)


def table_index(cells: Cells, classes: int) -> tuple[Any, Any, Any, Any]:
    """Each cell's place in an array of (worker, partner, answer, partner's answer)."""
    (a, i), (b, j) = divmod(cells.first, classes), divmod(cells.second, classes)
    return a, b, i, j


def implied_votes(pairs: Array, partners: ArrayLike) -> Params:
    """The tallies against plain vote shares, if every label has so many others on its task.

    `pairs` is symmetric, with zeros for a worker with itself. Plain shares, unlike squared ones,
    follow from the pairs.
    """
    others = pairs.sum(axis=1)
    own = others.sum(axis=2, keepdims=True) * xp.eye(pairs.shape[2], dtype=pairs.dtype) / partners
    agreed = (others + own) / (partners + 1)
    return Params(agreed, agreed.sum(axis=(0, 1)) / (partners + 1))


def symmetric(index: tuple[Array, ...], counts: Array, workers: int, classes: int) -> Array:
    """The cells' counts in one array, with each pair of workers in both orders."""
    upper = put(xp.zeros((workers, workers, classes, classes), counts.dtype), index, counts)
    return upper + upper.transpose(1, 0, 3, 2)


def check_dense(tables: Any, balanced: Any) -> None:
    """Refuse arrays that are no tables of counts."""
    shape = np.shape(tables)
    if (
        len(shape) != 4
        or shape[::2] != shape[1::2]
        or (balanced is not None and np.shape(balanced) != shape)
    ):
        raise InputError(
            f"all tables need one shape, (workers, workers, classes, classes); found {shape}"
        )
    if not is_traced(tables) and not np.all(np.isfinite(tables) & (np.asarray(tables) >= 0)):
        raise InputError("counts must be finite and not negative; a pair that never met has zeros")


def check_dense_count(tasks: int, workers: int, classes: int) -> None:
    """Refuse to count traced indices if their tables cannot be fitted in memory."""
    needed = _BYTES_PER_ANSWER * tasks * workers * classes
    needed += BYTES_PER_CELL * count_cells(workers, classes)
    sizes = f"{tasks:,} tasks, {workers:,} workers and {classes:,} classes"
    remedy = "Count outside jit, which keeps only the cells that were seen."
    require_memory(needed, f"with traced indices, dense tables for {sizes}", remedy)
