"""Shared errors by a random effect (Qu, Tan and Kutner, 1996): some tasks are hard for everyone.

    P(worker m answers j | class k, ease u) ∝ exp(a_m[j, k] + b_k u [j = k]),  u standard Gaussian

The ease is integrated out by Gauss-Hermite quadrature, so a state is a class with one node.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jaxds._numerics.backend import Array, special, xp
from jaxds.data import Annotations
from jaxds.model.crowd import Crowd
from jaxds.model.votes import from_vote
from jaxds.parts.common import declare, log_chances, log_odds, with_first

_VARIANCE = 9.0  # of the weak Gaussian priors on a and b


@declare(fixed="nodes", per_worker="odds")
class RandomEffect(NamedTuple):
    """It goes with `Quadrature` for the truth. The sign of a loading is arbitrary."""

    odds: Array  # (workers, answer - 1, class) a
    loadings: Array  # (classes,) b
    nodes: Array  # (nodes,) u

    @classmethod
    def of(cls, data: Annotations, nodes: int = 11) -> RandomEffect:
        """Start at the vote, with loadings of 1."""
        odds, ease = (
            log_odds(from_vote(data).confusion, 1),
            np.polynomial.hermite_e.hermegauss(nodes)[0],
        )
        return cls(odds, xp.ones(len(data.classes)), xp.asarray(ease))

    @classmethod
    def crowd(cls, data: Annotations, nodes: int = 11) -> Crowd:
        """This part together with its truth."""
        return Crowd(cls.of(data, nodes), Quadrature.of(data, nodes))

    def confusion(self) -> Array:
        logits = (
            with_first(self.odds, 1)[..., None] + xp.diag(self.loadings)[..., None] * self.nodes
        )
        return special.softmax(logits, axis=1).reshape(*logits.shape[:2], -1)

    def log_prior(self) -> Array:
        return -(xp.sum(self.odds**2) + xp.sum(self.loadings**2)) / (2 * _VARIANCE)


@declare(fixed="weights")
class Quadrature(NamedTuple):
    """The states of `RandomEffect`: one share for each class, times a weight for each node."""

    odds: Array  # (classes - 1,)
    weights: Array  # (nodes,)

    @classmethod
    def of(cls, data: Annotations, nodes: int = 11) -> Quadrature:
        """Start at the vote's shares."""
        weights = np.polynomial.hermite_e.hermegauss(nodes)[1]
        return cls(log_odds(from_vote(data).prior), xp.asarray(weights / weights.sum()))

    def log_prob(self, data: Annotations) -> Array:
        return (log_chances(self.odds)[:, None] + xp.log(self.weights)).ravel()

    def classes(self) -> Array:
        return xp.eye(len(self.odds) + 1, dtype=self.odds.dtype).repeat(len(self.weights), axis=0)
