"""Standard errors of a crowd, and what its labels identify, from the curvature at its fit.

For the likelihood the covariance is H⁻¹, with H the curvature of the criterion and the priors.
Pairs that share a task are not independent, so theirs is Godambe's H⁻¹ (J + P) H⁻¹, with J the
scatter of the tasks' gradients and P the priors' curvature.

A direction is flat if no task's likelihood changes along it. A quantity that moves along a flat
direction is not identified, and its standard error is infinite, whatever the priors say. Two
exceptions change no probability at all: a redundancy that a prior removes, such as GLAD's scale,
and a constant that is added to the logits of a softmax.
"""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from jaxds._numerics.arrays import put
from jaxds._numerics.backend import (
    always,
    as_arrays,
    holds_tracer,
    jit,
    on_numpy,
    precise,
    shape_of,
    xp,
)
from jaxds._numerics.trees import Flat, arrays, is_float, map_leaves
from jaxds.data import Annotations
from jaxds.errors import require_kind
from jaxds.estimators.crowd import Labels, Problem, is_pairs, with_shares
from jaxds.estimators.recipes import with_known
from jaxds.estimators.source import Source
from jaxds.model.crowd import Crowd, class_logs, factors, flatten, infer_states
from jaxds.solve.descent import curvature_scale
from jaxds.solve.implicit import least_squares
from jaxds.solve.laplace import marginal

DENSE = 3000  # parameters up to which H is formed
_PROBES = 64  # beyond that, the solves for each array. One with no more entries is still exact
_SCORED, _SCORE_FLOATS = 500, 2**25  # parameters, and their scores, up to which those are formed
_BATCH_FLOATS = 2**22  # labels times states times the directions that are followed side by side
_MOVES, _SOLVE_TOL = 1e-4, 1e-5


class Curvature(NamedTuple):
    """In the parameters' own units, but `flat` acts on parameters that are times `scale`."""

    covariance: Array  # with the flat directions left out
    flat: Array  # the projection onto those
    scale: Array


@precise()
def standard_errors(
    data: Annotations,
    crowd: Crowd,
    of: Callable[[Crowd], Any] | None = None,
    criterion: str = "likelihood",
) -> Any:
    """The standard errors of a fitted crowd. They are infinite for what the labels do not identify.

    Args:
        data: The labels that it was fitted to.
        crowd: From `fit_crowd`.
        of: A function from a crowd to any pytree of arrays, such as sensitivities and a prevalence.
            By default the errors are those of the parameters, in the crowd's structure, with zeros
            for what is fixed. The logits of a softmax get the errors of their contrasts.
        criterion: That of the fit.
    """
    require_kind(data, "Annotations", "answer")
    crowd = with_shares(crowd, data)
    dtype = flatten(crowd).vector.dtype
    is_concrete = not holds_tracer((flatten(crowd), data))
    # float32 can hardly tell flat from weak, and the linear algebra is slow to compile.
    with on_numpy() if is_concrete else nullcontext():
        flat = Flat.of(crowd, dtype=np.float64 if is_concrete else dtype)
        data = data.in_numpy() if is_concrete else data
        errors = Optimum(data, flat.at(flat.vector), criterion).errors(of)
    return map_leaves(lambda x: as_arrays(x.astype(dtype)) if is_float(x) else x, errors)


