"""What KOS, GhoshSVD and EigenRatio share: answers as signs, and labels from the signs of scores.

For each threshold between two classes, the matrix O of tasks by workers holds +1 for an answer
above it and -1 for one below. A method scores the tasks, and a task's label is the class below
the first threshold whose score is negative.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.ops import segment_sum
from jax.typing import ArrayLike

from jaxds._numerics.arrays import add_rows, divide, take_rows
from jaxds.baselines.common import params_from_beliefs
from jaxds.checks.overlap import worker_groups
from jaxds.data import Annotations
from jaxds.errors import NotApplicableError
from jaxds.estimators.estimate import Estimate
from jaxds.model.votes import count_votes

TOL = 1e-10  # on the entries of a unit vector
_LEAD = 0.01  # a label that few answers support still leads the other classes by this much
_NOTE = (
    "this method gives labels and no probabilities: a label's confidence is the share of the "
    "task's answers that agree with it, and the matrices count answers against the labels"
)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Graph:
    """Who answered what. Each edge is one entry of O, however often the answer was repeated."""

    task: Array  # (edges,)
    worker: Array  # (edges,)
    group: Array  # (workers,) the same for workers linked by shared tasks
    tasks: int = field(metadata={"static": True})

    def to_tasks(self, terms: Array) -> Array:
        """Sum one term an edge over each task."""
        return add_rows(jnp.zeros(self.tasks, terms.dtype), self.task, terms)

    def to_workers(self, terms: Array) -> Array:
        """Sum one term an edge over each worker."""
        return add_rows(jnp.zeros(len(self.group), terms.dtype), self.worker, terms)

    def times(self, signs: Array, weights: Array) -> Array:
        """O times one weight a worker."""
        return self.to_tasks(signs * take_rows(weights, self.worker))

    def transposed_times(self, signs: Array, scores: Array) -> Array:
        """Oᵀ times one score a task."""
        return self.to_workers(signs * take_rows(scores, self.task))

    def toward_vote(self, signs: Array, weights: Array) -> Array:
        """O times the weights, negated in each group where that opposes the vote's margins."""
        support = weights * self.transposed_times(signs, self.to_tasks(signs))
        return self.times(signs, jnp.where(within(support, self.group) < 0, -weights, weights))


class Scored(NamedTuple):
    """A score a task for one threshold, or those of all thresholds stacked."""

    scores: Array
    converged: Array
    steps: Array


def signed_graph(data: Annotations) -> tuple[Graph, np.ndarray]:
    """The graph, and its entries for each threshold, (thresholds, edges). It runs on the host."""
    tasks, workers, classes = data.shape
    visits = np.asarray(data.task, np.int64) * workers + np.asarray(data.worker)
    visits, edge = np.unique(visits, return_inverse=True)
    cast = np.bincount(edge * classes + np.asarray(data.answer), data.share, len(visits) * classes)
    below = cast.reshape(-1, classes).cumsum(axis=1, dtype=float).T
    indices = *divmod(visits, workers), worker_groups(data)[0]
    task, worker, group = jax.device_put([index.astype(np.int32) for index in indices])
    return Graph(task, worker, group, tasks), below[-1] - 2 * below[:-1]


def check_binary(data: Annotations, method: str) -> None:
    """Refuse more than two classes."""
    if len(data.classes) > 2:
        raise NotApplicableError(
            f"{method} is defined for two classes, and the data has {len(data.classes):,}: "
            "choose another method, such as kos"
        )


def within(values: Array, group: Array) -> Array:
    """For each worker, the sum over its group."""
    return segment_sum(values, group, len(group))[group]


def leading_vector(
    product: Callable[[Array], Array], group: Array, tol: ArrayLike, max_steps: ArrayLike
) -> tuple[Array, Array, Array]:
    """Power iteration on a positive semi-definite matrix, for each diagonal block on its own.

    Returns the vector, with unit length in each group, whether it settled, and the steps taken.
    """

    def unit(vector: Array) -> Array:
        return divide(vector, jnp.sqrt(within(vector**2, group)))

    def step(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        last, _, steps = state
        vector = unit(product(last))
        return vector, jnp.abs(vector - last).max() <= tol, steps + 1

    # The ripple keeps the start from being orthogonal to the answer where the data is symmetric.
    start = unit(1 + 0.1 * jnp.cos(jnp.arange(len(group), dtype=float)))
    return jax.lax.while_loop(
        lambda state: ~state[1] & (state[2] < max_steps),
        step,
        (start, jnp.asarray(False), jnp.asarray(0)),
    )


def from_scores(data: Annotations, scored: Scored, paper: bool) -> Estimate:
    """Labels as a method's result. A score of zero is the vote's to settle, or "above" on paper."""
    labels, probabilities = _decide(data, scored.scores, paper)
    converged, steps = np.all(scored.converged), np.max(np.asarray(scored.steps), initial=0)
    return Estimate(params_from_beliefs(data, labels), probabilities, converged, steps, (_NOTE,))


@jax.jit
def _decide(data: Annotations, scores: Array, paper: ArrayLike) -> tuple[Array, Array]:
    classes = len(data.classes)
    votes = count_votes(data, None, scores.dtype)
    total = votes.sum(axis=1, keepdims=True)
    margins = total - 2 * votes.cumsum(axis=1)[:, :-1]
    below = jnp.where((scores.T == 0) & ~jnp.asarray(paper), margins, scores.T) < 0
    first = jnp.pad(below, ((0, 0), (0, 1)), constant_values=True).argmax(axis=1)
    labels = jax.nn.one_hot(first, classes, dtype=scores.dtype) * (total > 0)
    # Laplace's rule, so that three agreeing answers do not make a certainty.
    support = (jnp.sum(votes * labels, axis=1, keepdims=True) + 1) / (total + classes)
    lead = jnp.maximum((classes * support - 1) / max(classes - 1, 1), _LEAD) * (total > 0)
    return labels, lead * labels + (1 - lead) / classes
