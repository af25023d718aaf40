"""One accuracy for each worker, who spreads its errors evenly (Ghosh, Kale and McAfee, 2011).

A_m[j, k] = p_m if j = k, and (1 − p_m) / (K − 1) otherwise
"""

from __future__ import annotations

from typing import NamedTuple

from jaxds._numerics.arrays import add_rows, row_sums, safe_log, take_rows
from jaxds._numerics.backend import Array, ArrayLike, special, xp
from jaxds.data import Annotations
from jaxds.model.blocks import sum_blocks
from jaxds.model.params import Weights, float_type, weigh, weigh_labels
from jaxds.model.votes import TRACE, count_votes, vote_beliefs
from jaxds.parts.common import declare, log_chances, log_odds

_MANY_CLASSES, _MANY_ENTRIES = 100, 2**21  # the second, of all matrices together
_ENTRIES_A_LABEL = 10  # of one matrix


@declare(fixed="pseudo", per_worker="odds", reported="")
class OneCoin(NamedTuple):
    """Each worker has pseudo-labels of the whole crowd's accuracy."""

    odds: Array  # (workers,) the log-odds of a right answer
    pseudo: Array  # (2,) wrong and right pseudo-labels
    classes: int

    @classmethod
    def of(cls, data: Annotations, smoothing: ArrayLike = 4.0) -> OneCoin:
        """Start at the vote, with `smoothing` pseudo-labels for each worker."""
        return cls.from_counts(
            coins_against_vote(data, None, None)[0], len(data.classes), smoothing
        )

    @classmethod
    def from_counts(cls, coins: Array, classes: int, smoothing: ArrayLike) -> OneCoin:
        """Start at each worker's wrong and right answers, (workers, 2)."""
        crowd = coins.sum(axis=0) + TRACE * classes * xp.array([classes - 1, 1], coins.dtype)
        pseudo = smoothing * crowd / crowd.sum()
        return cls(log_odds(coins + pseudo)[:, 0], pseudo, classes)

    @property
    def accuracy(self) -> Array:
        """p."""
        return special.expit(self.odds)

    def confusion(self) -> Array:
        return coin_matrices(self.accuracy, self.classes)

    def log_prior(self) -> Array:
        return xp.sum(self.pseudo * log_chances(self.odds[:, None]))

    def update(self, counts: Array, data: Annotations) -> OneCoin:
        """The counts are those of the matrices, or each worker's wrong and right answers."""
        coins = counts if counts.ndim == 2 else as_coins(counts)
        return self._replace(odds=log_odds(coins + self.pseudo)[:, 0])


def as_coins(counts: Array) -> Array:
    """From counts of (workers, answer, truth) to each worker's wrong and right answers."""
    right = counts.trace(axis1=1, axis2=2)
    return xp.stack([(counts.sum(axis=(1, 2)) - right).clip(0), right], axis=1)


def is_too_wide(data: Annotations) -> bool:
    """Whether matrices would be costly, and the labels far too few to fill even one of them."""
    _, workers, classes = data.shape
    costly = classes > _MANY_CLASSES and workers * classes**2 > _MANY_ENTRIES
    return costly and classes**2 > _ENTRIES_A_LABEL * len(data)


def needs_no_matrices(data: Annotations, ordered: bool, history: object) -> bool:
    """Whether `auto` does without them. Grades and a history need them, however wide."""
    return is_too_wide(data) and not ordered and history is None


def coin_matrices(accuracy: Array, classes: int) -> Array:
    """The confusion matrix of each accuracy."""
    right = accuracy[..., None, None]
    return xp.where(xp.eye(classes, dtype=bool), right, (1 - right) / max(classes - 1, 1))


def coin_evidence(odds: Array, data: Annotations, weights: Weights) -> Array:
    """The log-likelihood of each task's answers, (tasks, classes), from each worker's log-odds."""
    right, wrong = special.expit(odds), special.expit(-odds)
    miss = safe_log(wrong / max(len(data.classes) - 1, 1))

    def total(of_worker: Array) -> Array:
        terms = weigh(take_rows(of_worker, data.worker), weights, "label")
        return count_votes(data, terms, right.dtype)

    return total(safe_log(right) - miss) + row_sums(total(miss))[:, None]


def count_coins(data: Annotations, weights: Weights, beliefs: Array) -> tuple[Array, Array]:
    """Each worker's wrong and right answers, (workers, 2), and the classes, by these beliefs."""
    agreeing = beliefs[data.task, data.answer]
    coins = [
        add_rows(xp.zeros(len(data.workers), x.dtype), data.worker, weigh_labels(x, data, weights))
        for x in (xp.maximum(row_sums(beliefs)[data.task] - agreeing, 0), agreeing)
    ]
    return xp.stack(coins, axis=1), beliefs.sum(axis=0)


def coins_against_vote(
    data: Annotations, weights: Weights, task_weights: Weights
) -> tuple[Array, Array]:
    """`count_coins` with the vote for beliefs."""

    def count(data: Annotations, weights: Weights, task_weights: Weights) -> tuple[Array, Array]:
        beliefs = vote_beliefs(data, weights, 1, float_type(weights, task_weights))
        return count_coins(data, weights, weigh(beliefs, task_weights, "task"))

    return sum_blocks(count, data, weights, task_weights)
