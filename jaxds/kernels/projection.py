"""Successive projection for all workers at once. `spa.successive_projection` is its reference.

Each column has an `owner`, the worker, and an `anchor`, that response. A worker meets each anchor
in one column only, so the anchor names the column, and -1 names none.
"""

from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jaxds._numerics.arrays import (
    add_rows,
    divide,
    max_rows,
    middle_dots,
    put,
    sparse_product,
    take_rows,
)
from jaxds._numerics.backend import Array, ArrayLike, is_numpy, scan, stop_gradient, xp
from jaxds._numerics.machine import map_in_threads
from jaxds.model.votes import vote_params
from jaxds.moments.cells import runs, upper_cells
from jaxds.moments.cooccurrence import Moments

# Columns of equal length are common in counts. Among those, the partner's response that says most
# about the class wins, so that the result does not depend on the order of the input.
TIE_BREAK = 1e-9
_BAND = 2**19  # NumPy takes workers in bands of so many entries of a table, which stay in cache
_ENTRIES_A_CELL = 4  # a cell in a list comes with its indices


class CellColumns:
    """Columns as the list of their cells, in which each cell comes once for each of its workers."""

    def __init__(self, shape: tuple[int, int], room: int, *cells: Any) -> None:
        """`room` is at least the number of columns."""
        self.shape, (self.response, self.partner, self.column, self.counts) = shape, cells
        self.owner = put(xp.zeros(room, xp.int32), self.column, self.response // shape[1])
        self.anchor = put(xp.zeros(room, xp.int32), self.column, self.partner)

    @classmethod
    def of_all(cls, moments: Moments, counts: Array) -> "CellColumns":
        """Those of all workers. The cells may be traced."""
        (workers, classes), (first, second, of_first, of_second) = moments.shape, moments.cells
        room = min(2 * len(counts), workers * workers * classes) + 2
        sides = (first, second), (second, first), (of_first, of_first.max() + 1 + of_second)
        return cls(moments.shape, room, *map(xp.concatenate, sides), xp.tile(counts, 2))

    @classmethod
    def of_band(cls, both: sparse.csr_array, band: slice, classes: int) -> "CellColumns":
        """Those of some workers, from the sum of `upper_cells` and its transpose."""
        cells = both[band.start * classes : band.stop * classes].tocsc().tocoo()
        column = runs(cells.col, cells.row // classes)
        shape, room = (cells.shape[0] // classes, classes), column.max(initial=0) + 1
        return cls(shape, room, cells.row, cells.col, column, cells.data)

    def dots(self, vectors: Array) -> Array:
        """Each column's product with its owner's vector."""
        cells = self.column, self.response, self.counts
        return sparse_product(len(self.owner), *cells, vectors.reshape(-1, 1))[:, 0]

    def squares(self) -> Array:
        """Each column's product with itself."""
        return add_rows(xp.zeros(len(self.owner), self.counts.dtype), self.column, self.counts**2)

    def best(self, score: Array) -> Array:
        """Each worker's anchor of the highest positive score; of equals, the last."""
        workers = self.shape[0]
        highest = max_rows(xp.zeros(workers, score.dtype), self.owner, score)
        best = (score == take_rows(highest, self.owner)) & (score > 0)
        return max_rows(xp.full(workers, -1, xp.int32), self.owner, xp.where(best, self.anchor, -1))

    def beside(self, anchor: Array) -> Array:
        """Each worker's column for its anchor."""
        workers, classes = self.shape
        taken = self.counts * (self.partner == take_rows(anchor, self.response // classes))
        zeros = xp.zeros(workers * classes, taken.dtype)
        return add_rows(zeros, self.response, taken).reshape(self.shape)

    def picked(self, turn: Array, counts: Array) -> Array:
        """The columns of these cells' `counts` that had a turn below K, (workers, answer, turn)."""
        workers, classes = self.shape
        places = self.response * (classes + 1) + take_rows(turn, self.column)
        zeros = xp.zeros(workers * classes * (classes + 1), counts.dtype)
        return add_rows(zeros, places, counts).reshape(workers, classes, -1)[..., :-1]


class TableColumns:
    """The same for a band of workers, as (workers, answer, anchor) from dense `upper_cells`."""

    def __init__(self, upper: Any, band: slice, classes: int) -> None:
        rows, size = slice(band.start * classes, band.stop * classes), len(upper)
        table = xp.pad(upper[rows] + upper[:, rows].T, ((0, 0), (0, 1)))  # the last anchor is -1
        self.table = table.reshape(-1, classes, size + 1)
        self.counts = stop_gradient(self.table)
        self.owner: Any = np.arange(len(self.counts))[:, None]
        self.anchor: Any = np.append(np.arange(size, dtype=np.int32), np.int32(-1))

    def dots(self, vectors: Array) -> Array:
        return middle_dots(vectors[..., None], self.counts)

    def squares(self) -> Array:
        return middle_dots(self.counts, self.counts)

    def best(self, score: Array) -> Array:
        is_best = (score == score.max(axis=1, keepdims=True)) & (score > 0)
        return xp.where(is_best, self.anchor, -1).max(axis=1)

    def beside(self, anchor: Array) -> Array:
        return stop_gradient(self.picked(anchor[:, None])[..., 0])

    def picked(self, anchors: Array) -> Array:
        return xp.take_along_axis(self.table, anchors[:, None], axis=2)


class Corners(NamedTuple):
    """The columns that were picked, in no order yet. A pick is empty where none was left."""

    counts: Array  # (workers, answer, pick)
    anchor: Array  # (workers, pick) the partner's response


def find_corners(moments: Moments, counts: Array, smoothing: ArrayLike) -> Corners:
    """Pick K columns for each worker. Derivatives pass through their counts, not the choice."""
    moments, smoothing = stop_gradient((moments, smoothing))
    usual = moments.votes.confusion.sum(axis=2)
    purity = TIE_BREAK * xp.sum(class_given_response(moments) ** 2, axis=1)
    workers, classes = moments.shape
    size = workers * classes

    def of_table(table: Any, band: slice) -> Corners:
        columns = TableColumns(table, band, classes)
        anchor = _project(columns, usual[band], purity, smoothing)[1]
        return Corners(columns.picked(anchor), anchor)

    if not is_numpy() and moments.is_dense and size**2 < 2**31:  # places have 32 bits
        places = moments.cells.first * size + moments.cells.second
        table = add_rows(xp.zeros(size**2, counts.dtype), places, counts).reshape(size, size)
        return of_table(table, slice(0, workers))
    if not is_numpy():
        columns = CellColumns.of_all(moments, stop_gradient(counts))
        pick, anchor = _project(columns, usual, purity, smoothing)
        return Corners(columns.picked(pick, xp.tile(counts, 2)), anchor)
    upper = upper_cells(moments.cells, counts, size)

    def of_cells(both: sparse.csr_array, band: slice) -> Corners:
        columns = CellColumns.of_band(both, band, classes)
        pick, anchor = _project(columns, usual[band], purity, smoothing)
        return Corners(columns.picked(pick, columns.counts), anchor)

    if moments.is_dense:
        of_band = partial(of_table, upper.toarray())
        entries_before = np.arange(workers) * workers * classes**2
    else:
        of_band = partial(of_cells, both := upper + upper.T)
        entries_before = both.indptr[:-1:classes] * np.int64(_ENTRIES_A_CELL)
    starts = np.unique(entries_before // _BAND, return_index=True)[1].tolist()
    bands = map_in_threads(of_band, [slice(*ends) for ends in pairwise([*starts, workers])])
    return Corners(*map(xp.concatenate, zip(*bands, strict=True)))


def _project(
    columns: CellColumns | TableColumns, usual: Array, purity: Array, smoothing: ArrayLike
) -> tuple[Array, Array]:
    """K times, take each worker's longest column and project it out of the others.

    A column is its counts plus `smoothing` labels spread as the worker's `usual` answers,
    scaled to sum to 1. Columns are never formed: their lengths follow from sums over cells.
    The result is each column's turn, or K if it had none, and each worker's anchors.
    """
    workers, classes = usual.shape
    owner, anchor, dtype = columns.owner, columns.anchor, columns.counts.dtype
    pseudo = divide(xp.asarray(smoothing, dtype) * usual, usual.sum(axis=1, keepdims=True))
    purity = take_rows(purity, anchor)
    # Squared lengths below this are what rounding leaves of a column already projected out.
    negligible = 64 * xp.finfo(dtype).eps

    scale = columns.dots(xp.ones_like(usual))  # first the columns' sums
    scale = divide((scale > 0).astype(dtype), scale + smoothing)

    def dots(vectors: Array) -> Array:
        """The product of each unscaled column with its worker's vector."""
        return columns.dots(vectors) + take_rows(xp.sum(vectors * pseudo, axis=1), owner)

    def pick_next(state: tuple[Array, ...], turn: Array) -> tuple[Array, ...]:
        length, pick, basis, winners = state
        # A worker of lower rank, such as a spammer, goes on with columns that add no direction.
        free = (scale > 0) & (pick == classes)
        winner = columns.best((length * (length > negligible) + purity) * free)
        corner = pseudo + columns.beside(winner)
        corner = divide(corner, corner.sum(axis=1, keepdims=True))
        corner -= xp.einsum("mpi,mp->mi", basis, xp.einsum("mpi,mi->mp", basis, corner))
        squared = xp.sum(corner**2, axis=1, keepdims=True)
        unit = divide(corner, xp.sqrt(squared) * (squared > negligible))
        pick = xp.where(anchor == take_rows(winner, owner), turn, pick)
        length -= (dots(unit) * scale) ** 2
        return length, pick, put(basis, (slice(None), turn), unit), put(winners, turn, winner)

    length = (columns.squares() + columns.dots(pseudo) + dots(pseudo)) * scale**2
    unpicked = xp.full(scale.shape, classes, xp.int32)
    basis = xp.zeros((workers, classes, classes), usual.dtype)
    state: tuple[Array, ...] = length, unpicked, basis, xp.zeros((classes, workers), xp.int32)
    _, pick, _, winners = scan(pick_next, state, xp.arange(classes, dtype=xp.int32))
    return pick, winners.T


def class_given_response(moments: Moments) -> Array:
    """What the vote says the class is, given each response: (responses, truth)."""
    target = vote_params(moments.votes)
    joint = (target.confusion * target.prior).reshape(-1, len(target.prior))
    return joint / joint.sum(axis=1, keepdims=True)
