"""What the labels plainly show of how the work was handed out. All of this is NumPy."""

from dataclasses import replace

import numpy as np

from jaxds._numerics.arrays import add_rows
from jaxds._numerics.backend import xp
from jaxds.checks.agreement import vote_counts
from jaxds.checks.habits import MIN_LABELS, given_answers
from jaxds.checks.overlap import worker_groups
from jaxds.checks.scores import leaders
from jaxds.data import Annotations, first_answers, take_labels

SORTED = 0.45  # the assignment effect from which tasks count as sorted. Real sets reach 0.12
SIGNIFICANT = 3.0  # standard errors
_NEARLY_ALL = 0.9
_INFORMATIVE = 0.3  # the spread of the tasks' log-priors from which they stand for a third worker


def obstacle(data: Annotations, counted: np.ndarray) -> str | None:
    """Why the labels of the workers who count cannot tell who is right, if they cannot."""
    if np.count_nonzero(given_answers(data).sum(axis=0)) < 2:
        return "all answers are the same"
    if worker_groups(data)[1].any() and np.count_nonzero(given_answers(data), axis=1).max() == 1:
        return "no worker ever gives a second answer"
    kept = data if counted.all() else take_labels(data, counted[data.worker])
    return None if worker_groups(kept)[1].any() else "no third worker checks any two"


def has_informative_evidence(data: Annotations) -> bool:
    """Whether features or a model's probabilities tell the tasks apart."""
    evidence = data.task_evidence
    return evidence is not None and np.std(evidence, axis=0).max() > _INFORMATIVE


def has_one_common_class(data: Annotations, counted: np.ndarray) -> bool:
    """Whether the majority gives nearly all tasks the same class, so that any other is rare."""
    data = take_labels(data, counted[data.worker])
    leads = leaders(vote_counts(data)[data.answered()])
    return bool((leads / leads.sum(axis=1, keepdims=True)).mean(axis=0).max() > _NEARLY_ALL)


def settlers(data: Annotations) -> np.ndarray | None:
    """If more labels are asked for just where the first ones disagree, who is asked only then.

    Then nearly all tasks with the first number of labels are unanimous, and nearly no others.
    """
    rows = first_answers(data)
    votes = vote_counts(replace(take_labels(data, rows), share=None))
    depth, unanimous = votes.sum(axis=1), np.count_nonzero(votes, axis=1) == 1
    for first in range(2, int(np.median(depth)) + 1):
        stopped, continued = unanimous[depth == first], unanimous[depth > first]
        enough = min(len(stopped), len(continued)) >= MIN_LABELS
        if enough and stopped.mean() - continued.mean() > _NEARLY_ALL:
            asked_at_once = np.bincount(data.worker, depth[data.task] <= first, len(data.workers))
            return np.flatnonzero((asked_at_once == 0) & (data.load >= MIN_LABELS))
    return None


def assignment_effect(data: Annotations) -> float:
    """The share of the agreement beyond chance that comes from who was given which tasks.

    An answer is compared with its partners' answers to the same task, and with their answers to
    their other tasks. Handed out at random, those other tasks say nothing and the effect is 0.
    Where each worker saw one class they say as much, and it is 1.
    """
    rows = first_answers(data)
    rows = rows[np.bincount(data.worker[rows])[data.worker[rows]] > 1]
    task, worker, answer = data.task[rows], data.worker[rows], data.answer[rows]
    said = np.eye(len(data.classes))[answer]
    said -= said.sum(axis=0) / max(len(said), 1)
    elsewhere = (sum_within_groups(said, worker) - said) / (np.bincount(worker)[worker, None] - 1)
    partners = sum_within_groups(said, task) - said
    partners /= np.maximum(np.bincount(task)[task, None] - 1, 1)
    here, there = (np.einsum("lk,lk->l", partners, x) for x in (said, elsewhere))
    if here.sum() <= 0 or there.sum() <= SIGNIFICANT * np.sqrt(2 * there @ there):
        return 0.0
    return float(min(there.sum() / here.sum(), 1))


def sum_within_groups(values: np.ndarray, group: np.ndarray) -> np.ndarray:
    """For each row, the sum of the rows of its group."""
    zeros = xp.zeros((group.max(initial=0) + 1, values.shape[1]))
    return np.asarray(add_rows(zeros, xp.asarray(group), xp.asarray(values)))[group]
