"""Expectation-maximisation on the full likelihood (Dawid and Skene, 1979).

Here `xp` is `jax.numpy` and `jit` is `jax.jit`. Only `jaxds.fit` and the command line run the same
code with `xp` as NumPy, which spares a small fit its compilation: see `_numerics/backend.py`.

With X[n, m, j] = 1 where worker m gave task n the answer j, it maximises

    Σ_n log Σ_k d[k] ∏_{m,j} A_m[j, k] ^ X[n, m, j]

plus a Dirichlet prior of pseudo-labels on each simplex. Started from MultiSPA it is the paper's
MultiSPA-D&S, and from the vote its MV-D&S.

`dense_em_step` is the mathematics of one step. `em_step` takes it on the list of labels, and
`fit_em` with `kernels.expectation`.
"""

from jaxds._numerics.backend import Array, ArrayLike, in_turn, jit, jnp, tree_map, xp
from jaxds.data import Annotations
from jaxds.errors import require_kind
from jaxds.kernels.expectation import Tiles, is_large, label_statistics, tile
from jaxds.model.likelihood import posterior, tally, with_task_prior
from jaxds.model.params import Params, check_shape, float_type, normalise, weigh
from jaxds.model.votes import pseudo_counts, tally_votes, vote_params
from jaxds.solve import fixed_point
from jaxds.solve.fixed_point import hold_prior, multiplicative, regularised, solve, steps_to_record
from jaxds.solve.loop import MAX_STEPS, Solution, Statistics

SMOOTHING = 4.0
PAPER_UPDATES = 9  # the authors predict from the tenth E-step, which is `posterior`


def dense_em_step(params: Params, answers: Array, pseudo: Params) -> Params:
    """One step on `answers`, which is X as (task, worker, answer), with pseudo-labels `pseudo`."""
    counts = e_step(params, answers)
    return normalise(Params(counts.confusion + pseudo.confusion, counts.prior + pseudo.prior))


def e_step(params: Params, answers: Array) -> Params:
    """Count the answers and the tasks against each task's posterior."""
    joint = jnp.log(params.prior) + jnp.einsum("nmj,mjk->nk", answers, jnp.log(params.confusion))
    odds = jnp.exp(joint - joint.max(axis=1, keepdims=True))
    beliefs = odds / odds.sum(axis=1, keepdims=True)
    return Params(jnp.einsum("nmj,nk->mjk", answers, beliefs), beliefs.sum(axis=0))


@jit
def em_step(
    params: Params,
    data: Annotations,
    weights: ArrayLike | None = None,
    task_weights: ArrayLike | None = None,
    *,
    smoothing: ArrayLike = SMOOTHING,
    target: Params | None = None,
) -> Params:
    """One E-step and one M-step. The options are those of `fit_em`."""
    beliefs = weigh(posterior(params, data, weights), task_weights, "task")
    answered = xp.bincount(data.task, length=len(data.tasks)) > 0
    counts = Params(tally(data, beliefs, weights), answered.astype(beliefs.dtype) @ beliefs)
    target = target or vote_params(tally_votes(data, weights, task_weights, dtype=beliefs.dtype))
    return normalise(tree_map(xp.add, counts, pseudo_counts(target, smoothing)))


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
    history: bool = False,
    task_prior: ArrayLike | None = None,
) -> Solution:
    """Maximise the likelihood of the answers, starting at `params`.

    Args:
        data: The labels.
        params: The start, such as `spa(moments)` or `from_vote(data)`.
        weights: One a label, in row order. It multiplies the label's log-likelihood.
        task_weights: One a task. 2 is the task seen twice.
        smoothing: Pseudo-labels for each confusion column and for the prior; 4 by default.
        paper: The paper's schedule: ten E-steps with a uniform prior and no smoothing.
        history: Record the residual at each step, and minus the log-likelihood of the answers and
            the pseudo-labels, in the solution's `history`.
        task_prior: (tasks, classes) a prior for each task. The solution's prior is their mean.

    `target`, `prior`, `tol`, `max_steps` and `unroll` are those of `fit_kl`.
    """
    require_kind(data, "Annotations", "answer")
    check_shape(params, *data.shape[1:])
    if task_prior is not None:
        params, data = with_task_prior(params, data, task_prior)
        prior = params.prior
    settings = smoothing, target, prior, tol, max_steps, unroll, paper
    recorded = steps_to_record(history, max_steps)
    return _fit_em(data, tile(data), params, weights, task_weights, *settings, recorded)


@jit(when=is_large, static=("unroll", "paper", "recorded"))
@in_turn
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
    recorded: int,
) -> Solution:
    dtype = float_type(*params, weights, task_weights)
    if target is None:
        target = vote_params(tally_votes(data, weights, task_weights, dtype=dtype))
    params, target = tree_map(lambda x: x.astype(dtype), (params, target))
    statistics = label_statistics(data, tiles, weights, task_weights, dtype)
    return maximise(
        statistics, params, target, smoothing, prior, tol, max_steps, unroll, paper, recorded
    )


def maximise(
    statistics: Statistics,
    params: Params,
    target: Params,
    smoothing: ArrayLike | None,
    prior: ArrayLike | None,
    tol: ArrayLike | None,
    max_steps: ArrayLike,
    unroll: int | None = None,
    paper: bool = False,
    recorded: int = 0,
) -> Solution:
    """`fit_em` with any E-step, such as one that passes over files."""
    if smoothing is None:
        smoothing = 0.0 if paper else SMOOTHING
    statistics = regularised(statistics, pseudo_counts(target, smoothing))
    if paper:
        unroll = PAPER_UPDATES if unroll is None else unroll
        prior = xp.full_like(params.prior, 1 / len(params.prior)) if prior is None else prior
    statistics, params = hold_prior(statistics, params, prior)
    if unroll is not None:
        return fixed_point.unrolled(statistics, params, unroll, tol, None, recorded)
    return solve(statistics, params, multiplicative, tol, max_steps, recorded)
