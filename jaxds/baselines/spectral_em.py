"""Spectral-D&S (Zhang, Chen, Zhou and Jordan, 2014): a tensor decomposition as the start of EM.

The workers form three groups, whose summed answers are three independent views of a task. Their
second and third moments give each group's mean answer under each class, and those give each worker.
"""

import re

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxds._numerics.arrays import divide, fold
from jaxds.baselines.common import check_classes, floored, largest_trace
from jaxds.data import Annotations
from jaxds.errors import NotApplicableError
from jaxds.estimators.em import fit_em
from jaxds.estimators.estimate import Estimate
from jaxds.model.likelihood import tally
from jaxds.model.params import Params
from jaxds.model.weights import weigh_labels
from jaxds.solve.fixed_point import MAX_STEPS

RESTARTS = POWER_STEPS = 100  # as in the authors' code
_VIEWS = np.array([[1, 2, 0], [2, 0, 1], [0, 1, 2]])  # for each group: the two others, and itself


def run_spectral_em(
    data: Annotations,
    *,
    paper: bool = False,
    seed: int = 0,
    smoothing: float | None = None,
    tol: float | None = None,
    max_steps: int = MAX_STEPS,
) -> Estimate:
    _, workers, classes = data.shape
    if workers < 3:
        raise NotApplicableError(f"Spectral-D&S needs three workers, and the data has {workers}")
    check_classes(data, "Spectral-D&S")
    group = deal_groups(data, by_load=not paper)
    start, rank = spectral_start(data, group, jax.random.key(seed), symmetric=not paper)
    if rank == 0:
        raise NotApplicableError(
            "Spectral-D&S splits the workers into three groups, and two of them share no task"
        )
    warning = (
        f"the groups' moments have rank {int(rank)} where {classes} is needed, so the spectral "
        "start is partly arbitrary"
    )
    fit = fit_em(data, start, smoothing=smoothing, tol=tol, max_steps=max_steps, paper=paper)
    return Estimate(
        fit.params, None, fit.converged, fit.steps, (), (warning,) * int(rank < classes)
    )


def deal_groups(data: Annotations, by_load: bool) -> np.ndarray:
    """Deal the workers into three groups in the order of their names, or the busiest first.

    Numbers in names count by value. The order of the rows never matters.
    """
    load = np.bincount(data.worker, data.share, len(data.workers)).round(6) * by_load

    def place(worker: int) -> tuple[float, list[tuple[int, str]]]:
        parts = re.split(r"([0-9]+)", str(data.workers[worker]))
        return -load[worker], [(len(part) * (at % 2), part) for at, part in enumerate(parts)]

    return (np.argsort(sorted(range(len(load)), key=place)) % 3).astype(np.int32)


def spectral_start(
    data: Annotations, group: np.ndarray, key: Array, symmetric: bool = True
) -> tuple[Params, Array]:
    """The method of moments, and the least rank of the moments that it inverted.

    `symmetric` averages each moment over the orders of its axes, as its expectation is symmetric.
    The stages compile apart, since the costly one depends on the number of classes alone.
    """
    views, second, third = _moments(data, group)
    means, weights, rank = decompose(second, third, key, symmetric)
    return _workers(data, group, views, means, weights), rank


@jax.jit
def _moments(data: Annotations, group: Array) -> tuple[Array, Array, Array]:
    """The views (group, task, answer), and the mean products of each two and of all three."""
    tasks, _, classes = data.shape
    cast = weigh_labels(jnp.ones(len(data)), data, None)
    views = jnp.zeros((3, tasks, classes)).at[group[data.worker], data.task, data.answer].add(cast)

    def add(total: Array, task: Array, real: Array) -> Array:
        a, b, c = views[:, task]
        return total + jnp.einsum("ni,nj,nk->ijk", a * real[:, None], b, c)

    third = fold(add, jnp.zeros((classes,) * 3), (jnp.arange(tasks), jnp.ones(tasks)), classes**2)
    return views, jnp.einsum("gni,hnj->ghij", views, views) / tasks, third / tasks


@jax.jit
def decompose(
    second: Array, third: Array, key: Array, symmetric: bool | Array = True
) -> tuple[Array, Array, Array]:
    """Each group's mean answers (group, answer, truth), its estimate of the prior, and the rank."""

    def one_group(view: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        (a, b, c), third, key = view
        # These maps make views a and b look like view c.
        from_a = second[c, b] @ jnp.linalg.pinv(second[a, b])
        from_b = second[c, a] @ jnp.linalg.pinv(second[b, a])
        pairs = from_a @ second[a, b] @ from_b.T
        basis, spread, _ = jnp.linalg.svd(jnp.where(symmetric, (pairs + pairs.T) / 2, pairs))
        kept = spread > spread[0] * jnp.finfo(spread.dtype).eps ** 0.75  # the rest is rounding
        whiten = basis * divide(kept * 1.0, jnp.sqrt(spread))
        tensor = jnp.einsum(
            "ijk,ip,jq,kr->pqr", third, from_a.T @ whiten, from_b.T @ whiten, whiten
        )
        values, vectors = _power_method(jnp.where(symmetric, _symmetrise(tensor), tensor), key)
        means = (basis * jnp.sqrt(spread) * kept) @ vectors.T * values
        order = largest_trace(means)
        return means[:, order], divide(jnp.ones_like(values), values**2)[order], kept.sum()

    thirds = jnp.stack([third.transpose(axes) for axes in _VIEWS])
    means, weights, ranks = jax.lax.map(one_group, (_VIEWS, thirds, jax.random.split(key, 3)))
    return means, weights, ranks.min()


def _symmetrise(tensor: Array) -> Array:
    rotated = sum(tensor.transpose(axes) for axes in _VIEWS)
    return (rotated + jnp.swapaxes(rotated, 0, 1)) / 6


def _power_method(tensor: Array, key: Array) -> tuple[Array, Array]:
    """The robust tensor power method (Anandkumar et al., 2014): K values, and K rows of vectors."""
    classes = len(tensor)

    def deflate(tensor: Array, vectors: Array) -> tuple[Array, tuple[Array, Array]]:
        def image(vectors: Array) -> Array:
            return jnp.einsum("pqr,sq,sr->sp", tensor, vectors, vectors)

        def step(_: Array, vectors: Array) -> Array:
            vectors = image(vectors)
            return divide(vectors, jnp.linalg.norm(vectors, axis=1, keepdims=True))

        vectors = jax.lax.fori_loop(0, POWER_STEPS, step, vectors)
        values = jnp.sum(vectors * image(vectors), axis=1)
        value, vector = values.max(), vectors[values.argmax()]
        return tensor - value * jnp.einsum("p,q,r->pqr", vector, vector, vector), (value, vector)

    starts = jax.random.normal(key, (classes, RESTARTS, classes), tensor.dtype)
    return jax.lax.scan(deflate, tensor, starts)[1]


@jax.jit
def _workers(data: Annotations, group: Array, views: Array, means: Array, weights: Array) -> Params:
    """Solve each worker's moments with the other two groups for its matrix."""
    others = _VIEWS[:, :2]
    joint = means[others].sum(axis=1) * weights[others].mean(axis=1)[:, None, :]
    inverse = jnp.linalg.pinv(joint.mT)
    counts = jax.vmap(lambda seen: tally(data, seen))(views[others].sum(axis=1))
    confusion = counts[group, jnp.arange(len(group))] @ inverse[group] / len(data.tasks)
    return floored(Params(confusion, weights.mean(axis=0)))
