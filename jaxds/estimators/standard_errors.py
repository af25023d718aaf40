"""Standard errors of a crowd's parameters, from the curvature H of what its fit maximised.

For the likelihood the covariance is H⁻¹. Pairs that share a task are not independent, so theirs is
Godambe's H⁻¹ (J + P) H⁻¹, with J the scatter of the tasks' gradients and P the prior's curvature.

Directions in which the objective is flat, such as a constant added to a softmax's logits, are left
out. A parameter that lies wholly in them has an infinite standard error.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxds._numerics.trees import Flat, arrays
from jaxds.data import Annotations
from jaxds.estimators.crowd import Labels, is_pairs
from jaxds.estimators.crowd_methods import with_known
from jaxds.estimators.source import InMemory
from jaxds.model.crowd import Crowd, flatten
from jaxds.model.params import Params
from jaxds.solve.descent import curvature_scale
from jaxds.solve.implicit import Linear, least_squares

_EXACT = 3000  # parameters up to which H is formed
_PROBES = 64  # beyond that, the solves for each array. One with no more entries is still exact
_FLAT, _WHOLLY, _SOLVE_TOL = 1e-7, 0.99, 1e-5
_BATCH_FLOATS = 2**22


class Problem(NamedTuple):
    """What an objective is made of, in a form that can pass through `jit`."""

    labels: Labels
    flat: Flat
    known: Params | None

    def gradient(self, vector: Array) -> Array:
        return self.labels.objective(self.flat, self.known).slope(vector)[1]


def crowd_variances(
    data: Annotations, crowd: Crowd, criterion: str, gold: Any, history: Any
) -> Any:
    """Those of the parameters, in the order of `flatten`. The caller provides float64."""
    source, known = with_known(InMemory(data), crowd, criterion, gold, history)
    flat, ones = flatten(crowd), jnp.ones(len(data.tasks))
    counted = ones if source.task_weights is None else source.task_weights

    def weighted(task_weights: Array) -> Problem:
        return Problem(Labels.of(source.data, None, counted * task_weights, criterion), flat, known)

    problem = weighted(ones)
    scale = _scale(problem)
    batch = max(_BATCH_FLOATS // (len(data.classes) * max(len(data), len(scale))), 1)

    def filling(rows: Array) -> Array:
        """J + P, times each row."""
        _, push = jax.linearize(lambda x: weighted(x).gradient(flat.vector) / scale, ones)
        pull = jax.linear_transpose(push, ones)
        scatter = jax.lax.map(
            lambda x: push((own := pull(x)[0]) - own.mean()), rows, batch_size=batch
        )
        return scatter + _products(weighted(0 * ones), scale, rows, batch)

    between = jax.jit(filling) if is_pairs(criterion) else None
    variance = (_exact if len(scale) <= _EXACT else _probed)(problem, scale, batch, between)
    return variance / np.square(scale)


def _exact(problem: Problem, scale: Array, batch: int, filling: Linear | None) -> Any:
    values, vectors = np.linalg.eigh(_products(problem, scale, np.eye(len(scale)), batch))
    curved = values > _FLAT * values.max(initial=0)
    inverse = (vectors[:, curved] / values[curved]) @ vectors[:, curved].T
    variance = np.sum(inverse * filling(inverse), axis=1) if filling else inverse.diagonal()
    return np.where(np.sum(vectors[:, ~curved] ** 2, axis=1) > _WHOLLY, np.inf, variance)


def _probed(problem: Problem, scale: Array, batch: int, filling: Linear | None) -> Any:
    """Parameters share a solve, with random signs, which averages their covariances away."""
    probe, probes = np.zeros(len(scale), int), 0
    for places in arrays(problem.flat.parameters_at(jnp.arange(len(scale)))):
        probe[np.ravel(places)] = probes + np.arange(places.size) % _PROBES
        probes += min(places.size, _PROBES)
    signs = np.random.default_rng(0).choice([-1.0, 1.0], len(scale))
    targets = signs * (np.arange(probes)[:, None] == probe)
    found = _products(problem, scale, targets, batch, inverse=True)
    found = _products(problem, scale, filling(found), batch, inverse=True) if filling else found
    variance = np.sum(targets * found, axis=0)
    return np.where(variance <= _FLAT, np.inf, variance)


@jax.jit
def _scale(problem: Problem) -> Array:
    return curvature_scale(problem.gradient, problem.flat.vector)


@jax.jit(static_argnames=("batch", "inverse"))
def _products(
    problem: Problem, scale: Array, rows: Any, batch: int, inverse: bool = False
) -> Array:
    """The scaled H, or its inverse, times each row."""
    _, push = jax.linearize(problem.gradient, problem.flat.vector)

    def product(row: Array) -> Array:
        return push(row / scale) / scale

    def solve(row: Array) -> Array:
        solution, solved = least_squares(product, row, _SOLVE_TOL)
        return jnp.where(solved, solution, jnp.nan)

    return jax.lax.map(solve if inverse else product, rows, batch_size=batch)
