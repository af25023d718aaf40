"""KOS (Karger, Oh and Shah, 2011 and 2013): weigh each worker by agreement with the others.

With the signs O of `signs.py`, tasks and workers exchange messages along the edges:

    s_nm = Σ_{l≠m} O_nl y_nl      task n's score without worker m
    y_nm = Σ_{j≠n} O_jm s_jm      worker m's reliability without task n

The scores are u_n = Σ_m O_nm y_nm. In the spectral form, u is the leading left singular vector
of O with centred columns.
"""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxds._numerics.arrays import max_rows, take_rows
from jaxds._numerics.backend import xp
from jaxds.baselines.signs import TOL, Graph, from_scores, leading_vector, signed_graph
from jaxds.data import Annotations
from jaxds.estimators.calibration import Estimate
from jaxds.solve.loop import MAX_STEPS, Solution

ROUNDS = 10  # the messages grow without bound, so the method fixes a count and has no tolerance


def run_kos(
    data: Annotations, *, paper: bool = False, tol: float = TOL, max_steps: int = MAX_STEPS
) -> Estimate:
    """Message passing, or with `paper` the spectral form. Both use the order of the classes."""
    graph, signs = signed_graph(data)
    scored = spectral(graph, signs, tol, max_steps) if paper else messages(graph, signs, max_steps)
    return from_scores(data, scored, paper)


@jax.jit
def messages(graph: Graph, signs: Array, max_steps: ArrayLike) -> Solution:
    """The messages start at y = 1, the mean of the published random start, so need no seed."""
    rounds = jnp.minimum(ROUNDS, max_steps)

    def score(signs: Array) -> Solution:
        y = jax.lax.fori_loop(
            0, rounds, lambda _, y: exchange(graph, signs, y), jnp.ones_like(signs)
        )
        return Solution(graph.to_tasks(signs * y), rounds == ROUNDS, rounds, jnp.zeros(()))

    return jax.lax.map(score, signs)


def exchange(graph: Graph, signs: Array, y: Array) -> Array:
    """One round, from the workers' messages to the next."""
    s = take_rows(graph.to_tasks(signs * y), graph.task) - signs * y
    y = take_rows(graph.to_workers(signs * s), graph.worker) - signs * s
    # Rescale against overflow. Dividing by a power of two is exact, so ties stay ties.
    group = take_rows(graph.group, graph.worker)
    largest = max_rows(xp.zeros(len(graph.group), y.dtype), group, xp.abs(y))
    return y / take_rows(xp.ldexp(1.0, xp.frexp(largest)[1]), group)


@jax.jit
def spectral(graph: Graph, signs: Array, tol: ArrayLike, max_steps: ArrayLike) -> Solution:
    """The leading left singular vector of O, after centring each column over all tasks."""

    def score(signs: Array) -> Solution:
        def centred(weights: Array) -> Array:
            scores = graph.times(signs, weights)
            return scores - scores.mean()

        def gram(weights: Array) -> Array:
            return graph.transposed_times(signs, centred(weights))

        # Centring links every worker to every other, so there is one group.
        v = leading_vector(gram, jnp.zeros_like(graph.group), tol, max_steps)
        mostly_positive = v.params @ jnp.abs(v.params) >= 0
        return v._replace(params=centred(jnp.where(mostly_positive, v.params, -v.params)))

    return jax.lax.map(score, signs)
