"""The confidence from which labels can be accepted, chosen on random known answers.

The known tasks are ranked by a confidence that did not see their class. A threshold passes if a
lower bound on the share of right labels among the other tasks meets the aim. The bound joins
Clopper and Pearson's for the known tasks with the sampling error of the others.

Among many thresholds one would pass by luck. So their order is fixed before any is tested, and the
first failure ends the search (Learn then Test: Angelopoulos and others, 2021). It starts where the
confidences themselves promise the clearest pass, and goes down from there.
"""

import math
from itertools import takewhile
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

LEVEL = 0.9
_Z = NormalDist().inv_cdf(LEVEL)
_STEPS = 100  # thresholds that are tried at most


class Checked(NamedTuple):
    """An entry for each known task."""

    confidence: np.ndarray
    right: np.ndarray
    weight: np.ndarray  # one over the probability that it was checked
    cluster: np.ndarray


def choose_threshold(checked: Checked, others: np.ndarray, aim: float) -> float | None:
    """The threshold for tasks with the confidences `others`, if the known ones support any."""

    def passes(threshold: float) -> bool:
        share, trials = _above(checked, threshold)
        hits, accepted = share * trials, max(int(np.sum(others >= threshold)), 1)
        known = share - betaincinv(hits + 1e-9, trials - hits + 1, 1 - LEVEL)
        return share - math.hypot(known, _Z * math.sqrt(share * (1 - share) / accepted)) >= aim

    return min(takewhile(passes, _thresholds(checked, aim)), default=None)


def gold_needed(checked: Checked, aim: float) -> int | None:
    """About how many known answers would support a threshold, or None if no number seems to."""
    size, faultless = len(checked.right), _faultless(aim)
    found = [_above(checked, threshold) for threshold in _thresholds(checked, aim)]
    times = [
        (_Z**2 * aim * (1 - aim) / (share - aim) ** 2 + 2 * faultless) / trials
        for share, trials in found
        if share > aim
    ]
    if not times:
        return None if size >= faultless else 10 * math.ceil(faultless / 5)
    return 10 * math.ceil(size * max(min(times), 1.5) / 10)


def _faultless(aim: float) -> float:
    """The fewest tasks that can pass."""
    return math.log(1 - LEVEL) / math.log(aim)


def _thresholds(checked: Checked, aim: float) -> list[float]:
    """The order of the tests. It does not look at which labels are right."""
    order = np.argsort(-checked.confidence)
    confidence, weight = checked.confidence[order], checked.weight[order]
    ends = np.flatnonzero(np.diff(confidence, append=-1))  # the last task of each tie
    if not len(ends):
        return []
    lead = np.cumsum(weight * (confidence - aim)) / np.sqrt(np.cumsum(weight**2))
    ends = ends[ends + 1 >= min(2 * _faultless(aim), len(order))]
    ends = ends[lead[ends].argmax() :]
    return confidence[
        np.unique(np.quantile(ends, np.linspace(0, 1, _STEPS), method="lower"))
    ].tolist()


def _above(checked: Checked, threshold: float) -> tuple[float, float]:
    """The share of right labels from a threshold on, and the trials that it is worth."""
    _, right, weight, cluster = (x[checked.confidence >= threshold] for x in checked)
    weight = weight / weight.sum()
    share = min(float(weight @ right), 1)
    variance = np.sum(np.bincount(cluster, weight * (right - share)) ** 2)
    trials = 1 / np.sum(weight**2)
    return share, min(trials, share * (1 - share) / variance) if variance > 1e-20 else trials
