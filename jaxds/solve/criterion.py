"""Minimise any differentiable loss over the simplices, with the solvers of the built-in fits.

Those solvers work on expected counts, which a general loss does not have. But with g its gradient,
and c a positive number for each simplex,

    counts = x · (c − g + ⟨x, g⟩)

serve the same purpose: normalised, they are a gradient step of length 1 / c in the geometry of
mirror descent. We take c to be the loss's curvature, so that its scale and sign make no difference.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxds._numerics.arrays import smallest
from jaxds.errors import InputError
from jaxds.model.params import SIMPLEX, Params, check_shape, normalise, totals
from jaxds.notes import refusals
from jaxds.solve.fixed_point import MAX_STEPS, interior, steps_to_record
from jaxds.solve.implicit import differentiate
from jaxds.solve.loop import Solver, Statistics, Stopping
from jaxds.solve.optimisers import ROOTS, optimise
from jaxds.solve.solution import Solution, with_history

Loss = Callable[[Params], ArrayLike]

_SOLVERS = "optax", "mirror"
_START_FLOOR = 1e-4  # nearer to zero, the solvers would hardly feel an entry's gradient
_PROBES = 8
_LEAST_CURVATURE = 1e-6  # of a simplex that the loss ignores, as a share of the largest


def minimise(
    loss: Loss,
    start: Params,
    *,
    solver: Any = "optax",
    tol: ArrayLike | None = None,
    max_steps: ArrayLike = MAX_STEPS,
    history: bool = False,
) -> Solution:
    """Minimise `loss(params)` with every confusion column, and the prior, on the simplex.

    The solution is differentiable in whatever the loss closes over, by the implicit function
    theorem. It may have entries of zero. Where the loss is flat in some direction, the derivative
    is that of the nearest minimum. Each call compiles, so put `jax.jit` around repeated ones.

    Args:
        loss: From `Params` to a scalar, of any scale and sign.
        start: The fit ends in a local minimum, so start well, as at `spa(moments)`.
        solver: "optax" (L-BFGS), any optax optimiser, or "mirror" for mirror descent. An optimiser
            works on the square roots of the probabilities, scaled to a curvature of about 1.
        tol: Stop when a gradient step would change no such root by more. By default 1e-12 in
            float64 and 3e-6 in float32.
        max_steps: Stop there, with `converged` false.
        history: Record the loss and the residual at each step, in the solution's `history`.
    """
    check_shape(start, *jnp.shape(start.confusion)[:2])
    found = jax.eval_shape(lambda params: jnp.asarray(loss(params)), start)
    if found.shape:
        raise InputError(refusals.loss_is_no_scalar(found.shape))
    dtype = jnp.result_type(float, *start, found.dtype)
    if tol is None:
        tol = 1e-12 if dtype == jnp.float64 else 3e-6
    stopping = Stopping(tol, max_steps, steps_to_record(history, max_steps), _root_distance)
    fit = partial(_minimise, lambda params: jnp.asarray(loss(params), dtype), _find_solver(solver))
    start = Params(*(jnp.asarray(x, dtype) for x in start))
    return jax.jit(partial(fit, stopping))(start)


def _minimise(loss: Loss, solver: Solver, stopping: Stopping, start: Params) -> Solution:
    start = interior(jax.lax.stop_gradient(start), _START_FLOOR)
    curvature = jax.lax.stop_gradient(_curvature(loss, start))
    # The solvers take changes below the value's rounding for noise. A loss near zero is noisier
    # than its own rounding, so they get it less this constant.
    offset = curvature.prior.sum() + curvature.confusion.sum()

    def statistics(params: Params) -> tuple[Array, Params]:
        value, slope = _slope(loss, params)
        counts = jax.tree.map(lambda x, c, g: x * (c - g), params, curvature, slope)
        return -(value + offset), counts

    frozen: Statistics = lambda params: jax.lax.stop_gradient(statistics(params))  # noqa: E731
    found, history = solver(frozen, start, stopping)
    params = differentiate(statistics, found.params, found.counts, singular=True)
    solution = Solution(params, found.residual <= stopping.tol, found.steps, found.residual)
    return with_history(
        solution, history and history._replace(objective=history.objective - offset)
    )


def _slope(loss: Loss, params: Params) -> tuple[Array, Params]:
    """The loss, and g − ⟨x, g⟩ on each simplex."""
    value, gradient = jax.value_and_grad(loss)(params)
    means = totals(jax.tree.map(jnp.multiply, params, gradient))
    return value, jax.tree.map(jnp.subtract, gradient, means)


def _curvature(loss: Loss, start: Params) -> Params:
    """For each simplex, the size of the gradient and of its change in a few random directions.

    It is taken well inside the simplices, because at their edge a logarithm's has no bound.
    """
    inside = jax.tree.map(lambda x, axis: 0.8 * x + 0.2 / x.shape[axis], start, SIMPLEX)
    step, slope = 0.01, _slope(loss, inside)[1]

    def probe(key: Array) -> Params:
        def move(x: Array, key: Array) -> Array:
            return (
                x
                + step
                * jnp.sqrt(x)
                * jax.random.rademacher(key, x.shape, x.dtype)
                / x.shape[-1] ** 0.5
            )

        moved = _slope(loss, normalise(jax.tree.map(move, inside, Params(*jax.random.split(key)))))
        return jax.tree.map(lambda new, old: (new - old) / step, moved[1], slope)

    changes = jax.lax.map(probe, jax.random.split(jax.random.key(0), _PROBES))
    # Scaled first, since the squares of a large loss's gradient overflow float32.
    largest = jnp.max(jnp.array([jnp.abs(x).max() for x in (*changes, *slope)]))
    largest = jnp.where(largest > 0, largest, 1)
    squares = jax.tree.map(
        lambda x, change, g: x * (jnp.mean((change / largest) ** 2, axis=0) + (g / largest) ** 2),
        inside,
        changes,
        slope,
    )
    return jax.tree.map(lambda x: largest * (jnp.sqrt(x) + _LEAST_CURVATURE), totals(squares))


def _root_distance(params: Params, counts: Params) -> Array:
    """The change of the probabilities' roots, which shows a tiny entry that wants to grow."""
    changes = jax.tree.map(
        lambda new, old: jnp.max(jnp.abs(new - old) / (2 * jnp.sqrt(old + smallest(old)))),
        normalise(counts),
        params,
    )
    return jnp.maximum(*changes)


def _find_solver(solver: Any) -> Solver:
    if solver == "mirror":
        from jaxds.solve.mirror import mirror  # jaxopt is slow to import

        return partial(mirror, search=True)
    if solver == "optax" or hasattr(solver, "update"):
        return partial(optimise, optimiser=None if solver == "optax" else solver, chart=ROOTS)
    raise InputError(refusals.unknown_choice("solver", solver, _SOLVERS))
