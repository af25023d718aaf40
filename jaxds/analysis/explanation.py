"""Why a task got its label: terms that add up to its log-odds against another class.

The terms are the class's share, the task's own prior, each answer, the steps by which a rule then
discounts them, and a remainder. The remainder is whatever makes the sum equal the result's own
log-odds, so an explanation adds up for every method. The vote has no odds, and is told in votes.
"""

from typing import NamedTuple

import numpy as np

from jaxds._numerics.backend import on_numpy
from jaxds.checks.scores import TIE
from jaxds.data import Annotations, responses
from jaxds.fitting.result import Result, labelling_crowd
from jaxds.model.crowd import Crowd, factors, label_logs
from jaxds.model.rules import Rule

SHARE, TASK_PRIOR = "class share", "task prior"
KNOWN, REMAINDER = "known answer", "rest of the method"
# The steps of a rule that follow the sum of the answers, in order. Each has the arguments that it
# uses, and the factor that turns one off, or None where leaving it out does.
STEPS: dict[str, dict[str, float | None]] = {
    "discount for shared errors": {"correlation": 0.0},
    "mix with the vote": {"vote_weight": 0.0},
    "correction from known answers": {"power": None, "shift": None, "bonus": None},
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


def explain(result: Result, tasks: np.ndarray, against: np.ndarray | None = None) -> Explanation:
    """Explain distinct tasks against a class for each, or by default against the runner-up."""
    data, each = result.data.in_numpy().select(tasks), np.arange(len(tasks))
    rows = np.flatnonzero(np.isin(np.arange(len(result.data.tasks)), tasks)[result.data.task])
    probabilities, label = result.probabilities[tasks], result.positions[tasks].clip(0)
    rules, crowd = _without_steps(result.rule), labelling_crowd(result)
    if crowd is None:
        share, support = _support(result, rules[0], data)
    else:
        share, support = _factors(crowd, result.data, tasks, rows)
    share = np.broadcast_to(share, probabilities.shape)
    prior = np.zeros(probabilities.shape)
    if data.task_evidence is not None and result.rule.name != "vote":
        prior = np.asarray(data.task_evidence) * result.rule.shared.get("evidence_votes", 1)
    summed = share + prior
    np.add.at(summed, data.task, support)
    rival = _runner_up(probabilities, summed, label) if against is None else against

    def lead(scores: np.ndarray) -> np.ndarray:
        return scores[each, label] - scores[each, rival]

    def log_odds(found: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
        lost = np.minimum(found[each, label], found[each, rival]) < _FLOOR
        return np.where(lost, otherwise, lead(np.log(found.clip(_FLOOR))))

    total = so_far = lead(summed)
    terms = {SHARE: lead(share), TASK_PRIOR: lead(prior)}
    if result.rule.name != "vote" and crowd is None:
        with on_numpy():
            stages = [np.asarray(rule.apply(result.params, data)) for rule in rules]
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
    own = np.arange(len(rows))
    weights = support[own, label[data.task]] - support[own, rival[data.task]]
    return Explanation(rival, total, terms, rows, data.task, weights)


def _runner_up(probabilities: np.ndarray, summed: np.ndarray, label: np.ndarray) -> np.ndarray:
    """The likeliest other class. Among equals, as beside a known answer, the answers decide."""
    others = np.where(np.arange(probabilities.shape[1]) == label[:, None], -1, probabilities)
    best = others.max(axis=1, keepdims=True)
    return np.where(others >= best - TIE * np.abs(best), summed, -np.inf).argmax(axis=1)


def _without_steps(rule: Rule) -> list[Rule]:
    """The rule with none of `STEPS`, with the first, and so on up to the whole rule."""
    rules = [rule]
    for step in reversed(STEPS.values()):
        per_worker, shared = (
            {
                name: x * step[name] if name in step else x
                for name, x in arrays.items()
                if step.get(name, 1) is not None
            }
            for arrays in rules[0][1:]
        )
        rules.insert(0, Rule(rule.name, per_worker, shared))
    return rules


@on_numpy()
def _factors(
    crowd: Crowd, data: Annotations, tasks: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`_support` for a crowd, which states both. It may read any of the labels, so it gets all."""
    share = np.broadcast_to(factors(crowd, data).truth, data.shape[::2])[tasks]
    support = np.maximum(label_logs(crowd, data)[rows], np.log(_FLOOR))
    return share, support if data.share is None else support * data.share[rows, None]


def _support(result: Result, rule: Rule, data: Annotations) -> tuple[np.ndarray, np.ndarray]:
    """What the rule gives each class with no answer, and what each answer alone adds to that."""
    given, which = np.unique(responses(data), return_inverse=True)
    worker, answer = np.array(np.divmod(given, len(data.classes)), np.int32)
    # One task for each kind of answer, and a last one with none.
    own = np.arange(len(given), dtype=np.int32)
    alone = Annotations(own, worker, answer, None, range(len(own) + 1), data.workers, data.classes)
    with on_numpy():
        found = np.asarray(rule.apply(result.params, alone))
    if rule.name == "vote":
        share = np.zeros(len(data.classes))
    else:
        found = np.log(found.clip(_FLOOR))
        share = found[-1]
    support = (found - share)[which]
    return share, support if data.share is None else support * data.share[:, None]
