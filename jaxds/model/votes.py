"""The vote: a method of its own, a start for the others, and what they are shrunk toward."""

from jaxds._numerics.arrays import add_rows, divide, row_sums
from jaxds._numerics.backend import Array, ArrayLike, DTypeLike, jit, tree_map, xp
from jaxds.data import Annotations
from jaxds.model.blocks import sum_blocks
from jaxds.model.likelihood import sum_by_task, tally
from jaxds.model.params import Params, Weights, float_type, weigh, weigh_labels

# Squared shares keep one stray answer in five from counting as a fifth of a task of that class,
# which would swamp a rare class. Higher powers trust a misleading majority too much.
SHARPNESS = 2
# Added to every pseudo-count, so that a column with no data is defined and no entry is zero.
TRACE = 1e-12
# The pseudo-labels that make the pooled matrix and the prior positive where a class is unused.
_FLOOR = 0.01


@jit
def vote(data: Annotations, weights: ArrayLike | None = None) -> Array:
    """Each class's share of each task's answers, (tasks, classes); uniform with no answer."""
    counts = count_votes(data, weights, float_type(weights))
    total = row_sums(counts)[:, None]
    return xp.where(total > 0, divide(counts, total), 1 / len(data.classes))


def weighted_means(
    data: Annotations, weights: ArrayLike | None, precision: Array, usual: Array
) -> Array:
    """Each class's share of a task, with a weight for each worker and class, and 1 for `usual`."""
    answered = xp.eye(len(usual), dtype=precision.dtype) * precision[:, None, :]
    asked = xp.broadcast_to(precision[:, None, :], answered.shape)
    return (usual + sum_by_task(answered, data, weights)) / (1 + sum_by_task(asked, data, weights))


def count_votes(data: Annotations, weights: ArrayLike | None, dtype: DTypeLike) -> Array:
    """The weighted number of answers of each class to each task."""
    tasks, _, classes = data.shape
    weight = weigh_labels(xp.ones(len(data), dtype), data, weights)
    places = xp.asarray(data.task, int) * classes + data.answer
    return add_rows(xp.zeros(tasks * classes, dtype), places, weight).reshape(tasks, classes)


def vote_beliefs(data: Annotations, weights: Weights, sharpness: int, dtype: DTypeLike) -> Array:
    """Each task's votes to a power, as shares. A task with no answer has none."""
    counts = count_votes(data, weights, dtype) ** sharpness
    if data.task_evidence is not None:  # which may outweigh a vote or two
        counts = (counts + 1 / len(data.classes)) * xp.exp(data.task_evidence)
    return divide(counts, row_sums(counts)[:, None])


@jit(static=("sharpness", "dtype"))
def tally_votes(
    data: Annotations,
    weights: ArrayLike | None = None,
    task_weights: ArrayLike | None = None,
    *,
    sharpness: int = SHARPNESS,
    dtype: DTypeLike | None = None,
) -> Params:
    """Count answers and classes as if the vote were the truth. These counts add over tasks."""
    dtype = dtype or float_type(weights, task_weights)

    def count(data: Annotations, weights: Weights, task_weights: Weights) -> Params:
        beliefs = vote_beliefs(data, weights, sharpness, dtype)
        return count_against(data, beliefs, weights, task_weights)

    return sum_blocks(count, data, weights, task_weights)


@jit
def vote_params(votes: Params, smoothing: ArrayLike = 1.0) -> Params:
    """Turn tallies into probabilities, with pseudo-labels spread as all workers' answers."""
    classes = len(votes.prior)
    pooled = votes.confusion.sum(axis=0) + _FLOOR / classes
    pooled /= pooled.sum(axis=0)
    confusion = votes.confusion + (smoothing + TRACE) * pooled
    confusion /= confusion.sum(axis=1, keepdims=True)
    return Params(confusion, vote_prior(votes.prior))


def counted_params(
    data: Annotations, beliefs: Array, weights: Weights = None, task_weights: Weights = None
) -> Params:
    """Matrices and a prior for a model that has none: its answers counted against its beliefs."""
    return vote_params(count_against(data, beliefs, weights, task_weights))


def count_against(
    data: Annotations, beliefs: Array, weights: Weights = None, task_weights: Weights = None
) -> Params:
    """Count the answers and the tasks against beliefs about the tasks' classes."""
    beliefs = weigh(beliefs, task_weights, "task")
    return Params(tally(data, beliefs, weights), beliefs.sum(axis=0))


def vote_prior(tasks: Array) -> Array:
    """The classes' shares of these tasks, none of them zero."""
    return (tasks + _FLOOR / len(tasks)) / (tasks.sum() + _FLOOR)


@jit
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
    return tree_map(lambda x: xp.asarray(smoothing, x.dtype) * x + TRACE * (x + TRACE), target)
