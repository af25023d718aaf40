"""The iteration loop and its stopping rule."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from jaxds._numerics.backend import (
    Array,
    ArrayLike,
    is_numpy,
    stop_gradient,
    tree_map,
    while_loop,
    xp,
)
from jaxds.model.params import Params, normalise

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
        finite = xp.isfinite(visit.residual)
        return state, choose(finite, visit, last), finite

    first = Visit(start, start, xp.asarray(xp.inf, start.prior.dtype), xp.asarray(0))
    return while_loop(unfinished, step, (state, first, xp.asarray(True)))[1]


def distance(params: Params, mass: Params) -> Array:
    """The largest change of a probability under the multiplicative update."""
    changes = tree_map(lambda new, old: xp.abs(new - old).max(), normalise(mass), params)
    return xp.maximum(*changes)


def choose(condition: Array, chosen: State, otherwise: State) -> State:
    """`xp.where` on whole pytrees."""
    if is_numpy():
        return chosen if condition else otherwise
    return tree_map(lambda a, b: xp.where(condition, a, b), chosen, otherwise)


def loss(statistics: Statistics, logs: Params) -> tuple[Array, tuple[Array, Params]]:
    """Minus the objective at `exp(logs)`, and the statistics there, for a gradient solver.

    The mass is the gradient in the logarithms, so `jax.grad` needs no backward pass over the data.
    """
    fixed = stop_gradient(logs)
    value, mass = statistics(tree_map(xp.exp, fixed))
    slope = tree_map(lambda count, x, at: xp.sum(count * (x - at)), mass, logs, fixed)
    return -(value + sum(slope)), (value, mass)
