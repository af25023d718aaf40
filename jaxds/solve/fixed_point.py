"""One way to fit, shared by the KL fit and EM: a loop, its stopping rule and its derivative.

A fit supplies `statistics(params)`, which returns the value of its objective and the expected
counts: for each parameter, the parameter times the objective's gradient in it. In EM that is the
number of labels that the parameter accounts for. Normalising the expected counts is the
multiplicative update, and every solver stops where that update no longer moves.

The solutions hold the vector of the parameters, which `Flat.at` turns back into a tree.

Anderson acceleration of an update that never lowers the objective.

The plain updates move very slowly in directions that only the regulariser determines.
Extrapolating from the last few updates covers those in a few steps. On simplices it works on the
square roots of the probabilities, which keeps them positive and lets an entry reach zero.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from jaxds._numerics import backend
from jaxds._numerics.arrays import at_least, put, safe_log, smallest, solve_positive
from jaxds._numerics.backend import Array, ArrayLike, choose, is_traced, stop_gradient, tree_map, xp
from jaxds._numerics.trees import Flat
from jaxds.errors import InputError
from jaxds.model.params import Params, normalise, totals
from jaxds.solve import loop
from jaxds.solve.loop import History, Outcome, Solution, Solver, Statistics, Stopping, as_solution

# A point's objective, its expected counts and its successor.
Update = Callable[[Any], tuple[Array, Any, Any]]

_MEMORY = 8  # updates that are mixed
_SHORTER = 0.25  # a refused extrapolation is tried once more at this share of its length

# A multiplicative update cannot leave zero, so a start is moved this far inside the simplex.
_START_FLOOR = 1e-6


class Coordinates(NamedTuple):
    """The vector in which points are mixed. By default a point is that vector."""

    of: Callable[[Any], Array] = lambda point: point
    point: Callable[[Array], Any] = lambda vector: vector
    metric: Callable[[Any], Any] = lambda counts: 1  # how much each entry's move matters


def roots(like: Params) -> Coordinates:
    """The probabilities' square roots. Each simplex matters by the root of its total count."""

    def of(params: Params) -> Array:
        return xp.sqrt(xp.concatenate([params.confusion.ravel(), params.prior]))

    def point(vector: Array) -> Params:
        confusion, prior = xp.split(vector**2 + smallest(vector), [like.confusion.size])
        return normalise(Params(confusion.reshape(like.confusion.shape), prior))

    def metric(counts: Params) -> Array:
        return of(
            tree_map(lambda x, total: xp.broadcast_to(total, x.shape), counts, totals(counts))
        )

    return Coordinates(of, point, metric)


class Accepted(NamedTuple):
    """The best point so far."""

    params: Any
    counts: Any
    value: Array
    successor: Array  # the coordinates after one plain update
    move: Array  # that update, scaled by the metric


class Memory(NamedTuple):
    accepted: Accepted
    extrapolation: Array  # the next point to evaluate is the accepted one's successor plus this
    successors: Array  # (memory, entries) differences between consecutive accepted points
    moves: Array  # (memory, entries)
    kept: Array  # points accepted since the memory was cleared
    refused: Array  # whether the last point was


def multiplicative(
    statistics: Statistics,
    start: Params,
    stopping: Stopping,
    finish: Callable[[Params], Params] = lambda params: params,
    is_large: bool = False,
) -> Outcome:
    """Split each count among the classes, add up, normalise and `finish`. It needs no step size.

    If the problem `is_large`, the objective's logarithms would take most of a step. Its change then
    comes from the counts, which are its gradient in the parameters' logarithms.
    """

    def gain(new: Accepted, old: Accepted) -> Array:
        moves = tree_map(lambda a, b: xp.log(a / b), new.params, old.params)
        terms = tree_map(lambda a, b, x: xp.sum((a + b) * x), new.counts, old.counts, moves)
        return xp.add(*terms) / 2

    def update(params: Params) -> tuple[Array, Params, Params]:
        value, counts = statistics(params)
        return xp.sum(counts.prior) if skips else value, counts, finish(normalise(counts))

    skips = is_large and not stopping.recorded
    return accelerate(update, start, stopping, roots(start), *[gain] * skips)


