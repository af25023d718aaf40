"""Agreement between workers as a paper reports it, with 95% intervals.

Alpha and kappa are 1 − D / E, where D is the mean distance between two answers to one task, and E
that between two answers drawn by chance. Alpha gives every answer the same weight. Kappa and raw
agreement, which is 1 − D, give every task the same weight, as Gwet (2008) does. The intervals come
from each task's first-order part in the error of D / E. They describe these workers on new tasks.
"""

import numpy as np

from jaxds.analysis.intervals import Grouping, Interval, from_terms
from jaxds.checks.agreement import agreement, disagreement, vote_counts
from jaxds.checks.sampling import sample
from jaxds.data import Annotations
from jaxds.fitting.result import find_clusters


def agreement_measures(data: Annotations, ordered: bool) -> dict[str, Interval]:
    """Each measure that these labels define, by name. Only alpha heeds an order of the classes."""
    data = data.in_numpy()
    nominal = disagreement(data, ordered=False)
    # A large job's variances are those of its sample, scaled. A sample would thin the clusters.
    part = data if data.clusters else sample(data)
    part = part.with_repeats("share") if part.repeats == "all" else part
    counts, cluster = vote_counts(part), find_clusters(part)
    depth = counts.sum(axis=1).round()
    if not (shared := depth > 1).any():
        return {}
    scale = np.sqrt(min(depth[shared].sum() / nominal.totals.sum(), 1))

    def interval(value: float, terms: np.ndarray, chance: float, tasks: np.ndarray) -> Interval:
        """Wilson's for the disagreement, which keeps it from reaching beyond 1."""
        clusters = None if cluster is None else cluster[tasks]
        grouping = Grouping(np.zeros(len(terms), int), 1, clusters)
        apart = np.clip([[(1 - value) * chance]], 0, 1)
        ends = from_terms(apart, scale * terms[:, None], grouping).interval()
        _, least, most, error = (x.item() / chance for x in ends)
        return Interval(*np.array([value, 1 - most, 1 - least, error]))

    sums, rated = nominal.by_task, depth > 0
    observed, shares = 1 - sums.agreement / sums.shared, sums.shares / sums.shares.sum()
    apart = (depth**2 - np.sum(counts**2, axis=1))[shared] / (depth * (depth - 1))[shared]
    of_observed = _terms(apart, np.ones(len(apart)))
    measures = {"raw agreement": interval(1 - observed, of_observed, 1, shared)}
    if (alpha := agreement(data, ordered=ordered)).alpha is None:
        return measures
    chance = 1 - shares @ shares
    of_chance = _terms(2 * counts[rated] @ (1 - shares) / depth[rated], np.ones(rated.sum()))
    terms = -observed / chance * of_chance
    terms[shared[rated]] += of_observed
    measures["Fleiss' kappa"] = interval(1 - observed / chance, terms, chance, rated)
    if len(data.workers) == 2:
        chance, terms = _chance_of_two(part, shared)
        kappa = 1 - observed / chance if chance else 0.0
        terms = of_observed - (1 - kappa) * terms
        measures["Cohen's kappa"] = interval(kappa, terms, chance or 1, shared)
    if ordered:
        terms, chance = _ordinal_terms(counts[shared]), disagreement(data, ordered=True).by_chance
    else:
        terms, chance = _nominal_terms(counts[shared], apart), nominal.by_chance
    name = f"Krippendorff's alpha, {alpha.scale}"
    return {name: interval(alpha.alpha, terms, chance, shared), **measures}


def describe_agreement(among: str, measures: dict[str, Interval]) -> str:
    """The measures in one sentence."""
    parts = (f"{name} {x[0]:.3f} ({x[1]:.3f} to {x[2]:.3f})" for name, x in measures.items())
    return f"Agreement among {among}, with 95% intervals: {'; '.join(parts)}."


def _terms(sums: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """Each task's part in the error of a mean over answers, of which it has these sums."""
    return (sums - depth * sums.sum() / depth.sum()) / depth.sum()


def _nominal_terms(counts: np.ndarray, apart: np.ndarray) -> np.ndarray:
    """Those of alpha's D − (D / E) E, given each task's share of pairs that disagree."""
    depth, shares = counts.sum(axis=1), counts.sum(axis=0) / counts.sum()
    ratio = apart @ depth / depth.sum() / (1 - shares @ shares + 1e-300)
    return _terms(apart * depth - 2 * ratio * counts @ (1 - shares), depth)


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
    p, q = first.mean(axis=0), second.mean(axis=0)
    return 1 - p @ q, _terms(-first @ q - second @ p, np.ones(len(first)))
