"""Any optax optimiser: on a vector, or on free parameters that a chart maps to the simplices."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxds._numerics.arrays import smallest
from jaxds.model.params import SIMPLEX, Params, totals
from jaxds.solve.loop import Outcome, Statistics, Stopping, begin, iterate, loss

Report = tuple[Any, Any, Array]  # a point with its counts and its value, for the loop
# No coordinate moves more than about 30 times as fast as the average one.
_LEAST_CURVATURE = 1e-3


class Chart(NamedTuple):
    """Coordinates without constraints for a batch of simplices."""

    free: Callable[[Array], Array]  # from probabilities
    logs: Callable[[Array, int], Array]  # back to their logarithms, along an axis
    curvature: Callable[[Params], Params]  # of the loss in each coordinate, from expected counts


def _logs_of_squares(roots: Array, axis: int) -> Array:
    return jax.nn.log_softmax(jnp.log(roots**2 + smallest(roots)), axis)


LOGITS = Chart(jnp.log, jax.nn.log_softmax, lambda counts: counts)
# For a minimum with entries of zero, which in logits lies at infinity.
ROOTS = Chart(jnp.sqrt, _logs_of_squares, totals)


def optimise(
    statistics: Statistics,
    start: Params,
    stopping: Stopping,
    optimiser: optax.GradientTransformation | None = None,
    chart: Chart = LOGITS,
) -> Outcome:
    """Run `optimiser`, by default L-BFGS.

    The curvature differs by orders of magnitude between workers. Coordinates and loss are scaled
    to make it about 1, so one learning rate suits any data.
    """
    curvature = chart.curvature(statistics(start)[1])
    typical = curvature.confusion.mean()
    scale = jax.tree.map(lambda x: jnp.sqrt(jnp.maximum(x / typical, _LEAST_CURVATURE)), curvature)

    def logs(free: Params) -> Params:
        return jax.tree.map(lambda x, s, axis: chart.logs(x / s, axis), free, scale, SIMPLEX)

    def scaled_loss(free: Params) -> tuple[Array, Report]:
        value, (objective, counts) = loss(statistics, logs(free))
        return value / typical, (jax.tree.map(jnp.exp, logs(free)), counts, objective)

    free = jax.tree.map(lambda x, s: chart.free(x) * s, start, scale)
    return follow(optimiser or optax.lbfgs(), scaled_loss, free, begin(start, stopping), stopping)


def follow(
    optimiser: optax.GradientTransformation,
    loss: Callable[[Any], tuple[Array, Report]],
    free: Any,
    so_far: Outcome,
    stopping: Stopping,
) -> Outcome:
    """Run the loop with an optimiser, from the coordinates `free`."""
    chosen = optax.with_extra_args_support(optimiser)

    def advance(carry: tuple[Any, Any]) -> tuple[tuple[Any, Any], Any, Any, Array]:
        free, state = carry
        (value, (point, counts, objective)), grad = jax.value_and_grad(loss, has_aux=True)(free)
        updates, state = chosen.update(
            grad, state, free, value=value, grad=grad, value_fn=lambda x: loss(x)[0]
        )
        return (optax.apply_updates(free, updates), state), point, counts, objective

    return iterate(advance, (free, chosen.init(free)), so_far, stopping)
