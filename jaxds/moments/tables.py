"""The K×K table of each pair of workers, which the paper's rules weigh and screen as a whole."""

from collections.abc import Callable

from jaxds._numerics.arrays import add_rows, divide, put, sparse_product, take_rows
from jaxds._numerics.backend import Array, stop_gradient, xp
from jaxds.moments.cooccurrence import Moments


def number_tables(moments: Moments) -> Array:
    """For each cell, a number below that of the cells which the cells of its pair share."""
    classes = moments.shape[1]
    a, b = (xp.asarray(end) // classes for end in moments.cells[:2])
    order = xp.lexsort((b, a))
    a, b = a[order], b[order]
    changed = (a != xp.roll(a, 1)) | (b != xp.roll(b, 1))
    return put(xp.zeros_like(order), order, xp.cumsum(changed) - changed[:1].sum())


def sum_within(values: Array, group: Array) -> Array:
    """For each cell, the sum over the cells of its group."""
    return add_rows(xp.zeros_like(values), group, values)[group]


def frequencies(moments: Moments, table: Array) -> Array:
    """The counts, scaled to sum to 1 in each pair's table."""
    return divide(moments.counts, sum_within(moments.counts, table))


def centred_product(moments: Moments, table: Array) -> Callable[[Array], Array]:
    """The map from V to Σ_l E_ml V_l, with E_ml a pair's counts less the product of its margins.

    V is (workers, answer, columns). Only the cells that were seen enter.
    """
    workers, classes = moments.shape
    ends, counts, shares = moments.cells[:2], moments.counts, frequencies(moments, table)
    tables = min(len(counts), workers * (workers - 1) // 2)

    def product(vectors: Array) -> Array:
        rows = vectors.reshape(workers * classes, -1)
        total = xp.zeros_like(rows)
        for worker, partner in (ends, ends[::-1]):
            means = sparse_product(tables, table, partner, shares, rows)
            centred = take_rows(rows, partner) - take_rows(means, table)
            total = add_rows(total, worker, counts[:, None] * centred)
        return total.reshape(vectors.shape)

    return product


def above_rank_one(moments: Moments, table: Array) -> Array:
    """For each cell, whether its table differs from the product of its margins."""
    joint = stop_gradient(frequencies(moments, table))
    cells = moments.cells
    product = sum_within(joint, cells.first_column) * sum_within(joint, cells.second_column)
    rounding = 32 * xp.finfo(joint.dtype).eps
    return sum_within((xp.abs(joint - product) > rounding).astype(int), table) > 0


def full_rank(moments: Moments, table: Array) -> Array:
    """For each cell, whether its table has rank K."""
    workers, classes = moments.shape
    counts = stop_gradient(moments.counts)
    # Only a table with K cells can, so the dense copies take at most K floats a cell.
    room = min(len(counts) // classes, workers * (workers - 1) // 2)
    candidate = xp.bincount(table, length=len(counts)) >= classes
    slot = xp.where(candidate, xp.cumsum(candidate) - 1, room)[table]
    tables = xp.zeros((room + 1, classes, classes), counts.dtype)
    tables = tables.at[slot, moments.cells.first % classes, moments.cells.second % classes].add(
        counts
    )
    return (xp.linalg.matrix_rank(tables) == classes)[slot] & (slot < room)
