"""The E-step of every fit to the labels themselves, over a layout that stays in cache."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from jaxds._numerics.arrays import add_rows, opaque, row_sums, take_rows
from jaxds._numerics.backend import Array, ArrayLike, DTypeLike, is_numpy, scan, xp
from jaxds.data import Annotations, responses
from jaxds.estimators.kernels.tiles import Tiles
from jaxds.model.likelihood import infer, response_matrix
from jaxds.model.params import Params
from jaxds.model.weights import label_weights, weigh

# From the logarithms of (workers, answer, kinds) and the shares of the kinds, to the
# log-likelihood and the expected counts of both. A kind of task is a class, or a subtype of one.
Expectation = Callable[[Array, Array], tuple[Array, Params]]

_LEAST_LOG = -55.0  # the product of a tile's twelve such probabilities does not underflow
_LOOK, _DISTINCT = 2**16, 0.8  # with a larger share distinct among so many tasks, none are merged


def expectation(
    data: Annotations,
    tiles: Tiles,
    weights: ArrayLike | None,
    task_weights: ArrayLike | None,
    dtype: DTypeLike,
) -> Expectation:
    """Lay the labels and their weights out once, for any number of steps."""
    tasks, workers, classes = data.shape
    size, cast = workers * classes, label_weights(data, weights, dtype)
    if is_numpy():
        seen = weigh(xp.ones(tasks), task_weights, "task")
        return partial(_expect_on_host, *_merge_alike(response_matrix(data, cast), seen))
    # Empty places give one more response, which is no evidence and whose count is dropped.
    rows = xp.append(responses(data), size)[tiles.label]
    if cast is None and task_weights is None and tiles.local is None and dtype == np.float64:
        return partial(_expect_by_products, rows, tiles.portion.astype(dtype))
    cast = None if cast is None else xp.append(cast, 0)[tiles.label]
    seen = xp.append(weigh(xp.ones(tasks, dtype), task_weights, "task"), 0)[tiles.task]
    blocks = rows, cast, seen, tiles.portion.astype(dtype), tiles.local

    def expect(logs: Array, prior: Array) -> tuple[Array, Params]:
        table = xp.pad(logs.reshape(size, -1), ((0, 1), (0, 0)))

        def add(sums: tuple[Array, Array, Array], block: tuple) -> tuple[Array, Array, Array]:
            value, answers, shares = sums
            rows, cast, seen, portion, local = block
            places = list(zip(rows, [None] * len(rows) if cast is None else cast, strict=True))
            terms = [weigh(take_rows(table, row), weight, "label") for row, weight in places]
            evidence = sum(terms[1:], terms[0])
            if local is not None:
                evidence = take_rows(add_rows(xp.zeros_like(evidence), local, evidence), local)
            beliefs, likelihood = infer(prior, evidence)
            beliefs *= seen[:, None]
            for row, weight in places:
                answers = add_rows(answers, row, weigh(beliefs, weight, "label"))
            value += (portion * seen) @ likelihood
            return value, answers, shares + portion @ beliefs

        zeros = xp.zeros((), dtype), xp.zeros_like(table), xp.zeros_like(prior)
        value, answers, shares = scan(add, zeros, blocks)
        return value, Params(answers[:size].reshape(logs.shape), shares)

    return expect


def _expect_by_products(
    rows: Array, real: Array, logs: Array, prior: Array
) -> tuple[Array, Params]:
    """Without weights, a task of one tile can multiply its probabilities: no exponentials."""
    table = xp.exp(xp.maximum(logs.reshape(-1, len(prior)), _LEAST_LOG))
    table = xp.pad(table, ((0, 1), (0, 0)), constant_values=1)

    def add(sums: tuple[Array, Array, Array], block: tuple) -> tuple[Array, Array, Array]:
        (value, firsts, others), (rows, real) = sums, block
        joint = reduce(xp.multiply, [take_rows(table, row) for row in rows]) * prior
        total = row_sums(joint)
        beliefs = joint * opaque(real / total)[:, None]
        for row in rows[1:]:
            others = add_rows(others, row, beliefs)
        value += _sum_of_logs(xp.where(real > 0, total, 1))
        return value, add_rows(firsts, rows[0], beliefs), others

    # A task has one first label, so the counts of those add up to the classes' as well.
    zeros = xp.zeros(()), xp.zeros_like(table), xp.zeros_like(table)
    value, firsts, others = scan(add, zeros, (rows, real))
    return value, Params((firsts + others)[:-1].reshape(logs.shape), firsts.sum(axis=0))


def _sum_of_logs(x: Array) -> Array:
    """One logarithm for eight numbers, whose exponents are added apart."""
    mantissa, exponent = xp.frexp(xp.pad(x, (0, -len(x) % 8), constant_values=1).reshape(8, -1))
    return xp.sum(xp.log(reduce(xp.multiply, mantissa)) + np.log(2) * sum(exponent))


def _merge_alike(matrix: Any, seen: Array) -> tuple[Any, Array]:
    """Tasks with the same answers count as one, seen that often. A panel of judges has few."""
    marks = matrix @ np.random.default_rng(0).random((matrix.shape[1], 2))
    if np.unique(marks[:_LOOK, 0]).size > _DISTINCT * min(len(marks), _LOOK):
        return matrix, seen
    _, first, kind = np.unique(marks @ [1, 1j], return_index=True, return_inverse=True)
    return matrix[first], xp.bincount(kind, seen)


def _expect_on_host(matrix: Any, seen: Array, logs: Array, prior: Array) -> tuple[Array, Params]:
    """SciPy's sparse products need no layout."""
    beliefs, likelihood = infer(prior, matrix @ logs.reshape(matrix.shape[1], -1))
    shares = seen @ beliefs
    beliefs *= seen[:, None]
    return seen @ likelihood, Params((matrix.T @ beliefs).reshape(logs.shape), shares)
