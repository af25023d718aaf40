"""The vote: a method of its own, a start for the others, and what they are shrunk toward."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from jaxds.arrays import divide, opaque, row_sums
from jaxds.data import Annotations
from jaxds.model import Params, float_type, normalise, tally, weigh, weigh_labels

# Squared shares keep one stray answer in five from counting as a fifth of a task of that class,
# which would swamp a rare class. Higher powers trust a misleading majority too much.
SHARPNESS = 2
# Added to every pseudo-count, so that a column with no data is defined and no entry is zero.
TRACE = 1e-12
# The pseudo-labels that make the pooled matrix and the prior positive where a class is unused.
_FLOOR = 0.01


@jax.jit
def vote(data: Annotations, weights: ArrayLike | None = None) -> Array:
    """Each class's share of each task's answers, (tasks, classes); uniform with no answer."""
    counts = count_votes(data, weights, float_type(weights))
    total = row_sums(counts)[:, None]
    return jnp.where(total > 0, divide(counts, total), 1 / len(data.classes))


def count_votes(data: Annotations, weights: ArrayLike | None, dtype: DTypeLike) -> Array:
    """The weighted number of answers of each class to each task."""
    cast = weigh_labels(jnp.ones(len(data), dtype), data, weights)
    counts = jnp.zeros((len(data.tasks), len(data.classes)), dtype)
    return counts.at[opaque(data.task), data.answer].add(cast)


@jax.jit(static_argnames=("sharpness", "dtype"))
def tally_votes(
    data: Annotations,
    weights: ArrayLike | None = None,
    task_weights: ArrayLike | None = None,
    *,
    sharpness: int = SHARPNESS,
    dtype: DTypeLike | None = None,
) -> Params:
    """Count answers and classes as if the vote were the truth. These counts add over tasks."""
    counts = count_votes(data, weights, dtype or float_type(weights, task_weights)) ** sharpness
    beliefs = weigh(divide(counts, row_sums(counts)[:, None]), task_weights, "task")
    return Params(tally(data, beliefs, weights), beliefs.sum(axis=0))


@jax.jit
def vote_params(votes: Params, smoothing: ArrayLike = 1.0) -> Params:
    """Turn tallies into probabilities, with pseudo-labels spread as all workers' answers."""
    classes = len(votes.prior)
    pooled = votes.confusion.sum(axis=0) + _FLOOR / classes
    pooled /= pooled.sum(axis=0)
    return normalise(
        Params(votes.confusion + (smoothing + TRACE) * pooled, votes.prior + _FLOOR / classes)
    )


@jax.jit
def from_vote(
    data: Annotations,
    weights: ArrayLike | None = None,
    task_weights: ArrayLike | None = None,
    *,
    smoothing: ArrayLike = 1.0,
) -> Params:
    """The parameters that the vote shares imply: Dawid and Skene's start for EM."""
    return vote_params(tally_votes(data, weights, task_weights, sharpness=1), smoothing)


def pseudo_counts(target: Params, smoothing: ArrayLike) -> Params:
    """The regulariser: `smoothing` labels for each column and the prior, spread as `target`."""
    return jax.tree.map(lambda x: jnp.asarray(smoothing, x.dtype) * x + TRACE * (x + TRACE), target)
