"""The confidence from which labels can be accepted, chosen on random known answers.

The known tasks are ranked by a confidence that did not see their class. The threshold is the
lowest at which a lower bound on the share of right labels among the other tasks meets the aim. The
bound joins Clopper and Pearson's for the known tasks with the sampling error of the others.
"""

import math
from statistics import NormalDist

import numpy as np
from scipy.special import betaincinv

# Many thresholds are tried, so each bound has a higher level than the 90% promised for the choice.
LEVEL = 0.95
# The few most confident tasks are all right by luck too often. So a threshold must cover so many
# known tasks, or this share of them.
_LEAST_TASKS, _LEAST_SHARE = 60, 0.2


def choose_threshold(
    confidence: np.ndarray, right: np.ndarray, others: np.ndarray, aim: float
) -> float | None:
    """The threshold for tasks with the confidences `others`, if the known ones support any."""
    thresholds, tasks, hits = _from_the_top(confidence, right)
    share, accepted = hits / tasks, np.searchsorted(np.sort(-others), -thresholds, "right")
    known = share - betaincinv(hits + 1e-9, tasks - hits + 1, 1 - LEVEL)
    new = NormalDist().inv_cdf(LEVEL) * np.sqrt(share * (1 - share) / accepted.clip(1))
    enough = share - np.hypot(known, new) >= aim
    return float(thresholds[enough][-1]) if enough.any() else None


def gold_needed(confidence: np.ndarray, right: np.ndarray, aim: float) -> int | None:
    """About how many known answers would support a threshold, or None if no number seems to."""
    _, tasks, hits = _from_the_top(confidence, right)
    faultless = math.log(1 - LEVEL) / math.log(aim)
    lead = hits / tasks - aim
    if not (lead > 0).any():
        return None if len(right) >= faultless else 10 * math.ceil(faultless / 5)
    normal = NormalDist().inv_cdf(LEVEL) ** 2 * aim * (1 - aim) / lead[lead > 0] ** 2
    times = max(np.min((normal + faultless) / tasks[lead > 0]), 1.5)
    return 10 * math.ceil(len(right) * times / 10)


def _from_the_top(confidence: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each distinct confidence, falling, with the tasks and the right labels at or above it."""
    values, rank = np.unique(-confidence, return_inverse=True)
    tasks, hits = np.cumsum(np.bincount(rank)), np.cumsum(np.bincount(rank, right))
    many = tasks >= min(_LEAST_TASKS, _LEAST_SHARE * len(right))
    return -values[many], tasks[many], hits[many]
