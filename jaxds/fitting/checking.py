"""The checks around a fit, for labels in memory and for streamed ones alike."""

from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from jaxds.checks.agreement import agreement
from jaxds.checks.flags import Flags, describe_flags
from jaxds.checks.habits import MIN_LABELS, given_answers
from jaxds.checks.overlap import identifiability_warnings
from jaxds.checks.sampling import sample
from jaxds.checks.scores import leaders
from jaxds.data import REPEATS, Annotations
from jaxds.fitting.gold_draw import judge_by_fit, judge_gold
from jaxds.fitting.methods import Method
from jaxds.fitting.record import has_few_labels
from jaxds.fitting.result import Fit
from jaxds.fitting.running import run_method
from jaxds.fitting.task_evidence import TaskNumbers, learn_evidence
from jaxds.io.read.ratings import is_scale, looks_like_ratings
from jaxds.phrases import count, listing

_OFTEN = 0.05  # of all answers
_CLOSER = 0.1  # by which ordinal agreement exceeds nominal agreement on a scale
_REPEAT_RULES = {
    "share": "a worker's answers to a task share one vote (--repeats changes this)",
    "all": "each counts as a rating of its own, but a worker is never paired with itself",
    "first": "only a worker's first answer to a task counts",
    "last": "only a worker's last answer to a task counts",
}


def checked_fit(
    method: Method,
    data: Annotations,
    given: dict[str, Any],
    source: Any,
    numbers: TaskNumbers | None = None,
) -> Fit:
    """`run_method`, with the tests of any known answers and with any evidence on the tasks."""
    if not given.get("ordered") and not data.scale and _look_like_ratings(data):
        data = replace(data, notes=(*data.notes, looks_like_ratings(len(data.classes))))
    insists, classifier = given.get("gold_sample") == "random", None
    given, draw, about_gold = judge_gold(data, method, given)
    if numbers is not None:
        given |= numbers.options()
        data, classifier = learn_evidence(data, numbers, method, given, draw)
        source = replace(source, task_evidence=data.task_evidence)
    result = run_method(method, data, given, source, draw)
    result = result if insists else judge_by_fit(result)
    return replace(result, warnings=(*about_gold, *result.warnings), classifier=classifier)


def with_findings(
    result: Fit, labels: Annotations, tested: Flags, counting: list[str], is_sample: bool = False
) -> Fit:
    """The result with all notes and warnings: of the data, of the fit and of the workers.

    Args:
        result: From `checked_fit`.
        labels: Its labels, in any order.
        tested: The tests of the workers, on all labels of the job.
        counting: From `describe_counting`, also of all labels.
        is_sample: Whether the job has more tasks than the result.
    """
    data, history = result.data, result.options.get("history")
    overlap = identifiability_warnings(labels, bool(history and history.covers_most))
    overlap = [
        f"in a sample of {count(len(data.tasks), 'task')}, " * is_sample + x for x in overlap
    ]
    few = has_few_labels(data, tested, history.counts) if history else tested.too_few_labels
    few_labels, flagged = describe_flags(data.workers, tested._replace(too_few_labels=few))
    known = [f"{result.is_gold.sum():,} tasks have a known answer"] * (result.draw is not None)
    return replace(
        result,
        tested=tested,
        notes=(*data.notes, *counting, *result.notes, *few_labels, *known),
        warnings=(*data.warnings, *overlap, *result.warnings, *flagged, *_erased(labels, result)),
    )


def count_ties(data: Annotations, probabilities: np.ndarray) -> int:
    """The number of tasks on which several classes are the most probable."""
    several = np.einsum("nk->n", leaders(probabilities), dtype=np.int32) > 1
    return int(np.count_nonzero(data.answered() & several))


def describe_counting(rule: str, repeated: int, tied: int) -> list[str]:
    """Notes on so many repeated answers, which count by this rule, and tied tasks."""
    notes = []
    if repeated and rule in REPEATS:
        answers = f"{count(repeated, 'answer')} {'is' if repeated == 1 else 'are'}"
        notes.append(f"{answers} repeated (same task and worker): {_REPEAT_RULES[rule]}")
    if tied:
        tasks = f"{count(tied, 'task')} {'is' if tied == 1 else 'are'}"
        notes.append(f"{tasks} tied: the label is the first of the tied classes")
    return notes


def _erased(data: Annotations, result: Fit) -> list[str]:
    """A warning of classes that workers often give, and that no task gets."""
    tasks = np.bincount(result.positions + 1, minlength=len(data.classes) + 1)[1:]
    given = given_answers(data).sum(axis=0) * (not data.scale)  # a mean is seldom a scale's end
    erased = (tasks == 0) & (given >= max(_OFTEN * given.sum(), MIN_LABELS))
    if not erased.any():
        return []
    return [
        f"no task gets {listing(compress(data.classes, erased))} as its label, though workers give "
        f"{given[erased].sum() / given.sum():.0%} of their answers so. Known answers would show "
        "whether the fit has erased a real class (--gold)"
    ]


def _look_like_ratings(data: Annotations) -> bool:
    """Whether the classes are a scale, on which answers to one task lie close together.

    Numbered classes that have no order show no more ordinal agreement than nominal.
    """
    if not is_scale(data.classes):
        return False
    part = sample(data.in_numpy())
    near, nominal = agreement(part, ordered=True).alpha, agreement(part).alpha
    return near is not None and nominal is not None and near > nominal + _CLOSER
