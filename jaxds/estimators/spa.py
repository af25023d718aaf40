"""MultiSPA (Ibrahim, Fu, Kargas and Huang, 2019), for all workers at once.

Beside one response of a partner, a worker's answers are distributed as a mixture of the columns
of its confusion matrix, and as one pure column where that response gives the class away. The
successive projection algorithm finds those corners among the mixtures.
"""

from typing import NamedTuple

from jaxds._numerics.arrays import best_order, divide, put, safe_log, take_rows
from jaxds._numerics.backend import Array, ArrayLike, is_numpy, jit, scan, stop_gradient, xp
from jaxds.estimators.kernels.columns import CellColumns, TableColumns
from jaxds.model.params import Params, normalise
from jaxds.model.votes import pseudo_counts, vote_params
from jaxds.moments.cooccurrence import Moments, worth_compiling
from jaxds.moments.tables import full_rank, number_blocks, sum_within

SMOOTHING = 16.0
PAPER_PARTNERS = 8  # the authors' code skips a worker with fewer tables of full rank
PAPER_FLOOR = 1e-6
# Columns of equal length are common in counts. The more telling response wins, not the earlier.
_TIE_BREAK = 1e-9


class Corners(NamedTuple):
    """The columns that were picked, in no order yet. A pick is empty where none was left."""

    counts: Array  # (workers, answer, pick)
    anchor: Array  # (workers, pick) the partner's response


@jit(when=worth_compiling, static=("paper",))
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
    fit = xp.einsum("mip,mik->mpk", corners.counts, safe_log(target.confusion))
    score += fit * divide(xp.asarray(smoothing, size.dtype), size * (size + smoothing))[..., None]
    pseudo = pseudo_counts(target, smoothing)
    confusion = _reorder(corners.counts, score) + pseudo.confusion
    confusion /= confusion.sum(axis=1, keepdims=True)
    return Params(confusion, _fit_prior(confusion, moments.votes, smoothing))


@jit
def paper_spa(moments: Moments) -> tuple[Params, Array]:
    """MultiSPA by the authors' rule, and which workers have the partners that it asks for."""
    workers, classes = moments.shape
    fallback = vote_params(moments.votes)
    uniform = xp.full_like(fallback.prior, 1 / classes)
    if not len(moments.counts):
        return Params(fallback.confusion, uniform), xp.zeros(workers, bool)
    block = number_blocks(moments)
    kept = full_rank(moments, block)
    part = kept / sum_within(xp.ones_like(moments.counts), block)
    partners = sum(xp.bincount(end // classes, part, length=workers) for end in moments.cells[:2])
    usable = xp.round(partners) >= PAPER_PARTNERS
    counts = find_corners(moments, moments.counts * kept, 0.0).counts
    columns = divide(counts, counts.sum(axis=1, keepdims=True))
    score = columns.mT + _TIE_BREAK * columns.mT @ fallback.confusion
    confusion = xp.maximum(_reorder(columns, score), PAPER_FLOOR)
    confusion = xp.where(usable[:, None, None], confusion, fallback.confusion)
    return normalise(Params(confusion, uniform)), usable


def find_corners(moments: Moments, counts: Array, smoothing: ArrayLike) -> Corners:
    """Pick K columns for each worker. Derivatives pass through their counts, not the choice."""
    if is_numpy() and moments.is_dense:
        table = TableColumns(moments, counts)
        return Corners(table.picked(anchor := _project(moments, table, smoothing)[1]), anchor)
    moments, still, smoothing = stop_gradient((moments, counts, smoothing))
    columns = CellColumns(moments, still)
    pick, anchor = _project(moments, columns, smoothing)
    return Corners(columns.picked(pick, counts), anchor)


def _project(
    moments: Moments, columns: CellColumns | TableColumns, smoothing: ArrayLike
) -> tuple[Array, Array]:
    """K times, take each worker's longest column and project it out of the others.

    A column is its counts plus `smoothing` labels spread as the worker's answers in general,
    scaled to sum to 1. Columns are never formed: their lengths follow from sums over cells.
    The result is each column's turn, or K if it had none, and each worker's anchors.
    """
    workers, classes = moments.shape
    owner, anchor, dtype = columns.owner, columns.anchor, moments.counts.dtype
    usual = moments.votes.confusion.sum(axis=2)
    pseudo = divide(xp.asarray(smoothing, dtype) * usual, usual.sum(axis=1, keepdims=True))
    telling = take_rows(_TIE_BREAK * xp.sum(_meanings(moments) ** 2, axis=1), anchor)
    # Squared lengths below this are what rounding leaves of a column already projected out.
    negligible = 64 * xp.finfo(dtype).eps

    scale = columns.dots(xp.ones_like(usual))  # first the columns' sums
    scale = divide((scale > 0).astype(dtype), scale + smoothing)

    def dots(vectors: Array) -> Array:
        """The product of each unscaled column with its worker's vector."""
        return columns.dots(vectors) + take_rows(xp.sum(vectors * pseudo, axis=1), owner)

    def pick_next(state: tuple[Array, ...], turn: Array) -> tuple[Array, ...]:
        length, pick, basis, winners = state
        # A worker of lower rank, such as a spammer, goes on with columns that add no direction.
        free = (scale > 0) & (pick == classes)
        winner = columns.best((length * (length > negligible) + telling) * free)
        corner = pseudo + columns.beside(winner)
        corner = divide(corner, corner.sum(axis=1, keepdims=True))
        corner -= xp.einsum("mpi,mp->mi", basis, xp.einsum("mpi,mi->mp", basis, corner))
        squared = xp.sum(corner**2, axis=1, keepdims=True)
        unit = divide(corner, xp.sqrt(squared) * (squared > negligible))
        pick = xp.where(anchor == take_rows(winner, owner), turn, pick)
        length -= (dots(unit) * scale) ** 2
        return length, pick, put(basis, (slice(None), turn), unit), put(winners, turn, winner)

    length = (columns.squares() + columns.dots(pseudo) + dots(pseudo)) * scale**2
    unpicked, basis = (
        xp.full(scale.shape, classes, xp.int32),
        xp.zeros_like(moments.votes.confusion),
    )
    state: tuple[Array, ...] = length, unpicked, basis, xp.zeros((classes, workers), xp.int32)
    _, pick, _, winners = scan(pick_next, state, xp.arange(classes, dtype=xp.int32))
    return pick, winners.T


def _meanings(moments: Moments) -> Array:
    """What the vote says the class is, given each response: (responses, truth)."""
    target = vote_params(moments.votes)
    joint = (target.confusion * target.prior).reshape(-1, len(target.prior))
    return joint / joint.sum(axis=1, keepdims=True)


def _reorder(columns: Array, score: Array) -> Array:
    """Give each worker's picks to the classes so that `score[worker, pick, class]` is largest."""
    return xp.take_along_axis(columns, best_order(score)[:, None, :], axis=2)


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
