"""How far workers agree, before any model: Krippendorff's alpha, and the tasks that pairs share."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jaxds._numerics.arrays import look_up
from jaxds.data import Annotations, assignments, remembered
from jaxds.model.blocks import stack_blocks, sum_blocks
from jaxds.model.votes import count_votes, vote


class Agreement(NamedTuple):
    """Krippendorff's alpha: 1 is perfect agreement, and 0 is what chance gives."""

    alpha: float | None
    scale: str  # "nominal" or "ordinal"
    undefined: str | None = None  # why there is no alpha

    def __str__(self) -> str:
        if self.alpha is None:
            return f"undefined, because {self.undefined}"
        return f"{self.alpha:.3f} (Krippendorff's alpha, {self.scale})"


class TaskSums(NamedTuple):
    """Sums in which every task has the same weight, for Fleiss' kappa."""

    shared: Any  # the number of tasks with two workers or more
    agreement: Any  # the sum of their shares of agreeing pairs
    shares: np.ndarray  # (classes,) the sum of all tasks' vote shares


class Disagreement(NamedTuple):
    """The mean distance between two answers to one task, and between any two answers."""

    observed: float
    by_chance: float
    totals: np.ndarray  # (classes,) the answers that have another beside them
    by_task: TaskSums


def agreement(data: Annotations, *, ordered: bool = False) -> Agreement:
    """Alpha over the tasks with two workers or more. A worker's repeats make one rating."""
    scale = "ordinal" if ordered else "nominal"
    observed, by_chance, totals, _ = disagreement(data, ordered=ordered)
    if not totals.any():
        return Agreement(None, scale, "no task has two workers")
    if np.count_nonzero(totals) == 1:
        return Agreement(None, scale, "the answers that can be compared are all of one class")
    return Agreement(float(1 - observed / by_chance * (1 - 1 / totals.sum())), scale)


@remembered
def disagreement(data: Annotations, *, ordered: bool) -> Disagreement:
    """Classes are 1 apart, and ordered ones by the square of the share of answers between them."""
    data = data.with_repeats("share") if data.repeats == "all" else data
    pairs, by_task = sum_blocks(lambda block, _: _coincidences(block), data)
    totals = pairs.sum(axis=1)
    shares = totals / (size := max(totals.sum(), 1))
    ranks = np.cumsum(shares) - shares / 2
    distance = np.subtract.outer(ranks, ranks) ** 2 if ordered else 1 - np.eye(len(totals))
    observed = (pairs * distance).sum() / size
    return Disagreement(observed, shares @ distance @ shares, totals, by_task)


def shared_tasks(data: Annotations, workers: np.ndarray) -> np.ndarray:
    """How many tasks each two of these workers both answered. The diagonal is their own."""
    tasks, everyone, _ = data.shape
    place = np.full(everyone, -1)
    place[workers] = np.arange(len(workers))
    rows = np.flatnonzero(look_up(place >= 0, data.worker))
    places = data.task[rows], place[data.worker[rows]]
    seen = sparse.csr_array((np.ones(len(rows), bool), places), (tasks, len(workers))).astype(int)
    return (seen.T @ seen).toarray()


def same_answers(data: Annotations, workers: np.ndarray) -> np.ndarray:
    """The share of their common tasks on which each two of these workers agree, or NaN."""
    data = data.with_repeats("share") if data.repeats == "all" else data
    tasks, everyone, classes = data.shape
    place = np.full(everyone, -1)
    place[workers] = np.arange(len(workers))
    rows = np.flatnonzero(look_up(place >= 0, data.worker))
    share = np.ones(len(rows)) if data.share is None else data.share[rows]
    places = data.task[rows].astype(int) * classes + data.answer[rows], place[data.worker[rows]]
    answers = sparse.csc_array((share, places), (tasks * classes, len(workers)))
    shared = shared_tasks(data, workers)
    return (answers.T @ answers).toarray() / np.where(shared > 0, shared, np.nan)


def vote_counts(data: Annotations) -> np.ndarray:
    """The votes for each class of each task, in NumPy."""
    return stack_blocks(partial(count_votes, dtype=float), data)


def _coincidences(data: Annotations) -> tuple[np.ndarray, TaskSums]:
    """Pairs of answers by two workers to one task, weighted so that each rating counts once."""
    counts = vote_counts(data)
    raters = np.einsum("nk->n", counts).round()
    weight = np.where(raters > 1, 1 / np.maximum(raters - 1, 1), 0)
    if data.share is None:
        self_pairs, self_matches = np.diag(weight @ counts), raters
    else:
        _, first, assignment = np.unique(assignments(data), return_index=True, return_inverse=True)
        size = len(first), len(data.classes)
        ratings = sparse.csr_array((data.share, (assignment, data.answer)), size)
        self_pairs = (ratings.T @ (ratings * weight[data.task[first], None])).toarray()
        self_matches = np.bincount(data.task[first], ratings.power(2).sum(axis=1), len(counts))
    matches, each = np.einsum("nk,nk->n", counts, counts) - self_matches, 1 / raters.clip(1)
    sums = TaskSums(np.sum(raters > 1), matches @ (weight * each), each @ counts)
    return counts.T @ (counts * weight[:, None]) - self_pairs, sums


def vote_shares(data: Annotations) -> np.ndarray:
    """Each class's share of each task's votes, in NumPy."""
    return stack_blocks(vote, data)
