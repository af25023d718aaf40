"""The rule of `auto`: several models' posteriors as one, tempered for errors that go together.

With p_j the posterior of model j, and n the number of votes that a task has,

    pool ∝ (∏_j p_j ^ w_j) ^ (1 / (1 + (n − 1) ρ))

This is a logarithmic opinion pool, and its exponent is one over Kish's design effect. The pool is
then mixed with the vote, and known answers may recalibrate it.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxds._numerics.arrays import row_peaks, row_sums, safe_log, take_rows
from jaxds._numerics.backend import Array, ArrayLike, jit, on_numpy, xp
from jaxds.data import Annotations
from jaxds.model.coins import coin_evidence
from jaxds.model.likelihood import infer, sum_by_task
from jaxds.model.params import Params
from jaxds.model.votes import count_votes
from jaxds.model.weights import Weights, weigh


@jit
def pooled(
    params: Params,
    data: Annotations,
    weights: Weights,
    *,
    priors: Array,
    model_weights: Array,
    correlation: ArrayLike,
    vote_weight: ArrayLike,
    order: Array,
    confusions: Array | None = None,
    accuracies: Array | None = None,
    worker_weights: Array | None = None,
    discounts: Array | None = None,
    power: ArrayLike = 1.0,
    shift: ArrayLike = 0.0,
    bonus: Array | None = None,
    evidence_votes: ArrayLike | None = None,
) -> Array:
    """The probabilities of each task's classes.

    Args:
        params: Not used: the models are in the keywords.
        data: The labels.
        weights: One a label.
        priors: (models, truth)
        model_weights: (models,) w, which sums to 1.
        correlation: ρ.
        vote_weight: The weight of the vote, which has one more vote spread over the classes.
        order: (classes,) the crowd's name for each class, which known answers may overrule.
        confusions: (workers, models, answer, truth), or in their place
        accuracies: (workers,) those of the one-coin model alone.
        worker_weights: (workers,) the weight of each one's answers. Copies share one vote.
        discounts: (workers,) a factor on each one's log-likelihoods.
        power: The recalibration raises the probabilities to this,
        shift: (classes,) adds these to their logarithms,
        bonus: (workers,) and adds each of these, over √n, to the class that its worker answered.
        evidence_votes: A task's other evidence counts as so many more votes, and is tempered with
            them. Without this it is added after the tempering.
    """
    weight = weights
    if worker_weights is not None:
        weight = weigh(take_rows(worker_weights, data.worker), weights, "label")
    votes = count_votes(data, weight, priors.dtype)
    depth, flat = row_sums(votes)[:, None], xp.ones_like(priors[0])
    if accuracies is not None:
        joint = coin_evidence(accuracies, 1 - accuracies, data, weight)
    else:
        table = xp.einsum("j,mjak->mak", model_weights, safe_log(xp.asarray(confusions)))
        table = table if discounts is None else table * discounts[:, None, None]
        joint = sum_by_task(table, data, weight)
    joint += model_weights @ safe_log(priors)
    voted, sources, untempered = (votes + 1 / len(flat)) / (depth + 1), depth, 0
    if (evidence := data.task_evidence) is not None:
        voted = infer(flat, xp.log(voted) + evidence)[0]
        if evidence_votes is None:
            untempered = evidence
        else:
            joint, sources = joint + evidence_votes * evidence, depth + evidence_votes
    joint = joint / (1 + correlation * xp.maximum(sources - 1, 0)) + untempered
    mixed = (1 - vote_weight) * infer(flat, joint)[0] + vote_weight * voted
    if bonus is None:
        return mixed[:, order]
    extra = count_votes(data, weigh(take_rows(bonus, data.worker), weights, "label"), flat.dtype)
    extra /= xp.sqrt(xp.maximum(depth, 1))
    return infer(flat, power * safe_log(mixed[:, order]) + shift + extra[:, order])[0]


def pooled_models(per_worker: Mapping[str, Any], shared: Mapping[str, Any]) -> list[Params]:
    """Each model of a pool of matrices, with the classes in the result's order."""
    if "confusions" not in per_worker:
        return []
    confusions, priors = (
        x[..., shared["order"]] for x in (per_worker["confusions"], shared["priors"])
    )
    return [Params(confusions[:, at], prior) for at, prior in enumerate(priors)]


@on_numpy()
def untempered(probabilities: Any, data: Annotations, shared: Mapping[str, Any]) -> Any:
    """About what a rule's probabilities would be without its tempering, if it has any.

    Answers that are counted against tempered ones would make good workers look poor.
    """
    if "model_weights" not in shared:
        return probabilities
    power = 1 + shared["correlation"] * np.maximum(data.depth - 1, 0)
    sharp = (probabilities / row_peaks(probabilities)[:, None]) ** power[:, None]
    return sharp / row_sums(sharp)[:, None]
