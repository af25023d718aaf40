"""Ratings on a numeric scale. Each rater has a bias, a slope and a noise, and no matrix.

    x_nm = b_m + a_m t_n + ε,  ε ~ N(0, v_m),  t_n ~ N(0, τ)

x is a rating less the mean of all, and t the task's true one. Given the raters, t is Gaussian.
Its variance is then multiplied by two factors, for a task with n ratings:

    (k + Q) / (k + n)   some tasks divide their raters. Q is the squared Mahalanobis distance of the
                        ratings, which is n on average, and k counts pseudo-ratings that fit
    1 + (n − 1) ρ       raters err together, as in `estimators.calibration`
"""

from typing import Any, NamedTuple

from jaxds._numerics.arrays import safe_log
from jaxds._numerics.backend import Array, special, xp
from jaxds.data import Annotations
from jaxds.model.likelihood import sum_by_task
from jaxds.model.params import Weights
from jaxds.model.votes import vote
from jaxds.parts.common import declare


@declare(
    fixed="centred mean_weight pseudo_ratings correlation",
    per_worker="bias slope noise",
    reported="",
)
class Raters(NamedTuple):
    """The classes are the points of the scale, to which the ratings were rounded."""

    bias: Array  # (workers,) b
    slope: Array  # (workers,) a
    noise: Array  # (workers,) v
    spread: Array  # τ
    centred: Array  # (classes,) x of each point
    mean_weight: Any = 0.0  # by which the posterior is moved toward the plain mean of the ratings
    pseudo_ratings: Any = None  # k. Without it the variance is the Gaussian's own
    correlation: Any = 0.0  # ρ

    def true_ratings(self, data: Annotations, weights: Weights = None) -> tuple[Array, Array]:
        """The posterior mean and variance of each t."""
        trust, x = (self.slope / self.noise)[:, None], self.centred - self.bias[:, None]
        terms = trust * x, trust * self.slope[:, None] * xp.ones_like(x)
        pull, precision = sum_by_task(xp.stack(terms, axis=2), data, weights).T
        variance = 1 / (precision + 1 / self.spread)
        return pull * variance, variance

    def log_prob(self, data: Annotations) -> Array:
        expected = self.bias[:, None, None] + self.slope[:, None, None] * self.centred
        squares = (self.centred[:, None] - expected) ** 2 / self.noise[:, None, None]
        return special.log_softmax(-squares / 2, axis=1)[data.worker, data.answer]

    def task_log_prob(self, data: Annotations, weights: Weights = None) -> Array:
        """The log-probability that a task's true rating is nearest to each point."""
        mean, variance = self.true_ratings(data, weights)
        if (k := self.pseudo_ratings) is not None:
            squares = (self.centred - self.bias[:, None]) ** 2 / self.noise[:, None]
            terms = xp.stack([squares, xp.ones_like(squares)], axis=2)
            total, n = sum_by_task(terms, data, weights).T
            division = (k + total - mean**2 / variance) / (k + n)
            variance = variance * division * (1 + xp.maximum(n - 1, 0) * self.correlation)
        mean += self.mean_weight * (vote(data, weights) @ self.centred - mean)
        edges = (self.centred[1:] + self.centred[:-1]) / 2
        below = special.ndtr((edges - mean[:, None]) / xp.sqrt(variance)[:, None])
        below = xp.pad(below, ((0, 0), (1, 1)), constant_values=((0, 0), (0, 1)))
        return safe_log(xp.diff(below, axis=1))
