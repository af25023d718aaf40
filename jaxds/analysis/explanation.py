"""Why a task got its label: terms that add up to its log-odds against another class.

The terms are the class's share, the task's own prior, each answer, the steps of the calibration,
and a remainder. An answer's weight is the log-ratio of two entries of its worker's matrix, times
the worker's weight. The remainder is whatever makes the sum equal the result's own log-odds, so an
explanation adds up for every method. The vote has no odds, and is explained in votes.
"""

from typing import Any, NamedTuple

import numpy as np

from jaxds._numerics.arrays import safe_log
from jaxds.checks.scores import TIE
from jaxds.data import Annotations
from jaxds.estimators import calibration
from jaxds.fitting.result import Fit
from jaxds.model.crowd import class_logs, class_map, has_states, is_local, label_logs
from jaxds.model.params import weigh

SHARE, TASK_PRIOR = "class share", "task prior"
KNOWN, REMAINDER = "known answer", "rest of the method"
# The steps of a calibration that follow the sum of the answers, and the field that turns each on.
STEPS = {
    "discount for shared errors": "correlation",
    "mix with the vote": "vote_weight",
    "correction from known answers": "power",
}
_FLOOR = 1e-300  # a smaller probability has lost its digits
_ROUNDING = 1e-9


class Explanation(NamedTuple):
    """Of some tasks. A positive figure speaks for the label, and a negative one for the rival."""

    rival: np.ndarray  # (tasks,)
    total: np.ndarray  # (tasks,) infinite where the rival is ruled out
    terms: dict[str, np.ndarray]  # (tasks,) each, all but the answers
    rows: np.ndarray  # (answers,) their rows in the data
    task: np.ndarray  # (answers,) positions among these tasks
    weights: np.ndarray  # (answers,)


def explain(result: Fit, tasks: np.ndarray, against: np.ndarray | None = None) -> Explanation:
    """Explain distinct tasks against a class for each, or by default against the runner-up."""
    result.require_classes("an explanation")
    data, each = result.data.in_numpy().select(tasks), np.arange(len(tasks))
    rows = np.flatnonzero(np.isin(np.arange(len(result.data.tasks)), tasks)[result.data.task])
    probabilities, label = result.probabilities[tasks], result.positions[tasks].clip(0)
    in_votes = result.calibration.is_plain_vote
    share, support = _evidence(result, data, tasks, rows)
    prior = np.zeros(probabilities.shape)
    if data.task_evidence is not None and not in_votes:
        order, votes = result.calibration.order, result.calibration.evidence_votes
        prior = data.task_evidence[:, slice(None) if order is None else order] * (votes or 1)
    summed = share + prior
    np.add.at(summed, data.task, support)
    rival = _runner_up(probabilities, summed, label) if against is None else against

    def lead(scores: np.ndarray) -> np.ndarray:
        return scores[each, label] - scores[each, rival]

    def log_odds(beliefs: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
        lost = np.minimum(beliefs[each, label], beliefs[each, rival]) < _FLOOR
        return np.where(lost, otherwise, lead(np.log(beliefs.clip(_FLOOR))))

    total = so_far = lead(summed)
    terms = {SHARE: lead(share), TASK_PRIOR: lead(prior)}
    if not in_votes and has_states(result.crowd, result.data):  # then the answers do not add up
        total = log_odds(probabilities, so_far)
    elif not in_votes and is_local(result.crowd, result.data):
        stages = [calibration.probabilities(result.crowd, x, data) for x in _stages(result)]
        before = log_odds(stages[0], so_far)
        for name, stage in zip(STEPS, stages[1:], strict=True):
            after = log_odds(stage, before)
            terms[name], so_far, before = after - before, so_far + after - before, after
        # Where the rival's probability merely underflowed, the terms still know its size.
        total = log_odds(probabilities, np.where(so_far > -np.log(_FLOOR) - 1, so_far, np.inf))
    gold = result.is_gold[tasks] & (label != rival)
    total = np.where(gold, np.inf, np.where(np.abs(total) < _ROUNDING, 0, total))
    terms[REMAINDER], terms[KNOWN] = np.where(gold, 0, total - so_far), np.where(gold, np.inf, 0)
    terms = {name: np.where(np.abs(x) < _ROUNDING, 0, x) for name, x in terms.items()}
    each_row = np.arange(len(rows))
    weights = support[each_row, label[data.task]] - support[each_row, rival[data.task]]
    return Explanation(rival, total, terms, rows, data.task, weights)


def _runner_up(probabilities: np.ndarray, summed: np.ndarray, label: np.ndarray) -> np.ndarray:
    """The likeliest other class. Among equals, as beside a known answer, the answers decide."""
    others = np.where(np.arange(probabilities.shape[1]) == label[:, None], -1, probabilities)
    best = others.max(axis=1, keepdims=True)
    return np.where(others >= best - TIE * np.abs(best), summed, -np.inf).argmax(axis=1)


def _stages(result: Fit) -> list[calibration.Calibration]:
    """The calibration with none of `STEPS`, with the first, and so on up to the whole."""
    stages = [result.calibration]
    for field in reversed(STEPS.values()):
        off: Any = None if field == "power" or getattr(stages[0], field) is None else 0.0
        stages.insert(0, stages[0]._replace(**{field: off}))
    return stages


def _evidence(
    result: Fit, data: Annotations, tasks: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The log-prior of each task's classes, and what each of its answers adds to them."""
    crowd, settings = result.crowd, result.calibration
    if settings.is_plain_vote:
        votes = np.equal.outer(data.answer, np.arange(len(data.classes))) * 1.0
        return np.zeros(data.shape[::2]), weigh(votes, data.share, "label")
    has_matrices = not hasattr(crowd.answers, "log_prob") or hasattr(crowd.answers, "task_log_prob")
    if has_matrices or class_map(crowd, result.data) is not None:
        support: Any = safe_log(result.params.confusion[data.worker, data.answer])
    elif is_local(crowd, result.data):
        support = label_logs(crowd, data)
    else:  # it may read any of the labels, so it gets all
        support = np.maximum(label_logs(crowd, result.data)[rows], np.log(_FLOOR))
    for factors in (settings.worker_weights, settings.discounts):
        support = support if factors is None else support * factors[data.worker, None]
    share = class_logs(crowd, result.data) if settings.shares is None else np.log(settings.shares)
    share = safe_log(result.params.prior) if has_states(crowd, result.data) else share
    share = np.broadcast_to(share, result.data.shape[::2])[tasks]
    return share, weigh(support, data.share, "label")
