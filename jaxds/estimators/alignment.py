"""One order of the classes for all workers, from the pairwise tables alone.

SPA returns each worker's columns Â_m in an order of its own. Let B_m be those columns less their
mean column, and E_ml a pair's table of counts C_ml less the product of its margins. Then

    S_ml = B_mᵀ E_ml B_l

tends to be large at [p, q] if m's column p and l's column q stand for one class. In the K − 1
leading eigenvectors of the block matrix S, the rows of one class point the same way.

1. Match each worker's rows of those eigenvectors to the rows of the best-conditioned worker.
2. With the partners in their present order, fit C_ml ≈ n_ml X_m Â_lᵀ by least squares, where n_ml
   is the table's total. By Eq. (3), X_m estimates A_m diag(d). Match the worker's columns to those
   of X_m, and repeat a few times.
3. Name the classes by the largest trace of the whole crowd. So the crowd has to beat chance, but
   no single worker has to.

On very sparse data the eigenvectors are mostly noise. So step 2 also runs from each worker's own
largest trace, and the order with the larger sum of S is kept.

Groups of workers that share no task are treated apart. `agreement` is S on dense arrays. `align`
never forms it, and passes over the cells that were seen.
"""

from collections.abc import Callable
from functools import partial

from jaxds._numerics import arrays
from jaxds._numerics.arrays import add_rows, best_order, divide, max_rows, one_hot, sparse_product
from jaxds._numerics.backend import Array, jnp, scan, stop_gradient, while_loop, xp
from jaxds.moments.cooccurrence import Moments
from jaxds.moments.tables import centred_product, number_tables

_POWER_STEPS, _SWEEPS = 60, 6
_TIE_BREAK = 1e-5  # where the tables cannot tell two orders apart, `naming` does


def agreement(columns: Array, pairs: Array) -> Array:
    """S as (worker, partner, pick, partner's pick), from the counts of `Moments.to_dense`."""
    total = pairs.sum(axis=(2, 3), keepdims=True)
    margins = pairs.sum(axis=3, keepdims=True) * pairs.sum(axis=2, keepdims=True)
    centred = columns - columns.mean(axis=2, keepdims=True)
    return jnp.einsum("mip,mlij,ljq->mlpq", centred, pairs - divide(margins, total), centred)


def align(moments: Moments, columns: Array, naming: Array) -> Array:
    """Each worker's pick for each class, (workers, class).

    Args:
        moments: Only its tables are used.
        columns: The picks, as (workers, answer, pick).
        naming: (workers, pick, class) Step 3 maximises its sum.
    """
    moments, columns, naming = stop_gradient((moments, columns, naming))
    group, product = _groups(moments), agreement_product(moments, columns)

    def name(order: Array) -> Array:
        scores = xp.take_along_axis(naming, order[:, :, None], axis=1)
        return xp.take_along_axis(order, best_order(_group_sums(group, scores)), axis=1)

    def sweep(order: Array, _: Array) -> Array:
        fitted = _regress(moments, xp.take_along_axis(columns, name(order)[:, None], axis=2))
        # Minus the squared distance from a pick to a class's column, weighted by the class's
        # share, without the terms that no order changes.
        lengths = xp.sum(columns**2, axis=1)[:, :, None] * fitted.sum(axis=1, keepdims=True)
        return best_order(2 * columns.mT @ fitted - lengths + _TIE_BREAK * naming)

    rows = _eigenvectors(moments, product, columns, group)
    reference = rows[_best_conditioned(rows, group)]
    starts = xp.stack([rows @ reference.mT, naming])

    def keep_better(best: tuple[Array, Array], start: Array) -> tuple[Array, Array]:
        order = name(scan(sweep, best_order(start), xp.arange(_SWEEPS)))
        chosen = one_hot(order, order.shape[1], columns.dtype).mT
        score = _group_sums(group, xp.sum(chosen * product(chosen), axis=(1, 2))[:, None])
        return xp.where(score > best[1], order, best[0]), xp.maximum(score, best[1])

    nothing = best_order(naming), xp.full_like(columns[:, 0, :1], -xp.inf)
    return scan(keep_better, nothing, starts)[0]


