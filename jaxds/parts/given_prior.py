"""A prior for each task that comes from elsewhere, such as a classifier's probabilities p_n.

    P(truth of task n = k) = softmax(α log p_n + b)[k]

With α = 1 and b = 0 the priors count as they are. Fitting both is temperature scaling with a bias
(Guo, Pleiss, Sun and Weinberger, 2017): an overconfident source gets a small α.
"""

from __future__ import annotations

from typing import NamedTuple

from jaxds._numerics.arrays import safe_log
from jaxds._numerics.backend import Array, special, xp
from jaxds.data import Annotations
from jaxds.parts.common import Column, covariate, declare

_VARIANCE = 10.0  # of the weak Gaussian priors on α and b


@declare()
class GivenPrior(NamedTuple):
    """The covariate is of (tasks, classes) or, with an α for each, (tasks, sources, classes)."""

    trust: Array  # (sources,) α
    shift: Array  # (classes,) b
    covariate: Column
    learnt: bool = False  # whether α and b are fitted

    @classmethod
    def of(cls, data: Annotations, name: str, *, learnt: bool = False) -> GivenPrior:
        """Start by taking the probabilities in the tasks' covariate `name` as they are."""
        start = cls(xp.ones(1), xp.zeros(len(data.classes)), Column(name), learnt)
        sources = start.logs(data).shape[1]
        return start._replace(trust=xp.ones(sources) / sources)

    @property
    def fixed(self) -> tuple[str, ...]:
        return () if self.learnt else ("trust", "shift")

    def logs(self, data: Annotations) -> Array:
        """log p, (tasks, sources, classes)."""
        given = covariate(data, "task", self.covariate).astype(self.shift.dtype)
        return safe_log(given.reshape(len(given), -1, len(self.shift)))

    def log_prob(self, data: Annotations) -> Array:
        return special.log_softmax(self.trust @ self.logs(data) + self.shift, axis=1)

    def log_prior(self) -> Array:
        return -(self.trust @ self.trust + self.shift @ self.shift) / (2 * _VARIANCE)

    def gradient(self, residuals: Array, data: Annotations) -> GivenPrior:
        """As that of `Regression`."""
        trust = xp.einsum("nsk,nk->s", self.logs(data), residuals) - self.trust / _VARIANCE
        return self._replace(trust=trust, shift=residuals.sum(axis=0) - self.shift / _VARIANCE)
