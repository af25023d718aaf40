"""The iteration loop and its stopping rule."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxds.model import Params, normalise

State = TypeVar("State")
Statistics = Callable[[Params], tuple[Array, Params]]


class Visit(NamedTuple):
    """The last point that a solver evaluated."""

    params: Params
    mass: Params
    residual: Array
    steps: Array


Solver = Callable[[Statistics, Params, ArrayLike, ArrayLike], Visit]


def iterate(
    advance: Callable[[State], tuple[State, Params, Params]],
    state: State,
    start: Params,
    tol: ArrayLike,
    max_steps: ArrayLike,
) -> Visit:
    """Call `advance`, which returns its next state and a point with its mass, until that is fixed.

    A step that is not finite ends the loop at the point before it, which has not converged.
    """

    def unfinished(carry: tuple[State, Visit, Array]) -> Array:
        _, visit, finite = carry
        return finite & (visit.residual > tol) & (visit.steps < max_steps)

    def step(carry: tuple[State, Visit, Array]) -> tuple[State, Visit, Array]:
        state, last, _ = carry
        state, params, mass = advance(state)
        visit = Visit(params, mass, distance(params, mass), last.steps + 1)
        finite = jnp.isfinite(visit.residual)
        return state, choose(finite, visit, last), finite

    first = Visit(start, start, jnp.asarray(jnp.inf, start.prior.dtype), jnp.asarray(0))
    return jax.lax.while_loop(unfinished, step, (state, first, jnp.asarray(True)))[1]


def distance(params: Params, mass: Params) -> Array:
    """The largest change of a probability under the multiplicative update."""
    changes = jax.tree.map(lambda new, old: jnp.abs(new - old).max(), normalise(mass), params)
    return jnp.maximum(*changes)


def choose(condition: Array, chosen: State, otherwise: State) -> State:
    """`jnp.where` on whole pytrees."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), chosen, otherwise)


def loss(statistics: Statistics, logs: Params) -> tuple[Array, tuple[Array, Params]]:
    """Minus the objective at `exp(logs)`, and the statistics there, for a gradient solver.

    The mass is the gradient in the logarithms, so `jax.grad` needs no backward pass over the data.
    """
    fixed = jax.lax.stop_gradient(logs)
    value, mass = statistics(jax.tree.map(jnp.exp, fixed))
    slope = jax.tree.map(lambda count, x, at: jnp.sum(count * (x - at)), mass, logs, fixed)
    return -(value + sum(slope)), (value, mass)
