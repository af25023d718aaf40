"""Why a task got its label: what each answer says for it, against its rival."""

import numpy as np

from jaxds._numerics.backend import on_numpy
from jaxds.checks.agreement import vote_counts
from jaxds.checks.scores import leaders
from jaxds.data import Annotations, responses
from jaxds.fitting.result import Result

_FLOOR = 1e-12  # keeps the weight of an answer that rules a class out finite


def rivals(result: Result, tasks: np.ndarray) -> np.ndarray:
    """The class to explain each label against: the vote's if that is another, or the runner-up."""
    standing = result.probabilities[tasks] + 2 * leaders(vote_counts(result.data)[tasks])
    standing[np.arange(len(tasks)), result.positions[tasks]] = -1
    return standing.argmax(axis=1)


def answer_weights(result: Result, rows: np.ndarray) -> np.ndarray:
    """How far each of these answers, alone, moves the log-odds of the label to its rival.

    The result's own rule is asked, whatever it is. Under the posterior the weights and the prior's
    log-odds add up to the task's. Leaving one answer out instead would show nothing on a task
    that the others settle. For the vote a weight is in votes, as it has no odds.
    """
    data = result.data
    task, classes = data.task[rows], len(data.classes)
    given, which = np.unique(responses(data)[rows], return_inverse=True)
    worker, answer = np.array(np.divmod(given, classes), np.int32)
    # One task for each kind of answer, and a last one with none.
    own = np.arange(len(given), dtype=np.int32)
    alone = Annotations(own, worker, answer, None, range(len(own) + 1), data.workers, data.classes)
    with on_numpy():
        support = np.asarray(result.rule.apply(result.params, alone))
    if result.rule.name != "vote":
        support = np.log(np.maximum(support, _FLOOR))
    support = support - support[-1]
    weights = support[which, result.positions[task]] - support[which, rivals(result, task)]
    return weights if data.share is None else weights * data.share[rows]
