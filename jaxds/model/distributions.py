"""The distribution of each answer that a crowd gives, and the checks that it has one."""

from dataclasses import replace

import numpy as np

from jaxds._numerics.backend import Array, is_traced, xp
from jaxds.data import Annotations
from jaxds.errors import InputError, NotApplicableError
from jaxds.model.crowd import Crowd, class_map, factors, is_density, label_logs

_ROUNDING = 1e-3  # allowed in a sum of probabilities
_TRIALS = 3


def answer_chances(crowd: Crowd, data: Annotations, states: Array | np.ndarray) -> Array:
    """The probability of each answer that a label might have had, given its task's state."""
    rows, state = xp.arange(len(data)), xp.asarray(states)[data.task]
    if (matrices := factors(crowd, data)).by_worker:
        return xp.exp(matrices.answers)[data.worker, :, state]
    answers = (np.full(len(data), x, np.int32) for x in range(len(data.classes)))
    logs = [label_logs(crowd, replace(data, answer=answer))[rows, state] for answer in answers]
    return xp.exp(xp.stack(logs, axis=1))


def has_dependent_answers(crowd: Crowd, data: Annotations) -> bool:
    """Whether changing some answers changes the log-probabilities of others."""
    if not hasattr(crowd.answers, "log_prob") or is_traced(before := label_logs(crowd, data)):
        return False
    for changed in np.random.default_rng(0).random((_TRIALS, len(data))) < 0.5:
        answer = (np.asarray(data.answer) + changed) % len(data.classes)
        other = replace(
            data, answer=answer, value=None if data.value is None else data.value + changed
        )
        if not np.allclose(label_logs(crowd, other)[~changed], before[~changed], equal_nan=True):
            return True
    return False


def require_independent(crowd: Crowd, data: Annotations, job: str) -> None:
    """Refuse a job that draws or predicts each answer from the task's state alone."""
    if has_dependent_answers(crowd, data):
        raise NotApplicableError(
            f"in {type(crowd.answers).__name__} one answer depends on another, and {job} needs "
            "them independent given the task's state. Model the dependence by hidden states, as "
            "parts.RandomEffect does, or compare fits by their aic or bic"
        )


def check_distributions(crowd: Crowd, data: Annotations) -> None:
    """Refuse a crowd whose probabilities do not sum to 1, as a fit would exploit that."""
    logs, classes = factors(crowd, data), class_map(crowd, data)
    states = np.arange(len(data.tasks)) % logs.truth.shape[-1]
    sums = [(crowd.truth, "states", xp.exp(x).sum(axis=-1)) for x in logs[1:3] if x is not None]
    if classes is not None:
        sums.append((crowd.truth, "classes of a state", classes.sum(axis=1)))
    if logs.by_worker:
        sums.append((crowd.answers, "answers", xp.exp(logs.answers).sum(axis=1)))
    elif not is_density(crowd, data) and not has_dependent_answers(crowd, data):
        sums.append((crowd.answers, "answers", answer_chances(crowd, data, states).sum(axis=1)))
    for part, over, values in sums:
        if len(data.classes) < 2 or is_traced(values):
            continue
        if len(wrong := np.extract(~np.isclose(values, 1, atol=_ROUNDING), values)):
            raise InputError(
                f"the probabilities of {type(part).__name__} sum to {wrong[0]:.4g} over the "
                f"{over}, and must sum to 1. Confusion matrices have the axes (worker, answer, "
                "state), log_prob returns logarithms, and a density needs read(numeric=True)"
            )