class Optimum:
    """A crowd at its optimum, with any known answers and history that the fit counted."""

    def __init__(
        self, data: Annotations, crowd: Crowd, criterion: str, gold: Any = None, history: Any = None
    ) -> None:
        source, known = with_known(Source(data), crowd, criterion, gold, history)
        self.flat, self.curvature = flatten(crowd), None
        labels = Labels.of(source.data, source.weights, source.task_weights, criterion)
        self.problem, size = Problem(labels, self.flat, known), len(self.flat.vector)
        states = shape_of(lambda: class_logs(crowd, data))[-1]
        self.batch = min(max(_BATCH_FLOATS // (states * max(len(data), size)), 1), max(size, 1))
        self.is_sandwich = is_pairs(criterion)
        if size <= DENSE:
            curvature = _curvature(self.problem, self.batch, has_scores(data, crowd, states))
            if self.is_sandwich:
                sandwich = self._filled(curvature.covariance) @ curvature.covariance
                curvature = curvature._replace(covariance=sandwich)
            self.curvature = curvature

    @property
    def parameters(self) -> int:
        """How many are identified."""
        flat = 0 if self.curvature is None else round(np.trace(self.curvature.flat))
        return len(self.flat.vector) - flat

    def errors(self, of: Callable[[Crowd], Any] | None = None) -> Any:
        """As `standard_errors`."""
        flat, curvature = self.flat, self.curvature
        if of is None:
            errors = self._probed() if curvature is None else _errors(flat, curvature)
            return as_errors(flat, errors)
        values, slopes = _slopes(flat, of, 0 if curvature is None else self.batch)
        if curvature is None:
            errors = xp.sqrt(self._variances(slopes.T).sum(axis=1))
        else:
            errors = _errors(flat, curvature, slopes)
        values, structure = jax.tree.flatten(values)
        pieces = xp.split(errors, np.cumsum([x.size for x in values])[:-1])
        return jax.tree.unflatten(structure, map(xp.reshape, pieces, map(np.shape, values)))

    def _probed(self) -> Array:
        """Parameters share a solve, with random signs, which averages their covariances away."""
        probe, probes = np.zeros(size := len(self.flat.vector), int), 0
        for places in arrays(self.flat.parameters_at(np.arange(size))):
            probe[np.ravel(places)] = probes + np.arange(places.size) % _PROBES
            probes += min(places.size, _PROBES)
        signs = np.random.default_rng(0).choice([-1.0, 1.0], size)
        scale = _scale(self.problem)
        rows = signs * (np.arange(probes)[:, None] == probe) * scale
        variance = self._variances(rows).sum(axis=0)
        errors = xp.where(variance > 1e-7, xp.sqrt(variance), xp.inf) / scale
        return put(errors, self.problem.hyper, xp.nan)

    def _variances(self, rows: Array) -> Array:
        """Each row times its product with the covariance. Hyperparameters count as known."""
        solved = _solve(self.problem, rows, self.batch)
        if self.is_sandwich:
            solved = _solve(self.problem, self._filled(solved), self.batch)
        return rows * solved

    def _filled(self, rows: Array) -> Array:
        """The labels are closed over, as only concrete ones show which pairs exist."""
        return jit(when=always)(partial(_filling, self.problem, self.batch))(rows)


def as_errors(flat: Flat, errors: Any) -> Crowd:
    """A vector of errors in the structure of a crowd, with zeros for what is fixed."""
    zeros: Any = tuple(np.zeros(x.shape, x.dtype) if is_float(x) else x for x in flat.constants)
    return replace(flat, constants=zeros).at(errors)


def has_scores(data: Annotations, crowd: Crowd, states: int) -> bool:
    """Whether the tasks' gradients can show the flat directions. That needs few parameters."""
    size, tasks = len(flatten(crowd).vector), len(data.tasks)
    is_hierarchical = any(hasattr(part, "hyper") for part in crowd)  # its priors are the model
    is_small = size <= min(_SCORED, tasks / 3) and size * tasks * states <= _SCORE_FLOATS
    return is_small and not is_hierarchical


def _jacobian(function: Callable[[Array], Any], point: Array, batch: int) -> Any:
    """With the parameters along the first axis."""
    rounds = -(-len(point) // batch)  # equal ones, as a remainder would be compiled by itself
    batch = -(-len(point) // rounds)
    directions = jnp.eye(rounds * batch, len(point), dtype=point.dtype).reshape(rounds, batch, -1)
    slopes = jax.lax.map(jax.vmap(jax.linearize(function, point)[1]), directions)
    return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:])[: len(point)], slopes)


def _null_space(matrix: Array, tol: float) -> tuple[Array, Array]:
    """Of a symmetric matrix with a diagonal of about 1: the projection, and the pseudo-inverse."""
    values, vectors = xp.linalg.eigh(xp.nan_to_num(matrix + matrix.T) / 2)
    is_null = values < max(tol, 200 * xp.finfo(matrix.dtype).eps)
    inverse = (vectors / xp.where(is_null, xp.inf, values)) @ vectors.T
    return (vectors * is_null) @ vectors.T, inverse


def _normalised(matrix: Array, like: Array) -> tuple[Array, Array]:
    scale = xp.sqrt(xp.abs(like.diagonal()))
    scale = xp.where(scale > 0, scale, 1)
    return matrix / scale / scale[:, None], scale


@jit(when=always, static=("batch",))
def _hessian(problem: Problem, batch: int) -> Array:
    point, hyper = problem.flat.vector, problem.hyper
    if problem.labels.moments is None:  # the general E-step compiles faster than its kernels
        problem = problem._replace(labels=problem.labels._replace(tiles=None))
    hessian = _jacobian(problem.gradient, point, batch)
    if not len(hyper):
        return hessian
    # Along the path of the other parameters, the curvature is that of the marginal loss.
    (_, _, path), push = jax.linearize(partial(marginal, problem.gradient, hyper=hyper), point)
    excess = jax.vmap(push)(path).gradient - path @ hessian @ path.T
    return hessian.at[np.ix_(hyper, hyper)].add(excess)


@jit(when=always, static=("batch",))
def _scatters(flat: Flat, data: Annotations, batch: int) -> tuple[Array, ...]:
    """Those of the gradients of the tasks' posteriors, and of their log-likelihoods."""
    slopes = _jacobian(lambda x: infer_states(factors(flat.at(x), data), data), flat.vector, batch)
    return tuple(x.reshape(len(x), -1) @ x.reshape(len(x), -1).T for x in slopes)


@jit(static=("batch", "scored"))
def _curvature(problem: Problem, batch: int, scored: bool) -> Curvature:
    hessian = _hessian(problem, batch)
    scaled, scale = _normalised(hessian, hessian)
    flat, inverse = _null_space(scaled, 1e-6)
    covariance = inverse / scale / scale[:, None] + 0 * hessian.sum()  # which passes a NaN on
    if not scored:
        return Curvature(covariance, flat, scale)
    of_beliefs, information = _scatters(problem.flat, problem.labels.data, batch)
    everything = information + of_beliefs
    information, scale = _normalised(information, everything)
    redundant = _null_space(_normalised(everything, everything)[0], 1e-11)[0]
    by_priors = redundant @ (hessian / scale / scale[:, None])
    return Curvature(
        covariance, _null_space(information + by_priors.T @ by_priors, 1e-10)[0], scale
    )


@jit(when=always, static=("of", "batch"))
def _slopes(flat: Flat, of: Any, batch: int) -> tuple[Any, Array]:
    """Some quantities, and their Jacobian. With no batch it is taken in reverse."""

    def entries(vector: Array) -> Array:
        return ravel_pytree(of(flat.at(vector)))[0]

    point = flat.vector
    slopes = _jacobian(entries, point, batch) if batch else jax.jacrev(entries)(point).T
    return of(flat.at(point)), slopes


@jit
def _errors(flat: Flat, curvature: Curvature, slopes: Any = None) -> Array:
    """Of quantities with these `slopes`, (parameters, quantities), or else of the parameters."""
    covariance, projection, scale = curvature
    slopes = _contrasts(flat, projection, scale) if slopes is None else slopes
    errors = xp.sqrt(xp.sum(slopes * (covariance @ slopes), axis=0).clip(0))
    slopes = slopes / scale[:, None]
    moves = xp.sum(slopes * (projection @ slopes), axis=0) > _MOVES * xp.sum(slopes**2, axis=0)
    return xp.where(moves, xp.inf, errors)


def _contrasts(flat: Flat, projection: Array, scale: Array) -> Array:
    """Each parameter, less the mean along any axis where a constant can be added without effect."""
    size, columns = len(scale), []
    for places in arrays(flat.parameters_at(np.arange(size))):
        slopes = xp.eye(size, dtype=scale.dtype)[:, places]
        for axis in np.flatnonzero(np.array(places.shape, int) > 1).tolist():
            offsets = np.zeros(size, scale.dtype)
            offsets[places] = np.cos(places.min(axis, keepdims=True))
            direction = offsets * scale
            is_flat = direction @ projection @ direction > (1 - _MOVES) * direction @ direction
            slopes = slopes - is_flat * slopes.mean(axis + 1, keepdims=True)
        columns.append(slopes.reshape(size, -1))
    return xp.concatenate(columns, axis=1)


def _filling(problem: Problem, batch: int, rows: Array) -> Array:
    """J + P, times each row."""
    (data, _, counted, *_), point = problem.labels, problem.flat.vector
    ones = jnp.ones(len(data.tasks), point.dtype)

    def weighted(task_weights: Array) -> Problem:
        both = task_weights if counted is None else counted * task_weights
        return problem._replace(labels=Labels.of(data, None, both, "pairs"))

    def product(row: Array) -> Array:
        push = jax.linearize(lambda x: weighted(x).gradient(point), ones)[1]
        (scores,) = jax.linear_transpose(push, ones)(row)
        return (
            push(scores - scores.mean()) + jax.jvp(weighted(0 * ones).gradient, [point], [row])[1]
        )

    return jax.lax.map(product, rows, batch_size=batch)


@jit(when=always)
def _scale(problem: Problem) -> Array:
    return curvature_scale(problem.gradient, problem.flat.vector)


@jit(when=always, static=("batch",))
def _solve(problem: Problem, rows: Array, batch: int) -> Array:
    """H⁻¹ times each row."""
    point = problem.flat.vector
    inner: Any = np.isin(np.arange(len(point)), problem.hyper, invert=True) / _scale(problem)
    push = jax.linearize(problem.gradient, point)[1]

    def solve(row: Array) -> Array:
        solution, solved = least_squares(lambda x: inner * push(inner * x), inner * row, _SOLVE_TOL)
        return jnp.where(solved, inner * solution, jnp.nan)

    return jax.lax.map(solve, rows, batch_size=batch)
