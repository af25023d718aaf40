"""MultiSPA, Algorithm 1 of the paper: each worker's confusion matrix from its pairwise tables.

Here `xp` is `jax.numpy` and `jit` is `jax.jit`. Only `jaxds.fit` and the command line run the same
code with `xp` as NumPy, which spares a small fit its compilation: see `_numerics/backend.py`.

Put worker m's tables R_ml = A_m diag(d) A_lᵀ (Eq. 3) side by side, and scale each column to sum to
1. The result is Z̄_m = A_m H̄_mᵀ, in which every column is a convex mixture of the columns of A_m.

Suppose that for each class some partner has an answer that it gives only when that class is true.
That is separability, Eqs. (6) and (9), and we call the answer an anchor. Then the columns of A_m
are themselves among those of Z̄_m, and the successive projection algorithm (SPA) finds them:

    q_k = argmax_q ‖P_k Z̄_m[:, q]‖²,  k = 1, …, K                                    Eq. (10)

where P_k projects out the columns picked before. Theorem 1 bounds the error when the anchors are
only approximate (Eq. 11), and by Theorem 2 more workers make good anchors more likely.

`successive_projection` is that for one worker. `spa` does the same for all workers at once, on
sparse counts, with `kernels.projection`. SPA leaves the order of each worker's columns open. By
default the vote settles it, and with the paper's settings the tables do: see `alignment`.
"""

from jaxds._numerics.arrays import best_order, divide, safe_log
from jaxds._numerics.backend import Array, ArrayLike, checkpoint, jit, jnp, xp
from jaxds.errors import InputError, require_kind
from jaxds.estimators import alignment
from jaxds.kernels.projection import TIE_BREAK, class_given_response, find_corners
from jaxds.model.params import Params, normalise
from jaxds.model.votes import pseudo_counts, vote_params
from jaxds.moments.cooccurrence import Moments
from jaxds.moments.tables import full_rank, number_tables, sum_within

SMOOTHING = 16.0
PAPER_PARTNERS = 8  # the authors' code skips a worker with fewer tables of full rank
PAPER_FLOOR = 1e-6


def successive_projection(tables: Array) -> Array:
    """A_m, with its columns in no particular order, from worker m's tables side by side."""
    mixtures = tables / tables.sum(axis=0)  # Z̄_m, of (answer, partners' responses)
    residual, picked = mixtures, []
    for _ in range(len(tables)):
        longest = jnp.argmax(jnp.sum(residual**2, axis=0))  # Eq. (10)
        direction = residual[:, longest] / jnp.linalg.norm(residual[:, longest])
        residual = residual - jnp.outer(direction, direction @ residual)
        picked.append(mixtures[:, longest])
    return jnp.stack(picked, axis=1)


def spa(
    moments: Moments, *, smoothing: ArrayLike = SMOOTHING, paper: bool = False, align: bool = True
) -> Params:
    """Estimate every confusion matrix and the prior, with no iteration and no start.

    Args:
        moments: From `cooccurrence`.
        smoothing: Pseudo-labels added to each column. They keep a column of one or two labels
            from passing for a corner, and give a worker with little overlap the vote's matrix.
        paper: No smoothing, a uniform prior, and one order of the classes from the pairs alone.
            As in the authors' code, only tables of full rank count, and workers with fewer than
            8 of them get the vote's matrix, unless those gave most of the answers.
        align: With `paper`, false orders each worker's columns on their own, as the authors' code
            does: class k gets the column with the largest entry for answer k. That takes every
            worker to beat chance, and can give two classes the same column.
    """
    require_kind(moments, "Moments", "cells")
    if paper:
        return paper_spa(moments, align=align)[0]
    if not align:
        raise InputError("--no-align (align=False) needs --paper (paper=True)")
    return _smoothed_spa(moments, smoothing)