def agreement_product(moments: Moments, columns: Array) -> Callable[[Array], Array]:
    """The map from V, of (workers, pick, columns), to S V."""
    centred = columns - columns.mean(axis=2, keepdims=True)
    product = centred_product(moments, number_tables(moments))
    return lambda rows: centred.mT @ product(centred @ rows)


def _eigenvectors(
    moments: Moments, product: Callable[[Array], Array], columns: Array, group: Array
) -> Array:
    """Each group's leading space by subspace iteration, as (workers, pick, K) of rank K − 1."""
    load = _sum_over_partners(moments, xp.ones_like(columns[:, :1, :1]))
    # Without this scaling the eigenvectors would dwell on the busiest few workers.
    scale = divide(xp.ones_like(load), xp.sqrt(load + load.mean()))

    def orthonormal(rows: Array) -> Array:
        values, vectors = xp.linalg.eigh(_group_sums(group, rows.mT @ rows))
        kept = values > 64 * xp.finfo(values.dtype).eps * values[:, -1:]
        inverse = divide(xp.ones_like(values), xp.sqrt(xp.abs(values)) * kept)
        return rows @ (vectors * inverse[:, None]) @ vectors.mT

    def step(rows: Array, _: Array) -> Array:
        # Adding the rows themselves keeps large negative eigenvalues from winning.
        return orthonormal(orthonormal(scale * product(scale * rows)) + rows)

    start = (columns - columns.mean(axis=2, keepdims=True)).mT
    return scan(step, start, xp.arange(_POWER_STEPS))


def _best_conditioned(rows: Array, group: Array) -> Array:
    """For each worker, the one in its group whose (K − 1)th singular value is largest."""
    value = xp.linalg.eigvalsh(rows @ rows.mT)[:, min(1, rows.shape[1] - 1)]
    best = value == max_rows(xp.full_like(value, -1), group, value)[group]
    return max_rows(xp.zeros_like(group), group, xp.where(best, xp.arange(len(group)), 0))[group]


def _regress(moments: Moments, confusion: Array) -> Array:
    """X_m = (Σ_l C_ml Â_l) (Σ_l n_ml Â_lᵀ Â_l)⁻¹."""
    workers, classes = moments.shape
    rows, ends = confusion.reshape(workers * classes, classes), moments.cells[:2]
    product = partial(sparse_product, len(rows), entries=moments.counts, table=rows)
    fitted = (product(*ends) + product(*ends[::-1])).reshape(confusion.shape)
    gram = _sum_over_partners(moments, confusion.mT @ confusion)
    ridge = xp.finfo(gram.dtype).eps ** 0.5 * xp.trace(gram, axis1=1, axis2=2) + arrays.smallest(
        gram
    )
    gram += ridge[:, None, None] * xp.eye(classes, dtype=gram.dtype)
    return xp.linalg.solve(gram, fitted.mT).mT


def _sum_over_partners(moments: Moments, values: Array) -> Array:
    """Σ_l n_ml values[l], one row of the matrices at a time to keep to K floats a cell."""
    workers, classes = moments.shape
    first, second = (end // classes for end in moments.cells[:2])

    def add(total: Array, row: Array) -> Array:
        product = partial(sparse_product, workers, entries=moments.counts, table=values[:, row])
        return arrays.put(
            total, (slice(None), row), product(first, second) + product(second, first)
        )

    return scan(add, xp.zeros_like(values), xp.arange(values.shape[1]))


def _group_sums(group: Array, values: Array) -> Array:
    """For each worker, the sum over its group."""
    flat = values.reshape(len(group), -1)
    return add_rows(xp.zeros_like(flat), group, flat)[group].reshape(values.shape)


def _groups(moments: Moments) -> Array:
    """For each worker, the highest number of a worker that a chain of shared tasks reaches."""
    workers, classes = moments.shape
    first, second = (end // classes for end in moments.cells[:2])

    def spread(state: tuple[Array, Array]) -> tuple[Array, Array]:
        group = old = state[0]
        for worker, partner in ((first, second), (second, first)):
            group = max_rows(group, worker, xp.where(moments.counts > 0, group[partner], 0))
        return group[group], xp.any(group != old)

    return while_loop(lambda state: state[1], spread, (xp.arange(workers), xp.asarray(True)))[0]
