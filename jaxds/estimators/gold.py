"""Known answers in an iterative fit.

A task whose class is known needs no inference: its answers are counted straight into the
confusion matrices, beside the regulariser's pseudo-labels. For EM that is exactly the fit with
the task's posterior held at its class.
"""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxds.arrays import best_order, safe_log
from jaxds.data import Annotations
from jaxds.model import Params, float_type, posterior, tally, weigh
from jaxds.votes import tally_votes, vote_params

# The odds, in logs, by which the known answers must favour another order of the classes over
# the one in which the crowd beats chance. One surprising task cannot give them, and three can.
_CONVINCING = 7.0
_DOUBT = 0.05  # mixed into the posteriors that are compared, which are often too sure


@jax.jit
def use_gold(
    plain: Params,
    data: Annotations,
    gold: ArrayLike,
    weights: ArrayLike | None,
    task_weights: ArrayLike | None,
    smoothing: ArrayLike,
) -> tuple[Params, Array, Params]:
    """The start, the task weights and the pseudo-labels of a fit that uses `gold`.

    `gold` holds a class position for each task, or -1. `plain` is a fit that did not see it.
    """
    classes, dtype = len(data.classes), float_type(*plain)
    known = weigh(jax.nn.one_hot(gold, classes, dtype=dtype), task_weights, "task")
    others = weigh((jnp.asarray(gold) < 0).astype(dtype), task_weights, "task")
    counts = Params(tally(data, known, weights), known.sum(axis=0))
    order = _order(plain, data, known)
    start = Params(plain.confusion[..., order], plain.prior[order])
    # Where the crowd mistakes one class for another, so does its vote.
    votes = tally_votes(data, weights, others)
    order = _order(vote_params(tally_votes(data, weights, task_weights)), data, known)
    target = vote_params(jax.tree.map(lambda x, count: x[..., order] + count, votes, counts))
    return start, others, jax.tree.map(lambda x, count: smoothing * x + count, target, counts)


def _order(params: Params, data: Annotations, known: Array) -> Array:
    """Which of the model's classes each true class is."""
    classes = len(params.prior)
    beliefs = (1 - _DOUBT) * posterior(params, data) + _DOUBT / classes
    score = safe_log(beliefs).T @ known
    order, same = best_order(score[None])[0], jnp.arange(classes)
    return jnp.where(score[order, same].sum() - score.trace() > _CONVINCING, order, same)


def fix_known(probabilities: Array, gold: ArrayLike | None) -> Array:
    """Give each known task its class with certainty."""
    if gold is None:
        return probabilities
    known = jax.nn.one_hot(gold, probabilities.shape[1], dtype=probabilities.dtype)
    return jnp.where(jnp.asarray(gold)[:, None] >= 0, known, probabilities)
