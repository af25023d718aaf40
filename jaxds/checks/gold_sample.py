"""Tests of known answers: how their tasks were drawn, and whether they belong to those tasks.

Corrections lie where the workers disagree, confirmed positives where they vote for one class, and
the rows that were nearest to hand lie together. A random sample has the agreement, the votes and
the places of all tasks. Each test fails about one random sample in a thousand, or fewer.

`chance` is each task's probability of being drawn, and `drawn` marks those that were.
"""

import numpy as np
from scipy.special import bdtr, bdtrc, kolmogorov

from jaxds.checks.scores import leaders

_LEVEL = 0.001
_SURPRISING = 0.05  # a group whose number of known tasks is less likely than this is a stratum
_BOUND = 0.01  # Chernoff's bound on a tail is some ten times the tail itself
_TILTS = np.geomspace(0.01, 100, 60)
_UNSURE = 0.05, 0.15, 0.4  # shares of the tasks
_CLEAR, _SHORT = 3.0, 2.5  # standard errors


def chance_by_group(group: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """An even draw, in which each group with surprisingly many or few tasks has its own rate."""
    size, found = np.bincount(group), np.bincount(group, drawn).astype(int)
    tail = _tail(found, int(drawn.sum()), size / len(group))
    apart = 2 * tail < np.where(found > 0, _SURPRISING, _LEVEL / len(size))
    stratum = np.where(apart[group], group + 1, 0)
    return (np.bincount(stratum, drawn) / np.bincount(stratum).clip(1))[stratum]


def coverage(probability: np.ndarray, tasks: int) -> float:
    """The share of the tasks that a draw stands for, or 1 if luck can explain the shortfall."""
    total = np.sum(1 / probability)
    error = np.sqrt(np.sum((1 - probability) / probability**2) * tasks / total)
    return float(total / tasks) if total + _CLEAR * error + 1 < tasks else 1.0


def looks_random(votes: np.ndarray, drawn: np.ndarray, chance: np.ndarray) -> bool:
    """Whether the drawn tasks have the votes and the agreement of all."""
    depth = votes.sum(axis=1)
    won = leaders(votes) & (depth > 0)[:, None]
    won &= won.sum(axis=1, keepdims=True) == 1
    tails = _tail(won[drawn].sum(axis=0), int(drawn.sum()), chance @ won / chance.sum())
    if 2 * len(tails) * tails.min() < _LEVEL:
        return False
    shared = depth > 1.5
    if not drawn[shared].any():
        return True
    return _chernoff(_agreement(votes[shared]), drawn[shared], chance[shared]) > _BOUND


def is_spread_out(drawn: np.ndarray, chance: np.ndarray, cluster: np.ndarray | None) -> bool:
    """Kolmogorov's test of the drawn tasks' places. Whole clusters may have been drawn."""
    gap = np.cumsum(drawn / drawn.sum() - chance / chance.sum())
    draws = drawn.sum() if cluster is None else len(np.unique(cluster[drawn]))
    return kolmogorov(np.sqrt(draws) * np.abs(gap).max()) > _LEVEL


def favours_the_unsure(confidence: np.ndarray, weights: np.ndarray) -> bool:
    """Whether the least sure tasks have too much of the weight, which is 1 / π if drawn, or 0."""
    low = confidence <= np.quantile(confidence, _UNSURE)[:, None]
    draws = int(weights.sum() ** 2 / np.sum(weights**2))
    hits = (draws * (low @ weights) / weights.sum()).astype(int)
    return len(_UNSURE) * bdtrc(hits - 1, draws, low.mean(axis=1)).min() < _LEVEL


def agreement_by_chance(votes: np.ndarray, classes: np.ndarray) -> tuple[float, float] | None:
    """The share of the known tasks' votes for their class, and what chance gives, if it is no more.

    Few answers cannot show that they beat chance. So they must also fall clearly short of the
    workers' agreement with each other or, for a lone worker, of halfway from chance to 1.
    """
    depth = votes.sum(axis=1)
    votes, classes, depth = votes[depth > 0], classes[depth > 0], depth[depth > 0]
    if (size := len(classes)) < 2:
        return None
    shares, usual = votes / depth[:, None], np.bincount(classes, minlength=votes.shape[1]) / size
    hits, chance = shares[np.arange(size), classes], shares.mean(axis=0) @ usual
    centred = shares - shares.mean(axis=0)
    shuffled = np.sqrt(np.mean((centred - (centred @ usual)[:, None]) ** 2 @ usual) / (size - 1))
    due = np.full(size, (1 + chance) / 2)
    due[depth > 1.5] = _agreement(votes[depth > 1.5])
    short = np.mean(due - hits) > _SHORT * np.sqrt((np.var(due - hits) + 1 / size) / size)
    return (hits.mean(), chance) if short and hits.mean() < chance + _CLEAR * shuffled else None


def _agreement(votes: np.ndarray) -> np.ndarray:
    depth = votes.sum(axis=1)
    return (np.sum(votes**2, axis=1) - depth) / (depth * (depth - 1))


def _tail(hits: np.ndarray, draws: int, share: np.ndarray) -> np.ndarray:
    share = share.clip(0, 1)
    return np.minimum(bdtr(hits, draws, share), bdtrc(hits - 1, draws, share))


def _chernoff(values: np.ndarray, drawn: np.ndarray, chance: np.ndarray) -> float:
    """A bound on the chance that as many random values have a mean as far out as the drawn ones."""
    values, mean = values.round(3), values[drawn].round(3).mean()
    distinct, at = np.unique(values, return_inverse=True)
    tilts = np.concatenate([-_TILTS, _TILTS])
    moments = np.exp(np.outer(tilts, distinct - mean)) @ np.bincount(at, chance) / chance.sum()
    return float(min(moments.min(), 1) ** drawn.sum())
