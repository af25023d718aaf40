"""The columns among which SPA picks: a worker's answers beside one response of a partner.

Each column has an `owner`, the worker, and an `anchor`, that response. A worker meets each anchor
in one column only, so the anchor names the column, and -1 names none.
"""

from typing import Any

import numpy as np
from scipy import sparse

from jaxds._numerics.arrays import add_rows, max_rows, put, sparse_product, take_rows
from jaxds._numerics.backend import Array, xp
from jaxds.moments.cells import runs
from jaxds.moments.cooccurrence import Moments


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

    def __init__(self, upper: np.ndarray, band: slice, classes: int) -> None:
        own, size = slice(band.start * classes, band.stop * classes), len(upper)
        table = np.pad(upper[own] + upper[:, own].T, ((0, 0), (0, 1)))  # the last anchor is -1
        self.counts = table.reshape(-1, classes, size + 1)
        self.owner = xp.arange(len(self.counts))[:, None]
        self.anchor = xp.append(xp.arange(size), -1)

    def dots(self, vectors: Array) -> Array:
        return (vectors[:, None] @ self.counts)[:, 0]

    def squares(self) -> Array:
        return xp.einsum("mia,mia->ma", self.counts, self.counts)

    def best(self, score: Array) -> Array:
        return xp.where(score.max(axis=1) > 0, self.anchor[::-1][score[:, ::-1].argmax(axis=1)], -1)

    def beside(self, anchor: Array) -> Array:
        return self.picked(anchor[:, None])[..., 0]

    def picked(self, anchors: Array) -> Array:
        return xp.take_along_axis(self.counts, anchors[:, None], axis=2)
