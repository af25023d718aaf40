"""MultiSPA-KL: fit the pairwise model of Eq. (3) to the tables of all pairs of workers.

Here `xp` is `jax.numpy` and `jit` is `jax.jit`. Only `jaxds.fit` and the command line run the same
code with `xp` as NumPy, which spares a small fit its compilation: see `_numerics/backend.py`.

Eq. (13) asks for confusion matrices A_m and a prior d that give every observed table R̂_ml exactly.
Sampled tables allow no exact solution, so the fit is

    minimise  Σ_{m<l} w_ml · KL(R̂_ml ‖ A_m diag(d) A_lᵀ)

with d and each column of each A_m on the simplex. By Theorem 3 the exact solution is unique, up to
one order of the classes, if two disjoint groups of workers are each sufficiently scattered. For
data that is not, we add pseudo-labels: a Dirichlet prior on each simplex.

`dense_kl_step` is the mathematics of one step. `kl_step` and `fit_kl` take the same step with
`kernels.pairwise`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from jaxds._numerics import backend
from jaxds._numerics.arrays import divide, matmul, safe_log
from jaxds._numerics.backend import Array, ArrayLike, DTypeLike, jit, jnp, tree_map, xp
from jaxds.errors import InputError, require_choice, require_kind
from jaxds.kernels.pairwise import MOST_CLASSES, pair_statistics, rotate
from jaxds.model.params import Params, check_shape, float_type, normalise
from jaxds.model.votes import pseudo_counts, vote_params
from jaxds.moments.cooccurrence import Moments
from jaxds.moments.tables import above_rank_one, frequencies, number_tables, sum_within
from jaxds.solve import SOLVERS, fixed_point
from jaxds.solve.fixed_point import multiplicative
from jaxds.solve.loop import MAX_STEPS, Solution, Solver, Statistics

SMOOTHING = 8.0
PAPER_ROUNDS = 10  # as in the authors' code, where stopping early is the only regulariser
_MANY_CELLS = 2**15  # with fewer, `rotate` costs more than the steps that it saves
WEIGHTINGS = ("label", "count", "pair")


def dense_kl_step(params: Params, pairs: Array, pseudo: Params) -> Params:
    """One multiplicative update: split each count among the classes, add up and normalise.

    `pairs` holds w_ml R̂_ml as (worker, answer, partner, partner's answer). It is symmetric, with
    zeros for a worker with itself. `pseudo` holds the pseudo-labels.
    """
    confusion, prior = params
    model = jnp.einsum("mik,k,ljk->milj", confusion, prior, confusion)  # Eq. (3)
    counts = confusion * prior * jnp.einsum("milj,ljk->mik", pairs / model, confusion)
    tasks = counts.sum(axis=(0, 1)) / 2  # each pair of workers is in `pairs` twice
    return normalise(Params(counts + pseudo.confusion, tasks + pseudo.prior))


@jit(static=("weighting",))
def kl_step(
    params: Params,
    moments: Moments,
    *,
    weighting: str = "label",
    smoothing: ArrayLike = SMOOTHING,
    target: Params | None = None,
) -> Params:
    """One multiplicative update of the KL fit, which never raises `kl_criterion`.

    An entry of zero stays near zero. The options are those of `fit_kl`.
    """
    require_kind(moments, "Moments", "cells")
    check_shape(params, *moments.shape)
    statistics, *_ = _criterion(
        moments, float_type(*params, moments.counts), weighting, smoothing, target
    )
    return normalise(statistics(params)[1])


def kl_criterion(
    moments: Moments,
    *,
    weighting: str = "label",
    smoothing: ArrayLike = SMOOTHING,
    target: Params | None = None,
) -> Callable[[Params], Array]:
    """What `fit_kl` minimises, as a function of the parameters, for `minimise` or `jax.grad`.

    It is Σ w_ml · KL(R̂_ml ‖ A_m diag(d) A_lᵀ) over the pairs, plus `smoothing` times the KL
    divergence from each column of `target`, and from its prior. The options are those of `fit_kl`.
    """
    require_kind(moments, "Moments", "cells")
    dtype = float_type(moments.counts)
    statistics, counts, pseudo = _criterion(moments, dtype, weighting, smoothing, target)
    ceiling = _ceiling(moments, counts, pseudo)

    def criterion(params: Params) -> Array:
        check_shape(params, *moments.shape)
        return ceiling - statistics(params)[0]

    return criterion


def fit_kl(
    moments: Moments,
    params: Params,
    *,
    solver: Any = None,
    weighting: str | None = None,
    smoothing: ArrayLike | None = None,
    target: Params | None = None,
    prior: ArrayLike | None = None,
    tol: ArrayLike | None = None,
    max_steps: ArrayLike = MAX_STEPS,
    unroll: int | None = None,
    paper: bool = False,
    history: bool = False,
) -> Solution:
    """Minimise the KL divergence from the observed pairs to the model's, starting at `params`.

    Args:
        moments: From `cooccurrence`.
        params: The start, usually `spa(moments)`.
        solver: "multiplicative" (the default), "mirror", "optax" (L-BFGS) or an optax optimiser.
        weighting: What counts once: each "label" (the default), each "count" of a pair of labels,
            or each "pair" of workers.
        smoothing: Pseudo-labels for each confusion column and for the prior; 8 by default.
        target: How they are spread; by default as the vote suggests.
        prior: A known class prior, which is then not fitted.
        tol: Stop when a multiplicative update would change no probability by more.
            By default 1e-12 in float64 and 3e-6 in float32.
        max_steps: Stop there, with `converged` false.
        unroll: Take exactly so many rounds, without acceleration, and differentiate through them.
        paper: The paper's criterion (each pair of rank above 1 counts once; no smoothing) and
            its 10 rounds, differentiated by unrolling. A round is one multiplicative update or,
            with "mirror", one of the authors' code: line-searched steps on each worker in turn.
        history: Record `kl_criterion` and the residual at each step, in the solution's `history`.
    """
    require_kind(moments, "Moments", "cells")
    check_shape(params, *moments.shape)
    recorded = fixed_point.steps_to_record(history, max_steps)
    arrays = smoothing, target, prior, tol, max_steps
    return _fit_kl(moments, params, *arrays, solver, weighting, unroll, paper, recorded)


@jit(static=("solver", "weighting", "unroll", "paper", "recorded"))
def _fit_kl(
    moments: Moments,
    params: Params,
    smoothing: ArrayLike | None,
    target: Params | None,
    prior: ArrayLike | None,
    tol: ArrayLike | None,
    max_steps: ArrayLike,
    solver: Any,
    weighting: str | None,
    unroll: int | None,
    paper: bool,
    recorded: int,
) -> Solution:
    dtype = xp.result_type(params.confusion, params.prior, moments.counts)
    if smoothing is None:
        smoothing = 0.0 if paper else SMOOTHING
    weighting = weighting or ("pair" if paper else "label")
    statistics, counts, pseudo = _criterion(moments, dtype, weighting, smoothing, target, paper)
    statistics, params = fixed_point.hold_prior(
        statistics, tree_map(lambda x: x.astype(dtype), params), prior
    )
    rounds = PAPER_ROUNDS if unroll is None else unroll
    if not paper and unroll is None:
        method = _find_solver(solver)
        if method is multiplicative and prior is None and _has_flat_directions(moments):
            finish = partial(rotate, backend.stop_gradient(pseudo))
            method = partial(multiplicative, finish=finish, is_large=True)
        solution = fixed_point.solve(statistics, params, method, tol, max_steps, recorded)
    elif solver in (None, "multiplicative"):
        solution = fixed_point.unrolled(statistics, params, rounds, tol, None, recorded)
    elif solver == "mirror":
        from jaxds.kernels.alternating import alternating_round

        update = alternating_round(moments, counts, pseudo, fit_prior=prior is None)
        start = (
            params if paper else fixed_point.interior(params)
        )  # the authors' start keeps its zeros
        solution = fixed_point.unrolled(statistics, start, rounds, tol, update, recorded)
    else:
        raise InputError(
            "a fixed number of rounds (paper, unroll) needs the solver multiplicative or mirror"
        )
    if solution.history is None:
        return solution
    objective = solution.history.objective + backend.stop_gradient(
        _ceiling(moments, counts, pseudo)
    )
    return solution._replace(history=solution.history._replace(objective=objective))


def _criterion(
    moments: Moments,
    dtype: DTypeLike,
    weighting: str,
    smoothing: ArrayLike,
    target: Params | None,
    screen: bool = False,
) -> tuple[Statistics, Array, Params]:
    """Σ count · log(model) with its expected counts, the cells' counts and the pseudo-labels."""
    target = tree_map(lambda x: x.astype(dtype), target or vote_params(moments.votes))
    pseudo = pseudo_counts(target, smoothing)
    counts = xp.asarray(_weigh_pairs(moments, weighting, screen), dtype)
    return fixed_point.regularised(pair_statistics(moments, counts), pseudo), counts, pseudo


def _ceiling(moments: Moments, counts: Array, pseudo: Params) -> Array:
    """Σ count · log(model) for a model that gave every table exactly. The rest is a divergence."""
    observed = divide(counts, sum_within(counts, number_tables(moments)))
    terms = tree_map(lambda count, x: xp.sum(count * safe_log(x)), pseudo, normalise(pseudo))
    return matmul(counts, safe_log(observed)) + sum(terms)


def _has_flat_directions(moments: Moments) -> bool:
    """Whether `rotate` is worth its cost, which it is on large and well-filled tables."""
    is_large = moments.is_dense and len(moments.counts) > _MANY_CELLS
    return is_large and 1 < moments.shape[1] <= MOST_CLASSES


def _weigh_pairs(moments: Moments, weighting: str, screen: bool) -> Array:
    require_choice("weighting", weighting, WEIGHTINGS)
    counts = moments.balanced if weighting == "label" else moments.counts
    if weighting == "pair" or screen:
        table = number_tables(moments)
        counts = frequencies(moments, table) if weighting == "pair" else counts
        counts = counts * above_rank_one(moments, table) if screen else counts
    return counts


def _find_solver(solver: Any) -> Solver:
    """Solvers are imported on demand, because their libraries are slow to load."""
    if solver in (None, "multiplicative"):
        return multiplicative
    if solver == "mirror":
        from jaxds.solve.mirror import mirror

        return mirror
    if not hasattr(solver, "update"):
        require_choice("solver", solver, SOLVERS)
    from jaxds.solve.optimisers import optimise

    return optimise if solver == "optax" else partial(optimise, optimiser=solver)
