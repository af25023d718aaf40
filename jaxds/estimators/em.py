"""Expectation-maximisation on the full likelihood (Dawid and Skene, 1979)."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxds.data import Annotations
from jaxds.model import Params, float_type, infer, normalise, tally, weigh
from jaxds.solve import MAX_STEPS, Solution, regularised, solve, unrolled
from jaxds.solve.anderson import multiplicative
from jaxds.votes import pseudo_counts, tally_votes, vote_params

SMOOTHING = 4.0
PAPER_UPDATES = 9  # the authors predict from the tenth E-step, which is `posterior`


@jax.jit(static_argnames=("paper", "unroll"))
def fit_em(
    data: Annotations,
    params: Params,
    weights: ArrayLike | None = None,
    task_weights: ArrayLike | None = None,
    *,
    smoothing: ArrayLike | None = None,
    target: Params | None = None,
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

    `target`, `tol`, `max_steps` and `unroll` are those of `fit_kl`.
    """
    dtype = float_type(*params, weights, task_weights)
    if target is None:
        target = vote_params(tally_votes(data, weights, task_weights, dtype=dtype))
    params, target = jax.tree.map(lambda x: x.astype(dtype), (params, target))
    if smoothing is None:
        smoothing = 0.0 if paper else SMOOTHING
    statistics = regularised(
        lambda params: label_statistics(params, data, weights, task_weights),
        pseudo_counts(target, smoothing),
    )
    if paper:
        uniform = jnp.full_like(params.prior, 1 / len(params.prior))

        def held(params: Params) -> tuple[Array, Params]:
            value, mass = statistics(params)
            return value, mass._replace(prior=uniform)

        rounds = PAPER_UPDATES if unroll is None else unroll
        return unrolled(held, normalise(params._replace(prior=uniform)), rounds, tol)
    if unroll is not None:
        return unrolled(statistics, params, unroll, tol)
    return solve(statistics, params, multiplicative, tol, max_steps)


def label_statistics(
    params: Params, data: Annotations, weights: ArrayLike | None, task_weights: ArrayLike | None
) -> tuple[Array, Params]:
    """The E-step: the log-likelihood, and answers and classes counted against the posterior."""
    beliefs, likelihood = (weigh(x, task_weights, "task") for x in infer(params, data, weights))
    return likelihood.sum(), Params(tally(data, beliefs, weights), beliefs.sum(axis=0))
