"""GhoshSVD (Ghosh, Kale and McAfee, 2011): the leading singular vector of the signs.

With the signs O of `signs.py`, and S = diag(1 / ‖column m of O‖), or S = I in the published form:

    v = the leading eigenvector of S OᵀO S,      u = ±O S v
"""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxds._numerics.arrays import divide
from jaxds.baselines.signs import TOL, Graph, from_scores, leading_vector, signed_graph
from jaxds.data import Annotations
from jaxds.estimators.calibration import Estimate
from jaxds.solve.loop import MAX_STEPS, Solution


def run_ghosh_svd(
    data: Annotations, *, paper: bool = False, tol: float = TOL, max_steps: int = MAX_STEPS
) -> Estimate:
    graph, signs = signed_graph(data, "GhoshSVD")
    return from_scores(data, ghosh_svd(graph, signs, not paper, tol, max_steps), paper)


@jax.jit
def ghosh_svd(
    graph: Graph, signs: Array, balance: ArrayLike, tol: ArrayLike, max_steps: ArrayLike
) -> Solution:
    """Score the tasks. Without `balance`, S = I.

    Scaling changes nothing if all workers give equally many answers, as the method assumes.
    Otherwise it keeps the vector from following the bias of the few busiest workers.
    """

    def score(signs: Array) -> Solution:
        length = jnp.sqrt(graph.to_workers(signs**2))
        scale = jnp.where(balance, divide(jnp.ones_like(length), length), 1)

        def gram(v: Array) -> Array:
            return scale * graph.transposed_times(signs, graph.times(signs, scale * v))

        v = leading_vector(gram, graph.group, tol, max_steps)
        return v._replace(params=graph.toward_vote(signs, scale * v.params))

    return jax.lax.map(score, signs)
