"""Ratings on a numeric scale. Each rater has a bias, a slope and a noise, and no matrix.

    x_nm = b_m + a_m t_n + ε,  ε ~ N(0, v_m),  t_n ~ N(0, τ)

x is a rating less the mean of all, and t the task's true one. Given the raters, t is Gaussian.
Its variance is then multiplied by two factors, for a task with n ratings:

    (k + Q) / (k + n)   some tasks divide their raters. Q is the squared Mahalanobis distance of the
                        ratings, which is n on average, and k counts pseudo-ratings that fit
    1 + (n − 1) ρ       raters err together, as in `model.pooling`
"""

import numpy as np

from jaxds._numerics.backend import Array, ArrayLike, jit, special, xp
from jaxds.data import Annotations
from jaxds.model.likelihood import sum_by_task
from jaxds.model.params import Params
from jaxds.model.votes import vote
from jaxds.model.weights import Weights

_BULK = 0.25  # of the range, which the central 80% of a million Gaussian values still cover


def is_skewed(values: np.ndarray) -> bool:
    """Whether most of these distinct values crowd into a small part of their range."""
    low, high = np.quantile(values, [0.1, 0.9], method="nearest")
    return bool(high - low < _BULK * np.ptp(values))


def coordinates(points: np.ndarray) -> np.ndarray:
    """Where the points of a scale lie for the Gaussian model: at their values, unless it is uneven.

    On a scale whose steps grow, the noise grows with them, so the points count as evenly spaced.
    """
    steps = np.diff(points)
    return np.arange(len(points), dtype=float) if steps.max() > 8 * np.median(steps) else points


def true_ratings(
    data: Annotations,
    weights: Weights,
    centred: Array,
    bias: Array,
    slope: Array,
    noise: Array,
    spread: Array,
) -> tuple[Array, Array]:
    """The posterior mean and variance of each t. `centred` is x of each class, and `spread` τ."""
    trust = (slope / noise)[:, None]
    terms = trust * (centred - bias[:, None]), trust * slope[:, None] * xp.ones_like(centred)
    pull, precision = sum_by_task(xp.stack(terms, axis=2), data, weights).T
    variance = 1 / (precision + 1 / spread)
    return pull * variance, variance


@jit
def rated(
    params: Params,
    data: Annotations,
    weights: Weights,
    *,
    centred: Array,
    bias: Array,
    slope: Array,
    noise: Array,
    spread: Array,
    mean_weight: ArrayLike,
    pseudo_ratings: ArrayLike | None = None,
    correlation: ArrayLike = 0.0,
) -> Array:
    """The probability that a task's true rating is nearer to each class than to any other.

    The posterior is moved toward the plain mean of the ratings, by `mean_weight`. Models that
    were saved without k and ρ keep the Gaussian's own variance.
    """
    mean, variance = true_ratings(data, weights, centred, bias, slope, noise, spread)
    if pseudo_ratings is not None:
        squares = (centred - bias[:, None]) ** 2 / noise[:, None]
        total, n = sum_by_task(xp.stack([squares, xp.ones_like(squares)], axis=2), data, weights).T
        division = (pseudo_ratings + total - mean**2 / variance) / (pseudo_ratings + n)
        variance = variance * division * (1 + xp.maximum(n - 1, 0) * correlation)
    plain = vote(data, weights) @ centred
    mean = (1 - mean_weight) * mean + mean_weight * plain
    edges = (centred[1:] + centred[:-1]) / 2
    below = special.ndtr((edges - mean[:, None]) / xp.sqrt(variance)[:, None])
    return xp.diff(xp.pad(below, ((0, 0), (1, 1)), constant_values=((0, 0), (0, 1))), axis=1)
