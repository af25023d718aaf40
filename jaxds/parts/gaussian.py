"""Answers that are numbers. Each rater has a bias, a slope and a noise, and seldom slips.

    x = t + b_m + (a_m − 1)(t − c) + ε,  ε ~ N(0, v_m)

The true rating t is one of the scale's points, which are the states, and c is their centre. One
answer in 10,000 comes from a wide Cauchy distribution instead, so an outlier has next to no weight.
The labels cannot tell the scale's origin and unit, so the average rater has no bias and slope 1.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from jaxds._numerics.arrays import add_rows, row_sums, take_rows
from jaxds._numerics.backend import Array, load_jax, xp
from jaxds.data import Annotations
from jaxds.errors import InputError
from jaxds.parts.common import declare

_SLIPS = 1e-4


@declare(
    fixed="points centre spread share usual_noise smoothing",
    per_worker="offset slope log_noise share",
    reported="",
)
class Gaussian(NamedTuple):
    """Each rater has `smoothing` pseudo-ratings of the average rater."""

    offset: Array  # (workers,) b over the root of `spread`, so that no parameter has a unit
    slope: Array  # (workers,) a
    log_noise: Array  # (workers,) log v
    points: Array  # (states,) t
    centre: Any  # c
    spread: Any  # the variance of the true ratings of the pseudo-ratings
    share: Array  # (workers,) each one's part of all ratings
    usual_noise: Any  # the v of the pseudo-ratings
    smoothing: Any
    uneven: bool = False  # whether the steps of the scale grow, so that its points count as even

    @classmethod
    def of(cls, data: Annotations, smoothing: float = 4.0) -> Gaussian:
        """Start at equal raters. The points are the data's classes, as `read` rounds numbers."""
        try:
            points = np.array(data.classes, float)
        except ValueError:
            raise InputError("Gaussian answers are numbers: use read(..., numeric=True)") from None
        ones, steps = xp.ones(len(data.workers)), np.diff(points)
        uneven = bool(steps.max(initial=0) > 8 * np.median(steps))
        t = (np.arange(len(points)) if uneven else points)[data.answer]
        task, depth = np.asarray(data.task), data.depth.clip(1)
        within = t - (np.bincount(task, t, len(depth)) / depth)[task]
        least = (1 if uneven else steps.min(initial=np.ptp(points) or 1)) ** 2 / 12
        noise = within @ within / max(len(t) - data.answered().sum(), 1) + least
        fixed = t.mean(), max(t.var() - noise, least), data.load / len(data), noise, 1.0 * smoothing
        return cls(0 * ones, ones, ones * np.log(noise), xp.asarray(points), *fixed, uneven)

    @property
    def bias(self) -> Array:
        """b."""
        return self.offset * xp.sqrt(self.spread)

    @property
    def noise(self) -> Array:
        """v."""
        return xp.exp(self.log_noise)

    @property
    def is_local(self) -> bool:
        """A label's probability reads nothing of other labels, so blocks of tasks can be taken."""
        return True

    def true_values(self) -> Array:
        """Where the points lie for the model."""
        return xp.arange(len(self.points), dtype=float) if self.uneven else xp.asarray(self.points)

    def values(self, data: Annotations) -> Array:
        """Where the answers lie. Streamed ones are rounded to the points."""
        value = xp.asarray(self.points)[data.answer] if data.value is None else data.value
        return xp.interp(value, self.points, self.true_values()) if self.uneven else value

    def log_prob(self, data: Annotations) -> Array:
        logs = xp.log(sum(self._densities(*self._rows(data))))
        return logs.reshape(len(self.slope), len(self.points), -1) if data.value is None else logs

    def sample(self, key: Array, data: Annotations, states: Array) -> Array:
        noise = load_jax().random.normal(key, (len(data),)) * xp.sqrt(self.noise)[data.worker]
        value = self._means()[data.worker, states[data.task]] + noise
        return xp.interp(value, self.true_values(), self.points) if self.uneven else value

    def log_prior(self) -> Array:
        off = (self.share @ self.offset) ** 2 + (self.share @ (self.slope - 1)) ** 2
        terms = self.log_noise + self._pseudo_squares() / self.noise
        return -self.smoothing * terms.sum() / 2 - 1e6 * off

    def update(self, counts: Array, data: Annotations) -> Gaussian:
        """A ridge regression of each rater's answers on the true ratings."""
        worker, x = self._rows(data)
        usual, slips = self._densities(worker, x)
        counts, k = counts.reshape(usual.shape) * usual / (usual + slips), self.smoothing
        t, x = self.true_values() - self.centre, x - self.centre
        n, first, second = row_sums(counts), counts @ t, counts @ t**2
        terms = xp.stack([n, first, second, n * x, first * x, n * x**2], axis=1)
        n, t1, t2, x1, xt, x2 = add_rows(xp.zeros((len(self.slope), 6)), worker, terms).T

        def averaging(mean: float, total: Array, weight: Array) -> Array:
            """The estimates `total / weight`, moved as little as will give them this mean."""
            give = self.share * self.noise / weight
            return total / weight + give * (mean - self.share @ (total / weight)) / (
                self.share @ give
            )

        bias = averaging(0, x1 - self.slope * t1, n + k)
        slope = averaging(1, xt - bias * t1 + k * self.spread, t2 + k * self.spread)
        squares = x2 + n * bias**2 + t2 * slope**2 - 2 * (bias * x1 + slope * (xt - bias * t1))
        fitted = self._replace(offset=bias / xp.sqrt(self.spread), slope=slope)
        noise = (squares + k * fitted._pseudo_squares()) / (n + k)
        return fitted._replace(log_noise=xp.log(xp.maximum(noise, self._least_noise())))

    def _pseudo_squares(self) -> Array:
        return self.usual_noise + self.spread * (self.offset**2 + (self.slope - 1) ** 2)

    def _least_noise(self) -> Array:
        """That of rounding to the points, which keeps v positive where all raters agree."""
        return xp.diff(self.true_values()).min(initial=1e30) ** 2 / 12

    def _means(self) -> Array:
        t = self.true_values()
        return t + self.bias[:, None] + (self.slope[:, None] - 1) * (t - self.centre)

    def _rows(self, data: Annotations) -> tuple[Any, Array]:
        """Each label's worker and value. Rounded labels are scored once for each such pair."""
        if data.value is not None:
            return data.worker, self.values(data)
        worker, point = divmod(np.arange(len(self.slope) * len(self.points)), len(self.points))
        return worker, self.true_values()[point]

    def _densities(self, worker: Any, value: Array) -> tuple[Array, Array]:
        """Those of each answer under each state if it is no slip, and if it is one."""
        x, noise = value[:, None], take_rows(self.noise, worker)[:, None]
        usual = xp.exp((x - take_rows(self._means(), worker)) ** 2 * (-0.5 / noise))
        width = xp.ptp(self.true_values())
        slips = _SLIPS * width / (np.pi * (width**2 + (x - self.centre) ** 2))
        return usual * ((1 - _SLIPS) / xp.sqrt(2 * np.pi * noise)), slips
