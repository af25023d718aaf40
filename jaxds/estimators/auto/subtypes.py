"""Subtypes of tasks, for crowds whose errors go together so much that classes alone mislead."""

import numpy as np

from jaxds.backend import (
    Array,
    jit,
)
from jaxds.data import Annotations
from jaxds.estimators.auto.checks import given_answers, left_out_likelihood
from jaxds.estimators.auto.job import Job
from jaxds.estimators.ebcc import Subtypes, advance, draw, start_subtypes
from jaxds.estimators.gold import fix_known
from jaxds.estimators.ordinal import distances
from jaxds.estimators.recipes import Weights
from jaxds.model import Params
from jaxds.votes import vote

SUBTYPES = 5  # as good as EBCC's 10 on the crowd sets, at half the cost
_EXTENDING_STEPS = 3
_HABIT = 4.0  # labels that draw a worker's answer frequencies toward the crowd's


def better_subtypes(job: Job, matrices: Params, pseudo: Params, seed: int) -> Subtypes | None:
    """A fit of subtypes, if it predicts left-out tasks better than the matrices do."""
    _, workers, classes = job.data.shape
    if len(job.data) < workers * classes**2:  # too few labels even for the matrices
        return None
    fit = fit_subtypes(job, None, None, seed)
    plain = left_out_likelihood(job.labels, matrices, pseudo.confusion)
    return fit if left_out_likelihood(job.labels, fit.model, fit.pseudo) > plain else None


def fit_subtypes(job: Job, weights: Weights, task_weights: Weights, seed: int) -> Subtypes:
    """One round of EBCC from the vote, which is what gives each subtype its class."""
    data, cast = job.data, job.cast(weights)
    say = _variety(data)[data.worker] * (1 if cast is None else cast)
    closeness = 0.5 ** np.abs(distances(len(data.classes))) if job.ordered else None
    fit = _start(data, say, job.gold, draw(data, SUBTYPES, seed), cast, task_weights, closeness)
    return advance(data, job.tiles, fit, cast, task_weights, job.prior)[0]


def extend_subtypes(job: Job, fit: Subtypes, weights: Weights, task_weights: Weights) -> Subtypes:
    """Count all tasks against subtypes that were found on a sample of them."""
    cast = job.cast(weights)
    return advance(job.data, job.tiles, fit, cast, task_weights, job.prior, _EXTENDING_STEPS)[0]


@jit
def _start(data: Annotations, say: Array, gold: Array | None, *others: Array) -> Subtypes:
    return start_subtypes(data, fix_known(vote(data, say), gold), *others)


def _variety(data: Annotations) -> np.ndarray:
    """1 for a worker whose answers vary half as much as usual, and 0 for a constant one."""
    given = given_answers(data)
    habits = given + _HABIT * given.sum(axis=0) / given.sum()
    impurity = 1 - np.square(habits / habits.sum(axis=1, keepdims=True)).sum(axis=1)
    return np.minimum(2 * impurity / np.average(impurity, weights=given.sum(axis=1)), 1)
