"""Any optax optimiser, on free parameters that a chart maps to the simplices."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxds._numerics.arrays import smallest
from jaxds.model.params import SIMPLEX, Params, totals
from jaxds.solve.loop import Outcome, Statistics, Stopping, iterate, loss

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
    chosen = optax.with_extra_args_support(optimiser or optax.lbfgs())
    curvature = chart.curvature(statistics(start)[1])
    typical = curvature.confusion.mean()
    scale = jax.tree.map(lambda x: jnp.sqrt(jnp.maximum(x / typical, _LEAST_CURVATURE)), curvature)

    def logs(free: Params) -> Params:
        return jax.tree.map(lambda x, s, axis: chart.logs(x / s, axis), free, scale, SIMPLEX)

    def scaled_loss(free: Params) -> tuple[Array, tuple[Array, Params]]:
        value, found = loss(statistics, logs(free))
        return value / typical, found

    def advance(carry: tuple[Params, Any]) -> tuple[tuple[Params, Any], Params, Params, Array]:
        free, state = carry
        (value, (objective, counts)), grad = jax.value_and_grad(scaled_loss, has_aux=True)(free)
        updates, state = chosen.update(
            grad, state, free, value=value, grad=grad, value_fn=lambda x: scaled_loss(x)[0]
        )
        return (
            (optax.apply_updates(free, updates), state),
            jax.tree.map(jnp.exp, logs(free)),
            counts,
            objective,
        )

    free = jax.tree.map(lambda x, s: chart.free(x) * s, start, scale)
    return iterate(advance, (free, chosen.init(free)), start, stopping)
