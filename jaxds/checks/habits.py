"""Workers who only ever give one answer: spammers, or rules that know when to speak."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from jaxds._numerics.arrays import count_each
from jaxds.checks.agreement import vote_counts
from jaxds.checks.scores import leaders
from jaxds.data import Annotations, remembered, responses
from jaxds.model.votes import count_votes

MIN_LABELS = 10  # on fewer, even the truth leaves an accuracy open by about 25 points each way
# Tasks of other classes that a constant worker must have met. One who tossed a coin would have
# given another answer on one of so many 97 times in 100.
_MISSED = 5
_HANDED_OUT = 0.9  # the share of tasks with the same number of answers
_RULE_KAPPA = 0.2  # sources of one class that agree this well with others know when to speak


@remembered
def given_answers(data: Annotations) -> np.ndarray:
    """How often each worker gave each answer, (workers, answer)."""
    _, workers, classes = data.shape
    return count_each(responses(data), workers * classes, data.share).reshape(workers, classes)


def constant_workers(data: Annotations) -> np.ndarray:
    """Who gives one answer whatever the task.

    A worker who was given tasks of one class also gives one answer, but there the others agree.
    So its answer must be theirs hardly more often than it is on tasks in general.
    """
    given = given_answers(data)
    single = one_answer_only(given)
    if not single.any() or are_rules(data):
        return np.zeros_like(single)
    if single.all():  # there are no others, but if most tasks are split, nobody looked at them
        return single & (np.median(np.count_nonzero(vote_counts(data), axis=1)) > 1)
    return ignore_tasks(given, count_misses(single, data))


def count_misses(single: np.ndarray, data: Annotations) -> tuple[np.ndarray, ...]:
    """What the vote of the others says of the workers of one answer. It adds up over tasks.

    Returns the tasks with a vote that each met, those on which it differed, the tasks that each
    class leads, and all tasks with a vote.
    """
    votes = np.asarray(count_votes(data, ~single[data.worker] * 1.0, float))
    judged, best = votes.sum(axis=1) > 0, leaders(votes)
    rows = np.flatnonzero(single[data.worker] & judged[data.task])
    wrong = ~best[data.task[rows], data.answer[rows]]
    met, missed = (np.bincount(data.worker[rows], x, len(single)) for x in (None, wrong))
    return met, missed, best[judged].sum(axis=0), judged.sum()


def ignore_tasks(given: np.ndarray, misses: tuple[np.ndarray, ...]) -> np.ndarray:
    """`constant_workers`, from `given_answers` and `count_misses`."""
    met, missed, led, judged = misses
    by_chance = 1 - (led / np.maximum(judged, 1))[given.argmax(axis=1)]
    return (missed >= _MISSED) & (missed > met * by_chance / 2)


def are_rules(data: Annotations) -> bool:
    """Whether most labels come from sources of one class, which choose when to speak.

    People are handed their tasks, so nearly all tasks have as many answers. Rules abstain, so the
    number varies, and where they speak they agree as spammers would not.
    """
    single = one_answer_only(given_answers(data))
    if 2 * data.load[single].sum() < max(len(data), 1):
        return False
    if np.bincount(data.depth).max() > _HANDED_OUT * len(data.tasks) and np.median(data.depth) > 1:
        return False
    rows = single[data.worker]
    if np.count_nonzero(given_answers(data), axis=1).max() == 1:
        return len(np.unique(data.answer)) > 1
    others = vote_counts(replace(data, share=None))[data.task[rows]]
    others[np.arange(len(others)), data.answer[rows]] -= 1
    table = sparse.eye_array(len(data.classes), format="csr")[data.answer[rows]].T @ others
    if np.count_nonzero(table.sum(axis=1)) < 2:
        return False
    table /= table.sum()
    chance = table.sum(axis=0) @ table.sum(axis=1)
    return bool(table.trace() - chance > _RULE_KAPPA * (1 - chance))


def one_answer_only(given: np.ndarray) -> np.ndarray:
    """Who gave the same answer many times and no other, from `given_answers`."""
    return (np.count_nonzero(given, axis=1) == 1) & (given.sum(axis=1) >= MIN_LABELS)
