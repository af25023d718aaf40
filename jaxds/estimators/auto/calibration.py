"""Recalibrate the pool on known answers, by a penalised multinomial logistic regression.

    log p(k) = power · log pool(k) + shift[k] + Σ_m bonus[m] · [m answered k] / √n + constant

Gaussian priors centre all three on leaving the pool as it is, so few known answers change little.
"""

import numpy as np
from scipy import sparse
from scipy.special import log_softmax

from jaxds._numerics.backend import on_numpy
from jaxds.data import Annotations
from jaxds.estimators.gold import folds
from jaxds.model.rules import Rule
from jaxds.model.votes import count_votes
from jaxds.solve.descent import descend_in_numpy
from jaxds.solve.loop import MAX_STEPS, Stopping

# The priors' standard deviations.
POWER_SPREAD, SHIFT_SPREAD, BONUS_SPREAD = 0.3, 0.5, 1.0


def recalibrate(rule: Rule, known: Annotations, classes: np.ndarray) -> tuple[Rule, np.ndarray]:
    """The recalibrated rule, and each known task's probabilities from a fit that left it out."""
    tasks, workers, size = known.shape
    with on_numpy():
        logs = np.log(np.asarray(rule.apply(None, known)).clip(1e-12))
        weights = rule.per_worker.get("worker_weights", np.ones(workers))[known.worker]
        depth = count_votes(known, weights, float).sum(axis=1)
    # One row for each task and class, and one column for each coefficient, scaled by its prior.
    answer = np.argsort(rule.shared["order"])[known.answer]
    votes = np.ones(len(known)) if known.share is None else known.share
    votes = votes / np.sqrt(np.maximum(depth, 1))[known.task]
    columns = [
        POWER_SPREAD * logs.reshape(-1, 1),
        SHIFT_SPREAD * sparse.kron(np.ones((tasks, 1)), sparse.eye_array(size)),
        BONUS_SPREAD
        * sparse.coo_array(
            (votes, (known.task * size + answer, known.worker)), (logs.size, workers)
        ),
    ]
    design, hits = sparse.hstack(columns, format="csr"), np.eye(size)[classes]

    # A task without an answer gets no label, and so has nothing to teach.
    labelled = known.answered() | (known.task_evidence is not None)

    def predict(coefficients: np.ndarray) -> np.ndarray:
        return log_softmax(logs + (design @ coefficients).reshape(logs.shape), axis=1)

    def fit(used: np.ndarray) -> np.ndarray:
        def loss(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
            found = predict(coefficients)
            value = coefficients @ coefficients / 2 - used @ np.sum(hits * found, axis=1)
            residuals = used[:, None] * (np.exp(found) - hits)
            return value, coefficients + design.T @ residuals.ravel()

        return descend_in_numpy(loss, np.zeros(design.shape[1]), Stopping(1e-6, MAX_STEPS)).params

    held_out, fold = np.empty_like(logs), folds(classes)
    for number in np.unique(fold):
        held_out[fold == number] = np.exp(predict(fit(labelled & (fold != number)))[fold == number])
    power, shift, bonus = np.split(fit(labelled), [1, 1 + size])
    shared = {"power": 1 + POWER_SPREAD * power[0], "shift": SHIFT_SPREAD * shift}
    per_worker = {**rule.per_worker, "bonus": BONUS_SPREAD * bonus}
    return Rule(rule.name, per_worker, {**rule.shared, **shared}), held_out
