"""Subtypes of tasks, for crowds whose errors go together so much that classes alone mislead."""

import numpy as np

from jaxds.data import Annotations
from jaxds.estimators.auto.calibration import learn_meaning
from jaxds.estimators.auto.checks import given_answers, left_out_likelihood
from jaxds.estimators.auto.choice import Choice
from jaxds.estimators.auto.job import Job
from jaxds.estimators.ebcc import Subtypes, advance, draw, start_subtypes
from jaxds.estimators.gold import fix_known
from jaxds.estimators.ordinal import distances
from jaxds.model.params import Params
from jaxds.model.votes import vote
from jaxds.model.weights import Weights

SUBTYPES = 5  # as good as EBCC's 10 on the crowd sets, at half the cost
_ON_ALL = 3  # steps on all tasks, after those on a sample
_HABIT = 4.0  # labels that draw a worker's answer frequencies toward the crowd's


def choose_subtypes(
    job: Job, sample: Job, matrices: Params, pseudo: Params, seed: int
) -> Choice | None:
    """Subtypes, if on the sample they predict left-out tasks better than the matrices do."""
    _, workers, classes = job.data.shape
    if len(sample.data) < workers * classes**2:  # too few labels even for the matrices
        return None
    fit = _fit(sample, None, None, seed)
    plain = left_out_likelihood(sample.labels, matrices, pseudo.confusion)
    if not left_out_likelihood(sample.labels, fit.model, fit.pseudo) > plain:  # also if NaN
        return None
    whole = sample.data is job.data

    def refit(weights: Weights, task_weights: Weights) -> Params:
        if whole:
            return _fit(job, weights, task_weights, seed).model
        cast = job.cast(weights)
        return advance(job.data, job.tiles, fit, cast, task_weights, job.prior, _ON_ALL)[0].model

    name = f"{SUBTYPES} subtypes of each class, which predict left-out tasks better"
    return Choice(name, fit.model if whole else refit(None, None), refit, learn_meaning(job, fit))


def _fit(job: Job, weights: Weights, task_weights: Weights, seed: int) -> Subtypes:
    """One round of EBCC from the vote, which is what gives each subtype its class."""
    data, cast = job.data, job.cast(weights)
    say = _variety(data)[data.worker] * (1 if cast is None else cast)
    closeness = 0.5 ** np.abs(distances(len(data.classes))) if job.ordered else None
    beliefs, split = fix_known(vote(data, say), job.gold), draw(data, SUBTYPES, seed)
    fit = start_subtypes(data, beliefs, split, cast, task_weights, closeness)
    return advance(data, job.tiles, fit, cast, task_weights, job.prior)[0]


def _variety(data: Annotations) -> np.ndarray:
    """1 for a worker whose answers vary half as much as usual, and 0 for a constant one."""
    given = given_answers(data)
    habits = given + _HABIT * given.sum(axis=0) / given.sum()
    impurity = 1 - np.square(habits / habits.sum(axis=1, keepdims=True)).sum(axis=1)
    return np.minimum(2 * impurity / np.average(impurity, weights=given.sum(axis=1)), 1)
