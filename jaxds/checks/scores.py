"""Compare probabilities with known true classes."""

from typing import NamedTuple

import numpy as np

from jaxds._numerics.arrays import by_rows, row_peaks

TIE = 1e-9  # probabilities this close are equal but for rounding
_FLOOR = 1e-12  # keeps the log loss of a certain mistake finite
_BINS = 10


class Scores(NamedTuple):
    """How well a result matches the truth, on the tasks that have one."""

    tasks: int
    error: float  # a share, not a percentage; tied classes share the point
    log_loss: float
    calibration_error: float  # mean gap between confidence and accuracy, over 10 equal bins


def highest(probabilities: np.ndarray) -> np.ndarray:
    """Each task's largest probability."""
    return np.asarray(by_rows(row_peaks, probabilities))


def leaders(probabilities: np.ndarray) -> np.ndarray:
    """Mark each task's most probable classes: one, or several in a tie."""
    return probabilities >= highest(probabilities)[:, None] - TIE


def score(probabilities: np.ndarray, truth: np.ndarray) -> Scores:
    """Score against class positions: -1 where unknown, K for a class that nobody answered."""
    known = truth >= 0
    probabilities = np.pad(probabilities[known], ((0, 0), (0, 1)))
    at_truth = np.arange(len(probabilities)), truth[known]
    best = leaders(probabilities)
    right = best[at_truth] / best.sum(axis=1)
    confidence = probabilities.max(axis=1)
    bins = np.minimum((confidence * _BINS).astype(int), _BINS - 1)
    return Scores(
        tasks=len(right),
        error=float(1 - right.mean()),
        log_loss=float(-np.log(np.maximum(probabilities[at_truth], _FLOOR)).mean()),
        calibration_error=float(np.abs(np.bincount(bins, confidence - right)).sum() / len(right)),
    )
