"""Add up the co-occurrences of many partitions, in float64 and in the memory of one result."""

from collections.abc import Iterable, Iterator

import jax
import numpy as np
from scipy import sparse

from jaxds.cells import check_size, count_pairs, number_columns
from jaxds.data import Annotations
from jaxds.model import Params
from jaxds.moments import Moments, cooccurrence
from jaxds.stream.partition import pad

# Two responses, the lower first, and a complex count: its imaginary part is the balanced one.
Batch = tuple[np.ndarray, np.ndarray, np.ndarray]

_DENSE = 2**24  # possible cells up to which each gets a place of its own, of 16 bytes
_SHALLOW = 12  # pairs a label up to which listing them is faster than the sparse product


def sum_pairs(parts: Iterable[Annotations], size: int) -> sparse.csr_array:
    """The counts of all cells, as the upper triangle of a matrix of `size` responses."""
    batches = (batch for data in parts for batch in _batches(data))
    return (_sum_dense if size * size <= 2 * _DENSE else _sum_sparse)(batches, size)


def as_matrix(
    first: np.ndarray, second: np.ndarray, counts: np.ndarray, size: int
) -> sparse.csr_array:
    """Counts of cells in any order, with the two responses in any order."""
    cells = np.minimum(first, second), np.maximum(first, second)
    return sparse.csr_array((counts, cells), (size, size))


def as_moments(matrix: sparse.csr_array, votes: Params) -> Moments:
    """Moments in NumPy's float64, whatever JAX's precision."""
    check_size(matrix.nnz)
    matrix.sum_duplicates()
    first = np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))
    cells = number_columns(first, matrix.indices.astype(np.int32), len(votes.prior))
    return jax.tree.map(_aligned, Moments(cells, matrix.data.real, matrix.data.imag, votes))


def as_batch(moments: Moments) -> Batch:
    """The inverse of `as_moments`."""
    counts = np.asarray(moments.counts) + 1j * np.asarray(moments.balanced)
    return np.asarray(moments.cells.first), np.asarray(moments.cells.second), counts


def _aligned(array: np.ndarray) -> np.ndarray:
    """A copy at an address where XLA can use it. Otherwise it makes its own at every call."""
    with jax.enable_x64(True):
        return np.asarray(jax.device_put(array))


def _batches(data: Annotations) -> Iterator[Batch]:
    if count_pairs(data) > _SHALLOW * len(data):
        with jax.enable_x64(True):
            padded, real = pad(data)
            batch = as_batch(cooccurrence(padded, task_weights=real))
        yield batch
        return
    tasks, workers, classes = data.shape
    cast = np.ones(len(data)) if data.share is None else data.share
    said = sparse.csr_array(
        (cast, (data.task, data.worker * classes + data.answer)), (tasks, workers * classes)
    )
    said.eliminate_zeros()
    depth = np.diff(said.indptr)
    scale = np.repeat(1 + 1j / np.maximum(said.sum(axis=1) - 1, 1), depth) * said.data
    later = np.repeat(said.indptr[1:], depth) - np.arange(said.nnz)
    # Each task's responses are sorted. Pair each with the next, then with the one after that.
    rows = np.arange(said.nnz)
    for gap in range(1, depth.max(initial=0)):
        rows = rows[later[rows] > gap]
        first, second = said.indices[rows], said.indices[gap:][rows]
        counts = scale[rows] * said.data[gap:][rows]
        apart = first // classes != second // classes
        yield (
            (first, second, counts) if apart.all() else (first[apart], second[apart], counts[apart])
        )


def _sum_dense(batches: Iterable[Batch], size: int) -> sparse.csr_array:
    starts = np.append(0, np.cumsum(np.arange(size)[::-1]))  # of the triangle's rows
    shifts = starts[:-1] - np.arange(size) - 1
    sums = np.zeros(starts[-1], complex)
    for first, second, counts in batches:
        np.add.at(sums, shifts[first] + second, counts)
    seen = np.flatnonzero(sums)
    sums, rows = sums[seen], np.searchsorted(seen, starts).astype(np.int32)
    seen -= np.repeat(shifts, np.diff(rows))
    return sparse.csr_array((sums, seen.astype(np.int32), rows), (size, size))


def _sum_sparse(batches: Iterable[Batch], size: int) -> sparse.csr_array:
    total = recent = nothing = sparse.csr_array((size, size), dtype=complex)
    for batch in batches:
        recent = recent + as_matrix(*batch, size)
        if 4 * recent.nnz > total.nnz:  # an addition copies the total, so it is put off
            total, recent = total + recent, nothing
            check_size(total.nnz)
    return total + recent