def accelerate(
    update: Update,
    start: Any,
    stopping: Stopping,
    coordinates: Coordinates,
    gain: Callable[[Accepted, Accepted], Array] = lambda new, old: new.value - old.value,
) -> Outcome:
    """Iterate `update`, mixing its last results wherever that does not lower the objective."""
    flat = coordinates.of(start)
    # With a wider allowance, float32 can go round in circles of steps that each lose a little.
    rounding = 2 * xp.finfo(flat.dtype).eps

    def advance(memory: Memory) -> tuple[Memory, Any, Any, Array]:
        last = memory.accepted
        params = coordinates.point(last.successor + memory.extrapolation)
        value, counts, successor = update(params)
        target, metric = coordinates.of(successor), coordinates.metric(counts)
        new = Accepted(params, counts, value, target, (target - coordinates.of(params)) * metric)
        good = (memory.kept <= 1) | (gain(new, last) >= -rounding * xp.abs(last.value))

        slot = (memory.kept - 1) % _MEMORY

        def remember(past: Array, change: Array) -> Array:
            return put(past, slot, choose(good, change, past[slot]))

        successors = remember(memory.successors, new.successor - last.successor)
        moves = remember(memory.moves, new.move - last.move)
        mixture = _mix(at_least(moves, memory.kept), new.move, memory.kept)
        extrapolation = -mixture @ at_least(successors, memory.kept)
        # Extrapolation heads for any fixed point. If it points downhill, that point is a saddle,
        # so we go the other way.
        extrapolation *= xp.where((extrapolation * metric + new.move) @ new.move < 0, -1, 1)

        retry = good | ~memory.refused
        extrapolation = choose(good, extrapolation, memory.extrapolation * (_SHORTER * retry))
        kept = xp.where(retry, memory.kept + good, 1)
        new = choose(good, new, last)
        memory = Memory(new, extrapolation, successors, moves, kept, ~good)
        return memory, new.params, new.counts, new.value

    zeros, empty = xp.zeros_like(flat), xp.zeros((2, _MEMORY, len(flat)), flat.dtype)
    nothing = Accepted(start, start, xp.zeros((), flat.dtype), flat, zeros)
    memory = Memory(nothing, zeros, empty[0], empty[1], xp.asarray(0), xp.asarray(False))
    return loop.iterate(advance, memory, loop.begin(start, stopping), stopping)


def _mix(moves: Array, move: Array, kept: Array) -> Array:
    """The combination of the first `kept` of the `moves` that comes closest to `move`."""
    valid = xp.arange(len(moves)) < kept
    gram = xp.where(valid & valid[:, None], moves @ moves.T, 0)
    ridge = xp.finfo(gram.dtype).eps ** 0.5 * gram.diagonal() + smallest(gram)
    return solve_positive(gram + xp.diag(ridge), xp.where(valid, moves @ move, 0))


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
    start = interior(stop_gradient(start))
    outcome = backend.in_turn(solver, is_constant=True)(frozen, start, stopping)
    last = outcome[0]

    def implicit_derivative(params: Params) -> Params:
        from jaxds.solve.implicit import differentiate  # it imports JAX

        return differentiate(statistics, params, last.counts)

    return as_solution(outcome, backend.with_derivative(last.params, implicit_derivative), stopping)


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
        return History(-value, stop_gradient(loop.distance(params, counts)))

    def step(state: tuple[Params, Any]) -> tuple[Params, Any]:
        params, history = update(state[0]), state[1]
        append = lambda old, new: xp.append(old[1:], new)  # noqa: E731
        return params, history and tree_map(append, history, measure(params))

    empty = History(*xp.zeros((2, steps), start.prior.dtype)) if recorded else None
    params, history = backend.repeat(step, (start, empty), steps)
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
    outcome = loop.iterate(
        advance, first, loop.begin(first, stopping), stopping._replace(residual=residual)
    )
    return as_solution(outcome, _with_derivative(update, start, outcome[0].params), stopping)


def largest_change(new: Array, old: Array) -> Array:
    """A residual."""
    return xp.abs(new - old).max(initial=0)


def _with_derivative(update: Callable[[Any], Any], start: Flat, point: Array) -> Array:
    def attach(point: Array) -> Array:
        from jaxds.solve.implicit import differentiate_fixed_point  # it imports JAX

        return differentiate_fixed_point(lambda x: start.vector_of(update(start.at(x))), point)

    return backend.with_derivative(point, attach)
