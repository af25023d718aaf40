"""Anderson acceleration of an update that never lowers the objective.

The plain updates move very slowly in directions that only the regulariser determines.
Extrapolating from the last few updates covers those in a few steps. On simplices it works on the
square roots of the probabilities, which keeps them positive and lets an entry reach zero.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from jaxds._numerics.arrays import put, smallest
from jaxds._numerics.backend import Array, choose, tree_map, xp
from jaxds.model.params import Params, normalise, totals
from jaxds.solve.loop import Outcome, Statistics, Stopping, begin, iterate

# A point's objective, its expected counts and its successor.
Update = Callable[[Any], tuple[Array, Any, Any]]

_MEMORY = 8  # updates that are mixed
_SHORTER = 0.25  # a refused extrapolation is tried once more at this share of its length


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
) -> Outcome:
    """Split each count among the classes, add up, normalise and `finish`. It needs no step size."""

    def update(params: Params) -> tuple[Array, Params, Params]:
        value, counts = statistics(params)
        return value, counts, finish(normalise(counts))

    return accelerate(update, start, stopping, roots(start))


def accelerate(update: Update, start: Any, stopping: Stopping, coordinates: Coordinates) -> Outcome:
    """Iterate `update`, mixing its last results wherever that does not lower the objective."""
    flat = coordinates.of(start)
    rounding = 16 * xp.finfo(flat.dtype).eps

    def advance(memory: Memory) -> tuple[Memory, Any, Any, Array]:
        last = memory.accepted
        params = coordinates.point(last.successor + memory.extrapolation)
        value, counts, successor = update(params)
        target, metric = coordinates.of(successor), coordinates.metric(counts)
        new = Accepted(params, counts, value, target, (target - coordinates.of(params)) * metric)
        good = (memory.kept <= 1) | (value >= last.value - rounding * xp.abs(last.value))

        slot = (memory.kept - 1) % _MEMORY

        def remember(past: Array, change: Array) -> Array:
            return put(past, slot, choose(good, change, past[slot]))

        successors = remember(memory.successors, new.successor - last.successor)
        moves = remember(memory.moves, new.move - last.move)
        extrapolation = -_mix(moves, new.move, xp.arange(_MEMORY) < memory.kept) @ successors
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
    return iterate(advance, memory, begin(start, stopping), stopping)


def _mix(moves: Array, move: Array, valid: Array) -> Array:
    """The combination of the valid `moves` that comes closest to `move`."""
    gram = xp.where(valid & valid[:, None], moves @ moves.T, 0)
    ridge = xp.finfo(gram.dtype).eps ** 0.5 * gram.diagonal() + smallest(gram)
    return xp.linalg.solve(gram + xp.diag(ridge), xp.where(valid, moves @ move, 0))
