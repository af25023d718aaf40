"""Standard errors of a crowd's parameters, from the curvature H of what its fit maximised.

For the likelihood the covariance is H⁻¹. Pairs that share a task are not independent, so theirs is
Godambe's H⁻¹ (J + P) H⁻¹, with J the scatter of the tasks' gradients and P the prior's curvature.

Directions in which the objective is flat, such as a constant added to a softmax's logits, are left
out. A parameter that lies wholly in them has an infinite standard error.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxds._numerics.backend import on_jax
from jaxds._numerics.trees import Flat, arrays, is_array, is_float, map_leaves
from jaxds.data import Annotations
from jaxds.estimators.crowd import Labels, is_pairs
from jaxds.estimators.crowd_methods import with_known
from jaxds.estimators.source import InMemory
from jaxds.model.crowd import Crowd, flatten
from jaxds.solve.descent import curvature_scale
from jaxds.solve.implicit import Linear, least_squares

_EXACT = 3000  # parameters up to which H is formed
_PROBES = 64  # beyond that, the solves for each array. One with no more entries is still exact
_FLAT, _WHOLLY = 1e-7, 0.99
_BATCH_FLOATS = 2**22


@on_jax()
def standard_errors(
    data: Annotations, crowd: Crowd, criterion: str, gold: Any, history: Any
) -> Crowd:
    """In the crowd's structure. What is held fixed has 0, and what is no float stays as it is."""
    source, known = with_known(InMemory(data), crowd, criterion, gold, history)
    flat, ones = flatten(crowd), jnp.ones(len(data.tasks))
    counted = ones if source.task_weights is None else source.task_weights

    def gradient(vector: Array, task_weights: Array) -> Array:
        labels = Labels.of(source.data, None, counted * task_weights, criterion)
        return labels.objective(flat, known).slope(vector)[1]

    scale = jax.jit(lambda: curvature_scale(lambda x: gradient(x, ones), flat.vector))()

    def curvature(task_weights: Array) -> Linear:
        _, push = jax.linearize(lambda x: gradient(x, task_weights), flat.vector)
        return lambda x: push(x / scale) / scale

    def sandwich_filling() -> Linear:
        _, push = jax.linearize(lambda weights: gradient(flat.vector, weights) / scale, ones)
        pull, of_prior = jax.linear_transpose(push, ones), curvature(0 * ones)
        return lambda x: push((own := pull(x)[0]) - own.mean()) + of_prior(x)

    filling = sandwich_filling() if is_pairs(criterion) else None
    batch = max(_BATCH_FLOATS // (len(data.classes) * max(len(data), len(scale))), 1)

    def each(function: Linear, rows: Any) -> np.ndarray:
        return np.asarray(jax.jit(lambda x: jax.lax.map(function, x, batch_size=batch))(rows))

    if len(scale) <= _EXACT:
        variance = _exact(curvature(ones), filling, len(scale), each)
    else:
        variance = _probed(curvature(ones), filling, flat, each)
    zeros: Any = tuple(np.zeros(x.shape) if is_float(x) else x for x in flat.constants)
    errors = replace(flat, constants=zeros).at(np.sqrt(variance) / scale)
    return map_leaves(lambda x: np.asarray(x) if is_array(x) else x, errors)


def _exact(hessian: Linear, filling: Linear | None, size: int, each: Callable[..., Any]) -> Any:
    values, vectors = np.linalg.eigh(each(hessian, np.eye(size)))
    curved = values > _FLAT * values.max(initial=0)
    inverse = (vectors[:, curved] / values[curved]) @ vectors[:, curved].T
    variance = np.sum(inverse * each(filling, inverse), axis=1) if filling else inverse.diagonal()
    return np.where(np.sum(vectors[:, ~curved] ** 2, axis=1) > _WHOLLY, np.inf, variance)


def _probed(hessian: Linear, filling: Linear | None, flat: Flat, each: Callable[..., Any]) -> Any:
    """Parameters share a solve, with random signs, which averages their covariances away."""
    size = len(flat.vector)
    probe, probes = np.zeros(size, int), 0
    for places in arrays(flat.parameters_at(jnp.arange(size))):
        probe[np.ravel(places)] = probes + np.arange(places.size) % _PROBES
        probes += min(places.size, _PROBES)
    signs = np.random.default_rng(0).choice([-1.0, 1.0], size)

    def solve(target: Array) -> Array:
        solution, solved = least_squares(hessian, target, 1e-5)
        return jnp.where(solved, solution, jnp.nan)

    def variances(number: Array) -> Array:
        target = signs * (number == probe)
        found = solve(target)
        return target * (solve(filling(found)) if filling else found)

    variance = each(variances, np.arange(probes)).sum(axis=0)
    return np.where(variance <= _FLAT, np.inf, variance)
