"""Known answers in an iterative fit.

A task whose class is known needs no inference: its answers are counted straight into the
confusion matrices, beside the regulariser's pseudo-labels. For EM that is exactly the fit with
the task's posterior held at its class.
"""

from jaxds._numerics.arrays import best_order, one_hot, safe_log
from jaxds._numerics.backend import Array, ArrayLike, jit, tree_map, xp
from jaxds.data import Annotations
from jaxds.model.likelihood import posterior, tally
from jaxds.model.params import Params
from jaxds.model.votes import tally_votes, vote_params
from jaxds.model.weights import float_type, weigh

# The odds, in logs, by which the known answers must favour another order of the classes over
# the one in which the crowd beats chance. One surprising task cannot give them, and three can.
_CONVINCING = 7.0
_DOUBT = 0.05  # mixed into the posteriors that are compared, which are often too sure


@jit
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
    counts, others = count_known(data, gold, weights, task_weights)
    start = reorder(plain, known_order(plain, data, gold, task_weights))
    # Where the crowd mistakes one class for another, so does its vote.
    votes = tally_votes(data, weights, others)
    order = known_order(
        vote_params(tally_votes(data, weights, task_weights)), data, gold, task_weights
    )
    target = vote_params(tree_map(lambda x, count: x[..., order] + count, votes, counts))
    return start, others, tree_map(lambda x, count: smoothing * x + count, target, counts)


@jit
def count_known(
    data: Annotations, gold: ArrayLike, weights: ArrayLike | None, task_weights: ArrayLike | None
) -> tuple[Params, Array]:
    """The known tasks' answers and classes as counts, and task weights that leave them out."""
    dtype = float_type(weights, task_weights)
    known = weigh(one_hot(gold, len(data.classes), dtype=dtype), task_weights, "task")
    others = weigh((xp.asarray(gold) < 0).astype(dtype), task_weights, "task")
    return Params(tally(data, known, weights), known.sum(axis=0)), others


def reorder(params: Params, order: ArrayLike) -> Params:
    """The parameters in which class k is what class `order[k]` was."""
    return Params(params.confusion[..., order], params.prior[order])


def known_order(
    params: Params, data: Annotations, gold: ArrayLike, task_weights: ArrayLike | None = None
) -> Array:
    """Which of the model's classes each true class is."""
    classes = len(params.prior)
    known = weigh(one_hot(gold, classes, dtype=params.prior.dtype), task_weights, "task")
    beliefs = (1 - _DOUBT) * posterior(params, data) + _DOUBT / classes
    score = safe_log(beliefs).T @ known
    order, same = best_order(score[None])[0], xp.arange(classes)
    return xp.where(score[order, same].sum() - score.trace() > _CONVINCING, order, same)


def fix_known(probabilities: Array, gold: ArrayLike | None) -> Array:
    """Give each known task its class with certainty."""
    if gold is None:
        return probabilities
    known = one_hot(gold, probabilities.shape[1], dtype=probabilities.dtype)
    return xp.where(xp.asarray(gold)[:, None] >= 0, known, probabilities)
