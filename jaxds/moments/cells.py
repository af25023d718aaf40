"""Which co-occurrence cells exist. This needs concrete indices, so it runs in NumPy.

A response is a (worker, answer), numbered worker * classes + answer. A cell is two responses of
different workers, the lower number first. With X the indicator of responses by task, the cells
are the non-zero entries of XᵀX above its diagonal blocks.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jaxds._numerics.arrays import add_rows, by_rows, look_up, pack, put, stable_order
from jaxds._numerics.backend import Array, ArrayLike, is_traced, xp
from jaxds._numerics.machine import side_by_side
from jaxds.data import Annotations, responses
from jaxds.errors import InputError, require_memory
from jaxds.model.params import Params

# The peak of a whole fit in float64, as measured on a task with 5,000 workers, rounded up.
BYTES_PER_CELL = 256
_BYTES_PER_ENTRY = 64  # of a whole table: a step holds about eight float64 copies
_MOST_CELLS = 2**31 - 1  # they are numbered in 32 bits
_BYTES_PER_ANSWER = 24  # the table of possible answers and two weighted copies, in float64


class Cells(NamedTuple):
    """The cells that were seen, sorted by `first` and then `second`."""

    first: Any  # (cells,) int32
    second: Any  # (cells,) int32
    # A column holds one worker's cells beside one response of a partner. These number the
    # columns, on either side, with numbers below that of the cells.
    first_column: Any  # the same for the same worker in `first` and the same `second`
    second_column: Any  # the same for the same worker in `second` and the same `first`


def cells_of(counts: sparse.csr_array, classes: int) -> Cells:
    """The cells of a matrix of responses by responses, in the order of its `data`."""
    check_size(counts.nnz)
    counts.sum_duplicates()
    first = np.repeat(np.arange(counts.shape[0], dtype=np.int32), np.diff(counts.indptr))
    return number_columns(first, counts.indices.astype(np.int32, copy=False), classes)


def upper_cells(cells: Cells, counts: Any, responses: int) -> sparse.csr_array:
    """The matrix that `cells_of` takes, which has nothing below the diagonal."""
    starts = np.searchsorted(cells.first, np.arange(responses + 1, dtype=cells.first.dtype))
    return sparse.csr_array((counts, cells.second, starts.astype(np.int32)), (responses, responses))


def number_columns(first: np.ndarray, second: np.ndarray, classes: int) -> Cells:
    """Complete sorted cells with the numbers of their columns."""
    columns = side_by_side(
        lambda: _first_columns(first, second, classes), lambda: runs(first, second // classes)
    )
    return Cells(first, second, *columns)


def _first_columns(first: np.ndarray, second: np.ndarray, classes: int) -> np.ndarray:
    workers = int(second.max(initial=0)) // classes + 1
    if workers * workers * classes <= min(2 * len(first), 2**30):  # a table is faster than a sort
        column = by_rows(lambda a, b: a // classes * (workers * classes) + b, first, second)
        seen = np.zeros(workers**2 * classes, bool)
        seen[column] = True
        return look_up(np.cumsum(seen, dtype=np.int32) - 1, column)
    order, numbers = stable_order(second), np.empty_like(first)
    numbers[order] = runs(second[order], first[order] // classes)
    return numbers


def merge(a: Cells, b: Cells, classes: int) -> tuple[Cells, np.ndarray]:
    """The union of two sets of cells, and the place in it of each cell of `a` and then of `b`."""
    keys = np.concatenate([pack(a.first, a.second), pack(b.first, b.second)])
    keys, place = np.unique(keys, return_inverse=True)
    first, second = (keys >> 32).astype(np.int32), (keys & 0xFFFFFFFF).astype(np.int32)
    return number_columns(first, second, classes), place


def list_pairs(data: Annotations, cells: Cells) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Every pair of labels by two workers on one task: its two rows and its cell."""
    data = replace(data, share=None).in_numpy()  # the shares may be traced
    task, response = data.task, responses(data)
    rows = np.lexsort((response, task)).astype(np.int32)
    later = np.cumsum(np.bincount(task))[task[rows]] - np.arange(len(rows)) - 1
    a = np.repeat(np.arange(len(rows)), later)
    b = a + 1 + np.arange(len(a)) - np.repeat(np.cumsum(later) - later, later)
    worker = data.worker[rows]
    apart = worker[a] != worker[b]
    a, b = rows[a[apart]], rows[b[apart]]
    cell = np.searchsorted(pack(cells.first, cells.second), pack(response[a], response[b]))
    return a, b, cell.astype(np.int32)


def count_pairs(data: Annotations) -> int:
    """The number of pairs of labels that share a task."""
    return int(data.depth @ (data.depth - 1) // 2)


def check_size(cells: int, *, traced: bool = False) -> None:
    """Refuse a number of cells that cannot be fitted in memory."""
    _require(cells, "with traced weights " * traced + "the labels make")


def check_tables(pairs: int, classes: int) -> None:
    """Refuse a number of whole K×K tables that cannot be fitted in memory."""
    needed = pairs * classes**2 * _BYTES_PER_ENTRY
    require_memory(
        needed,
        f"the tables of {pairs:,} pairs of workers, with {classes:,} classes,",
        "The method spa-kl (--method spa-kl) keeps only the cells that were seen.",
    )


def check_deepest_task(data: Annotations, matrix: sparse.csr_array) -> None:
    """Refuse before counting if the workers of one task alone make too many cells."""
    if matrix.nnz:
        deepest = int(np.diff(matrix.indptr).argmax())
        given = matrix.indices[matrix.indptr[deepest] : matrix.indptr[deepest + 1]]
        workers = len(np.unique(given // len(data.classes)))
        cells = workers * (workers - 1) // 2
        _require(cells, f"task {data.tasks[deepest]!r} has {workers:,} workers, who make")


def _require(cells: int, cause: str) -> None:
    cause += f" at least {cells:,} co-occurrences, which"
    remedy = "The method em (--method em) forms no pairs and can fit this."
    require_memory(cells * BYTES_PER_CELL, cause, remedy, _MOST_CELLS * BYTES_PER_CELL)


def runs(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Number the runs in which both arrays are constant."""
    changed = np.zeros(len(a), bool)
    changed[1:] = (a[1:] != a[:-1]) | (b[1:] != b[:-1])
    return np.cumsum(changed, dtype=np.int32)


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
    with_itself = others.sum(axis=2, keepdims=True) * xp.eye(pairs.shape[2], dtype=pairs.dtype)
    agreed = (others + with_itself / partners) / (partners + 1)
    return Params(agreed, agreed.sum(axis=(0, 1)) / (partners + 1))


def symmetric(index: tuple[Array, ...], counts: Array, workers: int, classes: int) -> Array:
    """The cells' counts in one array, with each pair of workers in both orders."""
    upper = put(xp.zeros((workers, workers, classes, classes), counts.dtype), index, counts)
    return upper + upper.transpose(1, 0, 3, 2)


def check_dense(tables: Any, balanced: Any) -> None:
    """Refuse arrays that are no tables of counts."""
    shape = np.shape(tables)
    differs = balanced is not None and np.shape(balanced) != shape
    if len(shape) != 4 or shape[::2] != shape[1::2] or differs:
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
