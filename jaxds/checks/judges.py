"""Test whether a judge can replace a person, and search for the best panels of judges.

Answers are matrices with a row for each task and a column for each worker, and NaN for none.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

MIN_TASKS = 30  # that a person must share with the judge and another person
FOLDS = 5
_SIGNIFICANCE = 0.05
_TIE = 1e-9
_MAX_PANEL = 20
_BUDGET = 5e7  # additions in one search, which decides how many panels of each size it extends
Panel = tuple[int, ...]
Score = Callable[[np.ndarray], np.ndarray]  # from (panels, columns, tasks) to (panels, tasks)


class AlternativeTest(NamedTuple):
    """The figures are NaN if no person could be tested."""

    winning_rate: float  # the share of the people against whom the judge wins
    advantage_probability: float  # how often it is at least as good as a person
    people: int  # who were tested


def alternative_annotator_test(
    judge: np.ndarray, people: np.ndarray, margin: float, ratings: bool
) -> AlternativeTest:
    """The test of Calderon, Reichart and Dror (2025), for one judge's answers, (tasks,).

    Each person is left out in turn, and that person and the judge are scored against the others.
    The judge wins against the person if a t-test shows that the person's net share of tasks won is
    below `margin`. The judge loses every task that it did not answer.
    """
    from scipy.stats import false_discovery_control  # its import takes half a second

    shared = np.sum(~np.isnan(people), axis=1) > 1
    p_values, advantages = [], []
    for index, person in enumerate(people.T):
        if len(tasks := np.flatnonzero(shared & ~np.isnan(person))) < MIN_TASKS:
            continue
        others = np.delete(people[tasks], index, axis=1)
        lead = _score(person[tasks], others, ratings) - _score(judge[tasks], others, ratings)
        ahead = np.where(np.isnan(judge[tasks]), 1, np.sign(lead) * (np.abs(lead) > _TIE))
        p_values.append(_p_value(margin - ahead))
        advantages.append(np.mean(ahead <= 0))
    if not p_values:
        return AlternativeTest(np.nan, np.nan, 0)
    wins = false_discovery_control(p_values, method="by") <= _SIGNIFICANCE
    return AlternativeTest(float(np.mean(wins)), float(np.mean(advantages)), len(p_values))


def beats(scores: np.ndarray, baseline: np.ndarray) -> bool:
    """Whether the mean of the tasks' scores is significantly above the baseline's."""
    return len(scores) > 1 and bool(_p_value(scores - baseline) <= _SIGNIFICANCE)


def _p_value(values: np.ndarray) -> float:
    """A one-sided t-test, whose alternative is a positive mean."""
    error = max(values.std(ddof=1) / np.sqrt(len(values)), _TIE)
    return stdtr(len(values) - 1, -values.mean() / error)


def _score(answer: np.ndarray, others: np.ndarray, ratings: bool) -> np.ndarray:
    """The distance from the others' mean orders ratings as their mean squared differences do."""
    if ratings:
        return -np.abs(answer - np.nanmean(others, axis=1))
    return np.sum(others == answer[:, None], axis=1)


def best_panels(
    votes: np.ndarray, score: Score, fold: np.ndarray
) -> tuple[list[Panel], np.ndarray]:
    """The best panel of each size, and its cross-validated score on each task. Higher is better.

    `votes` is (judges, columns, tasks), and a panel is scored by the sum of its judges' votes. The
    best of many panels scores too well on the tasks that chose it, so the search is repeated
    without each fold, and that fold scores the winner.
    """
    chosen = _search(votes, score, np.ones(len(fold)))
    held_out = np.empty((len(chosen), len(fold)))
    for number in np.unique(fold):
        panels = _search(votes, score, 1.0 * (fold != number))
        scores = score(np.stack([votes[list(panel)].sum(axis=0) for panel in panels]))
        held_out[:, fold == number] = scores[:, fold == number]
    return chosen, held_out


def _search(votes: np.ndarray, score: Score, weights: np.ndarray) -> list[Panel]:
    """A beam search that adds one judge at a time. With few judges it tries every panel."""
    sizes = min(len(votes), _MAX_PANEL)
    beam: list[Panel] = [()]
    best = []
    for _ in range(sizes):
        totals: dict[Panel, float] = {}
        for panel in beam:
            larger = {x: tuple(sorted((*panel, x))) for x in range(len(votes)) if x not in panel}
            if new := [judge for judge, members in larger.items() if members not in totals]:
                scores = score(votes[list(panel)].sum(axis=0) + votes[new]) @ weights
                totals |= {larger[judge]: total for judge, total in zip(new, scores, strict=True)}
        beam = sorted(totals, key=totals.__getitem__, reverse=True)
        beam = beam[: max(int(_BUDGET / (sizes * votes.size)), 1)]
        best.append(beam[0])
    return best
