"""Symmetric NMF with imputed co-occurrences (Ibrahim and Fu, ICML 2021).

Stack H_m = A_m diag(d)^½ over the workers. By Eq. (3) the tables R_ml are the blocks of X = H Hᵀ.
Those of a worker with itself, and of pairs that never met, are missing.

1. Impute them: minimise Σ ‖R̂_ml − U_m U_lᵀ‖_F over the observed blocks, with ‖U_m‖_F ≤ 1 as it is
   for H_m. The norms are not squared, so that a poor table counts less. Reweighted least squares
   does this with the weights w_ml = 1 / ‖R̂_ml − U_m U_lᵀ‖_F.
2. U is H up to a rotation Q. Alternate H = max(U Q, 0) with the Q that brings U closest to H, which
   is an orthogonal Procrustes problem.
3. Column k of every H_m sums to √d[k], and scaled to sum to 1 it is that of A_m.

In the paper every table counts once. On sparse crowds most tables hold one or two tasks, so by
default we weight each by its number of tasks.

This file is also the example of a method written outside jaxds: it uses only names that `jaxds`
exports.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from optax.assignment import hungarian_algorithm

from jaxds.data import Annotations
from jaxds.errors import NotApplicableError
from jaxds.estimators.spa import spa
from jaxds.model.params import Params
from jaxds.moments.cooccurrence import Moments, cooccurrence
from jaxds.solve.loop import Solution

MAX_STEPS = 5000
MAX_ENTRIES = 2**24  # of all tables; thousands of steps over more would take hours
SOFTENING = 1e-2  # a norm r counts as √(r² + this²), so that an exact fit has a finite weight
DAMPING = 1e-3  # determines what a worker's few partners leave open, and moves no fixed point
FLOOR = 1e-6  # with a zero, one answer could rule a class out


def impute(
    factors: Array, first: Array, second: Array, tables: Array, importance: Array
) -> tuple[Array, Array]:
    """One step of 1 on the tables that were seen, and the criterion before it.

    Each U_m moves half way to its reweighted least-squares fit, as all move at once.
    """
    left, right = factors[first], factors[second]
    misfit = tables - _times(left, right.mT)
    squares = jnp.sum(misfit**2, axis=(1, 2))
    norms = jnp.sqrt(squares + SOFTENING**2)
    weight = (importance / norms)[:, None, None]

    def total(for_first: Array, for_second: Array) -> Array:
        sums = jnp.zeros_like(factors).at[first].add(weight * for_first)
        return sums.at[second].add(weight * for_second)

    grams = factors.mT @ factors
    descent = total(_times(misfit, right), _times(misfit.mT, left))
    criterion = importance @ (squares / (norms + SOFTENING))  # norms - SOFTENING, without rounding
    return _move(factors, descent, total(grams[second], grams[first])), criterion


def run_sym_nmf(
    data: Annotations,
    *,
    start: Params | None = None,
    paper: bool = False,
    tol: float | None = None,
    max_steps: int = MAX_STEPS,
) -> Solution:
    """The method `sym-nmf`. Any such function can be given to `jaxds.fit`."""
    moments = cooccurrence(data)
    if (tables := moments.observed_tables()[2]).size > MAX_ENTRIES:
        raise NotApplicableError(
            f"sym-nmf is too slow for the whole tables of {len(tables):,} pairs of workers. "
            "The methods spa-kl and em do not form them"
        )
    return sym_nmf(moments, start, paper=paper, tol=tol, max_steps=max_steps)


def sym_nmf(
    moments: Moments,
    start: Params | None = None,
    *,
    paper: bool = False,
    tol: ArrayLike | None = None,
    max_steps: ArrayLike = MAX_STEPS,
) -> Solution:
    """Estimate the model by symmetric NMF of the pairwise tables, with the missing ones imputed.

    The method is Ibrahim and Fu's (2021). It works under `jit` and `vmap`, and has no derivative.

    Args:
        moments: From `cooccurrence`.
        start: Gives the first U; by default `spa(moments)`. A worker with no partner keeps it.
        paper: Every table counts once, and not once for each of its tasks.
        tol: Each of the two stages stops when a step changes no entry by more, or its criterion by
            no larger share. By default 1e-8 in float64 and 1e-5 in float32.
        max_steps: For each stage.
    """
    start = spa(moments) if start is None else start
    if tol is None:
        tol = 1e-8 if start.prior.dtype == jnp.float64 else 1e-5
    return _fit(*moments.observed_tables(), start, paper, tol, max_steps)


@jax.jit
def _fit(
    first: Array,
    second: Array,
    counts: Array,
    start: Params,
    paper: ArrayLike,
    tol: ArrayLike,
    max_steps: ArrayLike,
) -> Solution:
    counts, start = jax.lax.stop_gradient((counts.astype(start.prior.dtype), start))
    tasks = counts.sum(axis=(1, 2))
    tables = counts / jnp.where(tasks > 0, tasks, 1)[:, None, None]
    importance = jnp.where(paper, tasks > 0, tasks)
    met = jnp.zeros(len(start.confusion), bool).at[first].max(tasks > 0).at[second].max(tasks > 0)
    met, stacked = met[:, None, None], start.confusion * jnp.sqrt(start.prior)
    factors, steps, change = _iterate(
        lambda factors: impute(factors, first, second, tables, importance), stacked, tol, max_steps
    )
    factors *= met

    def rotate(nonnegative: Array) -> tuple[Array, Array]:
        left, _, right = jnp.linalg.svd(jnp.einsum("mik,mih->kh", factors, nonnegative))
        turned = factors @ left @ right
        return jnp.maximum(turned, 0), jnp.sum(jnp.minimum(turned, 0) ** 2)

    nonnegative, turns, last = _iterate(rotate, stacked, tol, max_steps)
    # The order of the classes is free, and we take the one with the largest trace.
    answers, classes = hungarian_algorithm(-nonnegative.sum(axis=0))
    nonnegative = nonnegative[:, :, jnp.zeros_like(classes).at[answers].set(classes)]
    nonnegative = jnp.maximum(jnp.where(met, nonnegative, stacked), FLOOR)
    sums = nonnegative.sum(axis=1, keepdims=True)
    prior = jnp.mean(sums, axis=(0, 1), where=met | ~met.any()) ** 2
    residual = jnp.maximum(change, last)
    params = Params(nonnegative / sums, prior / prior.sum())
    return Solution(params, residual <= tol, steps + turns, residual)


def _move(factors: Array, descent: Array, gram: Array) -> Array:
    size = jnp.trace(gram, axis1=1, axis2=2)[:, None, None]
    ridge = jnp.where(size > 0, DAMPING * size, 1) * jnp.eye(gram.shape[1], dtype=gram.dtype)
    moved = factors + jnp.linalg.solve(gram + ridge, descent.mT).mT / 2
    return moved / jnp.maximum(jnp.linalg.norm(moved, axis=(1, 2), keepdims=True), 1)


def _times(a: Array, b: Array) -> Array:
    """`a @ b` for many small matrices, which is faster written as a sum."""
    return sum((a[:, :, k, None] * b[:, None, k] for k in range(a.shape[2])), jnp.zeros_like(a))


def _iterate(
    step: Callable[[Array], tuple[Array, Array]], start: Array, tol: ArrayLike, max_steps: ArrayLike
) -> tuple[Array, Array, Array]:
    """Repeat a step that gives a point and a criterion. Return the point, steps and last change."""

    def advance(state: tuple[Array, ...]) -> tuple[Array, ...]:
        point, steps, _, before = state
        new, value = step(point)
        change = jnp.fmin(jnp.abs(new - point).max(), jnp.abs(before - value) / value)
        return new, steps + 1, change, value

    never = jnp.asarray(jnp.inf, start.dtype)
    state: tuple[Array, ...] = start, jnp.asarray(0), never, never
    state = jax.lax.while_loop(lambda x: (x[2] > tol) & (x[1] < max_steps), advance, state)
    return state[0], state[1], state[2]
