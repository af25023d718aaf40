"""Repeat an update of any pytree until it no longer moves, and differentiate where it stops.

The solutions hold the vector of the parameters, which `Flat.at` turns back into a tree.
"""

from collections.abc import Callable
from typing import Any

from jaxds._numerics.backend import Array, stop_gradient, with_derivative, xp
from jaxds._numerics.trees import Flat
from jaxds.solve.anderson import Coordinates, accelerate
from jaxds.solve.loop import Stopping, as_solution, begin, iterate
from jaxds.solve.solution import Solution


def ascend(update: Callable[[Any], tuple[Array, Any]], start: Flat, stopping: Stopping) -> Solution:
    """For an update that also returns an objective, which it raises. That allows extrapolation."""

    def step(vector: Array) -> tuple[Array, Array, Array]:
        value, successor = update(start.at(vector))
        moved = start.vector_of(successor)
        return stop_gradient((value, moved, moved))

    stopping = stopping._replace(residual=largest_change)
    outcome = accelerate(step, stop_gradient(start.vector), stopping, Coordinates())
    found = _with_derivative(lambda tree: update(tree)[1], start, outcome[0].params)
    return as_solution(outcome, found, stopping)


def settle(update: Callable[[Any], Any], start: Flat, stopping: Stopping) -> Solution:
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


def _with_derivative(update: Callable[[Any], Any], start: Flat, found: Array) -> Array:
    def attach(found: Array) -> Array:
        from jaxds.solve.implicit import differentiate_fixed_point  # it imports JAX

        return differentiate_fixed_point(lambda x: start.vector_of(update(start.at(x))), found)

    return with_derivative(found, attach)
