"""The KL solver of the authors' code: mirror descent with a line search, one worker at a time.

A round takes three steps on each worker's matrix, in the workers' order, and then one on the prior.
A step multiplies by exp(−size · gradient) and rescales the columns, so an entry of zero stays zero.
The constants are the authors'. `tests/paper/test_authors.py` compares the result with theirs.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from jaxds._numerics.arrays import divide, safe_log
from jaxds.model.params import Params
from jaxds.moments.cooccurrence import Moments

_WORKER_STEPS = 3
_FIRST_SIZE, _SHRINK, _LEAST_SIZE = 0.1, 0.9, 1e-5
_ARMIJO = 1e-3  # the share of the predicted fall in cost that a step must realise
_SETTLED = 1e-6  # a worker's turn ends when its matrix moves by less than this share of its norm
_FLOOR = 1e-6  # of a model's table


def alternating_round(
    moments: Moments, counts: Array, pseudo: Params, fit_prior: bool
) -> Callable[[Params], Params]:
    """One round on the cells' `counts`, with the pseudo-labels `pseudo`."""
    workers = moments.shape[0]
    first, second, tables = moments._replace(counts=counts).observed_tables()
    # The step sizes are meant for tables that sum to 1. Others are scaled to do so on average.
    pairs = jnp.maximum(jnp.sum(tables.sum(axis=(1, 2)) > 0), 1).astype(tables.dtype)
    scale = divide(pairs, tables.sum())
    tables, pseudo = jax.tree.map(lambda x: scale * x, (tables, pseudo))

    # Each table once for each of its two workers, sorted so that a worker's are side by side.
    owner = jnp.where(jnp.tile(first < second, 2), jnp.concatenate([first, second]), workers)
    order, load = jnp.argsort(owner), jnp.bincount(owner, length=workers)
    offset, width = jnp.cumsum(load) - load, min(len(tables), workers - 1)
    partner_of = jnp.pad(jnp.concatenate([second, first])[order], (0, width))
    table_of = jnp.pad(jnp.concatenate([tables, tables.mT])[order], ((0, width), (0, 0), (0, 0)))

    def update_worker(params: Params, worker: Array) -> tuple[Params, None]:
        of_worker = partial(
            jax.lax.dynamic_slice_in_dim, start_index=offset[worker], slice_size=width
        )
        observed = of_worker(table_of) * (jnp.arange(width) < load[worker])[:, None, None]
        partners = params.confusion[of_worker(partner_of)] * params.prior

        def model(matrix: Array) -> Array:
            return jnp.einsum("ik,ljk->lij", matrix, partners)

        def step(state: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], None]:
            matrix, converged = state
            moved = _step(matrix, model, observed, pseudo.confusion[worker])
            small = jnp.linalg.norm(moved - matrix) < _SETTLED * jnp.linalg.norm(matrix)
            return (jnp.where(converged, matrix, moved), converged | small), None

        state = params.confusion[worker], jnp.asarray(False)
        (matrix, _), _ = jax.lax.scan(step, state, length=_WORKER_STEPS)
        return params._replace(confusion=params.confusion.at[worker].set(matrix)), None

    def update(params: Params) -> Params:
        params, _ = jax.lax.scan(update_worker, params, jnp.arange(workers))
        if not fit_prior:
            return params

        def model(prior: Array) -> Array:
            return (params.confusion[first] * prior) @ params.confusion[second].mT

        # The authors' cost is here the mean over the pairs, though their gradient is the sum.
        # With more than 1 / _ARMIJO pairs no step passes the test, and the prior stays as it is.
        return params._replace(prior=_step(params.prior, model, tables, pseudo.prior, pairs))

    return update


def _step(
    x: Array,
    model: Callable[[Array], Array],
    observed: Array,
    pseudo: Array,
    cost_divisor: Array | float = 1.0,
) -> Array:
    """One step on the simplices along axis 0 of `x`, in which the tables `model(x)` are linear."""

    def floored(tables: Array) -> Array:
        tables = jnp.maximum(tables, _FLOOR)
        return tables / tables.sum(axis=(1, 2), keepdims=True)

    def cost(x: Array) -> Array:
        fit = jnp.sum(observed * jnp.log(floored(model(x)))) + jnp.sum(pseudo * safe_log(x))
        return -fit / cost_divisor

    # The gradient passes through the product alone, and ignores the floor and the scaling.
    tables, pull_back = jax.vjp(model, x)
    gradient = -pull_back(observed / floored(tables))[0] - pseudo / jnp.maximum(x, _FLOOR)

    def move(size: Array) -> Array:
        exponent = jnp.where(x > 0, -size * gradient, -jnp.inf)
        moved = x * jnp.exp(exponent - exponent.max(axis=0))  # shifted, so as not to overflow
        return moved / moved.sum(axis=0)

    before = cost(x)

    def too_long(size: Array) -> Array:
        trial = move(size)
        enough = cost(trial) - before <= _ARMIJO * jnp.sum(gradient * (trial - x))
        return ~enough & (size >= _LEAST_SIZE)

    first = jnp.asarray(_FIRST_SIZE, x.dtype)
    size = jax.lax.while_loop(too_long, lambda size: _SHRINK * size, first)
    return jnp.where(size >= _LEAST_SIZE, move(size), x)
