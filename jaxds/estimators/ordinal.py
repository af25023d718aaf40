"""Ordered classes: a worker's answer falls off with its distance from the true grade.

    A_m[j, k] ∝ exp(−a_m |j − k| − b_m (j − k)² + c_m (j − k))

So a worker has three coefficients: two for the size and shape of its noise, and one for being
lenient or strict. The fit is EM, in which the M-step is one Newton step for each worker.

`ordinal_step` is the mathematics of one step. The fit takes it with `kernels.expectation`.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from jaxds._numerics.backend import (
    Array,
    ArrayLike,
    is_traced,
    jit,
    repeat,
    special,
    stop_gradient,
    while_loop,
    xp,
)
from jaxds.data import Annotations
from jaxds.estimators.em import e_step
from jaxds.estimators.estimate import Estimate
from jaxds.estimators.kernels.expectation import Expectation, expectation
from jaxds.estimators.kernels.tiles import Tiles, is_large, tile
from jaxds.model.params import Params
from jaxds.model.votes import tally_votes
from jaxds.model.weights import Weights
from jaxds.solve.loop import MAX_STEPS

_UNROLLED = 200  # steps through which a derivative is taken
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


def run_ordinal(
    data: Annotations,
    weights: Weights = None,
    task_weights: Weights = None,
    *,
    prior: Array | None = None,
    tol: float = 1e-6,
    max_steps: int = MAX_STEPS,
) -> Estimate:
    """EM from the vote. Derivatives in the weights are those of further steps from the solution."""
    tiles, fixed = tile(data), stop_gradient((weights, task_weights))
    grading, change, steps = _fit(data, tiles, *fixed, prior, tol, max_steps)
    if is_traced(weights, task_weights):
        expect = expectation(data, tiles, weights, task_weights, grading.prior.dtype)
        grading = repeat(partial(_step, expect, prior), stop_gradient(grading), _UNROLLED)
    return Estimate(grading.params, None, change <= tol, steps)


@jit(when=is_large)
def _fit(
    data: Annotations,
    tiles: Tiles,
    weights: Weights,
    task_weights: Weights,
    prior: Array | None,
    tol: ArrayLike,
    max_steps: ArrayLike,
) -> tuple[Grading, Array, Array]:
    votes = tally_votes(data, weights, task_weights, sharpness=1)
    expect = expectation(data, tiles, weights, task_weights, votes.prior.dtype)

    def step(state: tuple[Grading, Array, Array]) -> tuple[Grading, Array, Array]:
        old, _, steps = state
        new = _step(expect, prior, old)
        return new, xp.abs(new.params.confusion - old.params.confusion).max(), steps + 1

    guessing = Grading(xp.zeros((len(data.workers), 3), votes.prior.dtype), votes.prior)
    start = repeat(lambda grading: m_step(grading, votes), guessing, _FIRST_STEPS)
    state = start, xp.asarray(xp.inf, votes.prior.dtype), xp.asarray(0)
    return while_loop(lambda state: (state[1] > tol) & (state[2] < max_steps), step, state)


def _step(expect: Expectation, prior: Array | None, grading: Grading) -> Grading:
    grading = m_step(grading, expect(grading.log_confusion, grading.prior)[1])
    return grading if prior is None else grading._replace(prior=xp.asarray(prior))


def distances(classes: int) -> np.ndarray:
    """(answer, truth): by how many grades the answer is too high."""
    return np.subtract.outer(np.arange(classes), np.arange(classes)).astype(float)


def _features(classes: int) -> np.ndarray:
    """(answer, truth, 3): what each coefficient multiplies."""
    distance = distances(classes)
    return np.stack([-np.abs(distance), -(distance**2), distance], axis=-1)
