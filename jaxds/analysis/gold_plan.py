"""Which tasks to have checked next, and how many.

A task's corrected outcome has the variance E(y − f)² / π. For a given number of answers the sum of
these is least where π follows √E(y − f)², the fit's own doubt (Zrnic and Candès, 2024). The fit
may be sure and wrong, so half of the draw stays even.
"""

import math
from statistics import NormalDist

import numpy as np

from jaxds.analysis.intervals import LEVEL
from jaxds.analysis.prediction_powered import GoldFigures
from jaxds.fitting.result import Fit

_EVEN = 0.5


def draw_tasks(result: Fit, size: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Some of the tasks without a known answer, in random order, and the probability of each."""
    rng = np.random.default_rng(seed)
    tasks = rng.permutation(np.flatnonzero(~result.is_gold))
    if result.groups is not None:  # which gives each group its due
        tasks = tasks[np.argsort(result.groups.of_task[tasks], kind="stable")]
    doubt = np.sqrt(np.clip(1 - np.sum(result.probabilities[tasks] ** 2, axis=1), 1e-12, 1))
    probability = _scaled(_EVEN + (1 - _EVEN) * doubt / doubt.mean(), size)
    # Even steps along the sum of the probabilities hit each task with just its own (Madow, 1949).
    hit = np.searchsorted(np.cumsum(probability)[:-1], np.arange(size) + rng.random())
    return tasks[hit := rng.permutation(hit)], probability[hit]


def _scaled(merit: np.ndarray, size: int) -> np.ndarray:
    """Probabilities in proportion to `merit`, as far as none passes 1, that sum to `size`."""
    falling = np.sort(merit)[::-1]
    scales = (size - np.arange(size)) / np.cumsum(falling[::-1])[::-1][:size]
    return np.minimum(merit * scales.max(), 1)


def answers_needed(result: Fit, gold: GoldFigures | None, half_width: float) -> list[int] | None:
    """The known answers that bring every class's share within this distance, in tens.

    Those at hand give one number. Without any there are two: if the fit's confidence is right,
    and if it tells nothing. None means that the tasks are too few for any number.
    """
    f = result.probabilities
    if gold is None:
        share = f.mean(axis=0)
        residuals = [np.mean(f * (1 - f), axis=0), share * (1 - share)]
    else:
        share = gold.outcomes().mean(axis=0).clip(0, 1)
        hits = np.equal.outer(gold.gold, np.arange(len(share)))
        drawn = gold.weights * ~gold.picked
        residuals = [np.average((hits - gold.probabilities) ** 2, axis=0, weights=drawn)]
    allowed = (half_width / NormalDist().inv_cdf((1 + LEVEL) / 2)) ** 2
    spread = share * (1 - share)
    if spread.max() / len(f) >= allowed:
        return None
    needed = []
    for residual in np.minimum(residuals, spread):
        # The variance is residual / n + 1 / n² + (spread − residual) / tasks, as in the intervals.
        room = allowed - (spread - residual) / len(f)
        size = np.max((residual + np.sqrt(residual**2 + 4 * room)) / (2 * room))
        needed.append(min(10 * math.ceil(size / 10), len(f)))
    return needed
