"""Classes that follow a Markov chain, as the stages of a night's sleep do.

    P(class of a task = l | class of the task before it = k) = T[k, l]

`jaxds.read(..., position=..., sequence=...)` gives the order of the tasks.
"""

from __future__ import annotations

from typing import NamedTuple

from jaxds._numerics.backend import Array, xp
from jaxds.data import Annotations
from jaxds.parts.common import declare, log_chances, log_odds


@declare(fixed="pseudo")
class Chain(NamedTuple):
    """The first class of a sequence, and each row of T, has pseudo-counts."""

    first: Array  # (states - 1,) the log-odds of a sequence's first state
    odds: Array  # (state, next state - 1)
    pseudo: float = 1.0

    @classmethod
    def of(cls, data: Annotations, states: int | None = None) -> Chain:
        """Start at a chain that tends to stay in its state.

        The states are the classes by default.
        """
        states = states or len(data.classes)
        return cls(xp.zeros(states - 1), log_odds(1 + xp.eye(states)))

    @property
    def transition(self) -> Array:
        """T."""
        return xp.exp(self.log_transition())

    def log_prob(self, data: Annotations) -> Array:
        return log_chances(self.first)

    def log_transition(self) -> Array:
        return log_chances(self.odds)

    def log_prior(self) -> Array:
        return self.pseudo * (log_chances(self.first).sum() + self.log_transition().sum())

    def update(self, counts: tuple[Array, Array], data: Annotations) -> Chain:
        first, odds = (log_odds(x + self.pseudo) for x in counts)
        return self._replace(first=first, odds=odds)
