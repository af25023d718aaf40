"""Ordered classes: a worker's answer falls off with its distance from the true grade.

    A_m[j, k] ∝ exp(−a_m |j − k| − b_m (j − k)² + c_m (j − k))

So a worker has three coefficients: two for the size and shape of its noise, and one for being
lenient or strict. The fit is EM, in which the M-step is one Newton step for each worker.

`ordinal_step` is the mathematics of one step. The fit takes it with `kernels.expectation`.
"""

from typing import NamedTuple

import numpy as np

from jaxds._numerics.backend import Array, jit, repeat, special, tree_map, xp
from jaxds.data import Annotations
from jaxds.estimators.em import e_step
from jaxds.estimators.kernels.expectation import expectation
from jaxds.estimators.kernels.tiles import Tiles, is_large
from jaxds.model.params import Params
from jaxds.model.votes import tally_votes
from jaxds.model.weights import Weights

STEPS = 50
_FIRST_STEPS = 10  # Newton steps on the counts of the vote
SMOOTHING = 4.0  # pseudo-labels for each worker, spread as the whole crowd's labels
_RIDGE = 1e-6  # keeps the coefficients finite where nobody errs


class Grading(NamedTuple):
    """The parameters of the ordinal model."""

    coefficients: Array  # (workers, 3) a, b and c
    prior: Array

    @property
    def log_confusion(self) -> Array:
        scores = xp.einsum("jkf,mf->mjk", _features(len(self.prior)), self.coefficients)
        return special.log_softmax(scores, axis=1)

    @property
    def params(self) -> Params:
        return Params(xp.exp(self.log_confusion), self.prior)


def ordinal_step(grading: Grading, answers: Array) -> Grading:
    """One step on `answers`, as in `dense_em_step`."""
    return m_step(grading, e_step(grading.params, answers))


def m_step(grading: Grading, counts: Params) -> Grading:
    """A damped Newton step toward the coefficients that make each worker's counts most likely."""
    features, confusion = _features(len(counts.prior)), grading.params.confusion
    crowd = counts.confusion.sum(axis=0) + 1 / len(counts.prior) ** 2
    observed = counts.confusion + SMOOTHING * crowd / crowd.sum()
    observed = observed / observed.sum(axis=(1, 2), keepdims=True)
    expected = confusion * observed.sum(axis=1, keepdims=True)
    centred = features - xp.einsum("mjk,jkf->mkf", confusion, features)[:, None]
    gradient = xp.einsum("mjk,mjkf->mf", observed, centred) - _RIDGE * grading.coefficients
    curvature = xp.einsum("mjkf,mjkg->mfg", expected[..., None] * centred, centred)
    step = xp.linalg.solve(curvature + _RIDGE * xp.eye(3), gradient[..., None])[..., 0]
    damping = 1 + xp.sqrt(xp.sum(gradient * step, axis=1, keepdims=True) + _RIDGE)
    tasks = counts.prior + 1
    return Grading(grading.coefficients + step / damping, tasks / tasks.sum())


@jit(when=is_large)
def fit_ordinal(
    data: Annotations,
    tiles: Tiles,
    known: Params | None,
    weights: Weights,
    task_weights: Weights,
    prior: Array | None,
) -> Params:
    """EM from the vote. `known` holds the counts of tasks with a known class."""
    votes = tally_votes(data, weights, task_weights, sharpness=1)
    expect = expectation(data, tiles, weights, task_weights, votes.prior.dtype)

    def maximise(grading: Grading, counts: Params) -> Grading:
        grading = m_step(grading, counts if known is None else tree_map(xp.add, counts, known))
        return grading if prior is None else grading._replace(prior=prior)

    def step(grading: Grading) -> Grading:
        return maximise(grading, expect(grading.log_confusion, grading.prior)[1])

    guessing = Grading(xp.zeros((len(data.workers), 3), votes.prior.dtype), votes.prior)
    start = repeat(lambda grading: maximise(grading, votes), guessing, _FIRST_STEPS)
    return repeat(step, start, STEPS).params


def distances(classes: int) -> np.ndarray:
    """(answer, truth): by how many grades the answer is too high."""
    return np.subtract.outer(np.arange(classes), np.arange(classes)).astype(float)


def _features(classes: int) -> np.ndarray:
    """(answer, truth, 3): what each coefficient multiplies."""
    distance = distances(classes)
    return np.stack([-np.abs(distance), -(distance**2), distance], axis=-1)
