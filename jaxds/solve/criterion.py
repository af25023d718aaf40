"""Minimise any differentiable loss: of any pytree, or of `Params` on their simplices.

The first is `solve.descent`. The second has the solvers of the built-in fits. They work on
expected counts, which a general loss does not have. But with g its gradient, and c a positive
number for each simplex,

    counts = x · (c − g + ⟨x, g⟩)

serve the same purpose: normalised, they are a gradient step of length 1 / c in the geometry of
mirror descent. We take c to be the loss's curvature, so that its scale and sign make no difference.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxds._numerics.arrays import smallest
from jaxds._numerics.backend import is_traced, precise
from jaxds._numerics.trees import Flat, free_leaves
from jaxds.errors import InputError, require_choice, warn
from jaxds.model.params import SIMPLEX, Params, check_shape, normalise, totals
from jaxds.solve.descent import (
    curvature_scale,
    default_tolerance,
    find_optimiser,
    minimise_from_host,
    minimise_vector,
)
from jaxds.solve.fixed_point import interior, steps_to_record, tolerance
from jaxds.solve.implicit import differentiate
from jaxds.solve.loop import MAX_STEPS, Solution, Solver, Statistics, Stopping, as_solution
from jaxds.solve.optimisers import ROOTS, optimise

Loss = Callable[[Any], ArrayLike]

_SOLVERS = "optax", "mirror"
_START_FLOOR = 1e-4  # nearer to zero, the solvers would hardly feel an entry's gradient
_PROBES = 8
_LEAST_CURVATURE = 1e-6  # of a simplex that the loss ignores, as a share of the largest


@precise()
def minimise(
    loss: Loss,
    start: Any,
    *,
    solver: Any = "optax",
    tol: ArrayLike | None = None,
    max_steps: ArrayLike = MAX_STEPS,
    history: bool = False,
) -> Solution:
    """Minimise `loss(params)` over the float leaves of any pytree, or over `Params`.

    Fields that a part names in `fixed` stay as they are.
    `Params` keep every confusion column, and the prior, on the simplex, and may end with entries of
    zero. The solution is differentiable in whatever the loss closes over, by the implicit function
    theorem. Where the loss is flat in some direction, the derivative is that of the nearest
    minimum. Each call compiles, so put `jax.jit` around repeated ones.

    Args:
        loss: From a tree like `start` to a scalar, of any scale and sign.
        start: The fit ends in a local minimum, so start well, as at `spa(moments)`.
        solver: "optax" (L-BFGS), any optax optimiser, or, for `Params`, "mirror" for mirror
            descent. Of `Params` an optimiser gets the square roots, scaled to a curvature near 1.
        tol: Stop when a gradient step would change no parameter, or no such root, by more. By
            default 1e-10 in float64 and 1e-5 in float32, or for `Params` 1e-12 and 3e-6.
        max_steps: Stop there, with `converged` false.
        history: Record the loss and the residual at each step, in the solution's `history`.
    """
    flat = Flat.of(start, free := free_leaves(start))
    if not len(flat.vector):
        raise InputError(
            "there is nothing to fit: the parameters are the float leaves, so write 0.0 for 0"
        )
    output = jax.eval_shape(lambda x: jnp.asarray(loss(flat.at(x))), flat.vector)
    if output.shape:
        raise InputError(f"the loss must return a scalar, not an array of shape {output.shape}")
    dtype = jnp.result_type(float, flat.vector, output)
    recorded = steps_to_record(history, max_steps)
    flat = Flat.of(start, free, dtype)

    def typed_loss(params: Any) -> Array:
        return jnp.asarray(loss(params), dtype)

    slope = jax.jit(jax.value_and_grad(lambda vector: typed_loss(flat.at(vector))))
    value, gradient = slope(flat.vector)
    is_concrete = not is_traced(value, gradient, tol, max_steps)
    if is_concrete and not np.isfinite(value):
        raise InputError(f"the loss is {float(value)} at the start, so it cannot be minimised")
    if isinstance(start, Params):
        check_shape(start, *jnp.shape(start.confusion)[:2])
        start = flat.at(flat.vector)
        stopping = Stopping(tolerance(tol, start), max_steps, recorded, _root_distance)
        return jax.jit(partial(_on_simplices, typed_loss, _find_solver(solver), stopping))(start)
    stopping = Stopping(default_tolerance(tol, flat), max_steps, recorded)
    if is_concrete and solver == "optax" and not history:
        solution = minimise_from_host(slope, flat.vector, *stopping[:2])
    else:
        solution = jax.jit(partial(_on_tree, typed_loss, find_optimiser(solver), stopping))(flat)
    if is_concrete and not solution.converged and solution.steps < max_steps:
        cause = "the loss or its gradient is not finite, or not smooth, near that point"
        warn([f"the fit stopped after {solution.steps} steps: {cause}"], depth=2)
    return solution._replace(params=flat.at(jnp.asarray(solution.params)))


def _on_tree(loss: Loss, optimiser: Any, stopping: Stopping, start: Flat) -> Solution:
    slope = jax.value_and_grad(lambda vector: loss(start.at(vector)))
    scale_at = partial(curvature_scale, lambda vector: slope(vector)[1])
    return minimise_vector(slope, scale_at, start, stopping, optimiser)


def _on_simplices(loss: Loss, solver: Solver, stopping: Stopping, start: Params) -> Solution:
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
    last, history = solver(frozen, start, stopping)
    params = differentiate(statistics, last.params, last.counts, singular=True)
    history = history and history._replace(objective=history.objective - offset)
    return as_solution((last, history), params, stopping)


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
            signs = jax.random.rademacher(key, x.shape, x.dtype)
            return x + step * jnp.sqrt(x / x.shape[-1]) * signs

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
    if not hasattr(solver, "update"):
        require_choice("solver", solver, _SOLVERS)
    return partial(optimise, optimiser=None if solver == "optax" else solver, chart=ROOTS)
