"""What KOS, GhoshSVD and EigenRatio share: answers as signs, and labels from the signs of scores.

For each threshold c between two classes, O is the sparse matrix of tasks by workers with

    O_nm = +1 if worker m's answer to task n is above c, −1 if it is below, and 0 if there is none.

A method gives each task a score u_n. The label is the class below the first threshold with u_n < 0.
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
from jaxds.baselines.common import count_params
from jaxds.checks.overlap import worker_groups
from jaxds.data import Annotations, assignments
from jaxds.errors import NotApplicableError
from jaxds.estimators.estimate import Estimate
from jaxds.model.votes import count_votes
from jaxds.notes import baselines as notes

TOL = 1e-10  # on the entries of a unit vector
_LEAD = 0.01  # the least by which a label's probability exceeds the other classes'


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Graph:
    """Who answered what. Each edge is one entry of O, however often the answer was repeated."""

    task: Array  # (edges,)
    worker: Array  # (edges,)
    group: Array  # (workers,) the same for workers linked by shared tasks
    tasks: int = field(metadata={"static": True})

    def to_tasks(self, terms: Array) -> Array:
        """For each task, the sum of its edges' terms."""
        return add_rows(jnp.zeros(self.tasks, terms.dtype), self.task, terms)

    def to_workers(self, terms: Array) -> Array:
        """For each worker, the sum of its edges' terms."""
        return add_rows(jnp.zeros(len(self.group), terms.dtype), self.worker, terms)

    def times(self, signs: Array, weights: Array) -> Array:
        """O w, where w has a weight for each worker."""
        return self.to_tasks(signs * take_rows(weights, self.worker))

    def transposed_times(self, signs: Array, scores: Array) -> Array:
        """Oᵀ u, where u has a score for each task."""
        return self.to_workers(signs * take_rows(scores, self.task))

    def toward_vote(self, signs: Array, weights: Array) -> Array:
        """u = ±O w, with the sign in each group that agrees with the vote: uᵀ O 1 ≥ 0."""
        support = weights * self.transposed_times(signs, self.to_tasks(signs))
        return self.times(signs, jnp.where(within(support, self.group) < 0, -weights, weights))


class Scored(NamedTuple):
    """The tasks' scores for one threshold, or those of all thresholds stacked."""

    scores: Array
    converged: Array
    steps: Array


def signed_graph(data: Annotations) -> tuple[Graph, np.ndarray]:
    """The graph, and its entries for each threshold, (thresholds, edges). It runs on the host."""
    tasks, workers, classes = data.shape
    edges, edge = np.unique(assignments(data), return_inverse=True)
    votes = np.bincount(edge * classes + np.asarray(data.answer), data.share, len(edges) * classes)
    below = votes.reshape(-1, classes).cumsum(axis=1, dtype=float).T
    indices = *divmod(edges, workers), worker_groups(data)[0]
    task, worker, group = jax.device_put([index.astype(np.int32) for index in indices])
    return Graph(task, worker, group, tasks), below[-1] - 2 * below[:-1]


def check_binary(data: Annotations, method: str) -> None:
    """Refuse more than two classes."""
    if len(data.classes) > 2:
        raise NotApplicableError(notes.not_binary(method, len(data.classes)))


def within(values: Array, group: Array) -> Array:
    """For each worker, the sum over its group."""
    return segment_sum(values, group, len(group))[group]


def leading_vector(
    product: Callable[[Array], Array], group: Array, tol: ArrayLike, max_steps: ArrayLike
) -> tuple[Array, Array, Array]:
    """Power iteration on a positive semi-definite matrix, for each diagonal block on its own.

    Returns the vector, with unit length in each group, whether it converged, and the steps taken.
    """

    def unit(vector: Array) -> Array:
        return divide(vector, jnp.sqrt(within(vector**2, group)))

    def step(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        last, _, steps = state
        vector = unit(product(last))
        return vector, jnp.abs(vector - last).max() <= tol, steps + 1

    # A constant start can be orthogonal to the leading vector on symmetric data, so perturb it.
    start = unit(1 + 0.1 * jnp.cos(jnp.arange(len(group), dtype=float)))
    return jax.lax.while_loop(
        lambda state: ~state[1] & (state[2] < max_steps),
        step,
        (start, jnp.asarray(False), jnp.asarray(0)),
    )


def from_scores(data: Annotations, scored: Scored, paper: bool) -> Estimate:
    """Label the tasks. The vote decides a score of zero, which with `paper` counts as positive."""
    labels, probabilities = _decide(data, scored.scores, paper)
    converged, steps = np.all(scored.converged), np.max(np.asarray(scored.steps), initial=0)
    params = count_params(data, labels)
    return Estimate(params, probabilities, converged, steps, (notes.labels_only(),))


@jax.jit
def _decide(data: Annotations, scores: Array, paper: ArrayLike) -> tuple[Array, Array]:
    classes = len(data.classes)
    votes = count_votes(data, None, scores.dtype)
    total = votes.sum(axis=1, keepdims=True)
    margins = total - 2 * votes.cumsum(axis=1)[:, :-1]
    below = jnp.where((scores.T == 0) & ~jnp.asarray(paper), margins, scores.T) < 0
    first = jnp.pad(below, ((0, 0), (0, 1)), constant_values=True).argmax(axis=1)
    labels = jax.nn.one_hot(first, classes, dtype=scores.dtype) * (total > 0)
    # Add one vote to each class, so that a few agreeing answers do not give probability 1.
    support = (jnp.sum(votes * labels, axis=1, keepdims=True) + 1) / (total + classes)
    lead = jnp.maximum((classes * support - 1) / max(classes - 1, 1), _LEAD) * (total > 0)
    return labels, lead * labels + (1 - lead) / classes
