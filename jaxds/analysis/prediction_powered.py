"""Figures from random known answers that hold whether or not the model does.

Let y be what is wanted of a task: whether a class is its truth, its grade, or whether a label is
right. Let f be the expectation of y under a fit that did not see the task's class, and π the
probability with which the task was checked. Then the corrected outcome

    z = f + [the task was checked] · (y − f) / π

has the mean of y for any f, and every figure is a mean of z. This is augmented inverse-probability
weighting, as in Egami and others (2023) and Zrnic and Candès (2024). With equal π it is
prediction-powered inference (Angelopoulos and others, 2023). In place of f stands its regression
line c + λ f, so that a useless f leaves the interval of the known answers alone.
"""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from jaxds.analysis.intervals import LEVEL, Grouping, Interval, Means, wilson
from jaxds.checks.agreement import vote_counts
from jaxds.checks.design import sum_within_groups
from jaxds.checks.scores import highest, leaders
from jaxds.data import Groups, first_answers
from jaxds.fitting.acceptance import cross_fitted
from jaxds.fitting.gold_draw import leading_share
from jaxds.fitting.result import Fit
from jaxds.model.likelihood import tally

_TRUST = 0.25  # draws λ toward 1, which gives a group without known tasks the model's estimate
_STRATUM = 25  # known tasks that a stratum needs


class EffectiveVotes(NamedTuple):
    """How many independent votes a task's votes are worth: n / (1 + (n − 1) ρ), after Kish."""

    votes: float  # n, on an average task
    correlation: float  # ρ, between two workers' errors
    independent: float
    low: float
    high: float

    def __str__(self) -> str:
        if self.votes == 1:
            return "Each task has 1 vote, so it is worth 1 independent vote."
        return (
            f"The workers' errors correlate at {self.correlation:.2f}, so a task's "
            f"{self.votes:.1f} votes are worth {self.independent:.1f} independent ones "
            f"({self.low:.1f} to {self.high:.1f})."
        )


