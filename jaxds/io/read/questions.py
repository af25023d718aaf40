"""Tell the columns that could hold answers from those that describe a task or a worker."""

from collections.abc import Iterable

import numpy as np

from jaxds.io.read.coded import Coded, count_pairs
from jaxds.io.read.limits import MAX_CLASSES
from jaxds.io.read.table import Table

_NEARLY = 0.9
_FEW_ANSWERS = 6  # fewer cannot show whether a column repeats its values


def holds_classes(column: Coded) -> bool:
    """Whether a column repeats its values, as answers do and comments, times and ids do not."""
    answers = int(column.filled.sum())
    distinct = len(column.values)
    return 0 < distinct <= (min(answers / 2, MAX_CLASSES) if answers >= _FEW_ANSWERS else answers)


def answer_columns(
    sample: Table, task: Coded, worker: Coded, among: Iterable[int]
) -> tuple[list[int], list[int]]:
    """The columns that could be answers: those that differ within a task, and those that do not.

    What describes the worker, the task alone or the whole job is in neither list.
    """
    varying, steady = [], []
    for at in among:
        column = sample.column(at)
        if len(column.values) < 2 or not holds_classes(column):
            continue
        tasks, answers = _distinct(task, column), column.filled.sum()
        # No worker meets a task's text twice. Here and there it may be spelled in two ways.
        once = count_pairs(worker, column) >= _NEARLY * answers
        if once and _NEARLY**2 * count_pairs(task, column) <= tasks:
            continue
        if follows(column, task):
            steady += [at] * (len(column.values) < tasks)
        elif not follows(column, worker) or 2 * _distinct(worker, column) > answers:
            # A few comments among empty cells are too few for `holds_classes` to tell.
            comments = len(column.values) == answers < sample.height
            varying += [at] * (not comments)
    return varying, steady


def follows(column: Coded, groups: Coded) -> bool:
    """Whether a column has one value within each group."""
    return count_pairs(groups, column) == _distinct(groups, column)


def _distinct(groups: Coded, column: Coded) -> int:
    return np.unique(groups.codes[column.filled & groups.filled]).size
