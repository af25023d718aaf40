"""Each rater's bias, slope and noise, with intervals from the curvature of the likelihood.

The labels come from a fit that draws raters toward the average one, which would hide part of a
bias. So these figures come from a fit of their own, with next to no smoothing.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import stdtrit

from jaxds._numerics.backend import Array
from jaxds.analysis.information import SMOOTHING, conjugate_gradients, count_trials, deal, readers
from jaxds.analysis.intervals import Interval
from jaxds.data import Annotations, remembered
from jaxds.estimators.calibration import Calibration, probabilities
from jaxds.estimators.recipes import run_gaussian
from jaxds.estimators.source import Source
from jaxds.parts import Gaussian

_LEVEL, _TOL = 0.95, 1e-3
_SLIP = 4.0  # standard deviations beyond which the fit gives a rating no weight


class RaterFigures(NamedTuple):
    """(workers,) each. The ends are NaN where too few others rated the same tasks."""

    bias: Interval  # points above the average rater, on an average task
    slope: Interval  # points that the ratings rise with one point of the average rater's
    noise: Interval  # the standard deviation that is left


@remembered
def rater_figures(data: Annotations) -> RaterFigures:
    """For classes that are numbers."""
    start = Gaussian.of(data, SMOOTHING)._replace(uneven=False)  # in the ratings' own units
    crowd = run_gaussian(Source(data), start, tol=_TOL).crowd
    raters, beliefs = crowd.answers, probabilities(crowd, Calibration(), data)
    mean = beliefs @ (points := raters.points - raters.centre)
    variance = np.maximum(beliefs @ points**2 - mean**2, 0)
    ratings = count_trials(data)[0]
    reach = np.where(ratings > 0, stdtrit(np.maximum(ratings - 2, 1), (1 + _LEVEL) / 2), np.nan)

    def around(estimate: np.ndarray, variance: np.ndarray) -> Interval:
        error = np.sqrt(variance)
        return Interval(estimate, estimate - reach * error, estimate + reach * error, error)

    of_bias, of_slope = _line_variances(data, raters, mean, variance)
    bias = raters.bias - np.average(raters.bias, weights=data.load)
    of_noise = _noise_variances(data, raters, mean, variance)
    *logs, error = around(np.log(raters.noise) / 2, of_noise)
    noise = Interval._make([*np.exp(logs), error * np.sqrt(raters.noise)])
    return RaterFigures(around(bias, of_bias), around(raters.slope, of_slope), noise)


def _by_rater(data: Annotations, x: Array | np.ndarray) -> np.ndarray:
    return np.bincount(data.worker, x if data.share is None else x * data.share, len(data.workers))


def _line_variances(
    data: Annotations, raters: Gaussian, mean: Array, variance: Array
) -> np.ndarray:
    """Of the bias and the slope, each less the average rater's, (2, workers).

    The information is that of regressions on known true ratings, less what those have to absorb.
    """
    terms = np.stack([np.ones_like(mean), mean], axis=1)  # what the two multiply
    known = np.array([[_by_rater(data, (x * y)[data.task]) for x in terms.T] for y in terms.T])
    known = (known + SMOOTHING * np.diag([1, raters.spread])[..., None]) / raters.noise
    trust = (raters.slope / raters.noise)[data.worker] * (1 if data.share is None else data.share)
    linked = sparse.csr_array((trust, (data.task, data.worker)), data.shape[:2])

    def information(x: np.ndarray) -> np.ndarray:
        absorbed = variance[:, None] * (linked @ x[0] + mean[:, None] * (linked @ x[1]))
        missing = linked.T @ absorbed, linked.T @ (mean[:, None] * absorbed)
        return np.einsum("ijm,jmp->imp", known, x) - missing

    probes, average = deal(data.load + 1.0, 2 * len(data)), data.load / len(data)
    contrasts = probes - np.outer(average, probes.sum(axis=0))
    diagonal = known.diagonal().T
    target = np.kron(np.eye(2)[:, None], contrasts)  # the biases' probes, then the slopes'
    solved = conjugate_gradients(information, target, diagonal[..., None])
    solved = np.stack([solved[0, :, : probes.shape[1]], solved[1, :, probes.shape[1] :]])
    solved -= (average @ solved)[:, None]
    return np.maximum(np.sum(solved * readers(probes), axis=2), 1 / diagonal)


def _noise_variances(
    data: Annotations, raters: Gaussian, mean: Array, variance: Array
) -> np.ndarray:
    """Of the noise's logarithm. Ratings with heavier tails than a Gaussian's raise it."""
    bias, slope, noise = (x[data.worker] for x in (raters.bias, raters.slope, raters.noise))
    left = (1 - slope**2 * variance[data.task] / noise).clip(0)  # 1 less the rating's leverage
    residual = raters.values(data) - raters.centre - bias - slope * mean[data.task]
    information = 2 * (_by_rater(data, left**2) + SMOOTHING)
    scatter = _by_rater(data, (np.minimum(residual**2 / noise, _SLIP**2) - left) ** 2)
    return np.maximum(scatter, information) / information**2
