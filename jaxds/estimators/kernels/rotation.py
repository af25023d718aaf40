"""A step along the directions that the pairwise tables do not determine.

With B = A √d stacked over the workers, the pairs are B Bᵀ, which no rotation of B changes. Only the
regulariser settles those K(K − 1)/2 directions, so with many labels the multiplicative update
hardly moves along them. A Newton step on the regulariser alone does, and needs no counts.
"""

import numpy as np

from jaxds._numerics.backend import Array, choose, xp
from jaxds.model.params import Params, normalise

MOST_CLASSES = 12  # the step solves a system with K(K − 1)/2 unknowns


def rotate(pseudo: Params, params: Params) -> Params:
    """Parameters with the same pairs and, if the step finds any, likelier pseudo-labels."""
    classes = len(params.prior)
    roots, identity = xp.sqrt(params.prior), xp.eye(classes, dtype=params.prior.dtype)
    counts = pseudo.confusion.reshape(-1, classes)
    # With √d as one more row, the regulariser is Σ weights · log(rows).
    rows = xp.vstack([params.confusion.reshape(-1, classes) * roots, roots])
    weights = xp.vstack([counts, 2 * pseudo.prior - counts.sum(axis=0)])

    planes = _planes(classes).astype(rows.dtype)
    slope = rows.T @ (weights / rows)
    bend = xp.stack([(rows.T * weight) @ rows for weight in (weights / rows**2).T])
    curvature = xp.einsum("pjk,qjk->pq", xp.einsum("pik,kij->pjk", planes, bend), planes)
    twice = xp.einsum("pji,qji->pq", xp.einsum("pij,ik->pjk", planes, slope), planes)
    curvature -= (twice + twice.T) / 2
    curvature += 1e-9 * (1 + xp.abs(curvature).max()) * xp.eye(len(planes), dtype=rows.dtype)
    angles = xp.linalg.solve(curvature, xp.einsum("pik,ik->p", planes, slope))
    half = xp.einsum("p,pik->ik", angles, planes) / 2
    turned = rows @ xp.linalg.solve(identity - half, identity + half)  # Cayley's rotation

    gain: Array = xp.sum(weights * xp.log(turned / rows))  # NaN if an entry turned negative
    moved = normalise(Params(turned[:-1].reshape(params.confusion.shape), turned[-1] ** 2))
    return choose(gain > -1e-9, moved, params)


def _planes(classes: int) -> np.ndarray:
    """A basis of the skew-symmetric matrices."""
    first, second = (np.eye(classes)[index] for index in np.triu_indices(classes, 1))
    planes = first[:, :, None] * second[:, None, :]
    return planes - planes.transpose(0, 2, 1)
