"""MultiSPA (Ibrahim, Fu, Kargas and Huang, 2019), for all workers at once.

Beside one response of a partner, a worker's answers are distributed as a mixture of the columns
of its confusion matrix, and as one pure column where that response gives the class away. The
successive projection algorithm finds those corners among the mixtures.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.ops import segment_max, segment_sum
from jax.typing import ArrayLike

from jaxds.arrays import best_order, divide, safe_log, take_rows
from jaxds.blocks import full_rank, number_blocks, sum_within
from jaxds.model import Params, normalise
from jaxds.moments import Moments
from jaxds.votes import pseudo_counts, vote_params

SMOOTHING = 16.0
PAPER_PARTNERS = 8  # the authors' code skips a worker with fewer tables of full rank
PAPER_FLOOR = 1e-6
# Columns of equal length are common in counts. The more telling response wins, not the earlier.
_TIE_BREAK = 1e-9


class Side(NamedTuple):
    """The cells as one of their two workers sees them."""

    response: Array  # (cells,) the worker's own
    partner: Array  # (cells,) the partner's response
    column: Array  # (cells,) the same for the same worker and partner's response


class Corners(NamedTuple):
    """The columns that were picked, in no order yet. A pick is empty where none was left."""

    counts: Array  # (workers, answer, pick)
    anchor: Array  # (workers, pick) the partner's response


@jax.jit(static_argnames="paper")
def spa(moments: Moments, *, smoothing: ArrayLike = SMOOTHING, paper: bool = False) -> Params:
    """Estimate every confusion matrix and the prior, with no iteration and no start.

    Args:
        moments: From `cooccurrence`.
        smoothing: Pseudo-labels added to each column. They keep a column of one or two labels
            from passing for a corner, and give a worker with little overlap the vote's matrix.
        paper: The authors' rule: no smoothing, tables of full rank only, the order of largest
            trace and a uniform prior. Workers whom it skips get the vote's matrix.
    """
    if paper:
        return paper_spa(moments)[0]
    target = vote_params(moments.votes)
    if not len(moments.counts):
        return target
    corners = find_corners(moments, moments.counts, smoothing)
    # A corner is the class that its anchor stands for, and should resemble the vote's column.
    size = corners.counts.sum(axis=1)
    score = safe_log(_meanings(moments))[corners.anchor] * (size > 0)[..., None]
    fit = jnp.einsum("mip,mik->mpk", corners.counts, safe_log(target.confusion))
    score += fit * divide(jnp.asarray(smoothing, size.dtype), size * (size + smoothing))[..., None]
    pseudo = pseudo_counts(target, smoothing)
    confusion = _reorder(corners.counts, score) + pseudo.confusion
    confusion /= confusion.sum(axis=1, keepdims=True)
    return Params(confusion, _fit_prior(confusion, moments.votes, smoothing))


@jax.jit
def paper_spa(moments: Moments) -> tuple[Params, Array]:
    """MultiSPA by the authors' rule, and which workers have the partners that it asks for."""
    workers, classes = moments.shape
    fallback = vote_params(moments.votes)
    uniform = jnp.full_like(fallback.prior, 1 / classes)
    if not len(moments.counts):
        return Params(fallback.confusion, uniform), jnp.zeros(workers, bool)
    block = number_blocks(moments)
    kept = full_rank(moments, block)
    part = kept / sum_within(jnp.ones_like(moments.counts), block)
    partners = sum(segment_sum(part, s.response // classes, workers) for s in _sides(moments))
    usable = jnp.round(partners) >= PAPER_PARTNERS
    counts = find_corners(moments, moments.counts * kept, 0.0).counts
    columns = divide(counts, counts.sum(axis=1, keepdims=True))
    score = columns.mT + _TIE_BREAK * columns.mT @ fallback.confusion
    confusion = jnp.maximum(_reorder(columns, score), PAPER_FLOOR)
    confusion = jnp.where(usable[:, None, None], confusion, fallback.confusion)
    return normalise(Params(confusion, uniform)), usable


def find_corners(moments: Moments, counts: Array, smoothing: ArrayLike) -> Corners:
    """Pick K columns for each worker. Derivatives pass through their counts, not the choice."""
    workers, classes = moments.shape
    sides = _sides(moments)
    chosen, anchor = _project(*jax.lax.stop_gradient((moments, counts, smoothing)))
    # The pick of each cell, or K where its column was not picked, which the sum drops.
    picked = jnp.zeros((workers * classes, classes), counts.dtype)
    for side, pick in zip(sides, chosen, strict=True):
        picked = picked.at[side.response, pick[side.column]].add(counts, mode="drop")
    return Corners(picked.reshape(workers, classes, classes), anchor)


def _project(moments: Moments, counts: Array, smoothing: ArrayLike) -> tuple[list[Array], Array]:
    """K times, take each worker's longest column and project it out of the others.

    A column is its counts plus `smoothing` labels spread as the worker's answers in general,
    scaled to sum to 1. Columns are never formed: their lengths follow from sums over cells.
    """
    workers, classes = moments.shape
    sides, room = _sides(moments), len(counts)
    usual = moments.votes.confusion.sum(axis=2)
    pseudo = divide(jnp.asarray(smoothing, counts.dtype) * usual, usual.sum(axis=1, keepdims=True))
    telling = _TIE_BREAK * jnp.sum(_meanings(moments) ** 2, axis=1)

    def per_column(side: Side, values: Array) -> Array:
        return segment_sum(values, side.column, room)

    def of_column(side: Side, values: Array) -> Array:
        return jnp.zeros(room, values.dtype).at[side.column].set(values)

    owners = [of_column(side, side.response // classes) for side in sides]
    anchors = [of_column(side, side.partner) for side in sides]
    sizes = [per_column(side, counts) for side in sides]
    scales = [divide(size > 0, size + smoothing).astype(counts.dtype) for size in sizes]

    def dots(vectors: Array, extra: Array | float = 0.0) -> list[Array]:
        """The product of each unscaled column with its worker's vector."""
        shared = jnp.sum(vectors * pseudo, axis=1)
        return [
            per_column(side, counts * (take_rows(vectors.ravel(), side.response) + extra))
            + take_rows(shared, owner)
            for side, owner in zip(sides, owners, strict=True)
        ]

    def pick_next(state: tuple, step: Array) -> tuple[tuple, Array]:
        lengths, chosen, basis = state
        # A worker of lower rank, such as a spammer, goes on with columns that add no direction.
        scores = [
            ((size > 0) & (pick == classes)) * (length * (length > negligible) + telling[anchor])
            for length, anchor, size, pick in zip(lengths, anchors, sizes, chosen, strict=True)
        ]
        best = jnp.maximum(*map(lambda s, o: segment_max(s, o, workers), scores, owners))
        # A worker meets each anchor in one column only, so the anchor names the column.
        winners = [
            segment_max(jnp.where((score == best[owner]) & (score > 0), anchor, -1), owner, workers)
            for score, owner, anchor in zip(scores, owners, anchors, strict=True)
        ]
        winner = jnp.maximum(jnp.maximum(*winners), -1)
        column = pseudo.ravel()
        for side in sides:
            taken = side.partner == winner[side.response // classes]
            column = column.at[side.response].add(counts * taken)
        column = column.reshape(workers, classes) * (winner >= 0)[:, None]
        column = divide(column, column.sum(axis=1, keepdims=True))
        column -= jnp.einsum("mpi,mp->mi", basis, jnp.einsum("mpi,mi->mp", basis, column))
        squared = jnp.sum(column**2, axis=1, keepdims=True)
        unit = divide(column, jnp.sqrt(squared) * (squared > negligible))
        lengths = [a - (b * c) ** 2 for a, b, c in zip(lengths, dots(unit), scales, strict=True)]
        chosen = [
            jnp.where(anchor == winner[owner], step, pick)
            for anchor, owner, pick in zip(anchors, owners, chosen, strict=True)
        ]
        return (lengths, chosen, basis.at[:, step].set(unit)), winner

    # Squared lengths below this are what rounding leaves of a column already projected out.
    negligible = 64 * jnp.finfo(counts.dtype).eps
    own = jnp.sum(pseudo**2, axis=1)
    lengths = [
        (dot - take_rows(own, owner)) * scale**2
        for dot, owner, scale in zip(dots(2 * pseudo, counts), owners, scales, strict=True)
    ]
    unpicked = [jnp.full(room, classes, jnp.int32)] * 2
    state = lengths, unpicked, jnp.zeros((workers, classes, classes), counts.dtype)
    (_, chosen, _), winners = jax.lax.scan(pick_next, state, jnp.arange(classes, dtype=jnp.int32))
    return chosen, winners.T


def _sides(moments: Moments) -> tuple[Side, Side]:
    first, second, first_column, second_column = moments.cells
    return Side(first, second, first_column), Side(second, first, second_column)


def _meanings(moments: Moments) -> Array:
    """What the vote says the class is, given each response: (responses, truth)."""
    target = vote_params(moments.votes)
    joint = (target.confusion * target.prior).reshape(-1, len(target.prior))
    return joint / joint.sum(axis=1, keepdims=True)


def _reorder(columns: Array, score: Array) -> Array:
    """Give each worker's picks to the classes so that `score[worker, pick, class]` is largest."""
    return jnp.take_along_axis(columns, best_order(score)[:, None, :], axis=2)


def _fit_prior(confusion: Array, votes: Params, smoothing: ArrayLike) -> Array:
    """Least squares on each worker's answer frequencies, which are its matrix times the prior."""
    answers = votes.confusion.sum(axis=2)
    gram = jnp.einsum("m,mik,mil->kl", answers.sum(axis=1), confusion, confusion)
    fitted = jnp.einsum("mik,mi->k", confusion, answers)
    # The ridge settles what the matrices cannot tell apart in favour of the vote's shares.
    shares = vote_params(votes).prior
    ridge = smoothing + 16 * jnp.finfo(gram.dtype).eps * (1 + jnp.trace(gram))
    prior = jnp.linalg.solve(
        gram + ridge * jnp.eye(len(gram), dtype=gram.dtype), fitted + ridge * shares
    )
    prior = jnp.maximum(prior, PAPER_FLOOR * shares)
    return prior / prior.sum()
