"""The iteration loop and its stopping rule."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

from jaxds._numerics.arrays import put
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
from jaxds.solve.solution import History

State = TypeVar("State")
Statistics = Callable[[Params], tuple[Array, Params]]


def distance(params: Params, counts: Params) -> Array:
    """The largest change of a probability under the multiplicative update."""
    changes = tree_map(lambda new, old: xp.abs(new - old).max(), normalise(counts), params)
    return xp.maximum(*changes)


class Iterate(NamedTuple):
    """The last point that a solver evaluated."""

    params: Params
    counts: Params
    value: Array
    residual: Array
    steps: Array


class Stopping(NamedTuple):
    """When the loop ends, and what it keeps of the way."""

    tol: ArrayLike
    max_steps: ArrayLike
    recorded: int = 0  # the length of the history
    residual: Callable[[Params, Params], Array] = distance


Outcome = tuple[Iterate, History | None]
Solver = Callable[[Statistics, Params, Stopping], Outcome]


def iterate(
    advance: Callable[[State], tuple[State, Params, Params, Array]],
    state: State,
    start: Params,
    stopping: Stopping,
) -> Outcome:
    """Call `advance`, which returns its next state and a point with its expected counts and value.

    The loop ends when that point is a fixed point of the multiplicative update.

    A step that is not finite ends the loop at the point before it, which has not converged.
    """

    def unfinished(carry: tuple[State, Iterate, Array, Any]) -> Array:
        _, current, finite, _ = carry
        return finite & (current.residual > stopping.tol) & (current.steps < stopping.max_steps)

    def step(carry: tuple[State, Iterate, Array, Any]) -> tuple[State, Iterate, Array, Any]:
        state, last, _, history = carry
        state, params, counts, value = advance(state)
        current = Iterate(params, counts, value, stopping.residual(params, counts), last.steps + 1)
        finite = xp.isfinite(current.residual)
        history = history and tree_map(
            lambda x, new: put(x, last.steps, new), history, entry(current)
        )
        return state, choose(finite, current, last), finite, history

    def entry(point: Iterate) -> History:
        return History(-point.value, point.residual)

    never, size = xp.asarray(xp.inf, start.prior.dtype), stopping.recorded
    first = Iterate(start, start, -never, never, xp.asarray(0))
    empty = History(*xp.zeros((2, size), never.dtype)) if size else None
    _, found, _, history = while_loop(unfinished, step, (state, first, xp.asarray(True), empty))
    taken = xp.arange(size) < found.steps
    return found, history and tree_map(partial(xp.where, taken), history, entry(found))


def loss(statistics: Statistics, logs: Params) -> tuple[Array, tuple[Array, Params]]:
    """Minus the objective at `exp(logs)`, and the statistics there, for a gradient solver.

    The expected counts are the gradient in the logarithms, so `jax.grad` needs no backward pass
    over the data.
    """
    fixed = stop_gradient(logs)
    value, counts = statistics(tree_map(xp.exp, fixed))
    slope = tree_map(lambda count, x, at: xp.sum(count * (x - at)), counts, logs, fixed)
    return -(value + sum(slope)), (value, counts)
