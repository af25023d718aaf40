"""Intervals for proportions, and for means in groups of tasks that may lie in clusters.

An outcome lies between 0 and 1: a class's share, or a grade on its scale. An estimate's error is
about a sum of one term for each task. Tasks that share a prompt or a document vary together, so
each cluster's terms are summed first, and the variance is taken over the clusters. A cluster that
has tasks in two groups makes their estimates covary, which pairs two systems on the same prompts.
"""

from collections.abc import Iterable, Sequence
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import stdtrit

LEVEL = 0.95


class Interval(NamedTuple):
    """Arrays of one shape."""

    estimate: np.ndarray
    low: np.ndarray
    high: np.ndarray
    standard_error: np.ndarray

    def columns(self, name: str) -> dict[str, np.ndarray]:
        """The estimate and the two ends, as columns of a table."""
        ends = name, f"{name}_low", f"{name}_high"
        return dict(zip(ends, map(np.ravel, self[:3]), strict=True))

    def widened(self, below: Any, above: Any) -> "Interval":
        """An interval of proportions with further, independent errors of these sizes."""
        low = self.estimate - np.hypot(self.estimate - self.low, below)
        high = self.estimate + np.hypot(self.high - self.estimate, above)
        return self._replace(low=low.clip(0), high=high.clip(max=1))

    def or_narrower(self, other: "Interval") -> "Interval":
        """For each entry, the narrower of two intervals of the same thing."""
        is_narrower = other.high - other.low < self.high - self.low
        return Interval(*np.where(is_narrower, other, self))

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


class Grouping:
    """The group of each row, and its cluster. Without clusters each row is its own."""

    def __init__(self, group: np.ndarray, groups: int, cluster: np.ndarray | None = None) -> None:
        self.group, self.groups, self.cluster = group, groups, cluster
        self.size = np.bincount(group, minlength=groups)[:, None]

    def total(self, values: np.ndarray, rows: Any = slice(None)) -> np.ndarray:
        """The sums of each column of `values`, which has these rows, (groups, columns)."""
        return np.stack([np.bincount(self.group[rows], x, self.groups) for x in values.T], axis=1)

    def variance(self, terms: np.ndarray) -> np.ndarray:
        """That of each group's sum of the terms, (groups, columns)."""
        if self.cluster is None:
            return self.total(terms**2)
        return np.stack([self._by_cluster(x).power(2).sum(axis=1) for x in terms.T], axis=1)

    def covariance(self, terms: np.ndarray, first: np.ndarray, second: np.ndarray) -> Any:
        """That between the sums of pairs of groups, (pairs, columns)."""
        if self.cluster is None:
            return 0
        sums = map(self._by_cluster, terms.T)
        return np.stack([(x @ x.T).toarray()[first, second] for x in sums], axis=1)

    def effective(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """To how many rows, and clusters, of equal weight these weights amount (Kish, 1965)."""
        column = weights[:, None]
        square = self.total(column) ** 2
        rows, clusters = self.total(column**2), self.variance(column)
        return square / rows.clip(1e-300), square / clusters.clip(1e-300)

    def _by_cluster(self, values: np.ndarray) -> sparse.csr_array:
        assert self.cluster is not None
        shape = self.groups, self.cluster.max(initial=0) + 1
        return sparse.csr_array((values, (self.group, self.cluster)), shape)


class Means(NamedTuple):
    """The first three are (groups, columns), and as for `wilson`."""

    estimate: np.ndarray
    variance: np.ndarray
    trials: np.ndarray
    grouping: Grouping
    terms: np.ndarray  # (rows, columns) each row's part in the error of its group's estimate
    weights: np.ndarray  # (rows,) for how many rows each one speaks
    others: Sequence[np.ndarray] = ()  # other models' estimates, which an interval spans
    lowest: float = 0.0  # what an outcome of 0 stands for
    span: float = 1.0  # and how much more 1 does

    def interval(self, level: float = LEVEL) -> Interval:
        """Few clusters count for less, as Student's t says (Korn and Graubard, 1998)."""
        freedom = np.maximum(np.array(self.grouping.effective(self.weights)) - 1, 0.1)
        rows, clusters = stdtrit(freedom, (1 + level) / 2) ** 2 * (1 + 1 / freedom)
        variance, trials = self.variance * (clusters / rows), self.trials * (rows / clusters)
        unscaled = spanning(self.estimate, self.others, variance, trials, level)
        estimate, low, high = (self.lowest + self.span * x for x in unscaled[:3])
        return Interval(estimate, low, high, self.span * np.sqrt(self.variance))

    def differences(self, first: np.ndarray, second: np.ndarray, level: float = LEVEL) -> Interval:
        """Of pairs of groups, from their intervals and their correlation (Newcombe, 1998)."""
        each = self.interval(level)
        a, b = (Interval(*(x[side] for x in each)) for side in (first, second))
        variance = np.maximum(self.variance, self.grouping.variance(self.terms))
        scale = np.sqrt(variance[first] * variance[second]).clip(1e-300)
        correlation = np.clip(self.grouping.covariance(self.terms, first, second) / scale, -1, 1)

        def joined(x: np.ndarray, y: np.ndarray) -> np.ndarray:
            return np.sqrt(np.maximum(x**2 + y**2 - 2 * correlation * x * y, 0))

        gap = a.estimate - b.estimate
        low = gap - joined(a.estimate - a.low, b.high - b.estimate)
        high = gap + joined(a.high - a.estimate, b.estimate - b.low)
        return Interval(gap, low, high, joined(a.standard_error, b.standard_error))


def plain_means(values: np.ndarray, grouping: Grouping) -> Means:
    """Each group's mean of values that are all known. They are 0 or more."""
    span, size = values.max(initial=1), grouping.size.clip(1)
    mean = grouping.total(column := values[:, None] / span) / size
    terms = (column - mean[grouping.group]) / size[grouping.group]
    return from_terms(mean, terms, grouping)._replace(span=span)


def from_terms(estimate: np.ndarray, terms: np.ndarray, grouping: Grouping) -> Means:
    """Rows of equal weight. Where they all say the same, each is one trial."""
    variance, spread = grouping.variance(terms), estimate * (1 - estimate)
    trials = np.where(variance * spread > 1e-20, spread / (variance + 1e-300), grouping.size)
    return Means(estimate, variance, trials, grouping, terms, np.ones(len(terms)))
