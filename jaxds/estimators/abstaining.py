"""Labelling rules that abstain, as in Snorkel and WRENCH: each names one class or says nothing.

Such a rule never gives a second answer, so its confusion matrix cannot be learnt, and Dawid-Skene
calls it a spammer. What the rules do show is how often they fire. A rule that fires on a share c of
the tasks can raise its class's probability by a factor of 1 / c at most. The same holds of the
share C on which any rule of that class fires. A vote's weight is the geometric mean:

    w = √(log(1 / c) · log(1 / C))

So a narrow rule, or one of a class that is seldom named, outvotes a broad one.
"""

from typing import NamedTuple

import numpy as np

from jaxds._numerics.backend import Array, xp
from jaxds.checks.agreement import vote_counts
from jaxds.checks.habits import given_answers
from jaxds.checks.scores import leaders
from jaxds.data import Annotations, first_answers, unnamed
from jaxds.model.crowd import Crowd
from jaxds.model.likelihood import posterior
from jaxds.model.votes import vote_prior
from jaxds.parts import KnownShares, OneCoin

_SCALE = 2.0  # from a weight to log-odds; it sets how sure the labels are
_LEAST_WEIGHT = 0.7  # so that a source which always answers still counts


def fit_rules(data: Annotations, prior: Array | None = None) -> Crowd:
    """The weights as one-coin workers, whose accuracy is the precision that a weight implies."""
    given, classes = given_answers(data), len(data.classes)
    tasks = np.count_nonzero(data.answered()) + 1
    of_rule = np.log(tasks / given.sum(axis=1).clip(1, tasks))
    of_class = np.log(tasks / np.count_nonzero(vote_counts(data), axis=0).clip(1))
    weight = np.sqrt(of_rule * of_class[given.argmax(axis=1)]).clip(_LEAST_WEIGHT)
    answers = OneCoin(_SCALE * weight - np.log(max(classes - 1, 1)), xp.zeros(2), classes)
    return Crowd(answers, KnownShares.of(data, prior))


def with_label_shares(crowd: Crowd, data: Annotations) -> Crowd:
    """With the classes' shares in the labels that the rules give. The weights assume equal ones."""
    leads = leaders(np.asarray(posterior(crowd, data))[data.answered()])
    tasks = np.sum(leads / leads.sum(axis=1, keepdims=True), axis=0)
    return crowd._replace(truth=KnownShares(vote_prior(xp.asarray(tasks))))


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
