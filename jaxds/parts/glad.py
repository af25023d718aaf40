"""GLAD (Whitehill, Ruvolo, Wu, Bergsma and Movellan, 2009): able workers and easy tasks.

    P(worker m is right on task n) = σ(α_m exp(β_n)),  and wrong answers are equally likely

As in the paper, α and β have Gaussian priors with a mean of 1 and a variance of 1.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from jaxds._numerics.arrays import add_rows, row_sums, take_rows
from jaxds._numerics.backend import Array, special, xp
from jaxds.data import Annotations
from jaxds.parts.common import declare, log_sigmoid


@declare(
    fixed="usual_ability usual_ease",
    per_worker="ability usual_ability",
    per_task="ease usual_ease",
    reported="ability difficulty",
)
class GLAD(NamedTuple):
    """An ability of 0 is right half the time, and a negative one misleads."""

    ability: Array  # (workers,) α
    ease: Array  # (tasks,) β
    usual_ability: Any = 1.0  # the priors' means, for all or for each
    usual_ease: Any = 1.0

    @property
    def difficulty(self) -> Array:
        """exp(−β), which the paper calls 1 / β."""
        return xp.exp(-self.ease)

    @classmethod
    def of(cls, data: Annotations) -> GLAD:
        """Start at the priors' means."""
        return cls(xp.ones(len(data.workers)), xp.ones(len(data.tasks)))

    def log_prob(self, data: Annotations) -> Array:
        classes, odds = len(data.classes), xp.multiply(*self._of_labels(data))
        right = log_sigmoid(odds)
        wrong = right - odds - float(np.log(max(classes - 1, 1)))
        return xp.where(data.answer[:, None] == xp.arange(classes), right[:, None], wrong[:, None])

    def log_prior(self) -> Array:
        able, easy = self.ability - self.usual_ability, self.ease - self.usual_ease
        return -(xp.sum(able**2) + xp.sum(easy**2)) / 2

    def update(self, counts: Array, data: Annotations) -> GLAD:
        """A damped step of Fisher scoring for each ability, and then for each ease."""
        right, given = counts[xp.arange(len(data)), data.answer], row_sums(counts)

        def improved(values: Array, usual: Array, owner: Array, odds: Array, slope: Array) -> Array:
            """`slope` is that of each label's log-odds in the value of its `owner`."""
            chance = special.expit(odds)
            gradient = add_rows(usual - values, owner, (right - given * chance) * slope)
            curvature = add_rows(
                xp.ones_like(values), owner, given * chance * (1 - chance) * slope**2
            )
            step = gradient / curvature
            return values + step / xp.sqrt(1 + 4 * step**2)

        ability, ease = self._of_labels(data)
        abler = improved(self.ability, self.usual_ability, data.worker, ability * ease, ease)
        odds = take_rows(abler, data.worker) * ease
        easier = improved(self.ease, self.usual_ease, data.task, odds, odds)
        return self._replace(ability=abler, ease=easier)

    def _of_labels(self, data: Annotations) -> tuple[Array, Array]:
        ability, ease = xp.asarray(self.ability), xp.exp(self.ease)
        return take_rows(ability, data.worker), take_rows(ease, data.task)
