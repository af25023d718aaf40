"""The method one-coin: EM for `parts.OneCoin`, with an E-step that forms no matrix."""

from functools import partial

import numpy as np

from jaxds._numerics.backend import Array, ArrayLike, jit, special, xp
from jaxds._numerics.trees import Flat
from jaxds.checks.agreement import vote_shares
from jaxds.data import Annotations
from jaxds.estimators.em import SMOOTHING
from jaxds.estimators.estimate import TOL, Estimate
from jaxds.model.blocks import sum_blocks
from jaxds.model.coins import coin_evidence, coins_against_vote, count_coins
from jaxds.model.crowd import Crowd, flatten
from jaxds.model.likelihood import infer
from jaxds.model.params import Params
from jaxds.model.votes import vote_prior
from jaxds.model.weights import Weights, weigh
from jaxds.parts import KnownShares, OneCoin, Shares
from jaxds.solve.loop import MAX_STEPS, Stopping
from jaxds.solve.solution import Solution
from jaxds.solve.updates import ascend


def run_one_coin(
    data: Annotations,
    weights: Weights = None,
    task_weights: Weights = None,
    *,
    start: Params | None = None,
    prior: ArrayLike | None = None,
    smoothing: float = SMOOTHING,
    tol: float = TOL,
    max_steps: int = MAX_STEPS,
) -> Estimate:
    """EM from the vote. Each worker gets `smoothing` pseudo-labels of the crowd's accuracy."""
    classes, (coins, tasks) = len(data.classes), coins_against_vote(data, weights, task_weights)
    answers = OneCoin.from_counts(coins, classes, smoothing)
    if start is not None:
        right = start.confusion.trace(axis1=1, axis2=2) / classes
        answers = answers._replace(odds=special.logit(right.clip(1e-6, 1 - 1e-6)))
    truth = Shares(tasks, smoothing * vote_prior(tasks) / classes).update(tasks, data)
    crowd = Crowd(answers, truth if prior is None else KnownShares(xp.asarray(prior)))
    flat = flatten(crowd)
    found = _fit(data, weights, task_weights, flat, tol, max_steps)
    crowd = flat.at(found.params)
    params = Params(crowd.answers.confusion(), crowd.truth.shares)
    return Estimate(params, None, found.converged, found.steps, crowd=crowd)


def shrunk_shares(data: Annotations) -> np.ndarray:
    """The vote's shares of very many classes, evened out as far as chance explains them.

    A fitted prior would let the one or two tasks of a class vouch for themselves. This is the
    posterior mean under a gamma-Poisson model, whose spread is matched to that of the counts.
    """
    tasks = vote_shares(data.in_numpy())[data.answered()].sum(axis=0)
    tasks += tasks.mean() ** 2 / max(tasks.var() - tasks.mean(), 1e-9)
    return tasks / tasks.sum()


@jit
def _fit(
    data: Annotations,
    weights: Weights,
    task_weights: Weights,
    start: Flat,
    tol: ArrayLike,
    max_steps: ArrayLike,
) -> Solution:
    def update(crowd: Crowd) -> tuple[Array, Crowd]:
        value, (coins, tasks) = sum_blocks(partial(_expect, crowd), data, weights, task_weights)
        updated = Crowd(crowd.answers.counted(coins), crowd.truth.update(tasks, data))
        return value + crowd.log_prior(), updated

    return ascend(update, start, Stopping(tol, max_steps))


def _expect(
    crowd: Crowd, data: Annotations, weights: Weights, task_weights: Weights
) -> tuple[Array, tuple[Array, Array]]:
    right, wrong = special.expit(crowd.answers.odds), special.expit(-crowd.answers.odds)
    evidence = coin_evidence(right, wrong, data, weights)
    if data.task_evidence is not None:
        evidence += data.task_evidence
    beliefs, likelihood = (
        weigh(x, task_weights, "task") for x in infer(crowd.truth.shares, evidence)
    )
    return likelihood.sum(), count_coins(data, weights, beliefs)
