"""What is known before a fit, as counts: known answers, and the workers' earlier labels.

A task whose class is known needs no inference: its answers are counted straight into the
confusion matrices, beside the regulariser's pseudo-labels. For EM that is exactly the fit with
the task's posterior held at its class.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxds._numerics.arrays import best_order, one_hot, safe_log
from jaxds._numerics.backend import Array, ArrayLike, jit, tree_map, xp
from jaxds.data import Annotations
from jaxds.estimators.source import Source
from jaxds.model.likelihood import posterior
from jaxds.model.params import Params, float_type, weigh
from jaxds.model.votes import TRACE, count_against, vote_params

# The odds, in logs, by which the known answers must favour another order of the classes over
# the one in which the crowd beats chance. One surprising task cannot give them, and three can.
_LEAST_LOG_ODDS = 7.0
FOLDS = 5
_UNIFORM = 0.05  # the weight of a uniform distribution in the posteriors, which are too sure


def use_gold(
    plain: Params, source: Source, gold: ArrayLike, smoothing: ArrayLike
) -> tuple[Params, Params]:
    """The start of a fit that uses `gold`, and its pseudo-labels apart from the known counts.

    `gold` holds a class position for each task, or -1. `plain` is a fit that did not see it.
    """
    counts = count_known(sample := source.sample, gold)
    start = reorder(plain, known_order(plain, sample.data, gold, sample.task_weights))
    # Where the crowd mistakes one class for another, so does its vote.
    order = known_order(vote_params(sample.votes()), sample.data, gold, sample.task_weights)
    votes = reorder(source.without(gold).votes(), order)
    target = vote_params(tree_map(xp.add, votes, counts))
    return start, tree_map(lambda x: smoothing * x, target)


def count_known(sample: Source, gold: ArrayLike) -> Params:
    """The known tasks' answers and classes, as counts."""
    data, dtype = sample.data, float_type(sample.weights, sample.task_weights)
    known = one_hot(gold, len(data.classes), dtype)
    return count_against(data, known, sample.weights, sample.task_weights)


def reorder(params: Params, order: ArrayLike) -> Params:
    """The parameters in which class k is what class `order[k]` was."""
    return Params(params.confusion[..., order], params.prior[order])


@jit
def known_order(
    params: Params, data: Annotations, gold: ArrayLike, task_weights: ArrayLike | None = None
) -> Array:
    """Which of the model's classes each true class is."""
    classes = len(params.prior)
    known = weigh(one_hot(gold, classes, dtype=params.prior.dtype), task_weights, "task")
    beliefs = (1 - _UNIFORM) * posterior(params, data) + _UNIFORM / classes
    score = safe_log(beliefs).T @ known
    order, same = best_order(score[None])[0], xp.arange(classes)
    return xp.where(score[order, same].sum() - score.trace() > _LEAST_LOG_ODDS, order, same)


def fix_known(probabilities: Array, gold: ArrayLike | None) -> Array:
    """Give each known task its class with certainty."""
    if gold is None:
        return probabilities
    known = one_hot(gold, probabilities.shape[1], dtype=probabilities.dtype)
    return xp.where(xp.asarray(gold)[:, None] >= 0, known, probabilities)


def folds(classes: np.ndarray) -> np.ndarray:
    """Deal known tasks out for cross-fitting, so that each fold has its share of each class."""
    return np.argsort(np.argsort(classes, kind="stable")) % FOLDS


@dataclass(frozen=True, eq=False)
class WorkerHistory:
    """Earlier answers counted against their tasks' classes, for the workers of this fit."""

    counts: np.ndarray  # (workers, answer, truth); zero for a new worker
    load: np.ndarray  # (workers,) their labels in this fit

    @property
    def labels(self) -> np.ndarray:
        """How many earlier labels each worker's counts are worth."""
        return self.counts.sum(axis=(1, 2))

    @property
    def prior(self) -> Any:
        """The classes' shares in the earlier labels."""
        totals = self.counts.sum(axis=(0, 1)) + 1
        return totals / totals.sum()

    @property
    def covers_most(self) -> bool:
        """Whether most labels of this fit come from workers with a history."""
        return bool(2 * self.load @ (self.labels > 0) >= self.load.sum())

    def added_to(self, counts: Params) -> Params:
        """For EM's pseudo-labels. That equals a fit to all labels with the old posteriors held."""
        return counts._replace(confusion=counts.confusion + self.counts)

    def blended_with(self, params: Params) -> Params:
        """For a fit that takes no pseudo-labels: its matrices and the old, each by its labels."""
        counts = params.confusion * (self.load[:, None, None] * self.prior + TRACE) + self.counts
        return params._replace(confusion=counts / counts.sum(axis=1, keepdims=True))
