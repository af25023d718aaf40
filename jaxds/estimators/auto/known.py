"""Correct the default's model by known answers.

The probabilities q are recalibrated by a penalised multinomial logistic regression,

    log p(k) = power · log q(k) + shift[k] + Σ_m bonus[m] · [m answered k] / √n + constant

whose Gaussian priors favour leaving q as it is, so that few known answers change little. The
workers' answers are then counted against p, which gives a corrected crowd. That crowd labels the
tasks, after a recalibration of its own. But if the uncorrected crowd, without any tempering,
predicts the known answers better, then the model holds, and only the tempering is removed.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jaxds._numerics.backend import tree_map, xp
from jaxds.data import Annotations
from jaxds.estimators.calibration import Calibration, probabilities
from jaxds.estimators.known import fix_known, folds
from jaxds.estimators.source import Source
from jaxds.model.crowd import Crowd
from jaxds.model.likelihood import infer
from jaxds.model.params import Params, weigh
from jaxds.model.votes import count_against, count_votes
from jaxds.solve.descent import scipy_lbfgs
from jaxds.solve.loop import MAX_STEPS, Stopping

# The standard deviations of the Gaussian priors. The first is that of the power's logarithm.
POWER_SPREAD, SHIFT_SPREAD, BONUS_SPREAD = 0.8, 0.5, 1.0

_ENOUGH = 50  # known tasks that can confirm the model
_LEAST_VOTE = 0.01  # the vote's weight once they have


class Correction(NamedTuple):
    crowd: Crowd
    calibration: Calibration
    # That of the uncorrected crowd, against which the answers were counted, if they were.
    first: Calibration | None = None


def correct(
    crowd: Crowd,
    calibration: Calibration,
    source: Source,
    gold: np.ndarray,
    weights: np.ndarray | None,
    recount: Callable[[Params], Crowd] | None,
) -> tuple[Correction, np.ndarray]:
    """The corrected model, and each known task's probabilities from a fit that left it out.

    Args:
        gold: A class position for each task of the source's sample, or -1.
        weights: For each of those tasks, one over the probability that it was checked.
        recount: Makes the corrected crowd from counts. Without it the crowd stays as it is.
    """
    known, classes = source.sample.data.select(gold >= 0), gold[gold >= 0]
    weights = np.ones(len(classes)) if weights is None else weights[gold >= 0]
    weights = weights * weights.sum() / (weights @ weights)  # they sum to the effective sample size
    weights *= known.answered() | (known.task_evidence is not None)  # the others get no label

    def fit(used: np.ndarray) -> Correction:
        first = recalibrate(crowd, calibration, known, classes, weights * used)
        if recount is None:
            return Correction(crowd, first)
        # The recalibration must see the known tasks as it will see the others: counted as unknown.
        counts = source.count(partial(probabilities, crowd, first))
        second = recalibrate(recount(counts), calibration, known, classes, weights * used)
        change = known_less_inferred(crowd, first, known, np.where(used, classes, -1))
        return Correction(recount(tree_map(xp.add, counts, change)), second, first)

    held_out, fold = np.empty((len(classes), len(known.classes))), folds(classes)
    for number in np.unique(fold):
        held_out[fold == number] = probabilities(*fit(fold != number)[:2], known)[fold == number]
    independent = calibration._replace(correlation=0.0, vote_weight=_LEAST_VOTE)
    plain, right = probabilities(crowd, independent, known), (np.arange(len(classes)), classes)
    gain = weights @ np.log(held_out[right] / plain[right])
    if (
        calibration.correlation
        and calibration.vote_weight < 1
        and gain < 0 < weights.sum() - _ENOUGH
    ):
        return Correction(crowd, independent), plain
    return fit(fold >= 0), held_out


def known_less_inferred(
    crowd: Crowd, calibration: Calibration, data: Annotations, gold: np.ndarray, *weights: Any
) -> Params:
    """By how much the counts change when the known tasks are given their classes."""
    inferred = probabilities(crowd, calibration, data, *weights[:1])
    return count_against(data, fix_known(inferred, gold) - inferred, *weights)


def recalibrate(
    crowd: Crowd, calibration: Calibration, known: Annotations, classes: Any, weights: np.ndarray
) -> Calibration:
    """The calibration with the regression's coefficients, from tasks that have these classes."""
    tasks, workers, size = known.shape
    logs = np.log(np.asarray(probabilities(crowd, calibration, known)).clip(1e-12))
    counted = calibration.worker_weights
    depth = count_votes(known, None if counted is None else counted[known.worker], float).sum(1)
    order = np.arange(size) if calibration.order is None else calibration.order
    cells = known.task * size + np.argsort(order)[known.answer], known.worker
    votes = weigh(1 / np.sqrt(np.maximum(depth, 1))[known.task], known.share, "label")
    # One row for each task and class, and a column for each shift and bonus, scaled by its prior.
    columns = [
        SHIFT_SPREAD * sparse.kron(np.ones((tasks, 1)), sparse.eye_array(size)),
        BONUS_SPREAD * sparse.coo_array((votes, cells), (logs.size, workers)),
    ]
    design, hits = sparse.hstack(columns, format="csr"), np.equal.outer(classes, np.arange(size))

    transposed = design.T.tocsr()

    def loss(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        sharpened = np.exp(POWER_SPREAD * coefficients[0]) * logs
        logits = sharpened + (design @ coefficients[1:]).reshape(logs.shape)
        beliefs, total = infer(None, logits)
        value = coefficients @ coefficients / 2 + weights @ (total - logits[hits])
        residuals = (weights[:, None] * (beliefs - hits)).ravel()
        of_power = POWER_SPREAD * sharpened.ravel() @ residuals
        return value, coefficients + np.r_[of_power, transposed @ residuals]

    fitted = scipy_lbfgs(loss, np.zeros(1 + design.shape[1]), Stopping(1e-6, MAX_STEPS)).params
    power, shift, bonus = np.split(fitted, [1, 1 + size])
    return calibration._replace(
        power=np.exp(POWER_SPREAD * power[0]),
        shift=SHIFT_SPREAD * shift,
        bonus=BONUS_SPREAD * bonus,
    )
