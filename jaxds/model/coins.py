"""Sums for `parts.OneCoin` that never form its matrices, so that they serve very many classes."""

from jaxds._numerics.arrays import add_rows, row_sums, safe_log, take_rows
from jaxds._numerics.backend import Array, special, xp
from jaxds.data import Annotations
from jaxds.model.blocks import sum_blocks
from jaxds.model.votes import count_votes, vote_beliefs
from jaxds.model.weights import Weights, float_type, weigh, weigh_labels

_MANY_CLASSES, _MANY_ENTRIES = 100, 2**21  # the second, of all matrices together
_ENTRIES_A_LABEL = 10  # of one matrix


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
