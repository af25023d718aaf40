"""Figures from random known answers that hold whether or not the model does.

This is prediction-powered inference (Angelopoulos, Bates, Fannjiang, Jordan and Zrnic, 2023). For
something that is true or false of each task, let y be the truth on the n known tasks, and f its
probability on all N from a fit that did not see that task's class. The share is estimated as

    mean(y) + λ · (mean of f over all tasks − mean of f over the known ones)

which is unbiased for any f. With λ = cov(y, f) / var(f), a good f narrows the interval, and a
useless one leaves that of the known answers alone.
"""

from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from jaxds.analysis.interval import Interval, wilson
from jaxds.checks.design import sum_within_groups
from jaxds.checks.scores import highest, leaders
from jaxds.data import first_answers
from jaxds.fitting.known import cross_fitted
from jaxds.fitting.result import Result

LEVEL = 0.95
# One residual of size 1 is added to those that were seen, for the mistakes that a small sample
# misses. It also draws λ toward 1, which gives a group without known tasks the model's estimate.
_PSEUDO = 1.0
_TRUST = 0.25


class EffectiveVotes(NamedTuple):
    """How many independent votes a task's votes are worth: n / (1 + (n − 1) ρ), after Kish."""

    votes: float  # n, on an average task
    correlation: float  # ρ, between two workers' errors
    independent: float
    low: float
    high: float


class GoldFigures:
    """The figures of a result that has random gold."""

    def __init__(self, result: Result) -> None:
        self.data, self.gold = result.data, result.options["gold"]
        self.probabilities, self.known = cross_fitted(result), result.is_gold

    def shares(self, group: np.ndarray, groups: int) -> Interval:
        """Each class's share in each group of tasks, (groups, classes). -1 is no group."""
        tasks = np.flatnonzero(group >= 0)
        hits = np.equal.outer(self.gold[tasks], np.arange(len(self.data.classes)))
        return prediction_powered(
            self.probabilities[tasks],
            hits,
            self.known[tasks],
            group[tasks],
            groups,
            sums_to_one=True,
        )

    def accuracy(self) -> Interval:
        """Each worker's share of right answers."""
        rows = first_answers(self.data)
        task, answer = self.data.task[rows], self.data.answer[rows]
        columns = self.probabilities[task, answer, None], (self.gold[task] == answer)[:, None]
        groups = self.data.worker[rows], len(self.data.workers)
        return Interval(*(x[:, 0] for x in prediction_powered(*columns, self.known[task], *groups)))

    def error(self) -> Interval:
        """The share of wrong labels, had no task been known."""
        wrong = leaders(self.probabilities).argmax(axis=1) != self.gold
        columns = 1 - highest(self.probabilities)[:, None], wrong[:, None]
        found = prediction_powered(*columns, self.known, np.zeros(len(wrong), int), 1)
        return Interval(*(x[0, 0] for x in found))

    def worth(self) -> EffectiveVotes | None:
        """From the known tasks alone. None if no worker errs beside another there."""
        rows = first_answers(self.data)
        votes = len(rows) / len(np.unique(self.data.task))
        if votes == 1:
            return EffectiveVotes(1.0, 0.0, 1.0, 1.0, 1.0)
        rows = rows[self.known[self.data.task[rows]]]
        task, worker = self.data.task[rows], self.data.worker[rows]
        wrong = self.data.answer[rows] != self.gold[task]
        # A worker's error rate is drawn toward the crowd's, as most have few known tasks.
        rate = (np.bincount(worker, wrong) + 4 * wrong.mean()) / (np.bincount(worker) + 4)
        errors = (wrong - rate[worker])[:, None]
        others = np.bincount(task)[task] - 1
        partners = (sum_within_groups(errors, task) - errors)[:, 0] / np.maximum(others, 1)
        products = np.bincount(task, errors[:, 0] * partners)
        squares = np.bincount(task, errors[:, 0] ** 2 * (others > 0))
        if not squares.any():
            return None
        correlation = products.sum() / squares.sum()
        error = np.linalg.norm(products - correlation * squares) / squares.sum()
        ends = correlation + NormalDist().inv_cdf((1 + LEVEL) / 2) * error * np.array([0, 1, -1])
        return EffectiveVotes(
            votes, float(correlation), *(votes / (1 + (votes - 1) * ends.clip(0, 1))).tolist()
        )


def prediction_powered(
    f: np.ndarray,
    y: np.ndarray,
    known: np.ndarray,
    group: np.ndarray,
    groups: int,
    sums_to_one: bool = False,
) -> Interval:
    """The mean of each column of y in each group of rows, where only the `known` rows have a y."""

    def total(values: np.ndarray, rows: Any = known) -> np.ndarray:
        return np.stack([np.bincount(group[rows], x, groups) for x in values.T], axis=1)

    everything = slice(None)
    size, n = (np.bincount(group[rows], minlength=groups)[:, None] for rows in (everything, known))
    mean = total(f, everything) / size.clip(1)
    spread = total(f**2, everything) / size.clip(1) - mean**2
    f, y, own = f[known], y[known], group[known]
    df, dy = (x - (total(x) / n.clip(1))[own] for x in (f, y))
    slope = np.clip((total(df * dy) + _TRUST) / (total(df**2) + _TRUST), 0, 1)
    estimate = np.clip(slope * mean + total(y - slope[own] * f) / n.clip(1), 0, 1)
    if sums_to_one:
        estimate /= estimate.sum(axis=1, keepdims=True).clip(1e-12)
    residuals = total((dy - slope[own] * df) ** 2) + _PSEUDO
    variance = residuals / n.clip(1) ** 2 + slope**2 * spread / size.clip(1)
    # As many trials as give this variance, but no fewer than are known and no more than exist.
    trials = np.where(n > 0, np.clip(estimate * (1 - estimate) / variance, n, size), 0)
    return wilson(estimate, estimate * (1 - estimate) / np.maximum(trials, 1), trials, LEVEL)
