"""Cross-fit on random known answers, and choose the confidence from which labels are accepted.

The known tasks are ranked by a confidence that did not see their class. A threshold passes if a
lower bound on the share of right labels among the other tasks meets the aim. The bound joins
Clopper and Pearson's for the known tasks with the sampling error of the others.

Among many thresholds one would pass by luck. So their order is fixed before any is tested, and the
first failure ends the search (Learn then Test: Angelopoulos and others, 2021). It starts where the
confidences themselves promise the clearest pass, and goes down from there.
"""

import math
from dataclasses import replace
from itertools import takewhile
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

from jaxds.checks.scores import highest, leaders
from jaxds.errors import count
from jaxds.estimators.known import folds
from jaxds.fitting.result import Fit
from jaxds.fitting.running import run_method

LEVEL = 0.9
_Z = NormalDist().inv_cdf(LEVEL)
_STEPS = 100  # thresholds that are tried at most


def cross_fitted(result: Fit) -> np.ndarray:
    """The probabilities, with those of each drawn task from a fit that did not see its class."""
    options, probabilities = result.method_options, result.probabilities.copy()
    known = np.flatnonzero((gold := options["gold"]) >= 0)
    if result.held_out is not None:
        probabilities[known] = result.held_out
        return probabilities
    data, fold = result.data.in_numpy(), folds(gold[known])
    for number in np.unique(fold):
        others = gold.copy()
        others[tasks := known[fold == number]] = -1
        refitted = run_method(result.estimator, data, options | {"gold": others})
        probabilities[tasks] = refitted.probabilities[tasks]
    return probabilities


def with_acceptance(result: Fit, aim: float) -> Fit:
    """The result with the threshold that its gold supports, and a note of what that accepts."""
    result = replace(result, options={**result.options, "accept": aim})
    assert result.draw is not None
    picked, weights, _, doubted = result.draw[:4]
    if weights is None or doubted:
        warning = (
            f"only the known tasks are accepted: a promise of {100 * aim:.4g}% right labels needs "
            "known answers that are drawn at random"
        )
        return replace(result, warnings=(*result.warnings, warning))
    drawn, others = (x & result.answered for x in (result.is_gold & ~picked, ~result.is_gold))
    held_out = cross_fitted(result)[drawn]
    right = leaders(held_out).argmax(axis=1) == result.options["gold"][drawn]
    cluster = np.arange(len(right)) if result.clusters is None else result.clusters[drawn]
    checked = Checked(highest(held_out), right, weights[drawn], cluster)
    if (threshold := choose_threshold(checked, result.confidence[others], aim)) is None:
        remedy = "Even the most confident labels miss that aim: lower it, or collect more labels"
        if (needed := gold_needed(checked, aim)) is not None:
            remedy = f"About {needed:,} known answers, drawn at random, would do"
        warning = (
            f"only the known tasks are accepted: {count(len(right), 'known answer')} cannot show "
            f"that any confidence gives {100 * aim:.4g}% right labels. {remedy}"
        )
        return replace(result, warnings=(*result.warnings, warning))
    result = replace(result, threshold=threshold)
    return replace(result, notes=(*result.notes, describe_acceptance(result)))


def describe_acceptance(result: Fit) -> str:
    """How many tasks are accepted, which is the sum of the column of that name."""
    accepted, aim = result.accepted, result.options["accept"]
    return (
        f"accepted {accepted.sum():,} of the {count(len(accepted), 'task')} "
        f"({accepted.mean():.1%}): those with a known answer, and those with a confidence of "
        f"{result.threshold:.3f} or more. On tasks like the known ones, at least {100 * aim:.4g}% "
        "of such labels are right, unless the draw of known tasks was among the least typical tenth"
    )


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
    candidates = [_above(checked, threshold) for threshold in _thresholds(checked, aim)]
    times = [
        (_Z**2 * aim * (1 - aim) / (share - aim) ** 2 + 2 * faultless) / trials
        for share, trials in candidates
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
    tried = np.quantile(ends, np.linspace(0, 1, _STEPS), method="lower")
    return confidence[np.unique(tried)].tolist()


def _above(checked: Checked, threshold: float) -> tuple[float, float]:
    """The share of right labels from a threshold on, and the trials that it is worth."""
    _, right, weight, cluster = (x[checked.confidence >= threshold] for x in checked)
    weight = weight / weight.sum()
    share = min(float(weight @ right), 1)
    variance = np.sum(np.bincount(cluster, weight * (right - share)) ** 2)
    trials = 1 / np.sum(weight**2)
    return share, min(trials, share * (1 - share) / variance) if variance > 1e-20 else trials
