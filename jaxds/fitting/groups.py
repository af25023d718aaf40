"""The groups of `by=`, as positions."""

import numpy as np

from jaxds.data import Annotations, Groups
from jaxds.errors import InputError
from jaxds.io.read.names import match_names
from jaxds.notes.phrases import listing

_MOST = 100  # the table of differences has a row for each two groups and a class


def find_groups(data: Annotations) -> Groups | None:
    """The groups that have a task of the data, in order of first appearance."""
    if not data.groups:
        return None
    tasks = match_names(list(data.groups), data.tasks, labels=False).tolist()
    # A missing value, None or NaN, is no group.
    given = {
        at: x
        for at, x in zip(tasks, data.groups.values(), strict=True)
        if at >= 0 and x is not None and x == x
    }
    names = {name: at for at, name in enumerate(dict.fromkeys(given.values()))}
    if not 1 <= len(names) <= _MOST:
        raise InputError(
            f"--by needs from 1 to {_MOST} groups among the tasks, and found {len(names):,}: "
            f"{listing(names) or 'it names no task of the data'}"
        )
    of_task = np.full(len(data.tasks), -1)
    of_task[list(given)] = [names[name] for name in given.values()]
    return Groups(tuple(names), of_task)
