"""The iteration loop, its stopping rule and what it returns."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

from jaxds._numerics import backend
from jaxds._numerics.arrays import put
from jaxds._numerics.backend import Array, ArrayLike, choose, stop_gradient, tree_map, xp
from jaxds._numerics.trees import leaves
from jaxds.model.params import Params, normalise

State = TypeVar("State")
Statistics = Callable[[Params], tuple[Array, Params]]
MAX_STEPS = 5000


class History(NamedTuple):
    """One entry a step. After the last step its entry is repeated, up to `max_steps` entries."""

    objective: Array  # what the fit minimises
    residual: Array


class Solution(NamedTuple):
    """Where an iterative fit stopped."""

    params: Any  # `Params`, or whatever else the fit was started at
    converged: Array  # whether the residual met the tolerance
    steps: Array
    residual: Array  # how far one more plain step would move the parameters
    history: History | None = None  # of a fit with `history=True`


def distance(params: Params, counts: Params) -> Array:
    """The largest change of a probability under the multiplicative update."""
    changes = tree_map(lambda new, old: xp.abs(new - old).max(), normalise(counts), params)
    return xp.maximum(*changes)


class Iterate(NamedTuple):
    """The last point that a solver evaluated."""

    params: Any
    counts: Any  # or what else the residual is computed from
    value: Array
    residual: Array
    steps: Array


class Stopping(NamedTuple):
    """When the loop ends, and what it keeps of the way."""

    tol: ArrayLike
    max_steps: ArrayLike
    recorded: int = 0  # the length of the history
    residual: Callable[[Any, Any], Array] = distance


Outcome = tuple[Iterate, History | None]
Solver = Callable[[Statistics, Params, Stopping], Outcome]


def begin(start: Any, stopping: Stopping) -> Outcome:
    """The outcome of no step at all."""
    never, size = xp.asarray(xp.inf, leaves(start)[0].dtype), stopping.recorded
    empty = History(*xp.zeros((2, size), never.dtype)) if size else None
    return Iterate(start, start, -never, never, xp.asarray(0)), empty


def iterate(
    advance: Callable[[State], tuple[State, Any, Any, Array]],
    state: State,
    so_far: Outcome,
    stopping: Stopping,
) -> Outcome:
    """Call `advance`, which returns its next state and a point with its expected counts and value.

    The loop ends when the residual at that point is small enough.
    A step that is not finite ends the loop at the point before it, which has not converged.
    """

    def unfinished(carry: tuple[State, Array, Iterate, Any]) -> Array:
        _, finite, current, _ = carry
        return finite & (current.residual > stopping.tol) & (current.steps < stopping.max_steps)

    def step(carry: tuple[State, Array, Iterate, Any]) -> tuple[State, Array, Iterate, Any]:
        state, _, last, history = carry
        state, params, counts, value = advance(state)
        current = Iterate(params, counts, value, stopping.residual(params, counts), last.steps + 1)
        finite = xp.isfinite(current.residual) & ~xp.isnan(value)
        history = history and tree_map(
            lambda x, new: put(x, last.steps, new), history, entry(current)
        )
        return state, finite, choose(finite, current, last), history

    def entry(point: Iterate) -> History:
        return History(-point.value, point.residual)

    *_, final, history = backend.while_loop(unfinished, step, (state, xp.asarray(True), *so_far))
    taken = xp.arange(stopping.recorded) < final.steps
    return final, history and tree_map(partial(xp.where, taken), history, entry(final))


def as_solution(outcome: Outcome, params: Any, stopping: Stopping) -> Solution:
    """How the loop ended, with `params` for the point that it found."""
    last, history = outcome
    converged = last.residual <= stopping.tol
    return Solution(params, converged, last.steps, last.residual, history)


def loss(statistics: Statistics, logs: Params) -> tuple[Array, tuple[Array, Params]]:
    """Minus the objective at `exp(logs)`, and the statistics there, for a gradient solver.

    The expected counts are the gradient in the logarithms, so `jax.grad` needs no backward pass
    over the data.
    """
    fixed = stop_gradient(logs)
    value, counts = statistics(tree_map(xp.exp, fixed))
    slope = tree_map(lambda count, x, at: xp.sum(count * (x - at)), counts, logs, fixed)
    return -(value + sum(slope)), (value, counts)
