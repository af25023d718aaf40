"""The derivative of a fixed point, by the implicit function theorem."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.scipy.sparse.linalg import cg

from jaxds._numerics.arrays import smallest
from jaxds.model.params import Params, normalise, totals
from jaxds.solve.loop import Statistics

_MAX_STEPS = 2000


def differentiate(statistics: Statistics, found: Params, counts: Params) -> Params:
    """Return `found`, with the derivative that keeps it a fixed point of the update.

    With J the update's Jacobian, I - J is the objective's Hessian on the simplex divided by
    counts / params². Rescaled by the root of that it is symmetric, with eigenvalues in (0, 1] at
    a strict optimum, so conjugate gradients solve it. Where they fail the derivative is NaN.
    """
    point, unflatten = ravel_pytree(found)
    variance = ravel_pytree(jax.tree.map(jnp.divide, found, totals(counts)))[0]
    scale = jnp.sqrt(jnp.maximum(variance, smallest(variance)))

    def residual(point: Array) -> Array:
        # Normalising first leaves the directions off the simplex out of J.
        _, counts = statistics(normalise(unflatten(point)))
        return point - ravel_pytree(normalise(counts))[0]

    def tangent_solve(matvec: Callable[[Array], Array], target: Array) -> Array:
        forward, backward = partial(_solve, scale), partial(_solve, 1 / scale)
        return jax.lax.custom_linear_solve(matvec, target, forward, backward)

    return unflatten(jax.lax.custom_root(residual, point, lambda _, root: root, tangent_solve))


def _solve(scale: Array, matvec: Callable[[Array], Array], target: Array) -> Array:
    """Solve a system that `scale` makes symmetric."""

    def symmetric(x: Array) -> Array:
        return matvec(x * scale) / scale

    tol = 1e-8 if target.dtype == jnp.float64 else 1e-4
    target = target / scale
    size = jnp.maximum(jnp.abs(target).max(), smallest(target))
    target /= size
    solution, _ = cg(symmetric, target, tol=tol, maxiter=_MAX_STEPS)
    # The true residual: the one that conjugate gradients track drifts from it.
    solved = jnp.linalg.norm(symmetric(solution) - target) <= tol**0.5 * jnp.linalg.norm(target)
    return jnp.where(solved, solution * scale * size, jnp.nan)
