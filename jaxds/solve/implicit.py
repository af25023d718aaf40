"""The derivative of a fixed point, by the implicit function theorem."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.numpy.linalg import norm
from jax.scipy.sparse.linalg import cg, gmres

from jaxds._numerics.arrays import smallest
from jaxds.model.params import Params, normalise, totals
from jaxds.solve.loop import Statistics

Linear = Callable[[Array], Array]

LinearSolver = Callable[[Linear, Array, float], tuple[Array, Array]]  # also whether it succeeded
_MAX_STEPS, _ATTEMPTS, _RESTART = 2000, 8, 50


def differentiate(
    statistics: Statistics, params: Params, counts: Params, singular: bool = False
) -> Params:
    """Return `params`, with the derivative that keeps it a fixed point of the update.

    With J the update's Jacobian, I - J is the objective's Hessian on the simplex divided by
    counts / params². Rescaled by the root of that it is symmetric, with eigenvalues in (0, 1] at
    a strict optimum, so conjugate gradients solve it. Where they fail the derivative is NaN.

    If the Hessian may be `singular`, the system is solved by least squares. That gives the
    derivative of the nearest optimum.
    """
    point, unflatten = ravel_pytree(params)
    variance = ravel_pytree(jax.tree.map(jnp.divide, params, totals(counts)))[0]
    scale = jnp.sqrt(jnp.maximum(variance, smallest(variance)))

    def residual(point: Array) -> Array:
        # Normalising first leaves the directions off the simplex out of J.
        _, counts = statistics(normalise(unflatten(point)))
        return point - ravel_pytree(normalise(counts))[0]

    solver = least_squares if singular else _conjugate_gradients
    return unflatten(_root(residual, point, solver, scale))


def differentiate_minimum(gradient: Linear, point: Array, scale: Array) -> Array:
    """Return `point`, with the derivative that keeps the gradient there at zero.

    The Hessian, divided on both sides by `scale`, should have entries of about 1 at most.
    """
    return _root(lambda x: gradient(x) / scale**2, point, least_squares, 1 / scale)


def differentiate_fixed_point(update: Linear, point: Array) -> Array:
    """Return `point`, with the derivative that keeps it a fixed point of any update."""
    return _root(lambda x: x - update(x), point, _gmres, jnp.ones_like(point))


def _root(residual: Linear, point: Array, solver: LinearSolver, scale: Array) -> Array:
    def tangent_solve(matvec: Linear, target: Array) -> Array:
        forward, backward = partial(_solve, solver, scale), partial(_solve, solver, 1 / scale)
        return jax.lax.custom_linear_solve(matvec, target, forward, backward)

    return jax.lax.custom_root(residual, point, lambda _, root: root, tangent_solve)


def _solve(method: LinearSolver, scale: Array, matvec: Linear, target: Array) -> Array:
    """Solve a system that `scale` makes symmetric."""

    def symmetric(x: Array) -> Array:
        return matvec(x * scale) / scale

    tol = 1e-8 if target.dtype == jnp.float64 else 1e-4
    target = target / scale
    size = jnp.maximum(jnp.abs(target).max(), smallest(target))
    solution, solved = method(symmetric, target / size, tol)
    return jnp.where(solved, solution * scale * size, jnp.nan)


def _conjugate_gradients(matvec: Linear, target: Array, tol: float) -> tuple[Array, Array]:
    solution, _ = cg(matvec, target, tol=tol, maxiter=_MAX_STEPS)
    # The true residual: the one that conjugate gradients track drifts from it.
    return solution, norm(matvec(solution) - target) <= tol**0.5 * norm(target)


def _gmres(matvec: Linear, target: Array, tol: float) -> tuple[Array, Array]:
    sizes: dict[str, Any] = {"restart": _RESTART, "maxiter": _MAX_STEPS // _RESTART}
    solution, _ = gmres(matvec, target, tol=tol, solve_method="incremental", **sizes)
    return solution, norm(matvec(solution) - target) <= tol**0.5 * norm(target)


def least_squares(matvec: Linear, target: Array, tol: float) -> tuple[Array, Array]:
    """Conjugate gradients, without the target's part in the null space if that spoils the solution.

    With a tiny ridge r, that part is r times the solution. So it is subtracted, and we solve again.
    """
    tiny = 1e-9 if target.dtype == jnp.float64 else 1e-5

    def attempt(state: tuple[Array, ...]) -> tuple[Array, ...]:
        rest, _, _, attempts = state
        ridge = jnp.where(attempts > 0, tiny, 0).astype(rest.dtype)
        solution, solved = _conjugate_gradients(lambda x: matvec(x) + ridge * x, rest, tol)
        curved = jnp.abs(solution @ rest) >= 10 * tiny * (solution @ solution)
        rest = jnp.where(attempts > 0, rest - ridge * solution, rest)
        return rest, solution, solved & curved, attempts + 1

    first: tuple[Array, ...] = target, target, jnp.asarray(False), jnp.asarray(0)
    state = jax.lax.while_loop(lambda x: ~x[2] & (x[3] < _ATTEMPTS), attempt, first)
    return state[1], state[2]
