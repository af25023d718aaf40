"""Pairwise co-occurrences: all that the pairwise estimators need to know of the labels.

The table of workers m and l counts, for each two answers, the tasks on which m gave the first and
l the second. Divided by its total, it estimates R_ml = A_m diag(d) A_lᵀ, which is Eq. (3).
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import sparse

from jaxds._numerics import backend
from jaxds._numerics.arrays import add_rows, divide, matmul, pack, prefers_dense, put, take_rows
from jaxds._numerics.backend import Array, ArrayLike, is_traced, jit, load_jax, tree_map, xp
from jaxds.data import Annotations
from jaxds.errors import require_kind
from jaxds.model.likelihood import response_table
from jaxds.model.params import Params, float_type, implied_pairs, weigh, weigh_labels
from jaxds.model.votes import tally_votes
from jaxds.moments import cells as layout
from jaxds.moments.cells import Cells, all_cells, cells_of, check_tables, symmetric, table_index
from jaxds.moments.pairs import balance, pair_batches, sum_pairs


class Moments(NamedTuple):
    """Sparse counts of two workers' answers to the same task.

    Those of disjoint tasks add up with `+`, and `*` and `/` scale them by a number, also under
    `jit`. A sum of moments whose cells are traced has every possible cell.
    """

    cells: Cells
    counts: Array  # (cells,) every pair of labels counts once
    balanced: Array  # (cells,) a task with n labels gives each of its pairs 1 / (n - 1)
    votes: Params  # answers counted against the vote, for the start and the regulariser

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of workers and classes."""
        workers, classes = self.votes.confusion.shape[-3:-1]
        return workers, classes

    @property
    def is_dense(self) -> bool:
        """Whether so many of the possible cells were seen that dense tables are faster to use."""
        workers, classes = self.shape
        return prefers_dense(2 * self.counts.shape[-1] / max(workers * classes, 1) ** 2)

    def __add__(self, other: Moments) -> Moments:  # type: ignore[override]
        """Add the counts of other tasks, which must number workers and classes alike.

        Concrete sums are NumPy's float64 whatever JAX's precision: float32 stops counting at 2²⁴.
        """
        if not isinstance(other, Moments):
            return self if isinstance(other, int) and other == 0 else NotImplemented  # for `sum`
        if self.shape != other.shape:
            raise ValueError(
                f"cannot add moments of (workers, classes) {self.shape} and {other.shape}: "
                "cut both parts from one table with Annotations.select"
            )
        traced = is_traced(*load_jax().tree.leaves((self, other)))
        if unknown := is_traced(self.cells.first, other.cells.first):
            cells = all_cells(*self.shape)
        else:
            cells, place = layout.merge(self.cells, other.cells, self.shape[1])

        def add(a: Array, b: Array) -> Any:
            if unknown:
                return layout.in_all_cells(self.cells, a, *self.shape) + layout.in_all_cells(
                    other.cells, b, *self.shape
                )
            if traced:
                return load_jax().ops.segment_sum(xp.concatenate([a, b]), place, len(cells.first))
            return np.bincount(place, np.concatenate([a, b]), len(cells.first)).astype(float)

        plus = xp.add if traced else lambda a, b: np.add(a, b, dtype=float)
        votes = tree_map(plus, self.votes, other.votes)
        return Moments(
            cells, add(self.counts, other.counts), add(self.balanced, other.balanced), votes
        )

    def __mul__(self, factor: ArrayLike) -> Moments:  # type: ignore[override]
        """The moments of the same tasks, each seen `factor` times."""
        if isinstance(factor, tuple) or np.ndim(factor):
            return NotImplemented
        return Moments(self.cells, *tree_map(lambda x: x * factor, self[1:]))

    def __truediv__(self, divisor: ArrayLike) -> Moments:
        return self * (1 / divisor)

    if not TYPE_CHECKING:  # type: ignore[misc]  # mypy would take these for fields
        __radd__, __rmul__ = __add__, __mul__
        __array_ufunc__ = None  # so that a NumPy number leaves the product to us

    @classmethod
    def from_dense(
        cls, tables: ArrayLike, *, balanced: ArrayLike | None = None, votes: Params | None = None
    ) -> Moments:
        """Moments from counts of the shape (worker, partner, answer, partner's answer).

        Only the tables with worker < partner are read, and one of zeros is a pair that never met.
        Multiply frequencies by their number of tasks, or the pseudo-labels will outweigh them.
        Traced tables keep every cell, and others only those that are not zero.

        Args:
            balanced: The tables with each label counted once, as from `to_dense(balanced=True)`.
            votes: As in other moments of the same labels. Both are estimated from the tables by
                default, exactly for `balanced` if everyone answered everything.
        """
        given = np.asarray(tables) if isinstance(tables, list) else tables
        layout.check_dense(given, balanced)
        (workers, _, classes, _), dtype = np.shape(given), float_type(given)
        cells = all_cells(workers, classes)
        if not is_traced(given):
            seen = np.asarray(given)[table_index(cells, classes)] > 0
            cells = layout.number_columns(cells.first[seen], cells.second[seen], classes)
        index = table_index(cells, classes)
        counts = xp.asarray(given, dtype)[index]
        pairs = symmetric(index, counts, workers, classes)
        shared = pairs.sum(axis=(2, 3))
        # A worker gave at least as many labels as it shares with any one partner.
        partners = xp.maximum(divide(shared.sum(), shared.max(axis=1).sum()), 1)
        weighted = counts / partners if balanced is None else xp.asarray(balanced, dtype)[index]
        return cls(cells, counts, weighted, votes or layout.implied_votes(pairs, partners))

    def to_dense(self, *, balanced: bool = False) -> Array:
        """All counts as (worker, partner, answer, partner's answer), like `implied_pairs`.

        A worker with itself has zeros. With `balanced`, each label counts once in all its pairs.
        """
        workers, classes = self.shape
        check_tables(workers**2 // 2, classes)
        counts = xp.asarray(self.balanced if balanced else self.counts)
        return symmetric(table_index(self.cells, classes), counts, workers, classes)

    def table(self, worker: int, partner: int) -> Array:
        """The counts of one pair of workers, (worker's answer, partner's answer)."""
        if worker > partner:
            return self.table(partner, worker).T
        classes = self.shape[1]
        a, b, i, j = table_index(self.cells, classes)
        of_pair = (a == worker) & (b == partner)
        if is_traced(of_pair, self.counts):
            zeros = xp.zeros((classes, classes), self.counts.dtype)
            return zeros.at[i, j].add(xp.where(of_pair, self.counts, 0))
        table = np.zeros((classes, classes), self.counts.dtype)
        table[i[of_pair], j[of_pair]] = np.asarray(self.counts)[of_pair]
        return table  # type: ignore[return-value]

    def observed_tables(self) -> tuple[Array, Array, Array]:
        """Each pair that met, once: its two workers, and its counts as (pairs, answer, answer).

        Where the cells are traced, tables of zeros fill the arrays up to a fixed length.
        """
        workers, classes = self.shape
        a, b, i, j = table_index(self.cells, classes)
        if is_traced(a):
            room = min(len(a), workers * (workers - 1) // 2)
            pairs, place = xp.unique(xp.stack([a, b], 1), axis=0, return_inverse=True, size=room)
            first, second = pairs.T
        else:
            keys, place = np.unique(pack(a, b), return_inverse=True)
            first, second = (keys >> 32).astype(np.int32), (keys & 0xFFFFFFFF).astype(np.int32)
        check_tables(len(first), classes)
        zeros = xp.zeros((len(first), classes, classes), self.counts.dtype)
        return first, second, put(zeros, (place.ravel(), i, j), self.counts)


def cooccurrence(
    data: Annotations, weights: ArrayLike | None = None, task_weights: ArrayLike | None = None
) -> Moments:
    """Count how often each two workers gave each two answers to one task.

    Args:
        data: If its indices are traced, the result has every possible cell, so that its shape is
            fixed. That takes a dense table of tasks by workers by classes. Otherwise it has only
            the cells that were seen.
        weights: One a label, in row order. A pair counts as the product of its two.
        task_weights: One a task. 2 is the task seen twice.

    Raises:
        TooLargeError: The cells cannot be fitted in this machine's memory.
    """
    require_kind(data, "Annotations", "answer")
    weights, task_weights = (
        np.asarray(x) if isinstance(x, list) else x for x in (weights, task_weights)
    )
    votes = tally_votes(data, weights, task_weights)
    if backend.holds_tracer((weights, task_weights, data)):
        cells, (counts, balanced) = _count_traced(data, weights, task_weights)
        return Moments(cells, counts, balanced, votes)
    exact = as_moments(_count(data, *tree_map(np.asarray, (weights, task_weights))), votes)
    dtype = votes.prior.dtype
    if dtype == np.float32 and exact.counts.max(initial=0) > 2**24:
        return exact  # float32 would round them
    counts, balanced = (xp.asarray(x, dtype) for x in (exact.counts, exact.balanced))
    return exact._replace(counts=counts, balanced=balanced)


def expected_moments(params: Params, tasks: float = 1e12) -> Moments:
    """The exact moments of a model, as if every worker had labelled so many tasks.

    At the default size the estimators' pseudo-labels vanish beside the counts.
    """
    workers, classes = params.confusion.shape[:2]
    cells, partners = all_cells(workers, classes), max(workers - 1, 1)
    index = table_index(cells, classes)
    counts = tasks * implied_pairs(params)[index]
    votes = layout.implied_votes(symmetric(index, counts, workers, classes), partners)
    return Moments(cells, counts, counts / partners, votes)


def as_moments(pairs: sparse.csr_array, votes: Params) -> Moments:
    """Moments from the result of `sum_pairs`, in NumPy's float64 whatever JAX's precision."""
    cells = cells_of(pairs, len(votes.prior))
    return Moments(cells, pairs.data.real.copy(), pairs.data.imag.copy(), votes)


def _count(data: Annotations, weights: Any = None, task_weights: Any = None) -> sparse.csr_array:
    _, workers, classes = data.shape
    return sum_pairs(pair_batches(data, weights, task_weights), workers * classes, len(data))


def _count_traced(
    data: Annotations, weights: ArrayLike | None, task_weights: ArrayLike | None
) -> tuple[Cells, tuple[Array, Array]]:
    """The same counts in JAX, on every cell that the traced values could fill."""
    tasks, workers, classes = data.shape
    if is_traced(data.task, data.worker, data.answer):
        layout.check_dense_count(tasks, workers, classes)
        cells = all_cells(workers, classes)
        return cells, _weigh_cells(data, cells, None, weights, task_weights)
    cells = cells_of(_count(replace(data, share=None)), classes)
    pairs = layout.count_pairs(data)
    if pairs > workers * classes * (tasks + workers * classes):
        return cells, _weigh_cells(data, cells, None, weights, task_weights)
    layout.check_size(pairs, traced=True)
    return cells, _weigh_cells(data, cells, layout.list_pairs(data, cells), weights, task_weights)


@jit
@backend.in_turn
def _weigh_cells(
    data: Annotations,
    cells: Cells,
    pairs: tuple[Any, Any, Any] | None,
    weights: ArrayLike | None,
    task_weights: ArrayLike | None,
) -> tuple[Array, Array]:
    """Sum over the listed pairs or, where they outnumber its entries, take a dense product."""
    tasks, dtype = len(data.tasks), float_type(weights, task_weights)
    weight = weigh_labels(xp.ones(len(data), dtype), data, weights)
    balanced = balance(add_rows(xp.zeros(tasks, dtype), data.task, weight), xp)

    def count(scale: Array) -> Array:
        scale = weigh(scale, task_weights, "task")
        if pairs is None:
            x = response_table(data, weight)
            return matmul(x * scale, x.T)[cells.first, cells.second]
        a, b, cell = pairs
        terms = take_rows(weight * take_rows(scale, data.task), a) * take_rows(weight, b)
        return add_rows(xp.zeros(len(cells.first), dtype), cell, terms)

    return count(xp.ones(tasks, dtype)), count(balanced)
