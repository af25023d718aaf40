"""Anderson acceleration of an update that never lowers the objective.

The plain updates move very slowly in directions that only the regulariser determines.
Extrapolating from the last few updates covers those in a few steps. It works on the square roots
of the probabilities, which keeps them positive and lets an entry reach zero.
"""

from collections.abc import Callable
from typing import NamedTuple

from jaxds._numerics.arrays import put, smallest
from jaxds._numerics.backend import Array, choose, tree_map, xp
from jaxds.model.params import Params, normalise, totals
from jaxds.solve.loop import Outcome, Statistics, Stopping, iterate

# A point's objective, its expected counts and its successor.
Update = Callable[[Params], tuple[Array, Params, Params]]

_MEMORY = 8  # updates that are mixed
_SHORTER = 0.25  # a refused extrapolation is tried once more at this share of its length


class Accepted(NamedTuple):
    """The best point so far."""

    params: Params
    counts: Params
    value: Array
    successor: Array  # flat roots after one plain update
    move: Array  # that update, each simplex scaled by the root of its total count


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

    return accelerate(update, start, stopping)


def accelerate(update: Update, start: Params, stopping: Stopping) -> Outcome:
    """Iterate `update`, mixing its last results wherever that does not lower the objective."""
    flat = _flatten(start)
    rounding = 16 * xp.finfo(flat.dtype).eps

    def advance(memory: Memory) -> tuple[Memory, Params, Params, Array]:
        last = memory.accepted
        params = normalise(
            _unflatten((last.successor + memory.extrapolation) ** 2 + smallest(flat), start)
        )
        value, counts, successor = update(params)
        spread = tree_map(lambda x, total: xp.broadcast_to(total, x.shape), counts, totals(counts))
        old, roots, metric = (xp.sqrt(_flatten(x)) for x in (params, successor, spread))
        new = Accepted(params, counts, value, roots, (roots - old) * metric)
        good = (memory.kept <= 1) | (value >= last.value - rounding * xp.abs(last.value))

        slot = (memory.kept - 1) % _MEMORY
        successors, moves = (
            put(past, slot, xp.where(good, change, past[slot]))
            for past, change in (
                (memory.successors, new.successor - last.successor),
                (memory.moves, new.move - last.move),
            )
        )
        extrapolation = -_mix(moves, new.move, xp.arange(_MEMORY) < memory.kept) @ successors
        # Extrapolation heads for any fixed point. If it points downhill, that point is a saddle,
        # so we go the other way.
        extrapolation = xp.where(
            (extrapolation * metric + new.move) @ new.move < 0, -extrapolation, extrapolation
        )

        retry = good | ~memory.refused
        extrapolation = xp.where(good, extrapolation, memory.extrapolation * _SHORTER * retry)
        kept = xp.where(retry, memory.kept + good, 1)
        new = choose(good, new, last)
        memory = Memory(new, extrapolation, successors, moves, kept, ~good)
        return memory, new.params, new.counts, new.value

    zeros, empty = xp.zeros_like(flat), xp.zeros((2, _MEMORY, len(flat)), flat.dtype)
    nothing = Accepted(start, start, xp.zeros((), flat.dtype), xp.sqrt(flat), zeros)
    memory = Memory(nothing, zeros, empty[0], empty[1], xp.asarray(0), xp.asarray(False))
    return iterate(advance, memory, start, stopping)


def _mix(moves: Array, move: Array, valid: Array) -> Array:
    """The combination of the valid `moves` that comes closest to `move`."""
    gram = xp.where(valid & valid[:, None], moves @ moves.T, 0)
    ridge = xp.finfo(gram.dtype).eps ** 0.5 * gram.diagonal() + smallest(gram)
    return xp.linalg.solve(gram + xp.diag(ridge), xp.where(valid, moves @ move, 0))


def _flatten(params: Params) -> Array:
    return xp.concatenate([params.confusion.ravel(), params.prior])


def _unflatten(flat: Array, like: Params) -> Params:
    size = like.confusion.size
    return Params(flat[:size].reshape(like.confusion.shape), flat[size:])