class GoldFigures:
    """The figures of a result that has random gold."""

    def __init__(self, result: Fit) -> None:
        self.data, self.gold, self.clusters = result.data, result.options["gold"], result.clusters
        self.probabilities, self.known = cross_fitted(result), result.is_gold
        assert result.draw is not None
        self.picked, self.doubted = result.draw.picked, result.draw.doubted
        self.weights = np.asarray(result.draw.weights)
        # For how many tasks of the job each one stands. Only a stream's sample leaves some out.
        others = 1 + result.draw.unseen / max(np.sum(~self.known), 1)
        self.mass = np.where(self.known, 1.0, others)
        if result.draw.estimated:
            self.weights = self._post_stratified()

    def _post_stratified(self) -> np.ndarray:
        """Weights with which tasks of low, middle and high agreement count as in the whole job."""
        drawn, agreement = self.known & ~self.picked, leading_share(vote_counts(self.data)).round(6)
        strata = np.clip(drawn.sum() // _STRATUM, 1, 3)
        edges = np.quantile(agreement[drawn], np.arange(1, strata) / strata, method="lower")
        stratum = np.searchsorted(edges[edges < agreement[drawn].max()], agreement)
        wanted, given = (np.bincount(stratum, x * ~self.picked) for x in (self.mass, self.weights))
        scaled = self.weights * (wanted / given.clip(1e-300))[stratum]
        return np.where(drawn, scaled.clip(1), self.weights)

    def means(self, groups: Groups, grades: np.ndarray | None = None) -> Means:
        """In each group, each class's share, or the mean of the classes' `grades` from 0 to 1."""
        tasks = np.flatnonzero(groups.of_task >= 0)
        f, gold = self.probabilities[tasks], self.gold[tasks]
        rest = tasks, groups.of_task[tasks], len(groups.names)
        if grades is not None:  # a grade is seldom missed by the whole scale
            return self._means(f @ grades[:, None], grades[gold, None], *rest, miss=0.7)
        return self._means(f, np.equal.outer(gold, np.arange(f.shape[1])), *rest)

    def outcomes(self) -> np.ndarray:
        """The corrected outcome z of each task and class. A row sums to 1."""
        hits = np.equal.outer(self.gold, np.arange(len(self.data.classes)))
        everything = Grouping(np.zeros(len(hits), int), 1)
        return corrected(self.probabilities, hits, self.weights, self.mass, everything)[0]

    def accuracy(self, level: float) -> Interval:
        """Each worker's share of right answers."""
        rows = first_answers(self.data)
        task, answer = self.data.task[rows], self.data.answer[rows]
        columns = self.probabilities[task, answer, None], (self.gold[task] == answer)[:, None]
        means = self._means(*columns, task, self.data.worker[rows], len(self.data.workers))
        return Interval(*(x[:, 0] for x in means.interval(level)))

    def confusion(self, level: float) -> Interval:
        """Each worker's shares of answers on the known tasks of each class."""
        hits = np.equal.outer(self.gold, np.arange(len(self.data.classes))) * self.weights[:, None]
        counts, squares = (tally(self.data.in_numpy(), x) for x in (hits, hits**2))
        total = counts.sum(axis=1, keepdims=True).clip(1e-150)
        trials = np.nan_to_num(total**2 / squares.sum(axis=1, keepdims=True), posinf=0)
        share = counts / total
        return wilson(share, share * (1 - share) / trials.clip(1), trials, level)

    def error(self) -> Interval:
        """The share of wrong labels, had no task been drawn."""
        tasks = np.flatnonzero(~self.picked)
        f = self.probabilities[tasks]
        wrong = leaders(f).argmax(axis=1) != self.gold[tasks]
        means = self._means(1 - highest(f)[:, None], wrong[:, None], tasks, 0 * tasks, 1)
        return Interval(*(x[0, 0] for x in means.interval()))

    def _means(
        self,
        f: np.ndarray,
        y: np.ndarray,
        task: np.ndarray,
        group: np.ndarray,
        groups: int,
        miss: float = 1.0,
    ) -> Means:
        grouping = Grouping(group, groups, None if self.clusters is None else self.clusters[task])
        return corrected_means(f, y, self.weights[task], self.mass[task], grouping, miss)

    def worth(self) -> EffectiveVotes | None:
        """From the known tasks alone. None if no worker errs beside another there."""
        rows = first_answers(self.data)
        votes = len(rows) / len(np.unique(self.data.task))
        if votes == 1:
            return EffectiveVotes(1.0, 0.0, 1.0, 1.0, 1.0)
        rows = rows[self.known[self.data.task[rows]]]
        if not len(rows):
            return None
        task, worker = self.data.task[rows], self.data.worker[rows]
        wrong = self.data.answer[rows] != self.gold[task]
        # A worker's error rate is drawn toward the crowd's, as most have few known tasks.
        weight = self.weights[task] / self.weights[task].mean()
        usual = np.mean(weight * wrong)
        rate = (np.bincount(worker, weight * wrong) + 4 * usual) / (np.bincount(worker, weight) + 4)
        errors = (wrong - rate[worker])[:, None]
        others = np.bincount(task)[task] - 1
        partners = (sum_within_groups(errors, task) - errors)[:, 0] / np.maximum(others, 1)
        products = np.bincount(task, weight * errors[:, 0] * partners)
        squares = np.bincount(task, weight * errors[:, 0] ** 2 * (others > 0))
        if not squares.any():
            return None
        correlation = products.sum() / squares.sum()
        error = np.linalg.norm(products - correlation * squares) / squares.sum()
        ends = correlation + NormalDist().inv_cdf((1 + LEVEL) / 2) * error * np.array([0, 1, -1])
        return EffectiveVotes(
            votes, float(correlation), *(votes / (1 + (votes - 1) * ends.clip(0, 1))).tolist()
        )


def corrected(
    f: np.ndarray, y: np.ndarray, weights: np.ndarray, mass: np.ndarray, grouping: Grouping
) -> tuple[np.ndarray, np.ndarray]:
    """The corrected outcomes, and the weights as they were scaled to each group's size.

    `weights` is 1 / π in the rows that have a y, and 0 in the others. A known row speaks for
    itself, and with the rest of its weight for the unknown rows of its group, which each count as
    their `mass`.
    """
    known, group = np.flatnonzero(weights), grouping.group
    known_group, rest = group[known], weights[known, None] - 1
    drawn, represented = grouping.total(rest > 0, known), grouping.total(rest, known)
    part = rest / represented[known_group].clip(1e-300)
    mean_f, mean_y = (grouping.total(part * x[known], known) for x in (f, y))
    df, dy = f[known] - mean_f[known_group], y[known] - mean_y[known_group]
    moments = (np.sum(part * df * x, axis=1, keepdims=True) for x in (dy, df))
    covariance, variance = (drawn * grouping.total(x, known) + _TRUST for x in moments)
    slope = np.clip(covariance / variance, 0, 1)
    z = slope[group] * f + (mean_y - slope * mean_f)[group]
    unknown = grouping.total((mass * (weights == 0))[:, None])
    scaled = np.zeros(len(weights))
    is_covered = (represented > 0) | (unknown == 0)
    scaled[known] = ((1 + part * unknown[known_group]) * is_covered[known_group])[:, 0]
    z[known] += scaled[known, None] * (y[known] - z[known])
    return z, scaled


def corrected_means(
    f: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    mass: np.ndarray,
    grouping: Grouping,
    miss: float,
) -> Means:
    """The mean of each column of y in each group. Several columns are shares, and sum to 1.

    One residual of the size `miss` is added to those that were seen, for the mistakes that a
    small sample lacks, but not beyond the variance that the known rows alone would have.
    """
    z, weights = corrected(f, y, weights, mass, grouping)
    size, group = grouping.total(mass[:, None]).clip(1), grouping.group
    mean = grouping.total(mass[:, None] * z) / size
    terms, estimate = mass[:, None] * (z - mean[group]) / size[group], mean.clip(0, 1)
    if f.shape[1] > 1:
        estimate /= estimate.sum(axis=1, keepdims=True).clip(1e-12)
    rows, clusters = grouping.effective(weights)
    seen = grouping.variance(terms) + 1e-30
    variance = seen + (miss / rows.clip(1)) ** 2
    # As many trials as give this variance. Next to 0 or 1 that would be none, so step back from it.
    edge = np.sqrt(variance).clip(max=0.5)
    spread = (inner := estimate.clip(edge, 1 - edge)) * (1 - inner)
    trials = np.maximum(spread / variance, np.minimum(clusters, spread / seen)) * (rows > 0)
    variance = estimate * (1 - estimate) / trials.clip(1)
    return Means(estimate, variance, trials, grouping, terms, weights)
