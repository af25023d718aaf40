"""The iteration loop and its stopping rule."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from jaxds._numerics.backend import (
    Array,
    ArrayLike,
    choose,
    stop_gradient,
    tree_map,
    while_loop,
    xp,
)
from jaxds.model.params import Params, normalise

State = TypeVar("State")
Statistics = Callable[[Params], tuple[Array, Params]]


class Iterate(NamedTuple):
    """The last point that a solver evaluated."""

    params: Params
    counts: Params
    residual: Array
    steps: Array


Solver = Callable[[Statistics, Params, ArrayLike, ArrayLike], Iterate]


def iterate(
    advance: Callable[[State], tuple[State, Params, Params]],
    state: State,
    start: Params,
    tol: ArrayLike,
    max_steps: ArrayLike,
) -> Iterate:
    """Call `advance`, which returns its next state and a point with its expected counts.

    The loop ends when that point is a fixed point of the multiplicative update.

    A step that is not finite ends the loop at the point before it, which has not converged.
    """

    def unfinished(carry: tuple[State, Iterate, Array]) -> Array:
        _, current, finite = carry
        return finite & (current.residual > tol) & (current.steps < max_steps)

    def step(carry: tuple[State, Iterate, Array]) -> tuple[State, Iterate, Array]:
        state, last, _ = carry
        state, params, counts = advance(state)
        current = Iterate(params, counts, distance(params, counts), last.steps + 1)
        finite = xp.isfinite(current.residual)
        return state, choose(finite, current, last), finite

    first = Iterate(start, start, xp.asarray(xp.inf, start.prior.dtype), xp.asarray(0))
    return while_loop(unfinished, step, (state, first, xp.asarray(True)))[1]


def distance(params: Params, counts: Params) -> Array:
    """The largest change of a probability under the multiplicative update."""
    changes = tree_map(lambda new, old: xp.abs(new - old).max(), normalise(counts), params)
    return xp.maximum(*changes)


def loss(statistics: Statistics, logs: Params) -> tuple[Array, tuple[Array, Params]]:
    """Minus the objective at `exp(logs)`, and the statistics there, for a gradient solver.

    The expected counts are the gradient in the logarithms, so `jax.grad` needs no backward pass
    over the data.
    """
    fixed = stop_gradient(logs)
    value, counts = statistics(tree_map(xp.exp, fixed))
    slope = tree_map(lambda count, x, at: xp.sum(count * (x - at)), counts, logs, fixed)
    return -(value + sum(slope)), (value, counts)
