"""Plain NumPy versions of the mathematics, written for clarity alone, and small cases."""

from itertools import combinations, product

import jax
import numpy as np

import jaxds


def annotations(rows, shape):
    task, worker, answer = np.asarray(rows, np.int32).reshape(-1, 3).T
    return jaxds.Annotations(task, worker, answer, None, *map(range, shape))


def crowd(seed=0, tasks=300, workers=8, classes=3, depth=4, **options):
    """Simulated labels in NumPy arrays, the true classes and the true parameters."""
    params = jaxds.random_params(jax.random.key(seed), workers, classes, **options)
    data, truth = jaxds.simulate(jax.random.key(seed + 1000), params, tasks, depth)
    return jax.tree.map(np.asarray, (data, truth, params))


def ragged(seed=0, labels=400, shape=(60, 7, 3)):
    """Tasks of uneven depth, with repeats, in no order."""
    rng = np.random.default_rng(seed)
    tasks, workers, classes = shape
    task = (tasks * rng.random(labels) ** 2).astype(int)
    answer = np.where(rng.random(labels) < 0.7, task, rng.integers(classes, size=labels)) % classes
    return annotations(np.c_[task, rng.integers(workers, size=labels), answer], shape)


def population(params):
    """Every pattern of answers as one task, and its probability."""
    workers, classes = params.confusion.shape[:2]
    patterns = np.array(list(product(range(classes), repeat=workers)))
    chance = params.confusion[np.arange(workers), patterns].prod(axis=1) @ params.prior
    task, worker = np.indices(patterns.shape).reshape(2, -1)
    return annotations(
        np.c_[task, worker, patterns.ravel()], (len(patterns), workers, classes)
    ), chance


def joint(params, data, weights=None):
    table = np.tile(np.asarray(params.prior), (len(data.tasks), 1))
    weights = np.ones(len(data)) if weights is None else weights
    for n, m, j, weight in zip(data.task, data.worker, data.answer, weights, strict=True):
        table[n] *= np.asarray(params.confusion)[m, j] ** weight
    return table


def em_step(params, data, weights, task_weights):
    beliefs = joint(params, data, weights)
    beliefs *= (task_weights / beliefs.sum(axis=1))[:, None]
    counts = np.zeros(params.confusion.shape)
    for n, m, j, weight in zip(data.task, data.worker, data.answer, weights, strict=True):
        counts[m, j] += weight * beliefs[n]
    shares = beliefs[np.unique(data.task)].sum(axis=0)
    return jaxds.Params(counts / counts.sum(axis=1, keepdims=True), shares / shares.sum())


def pair_counts(data, weights, task_weights):
    """(worker, answer, partner, answer), for partners after the worker."""
    _, workers, classes = data.shape
    table = np.zeros((workers, classes, workers, classes))
    for n in range(len(data.tasks)):
        rows = sorted(np.flatnonzero(data.task == n), key=lambda row: data.worker[row])
        for a, b in combinations(rows, 2):
            if data.worker[a] != data.worker[b]:
                cell = data.worker[a], data.answer[a], data.worker[b], data.answer[b]
                table[cell] += weights[a] * weights[b] * task_weights[n]
    return table


def dense(moments, field="counts"):
    workers, classes = moments.shape
    table = np.zeros((workers * classes, workers * classes))
    table[moments.cells.first, moments.cells.second] = getattr(moments, field)
    return table.reshape(workers, classes, workers, classes)


def gap(a, b):
    return max(float(np.abs(x - y).max()) for x, y in zip(a, b, strict=True))


def assert_valid(params):
    confusion, prior = map(np.asarray, params)
    assert (confusion >= 0).all()
    assert (prior >= 0).all()
    np.testing.assert_allclose(confusion.sum(axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(prior.sum(), 1, atol=1e-5)
