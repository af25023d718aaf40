"""Regularised minimax conditional entropy (Zhou, Liu, Platt and Meek, 2014), categorical form.

Each worker and each task has a K×K matrix of scores, and an answer follows the softmax of their
sum. So a task can be hard, or mislead everyone in one way, which Dawid-Skene cannot express.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxds._numerics.arrays import add_rows, take_rows
from jaxds.baselines.common import check_classes, check_memory, params_from_beliefs
from jaxds.data import Annotations
from jaxds.estimators.estimate import Estimate
from jaxds.model.votes import vote
from jaxds.model.weights import weigh_labels

GAMMA = 0.25  # the workers' penalty over K², as the paper's script fixes it
TOL, PAPER_ROUNDS = 5e-3, 50  # as in the authors' code
ROUNDS = 200
_INNER_TOL, _INNER_STEPS = 1e-5, 100  # on the scores, which each round takes over from the last
_COPIES = 6  # of the labels' and the tasks' K×K matrices, at the peak
_NOTE = "the matrices count answers against the probabilities: the method's own depend on the task"
_FLAT = 0.05  # a mean lead over the uniform distribution below this is no finding


class Scores(NamedTuple):
    """The answer is the first axis, so that its softmax runs over whole arrays."""

    workers: Array  # (answer, workers, truth)
    tasks: Array  # (answer, tasks, truth)


class Round(NamedTuple):
    """Where the fit stands after a round."""

    beliefs: Array
    scores: Scores
    converged: Array
    steps: Array


def run_minimax_entropy(
    data: Annotations, *, paper: bool = False, tol: float = TOL, max_steps: int | None = None
) -> Estimate:
    check_classes(data, "minimax entropy")
    tasks, _, classes = data.shape
    needed = 8 * _COPIES * (len(data) + tasks) * classes**2
    check_memory(needed, f"{len(data):,} labels with {classes:,}×{classes:,} scores each")
    fit = minimax_entropy(data, GAMMA, tol, max_steps or (PAPER_ROUNDS if paper else ROUNDS))
    flat = classes > 1 and jax.device_get(fit.beliefs).max(axis=1).mean() < 1 / classes + _FLAT
    warning = "too few labels a worker for minimax entropy: its penalty left every class as likely"
    params = params_from_beliefs(data, fit.beliefs)
    return Estimate(params, fit.beliefs, fit.converged, fit.steps, (_NOTE,), (warning,) * int(flat))


@jax.jit
def minimax_entropy(
    data: Annotations, gamma: ArrayLike = GAMMA, tol: ArrayLike = TOL, max_steps: ArrayLike = ROUNDS
) -> Round:
    """From the vote, fit the scores and the beliefs in turn until no belief moves by `tol`."""
    tasks, workers, classes = data.shape
    alpha = jnp.asarray(gamma * classes**2)
    penalties = Scores(alpha, alpha * tasks / workers)

    def advance(last: Round) -> Round:
        scores = _fit_scores(data, last.beliefs, last.scores, penalties)
        logs = jax.nn.log_softmax(_logits(data, scores), axis=0)[data.answer, jnp.arange(len(data))]
        evidence = add_rows(jnp.zeros_like(last.beliefs), data.task, weigh_labels(logs, data, None))
        beliefs = jax.nn.softmax(evidence, axis=1)
        return Round(beliefs, scores, jnp.abs(beliefs - last.beliefs).max() < tol, last.steps + 1)

    zeros = Scores(*(jnp.zeros((classes, size, classes)) for size in (workers, tasks)))
    state = Round(vote(data), zeros, jnp.asarray(False), jnp.asarray(0))
    return jax.lax.while_loop(lambda at: ~at.converged & (at.steps < max_steps), advance, state)


def _logits(data: Annotations, scores: Scores) -> Array:
    return scores.workers[:, data.worker] + scores.tasks[:, data.task]


def _fit_scores(data: Annotations, beliefs: Array, start: Scores, penalties: Scores) -> Scores:
    """Maximise the concave objective in all scores at once, by Nesterov's method with restarts.

    A softmax curves by at most half its weight (Böhning, 1992). Twice that covers the sum of two
    scores, so each column has a safe step size of its own, and no line search is needed.
    """
    weight = weigh_labels(take_rows(beliefs, data.task), data, None)
    said = jax.nn.one_hot(data.answer, len(data.classes), axis=0, dtype=weight.dtype)[..., None]

    def gather(terms: Array) -> Scores:
        ends = zip(start, (data.worker, data.task), strict=True)
        return Scores(*(jnp.zeros_like(like).at[:, end].add(terms) for like, end in ends))

    curvature = jax.tree.map(lambda x, p: x.sum(axis=0) + p, gather(weight * said), penalties)

    def step(state: tuple) -> tuple:
        last, ahead, run, _, steps = state
        slope = gather(weight * (said - jax.nn.softmax(_logits(data, ahead), axis=0)))
        slope = jax.tree.map(lambda g, x, p: g - p * x, slope, ahead, penalties)
        moves = jax.tree.map(jnp.divide, slope, curvature)
        new = jax.tree.map(jnp.add, ahead, moves)
        uphill = sum(jax.tree.map(lambda g, a, b: jnp.sum(g * (a - b)), slope, new, last)) > 0
        run = jnp.where(uphill, run + 1, 0)
        ahead = jax.tree.map(lambda a, b: a + run / (run + 3) * (a - b), new, last)
        return new, ahead, run, jnp.maximum(*(jnp.abs(move).max() for move in moves)), steps + 1

    state = start, start, jnp.zeros((), weight.dtype), jnp.asarray(jnp.inf, weight.dtype), 0
    return jax.lax.while_loop(
        lambda at: (at[3] > _INNER_TOL) & (at[4] < _INNER_STEPS), step, state
    )[0]
