"""Inference in the Dawid-Skene model.

A task has one true class k, drawn from the prior d, and its workers answer independently given k:

    P(k | answers) ∝ d[k] · ∏_m A_m[answer of m, k]
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from jaxds._numerics.arrays import row_peaks, row_sums, safe_log, sparse_product
from jaxds._numerics.backend import Array, ArrayLike, jit, stop_gradient, xp
from jaxds.data import Annotations, responses
from jaxds.errors import require_kind
from jaxds.model.params import Params, Weights, check_shape, label_weights, weigh

# Identical tasks are merged unless, among the first so many, more than this share is distinct.
_LOOK, _DISTINCT = 2**16, 0.8
Crowd = Any  # `model.crowd.Crowd`, which builds on this file


def _is_crowd(params: Any = None, *_: Any, **__: Any) -> bool:
    """A crowd may hold strings and functions, which `jit` does not take."""
    return hasattr(params, "log_joint")


@jit(unless=_is_crowd)
def posterior(
    params: Params | Crowd,
    data: Annotations,
    weights: ArrayLike | None = None,
    *,
    task_prior: ArrayLike | None = None,
) -> Array:
    """The probability of each class for each task, (tasks, classes).

    `weights`, one a label, multiply that label's log-likelihood. `task_prior`, of (tasks, classes),
    gives each task a prior of its own in place of `params.prior`.
    """
    return infer(None, _log_joint(params, data, weights, task_prior))[0]


@jit(static=("per_task",), unless=_is_crowd)
def log_likelihood(
    params: Params | Crowd,
    data: Annotations,
    weights: ArrayLike | None = None,
    task_weights: ArrayLike | None = None,
    *,
    task_prior: ArrayLike | None = None,
    per_task: bool = False,
) -> Array:
    """The log-probability of all answers, or `per_task`, with the true classes summed out."""
    _, likelihood = infer(None, _log_joint(params, data, weights, task_prior))
    likelihood = weigh(likelihood, task_weights, "task")
    return likelihood if per_task else likelihood.sum()


def _log_joint(
    params: Any, data: Annotations, weights: Weights = None, task_prior: ArrayLike | None = None
) -> Array:
    if not _is_crowd(params):
        params, data = with_task_prior(params, data, task_prior)
        return evidence(params, data, weights) + safe_log(params.prior)
    if task_prior is None:
        return params.log_joint(data, weights)
    return params.evidence(data, weights) + safe_log(task_prior)


def with_task_prior(
    params: Params, data: Annotations, task_prior: ArrayLike | None
) -> tuple[Params, Annotations]:
    """Split the tasks' priors into their mean, which is the prior, and evidence on each task."""
    if task_prior is None:
        return params, data
    priors = xp.asarray(task_prior, params.prior.dtype)
    if priors.shape != (expected := (len(data.tasks), len(data.classes))):
        raise ValueError(f"expected a task_prior of shape {expected}, not {priors.shape}")
    mean = priors.mean(axis=0)
    return params._replace(prior=mean), replace(
        data, task_evidence=safe_log(priors) - safe_log(mean)
    )


@jit(unless=_is_crowd)
def map_labels(params: Params | Crowd, data: Annotations) -> Array:
    """The position of each task's most probable class."""
    return _log_joint(params, data).argmax(axis=1)


@jit
def ml_labels(params: Params, data: Annotations) -> Array:
    """The position of the class that makes each task's answers most likely, without the prior."""
    return evidence(params, data).argmax(axis=1)


def infer(prior: Array | None, evidence: Array) -> tuple[Array, Array]:
    """Each task's posterior and log-likelihood. Log space keeps deep tasks from underflowing."""
    joint = evidence if prior is None else evidence + safe_log(prior)
    peak = row_peaks(stop_gradient(joint))
    odds = xp.exp(joint - peak[:, None])
    total = row_sums(odds)
    return odds / total[:, None], peak + xp.log(total)


def evidence(params: Params, data: Annotations, weights: ArrayLike | None = None) -> Array:
    """The log-likelihood of each task's answers and other evidence, (tasks, classes)."""
    require_kind(data, "Annotations", "answer")
    check_shape(params, *data.shape[1:])
    answers = sum_by_task(safe_log(params.confusion), data, weights)
    return answers if data.task_evidence is None else answers + data.task_evidence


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


def response_matrix(data: Annotations, weight: ArrayLike | None = None) -> sparse.csr_array:
    """X, of tasks by responses, holding each label's `weight` or 1. It cannot be traced."""
    tasks, workers, classes = data.shape
    data = replace(data, share=None).in_numpy()  # the shares may be traced
    entries = np.ones(len(data)) if weight is None else np.asarray(weight, float)
    return sparse.csr_array((entries, (data.task, responses(data))), (tasks, workers * classes))


def response_table(data: Annotations, weight: Array) -> Array:
    """Xᵀ as a dense array of JAX, of responses by tasks. The labels may be traced."""
    tasks, workers, classes = data.shape
    zeros = xp.zeros((workers * classes, tasks), weight.dtype)
    return zeros.at[responses(data), data.task].add(weight)


def merge_identical(matrix: sparse.csr_array) -> tuple[sparse.csr_array, np.ndarray]:
    """X with one row for all tasks that have the same answers, and the row of each task."""
    marks = matrix @ np.random.default_rng(0).random((matrix.shape[1], 2))
    if np.unique(marks[:_LOOK, 0]).size > _DISTINCT * min(len(marks), _LOOK):
        return matrix, np.arange(len(marks))
    _, first, row = np.unique(marks @ [1, 1j], return_index=True, return_inverse=True)
    return matrix[first], row
