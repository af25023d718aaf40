"""MultiSPA-KL: fit A_m diag(d) A_lᵀ to every pair's table, with each column on the simplex."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from jaxds._numerics.arrays import add_rows, fold, matmul, put, row_sums, smallest, take_rows
from jaxds._numerics.backend import Array, ArrayLike, jit, scan, stop_gradient, tree_map, xp
from jaxds.errors import InputError
from jaxds.estimators.kernels.rotation import MOST_CLASSES, rotate
from jaxds.model.params import Params, check_shape
from jaxds.model.votes import pseudo_counts, vote_params
from jaxds.moments.cooccurrence import Moments, worth_compiling
from jaxds.moments.tables import above_rank_one, frequencies, number_blocks
from jaxds.solve import SOLVERS
from jaxds.solve.anderson import multiplicative
from jaxds.solve.fixed_point import MAX_STEPS, Solution, hold_prior, regularised, solve, unrolled
from jaxds.solve.loop import Solver, Statistics

SMOOTHING = 8.0
PAPER_ROUNDS = 10  # as in the authors' code, where stopping early is the only regulariser
WEIGHTINGS = ("label", "count", "pair")
_TILE = 256  # responses a side, so that a tile of the dense table stays in cache


@jit(when=worth_compiling, static=("solver", "weighting", "paper", "unroll"))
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
            with "mirror", three line-searched steps on each worker in turn.
    """
    check_shape(params, *moments.shape)
    dtype = xp.result_type(params.confusion, params.prior, moments.counts)
    params, target = tree_map(
        lambda x: x.astype(dtype), (params, target or vote_params(moments.votes))
    )
    if smoothing is None:
        smoothing = 0.0 if paper else SMOOTHING
    pseudo = pseudo_counts(target, smoothing)
    counts = _weigh_pairs(moments, weighting or ("pair" if paper else "label"), paper)
    counts = xp.asarray(counts, dtype)
    statistics = regularised(pair_statistics(moments, counts), pseudo)
    statistics, params = hold_prior(statistics, params, prior)
    if not paper and unroll is None:
        found = _find_solver(solver)
        if found is multiplicative and prior is None and _has_flat_directions(moments):
            found = partial(multiplicative, finish=partial(rotate, stop_gradient(pseudo)))
        return solve(statistics, params, found, tol, max_steps)
    rounds = PAPER_ROUNDS if unroll is None else unroll
    if solver in (None, "multiplicative"):
        return unrolled(statistics, params, rounds, tol)
    if solver == "mirror":
        from jaxds.estimators.alternating import alternating_round

        update = alternating_round(moments, counts, pseudo, statistics)
        return unrolled(statistics, params, rounds, tol, update)
    raise InputError(
        "a fixed number of rounds (paper, unroll) needs the solver multiplicative or mirror"
    )


def pair_statistics(moments: Moments, counts: Array) -> Statistics:
    """Σ count · log(model) over the cells, and each count split among the classes."""
    workers, classes = moments.shape
    size = workers * classes
    first, second = moments.cells.first, moments.cells.second
    floor = smallest(counts)

    def sparse(rows: Array, prior: Array) -> tuple[Array, Array]:
        weighted = rows * prior

        def add(sums: tuple[Array, Array], a: Array, b: Array, count: Array) -> tuple[Array, Array]:
            value, mass = sums
            joint = take_rows(weighted, a) * take_rows(rows, b)
            model = row_sums(joint) + floor
            split = joint * (count / model)[:, None]
            return value + count @ xp.log(model), add_rows(add_rows(mass, a, split), b, split)

        zeros = xp.zeros((), rows.dtype), xp.zeros_like(rows)
        return fold(add, zeros, (first, second, counts), classes)

    kernel = _dense_kernel(moments, counts) if moments.is_dense else sparse

    def statistics(params: Params) -> tuple[Array, Params]:
        value, mass = kernel(params.confusion.reshape(size, classes), params.prior)
        # Both workers of a cell got its count, and the prior is due it once.
        return value, Params(mass.reshape(params.confusion.shape), mass.sum(axis=0) / 2)

    return statistics


def _dense_kernel(moments: Moments, counts: Array) -> Callable[[Array, Array], tuple[Array, Array]]:
    """The same sums by matrix products, over the square tiles of the table's upper triangle."""
    workers, classes = moments.shape
    size, floor = workers * classes, smallest(counts)
    bands = -(-size // _TILE)
    side, (upper, lower) = -(-size // bands), np.triu_indices(bands)
    number = np.zeros((bands, bands), np.int32)
    number[upper, lower] = np.arange(len(upper))
    first, second = moments.cells.first, moments.cells.second
    place = xp.asarray(number)[first // side, second // side], first % side, second % side
    tiles = put(xp.zeros((len(upper), side, side), counts.dtype), place, counts)

    def kernel(rows: Array, prior: Array) -> tuple[Array, Array]:
        padded = xp.pad(rows, ((0, bands * side - size), (0, 0))).reshape(bands, side, classes)

        def add(sums: tuple[Array, Array], tile: tuple[Array, ...]) -> tuple[Array, Array]:
            (value, pull), (a, b, table) = sums, tile
            model = matmul(padded[a] * prior, padded[b].T) + floor
            ratio = table / model
            pull = put(pull, a, pull[a] + matmul(ratio, padded[b]))
            pull = put(pull, b, pull[b] + matmul(ratio.T, padded[a]))
            return value + xp.einsum("ij,ij->", table, xp.log(model)), pull

        zeros = xp.zeros((), rows.dtype), xp.zeros_like(padded)
        value, pull = scan(add, zeros, (upper, lower, tiles))
        return value, rows * prior * pull.reshape(-1, classes)[:size]

    return kernel


def _has_flat_directions(moments: Moments) -> bool:
    """Whether `rotate` repays its cost: few cells mean few labels, or steps that cost nothing."""
    return (
        moments.is_dense
        and 1 < moments.shape[1] <= MOST_CLASSES
        and len(moments.counts) > _TILE**2 // 8
    )


def _weigh_pairs(moments: Moments, weighting: str, screen: bool) -> Array:
    if weighting not in WEIGHTINGS:
        raise InputError(f"unknown weighting {weighting!r}: choose {', '.join(WEIGHTINGS)}")
    counts = moments.balanced if weighting == "label" else moments.counts
    if weighting == "pair" or screen:
        block = number_blocks(moments)
        counts = frequencies(moments, block) if weighting == "pair" else counts
        counts = counts * above_rank_one(moments, block) if screen else counts
    return counts


def _find_solver(solver: Any) -> Solver:
    """Solvers are imported on demand, because their libraries are slow to load."""
    if solver in (None, "multiplicative"):
        return multiplicative
    if solver == "mirror":
        from jaxds.solve.mirror import mirror

        return mirror
    if solver == "optax" or hasattr(solver, "update"):
        from jaxds.solve.softmax import softmax

        return softmax if solver == "optax" else partial(softmax, optimiser=solver)
    raise InputError(f"unknown solver {solver!r}: choose {', '.join(SOLVERS)}")
