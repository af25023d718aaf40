"""One way to fit, shared by the KL fit and EM: a loop, its stopping rule and its derivative.

A fit supplies `statistics(params)`, which returns the value of its objective and the expected
counts: for each parameter, the parameter times the objective's gradient in it. In EM that is the
number of labels that the parameter accounts for. Normalising the expected counts is the
multiplicative update, and every solver stops where that update no longer moves.

The solutions hold the vector of the parameters, which `Flat.at` turns back into a tree.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from jaxds._numerics.arrays import safe_log
from jaxds._numerics.backend import (
    Array,
    ArrayLike,
    is_traced,
    repeat,
    stop_gradient,
    tree_map,
    with_derivative,
    xp,
)
from jaxds._numerics.trees import Flat
from jaxds.errors import InputError
from jaxds.model.params import Params, normalise
from jaxds.solve.anderson import Coordinates, accelerate
from jaxds.solve.loop import (
    History,
    Solution,
    Solver,
    Statistics,
    Stopping,
    as_solution,
    begin,
    distance,
    iterate,
)

# A multiplicative update cannot leave zero, so a start is moved this far inside the simplex.
_START_FLOOR = 1e-6


def solve(
    statistics: Statistics,
    start: Params,
    solver: Solver,
    tol: ArrayLike | None,
    max_steps: ArrayLike,
    recorded: int = 0,
) -> Solution:
    """Iterate to a fixed point. Derivatives are those of that point, never of the loop or start."""
    frozen: Statistics = lambda params: stop_gradient(statistics(params))  # noqa: E731
    stopping = Stopping(tolerance(tol, start), max_steps, recorded)
    outcome = solver(frozen, interior(stop_gradient(start)), stopping)
    last = outcome[0]

    def implicit_derivative(params: Params) -> Params:
        from jaxds.solve.implicit import differentiate  # it imports JAX

        return differentiate(statistics, params, last.counts)

    return as_solution(outcome, with_derivative(last.params, implicit_derivative), stopping)


def unrolled(
    statistics: Statistics,
    start: Params,
    steps: int,
    tol: ArrayLike | None,
    update: Callable[[Params], Params] | None = None,
    recorded: int = 0,
) -> Solution:
    """Take a fixed number of updates, by default multiplicative, and differentiate through them."""
    start = start if update else interior(start)  # another update takes its start as it is
    update = update or (lambda params: normalise(statistics(params)[1]))

    def measure(params: Params) -> History:
        value, counts = stop_gradient(statistics(params))
        return History(-value, stop_gradient(distance(params, counts)))

    def step(state: tuple[Params, Any]) -> tuple[Params, Any]:
        params, history = update(state[0]), state[1]
        append = lambda old, new: xp.append(old[1:], new)  # noqa: E731
        return params, history and tree_map(append, history, measure(params))

    empty = History(*xp.zeros((2, steps), start.prior.dtype)) if recorded else None
    params, history = repeat(step, (start, empty), steps)
    residual = measure(params).residual
    return Solution(params, residual <= tolerance(tol, start), xp.asarray(steps), residual, history)


def steps_to_record(history: bool, max_steps: ArrayLike) -> int:
    """The length of a history, which has to be known when the fit is compiled."""
    if history and is_traced(max_steps):
        raise InputError("a history has max_steps entries, so max_steps cannot be traced")
    return int(max_steps) if history else 0  # type: ignore[arg-type]


def regularised(statistics: Statistics, pseudo: Params) -> Statistics:
    """Add pseudo-labels to a criterion, which is a Dirichlet prior on each simplex."""

    def total(params: Params) -> tuple[Array, Params]:
        value, counts = statistics(params)
        terms = tree_map(lambda count, x: xp.sum(count * safe_log(x)), pseudo, params)
        return value + sum(terms), tree_map(xp.add, counts, pseudo)

    return total


def hold_prior(
    statistics: Statistics, start: Params, prior: ArrayLike | None
) -> tuple[Statistics, Params]:
    """A criterion and a start with which a known prior stays as it is."""
    if prior is None:
        return statistics, start
    known = xp.asarray(prior, start.prior.dtype)

    def held(params: Params) -> tuple[Array, Params]:
        value, counts = statistics(params._replace(prior=known))
        # Gradient solvers need a loss whose gradient matches the counts, so the divergence
        # from the known prior is added.
        value += known @ (safe_log(params.prior) - safe_log(known))
        return value, counts._replace(prior=known)

    return held, start._replace(prior=known)


def tolerance(tol: ArrayLike | None, like: Params) -> ArrayLike:
    """The default is tight enough for finite differences in float64, and attainable in float32."""
    if tol is not None:
        return tol
    return 1e-12 if like.prior.dtype == xp.float64 else 3e-6


def interior(params: Params, floor: float = _START_FLOOR) -> Params:
    """Lift entries at zero into the simplex."""
    return normalise(tree_map(partial(xp.maximum, floor), params))


def accelerated_em(
    update: Callable[[Any], tuple[Array, Any]], start: Flat, stopping: Stopping
) -> Solution:
    """For an update that also returns an objective, which it raises. That allows extrapolation."""

    def step(vector: Array) -> tuple[Array, Array, Array]:
        value, successor = update(start.at(vector))
        moved = start.vector_of(successor)
        return stop_gradient((value, moved, moved))

    stopping = stopping._replace(residual=largest_change)
    outcome = accelerate(step, stop_gradient(start.vector), stopping, Coordinates())
    optimum = _with_derivative(lambda tree: update(tree)[1], start, outcome[0].params)
    return as_solution(outcome, optimum, stopping)


def iterate_update(update: Callable[[Any], Any], start: Flat, stopping: Stopping) -> Solution:
    """For any update. The residual of `stopping` compares a tree with the one before it."""

    def advance(vector: Array) -> tuple[Array, Array, Array, Array]:
        moved = stop_gradient(start.vector_of(update(start.at(vector))))
        return moved, moved, vector, xp.zeros((), vector.dtype)

    def residual(new: Array, old: Array) -> Array:
        return stop_gradient(stopping.residual(start.at(new), start.at(old)))

    first = stop_gradient(start.vector)
    outcome = iterate(advance, first, begin(first, stopping), stopping._replace(residual=residual))
    return as_solution(outcome, _with_derivative(update, start, outcome[0].params), stopping)


def largest_change(new: Array, old: Array) -> Array:
    """A residual."""
    return xp.abs(new - old).max(initial=0)


def _with_derivative(update: Callable[[Any], Any], start: Flat, point: Array) -> Array:
    def attach(point: Array) -> Array:
        from jaxds.solve.implicit import differentiate_fixed_point  # it imports JAX

        return differentiate_fixed_point(lambda x: start.vector_of(update(start.at(x))), point)

    return with_derivative(point, attach)
