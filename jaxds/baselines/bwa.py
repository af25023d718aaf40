"""BWA (Li, Rubinstein and Cohn, WWW 2019): a weighted mean of each class against the rest."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxds.baselines.common import FLOOR, params_from_beliefs
from jaxds.data import Annotations
from jaxds.methods import Estimate
from jaxds.model import float_type, tally
from jaxds.rules import Rule
from jaxds.solve import MAX_STEPS
from jaxds.votes import count_votes, vote, weighted_means

PRIOR_LABELS = 15.0  # the authors' a: every worker is taken to have given so many usual answers


def run_bwa(data: Annotations, *, tol: float = 1e-6, max_steps: int = MAX_STEPS) -> Estimate:
    means, precision, change, steps = _fit(data, tol, max_steps)
    rule = Rule("weighted-vote", {"precision": precision}, {"usual": means.mean(axis=0) + FLOOR})
    params = params_from_beliefs(data, means / means.sum(axis=1, keepdims=True))
    return Estimate(params, None, change <= tol, steps, rule=rule)


@jax.jit
def _fit(data: Annotations, tol: ArrayLike, max_steps: ArrayLike) -> tuple[Array, ...]:
    """Update the tasks' means and the workers' precisions in turn. Each has a column a class."""
    classes, shares = len(data.classes), vote(data)
    counts = count_votes(data, None, float_type())
    # The vote flatters the workers, so the authors scale its error rate up by 4 (1 - 1/K).
    error = jnp.sum(counts * (1 - shares)) / counts.sum() / classes * 4 * (1 - 1 / classes)
    given = tally(data, jnp.ones_like(shares[:, :1]))[..., 0]

    def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
        means, _, _, steps = state
        hits = tally(data, means).diagonal(axis1=1, axis2=2)
        residuals = tally(data, means**2).sum(axis=1) - 2 * hits + given
        load = given.sum(axis=1, keepdims=True)
        precision = (PRIOR_LABELS + load) / (PRIOR_LABELS * (error + FLOOR) + residuals)
        new = weighted_means(data, None, precision, means.mean(axis=0))
        return new, precision, jnp.abs(new - means).max(), steps + 1

    start = shares, given, jnp.asarray(jnp.inf, shares.dtype), jnp.asarray(0)
    return jax.lax.while_loop(lambda state: (state[2] > tol) & (state[3] < max_steps), step, start)
