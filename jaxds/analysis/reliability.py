"""Agreement between workers as a paper reports it, with 95% intervals.

Alpha and kappa are 1 − D / E, where D is the mean distance between two answers to one task, and E
that between two answers drawn by chance. Raw agreement is 1 − D. The intervals come from each
task's part in the error of D / E, to first order (Gwet, 2008). They describe these workers on
further tasks.
"""

import numpy as np

from jaxds.analysis.interval import Interval
from jaxds.analysis.means import Grouping, from_terms
from jaxds.checks.agreement import agreement, disagreement, vote_counts
from jaxds.checks.sampling import sample
from jaxds.data import Annotations
from jaxds.fitting.groups import find_clusters


def agreement_measures(data: Annotations, ordered: bool) -> dict[str, Interval]:
    """Each measure that these labels define, by name. Only alpha heeds an order of the classes."""
    data = data.in_numpy()
    observed, by_chance, totals = disagreement(data, ordered=False)
    # A large job's variances are those of its sample, scaled. A sample would thin the clusters.
    part = data if data.clusters else sample(data)
    part = part.with_repeats("share") if part.repeats == "all" else part
    counts, cluster = vote_counts(part), find_clusters(part)
    if not len(counts := counts[shared := counts.sum(axis=1) > 1.5]):
        return {}
    grouping = Grouping(np.zeros(len(counts), int), 1, None if cluster is None else cluster[shared])
    scale = np.sqrt(min(counts.sum() / totals.sum(), 1))

    def interval(value: float, terms: np.ndarray, chance: float) -> Interval:
        """Wilson's for the disagreement, which keeps it from reaching beyond 1."""
        apart = np.clip([[(1 - value) * chance]], 0, 1)
        found = from_terms(apart, scale * terms[:, None], grouping).interval()
        _, least, most, error = (x.item() / chance for x in found)
        return Interval(*np.array([value, 1 - most, 1 - least, error]))

    of_observed, of_chance = _nominal_terms(counts)
    measures = {"raw agreement": interval(1 - observed, of_observed, 1)}
    if (alpha := agreement(data, ordered=ordered)).alpha is None:
        return measures
    of_ratio = of_observed - observed / by_chance * of_chance
    measures["Fleiss' kappa"] = interval(1 - observed / by_chance, of_ratio, by_chance)
    if len(data.workers) == 2:
        chance, terms = _chance_of_two(part, shared)
        kappa = 1 - observed / chance if chance else 0.0
        measures["Cohen's kappa"] = interval(kappa, of_observed - (1 - kappa) * terms, chance or 1)
    if ordered:
        of_ratio, by_chance = _ordinal_terms(counts), disagreement(data, ordered=True).by_chance
    name = f"Krippendorff's alpha, {alpha.scale}"
    return {name: interval(alpha.alpha, of_ratio, by_chance), **measures}


def _terms(sums: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """Each task's part in the error of a mean over answers, of which it has these sums."""
    return (sums - depth * sums.sum() / depth.sum()) / depth.sum()


def _nominal_terms(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Those of D and of E."""
    depth, shares = counts.sum(axis=1), counts.sum(axis=0) / counts.sum()
    apart = (depth**2 - np.sum(counts**2, axis=1)) / (depth - 1)
    return _terms(apart, depth), _terms(2 * counts @ (1 - shares), depth)


def _ordinal_terms(counts: np.ndarray) -> np.ndarray:
    """Those of D − (D / E) E. A task moves the ranks too, and so every distance."""
    depth, shares = counts.sum(axis=1), counts.sum(axis=0) / counts.sum()
    ranks = np.cumsum(shares) - shares / 2 - 0.5
    within = (ranks - (counts @ ranks / depth)[:, None]) * (depth / (depth - 1))[:, None]
    apart = 2 * (counts * within) @ ranks
    ratio = apart.sum() / depth.sum() / (2 * shares @ ranks**2 + 1e-300)
    by_rank = 4 * (np.sum(counts * within, axis=0) / depth.sum() - ratio * shares * ranks)
    by_share = by_rank.sum() - np.cumsum(by_rank) + by_rank / 2 - 2 * ratio * ranks**2
    return _terms(apart + counts @ by_share, depth)


def _chance_of_two(data: Annotations, shared: np.ndarray) -> tuple[float, np.ndarray]:
    """E and its terms, where each of two workers draws from its own answers."""
    answers = np.zeros((2, *data.shape[::2]))
    np.add.at(
        answers, (data.worker, data.task, data.answer), 1 if data.share is None else data.share
    )
    first, second = answers[:, shared]
    own, other = first.mean(axis=0), second.mean(axis=0)
    return 1 - own @ other, _terms(-first @ other - second @ own, np.ones(len(first)))
