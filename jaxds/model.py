"""The Dawid-Skene model: a task has one true class, and workers answer independently given it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from jaxds.arrays import add_rows, row_peaks, row_sums, safe_log, take_rows
from jaxds.data import Annotations


class Params(NamedTuple):
    """What every estimator returns, so that any result can start any other."""

    confusion: Array  # (workers, answer, truth); sums to 1 over answer
    prior: Array  # (truth,)

    @property
    def accuracy(self) -> Array:
        """Each worker's chance of answering a random task correctly."""
        return (self.confusion.diagonal(axis1=-2, axis2=-1) * self.prior[..., None, :]).sum(-1)


# The axis of each field that lies on a simplex: `jax.tree.map(f, params, SIMPLEX)`.
SIMPLEX = Params(-2, -1)  # type: ignore[arg-type]


def totals(mass: Params) -> Params:
    """The sum of each simplex, shaped to broadcast against it."""
    return jax.tree.map(lambda x, axis: x.sum(axis, keepdims=True), mass, SIMPLEX)


def normalise(mass: Params) -> Params:
    """Scale every confusion column, and the prior, to sum to 1."""
    return jax.tree.map(jnp.divide, mass, totals(mass))


def implied_pairs(params: Params) -> Array:
    """The joint distribution of two workers' answers, A_m diag(d) A_lᵀ.

    The axes are (worker, partner, answer, partner's answer). The array is dense, so it suits
    small models only; the estimators never build it.
    """
    return jnp.einsum("mik,k,ljk->mlij", params.confusion, params.prior, params.confusion)


@jax.jit
def posterior(params: Params, data: Annotations, weights: ArrayLike | None = None) -> Array:
    """The probability of each class for each task, (tasks, classes).

    `weights`, one a label, multiply that label's log-likelihood.
    """
    return infer(params.prior, evidence(params, data, weights))[0]


@jax.jit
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


@jax.jit
def map_labels(params: Params, data: Annotations) -> Array:
    """The position of each task's most probable class."""
    return (evidence(params, data) + safe_log(params.prior)).argmax(axis=1)


@jax.jit
def ml_labels(params: Params, data: Annotations) -> Array:
    """The position of the class that makes each task's answers most likely, without the prior."""
    return evidence(params, data).argmax(axis=1)


def infer(prior: Array, evidence: Array) -> tuple[Array, Array]:
    """Each task's posterior and log-likelihood. Log space keeps deep tasks from underflowing."""
    joint = evidence + safe_log(prior)
    peak = row_peaks(jax.lax.stop_gradient(joint))
    odds = jnp.exp(joint - peak[:, None])
    total = row_sums(odds)
    return odds / total[:, None], peak + jnp.log(total)


def evidence(params: Params, data: Annotations, weights: ArrayLike | None = None) -> Array:
    """The log-likelihood of each task's answers under each class, (tasks, classes)."""
    tasks, workers, classes = data.shape
    check_shape(params, workers, classes)
    table = safe_log(params.confusion).reshape(-1, classes)
    terms = weigh_labels(take_rows(table, responses(data)), data, weights)
    return add_rows(jnp.zeros((tasks, classes), table.dtype), data.task, terms)


def tally(data: Annotations, beliefs: Array, weights: ArrayLike | None = None) -> Array:
    """Count each worker's answers against beliefs about the tasks, (workers, answer, truth)."""
    _, workers, classes = data.shape
    terms = weigh_labels(take_rows(beliefs, data.task), data, weights)
    table = jnp.zeros((workers * classes, classes), beliefs.dtype)
    return add_rows(table, responses(data), terms).reshape(workers, classes, classes)


def responses(data: Annotations) -> Array:
    """Number each label's (worker, answer): its row in the stacked confusion matrices."""
    return data.worker * len(data.classes) + data.answer


def weigh_labels(terms: Array, data: Annotations, weights: ArrayLike | None) -> Array:
    """Scale one row a label by its share of a vote and by its weight."""
    return weigh(weigh(terms, data.share, "label"), weights, "label")


def weigh(terms: Array, weights: ArrayLike | None, unit: str) -> Array:
    """Scale the rows of `terms`, which has one a `unit`."""
    if weights is None:
        return terms
    if jnp.shape(weights) != terms.shape[:1]:
        raise ValueError(
            f"expected one weight a {unit}, shape ({len(terms)},), not {jnp.shape(weights)}"
        )
    return terms * jnp.expand_dims(jnp.asarray(weights, terms.dtype), range(1, terms.ndim))


def float_type(*arrays: ArrayLike | None) -> DTypeLike:
    """The floating type of the arrays that are given, or else JAX's default."""
    return jnp.result_type(float, *(array for array in arrays if array is not None))


def check_shape(params: Params, workers: int, classes: int) -> None:
    """Refuse parameters of another size, which indexing would accept in silence."""
    found = jnp.shape(params.confusion), jnp.shape(params.prior)
    if found != ((workers, classes, classes), (classes,)):
        raise ValueError(
            f"the data has {workers} workers and {classes} classes, but the parameters have a "
            f"confusion of shape {found[0]} and a prior of shape {found[1]}"
        )
