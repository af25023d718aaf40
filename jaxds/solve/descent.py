"""Minimise a loss of any pytree by its gradient, and differentiate the minimum.

Curvature differs by orders of magnitude between a busy worker and a rare one, or between covariates
in different units. So L-BFGS works on parameters that are scaled to a curvature of about 1, and the
residual is the step that the gradient and this curvature suggest. The curvature changes on the way,
so it is measured anew after ever longer stages.

Under a transformation the loop is optax's, and is compiled whole. Outside one it is SciPy's, and
only the gradient is compiled, which takes a fraction of the time.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from jaxds._numerics.backend import (
    Array,
    ArrayLike,
    load_jax,
    numpy_for,
    scan,
    stop_gradient,
    tree_map,
    while_loop,
    xp,
)
from jaxds._numerics.trees import Flat
from jaxds.errors import InputError
from jaxds.solve.loop import Outcome, Solution, Stopping, as_solution, begin

Slope = Callable[[Array], tuple[Array, Array]]  # from a vector to the loss and its gradient

_PROBES, _ROUNDS = 4, 4
_FIRST_STAGE, _MEMORY = 100, 30  # steps of L-BFGS
_STALLS = 4  # stages that may end early, as the first does when the loss is down to its rounding
_FLAT = 1e-12  # as a share of the largest curvature, below which a parameter has none
_ROUNDING = 1e-8  # as a share of the loss


def default_tolerance(tol: ArrayLike | None, start: Flat) -> ArrayLike:
    """Tight enough for finite differences in float64, and attainable in float32."""
    return (1e-10 if start.vector.dtype == np.float64 else 1e-5) if tol is None else tol


def find_optimiser(solver: Any) -> Any:
    """An optax optimiser, or None for the default."""
    if solver not in (None, "optax") and not hasattr(solver, "update"):
        raise InputError(
            f"the solver {solver!r} cannot fit this model: choose optax or give an optax optimiser"
        )
    return solver if hasattr(solver, "update") else None


def curvature_scale(gradient: Callable[[Array], Array], point: Array) -> Array:
    """The root of each parameter's curvature, from products of the Hessian with random signs.

    It makes the rows of the scaled Hessian about equally long (Ruiz, 2001). It is rounded to powers
    of two, so that a small change of the data does not turn the solver along a flat direction.
    """
    jax, point = load_jax(), stop_gradient(point)
    improve = partial(_equilibrate, partial(jax.lax.map, jax.linearize(gradient, point)[1]))
    scale = scan(improve, xp.ones_like(point), _signs(point))
    return stop_gradient(xp.exp2(xp.round(xp.log2(scale))))


def difference_scale(gradient: Callable[[Any], Any], point: Any, dtype: Any = float) -> Any:
    """The same in NumPy, by finite differences of a gradient that is computed in `dtype`."""
    reach, here = np.finfo(dtype).eps ** (1 / 3), gradient(point)

    def products(rows: np.ndarray) -> np.ndarray:
        lengths = reach / np.abs(rows).max(axis=1, keepdims=True)
        return np.array([gradient(point + x) - here for x in rows * lengths]) / lengths

    scale = reduce(partial(_equilibrate, products), _signs(point), np.ones_like(point))
    return np.exp2(np.round(np.log2(scale)))


def _signs(point: Any) -> np.ndarray:
    shape = _ROUNDS, _PROBES, len(point)
    return np.random.default_rng(0).choice([-1, 1], shape).astype(point.dtype)


def _equilibrate(products: Callable[[Any], Any], scale: Any, signs: Any) -> Any:
    """One round, in NumPy or JAX alike."""
    rows = abs(products(signs / scale) / scale).mean(axis=0)
    return scale * numpy_for(rows).where(rows > _FLAT * rows.max(initial=0), rows, 1) ** 0.5


def minimise_from_host(slope: Any, start: Any, tol: Any, max_steps: Any) -> Solution:
    """`minimise_vector` for a compiled `slope`, with a curvature from its finite differences."""
    dtype, point = start.dtype, np.asarray(start, float)
    widest = np.zeros_like(point)

    def evaluate(vector: np.ndarray) -> tuple[Any, Any]:
        return tree_map(lambda x: np.asarray(x, float), slope(vector.astype(dtype)))

    def nearby(vector: np.ndarray) -> tuple[Any, Any]:
        """The change of the loss by the trapezoid rule, which unlike the loss has no rounding."""
        new = evaluate(vector)[1]
        return (new + gradient) @ (vector - point) / 2, new

    steps, limit, residual, stalls = 0, 0, np.inf, 0
    value, gradient = evaluate(point)
    while np.isfinite(value + gradient.sum()):
        scale = difference_scale(lambda x: evaluate(x)[1], point, dtype)
        # A parameter that heads for infinity loses its curvature, and must still be let to stop.
        widest = np.maximum(widest, scale)
        residual = np.abs(gradient / widest**2).max(initial=0)
        if residual <= tol or steps >= max_steps or stalls == _STALLS:
            break
        limit = min(2 * limit + _FIRST_STAGE, max_steps - steps)
        until = Stopping(tol * np.min(widest**2 / scale) / np.min(scale), limit)
        stage = scipy_lbfgs(nearby if stalls else evaluate, point, until, scale, memory=_MEMORY)
        point, steps = np.asarray(stage.params), steps + int(stage.steps)
        stalls += int(stage.steps) < limit
        value, gradient = evaluate(point)
    ending = residual <= tol, steps, dtype.type(residual)
    return Solution(point.astype(dtype), *map(np.asarray, ending))  # type: ignore[arg-type]


def minimise_vector(
    slope: Slope,
    scale_at: Callable[[Array], Array],
    start: Flat,
    stopping: Stopping,
    optimiser: Any = None,
) -> Solution:
    """The solution holds the vector of the parameters. An optax optimiser sees them as a tree."""
    import optax  # these are slow to import

    from jaxds.solve.implicit import differentiate_minimum
    from jaxds.solve.optimisers import Report, follow

    start = stop_gradient(start)

    def loss(vector: Array) -> tuple[Array, Report]:
        """Its gradient is the one that `slope` returns, which need not come from `jax.grad`."""
        point = stop_gradient(vector)
        value, gradient = stop_gradient(slope(point))
        return value + xp.sum(gradient * (vector - point)), (point, gradient, -value)

    def stage(carry: tuple[Outcome, Array, Array]) -> tuple[Outcome, Array, Array]:
        so_far, widest, limit = carry
        point = so_far[0].params
        scale = scale_at(point)
        # A parameter that heads for infinity loses its curvature, and must still be let to stop.
        widest = xp.maximum(widest, scale)
        until = stopping._replace(residual=lambda _, grad: xp.abs(grad / widest**2).max(initial=0))
        if optimiser is not None:
            free = start.parameters_at(point)
            last = follow(optimiser, lambda x: loss(start.vector_of(x)), free, so_far, until)
            return last, widest, limit + stopping.max_steps + 1
        limit = 2 * limit + _FIRST_STAGE
        until = until._replace(max_steps=xp.minimum(limit, stopping.max_steps))
        lbfgs = optax.lbfgs(memory_size=_MEMORY)
        return follow(lbfgs, lambda x: loss(x / scale), point * scale, so_far, until), widest, limit

    def unfinished(carry: tuple[Outcome, Array, Array]) -> Array:
        (last, _), _, limit = carry
        return (last.steps == limit) & (last.residual > stopping.tol)

    first = begin(start.vector, stopping), xp.zeros_like(start.vector), xp.asarray(0)
    outcome, scale, _ = while_loop(unfinished, stage, first)
    last = differentiate_minimum(lambda x: slope(x)[1], outcome[0].params, scale)
    return as_solution(outcome, last, stopping)


def scipy_lbfgs(
    slope: Callable[[Any], tuple[Any, Any]],
    start: Any,
    stopping: Stopping,
    scale: Any = 1.0,
    within: tuple[Any, Any] = (-np.inf, np.inf),
    memory: int = 10,
) -> Solution:
    """SciPy's L-BFGS, which compiles nothing and can keep the parameters `within` bounds."""
    from scipy.optimize import Bounds, minimize  # slow to import

    def scaled(free: np.ndarray) -> tuple[Any, Any]:
        value, gradient = slope(free / scale)
        return value, gradient / scale

    limits = {"maxiter": stopping.max_steps, "ftol": 0, "gtol": stopping.tol * np.min(scale)}
    limits["maxcor"] = memory
    bounds = Bounds(within[0] * scale, within[1] * scale)
    result = minimize(scaled, start * scale, jac=True, bounds=bounds, options=limits)
    gradient = np.abs(np.clip(result.x - result.jac, bounds.lb, bounds.ub) - result.x)
    residual = np.max(gradient / scale)
    # SciPy also stops when its line search fails. That is convergence only where the gain that the
    # gradient promises is lost in rounding. Both comparisons are false for a NaN.
    at_rounding = result.status != 1 and gradient.max() ** 2 <= _ROUNDING * (1 + abs(result.fun))
    converged = np.isfinite(result.fun) and (residual <= stopping.tol or at_rounding)
    return Solution(result.x / scale, converged, result.nit, residual)
