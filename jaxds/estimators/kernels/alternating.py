"""A round of the authors' KL solver: mirror descent with a line search, one worker at a time."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from jaxds._numerics.arrays import row_sums, safe_log, smallest
from jaxds.model.params import Params
from jaxds.moments.cooccurrence import Moments
from jaxds.solve.loop import Statistics

INNER_STEPS = 3
_ARMIJO = 0.5  # the share of the predicted gain that a step must realise
_HALVINGS = 40


def alternating_round(
    moments: Moments, counts: Array, pseudo: Params, statistics: Statistics
) -> Callable[[Params], Params]:
    """One round: a few steps on each worker's matrix in turn, and then on the prior."""
    workers, classes = moments.shape
    first, second = moments.cells.first, moments.cells.second
    own = jnp.concatenate([first, second])
    order = jnp.argsort(own)
    load = jnp.bincount(own // classes, length=workers)
    offset = jnp.cumsum(load) - load
    width = min(len(counts), workers * classes * classes)  # no worker has more cells
    answer, partner, count = (
        jnp.pad(x[order], (0, width))
        for x in (own % classes, jnp.concatenate([second, first]), jnp.tile(counts, 2))
    )
    # Turns go by agreement with the vote, so that the result does not follow the input's order.
    turns = jnp.argsort(-jnp.trace(moments.votes.confusion, axis1=1, axis2=2))

    def update_worker(params: Params, worker: Array) -> tuple[Params, None]:
        own_answers, partner_responses, own_counts = (
            jax.lax.dynamic_slice_in_dim(x, offset[worker], width) for x in (answer, partner, count)
        )
        own_counts = own_counts * (jnp.arange(width) < load[worker])
        others = params.confusion.reshape(-1, classes)[partner_responses] * params.prior

        def objective(matrix: Array) -> Array:
            model = row_sums(matrix[own_answers] * others) + smallest(matrix)
            return own_counts @ jnp.log(model) + jnp.sum(
                pseudo.confusion[worker] * safe_log(matrix)
            )

        matrix = _ascend(objective, params.confusion[worker])
        return params._replace(confusion=params.confusion.at[worker].set(matrix)), None

    def update(params: Params) -> Params:
        params, _ = jax.lax.scan(update_worker, params, turns)
        prior = _ascend(lambda prior: statistics(params._replace(prior=prior))[0], params.prior)
        return params._replace(prior=prior)

    return update


def _ascend(objective: Callable[[Array], Array], start: Array) -> Array:
    """Exponentiated-gradient steps on simplices along axis 0, halved until Armijo's rule holds."""

    def move(x: Array, grad: Array, size: Array) -> Array:
        return jax.nn.softmax(safe_log(x) + size * grad, axis=0)

    def step(x: Array, _: None) -> tuple[Array, None]:
        value, grad = jax.value_and_grad(objective)(x)
        at, level, slope = jax.lax.stop_gradient((x, value, grad))

        def too_long(size: Array) -> Array:
            trial = move(at, slope, size)
            gain = jax.lax.stop_gradient(objective(trial)) - level
            return (gain < _ARMIJO * jnp.sum(slope * (trial - at))) & (size > 0.5**_HALVINGS)

        size = jax.lax.while_loop(too_long, lambda size: size / 2, jnp.ones((), x.dtype))
        return move(x, grad, size), None

    return jax.lax.scan(step, start, length=INNER_STEPS)[0]
