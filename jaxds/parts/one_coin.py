"""One accuracy for each worker, who spreads its errors evenly (Ghosh, Kale and McAfee, 2011).

A_m[j, k] = p_m if j = k, and (1 − p_m) / (K − 1) otherwise
"""

from __future__ import annotations

from typing import NamedTuple

from jaxds._numerics.backend import Array, ArrayLike, special, xp
from jaxds.data import Annotations
from jaxds.model.coins import coin_matrices, coins_against_vote
from jaxds.model.votes import TRACE
from jaxds.parts.common import declare, log_chances, log_odds


@declare(fixed="pseudo", per_worker="odds", reported="")
class OneCoin(NamedTuple):
    """Each worker has pseudo-labels of the whole crowd's accuracy."""

    odds: Array  # (workers,) the log-odds of a right answer
    pseudo: Array  # (2,) wrong and right pseudo-labels
    classes: int

    @classmethod
    def of(cls, data: Annotations, smoothing: ArrayLike = 4.0) -> OneCoin:
        """Start at the vote, with `smoothing` pseudo-labels for each worker."""
        return cls.from_counts(
            coins_against_vote(data, None, None)[0], len(data.classes), smoothing
        )

    @classmethod
    def from_counts(cls, coins: Array, classes: int, smoothing: ArrayLike) -> OneCoin:
        """Start at each worker's wrong and right answers, (workers, 2)."""
        crowd = coins.sum(axis=0) + TRACE * classes * xp.array([classes - 1, 1], coins.dtype)
        pseudo = smoothing * crowd / crowd.sum()
        return cls(log_odds(coins + pseudo)[:, 0], pseudo, classes)

    @property
    def accuracy(self) -> Array:
        """p."""
        return special.expit(self.odds)

    def confusion(self) -> Array:
        return coin_matrices(self.accuracy, self.classes)

    def log_prior(self) -> Array:
        return xp.sum(self.pseudo * log_chances(self.odds[:, None]))

    def update(self, counts: Array, data: Annotations) -> OneCoin:
        """The counts are those of the matrices, or each worker's wrong and right answers."""
        coins = counts if counts.ndim == 2 else as_coins(counts)
        return self._replace(odds=log_odds(coins + self.pseudo)[:, 0])


def as_coins(counts: Array) -> Array:
    """From counts of (workers, answer, truth) to each worker's wrong and right answers."""
    right = counts.trace(axis1=1, axis2=2)
    return xp.stack([(counts.sum(axis=(1, 2)) - right).clip(0), right], axis=1)
