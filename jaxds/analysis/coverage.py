"""How labelling rules fire, in the terms of Snorkel (Ratner and others, 2017)."""

from typing import NamedTuple

import numpy as np

from jaxds.checks.agreement import vote_counts
from jaxds.checks.habits import given_answers
from jaxds.data import Annotations, first_answers, unnamed


class Coverage(NamedTuple):
    """One entry a rule. The three in the middle are shares of all tasks."""

    answer: np.ndarray  # the class that it names most
    coverage: np.ndarray  # it fires
    overlap: np.ndarray  # it fires, and so does another
    conflict: np.ndarray  # it fires, and another names a different class


def coverage(data: Annotations) -> Coverage:
    """Of a source's repeated answers to a task, the first counts."""
    rows, (tasks, workers, _) = first_answers(data), data.shape
    task, worker, answer = data.task[rows], data.worker[rows], data.answer[rows]
    votes = vote_counts(unnamed(data.shape, task, worker, answer))
    depth = votes.sum(axis=1)[task]
    marks = np.ones(len(rows)), depth > 1, depth > votes[task, answer]
    shares = (np.bincount(worker, marked, workers) / tasks for marked in marks)
    return Coverage(given_answers(data).argmax(axis=1), *shares)
