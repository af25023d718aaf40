"""Mirror descent on the simplices. This is the only module that imports jaxopt."""

import warnings

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxds.model.params import SIMPLEX, Params
from jaxds.solve.anderson import accelerate
from jaxds.solve.loop import Iterate, Statistics, loss

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "JAXopt is no longer maintained", DeprecationWarning)
    import jaxopt


def mirror(statistics: Statistics, start: Params, tol: ArrayLike, max_steps: ArrayLike) -> Iterate:
    """Take exponentiated-gradient steps, each simplex with a step size of its own."""
    descent = jaxopt.MirrorDescent(
        fun=lambda params: loss(statistics, jax.tree.map(jnp.log, params)),
        projection_grad=lambda params, grad, *_: jax.tree.map(_step, params, grad, SIMPLEX),
        stepsize=1.0,
        has_aux=True,
        implicit_diff=False,
        jit=False,
    )

    def update(params: Params) -> tuple[Array, Params, Params]:
        successor, state = descent.update(params, descent.init_state(params, None), None)
        value, counts = state.aux
        return value, counts, successor

    return accelerate(update, start, tol, max_steps)


def _step(x: Array, grad: Array, axis: int) -> Array:
    """One step on a batch of simplices.

    With u the ascent direction relative to the simplex's total and b its largest entry, the step
    size log(1 + b) / b maximises Bennett's bound on the gain. So no line search is needed.
    """
    ascent = grad / jnp.sum(x * grad, axis, keepdims=True) - 1
    largest = jnp.maximum(ascent.max(axis, keepdims=True), jnp.finfo(x.dtype).eps)
    return jax.nn.softmax(jnp.log(x) + jnp.log1p(largest) / largest * ascent, axis)
