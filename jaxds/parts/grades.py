"""Ordered classes: a worker's answer falls off with its distance from the true grade.

    A_m[j, k] ∝ exp(−a_m |j − k| − b_m (j − k)² + c_m (j − k))

a and b are the size and the shape of the worker's noise, and c its being lenient or strict. It is a
log-linear model of agreement for ordered categories (Agresti, 1988).
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jaxds._numerics.backend import Array, ArrayLike, repeat, special, xp
from jaxds.data import Annotations
from jaxds.model.votes import tally_votes
from jaxds.parts.common import declare

_FIRST_STEPS = 10  # Newton steps on the counts of the vote
_RIDGE = 1e-6  # keeps the coefficients finite where nobody errs


@declare(fixed="pseudo", per_worker="coefficients")
class Grades(NamedTuple):
    """Each worker has pseudo-labels, spread as the whole crowd's labels."""

    coefficients: Array  # (workers, 3) a, b and c
    pseudo: Array  # (answer, truth)

    @classmethod
    def of(cls, data: Annotations, smoothing: ArrayLike = 4.0) -> Grades:
        """Start at the vote, with `smoothing` pseudo-labels for each worker."""
        return cls.from_counts(tally_votes(data, sharpness=1).confusion, data, smoothing)

    @classmethod
    def from_counts(cls, counts: Array, data: Annotations, smoothing: ArrayLike) -> Grades:
        """Start at the coefficients that suit these counts."""
        table = counts.sum(axis=0) + 1 / counts.shape[1] ** 2
        guessing = cls(xp.zeros((len(counts), 3), counts.dtype), smoothing * table / table.sum())
        return repeat(lambda grades: grades.update(counts, data), guessing, _FIRST_STEPS)

    def confusion(self) -> Array:
        return xp.exp(self.log_confusion())

    def log_confusion(self) -> Array:
        """The logarithms of the matrices."""
        scores = xp.einsum("jkf,mf->mjk", self._features(), self.coefficients)
        return special.log_softmax(scores, axis=1)

    def log_prior(self) -> Array:
        return xp.sum(self.pseudo * self.log_confusion())

    def update(self, counts: Array, data: Annotations) -> Grades:
        """A damped Newton step toward the coefficients that make each worker's counts likeliest."""
        features, confusion, observed = self._features(), self.confusion(), counts + self.pseudo
        observed = observed / observed.sum(axis=(1, 2), keepdims=True).clip(_RIDGE)
        expected = confusion * observed.sum(axis=1, keepdims=True)
        centred = features - xp.einsum("mjk,jkf->mkf", confusion, features)[:, None]
        gradient = xp.einsum("mjk,mjkf->mf", observed, centred) - _RIDGE * self.coefficients
        curvature = xp.einsum("mjkf,mjkg->mfg", expected[..., None] * centred, centred)
        ridge = _RIDGE * xp.eye(3, dtype=curvature.dtype)
        step = xp.linalg.solve(curvature + ridge, gradient[..., None])[..., 0]
        damping = 1 + xp.sqrt(xp.sum(gradient * step, axis=1, keepdims=True) + _RIDGE)
        return self._replace(coefficients=self.coefficients + step / damping)

    def _features(self) -> Array:
        """(answer, truth, 3): what each coefficient multiplies."""
        distance = np.subtract.outer(*[np.arange(len(self.pseudo))] * 2)
        features = np.stack([-np.abs(distance), -(distance**2), distance], axis=-1)
        return xp.asarray(features, self.coefficients.dtype)
