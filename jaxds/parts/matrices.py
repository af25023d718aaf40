"""A full confusion matrix for each worker (Dawid and Skene, 1979).

    P(worker m answers j | truth k) = A_m[j, k]

With `Shares` it is the model of `Params`. As a part it can be joined to any other truth.
"""

from __future__ import annotations

from typing import NamedTuple

from jaxds._numerics.backend import Array, xp
from jaxds.data import Annotations
from jaxds.model.crowd import Crowd
from jaxds.model.params import Params
from jaxds.model.votes import from_vote, tally_votes, vote_params
from jaxds.parts.common import declare, log_chances, log_odds
from jaxds.parts.shares import KnownShares, Shares


@declare(fixed="pseudo", per_worker="odds pseudo")
class Matrices(NamedTuple):
    """Each column has pseudo-labels, which are a Dirichlet prior."""

    odds: Array  # (workers, answer - 1, truth)
    pseudo: Array  # (workers, answer, truth)

    @classmethod
    def of(cls, data: Annotations, smoothing: float = 4.0) -> Matrices:
        """Start at the vote, with `smoothing` pseudo-labels a column, as in `fit_em`."""
        target = vote_params(tally_votes(data)).confusion
        return cls(log_odds(from_vote(data).confusion, 1), smoothing * target)

    def confusion(self) -> Array:
        return xp.exp(log_chances(self.odds, 1))

    def log_prior(self) -> Array:
        return xp.sum(self.pseudo * log_chances(self.odds, 1))

    def update(self, counts: Array, data: Annotations) -> Matrices:
        return self._replace(odds=log_odds(counts + self.pseudo, 1))


def as_crowd(params: Params, pseudo: Params | None = None, known_prior: bool = False) -> Crowd:
    """The crowd that has these probabilities, and the pseudo-labels of the fit that found them."""
    pseudo = pseudo or Params(xp.zeros(()), xp.zeros(()))
    answers = Matrices(log_odds(params.confusion, 1, floor=0), pseudo.confusion)
    shares = Shares(log_odds(params.prior, floor=0), pseudo.prior)
    return Crowd(answers, KnownShares(xp.asarray(params.prior)) if known_prior else shares)
