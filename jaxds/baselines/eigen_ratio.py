"""EigenRatio (Dalvi, Dasgupta, Kumar and Rastogi, 2013): weights as a ratio of eigenvectors.

With the signs O of `signs.py`, the leading singular vector v(·), and entrywise division:

    C = |O|ᵀ|O|,      E = OᵀO / C,      P = 1[C > 0],      w = v(E) / v(P),      u = ±O w

E_ml is about the product of two workers' reliabilities if they share a task, and 0 otherwise.
Dividing by v(P) removes the effect of which workers share tasks.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from scipy import sparse

from jaxds._numerics.arrays import add_rows, divide, take_rows
from jaxds.baselines.common import USE_EM
from jaxds.baselines.signs import TOL, Graph, from_scores, leading_vector, signed_graph
from jaxds.data import Annotations
from jaxds.errors import require_memory
from jaxds.estimators.calibration import Estimate
from jaxds.solve.loop import MAX_STEPS, Solution

_BYTES_A_PAIR = 80  # the complex product, its indices, and their copies on the device


class Pairs(NamedTuple):
    """Each ordered pair of workers that shares a task, and each worker with itself."""

    first: Array
    second: Array
    agreement: Array  # (thresholds, pairs) the mean product of their signs


def run_eigen_ratio(
    data: Annotations, *, paper: bool = False, tol: float = TOL, max_steps: int = MAX_STEPS
) -> Estimate:
    graph, signs = signed_graph(data, "EigenRatio")
    scored = eigen_ratio(graph, signs, shared_pairs(graph, signs), tol, max_steps)
    return from_scores(data, scored, paper)


def shared_pairs(graph: Graph, signs: np.ndarray) -> Pairs:
    """The entries of E, computed in SciPy. There is one threshold, or none for one class."""
    task, workers = np.asarray(graph.task), len(graph.group)
    pairs = min(int(np.square(np.bincount(task)).sum()), workers**2)
    require_memory(_BYTES_A_PAIR * pairs, f"up to {pairs:,} pairs of workers", USE_EM)
    entries = signs.sum(axis=0)
    matrix = sparse.csr_array((entries, (task, np.asarray(graph.worker))), (graph.tasks, workers))
    # OᵀO + iC in one matrix, so that a pair stays stored even if its entry of OᵀO is zero.
    both = sparse.coo_array(matrix.T @ matrix + 1j * (abs(matrix).T @ abs(matrix)))
    agreement = np.tile(both.data.real / both.data.imag, (len(signs), 1))
    return Pairs(*jax.device_put((both.row, both.col, agreement)))


@jax.jit
def eigen_ratio(
    graph: Graph, signs: Array, pairs: Pairs, tol: ArrayLike, max_steps: ArrayLike
) -> Solution:
    """Score the tasks. Each group of linked workers has its own vectors, so no ratio is 0/0."""

    def singular_vector(entries: Array) -> Solution:
        def times(vector: Array) -> Array:
            terms = entries * take_rows(vector, pairs.second)
            return add_rows(jnp.zeros_like(vector), pairs.first, terms)

        return leading_vector(lambda vector: times(times(vector)), graph.group, tol, max_steps)

    def score(threshold: tuple[Array, Array]) -> Solution:
        signs, agreement = threshold
        matrices = jnp.stack([agreement, jnp.ones_like(agreement)])
        (v_e, v_p), converged, steps, change, _ = jax.lax.map(singular_vector, matrices)
        scores = graph.toward_vote(signs, divide(v_e, v_p))
        return Solution(scores, converged.all(), steps.max(), change.max())

    return jax.lax.map(score, (signs, pairs.agreement))
