"""Fit hyperparameters h with the other parameters θ integrated out, by Laplace's method.

With f the loss, θ(h) its minimum in θ and H its Hessian in θ there, the marginal loss is

    L(h) = f(θ(h), h) + ½ log det H

The joint minimum of f would draw a spread to zero or to infinity. The gradient of log det H is the
trace of H⁻¹ dH, which a few products with H give: exactly for few parameters, and else by random
signs (Hutchinson, 1989). So no Hessian is formed, and a quasi-Newton method finds the zero of L's
gradient without its value.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.sparse.linalg import cg

from jaxds._numerics.backend import choose, holds_tracer
from jaxds.solve.descent import curvature_scale
from jaxds.solve.loop import Solution

Gradient = Callable[[Array], Array]

_PROBES, _FLOATS, _FEWEST = 64, 2**14, 4  # at most, their entries in all, and at least
_RIDGE = 1e-7  # beside a curvature of about 1, for directions in which the loss is flat
_MAX_STEPS, _MAX_PRODUCTS = 60, 500


class Marginal(NamedTuple):
    """At a point of all parameters."""

    gradient: Array  # of L, if θ is at its minimum
    step: Array  # Newton's step toward that minimum, with zeros for h
    path: Array  # (hyperparameters, parameters) how all parameters move with each


def marginal(gradient: Gradient, point: Array, hyper: np.ndarray) -> Marginal:
    """`gradient` is that of f, and `hyper` holds the positions of h."""
    size, scale = len(point), curvature_scale(gradient, point)
    inner = np.isin(np.arange(size), hyper, invert=True) / scale
    slope, hessian = jax.linearize(gradient, point)
    count = min(np.clip(_FLOATS // size, _FEWEST, _PROBES), size)
    signs = np.random.default_rng(0).choice([-1, 1], size).astype(point.dtype)
    probes = signs * (np.arange(count)[:, None] == np.arange(size) % count)
    units = np.equal.outer(hyper, np.arange(size)).astype(point.dtype)

    def solve(target: Array) -> Array:
        def product(x: Array) -> Array:
            return inner * hessian(inner * x) + _RIDGE * x

        tol = jnp.finfo(point.dtype).eps ** 0.6
        return inner * cg(product, inner * target, tol=tol, maxiter=_MAX_PRODUCTS)[0]

    targets = jnp.vstack([slope, jax.vmap(hessian)(units), probes * scale])
    step, moves, solved = jnp.split(jax.vmap(solve)(targets), [1, 1 + len(hyper)])

    def trace(at: Array) -> Array:
        return jnp.sum(solved * jax.vmap(jax.linearize(gradient, at)[1])(probes * inner))

    return Marginal((units - moves) @ (slope + jax.grad(trace)(point) / 2), -step[0], units - moves)


def minimise_marginal(
    fit_inner: Callable[[Array], Solution],
    slope: Callable[[Array], Marginal],
    start: Array,
    hyper: np.ndarray,
    tol: Any,
) -> Solution:
    """BFGS on h, in steps of at most 1. `fit_inner` minimises over θ, from where the path leads."""

    def advance(state: tuple[Any, ...]) -> tuple[Any, ...]:
        last, gradient, path, inverse, turn = state
        move = -inverse @ gradient
        move /= jnp.maximum(jnp.abs(move).max(), 1)
        fitted = fit_inner(last.params + move @ path)
        new, _, ahead = slope(fitted.params)
        change = new - gradient
        left = jnp.eye(len(hyper), dtype=move.dtype) - jnp.outer(move, change) / (move @ change)
        updated = left @ inverse @ left.T + jnp.outer(move, move) / (move @ change)
        updated = jnp.where(move @ change > 0, updated, 2 * inverse)
        updated = jnp.where(turn == 0, inverse / (1 + jnp.abs(new).max()), updated)
        fitted = fitted._replace(steps=last.steps + fitted.steps, residual=jnp.abs(new).max())
        moved, stayed = (fitted, new, ahead, updated), (last, gradient, path, inverse / 4)
        return *choose(jnp.isfinite(new).all(), moved, stayed), turn + 1

    def unfinished(state: tuple[Any, ...]) -> Array:
        return (state[0].residual > tol) & (state[-1] < _MAX_STEPS)

    first = Solution(start, jnp.asarray(False), jnp.asarray(0), jnp.asarray(jnp.inf, start.dtype))
    zeros, eye = (
        jnp.zeros((len(hyper), len(start)), start.dtype),
        jnp.eye(len(hyper), dtype=start.dtype),
    )
    state = first, zeros[:, 0], zeros, eye, 0
    if holds_tracer(state):
        state = jax.lax.while_loop(unfinished, advance, state)
    while not holds_tracer(state) and unfinished(state):
        state = advance(state)
    return state[0]._replace(converged=state[0].converged & (state[0].residual <= tol))
