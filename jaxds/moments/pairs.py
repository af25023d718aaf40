"""Count the pairs of answers that share a task, in NumPy and float64.

With X the matrix of tasks by responses, the counts are the entries of XᵀX above its diagonal
blocks. Each sum is a complex number: the real part is `Moments.counts` and the imaginary part
`Moments.balanced`, so that one pass computes both.
"""

from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import Any

import numpy as np
from scipy import sparse

from jaxds._numerics.arrays import by_rows, look_up
from jaxds.data import Annotations
from jaxds.model.blocks import map_blocks
from jaxds.model.likelihood import response_matrix
from jaxds.moments.cells import check_deepest_task, check_size, count_pairs

# Two responses, the lower first, and their count. A cell may come more than once.
Batch = tuple[np.ndarray, np.ndarray, np.ndarray]

_TABLE = 2**24  # possible cells up to which each gets a place of its own, of 16 bytes
_SHALLOW = 12  # pairs a label up to which listing them is faster than a product
_FULL = 0.02  # the share of X's entries from which a dense product beats a sparse one
_SLAB = 2**20  # labels, or entries of a product, that are handled at a time


def balance(depth: Any, xp: Any = np) -> Any:
    """1 / (depth - 1), so that a label counts once in all its pairs together.

    Weights can make the depth fall below 2. There its Taylor polynomial takes over, which is
    finite and joins smoothly enough for second derivatives.
    """
    short = 2 - depth
    return xp.where(depth < 2, 1 + short + short**2, 1 / (xp.where(depth < 2, 2, depth) - 1))


def pair_batches(
    data: Annotations, weights: Any = None, task_weights: Any = None
) -> Iterator[Batch]:
    """The pairs of some labels. Other threads list those of the next blocks meanwhile."""
    if count_pairs(data) > _SHALLOW * len(data):  # a product adds up many pairs into each cell
        return _batches(data, weights, task_weights)
    blocks = map_blocks(lambda *block: list(_batches(*block)), data, weights, task_weights)
    return chain.from_iterable(blocks)


def _batches(data: Annotations, weights: Any, task_weights: Any) -> Iterator[Batch]:
    """By whichever way is fastest for these labels."""
    weight = data.share if weights is None else weights * (1 if data.share is None else data.share)
    matrix = response_matrix(data, weight)
    scale = 1 + 1j * balance(matrix @ np.ones(matrix.shape[1]))
    if task_weights is not None:
        scale *= task_weights
        matrix.data[np.repeat(scale == 0, np.diff(matrix.indptr))] = 0
    matrix.eliminate_zeros()
    check_deepest_task(data, matrix)
    depth, size = np.diff(matrix.indptr).astype(np.int64), matrix.shape[1]
    if depth @ (depth - 1) <= 2 * _SHALLOW * matrix.nnz:
        count = _listed
    elif matrix.nnz >= _FULL * np.prod(matrix.shape, dtype=float) and size**2 <= _TABLE:
        count = _dense_product
    else:
        count = _sparse_product
    for first, second, counts in count(matrix, scale):
        apart = first // len(data.classes) < second // len(data.classes)
        kept = slice(None) if apart.all() else apart
        yield first[kept], second[kept], counts[kept]


def sum_pairs(batches: Iterable[Batch], size: int, labels: int) -> sparse.csr_array:
    """The counts of all cells, as the upper triangle of a matrix of `size` responses."""
    worth_a_table = size * size // 2 <= min(_TABLE, 16 * labels)
    return (_sum_in_table if worth_a_table else _sum_sparse)(batches, size)


def as_matrix(first: Any, second: Any, counts: Any, size: int) -> sparse.csr_array:
    """Counts of cells in any order, with the two responses in any order."""
    cells = np.minimum(first, second), np.maximum(first, second)
    return sparse.csr_array((counts, cells), (size, size))


def _listed(matrix: sparse.csr_array, scale: np.ndarray) -> Iterator[Batch]:
    """Tasks of one depth make a table, in which each two columns are a batch."""
    depth = np.diff(matrix.indptr)
    weighted = (matrix.data != 1).any()
    for size in (np.flatnonzero(np.bincount(depth)[2:]) + 2).tolist():
        tasks, (a, b) = np.flatnonzero(depth == size), np.triu_indices(size, 1)
        for part in np.array_split(tasks, min(len(tasks) * len(a) // _SLAB + 1, len(tasks))):
            rows = matrix.indptr[part] + np.arange(size)[:, None]
            response, counts = matrix.indices.take(rows), scale[part]
            if weighted:
                counts = counts * matrix.data[rows][a] * matrix.data[rows][b]
            counts = np.broadcast_to(counts, (len(a), len(part)))
            yield response[a].ravel(), response[b].ravel(), counts.ravel()


def _dense_product(matrix: sparse.csr_array, scale: np.ndarray) -> Iterator[Batch]:
    """For few workers who label everything."""
    tasks, size = matrix.shape
    total, step = np.zeros((size, size), complex), max(4 * _SLAB // size, 1)
    for start in range(0, tasks, step):
        x, part = matrix[start : start + step].toarray(), scale[start : start + step]
        total.real += (x.T * part.real) @ x
        total.imag += (x.T * part.imag) @ x
    first, second = (x.astype(np.int32) for x in np.nonzero(np.triu(total != 0)))
    yield first, second, total[first, second]


def _sparse_product(matrix: sparse.csr_array, scale: np.ndarray) -> Iterator[Batch]:
    """For deep tasks. The rows of XᵀX come in runs of a bounded number of entries."""
    left = sparse.csr_array(matrix.T.multiply(scale))
    work = np.concatenate([[0], np.cumsum(np.diff(matrix.indptr)[left.indices])])
    entries = np.minimum(np.diff(work[left.indptr]), matrix.shape[1])
    cuts = np.flatnonzero(np.diff(np.cumsum(entries) // (4 * _SLAB))) + 1
    for start, stop in pairwise([0, *cuts.tolist(), left.shape[0]]):
        product = (left[start:stop] @ matrix).tocoo()
        yield product.row + np.int32(start), product.col, product.data


def _sum_in_table(batches: Iterable[Batch], size: int) -> sparse.csr_array:
    starts = np.append([0], np.cumsum(np.arange(size)[::-1])).astype(np.int32)  # of the rows
    shifts = starts[:-1] - np.arange(size, dtype=np.int32) - 1
    sums = np.zeros(starts[-1], complex)
    for first, second, counts in batches:
        np.add.at(sums, look_up(shifts, first) + second, counts)
    seen = np.flatnonzero(by_rows(lambda x: x != 0, sums)).astype(np.int32)
    sums, rows = look_up(sums, seen), np.searchsorted(seen, starts).astype(np.int32)
    seen -= np.repeat(shifts, np.diff(rows))
    return sparse.csr_array((sums, seen, rows), (size, size))


def _sum_sparse(batches: Iterable[Batch], size: int) -> sparse.csr_array:
    total = recent = nothing = sparse.csr_array((size, size), dtype=complex)
    for batch in batches:
        recent = recent + as_matrix(*batch, size)
        if 4 * recent.nnz > total.nnz:  # an addition copies the total, so it is put off
            total, recent = total + recent, nothing
            check_size(total.nnz)
    return total + recent
