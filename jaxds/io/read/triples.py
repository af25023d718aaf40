"""Tell (task, worker, label) rows from the answers of three workers, by the cells alone."""

import numpy as np

from jaxds.io.read.coded import Coded, concatenate, count_pairs
from jaxds.io.read.names import trim

# Two workers of a matrix can only give as many pairs of answers as there are pairs of classes,
# while (task, worker) rows seldom repeat: even five ratings of each stay at this share.
_DISTINCT_PAIRS = 0.2
_MOST = 0.8
# Among this many names, a task equals its label only by accident, far less often than
# even weak workers agree.
_MANY_NAMES = 10
_WEAK_AGREEMENT = 0.25


def are_rows(task: Coded, worker: Coded, label: Coded) -> bool:
    """Whether three columns are (task, worker, label), and not three workers."""
    if len(task.values) >= _MANY_NAMES and _agreement(task, label) >= _WEAK_AGREEMENT:
        return False
    alike = are_alike(task, label) and are_alike(worker, label)
    named = _is_name(task) & _is_name(worker)
    if not named[label.filled].all():
        # One row that lacks its task does not make a matrix of a thousand that have one.
        many = len(task.values) > _MANY_NAMES * len(label.values)
        return not alike and many and bool(named.mean() > _MOST)
    pairs, rows = count_pairs(task, worker), int(named.sum())
    if len(task.values) == rows:  # no task comes twice
        return not are_alike(worker, label)
    if alike:  # a tiny job, whose few ids are also classes
        return pairs == rows >= 2 * len(task.values)
    return pairs >= _DISTINCT_PAIRS * rows


def are_alike(column: Coded, other: Coded) -> bool:
    """Whether most cells of a column hold a value that the other column has too."""
    uses, theirs = column.counts(), set(map(trim, other.values))
    shared = np.array([trim(value) in theirs for value in column.values], bool)
    return bool(uses[shared].sum() >= _MOST * uses.sum())


def _agreement(left: Coded, right: Coded) -> float:
    one, other = np.split(concatenate([left, right]).codes, 2)
    both = left.filled & right.filled
    return int(((one == other) & both).sum()) / max(int(both.sum()), 1)


def _is_name(ids: Coded) -> np.ndarray:
    """A matrix has gaps in every column, and writes them as empty cells or as -1."""
    return ids.filled & ~ids.where((-1, "-1").__contains__)
