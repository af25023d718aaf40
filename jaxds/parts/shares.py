"""One share of the tasks for each class (Dawid and Skene, 1979).

P(truth = k) = d[k]
"""

from __future__ import annotations

from typing import NamedTuple

from jaxds._numerics.arrays import safe_log
from jaxds._numerics.backend import Array, ArrayLike, xp
from jaxds.data import Annotations
from jaxds.model.votes import from_vote
from jaxds.parts.common import declare, log_chances, log_odds


@declare(fixed="pseudo")
class Shares(NamedTuple):
    """The shares are fitted. This is the truth of a crowd that names none."""

    odds: Array  # (classes - 1,)
    pseudo: Array  # pseudo-tasks, for each class or for all alike

    @classmethod
    def of(cls, data: Annotations, smoothing: float = 1.0) -> Shares:
        """Start at the vote's shares, with `smoothing` pseudo-tasks spread as they are."""
        shares = from_vote(data).prior
        return cls(log_odds(shares), smoothing * shares)

    @property
    def shares(self) -> Array:
        """d."""
        return xp.exp(log_chances(self.odds))

    def log_prob(self, data: Annotations) -> Array:
        return log_chances(self.odds)

    def log_prior(self) -> Array:
        return xp.sum(self.pseudo * log_chances(self.odds))

    def update(self, counts: Array, data: Annotations) -> Shares:
        return self._replace(odds=log_odds(counts + self.pseudo))


@declare(fixed="shares")
class KnownShares(NamedTuple):
    """The shares stay as they are given."""

    shares: Array  # (classes,)

    @classmethod
    def of(cls, data: Annotations, shares: ArrayLike | None = None) -> KnownShares:
        """By default all classes are equally likely."""
        given = xp.ones(len(data.classes)) if shares is None else xp.asarray(shares)
        return cls(given / given.sum())

    def log_prob(self, data: Annotations) -> Array:
        return safe_log(self.shares)

    def update(self, counts: Array, data: Annotations) -> KnownShares:
        return self
