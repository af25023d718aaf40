"""TensorADMM (Traganitis, Pagès-Zamora and Giannakis, 2018): least squares on three orders.

μ, R and T are the answer frequencies of each worker, pair and triple that shares a task. Minimise

    ½ Σ_m ‖μ_m − A_m d‖² + ½ Σ_{m<l} ‖R_ml − A_m D A_lᵀ‖²
        + ½ Σ_{m<l<r} ‖T_mlr − Σ_k d_k A_m[:, k] ⊗ A_l[:, k] ⊗ A_r[:, k]‖².

In one block X, an A_m or d, this is ½ tr(X G Xᵀ) − tr(X Bᵀ) plus a constant, on simplices. A sweep
takes a few ADMM steps on each block in turn. The code calls G `gram` and B `linear`.

The moments are the joint answers of each team of one, two or three workers:

    T_mlr[i, j, h] = the share of the tasks common to m, l and r on which they answer i, j and h

Pairs and single workers are stored as triples too, filled up with a dummy worker. It is numbered
after the real ones, and gives answer 0 to every task.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from optax.projections import projection_simplex
from scipy import sparse

from jaxds._numerics.arrays import add_rows, take_rows
from jaxds._numerics.backend import holds_tracer
from jaxds.baselines.common import USE_EM, floored, largest_trace
from jaxds.data import Annotations
from jaxds.errors import TooLargeError, require_memory
from jaxds.estimators.calibration import Estimate
from jaxds.model.likelihood import response_matrix
from jaxds.model.params import Params, normalise
from jaxds.model.votes import from_vote
from jaxds.parts.matrices import as_crowd

CHUNK = 256  # entries read at a time; each worker's last chunk is partly padding
_BYTES_A_CELL = 128  # includes the team, the copies on the device and temporary arrays
_MAX_PRODUCTS = 10**10  # counting these takes about a minute

# These six are the values of the authors' code.
PAPER_SWEEPS, PAPER_TOL = 100, 1e-12
_ADMM_STEPS, _ADMM_TOL = 10, 1e-8
_PROXIMAL_FLOOR, _PROXIMAL = 1e-7, 1e-2
SWEEPS, TOL = 300, 1e-6  # the labels stop changing well before the loss meets this tolerance
RANDOM_STARTS = 3  # the authors take one, but on Dog one in ten stalls at twice the error


class Listing(NamedTuple):
    """Entries sorted by worker and then by partners. A triple is listed for each of its workers."""

    columns: tuple[Any, ...]  # padded by at least one chunk
    bounds: Any  # (workers, 3) its first entry, its first with only later partners, and its end


class Triples(NamedTuple):
    cells: Listing  # the worker's answer, the two partners' responses, and their frequency
    teams: Listing  # the two partners
    norm: Any  # the sum of all squared frequencies


def count_triples(data: Annotations) -> Triples:
    """Each team's answers as frequencies among the tasks that all of them answered."""
    tasks, workers, classes = data.shape
    depth = np.bincount(np.asarray(data.task)) + 1.0
    if (products := np.sum(depth**3)) > _MAX_PRODUCTS:
        raise TooLargeError(
            f"TensorADMM would count about {products / 6:,.0f} triples of labels, as tasks have "
            f"up to {depth.max() - 1:,.0f} labels each. {USE_EM}"
        )
    _check_size(data.shape, products)
    by_task = sparse.hstack([response_matrix(data, data.share), np.ones((tasks, 1))], format="csr")
    by_task.eliminate_zeros()
    by_response = by_task.T.tocsr()

    cells, teams, norm = [], [], 0.0
    for worker in range(workers):
        answer, second, third, count = _count_worker(by_task, by_response, worker, classes)
        keys = (second // classes).astype(np.int64) * (workers + 1) + third // classes
        keys, team = np.unique(keys, return_inverse=True)
        frequency, order = count / np.bincount(team, count)[team], np.argsort(team)
        cells.append([column[order] for column in (answer, second, third, frequency)])
        teams.append([column.astype(np.int32) for column in divmod(keys, workers + 1)])
        norm += np.square(frequency[second // classes > worker]).sum()
    return Triples(
        _join(cells, [columns[1] // classes for columns in cells]),
        _join(teams, [columns[0] for columns in teams]),
        norm,
    )


def _count_worker(
    by_task: sparse.csr_array, by_response: sparse.csr_array, worker: int, classes: int
) -> tuple[np.ndarray, ...]:
    """Count each combination of the worker's answer and two others' responses to the same task."""
    labels = by_response[worker * classes : (worker + 1) * classes].tocoo()
    others = by_task[labels.col]  # a row for each label of the worker
    # Numbering only the responses that occur keeps the product small in a large crowd.
    seen, column = np.unique(others.indices, return_inverse=True)
    row, width = np.repeat(np.arange(labels.nnz), np.diff(others.indptr)), len(seen)
    left = (others.data * labels.data[row], (labels.row[row] * width + column, row))
    right = sparse.csr_array((others.data, column, others.indptr), (labels.nnz, width))
    product = (sparse.csr_array(left, (classes * width, labels.nnz)) @ right).tocoo()
    answer, second = divmod(product.row, max(width, 1))
    second, third = seen[second], seen[product.col]
    a, b, dummy = second // classes, third // classes, by_task.shape[1] // classes
    kept = ((a < b) | (a == dummy) & (b == dummy)) & (a != worker) & (b != worker)
    indices = (x[kept].astype(np.int32) for x in (answer, second, third))
    return *indices, product.data[kept]


def _join(parts: list[list[np.ndarray]], partners: list[np.ndarray]) -> Listing:
    sizes = np.array([len(partner) for partner in partners])
    earlier = [np.count_nonzero(partner < worker) for worker, partner in enumerate(partners)]
    starts = np.cumsum(sizes) - sizes
    # Rounded up to a power of two, so that data of about one size share a compilation.
    padding = (1 << int(sizes.sum() + CHUNK).bit_length()) - sizes.sum()
    columns = (np.pad(np.concatenate(column), (0, padding)) for column in zip(*parts, strict=True))
    return Listing(tuple(columns), np.stack([starts, starts + earlier, starts + sizes], axis=1))


def _check_size(shape: tuple[int, int, int], products: float) -> None:
    _, workers, classes = shape
    cells = min(products, (workers * classes + 1) ** 3) / 2
    require_memory(_BYTES_A_CELL * cells, f"up to {cells / 3:,.0f} triples of answers", USE_EM)


class Sweep(NamedTuple):
    """The state after a sweep."""

    params: Params
    duals: Params
    loss: Array
    proximal: Array  # ν, the weight of the penalty on moving a block
    converged: Array
    steps: Array


def tensor_admm(data: Annotations, key: Array) -> Params:
    """The method of Traganitis, Pagès-Zamora and Giannakis (2018), as the best of three starts.

    It is a pure function, for `jit` and `vmap`. For traced labels its memory grows with the cube of
    the workers, as it cannot tell which of them meet.
    """
    triples = _count_traced(data) if holds_tracer(data) else count_triples(data)
    starts = (_random_start(x, *data.shape[1:]) for x in jax.random.split(key, RANDOM_STARTS))
    fits = [fit_triples(triples, start) for start in starts]
    fits = jax.tree.map(lambda *x: jnp.stack(x), *fits)
    return _order_classes(jax.tree.map(lambda x: x[fits.loss.argmin()], fits.params))


def _count_traced(data: Annotations) -> Triples:
    """`count_triples` on the host, in arrays with room for every team."""
    _, workers, classes = data.shape
    _check_size(data.shape, np.inf)
    pairs, real = (workers - 1) * (workers - 2) // 2, jnp.result_type(float)

    def listing(entries: int, *dtypes: Any) -> Listing:
        columns = (jax.ShapeDtypeStruct((workers * entries + CHUNK,), x) for x in dtypes)
        return Listing(tuple(columns), jax.ShapeDtypeStruct((workers, 3), np.int32))

    cells = pairs * classes**3 + (workers - 1) * classes**2 + classes
    room = listing(cells, *[np.int32] * 3, real), listing(pairs + workers, np.int32, np.int32)
    shapes = Triples(*room, jax.ShapeDtypeStruct((), real))

    def padded(x: Any, like: Any) -> np.ndarray:
        return np.resize(x, like.shape).astype(like.dtype)  # the bounds end before any repetition

    def count(labels: Annotations) -> Triples:
        return jax.tree.map(padded, count_triples(labels.in_numpy()), shapes)

    return jax.pure_callback(count, shapes, data, vmap_method="sequential")


def run_tensor_admm(
    data: Annotations,
    *,
    paper: bool = False,
    seed: int = 0,
    tol: float | None = None,
    max_steps: int | None = None,
) -> Estimate:
    """From the vote, or with `paper` from random matrices, keeping the fit of least loss."""
    triples = jax.device_put(count_triples(data))
    if paper:
        keys = jax.random.split(jax.random.key(seed), RANDOM_STARTS)
        starts = [_random_start(key, *data.shape[1:]) for key in keys]
    else:
        starts = [from_vote(data)]
    usual_tol, sweeps = (PAPER_TOL, PAPER_SWEEPS) if paper else (TOL, SWEEPS)
    limits = usual_tol if tol is None else tol, max_steps or sweeps
    fit = min((fit_triples(triples, start, *limits) for start in starts), key=lambda fit: fit.loss)
    return Estimate(as_crowd(_order_classes(fit.params)), converged=fit.converged, steps=fit.steps)


@jax.jit
def fit_triples(
    triples: Triples, start: Params, tol: ArrayLike = TOL, max_steps: ArrayLike = SWEEPS
) -> Sweep:
    """Sweep until the loss changes by less than `tol` of itself. The classes are in no order."""
    workers, classes = start.confusion.shape[:2]

    def prior_terms(stack: Array, grams: Array) -> tuple[Array, Array]:
        """G and B of the prior. Each team counts once, under its first worker."""

        def add(worker: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
            gram, linear = _contract(triples, stack, grams, worker, only_later=True)
            return sums[0] + grams[worker] * gram, sums[1] + jnp.sum(stack[worker] * linear, axis=0)

        return jax.lax.fori_loop(0, workers, add, (0 * grams[0], 0 * start.prior))

    def loss(prior: Array, gram: Array, linear: Array) -> Array:
        return triples.norm / 2 - prior @ linear + prior @ gram @ prior / 2

    def proximal(loss: Array) -> Array:
        return _PROXIMAL_FLOOR + _PROXIMAL * loss / triples.norm

    def sweep(last: Sweep) -> Sweep:
        prior = last.params.prior

        def update(blocks: tuple[Array, Array], inputs: tuple[Array, Array]) -> tuple[tuple, Array]:
            (stack, grams), (worker, dual) = blocks, inputs
            gram, linear = _contract(triples, stack, grams, worker, only_later=False)
            gram, linear = gram * jnp.outer(prior, prior), linear * prior
            matrix, dual = _admm(stack[worker], dual, gram, linear, last.proximal, axis=0)
            return (stack.at[worker].set(matrix), grams.at[worker].set(matrix.T @ matrix)), dual

        inputs = jnp.arange(workers), last.duals.confusion
        (stack, grams), duals = jax.lax.scan(update, _stack(last.params.confusion), inputs)
        gram, linear = prior_terms(stack, grams)
        (prior,), (dual,) = _admm(
            prior[None], last.duals.prior[None], gram, linear[None], last.proximal, axis=1
        )
        new = loss(prior, gram, linear)
        weight = jnp.where(new < last.loss, proximal(new), last.proximal)
        # Near a perfect fit the loss changes by rounding errors alone, so allow for those.
        noise = 16 * classes * jnp.finfo(new.dtype).eps * triples.norm
        converged = jnp.abs(new - last.loss) <= tol * last.loss + noise
        return Sweep(
            Params(stack[:-1], prior), Params(duals, dual), new, weight, converged, last.steps + 1
        )

    first = loss(start.prior, *prior_terms(*_stack(start.confusion)))
    duals = jax.tree.map(jnp.zeros_like, start)
    state = Sweep(start, duals, first, proximal(first), jnp.asarray(False), jnp.asarray(0))
    return jax.lax.while_loop(lambda at: ~at.converged & (at.steps < max_steps), sweep, state)


def _stack(confusion: Array) -> tuple[Array, Array]:
    """The matrices, followed by the dummy worker's, and each one's AᵀA."""
    stack = jnp.concatenate([confusion, jnp.zeros_like(confusion[:1]).at[0, 0].set(1)])
    return stack, stack.mT @ stack


def _contract(
    triples: Triples, stack: Array, grams: Array, worker: Array, only_later: bool
) -> tuple[Array, Array]:
    """A worker's G and B, before the prior scales them, from its partners' matrices."""
    rows = stack.reshape(-1, stack.shape[-1])

    def over(listing: Listing, add: Callable[..., Array]) -> Array:
        start, stop = listing.bounds[worker, int(only_later)], listing.bounds[worker, 2]

        def read(index: Array, total: Array) -> Array:
            at = start + index * CHUNK
            chunk = (jax.lax.dynamic_slice_in_dim(x, at, CHUNK) for x in listing.columns)
            return add(total, (at + jnp.arange(CHUNK) < stop).astype(total.dtype), *chunk)

        return jax.lax.fori_loop(0, -((start - stop) // CHUNK), read, jnp.zeros_like(grams[0]))

    def add_teams(total: Array, valid: Array, a: Array, b: Array) -> Array:
        return total + jnp.tensordot(valid, take_rows(grams, a) * take_rows(grams, b), 1)

    def add_cells(total: Array, valid: Array, answer: Array, a: Array, b: Array, x: Array) -> Array:
        terms = (valid * x)[:, None] * take_rows(rows, a) * take_rows(rows, b)
        return add_rows(total, answer, terms)

    return over(triples.teams, add_teams), over(triples.cells, add_cells)


def _admm(
    start: Array, dual: Array, gram: Array, linear: Array, proximal: Array, axis: int
) -> tuple[Array, Array]:
    """A few ADMM steps on one block X, from X₀ = `start`. Its simplices lie along `axis`.

    Φ = (B + ν X₀ + ρ (X + Δ)) (G + (ν + ρ) I)⁻¹,      X = project(Φ − Δ),      Δ += X − Φ
    """
    penalty = jnp.linalg.norm(gram) / len(gram)
    inverse = jnp.linalg.inv(gram + (proximal + penalty) * jnp.eye(len(gram), dtype=gram.dtype))
    project = jax.vmap(projection_simplex, 1 - axis, 1 - axis)

    def step(state: tuple) -> tuple:
        last, dual, _, steps = state
        free = (linear + proximal * start + penalty * (last + dual)) @ inverse
        block = project(free - dual)
        dual += block - free
        feasible = jnp.sum((block - free) ** 2) < _ADMM_TOL * jnp.sum(block**2)
        stationary = jnp.sum((block - last) ** 2) < _ADMM_TOL * jnp.sum(dual**2)
        return block, dual, feasible & stationary, steps + 1

    state = start, dual, jnp.asarray(False), 0
    return jax.lax.while_loop(lambda at: ~at[2] & (at[3] < _ADMM_STEPS), step, state)[:2]


@jax.jit(static_argnums=(1, 2))
def _random_start(key: Array, workers: int, classes: int) -> Params:
    return normalise(
        Params(jax.random.uniform(key, (workers, classes, classes)), jnp.ones(classes))
    )


@jax.jit
def _order_classes(params: Params) -> Params:
    """One order of the classes for all workers and the prior: that of the largest total trace."""
    order = largest_trace(params.confusion.sum(axis=0))
    return floored(Params(params.confusion[:, :, order], params.prior[order]))
