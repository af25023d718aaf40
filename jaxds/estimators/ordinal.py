"""Ordered classes: a worker's answer falls off with its distance from the true grade.

The log-odds of answering `d` grades too high are  −a |d| − b d² + c d.  So a worker has three
numbers: two for the size and shape of its noise, and one for being lenient or strict.
"""

import numpy as np

from jaxds._numerics.backend import Array, ArrayLike, jit, repeat, special, tree_map, xp
from jaxds.data import Annotations
from jaxds.estimators.kernels.expectation import expectation
from jaxds.estimators.kernels.tiles import Tiles, is_large
from jaxds.model.params import Params
from jaxds.model.votes import tally_votes

STEPS = 50  # of EM, each with one Newton step for every worker
_FIRST_STEPS = 10  # Newton steps on the tallies of the vote
SMOOTHING = 4.0  # labels of the whole crowd that each worker is given
_RIDGE = 1e-6  # keeps the numbers finite where nobody errs


def distances(classes: int) -> np.ndarray:
    """(answer, truth): by how many grades the answer is too high."""
    return np.subtract.outer(np.arange(classes), np.arange(classes)).astype(float)


@jit(when=is_large)
def fit_ordinal(
    data: Annotations,
    tiles: Tiles,
    known: Params | None,
    weights: ArrayLike | None,
    task_weights: ArrayLike | None,
    prior: Array | None,
) -> Params:
    """EM from the vote. `known` holds the counts of tasks with a known class."""
    _, workers, classes = data.shape
    votes = tally_votes(data, weights, task_weights, sharpness=1)
    expect = expectation(data, tiles, weights, task_weights, votes.prior.dtype)
    d = distances(classes)
    features = xp.stack([-np.abs(d), -(d**2), d], axis=-1)

    def maximise(numbers: Array, counts: Params) -> tuple[Array, Array]:
        answers, shares = counts if known is None else tree_map(xp.add, counts, known)
        crowd = answers.sum(axis=0) + 1 / classes**2
        answers = answers + SMOOTHING * crowd / crowd.sum()
        numbers = _newton(features, numbers, xp.exp(logs(numbers)), answers)
        return numbers, (shares + 1) / (shares + 1).sum() if prior is None else prior

    def logs(numbers: Array) -> Array:
        return special.log_softmax(xp.einsum("jkf,mf->mjk", features, numbers), axis=1)

    def step(state: tuple[Array, Array]) -> tuple[Array, Array]:
        return maximise(state[0], expect(logs(state[0]), state[1])[1])

    blind = xp.zeros((workers, 3), features.dtype), votes.prior
    start = repeat(lambda state: maximise(state[0], votes), blind, _FIRST_STEPS)
    numbers, shares = repeat(step, start, STEPS)
    return Params(xp.exp(logs(numbers)), shares)


def _newton(features: Array, numbers: Array, chances: Array, counts: Array) -> Array:
    """A damped Newton step toward the numbers that make each worker's counts most likely."""
    counts = counts / counts.sum(axis=(1, 2), keepdims=True)
    centred = features - xp.einsum("mjk,jkf->mkf", chances, features)[:, None]
    gradient = xp.einsum("mjk,mjkf->mf", counts, centred) - _RIDGE * numbers
    expected = chances * counts.sum(axis=1, keepdims=True)
    curvature = xp.einsum("mjkf,mjkg->mfg", expected[..., None] * centred, centred)
    step = xp.linalg.solve(curvature + _RIDGE * xp.eye(3), gradient[..., None])[..., 0]
    return numbers + step / (1 + xp.sqrt(xp.sum(gradient * step, axis=1, keepdims=True) + _RIDGE))
