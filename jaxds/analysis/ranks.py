"""95% intervals for the scores and ranks of items.

The scores are on the scale of plain Bradley-Terry, and the intervals start from that model's. With
H its Fisher information plus the prior's precision P, independent rows give the covariance H⁻¹.
Rows of one prompt or worker move together. With G the gradients summed over each such cluster, that
gives H⁻¹ (GᵀG + P) H⁻¹ (Liang and Zeger, 1986). A variance is the first, plus what each kind of
cluster adds to it, so that clusters never shorten an interval. The advantage of the left side is a
parameter too, so an item that was mostly shown on one side gets a wider interval.

Weighing the workers moves the scores by some d from the plain model's. With few rows for each
worker much of that is noise, so d dᵀ is added. One step of Newton's method finds it.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit, stdtrit

from jaxds._numerics.machine import map_in_threads
from jaxds.estimators.ranking import PRECISION, Fitted
from jaxds.model.comparisons import Comparisons

Z = 1.96
ENOUGH_CLUSTERS = 80  # with fewer, intervals are not known to hold
MAX_ITEMS = 4000  # beyond, the covariance is too slow to form, and its diagonal stands in
_MIN_CLUSTERS = 4  # clusters that a parameter is taken to have: Student's t explodes below
_EQUAL = 1e-9  # scores that differ only by rounding share a rank
_PAIRS = 2**20  # of items at a time
_BANDS = 64
_DENSE = 4  # entries a row, up to which a table of sums is held as a dense one


def rank_intervals(
    fitted: Fitted, rows: Comparisons, group: np.ndarray, clusters: Sequence[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The half-widths for the scores, effects and side, and each item's rank, best and worst rank.

    A score's interval is that of its distance from the mean of its `group`. An item's best rank is
    behind those that significantly lead it, and its worst is ahead of those that it leads so.
    """
    scores, covariances = fitted.plain.scores, _covariances(fitted, rows, group, clusters)
    variances = np.array([x.diagonal() if x.ndim == 2 else x for x in covariances])
    centred, ranks = variances.copy(), np.zeros((3, len(scores)), int)
    for members in np.split(np.argsort(group), np.bincount(group).cumsum()[:-1]):
        if covariances[0].ndim == 1:
            within, size = variances[:, members], len(members)
            centred[:, members] = (
                within * (1 - 2 / size) + within.mean(axis=1, keepdims=True) / size
            )
            ranks[:, members] = _independent_ranks(scores[members], _combined(within))
            continue
        for some in np.array_split(members, 1 + len(members) ** 2 // _PAIRS):
            shared = np.array([x[np.ix_(some, members)] for x in covariances])
            apart = variances[:, some, None] + variances[:, None, members] - 2 * shared
            centred[:, some] = apart.mean(axis=2)
            lead, margin = scores[members] - scores[some, None], Z * np.sqrt(_combined(apart))
            ahead = lead > _EQUAL, lead > margin, (lead >= -margin) & (some[:, None] != members)
            ranks[:, some] = 1 + np.sum(ahead, axis=2)
        centred[:, members] -= centred[:, members].mean(axis=1, keepdims=True) / 2
    return Z * np.sqrt(_combined(centred)), ranks


def _combined(variances: np.ndarray) -> np.ndarray:
    return (variances[0] + (variances[1:] - variances[0]).clip(0).sum(axis=0)).clip(0)


def _independent_ranks(scores: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """By sorting, within bands of items that each count as having the band's largest variance."""
    ahead = np.zeros((3, len(scores)), int)
    for band in np.array_split(np.argsort(variances), min(_BANDS, len(scores))):
        margin = Z * np.sqrt(variances + variances[band].max())
        limits = scores + np.stack([np.full_like(margin, _EQUAL), margin, -margin - _EQUAL])
        ahead += len(band) - np.searchsorted(np.sort(scores[band]), limits, side="right")
    return ahead + np.array([[1], [1], [0]])  # the last row counts the item itself


def _covariances(
    fitted: Fitted, rows: Comparisons, group: np.ndarray, clusters: Sequence[np.ndarray]
) -> list[Any]:
    """Of the scores, effects and side: for independent rows, and then for each kind of cluster."""
    params, items, precision = fitted.plain, len(fitted.plain.scores), fitted.precision
    chance, size = expit(params.lead(rows) + fitted.offsets.take(rows.worker)), len(precision)
    residuals, weights = rows.won - chance, chance * (1 - chance)
    columns = [*rows.covariates.T, 1]

    def summed(terms: np.ndarray, key: np.ndarray, keys: int) -> Any:
        """The design matrix times these terms, added up by a key. It is sparse if that pays."""
        left, right = (sparse.coo_array((terms, (key, at)), (keys, items)) for at in rows[:2])
        others = np.stack([np.bincount(key, terms * x, keys) for x in columns], axis=1)
        if keys * size < _DENSE * len(key):
            return np.hstack([left.toarray() - right.toarray(), others])
        return sparse.hstack([left.tocsr() - right.tocsr(), sparse.csr_array(others)], "csr")

    left, right = map_in_threads(lambda at: summed(weights, at, items), rows[:2])
    everything = np.zeros_like(rows.left)
    others = [sparse.csr_array(summed(weights * x, everything, 1)) for x in columns]
    information = sparse.vstack([sparse.csr_array(left - right), *others], "csr")
    sums = [summed(residuals, cluster, cluster.max() + 1) for cluster in clusters]
    gradient = summed(residuals, everything, 1).sum(axis=0) - precision * np.concatenate(params[:3])
    if items > MAX_ITEMS:
        inverse = 1 / (information.diagonal() + precision)
        robust = [((x**2).sum(axis=0) + precision) * (_widening(x) * inverse) ** 2 for x in sums]
        return [x + (inverse * gradient) ** 2 for x in (inverse, *robust)]
    inverse = np.linalg.inv(information + (prior := np.diag(precision)))
    # Only the prior determines a group's mean, and that is held at 0.
    inverse[:items, :items] -= (group[:, None] == group) / np.bincount(group)[group] / PRECISION
    breads = (_widening(x)[:, None] * inverse for x in sums)
    robust = [bread @ (x.T @ x + prior) @ bread.T for bread, x in zip(breads, sums, strict=True)]
    return [x + np.outer(shift := inverse @ gradient, shift) for x in (inverse, *robust)]


def _widening(gradients: Any) -> np.ndarray:
    """For each parameter, the factor that allows for the few clusters that it may occur in."""
    clusters = (gradients != 0).sum(axis=0).clip(_MIN_CLUSTERS)
    return stdtrit(clusters - 1, 0.975) / Z * np.sqrt(clusters / (clusters - 1))
