"""The one-coin model: worker m has one accuracy p_m, and spreads its errors evenly.

    A_m[j, k] = p_m if j = k, and (1 − p_m) / (K − 1) otherwise

Its matrices need never be formed, so it also serves jobs with too many classes for them.
"""

from jaxds._numerics.arrays import row_sums, safe_log, take_rows
from jaxds._numerics.backend import Array, xp
from jaxds.data import Annotations
from jaxds.model.votes import count_votes
from jaxds.model.weights import Weights, weigh

_MANY_CLASSES, _MANY_ENTRIES = 100, 2**21  # the second, of all matrices together
_ENTRIES_A_LABEL = 10  # of one matrix


def is_too_wide(data: Annotations) -> bool:
    """Whether matrices would be costly, and the labels far too few to fill even one of them."""
    _, workers, classes = data.shape
    costly = classes > _MANY_CLASSES and workers * classes**2 > _MANY_ENTRIES
    return costly and classes**2 > _ENTRIES_A_LABEL * len(data)


def coin_matrices(accuracy: Array, classes: int) -> Array:
    """A_m for each accuracy."""
    right = accuracy[..., None, None]
    return xp.where(xp.eye(classes, dtype=bool), right, (1 - right) / max(classes - 1, 1))


def coin_evidence(right: Array, wrong: Array, data: Annotations, weights: Weights) -> Array:
    """The log-likelihood of each task's answers, (tasks, classes), from each p and 1 − p."""
    miss = safe_log(wrong / max(len(data.classes) - 1, 1))

    def total(of_worker: Array) -> Array:
        terms = weigh(take_rows(of_worker, data.worker), weights, "label")
        return count_votes(data, terms, right.dtype)

    return total(safe_log(right) - miss) + row_sums(total(miss))[:, None]
