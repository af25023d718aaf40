"""Spectral-D&S (Zhang, Chen, Zhou and Jordan, 2014): a tensor decomposition as the start of EM.

The workers form three groups. Z_g is the sum of group g's one-hot answers to a task, C_g[:, k] its
mean in class k, and S_gh = E[Z_g Z_hᵀ]. For each group c, with a and b the other two:

    Z'_a = S_cb S_ab⁻¹ Z_a,      Z'_b = S_ca S_ba⁻¹ Z_b
    M2 = E[Z'_a ⊗ Z'_b] = Σ_k d_k C_c[:, k]^⊗2,    M3 = E[Z'_a ⊗ Z'_b ⊗ Z_c] = Σ_k d_k C_c[:, k]^⊗3

Whitened by M2, M3 has orthogonal eigenvectors, which give C_c and d. A worker of group c with
one-hot answer z_m then has A_m ∝ E[z_m (Z_a + Z_b)ᵀ] (D (C_a + C_b)ᵀ)⁻¹.
"""

import re

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxds._numerics.arrays import divide, fold
from jaxds.baselines.common import floored, largest_trace
from jaxds.data import Annotations
from jaxds.errors import NotApplicableError
from jaxds.estimators.calibration import Estimate
from jaxds.estimators.em import fit_em
from jaxds.model.likelihood import tally
from jaxds.model.params import Params, weigh_labels
from jaxds.parts.matrices import as_crowd
from jaxds.solve.loop import MAX_STEPS

RESTARTS = POWER_STEPS = 100  # as in the authors' code
_VIEWS = np.array([[1, 2, 0], [2, 0, 1], [0, 1, 2]])  # for each group: the two others, and itself


def spectral(data: Annotations, key: Array) -> Params:
    """The tensor method of Zhang, Chen, Zhou and Jordan (2014), without its final EM.

    The workers form three groups in rotation. It is a pure function, for `jit` and `vmap`.
    """
    _require_three(data)
    return spectral_start(data, np.arange(len(data.workers), dtype=np.int32) % 3, key)[0]


def _require_three(data: Annotations) -> None:
    if (workers := len(data.workers)) < 3:
        raise NotApplicableError(f"Spectral-D&S needs three workers, and the data has {workers}")


def run_spectral_em(
    data: Annotations,
    *,
    paper: bool = False,
    seed: int = 0,
    smoothing: float | None = None,
    tol: float | None = None,
    max_steps: int = MAX_STEPS,
) -> Estimate:
    _require_three(data)
    classes = len(data.classes)
    group = assign_groups(data, by_load=not paper)
    start, rank = spectral_start(data, group, jax.random.key(seed), symmetric=not paper)
    if rank == 0:
        raise NotApplicableError(
            "Spectral-D&S splits the workers into three groups, and two of them share no task"
        )
    low_rank = (
        f"the groups' moments have rank {int(rank)} where {classes} is needed, so the spectral "
        "start is partly arbitrary"
    )
    warnings = (low_rank,) if rank < classes else ()
    fit = fit_em(data, start, smoothing=smoothing, tol=tol, max_steps=max_steps, paper=paper)
    return Estimate(
        as_crowd(fit.params), converged=fit.converged, steps=fit.steps, warnings=warnings
    )


def assign_groups(data: Annotations, by_load: bool) -> np.ndarray:
    """Assign the workers to the groups in rotation, in the order of their names or by load.

    Numbers within names are compared by value, and the order of the rows has no effect.
    """
    load = np.bincount(data.worker, data.share, len(data.workers)).round(6) * by_load

    def sort_key(worker: int) -> tuple[float, list[tuple[int, str]]]:
        parts = re.split(r"([0-9]+)", str(data.workers[worker]))
        return -load[worker], [(len(part) * (at % 2), part) for at, part in enumerate(parts)]

    return (np.argsort(sorted(range(len(load)), key=sort_key)) % 3).astype(np.int32)


def spectral_start(
    data: Annotations, group: np.ndarray, key: Array, symmetric: bool = True
) -> tuple[Params, Array]:
    """The method of moments, and the least rank of the moments that it inverted.

    `symmetric` averages each moment over the orders of its axes, as its expectation is symmetric.
    The stages are compiled separately, so that data with equally many classes share `decompose`.
    """
    views, second, third = _moments(data, group)
    means, weights, rank = decompose(second, third, key, symmetric)
    return _workers(data, group, views, means, weights), rank


@jax.jit
def _moments(data: Annotations, group: Array) -> tuple[Array, Array, Array]:
    """Z as (group, task, answer), S as (group, group, answer, answer), and E[Z_0 ⊗ Z_1 ⊗ Z_2]."""
    tasks, _, classes = data.shape
    votes = weigh_labels(jnp.ones(len(data)), data, None)
    views = jnp.zeros((3, tasks, classes)).at[group[data.worker], data.task, data.answer].add(votes)

    def add(total: Array, task: Array, real: Array) -> Array:
        a, b, c = views[:, task]
        return total + jnp.einsum("ni,nj,nk->ijk", a * real[:, None], b, c)

    third = fold(add, jnp.zeros((classes,) * 3), (jnp.arange(tasks), jnp.ones(tasks)), classes**2)
    return views, jnp.einsum("gni,hnj->ghij", views, views) / tasks, third / tasks


@jax.jit
def decompose(
    second: Array, third: Array, key: Array, symmetric: bool | Array = True
) -> tuple[Array, Array, Array]:
    """C as (group, answer, truth), each group's estimate of d, and the least rank of M2."""

    def one_group(view: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        (a, b, c), third, key = view
        from_a = second[c, b] @ jnp.linalg.pinv(second[a, b])
        from_b = second[c, a] @ jnp.linalg.pinv(second[b, a])
        m2 = from_a @ second[a, b] @ from_b.T
        basis, singular, _ = jnp.linalg.svd(jnp.where(symmetric, (m2 + m2.T) / 2, m2))
        # Smaller singular values are rounding errors.
        kept = singular > singular[0] * jnp.finfo(singular.dtype).eps ** 0.75
        whiten = basis * divide(kept * 1.0, jnp.sqrt(singular))
        tensor = jnp.einsum(
            "ijk,ip,jq,kr->pqr", third, from_a.T @ whiten, from_b.T @ whiten, whiten
        )
        values, vectors = _power_method(jnp.where(symmetric, _symmetrise(tensor), tensor), key)
        means = (basis * jnp.sqrt(singular) * kept) @ vectors.T * values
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
    """Each worker's A_m, from its moments with the other two groups."""
    others = _VIEWS[:, :2]
    joint = means[others].sum(axis=1) * weights[others].mean(axis=1)[:, None, :]
    inverse = jnp.linalg.pinv(joint.mT)
    counts = jax.vmap(lambda seen: tally(data, seen))(views[others].sum(axis=1))
    confusion = counts[group, jnp.arange(len(group))] @ inverse[group] / len(data.tasks)
    return floored(Params(confusion, weights.mean(axis=0)))
