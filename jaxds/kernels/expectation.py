"""The E-step, for fits that take many steps on the same labels. `em.e_step` is its reference.

A task's labels are cut into tiles of one width, and whole tasks are packed into chunks of one
size. A step is then a short loop over chunks, whatever the tasks' depths. An accelerator gets
one chunk.

It has three forms, each faster where it applies than the general `model.crowd.expect`
(`python -m experiments.benchmark e-steps`):

- two matrix products: sparse in NumPy, with identical tasks merged, and dense for traced labels;
- in JAX, a loop over tiles of labels that stay in the processor's cache;
- the same with products in place of sums of logarithms, where there are no weights.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from jaxds._numerics import arrays, backend
from jaxds._numerics.arrays import (
    add_rows,
    by_columns,
    matmul,
    opaque,
    row_sums,
    safe_log,
    stable_order,
    take_rows,
    transposed_product,
)
from jaxds._numerics.backend import Array, ArrayLike, DTypeLike, add_up, is_numpy, scan, xp
from jaxds._numerics.machine import map_in_threads
from jaxds.data import Annotations, responses
from jaxds.model.blocks import map_blocks
from jaxds.model.crowd import expected_counts
from jaxds.model.likelihood import infer, merge_identical, response_matrix, response_table
from jaxds.model.params import Params, Weights, label_weights, weigh
from jaxds.solve.loop import Statistics

_LARGE = 48_000_000  # labels times classes
_DENSE = 16  # entries of X for each label, up to which traced labels are held as that table
_WIDEST = 12  # wider tiles compile more slowly and run no faster
# From the logarithms of the confusion matrices and the prior, to the log-likelihood and the
# expected counts of both. The matrices may have a column for each subtype in place of each class.
Expectation = Callable[[Array, Array], tuple[Array, Params]]

_LEAST_LOG = -55.0  # the product of a tile's twelve such probabilities does not underflow


class Tiles(NamedTuple):
    """The place of each label. An empty place holds the number of labels, one past the last."""

    label: Any  # (chunks, width, tiles)
    task: Any  # (chunks, tiles); an empty tile holds the number of tasks
    portion: Any  # (chunks, tiles) 1 / the number of tiles of that task; 0 in an empty tile
    # (chunks, tiles) the task's number inside its chunk, or None where each task is one tile
    local: Any


def is_large(data: Annotations, *_: Any) -> bool:
    """For `jit`: whether a fit to these labels takes longer in NumPy than compiling it does."""
    return len(data) * len(data.classes) >= _LARGE


def tile(data: Annotations) -> Tiles:
    """Lay the labels out by task. Traced ones cannot be sorted, and make a table or one chunk."""
    labels, (tasks, _, classes) = len(data), data.shape
    if is_numpy() and not is_large(data):
        return Tiles(None, None, None, None)  # NumPy will run the fit, and needs no layout
    if backend.is_traced(data.task):
        return Tiles(None, None, None, None) if _is_filled(data) else _one_chunk(data.task, tasks)
    depth = np.bincount(np.asarray(data.task), minlength=tasks)
    mean = max(-(-labels // tasks), 1)
    whole = 0 < depth.max() <= min(_WIDEST, 2 * mean)
    width = int(depth.max()) if whole else min(mean, _WIDEST)
    count = -(-depth // width)
    first = np.cumsum(count) - count
    # A task goes to the chunk in which it starts, so a chunk has room for one task more.
    total, most = max(int(count.sum()), 1), max(int(count.max()), 1)
    chunks = max(total // max(arrays.step_floats() // (2 * classes), 4 * most), 1)
    stride = -(-total // chunks)
    size = stride + (most - 1) * (chunks > 1)
    chunk, local = np.divmod(first, stride)
    start = chunk * size + local

    place = np.arange(labels) + np.repeat(start * width - (np.cumsum(depth) - depth), depth)
    label = np.full(chunks * size * width, labels, np.int32)
    label[place] = stable_order(np.asarray(data.task))
    task = np.full((chunks, size), tasks, np.int32)
    task.reshape(-1)[np.arange(count.sum()) + np.repeat(start - first, count)] = np.repeat(
        np.arange(tasks), count
    )
    return Tiles(
        label=np.ascontiguousarray(label.reshape(chunks, size, width).transpose(0, 2, 1)),
        task=task,
        portion=np.append(1 / np.maximum(count, 1), [0])[task],
        local=None if whole else np.append(local, [0]).astype(np.int32)[task],
    )


def _is_filled(data: Annotations) -> bool:
    return np.prod(data.shape, dtype=float) <= _DENSE * len(data)


def _one_chunk(task: Array, tasks: int) -> Tiles:
    """Each label as a tile, in row order, with room to number every task."""
    labels = len(task)
    padding = 0, max(tasks - labels, 0)
    portion = xp.pad(1 / xp.bincount(task, length=tasks)[task], padding)[None]
    task = xp.pad(task, padding)[None]
    return Tiles(
        np.arange(task.size, dtype=np.int32).clip(max=labels)[None, None], task, portion, task
    )


def label_statistics(
    data: Annotations,
    tiles: Tiles,
    weights: ArrayLike | None,
    task_weights: ArrayLike | None,
    dtype: DTypeLike,
) -> Statistics:
    """The log-likelihood, and answers and classes counted against the posterior."""
    expect = expectation(data, tiles, weights, task_weights, dtype)
    return lambda params: expect(safe_log(params.confusion), params.prior)


def expectation(
    data: Annotations,
    tiles: Tiles | None,
    weights: ArrayLike | None,
    task_weights: ArrayLike | None,
    dtype: DTypeLike,
) -> Expectation:
    """Lay the labels and their weights out once, for any number of steps."""
    if tiles is None or data.task_evidence is not None:  # the general form serves
        return partial(expected_counts, data, weights, task_weights)
    if is_numpy():
        blocks = map_blocks(partial(_as_matrix, dtype), data, weights, task_weights)
        return partial(_expect_by_matrices, list(blocks))
    if tiles.label is None and not _is_filled(data):  # NumPy's labels, in a compiled function
        return partial(expected_counts, data, weights, task_weights)
    tasks, workers, classes = data.shape
    size, label_weight = workers * classes, label_weights(data, weights, dtype)
    if tiles.label is None:
        entries = xp.ones(len(data), dtype) if label_weight is None else label_weight
        answered = xp.bincount(data.task, length=tasks) > 0
        counted = weigh(answered.astype(dtype), task_weights, "task")
        return partial(_expect_table, (response_table(data, entries), counted))
    # Empty places give one more response, which is no evidence and whose count is dropped.
    rows = xp.append(responses(data), xp.asarray(size))[tiles.label]
    is_unweighted = label_weight is None and task_weights is None
    if is_unweighted and tiles.local is None and dtype == np.float64:
        return partial(_expect_by_products, rows, tiles.portion.astype(dtype))
    label_weight = None if label_weight is None else xp.append(label_weight, 0)[tiles.label]
    task_weight = xp.append(weigh(xp.ones(tasks, dtype), task_weights, "task"), 0)[tiles.task]
    chunks = rows, label_weight, task_weight, tiles.portion.astype(dtype), tiles.local

    def expect(logs: Array, prior: Array) -> tuple[Array, Params]:
        table = xp.pad(logs.reshape(size, -1), ((0, 1), (0, 0)))

        def add(sums: tuple[Array, Array, Array], chunk: tuple) -> tuple[Array, Array, Array]:
            value, answers, shares = sums
            rows, label_weight, task_weight, portion, local = chunk
            places = list(
                zip(rows, [None] * len(rows) if label_weight is None else label_weight, strict=True)
            )
            terms = [weigh(take_rows(table, row), weight, "label") for row, weight in places]
            evidence = sum(terms[1:], terms[0])
            if local is not None:
                evidence = take_rows(add_rows(xp.zeros_like(evidence), local, evidence), local)
            beliefs, likelihood = infer(prior, evidence)
            beliefs *= task_weight[:, None]
            for row, weight in places:
                answers = add_rows(answers, row, weigh(beliefs, weight, "label"))
            value += (portion * task_weight) @ likelihood
            return value, answers, shares + portion @ beliefs

        zeros = xp.zeros((), dtype), xp.zeros_like(table), xp.zeros_like(prior)
        value, answers, shares = scan(add, zeros, chunks)
        return value, Params(answers[:size].reshape(logs.shape), shares)

    return expect


def _expect_by_products(
    rows: Array, real: Array, logs: Array, prior: Array
) -> tuple[Array, Params]:
    """Without weights, a task of one tile can multiply its probabilities: no exponentials."""
    table = xp.exp(xp.maximum(logs.reshape(-1, len(prior)), _LEAST_LOG))
    table = xp.pad(table, ((0, 1), (0, 0)), constant_values=1)

    def add(sums: tuple[Array, Array, Array], chunk: tuple) -> tuple[Array, Array, Array]:
        (value, firsts, others), (rows, real) = sums, chunk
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


def _as_matrix(
    dtype: DTypeLike, data: Annotations, weights: Weights, task_weights: Weights
) -> tuple[Any, Array]:
    """Xᵀ, and its columns' weights. Tasks with the same answers share a column."""
    matrix, row = merge_identical(response_matrix(data, label_weights(data, weights, float)))
    task_weight = weigh(xp.ones(len(data.tasks)), task_weights, "task")
    return matrix.astype(dtype, copy=False).T, xp.bincount(row, task_weight).astype(dtype)


def _expect_by_matrices(blocks: list[Any], logs: Array, prior: Array) -> tuple[Array, Params]:
    return add_up(map_in_threads(partial(_expect_table, logs=logs, prior=prior), blocks))


def _expect_table(block: tuple[Any, Array], logs: Array, prior: Array) -> tuple[Array, Params]:
    """Two products with Xᵀ, which may be dense or sparse."""
    matrix, task_weight = block
    evidence = transposed_product(matrix, logs.reshape(matrix.shape[0], -1))
    beliefs, likelihood = infer(prior, by_columns(evidence))
    shares = matmul(task_weight, beliefs)
    beliefs *= task_weight[:, None]
    return task_weight @ likelihood, Params((matrix @ opaque(beliefs)).reshape(logs.shape), shares)
