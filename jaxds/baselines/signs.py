"""What KOS, GhoshSVD and EigenRatio share: answers as signs, and labels from the signs of scores.

For each threshold c between two classes, O is the sparse matrix of tasks by workers with

    O_nm = +1 if worker m's answer to task n is above c, −1 if it is below, and 0 if there is none.

A method gives each task a score u_n. The label is the class below the first threshold with u_n < 0.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.ops import segment_sum
from jax.typing import ArrayLike

from jaxds._numerics.arrays import add_rows, divide, take_rows
from jaxds._numerics.backend import xp
from jaxds.checks.overlap import worker_groups
from jaxds.data import Annotations, assignments
from jaxds.errors import NotApplicableError
from jaxds.estimators.calibration import Estimate
from jaxds.model.params import Params
from jaxds.model.votes import count_votes, counted_params
from jaxds.parts.matrices import as_crowd
from jaxds.solve.fixed_point import largest_change
from jaxds.solve.loop import Solution, Stopping, as_solution, begin, iterate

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
        return add_rows(xp.zeros(self.tasks, terms.dtype), self.task, terms)

    def to_workers(self, terms: Array) -> Array:
        """For each worker, the sum of its edges' terms."""
        return add_rows(xp.zeros(len(self.group), terms.dtype), self.worker, terms)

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


def signed_graph(data: Annotations, binary_method: str = "") -> tuple[Graph, np.ndarray]:
    """The graph, and its entries for each threshold, (thresholds, edges). It runs on the host.

    A `binary_method` is refused, by that name, if there are more than two classes.
    """
    tasks, workers, classes = data.shape
    if binary_method and classes > 2:
        raise NotApplicableError(
            f"{binary_method} is defined for two classes, and the data has {classes:,}: "
            "choose another method, such as kos"
        )
    edges, edge = np.unique(assignments(data), return_inverse=True)
    votes = np.bincount(edge * classes + np.asarray(data.answer), data.share, len(edges) * classes)
    below = votes.reshape(-1, classes).cumsum(axis=1, dtype=float).T
    indices = *divmod(edges, workers), worker_groups(data)[0]
    task, worker, group = jax.device_put([index.astype(np.int32) for index in indices])
    return Graph(task, worker, group, tasks), below[-1] - 2 * below[:-1]


def within(values: Array, group: Array) -> Array:
    """For each worker, the sum over its group."""
    return segment_sum(values, group, len(group))[group]


def leading_vector(
    product: Callable[[Array], Array], group: Array, tol: ArrayLike, max_steps: ArrayLike
) -> Solution:
    """Power iteration on a positive semi-definite matrix, to unit length in each group."""

    def unit(vector: Array) -> Array:
        return divide(vector, jnp.sqrt(within(vector**2, group)))

    def advance(last: Array) -> tuple[Array, Array, Array, Array]:
        vector = unit(product(last))
        return vector, vector, last, jnp.zeros((), last.dtype)

    # A constant start can be orthogonal to the leading vector on symmetric data, so perturb it.
    start = unit(1 + 0.1 * jnp.cos(jnp.arange(len(group), dtype=float)))
    stopping = Stopping(tol, max_steps, residual=largest_change)
    outcome = iterate(advance, start, begin(start, stopping), stopping)
    return as_solution(outcome, outcome[0].params, stopping)


def from_scores(data: Annotations, scored: Solution, paper: bool) -> Estimate:
    """Label the tasks by `scored.params`, their scores for each threshold.

    The vote decides a score of zero, which with `paper` counts as positive.
    """
    params, probabilities = _decide(data, scored.params, paper)
    converged, steps = np.all(scored.converged), np.max(np.asarray(scored.steps), initial=0)
    note = (
        "this method gives labels and no probabilities: a label's confidence is the share of the "
        "task's answers that agree with it, and the matrices count answers against the labels"
    )
    estimate = Estimate(as_crowd(params), converged=converged, steps=steps, notes=(note,))
    return estimate._replace(probabilities=probabilities)


@jax.jit
def _decide(data: Annotations, scores: Array, paper: ArrayLike) -> tuple[Params, Array]:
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
    return counted_params(data, labels), lead * labels + (1 - lead) / classes
