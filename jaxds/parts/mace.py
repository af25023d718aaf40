"""MACE (Hovy, Berg-Kirkpatrick, Vaswani and Hovy, 2013): a worker knows the class, or else guesses.

    A_m[j, k] = θ_m [j = k] + (1 − θ_m) ξ_m[j]

θ is the worker's competence, and ξ the habit by which it guesses. The paper's variational fit has
a weak prior on the first and a strong one on the second, which are pseudo-labels here.
"""

from __future__ import annotations

from typing import NamedTuple

from jaxds._numerics.backend import Array, special, xp
from jaxds.data import Annotations
from jaxds.parts.common import declare, log_chances, log_odds


@declare(fixed="pseudo_knows pseudo_habit", per_worker="knows habit", reported="competence")
class MACE(NamedTuple):
    """The fit starts with workers who know more often than not, and guess evenly."""

    knows: Array  # (workers,) the log-odds of θ
    habit: Array  # (workers, answer - 1)
    pseudo_knows: float = 0.5  # labels that were known, and as many that were guessed
    pseudo_habit: float = 10.0  # guesses of each class

    @classmethod
    def of(cls, data: Annotations) -> MACE:
        """A start for these workers and classes."""
        _, workers, classes = data.shape
        return cls(xp.ones(workers), xp.zeros((workers, classes - 1)))

    @property
    def competence(self) -> Array:
        """θ."""
        return special.expit(self.knows)

    def confusion(self) -> Array:
        return matrices(self.competence, self._guesses())

    def log_prior(self) -> Array:
        of_knows, of_habit = log_chances(self.knows[:, None]).sum(), log_chances(self.habit).sum()
        return self.pseudo_knows * of_knows + self.pseudo_habit * of_habit

    def update(self, counts: Array, data: Annotations) -> MACE:
        totals, guessed = count_guesses(counts, self.competence, self._guesses())
        knows = log_odds(totals + self.pseudo_knows)[:, 0]
        return self._replace(knows=knows, habit=log_odds(guessed + self.pseudo_habit))

    def _guesses(self) -> Array:
        return special.expit(-self.knows)[:, None] * xp.exp(log_chances(self.habit))


def matrices(competence: Array, guesses: Array) -> Array:
    """A, from θ and (1 − θ) ξ."""
    eye = xp.eye(guesses.shape[1], dtype=guesses.dtype)
    return competence[:, None, None] * eye + guesses[..., None]


def count_guesses(counts: Array, competence: Array, guesses: Array) -> tuple[Array, Array]:
    """How often each worker guessed and knew, (workers, 2), and what it guessed, (workers, answer).

    A wrong answer was a guess. A right one is split between knowing and guessing.
    """
    right, knows = counts.diagonal(axis1=1, axis2=2), competence[:, None]
    known = right * knows / (knows + guesses)
    guessed = counts.sum(axis=2) - known
    return xp.stack([guessed.sum(axis=1), known.sum(axis=1)], axis=1), guessed
