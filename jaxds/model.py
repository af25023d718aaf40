"""The Dawid-Skene model: a task has one true class, and workers answer independently given it."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from jaxds.arrays import row_peaks, row_sums, safe_log, sparse_product
from jaxds.backend import Array, ArrayLike, DTypeLike, jit, stop_gradient, tree_map, xp
from jaxds.data import Annotations


class Params(NamedTuple):
    """What every estimator returns, so that any result can start any other."""

    confusion: Array  # (workers, answer, truth); sums to 1 over answer
    prior: Array  # (truth,)

    @property
    def accuracy(self) -> Array:
        """Each worker's chance of answering a random task correctly."""
        return (self.confusion.diagonal(axis1=-2, axis2=-1) * self.prior[..., None, :]).sum(-1)


# The axis of each field that lies on a simplex: `tree_map(f, params, SIMPLEX)`.
SIMPLEX = Params(-2, -1)  # type: ignore[arg-type]


def totals(mass: Params) -> Params:
    """The sum of each simplex, shaped to broadcast against it."""
    return tree_map(lambda x, axis: x.sum(axis, keepdims=True), mass, SIMPLEX)


def normalise(mass: Params) -> Params:
    """Scale every confusion column, and the prior, to sum to 1."""
    return tree_map(xp.divide, mass, totals(mass))


def implied_pairs(params: Params) -> Array:
    """The joint distribution of two workers' answers, A_m diag(d) A_lᵀ.

    The axes are (worker, partner, answer, partner's answer). The array is dense, so it suits
    small models only; the estimators never build it.
    """
    return xp.einsum("mik,k,ljk->mlij", params.confusion, params.prior, params.confusion)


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
    cast = label_weights(data, weights, rows.dtype)
    return sparse_product(len(data.tasks), data.task, responses(data), cast, rows)


def tally(data: Annotations, beliefs: Array, weights: ArrayLike | None = None) -> Array:
    """Count each worker's answers against beliefs about the tasks, (workers, answer, truth)."""
    _, workers, classes = data.shape
    cast = label_weights(data, weights, beliefs.dtype)
    table = sparse_product(workers * classes, responses(data), data.task, cast, beliefs)
    return table.reshape(workers, classes, -1)


def responses(data: Annotations) -> Array:
    """Number each label's (worker, answer): its row in the stacked confusion matrices."""
    return data.worker * len(data.classes) + data.answer


def response_matrix(data: Annotations, cast: ArrayLike | None = None) -> sparse.csr_array:
    """X, of tasks by responses, which holds each label's `cast` or 1. It needs concrete arrays."""
    tasks, workers, classes = data.shape
    task, worker, answer = map(np.asarray, (data.task, data.worker, data.answer))
    entries = np.ones(len(data)) if cast is None else np.asarray(cast, float)
    return sparse.csr_array(
        (entries, (task, worker * classes + answer)), (tasks, workers * classes)
    )


def label_weights(data: Annotations, weights: ArrayLike | None, dtype: DTypeLike) -> Array | None:
    """Each label's share of a vote times its weight, or None where all are 1."""
    if weights is None and data.share is None:
        return None
    return weigh_labels(xp.ones(len(data), dtype), data, weights)


def weigh_labels(terms: Array, data: Annotations, weights: ArrayLike | None) -> Array:
    """Scale one row a label by its share of a vote and by its weight."""
    return weigh(weigh(terms, data.share, "label"), weights, "label")


def weigh(terms: Array, weights: ArrayLike | None, unit: str) -> Array:
    """Scale the rows of `terms`, which has one a `unit`."""
    if weights is None:
        return terms
    if xp.shape(weights) != terms.shape[:1]:
        raise ValueError(
            f"expected one weight a {unit}, shape ({len(terms)},), not {xp.shape(weights)}"
        )
    return terms * xp.expand_dims(xp.asarray(weights, terms.dtype), tuple(range(1, terms.ndim)))


def float_type(*arrays: ArrayLike | None) -> DTypeLike:
    """The floating type of the arrays that are given, or else JAX's default."""
    return xp.result_type(float, *(array for array in arrays if array is not None))


def check_shape(params: Params, workers: int, classes: int) -> None:
    """Refuse parameters of another size, which indexing would accept in silence."""
    found = xp.shape(params.confusion), xp.shape(params.prior)
    if found != ((workers, classes, classes), (classes,)):
        raise ValueError(
            f"the data has {workers} workers and {classes} classes, but the parameters have a "
            f"confusion of shape {found[0]} and a prior of shape {found[1]}"
        )
