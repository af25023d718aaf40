"""Mirror descent on the simplices. This is the only module that imports jaxopt."""

import warnings

import jax
import jax.numpy as jnp
from jax import Array

from jaxds.model.params import SIMPLEX, Params, normalise
from jaxds.solve.fixed_point import accelerate, roots
from jaxds.solve.loop import Outcome, Statistics, Stopping, loss

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "JAXopt is no longer maintained", DeprecationWarning)
    import jaxopt


_HALVINGS = 40


def mirror(
    statistics: Statistics, start: Params, stopping: Stopping, search: bool = False
) -> Outcome:
    """Take exponentiated-gradient steps, each simplex with a step size of its own.

    That size is safe for a likelihood. For other losses, `search` halves it until the step gains.
    """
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
        successor = _shorten(statistics, params, value, successor) if search else successor
        return value, counts, successor

    return accelerate(update, start, stopping, roots(start))


def _shorten(statistics: Statistics, params: Params, value: Array, successor: Params) -> Params:
    least = value - 16 * jnp.finfo(value.dtype).eps * jnp.abs(value)

    def loses(trial: tuple[Params, int]) -> Array:
        return ~(statistics(trial[0])[0] >= least) & (trial[1] < _HALVINGS)

    def halve(trial: tuple[Params, int]) -> tuple[Params, int]:
        halfway = jax.tree.map(lambda x, y: jnp.sqrt(x) * jnp.sqrt(y), params, trial[0])
        return normalise(halfway), trial[1] + 1

    return jax.lax.while_loop(loses, halve, (successor, 0))[0]


def _step(x: Array, grad: Array, axis: int) -> Array:
    """One step on a batch of simplices.

    With u the ascent direction relative to the simplex's total and b its largest entry, the step
    size log(1 + b) / b maximises Bennett's bound on the gain. So no line search is needed.
    """
    ascent = grad / jnp.sum(x * grad, axis, keepdims=True) - 1
    largest = jnp.maximum(ascent.max(axis, keepdims=True), jnp.finfo(x.dtype).eps)
    return jax.nn.softmax(jnp.log(x) + jnp.log1p(largest) / largest * ascent, axis)
