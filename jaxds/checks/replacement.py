"""Whether a judge can replace a person: the alternative annotator test.

It is that of Calderon, Reichart and Dror (2025). Each person is left out in turn, and that person
and the judge are both scored against the other people. The judge wins against the person if a
t-test shows that the person is ahead on less than a `margin` of the tasks more than behind.

Answers are matrices with a row for each task and a column for each worker, and NaN for none.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

LEAST_TASKS = 30  # that a person must share with the judge and another person
_FALSE_DISCOVERIES = 0.05
_TIE = 1e-9


class Replacement(NamedTuple):
    """The figures are NaN if no person could be tested."""

    winning_rate: float  # the share of the people against whom the judge wins
    advantage_probability: float  # how often it is at least as good as a person
    people: int  # who were tested


def alternative_annotator_test(
    judge: np.ndarray, people: np.ndarray, margin: float, ratings: bool
) -> Replacement:
    """Test one judge, (tasks,). Classes score by the people who agree, and ratings by distance."""
    from scipy.stats import false_discovery_control  # its import takes half a second

    usable = ~np.isnan(judge) & (np.sum(~np.isnan(people), axis=1) > 1)
    p_values, advantages = [], []
    for person, own in enumerate(people.T):
        if len(tasks := np.flatnonzero(usable & ~np.isnan(own))) < LEAST_TASKS:
            continue
        others = np.delete(people[tasks], person, axis=1)
        lead = _score(own[tasks], others, ratings) - _score(judge[tasks], others, ratings)
        ahead = np.sign(lead) * (np.abs(lead) > _TIE)
        error = max(ahead.std(ddof=1) / np.sqrt(len(tasks)), _TIE)
        p_values.append(stdtr(len(tasks) - 1, (ahead.mean() - margin) / error))
        advantages.append(np.mean(ahead <= 0))
    if not p_values:
        return Replacement(np.nan, np.nan, 0)
    wins = false_discovery_control(p_values, method="by") <= _FALSE_DISCOVERIES
    return Replacement(float(np.mean(wins)), float(np.mean(advantages)), len(p_values))


def _score(answer: np.ndarray, others: np.ndarray, ratings: bool) -> np.ndarray:
    """The distance from the others' mean orders ratings as their mean squared differences do."""
    if ratings:
        return -np.abs(answer - np.nanmean(others, axis=1))
    return np.sum(others == answer[:, None], axis=1)
