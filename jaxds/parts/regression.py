"""Latent class regression (Dayton and Macready, 1988): the tasks' covariates predict their classes.

    P(truth of task n = k) = softmax(b + x_n W)[k]

W has a Gaussian prior, −λ/2 ‖W‖² about its mean over the classes, so that no class is special.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from jaxds._numerics.arrays import matmul, one_hot
from jaxds._numerics.backend import Array, xp
from jaxds.data import Annotations
from jaxds.errors import InputError
from jaxds.parts.common import Column, covariate, declare, log_chances, with_first


@declare(fixed="ridge")
class Regression(NamedTuple):
    """A covariate may have several columns. Text has one for each value but the first."""

    intercept: Array  # (classes - 1,) b
    weights: Array  # (columns, classes - 1) W
    covariates: tuple[Column, ...]
    levels: tuple[int, ...]  # the number of values of each covariate that is text, and else 0
    ridge: float  # λ

    @classmethod
    def of(
        cls, data: Annotations, covariates: str | Sequence[str] | None = None, ridge: float = 0.1
    ) -> Regression:
        """Start at equal shares. By default all covariates of the tasks are used."""
        named = [covariates] if isinstance(covariates, str) else covariates or data.task_covariates
        if not named:
            raise InputError(
                "a regression needs covariates: name them in read(task_covariates=...)"
            )
        levels = tuple(len(data.levels.get(name, ())) for name in named)
        intercept = xp.zeros(len(data.classes) - 1)
        start = cls(intercept, intercept, tuple(map(Column, named)), levels, float(ridge))
        return start._replace(weights=xp.zeros((start.design(data).shape[1], len(intercept))))

    def design(self, data: Annotations) -> Array:
        """x, (tasks, columns)."""
        columns, dtype = [], self.intercept.dtype
        for name, levels in zip(self.covariates, self.levels, strict=True):
            values = covariate(data, "task", name)
            values = one_hot(values, levels, dtype)[:, 1:] if levels else values
            columns.append(values.reshape(len(values), -1))
        return xp.asarray(columns[0] if len(columns) == 1 else xp.hstack(columns), dtype)

    def log_prob(self, data: Annotations) -> Array:
        return log_chances(self.intercept + matmul(self.design(data), self.weights))

    def log_prior(self) -> Array:
        return -self.ridge * xp.sum(self._centred() ** 2) / 2

    def gradient(self, residuals: Array, data: Annotations) -> Regression:
        """For a fit without JAX. `residuals` is the criterion's gradient in the tasks' logits."""
        weights = self.design(data).T @ residuals - self.ridge * self._centred()
        return self._replace(intercept=residuals.sum(axis=0)[1:], weights=weights[:, 1:])

    def _centred(self) -> Array:
        weights = with_first(self.weights)
        return weights - weights.mean(axis=1, keepdims=True)
