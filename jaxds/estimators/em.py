"""Expectation-maximisation on the full likelihood (Dawid and Skene, 1979)."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from jaxds.arrays import add_rows, safe_log, take_rows
from jaxds.data import Annotations
from jaxds.model import (
    Params,
    check_shape,
    float_type,
    infer,
    responses,
    weigh,
    weigh_labels,
)
from jaxds.solve import MAX_STEPS, Solution, hold_prior, regularised, solve, unrolled
from jaxds.solve.anderson import multiplicative
from jaxds.solve.loop import Statistics
from jaxds.tiles import Tiles, tile
from jaxds.votes import pseudo_counts, tally_votes, vote_params

SMOOTHING = 4.0
PAPER_UPDATES = 9  # the authors predict from the tenth E-step, which is `posterior`


def fit_em(
    data: Annotations,
    params: Params,
    weights: ArrayLike | None = None,
    task_weights: ArrayLike | None = None,
    *,
    smoothing: ArrayLike | None = None,
    target: Params | None = None,
    prior: ArrayLike | None = None,
    tol: ArrayLike | None = None,
    max_steps: ArrayLike = MAX_STEPS,
    unroll: int | None = None,
    paper: bool = False,
) -> Solution:
    """Maximise the likelihood of the answers, starting at `params`.

    Args:
        data: The labels.
        params: The start, such as `spa(moments)` or `from_vote(data)`.
        weights: One a label, in row order. It multiplies the label's log-likelihood.
        task_weights: One a task. 2 is the task seen twice.
        smoothing: Pseudo-labels for each confusion column and for the prior; 4 by default.
        paper: The paper's schedule: ten E-steps with a uniform prior and no smoothing.

    `target`, `prior`, `tol`, `max_steps` and `unroll` are those of `fit_kl`.
    """
    check_shape(params, *data.shape[1:])
    settings = smoothing, target, prior, tol, max_steps, unroll, paper
    return _fit_em(data, tile(data), params, weights, task_weights, *settings)


@jax.jit(static_argnames=("unroll", "paper"))
def _fit_em(
    data: Annotations,
    tiles: Tiles,
    params: Params,
    weights: ArrayLike | None,
    task_weights: ArrayLike | None,
    smoothing: ArrayLike | None,
    target: Params | None,
    prior: ArrayLike | None,
    tol: ArrayLike | None,
    max_steps: ArrayLike,
    unroll: int | None,
    paper: bool,
) -> Solution:
    dtype = float_type(*params, weights, task_weights)
    if target is None:
        target = vote_params(tally_votes(data, weights, task_weights, dtype=dtype))
    params, target = jax.tree.map(lambda x: x.astype(dtype), (params, target))
    if smoothing is None:
        smoothing = 0.0 if paper else SMOOTHING
    statistics = regularised(
        label_statistics(data, tiles, weights, task_weights, dtype),
        pseudo_counts(target, smoothing),
    )
    if paper:
        unroll = PAPER_UPDATES if unroll is None else unroll
        prior = jnp.full_like(params.prior, 1 / len(params.prior)) if prior is None else prior
    statistics, params = hold_prior(statistics, params, prior)
    if unroll is not None:
        return unrolled(statistics, params, unroll, tol)
    return solve(statistics, params, multiplicative, tol, max_steps)


def label_statistics(
    data: Annotations,
    tiles: Tiles,
    weights: ArrayLike | None,
    task_weights: ArrayLike | None,
    dtype: DTypeLike,
) -> Statistics:
    """The E-step: the log-likelihood, and answers and classes counted against the posterior."""
    tasks, workers, classes = data.shape
    size = workers * classes
    # Empty places give one more response, which is no evidence and whose count is dropped.
    rows = jnp.append(responses(data), size)[tiles.label]
    cast = None
    if weights is not None or data.share is not None:
        cast = jnp.append(weigh_labels(jnp.ones(len(data), dtype), data, weights), 0)[tiles.label]
    seen = jnp.append(weigh(jnp.ones(tasks, dtype), task_weights, "task"), 0)[tiles.task]
    blocks = rows, cast, seen, tiles.portion.astype(dtype), tiles.local

    def statistics(params: Params) -> tuple[Array, Params]:
        table = jnp.pad(safe_log(params.confusion).reshape(size, classes), ((0, 1), (0, 0)))

        def add(sums: tuple[Array, Array, Array], block: tuple) -> tuple[tuple, None]:
            value, answers, shares = sums
            rows, cast, seen, portion, local = block
            places = list(zip(rows, [None] * len(rows) if cast is None else cast, strict=True))
            terms = [weigh(take_rows(table, row), weight, "label") for row, weight in places]
            evidence = sum(terms[1:], terms[0])
            if local is not None:
                evidence = take_rows(add_rows(jnp.zeros_like(evidence), local, evidence), local)
            beliefs, likelihood = infer(params.prior, evidence)
            beliefs *= seen[:, None]
            for row, weight in places:
                answers = add_rows(answers, row, weigh(beliefs, weight, "label"))
            return (
                value + (portion * seen) @ likelihood,
                answers,
                shares + portion @ beliefs,
            ), None

        zeros = jnp.zeros((), dtype), jnp.zeros_like(table), jnp.zeros_like(params.prior)
        (value, answers, shares), _ = jax.lax.scan(add, zeros, blocks)
        return value, Params(answers[:size].reshape(params.confusion.shape), shares)

    return statistics
