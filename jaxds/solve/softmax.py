"""Any optax optimiser, on parameters that a softmax maps to the simplices."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from jaxds.model.params import SIMPLEX, Params
from jaxds.solve.loop import Iterate, Statistics, iterate, loss

# No logit moves more than about 30 times as fast as the average one.
_LEAST_CURVATURE = 1e-3


def softmax(
    statistics: Statistics,
    start: Params,
    tol: ArrayLike,
    max_steps: ArrayLike,
    optimiser: optax.GradientTransformation | None = None,
) -> Iterate:
    """Run `optimiser`, by default L-BFGS.

    A logit's curvature is its expected count, which differs by orders of magnitude between workers.
    Logits and loss are scaled to make it about 1, so one learning rate suits any data.
    """
    chosen = optax.with_extra_args_support(optimiser or optax.lbfgs())
    _, counts = statistics(start)
    typical = counts.confusion.mean()
    scale = jax.tree.map(lambda x: jnp.sqrt(jnp.maximum(x / typical, _LEAST_CURVATURE)), counts)

    def logs(free: Params) -> Params:
        return jax.tree.map(
            lambda x, s, axis: jax.nn.log_softmax(x / s, axis), free, scale, SIMPLEX
        )

    def scaled_loss(free: Params) -> tuple[Array, Params]:
        value, (_, counts) = loss(statistics, logs(free))
        return value / typical, counts

    def advance(carry: tuple[Params, Any]) -> tuple[tuple[Params, Any], Params, Params]:
        free, state = carry
        (value, counts), grad = jax.value_and_grad(scaled_loss, has_aux=True)(free)
        updates, state = chosen.update(
            grad, state, free, value=value, grad=grad, value_fn=lambda x: scaled_loss(x)[0]
        )
        return (
            (optax.apply_updates(free, updates), state),
            jax.tree.map(jnp.exp, logs(free)),
            counts,
        )

    free = jax.tree.map(lambda x, s: jnp.log(x) * s, start, scale)
    return iterate(advance, (free, chosen.init(free)), start, tol, max_steps)
