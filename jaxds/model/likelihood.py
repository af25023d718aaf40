"""Inference in the Dawid-Skene model.

A task has one true class k, drawn from the prior d, and its workers answer independently given k:

    P(k | answers) ∝ d[k] · ∏_m A_m[answer of m, k]
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from jaxds._numerics.arrays import row_peaks, row_sums, safe_log, sparse_product
from jaxds._numerics.backend import Array, ArrayLike, jit, stop_gradient, xp
from jaxds.data import Annotations, responses
from jaxds.model.params import Params, check_shape
from jaxds.model.weights import Weights, label_weights, weigh


@jit
def posterior(params: Params, data: Annotations, weights: ArrayLike | None = None) -> Array:
    """The probability of each class for each task, (tasks, classes).

    `weights`, one a label, multiply that label's log-likelihood.
    """
    return infer(params.prior, evidence(params, data, weights))[0]


@jit
def log_likelihood(
    params: Params,
    data: Annotations,
    weights: ArrayLike | None = None,
    task_weights: ArrayLike | None = None,
) -> Array:
    """The log-probability of all answers, with the true classes summed out."""
    return weigh(
        infer(params.prior, evidence(params, data, weights))[1], task_weights, "task"
    ).sum()


@jit
def map_labels(params: Params, data: Annotations) -> Array:
    """The position of each task's most probable class."""
    return (evidence(params, data) + safe_log(params.prior)).argmax(axis=1)


@jit
def ml_labels(params: Params, data: Annotations) -> Array:
    """The position of the class that makes each task's answers most likely, without the prior."""
    return evidence(params, data).argmax(axis=1)


def infer(prior: Array, evidence: Array) -> tuple[Array, Array]:
    """Each task's posterior and log-likelihood. Log space keeps deep tasks from underflowing."""
    joint = evidence + safe_log(prior)
    peak = row_peaks(stop_gradient(joint))
    odds = xp.exp(joint - peak[:, None])
    total = row_sums(odds)
    return odds / total[:, None], peak + xp.log(total)


def evidence(params: Params, data: Annotations, weights: ArrayLike | None = None) -> Array:
    """The log-likelihood of each task's answers under each class, (tasks, classes)."""
    check_shape(params, *data.shape[1:])
    return sum_by_task(safe_log(params.confusion), data, weights)


def sum_by_task(table: Array, data: Annotations, weights: ArrayLike | None = None) -> Array:
    """Look each label up in a table of (workers, answer, columns), and add the rows by task."""
    rows = table.reshape(-1, table.shape[-1])
    weight = label_weights(data, weights, rows.dtype)
    return sparse_product(len(data.tasks), data.task, responses(data), weight, rows)


def tally(data: Annotations, beliefs: Array, weights: ArrayLike | None = None) -> Array:
    """Count each worker's answers against beliefs about the tasks, (workers, answer, truth)."""
    _, workers, classes = data.shape
    weight = label_weights(data, weights, beliefs.dtype)
    table = sparse_product(workers * classes, responses(data), data.task, weight, beliefs)
    return table.reshape(workers, classes, -1)


def expected_counts(
    params: Params, data: Annotations, weights: Weights = None
) -> tuple[Array, Params]:
    """The E-step: the log-likelihood, and answers and classes counted against the posterior.

    A fit that takes many steps on the same labels uses `estimators.kernels.expectation`.
    """
    beliefs, likelihood = infer(params.prior, evidence(params, data, weights))
    return likelihood.sum(), Params(tally(data, beliefs, weights), beliefs.sum(axis=0))


def response_matrix(data: Annotations, weight: ArrayLike | None = None) -> sparse.csr_array:
    """X, of tasks by responses, holding each label's `weight` or 1. It cannot be traced."""
    tasks, workers, classes = data.shape
    data = replace(data, share=None).in_numpy()  # the shares may be traced
    entries = np.ones(len(data)) if weight is None else np.asarray(weight, float)
    return sparse.csr_array((entries, (data.task, responses(data))), (tasks, workers * classes))
