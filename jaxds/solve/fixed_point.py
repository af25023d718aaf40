"""One way to fit, shared by the KL fit and EM: a loop, its stopping rule and its derivative.

A fit supplies `statistics(params)`, which returns the value of its objective and the expected
counts: for each parameter, the parameter times the objective's gradient in it. In EM that is the
number of labels that the parameter accounts for. Normalising the expected counts is the
multiplicative update, and every solver stops where that update no longer moves.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from jaxds._numerics.arrays import safe_log
from jaxds._numerics.backend import (
    Array,
    ArrayLike,
    repeat,
    stop_gradient,
    tree_map,
    with_derivative,
    xp,
)
from jaxds.model.params import Params, normalise
from jaxds.solve.loop import Solver, Statistics, distance

MAX_STEPS = 5000
# A multiplicative update cannot leave zero, so a start is moved this far inside the simplex.
_START_FLOOR = 1e-6


class Solution(NamedTuple):
    """Where an iterative fit stopped."""

    params: Params
    converged: Array  # whether the residual met the tolerance
    steps: Array
    residual: Array  # the largest change of a probability in one more multiplicative update


def solve(
    statistics: Statistics,
    start: Params,
    solver: Solver,
    tol: ArrayLike | None,
    max_steps: ArrayLike,
) -> Solution:
    """Iterate to a fixed point. Derivatives are those of that point, never of the loop or start."""
    tol = tolerance(tol, start)
    frozen: Statistics = lambda params: stop_gradient(statistics(params))  # noqa: E731
    found = solver(frozen, interior(stop_gradient(start)), tol, max_steps)

    def implicit_derivative(params: Params) -> Params:
        from jaxds.solve.implicit import differentiate  # it imports JAX

        return differentiate(statistics, params, found.counts)

    params = with_derivative(found.params, implicit_derivative)
    return Solution(params, found.residual <= tol, found.steps, found.residual)


def unrolled(
    statistics: Statistics,
    start: Params,
    steps: int,
    tol: ArrayLike | None,
    update: Callable[[Params], Params] | None = None,
) -> Solution:
    """Take a fixed number of updates, by default multiplicative, and differentiate through them."""
    update = update or (lambda params: normalise(statistics(params)[1]))
    params = repeat(update, interior(start), steps)
    residual = stop_gradient(distance(params, statistics(params)[1]))
    return Solution(params, residual <= tolerance(tol, start), xp.asarray(steps), residual)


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
        # Gradient solvers need a loss whose gradient matches the counts, so the cross-entropy
        # from the known prior is added.
        return value + known @ safe_log(params.prior), counts._replace(prior=known)

    return held, start._replace(prior=known)


def tolerance(tol: ArrayLike | None, like: Params) -> ArrayLike:
    """The default is tight enough for finite differences in float64, and attainable in float32."""
    if tol is not None:
        return tol
    return 1e-12 if like.prior.dtype == xp.float64 else 3e-6


def interior(params: Params) -> Params:
    """Lift entries at zero into the simplex."""
    return normalise(tree_map(partial(xp.maximum, _START_FLOOR), params))
