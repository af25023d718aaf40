"""Which co-occurrence cells exist. This needs concrete indices, so it runs on the host.

A response is a (worker, answer), numbered worker * classes + answer. A cell is two responses of
different workers, the lower number first. With X the indicator of responses by task, the cells
are the non-zero entries of XᵀX above its diagonal blocks.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jaxds.arrays import pack, stable_order
from jaxds.data import Annotations
from jaxds.errors import TooLargeError
from jaxds.memory import gigabytes, memory_limit

# The peak of a whole fit in float64, as measured on a task with 5,000 workers, rounded up.
BYTES_PER_CELL = 256
_SLAB = 2**22  # entries of XᵀX that are computed at a time


class Cells(NamedTuple):
    """The cells that were seen, sorted by `first` and then `second`."""

    first: Any  # (cells,) int32
    second: Any  # (cells,) int32
    # A column holds one worker's cells beside one response of a partner. These number the
    # columns, on either side, with numbers below that of the cells.
    first_column: Any  # the same for the same worker in `first` and the same `second`
    second_column: Any  # the same for the same worker in `second` and the same `first`


def count_cells(
    data: Annotations, weights: np.ndarray, task_weights: np.ndarray
) -> tuple[Cells, np.ndarray]:
    """The cells and entries of Xᵀ diag(task_weights) X, where X holds the labels' weights."""
    tasks, workers, classes = data.shape
    task, response = _indices(data)
    _check_deepest_task(data, weights * task_weights[task] != 0)
    right = sparse.csr_array((weights, (task, response)), shape=(tasks, workers * classes))
    left = sparse.csr_array(right.T.multiply(task_weights))
    slabs, seen = [], 0
    for start, stop in pairwise(_slab_edges(left, right)):
        product = left[start:stop] @ right
        product.sort_indices()
        first = np.repeat(np.arange(start, stop, dtype=np.int32), np.diff(product.indptr))
        above = first // classes < product.indices // classes
        slabs.append((first[above], product.indices[above].astype(np.int32), product.data[above]))
        seen += len(slabs[-1][0])
        check_size(seen)
    first, second, values = map(np.concatenate, zip(*slabs, strict=True))
    return number_columns(first, second, classes), values


def number_columns(first: np.ndarray, second: np.ndarray, classes: int) -> Cells:
    """Complete sorted cells with the numbers of their columns."""
    order = stable_order(second)
    first_column = np.empty_like(first)
    first_column[order] = _runs(second[order], first[order] // classes)
    return Cells(first, second, first_column, _runs(first, second // classes))


def merge(a: Cells, b: Cells, classes: int) -> tuple[Cells, np.ndarray]:
    """The union of two sets of cells, and the place in it of each cell of `a` and then of `b`."""
    keys = np.concatenate([pack(a.first, a.second), pack(b.first, b.second)])
    keys, place = np.unique(keys, return_inverse=True)
    first, second = (keys >> 32).astype(np.int32), (keys & 0xFFFFFFFF).astype(np.int32)
    return number_columns(first, second, classes), place


def list_pairs(data: Annotations, cells: Cells) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Every pair of labels by two workers on one task: its two rows and its cell."""
    task, response = _indices(data)
    rows = np.lexsort((response, task)).astype(np.int32)
    later = np.cumsum(np.bincount(task))[task[rows]] - np.arange(len(rows)) - 1
    a = np.repeat(np.arange(len(rows)), later)
    b = a + 1 + np.arange(len(a)) - np.repeat(np.cumsum(later) - later, later)
    worker = np.asarray(data.worker)[rows]
    apart = worker[a] != worker[b]
    a, b = rows[a[apart]], rows[b[apart]]
    cell = np.searchsorted(pack(cells.first, cells.second), pack(response[a], response[b]))
    return a, b, cell.astype(np.int32)


def count_pairs(data: Annotations) -> int:
    """The number of pairs of labels that share a task."""
    depth = np.bincount(np.asarray(data.task))
    return int((depth * (depth - 1) // 2).sum())


def check_size(cells: int, cause: str = "the labels make") -> None:
    """Refuse a number of cells that cannot be fitted in memory."""
    limit = memory_limit()
    if cells * BYTES_PER_CELL > limit or cells >= 2**31:
        raise TooLargeError(
            f"{cause} at least {cells:,} co-occurrences, which need "
            f"{gigabytes(cells * BYTES_PER_CELL)} of memory where there are {gigabytes(limit)}. "
            "The method em (--method em) forms no pairs and can fit this."
        )


def _check_deepest_task(data: Annotations, counted: np.ndarray) -> None:
    """Each pair of workers on one task has a cell of its own, so one task can settle it."""
    task = np.asarray(data.task)
    deepest = int(np.bincount(task[counted], minlength=1).argmax())
    crowd = len(np.unique(np.asarray(data.worker)[counted & (task == deepest)]))
    cause = f"task {data.tasks[deepest]!r} has {crowd:,} workers, who make"
    check_size(crowd * (crowd - 1) // 2, cause)


def _slab_edges(left: sparse.csr_array, right: sparse.csr_array) -> list[int]:
    """Cut the rows of `left @ right` into runs of at most about `_SLAB` entries."""
    work = np.concatenate([[0], np.cumsum(np.diff(right.indptr)[left.indices])])
    entries = np.minimum(np.diff(work[left.indptr]), right.shape[1])
    cuts = np.flatnonzero(np.diff(np.cumsum(entries) // _SLAB)) + 1
    return [0, *cuts.tolist(), left.shape[0]]


def _indices(data: Annotations) -> tuple[np.ndarray, np.ndarray]:
    """Each label's task and response, in NumPy even while a caller is being traced."""
    task, worker, answer = map(np.asarray, (data.task, data.worker, data.answer))
    return task, worker * len(data.classes) + answer


def _runs(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Number the runs in which both arrays are constant."""
    changed = np.zeros(len(a), bool)
    changed[1:] = (a[1:] != a[:-1]) | (b[1:] != b[:-1])
    return np.cumsum(changed, dtype=np.int32)