@jit
@checkpoint  # as a start it has no derivative, and then nothing is compiled for one
def _smoothed_spa(moments: Moments, smoothing: ArrayLike) -> Params:
    target = vote_params(moments.votes)
    if not len(moments.counts):
        return target
    corners = find_corners(moments, moments.counts, smoothing)
    # A corner is the class that its anchor stands for, and should resemble the vote's column.
    size = corners.counts.sum(axis=1)
    score = safe_log(class_given_response(moments))[corners.anchor] * (size > 0)[..., None]
    fit = xp.einsum("mip,mik->mpk", corners.counts, safe_log(target.confusion))
    score += fit * divide(xp.asarray(smoothing, size.dtype), size * (size + smoothing))[..., None]
    pseudo = pseudo_counts(target, smoothing)
    confusion = _reorder(corners.counts, best_order(score)) + pseudo.confusion
    confusion /= confusion.sum(axis=1, keepdims=True)
    return Params(confusion, _fit_prior(confusion, moments.votes, smoothing))


def authors_start(moments: Moments, votes: Params) -> Params:
    """Where the authors' code starts its KL fit. `votes` counts the answers against vote shares.

    A worker whom SPA skips gets those counts, with no smoothing. Where a class got no vote on any
    of the worker's tasks, their code divides 0 by 0. We take a uniform column there.
    """
    params, usable, _ = paper_spa(moments, align=False)
    total = votes.confusion.sum(axis=1, keepdims=True)
    voted = xp.where(total > 0, divide(votes.confusion, total), 1 / len(params.prior))
    return params._replace(confusion=xp.where(usable[:, None, None], params.confusion, voted))


@jit(static=("align",))
def paper_spa(moments: Moments, *, align: bool = True) -> tuple[Params, Array, Array]:
    """MultiSPA by the authors' rule, the workers whom it used, and whether the rule was applied.

    The rule is in their code and not in the paper. Where the workers whom it keeps gave less than
    half of the answers, Eq. (10) runs as it is written, on all tables.
    """
    workers, classes = moments.shape
    fallback = vote_params(moments.votes)
    uniform = xp.full_like(fallback.prior, 1 / classes)
    if not len(moments.counts):
        return Params(fallback.confusion, uniform), xp.zeros(workers, bool), xp.asarray(False)
    ends, table = [end // classes for end in moments.cells[:2]], number_tables(moments)

    def by_worker(values: Array) -> Array:
        return xp.bincount(xp.concatenate(ends), xp.tile(values, 2), length=workers)

    kept, answers = full_rank(moments, table), moments.votes.confusion.sum(axis=(1, 2))
    partners = by_worker(kept / sum_within(xp.ones_like(moments.counts), table))
    usable = xp.round(partners) >= PAPER_PARTNERS
    ruled = 2 * xp.sum(answers * usable) >= answers.sum()
    kept = xp.where(ruled, kept, True)
    usable = xp.where(ruled, usable, by_worker(moments.counts) > 0)

    counts = find_corners(moments, moments.counts * kept, 0.0).counts
    columns = divide(counts, counts.sum(axis=1, keepdims=True))
    if align:
        among = moments._replace(counts=moments.counts * usable[ends[0]] * usable[ends[1]])
        trace = columns.mT + TIE_BREAK * columns.mT @ fallback.confusion
        order = alignment.align(among, columns, trace)
    else:
        order = columns.argmax(axis=2)
    confusion = xp.maximum(_reorder(columns, order), PAPER_FLOOR)
    confusion = xp.where(usable[:, None, None], confusion, fallback.confusion)
    return normalise(Params(confusion, uniform)), usable, ruled


def _reorder(columns: Array, order: Array) -> Array:
    """Each worker's columns by class, where `order[worker, class]` is a pick."""
    return xp.take_along_axis(columns, order[:, None, :], axis=2)


def _fit_prior(confusion: Array, votes: Params, smoothing: ArrayLike) -> Array:
    """Least squares on each worker's answer frequencies, which are its matrix times the prior."""
    answers = votes.confusion.sum(axis=2)
    gram = xp.einsum("m,mik,mil->kl", answers.sum(axis=1), confusion, confusion)
    fitted = xp.einsum("mik,mi->k", confusion, answers)
    # The ridge settles what the matrices cannot tell apart in favour of the vote's shares.
    shares = vote_params(votes).prior
    ridge = smoothing + 16 * xp.finfo(gram.dtype).eps * (1 + xp.trace(gram))
    prior = xp.linalg.solve(
        gram + ridge * xp.eye(len(gram), dtype=gram.dtype), fitted + ridge * shares
    )
    prior = xp.maximum(prior, PAPER_FLOOR * shares)
    return prior / prior.sum()
