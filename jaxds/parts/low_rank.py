"""Workers who differ from the crowd's matrix in a few ways only.

    A_m[:, k] = softmax(B[:, k] + Σ_r u_mr V_r[:, k]),  with standard Gaussian priors on u and V

It is the factorisation of Kamar, Kapoor and Horvitz (2015) and others, on the matrices' logarithms.
"""

from __future__ import annotations

from typing import NamedTuple

from jaxds._numerics.backend import Array, special, xp
from jaxds.data import Annotations
from jaxds.model.votes import from_vote
from jaxds.parts.common import declare

_BASE_SPREAD = 5.0  # of the wide Gaussian prior on B
_START_SMOOTHING = 4.0


@declare(per_worker="loadings")
class LowRank(NamedTuple):
    """The ways can be rotated into each other, so only their sum is identified."""

    base: Array  # (answer, truth) B
    loadings: Array  # (workers, rank) u
    ways: Array  # (rank, answer, truth) V

    @classmethod
    def of(cls, data: Annotations, rank: int = 2) -> LowRank:
        """Start at the principal components of the matrices that the vote gives."""
        logs = xp.log(from_vote(data, smoothing=_START_SMOOTHING).confusion)
        logs -= logs.mean(axis=1, keepdims=True)
        base = logs.mean(axis=0)
        left, size, right = xp.linalg.svd((logs - base).reshape(len(logs), -1), full_matrices=False)
        root = xp.sqrt(size[:rank])
        ways = (root[:, None] * right[:rank]).reshape(-1, *base.shape)
        return cls(base, left[:, :rank] * root, ways)

    def confusion(self) -> Array:
        deviations = xp.einsum("mr,rjk->mjk", self.loadings, self.ways)
        return special.softmax(self.base + deviations, axis=1)

    def log_prior(self) -> Array:
        scaled = self.base / _BASE_SPREAD, self.loadings, self.ways
        return -xp.stack([xp.sum(x**2) for x in scaled]).sum() / 2
