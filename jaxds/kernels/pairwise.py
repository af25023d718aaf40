"""The sums of a KL step over the cells that were seen. `kl.dense_kl_step` is their reference.

A step along the directions that the pairwise tables do not determine.

With B = A √d stacked over the workers, the pairs are B Bᵀ, which no rotation of B changes. Only the
regulariser settles those K(K − 1)/2 directions, so with many labels the multiplicative update
hardly moves along them. A Newton step on the regulariser alone does, and needs no counts.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxds._numerics import arrays
from jaxds._numerics.arrays import (
    add_rows,
    fold,
    matmul,
    put,
    smallest,
    step_floats,
    take_rows,
    transposed_product,
)
from jaxds._numerics.backend import Array, add_up, choose, is_numpy, xp
from jaxds._numerics.machine import map_in_threads
from jaxds.model.params import Params, normalise
from jaxds.moments.cells import upper_cells
from jaxds.moments.cooccurrence import Moments
from jaxds.solve.loop import Statistics

# From the stacked confusion matrices and the prior, to the objective and their expected counts.
Kernel = Callable[[Array, Array], tuple[Array, Array]]

MOST_CLASSES = 12  # the step solves a system with K(K − 1)/2 unknowns


def pair_statistics(moments: Moments, counts: Array) -> Statistics:
    """Σ count · log(model) over the cells, and each count split among the classes."""
    workers, classes = moments.shape
    of_cells = _product_kernel if is_numpy() else _sparse_kernel
    kernel = (_dense_kernel if moments.is_dense else of_cells)(moments, counts)

    def statistics(params: Params) -> tuple[Array, Params]:
        value, expected = kernel(params.confusion.reshape(workers * classes, -1), params.prior)
        # Each count went to both of its workers, and belongs to the prior only once.
        return value, Params(expected.reshape(params.confusion.shape), expected.sum(axis=0) / 2)

    return statistics


def _sparse_kernel(moments: Moments, counts: Array) -> Kernel:
    """Go through the list of cells, a chunk at a time."""
    cells, floor = (moments.cells.first, moments.cells.second, counts), smallest(counts)

    def kernel(rows: Array, prior: Array) -> tuple[Array, Array]:
        weighted = rows * prior

        def add(sums: tuple[Array, Array], a: Array, b: Array, count: Array) -> tuple[Array, Array]:
            value, expected = sums
            joint = take_rows(weighted, a) * take_rows(rows, b)
            model = arrays.row_sums(joint) + floor
            split = joint * (count / model)[:, None]
            return value + matmul(count, xp.log(model)), add_rows(
                add_rows(expected, a, split), b, split
            )

        return fold(add, (xp.zeros((), rows.dtype), xp.zeros_like(rows)), cells, len(prior))

    return kernel


def _product_kernel(moments: Moments, counts: Array) -> Kernel:
    """The same sums in NumPy, which has sparse products."""
    (first, second, *_), step = moments.cells, max(4 * step_floats() // moments.shape[1], 1)
    ratio = upper_cells(moments.cells, np.empty_like(counts), math.prod(moments.shape))

    def kernel(rows: Any, prior: Any) -> tuple[Array, Array]:
        weighted = rows * prior

        def fill(start: int) -> Array:
            part = slice(start, start + step)
            model = np.einsum("ck,ck->c", weighted.take(first[part], 0), rows.take(second[part], 0))
            model += smallest(counts)
            ratio.data[part] = counts[part] / model
            return matmul(counts[part], np.log(model))

        value = sum(map_in_threads(fill, range(0, len(counts), step)), xp.zeros(()))
        return value, weighted * add_up(map_in_threads(lambda x: x @ rows, (ratio, ratio.T)))

    return kernel


def _dense_kernel(moments: Moments, counts: Array) -> Kernel:
    """The same sums by matrix products, over the square tiles of the table's upper triangle."""
    workers, classes = moments.shape
    size, floor = workers * classes, smallest(counts)
    bands = -(-size // math.isqrt(step_floats() * (1 if is_numpy() else 10)))
    side, (upper, lower) = -(-size // bands), np.triu_indices(bands)
    # A cell's place among the tiles is a part for its row plus a part for its column.
    band, inside = np.divmod(np.arange(size), side)
    by_row = (np.flatnonzero(upper == lower)[band] - band) * side**2 + inside * side
    place = take_rows(xp.asarray(by_row), moments.cells.first)
    place += take_rows(xp.asarray(band * side**2 + inside), moments.cells.second)
    tiles = put(xp.zeros(len(upper) * side**2, counts.dtype), place, counts).reshape(-1, side, side)

    def kernel(rows: Array, prior: Array) -> tuple[Array, Array]:
        padded = xp.pad(rows, ((0, bands * side - size), (0, 0))).reshape(bands, side, -1)

        def add(sums: tuple[Array, Array], tile: tuple[Array, ...]) -> tuple[Array, Array]:
            (value, gradient), (a, b, table) = sums, tile
            model = matmul(padded[a] * prior, padded[b].T)
            model += floor
            ratio = table / model
            gradient = put(gradient, a, gradient[a] + matmul(ratio, padded[b]))
            gradient = put(gradient, b, gradient[b] + transposed_product(ratio, padded[a]))
            return value + matmul(table.ravel(), xp.log(model).ravel()), gradient

        zeros = xp.zeros((), rows.dtype), xp.zeros_like(padded)
        value, gradient = arrays.sum_steps(add, zeros, (upper, lower, tiles))
        return value, rows * prior * gradient.reshape(-1, len(prior))[:size]

    return kernel


def rotate(pseudo: Params, params: Params) -> Params:
    """Parameters with the same pairs and, if the step finds any, likelier pseudo-labels."""
    classes = len(params.prior)
    roots, identity = xp.sqrt(params.prior), xp.eye(classes, dtype=params.prior.dtype)
    counts = pseudo.confusion.reshape(-1, classes)
    # With √d as one more row, the regulariser is Σ weights · log(rows).
    rows = xp.vstack([params.confusion.reshape(-1, classes) * roots, roots])
    weights = xp.vstack([counts, 2 * pseudo.prior - counts.sum(axis=0)])

    planes = _planes(classes).astype(rows.dtype)
    slope = rows.T @ (weights / rows)
    bend = xp.stack([(rows.T * weight) @ rows for weight in (weights / rows**2).T])
    curvature = xp.einsum("pjk,qjk->pq", xp.einsum("pik,kij->pjk", planes, bend), planes)
    twice = xp.einsum("pji,qji->pq", xp.einsum("pij,ik->pjk", planes, slope), planes)
    curvature -= (twice + twice.T) / 2
    curvature += 1e-9 * (1 + xp.abs(curvature).max()) * xp.eye(len(planes), dtype=rows.dtype)
    angles = xp.linalg.solve(curvature, xp.einsum("pik,ik->p", planes, slope))
    half = xp.einsum("p,pik->ik", angles, planes) / 2
    turned = rows @ xp.linalg.solve(identity - half, identity + half)  # Cayley's rotation

    gain: Array = xp.sum(weights * xp.log(turned / rows))  # NaN if an entry turned negative
    moved = normalise(Params(turned[:-1].reshape(params.confusion.shape), turned[-1] ** 2))
    return choose(gain > -1e-9, moved, params)


def _planes(classes: int) -> np.ndarray:
    """A basis of the skew-symmetric matrices."""
    first, second = (np.eye(classes)[index] for index in np.triu_indices(classes, 1))
    planes = first[:, :, None] * second[:, None, :]
    return planes - planes.transpose(0, 2, 1)
