"""Workers who vary around the matrix of their group, by a spread that is learnt.

    A_m[:, k] = softmax(B_g[:, k] + τ z_m[:, k]),  g the group of m,  z standard Gaussian

This is the hierarchical model of Paun et al. (2018), with a mean for each group. The joint mode in
τ and z says nothing of τ, so τ is a hyperparameter, which is fitted with z integrated out.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jaxds._numerics.arrays import one_hot
from jaxds._numerics.backend import Array, special, xp
from jaxds.data import Annotations
from jaxds.model.votes import tally_votes
from jaxds.parts.common import covariate, declare

_MEAN_SPREAD = 5.0  # of the wide Gaussian prior on B
_USUAL = float(np.log(0.5))  # log τ has a Gaussian prior around this, with a variance of 1


@declare(hyper="log_spread", per_worker="deviations group")
class Pooled(NamedTuple):
    """Each worker has a deviation for each entry of its matrix."""

    means: Array  # (groups, answer, truth) B
    log_spread: Array  # log τ
    deviations: Array  # (workers, answer, truth) z
    group: Array  # (workers,) whole numbers

    @classmethod
    def of(cls, data: Annotations, by: str | None = None) -> Pooled:
        """The groups are the sorted values of a covariate. Without one, all workers are a group."""
        counts = tally_votes(data, sharpness=1).confusion
        values = np.zeros(len(counts)) if by is None else covariate(data, "worker", by)
        names, group = np.unique(values, return_inverse=True)
        tables = 1 + xp.einsum("mg,mjk->gjk", one_hot(group, len(names), counts.dtype), counts)
        means = xp.log(tables) - xp.log(tables).mean(axis=1, keepdims=True)
        return cls(means, xp.asarray(_USUAL), xp.zeros_like(counts), xp.asarray(group))

    def confusion(self) -> Array:
        deviations = xp.exp(self.log_spread) * self.deviations
        return special.softmax(self.means[self.group] + deviations, axis=1)

    def log_prior(self) -> Array:
        scaled = self.means / _MEAN_SPREAD, self.log_spread - _USUAL, self.deviations
        return -xp.stack([xp.sum(x**2) for x in scaled]).sum() / 2
