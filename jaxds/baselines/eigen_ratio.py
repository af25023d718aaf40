"""EigenRatio (Dalvi, Dasgupta, Kumar and Rastogi, 2013): weights as a ratio of eigenvectors.

Where two workers met, their mean product of signs is about the product of their reliabilities.
Dividing that matrix's leading vector by the one of who met whom removes the graph's own shape.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from scipy import sparse

from jaxds._numerics.arrays import add_rows, divide, take_rows
from jaxds.baselines.common import check_memory
from jaxds.baselines.signs import (
    TOL,
    Graph,
    Scored,
    check_binary,
    from_scores,
    leading_vector,
    signed_graph,
)
from jaxds.data import Annotations
from jaxds.estimators.estimate import Estimate
from jaxds.solve.fixed_point import MAX_STEPS

_BYTES_A_PAIR = 80  # the complex product, its indices, and their copies on the device


class Meetings(NamedTuple):
    """Each ordered pair of workers that shares a task, and each worker with itself."""

    first: Array
    second: Array
    agreement: Array  # (thresholds, pairs) the mean product of their signs


def run_eigen_ratio(
    data: Annotations, *, paper: bool = False, tol: float = TOL, max_steps: int = MAX_STEPS
) -> Estimate:
    check_binary(data, "EigenRatio")
    graph, signs = signed_graph(data)
    return from_scores(data, eigen_ratio(graph, signs, meet(graph, signs), tol, max_steps), paper)


def meet(graph: Graph, signs: np.ndarray) -> Meetings:
    """OᵀO over |O|ᵀ|O|, on the host. There is one threshold, or none if there is one class."""
    task, workers = np.asarray(graph.task), len(graph.group)
    pairs = min(int(np.square(np.bincount(task)).sum()), workers**2)
    check_memory(_BYTES_A_PAIR * pairs, f"up to {pairs:,} pairs of workers")
    entries = signs.sum(axis=0)
    plain = sparse.csr_array((entries, (task, np.asarray(graph.worker))), (graph.tasks, workers))
    # The imaginary part keeps a pair whose products cancel among the entries.
    both = sparse.coo_array(plain.T @ plain + 1j * (abs(plain).T @ abs(plain)))
    agreement = np.tile(both.data.real / both.data.imag, (len(signs), 1))
    return Meetings(*jax.device_put((both.row, both.col, agreement)))


@jax.jit
def eigen_ratio(
    graph: Graph,
    signs: Array,
    meetings: Meetings,
    tol: ArrayLike = TOL,
    max_steps: ArrayLike = MAX_STEPS,
) -> Scored:
    """Score the tasks. Each group of linked workers has its own vectors, so no ratio is 0/0."""

    def singular_vector(entries: Array) -> tuple[Array, Array, Array]:
        def times(vector: Array) -> Array:
            terms = entries * take_rows(vector, meetings.second)
            return add_rows(jnp.zeros_like(vector), meetings.first, terms)

        return leading_vector(lambda vector: times(times(vector)), graph.group, tol, max_steps)

    def score(threshold: tuple[Array, Array]) -> Scored:
        signs, agreement = threshold
        matrices = jnp.stack([agreement, jnp.ones_like(agreement)])
        (skill, shape), converged, steps = jax.lax.map(singular_vector, matrices)
        return Scored(graph.toward_vote(signs, divide(skill, shape)), converged.all(), steps.max())

    return jax.lax.map(score, (signs, meetings.agreement))
