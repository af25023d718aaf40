"""Probabilities that allow for what the model leaves out, such as workers who err together."""

from typing import Any

from jaxds._numerics.arrays import row_sums, safe_log, take_rows
from jaxds._numerics.backend import Array, ArrayLike, jit, xp
from jaxds.data import Annotations
from jaxds.model.likelihood import infer, sum_by_task
from jaxds.model.params import Params
from jaxds.model.votes import count_votes
from jaxds.model.weights import Weights, weigh


@jit
def hedged(
    params: Params,
    data: Annotations,
    weights: Weights,
    *,
    worker_weights: Array | None = None,
    correlation: Array | None = None,
    subtype_confusion: Array | None = None,
    subtype_prior: Array | None = None,
    subtype_classes: Array | None = None,
    vote_weight: ArrayLike = 0.0,
    order: Array | None = None,
    power: ArrayLike | None = None,
    shift: ArrayLike = 0.0,
) -> Array:
    """The posterior with each answer discounted, mixed with the vote. With no keyword it is plain.

    Args:
        params: The confusion matrices and the prior.
        data: The labels.
        weights: One a label.
        worker_weights: (workers,) the weight of each one's answers; near copies share one vote.
        correlation: (workers,) of each one's errors with the others'. Beside n other votes, an
            answer's evidence is divided by the design effect, 1 + n · correlation.
        subtype_confusion: (workers, answer, subtypes) in place of the confusion matrices.
        subtype_prior: (subtypes,) in place of the prior.
        subtype_classes: (subtypes, classes) the probability of each class in each subtype.
        vote_weight: The weight of the vote, which has one more vote spread over the classes.
        order: (classes,) the answer that is a vote for each class, if not its own.
        power: Last, the probabilities are raised to this,
        shift: (classes,) and these are added to their logarithms.
    """
    weight: Any = weights
    if worker_weights is not None:
        weight = weigh(take_rows(worker_weights, data.worker), weights, "label")
    votes = count_votes(data, weight, params.prior.dtype)
    votes, depth = votes if order is None else votes[:, order], row_sums(votes)
    if correlation is not None:
        weight = 1.0 if weight is None else xp.asarray(weight)
        others = xp.maximum(take_rows(depth, data.task) - weight, 0)
        weight = weight / (1 + take_rows(correlation, data.worker) * others)
    if subtype_confusion is None or subtype_prior is None:
        subtype_confusion, subtype_prior = params
    beliefs, _ = infer(subtype_prior, sum_by_task(safe_log(subtype_confusion), data, weight))
    beliefs = beliefs if subtype_classes is None else beliefs @ subtype_classes
    voted = (votes + 1 / votes.shape[1]) / (depth[:, None] + 1)
    mixed = (1 - vote_weight) * beliefs + vote_weight * voted
    if power is None:
        return mixed
    return infer(xp.ones_like(params.prior), power * safe_log(mixed) + shift)[0]
