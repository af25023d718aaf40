"""Intervals for proportions."""

from collections.abc import Iterable
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np


class Interval(NamedTuple):
    """Arrays of one shape."""

    estimate: np.ndarray
    low: np.ndarray
    high: np.ndarray
    standard_error: np.ndarray

    def around(self, estimate: Any) -> "Interval":
        """The interval for another estimate of the same thing, widened to contain it."""
        low, high = np.minimum(self.low, estimate), np.maximum(self.high, estimate)
        return Interval(estimate, low, high, self.standard_error)


def exactly(value: Any) -> Interval:
    """The interval of something that is known, such as a prior that was given."""
    return Interval(value, value, value, np.zeros_like(value))


def wilson(estimate: Any, variance: Any, trials: Any, level: float) -> Interval:
    """Wilson's interval for a proportion, at the number of trials that gives this variance.

    That number is capped at the real `trials`, as if the truth were known. So a worker whose
    three labels all look right gets a wide interval, although the estimate hardly varies.
    """
    z2 = NormalDist().inv_cdf((1 + level) / 2) ** 2
    spread = np.maximum(estimate * (1 - estimate), 0)
    n = np.where(variance * trials <= spread, trials, spread / np.maximum(variance, 1e-300))
    centre = (n * estimate + z2 / 2) / (n + z2)
    half = np.sqrt(z2 * (n * spread + z2 / 4)) / (n + z2)
    return Interval(
        estimate, (centre - half).clip(0, 1), (centre + half).clip(0, 1), np.sqrt(variance)
    )


def spanning(
    estimate: Any, others: Iterable[Any], variance: Any, trials: Any, level: float
) -> Interval:
    """The hull of the intervals of an estimate and of other models' estimates of the same thing."""
    each = [wilson(centre, variance, trials, level) for centre in (estimate, *others)]
    low, high = np.min([x.low for x in each], axis=0), np.max([x.high for x in each], axis=0)
    return Interval(estimate, low, high, each[0].standard_error)
