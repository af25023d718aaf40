"""Use known answers to correct the probabilities of the other tasks."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import softmax

from jaxds.data import Annotations
from jaxds.estimators.auto.job import Job
from jaxds.estimators.ebcc import Subtypes
from jaxds.model.params import Params
from jaxds.model.rules import Rule

_POWER_SPREAD, _SHIFT_SPREAD = 0.3, 0.5  # standard deviations of the priors, which few tasks obey
_OWN_CLASS = 8.0  # known tasks that it takes to halve the belief in a subtype's own class
_STEPS = 20


def refine(params: Params, rule: Rule, data: Annotations, gold: np.ndarray) -> dict[str, Any]:
    """The rule's power and shifts with which the known classes are most probable."""
    probabilities, classes = np.asarray(rule.apply(params, data.select(gold >= 0))), gold[gold >= 0]
    logs, size = np.log(probabilities.clip(1e-12)), probabilities.shape[1]
    hits = np.eye(size)[classes]
    centre = np.append(1.0, np.zeros(size))
    precision = np.append(_POWER_SPREAD, np.full(size, _SHIFT_SPREAD)) ** -2.0
    found = centre.copy()
    for _ in range(_STEPS):  # of Newton's method, damped, on a concave objective
        chances = softmax(found[0] * logs + found[1:], axis=1)
        centred = logs - (chances * logs).sum(axis=1, keepdims=True)
        gradient = np.append(np.sum(hits * centred), (hits - chances).sum(axis=0))
        gradient -= precision * (found - centre)
        curvature = np.diag(precision)
        curvature[0] += np.append(np.sum(chances * centred**2), (chances * centred).sum(axis=0))
        curvature[1:, 0] = curvature[0, 1:]
        curvature[1:, 1:] += np.diag(chances.sum(axis=0)) - chances.T @ chances
        step = np.linalg.solve(curvature, gradient)
        found += step / max(1, np.abs(step).max())
    return {"power": found[0].clip(0.1), "shift": found[1:]}


def learn_meaning(job: Job, fit: Subtypes) -> np.ndarray:
    """The classes of each subtype, from its own and those of the known tasks that fall in it."""
    counts = _OWN_CLASS * np.asarray(fit.subtype_classes)
    if job.gold is not None and (known := job.gold >= 0).any():
        labels = replace(job, data=job.data.select(known)).labels
        counts += labels.beliefs(fit.model).T @ np.eye(counts.shape[1])[job.gold[known]]
    return counts / counts.sum(axis=1, keepdims=True)
