"""Regularised minimax conditional entropy (Zhou, Liu, Platt and Meek, 2014), categorical form.

Each worker has a K×K matrix of scores σ_m and each task one, τ_n, so that a task can be hard or
misleading. With the answers x_nm, the scores and the posteriors q_n maximise in turn

    Σ_nk q_n[k] (Σ_m log P_nm[x_nm, k] − log q_n[k]) − α/2 Σ_m ‖σ_m‖² − β/2 Σ_n ‖τ_n‖²,

where P_nm[i, k] = softmax_i(σ_m[i, k] + τ_n[i, k]), α = γ K², and β = α · tasks / workers.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxds._numerics.arrays import add_rows, fold, one_hot, take_rows
from jaxds.baselines.common import USE_EM
from jaxds.data import Annotations
from jaxds.errors import require_memory
from jaxds.estimators.calibration import Calibration, Estimate
from jaxds.model.params import weigh_labels
from jaxds.model.votes import counted_params, vote
from jaxds.parts.matrices import as_crowd
from jaxds.solve.fixed_point import largest_change
from jaxds.solve.loop import Solution, Stopping, as_solution, begin, iterate

GAMMA = 0.25  # γ, as in the authors' code
TOL, PAPER_ROUNDS = 5e-3, 50  # as in the authors' code
ROUNDS = 200
_INNER_TOL, _INNER_STEPS = 1e-5, 100  # for the scores, which start from those of the last round
_COPIES = 6  # of the labels' and the tasks' K×K matrices, at the peak
_FLAT = 0.05  # warn if the mean confidence exceeds 1/K by less than this


class Scores(NamedTuple):
    """σ and τ."""

    workers: Array  # (workers, answer, truth)
    tasks: Array  # (tasks, answer, truth)


def run_minimax_entropy(
    data: Annotations, *, paper: bool = False, tol: float = TOL, max_steps: int | None = None
) -> Estimate:
    tasks, _, classes = data.shape
    needed = 8 * _COPIES * (len(data) + tasks) * classes**2
    require_memory(needed, f"{len(data):,} labels with {classes:,}×{classes:,} scores each", USE_EM)
    rounds = max_steps or (PAPER_ROUNDS if paper else ROUNDS)
    q, converged, steps, *_ = minimax_entropy(data, GAMMA, tol, rounds)
    flat = classes > 1 and jax.device_get(q).max(axis=1).mean() < 1 / classes + _FLAT
    note = (
        "the matrices count answers against the probabilities: the method's own depend on the task"
    )
    warning = "too few labels a worker for minimax entropy: its penalty left every class as likely"
    crowd, warnings = as_crowd(jax.jit(counted_params)(data, q)), (warning,) if flat else ()
    return Estimate(crowd, Calibration(), converged, steps, (note,), warnings, probabilities=q)


@jax.jit
def minimax_entropy(data: Annotations, gamma: float, tol: float, max_steps: int) -> Solution:
    """Find q: from the vote, update the scores and q in turn until no entry moves by `tol`."""
    tasks, workers, classes = data.shape
    alpha = jnp.asarray(gamma * classes**2)
    penalties = Scores(alpha, alpha * tasks / workers)

    def advance(last: tuple[Array, Scores]) -> tuple[tuple[Array, Scores], Array, Array, Array]:
        scores = _fit_scores(data, *last, penalties)
        logs = jax.nn.log_softmax(_logits(scores, data.worker, data.task), axis=1)
        logs = logs[jnp.arange(len(data)), data.answer]
        evidence = add_rows(jnp.zeros_like(last[0]), data.task, weigh_labels(logs, data, None))
        q = jax.nn.softmax(evidence, axis=1)
        return (q, scores), q, last[0], jnp.zeros((), q.dtype)

    zeros = Scores(*(jnp.zeros((size, classes, classes)) for size in (workers, tasks)))
    start = vote(data)
    stopping = Stopping(tol, max_steps, residual=largest_change)
    outcome = iterate(advance, (start, zeros), begin(start, stopping), stopping)
    return as_solution(outcome, outcome[0].params, stopping)


def _logits(scores: Scores, worker: Array, task: Array) -> Array:
    return take_rows(scores.workers, worker) + take_rows(scores.tasks, task)


def _fit_scores(data: Annotations, q: Array, start: Scores, penalties: Scores) -> Scores:
    """Maximise the concave objective in all scores at once, by Nesterov's method with restarts.

    A log-softmax of weight q has curvature at most q/2 (Böhning, 1992), or q in σ and τ together.
    The inverse of that bound is a safe step size for each column, so no line search is needed.
    """
    classes, share = len(data.classes), weigh_labels(jnp.ones(len(data), q.dtype), data, None)

    def sum_labels(chances: Callable[[Array, Array], Any]) -> Scores:
        """Add up q times the answers less their chances, in chunks that stay in the cache."""

        def add(sums: Scores, worker: Array, task: Array, answer: Array, share: Array) -> Scores:
            residual = one_hot(answer, classes, q.dtype)[..., None] - chances(worker, task)
            terms = (share[:, None] * take_rows(q, task))[:, None] * residual
            return Scores(add_rows(sums.workers, worker, terms), add_rows(sums.tasks, task, terms))

        labels = data.worker, data.task, data.answer, share
        return fold(add, jax.tree.map(jnp.zeros_like, start), labels, classes**2)

    counts = sum_labels(lambda *_: 0)
    curvature = jax.tree.map(lambda x, p: x.sum(axis=1, keepdims=True) + p, counts, penalties)

    def step(state: tuple) -> tuple:
        last, ahead, streak, _, steps = state
        gradient = sum_labels(lambda *rows: jax.nn.softmax(_logits(ahead, *rows), axis=1))
        gradient = jax.tree.map(lambda g, x, p: g - p * x, gradient, ahead, penalties)
        moves = jax.tree.map(jnp.divide, gradient, curvature)
        new = jax.tree.map(jnp.add, ahead, moves)
        uphill = sum(jax.tree.map(lambda g, a, b: jnp.sum(g * (a - b)), gradient, new, last)) > 0
        streak = jnp.where(uphill, streak + 1, 0)
        ahead = jax.tree.map(lambda a, b: a + streak / (streak + 3) * (a - b), new, last)
        return new, ahead, streak, jnp.maximum(*(jnp.abs(move).max() for move in moves)), steps + 1

    state = start, start, jnp.zeros((), q.dtype), jnp.asarray(jnp.inf, q.dtype), 0
    return jax.lax.while_loop(
        lambda at: (at[3] > _INNER_TOL) & (at[4] < _INNER_STEPS), step, state
    )[0]
