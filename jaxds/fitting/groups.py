"""The groups of `by=` and the clusters of `cluster=`, as positions."""

from collections.abc import Hashable, Mapping

import numpy as np

from jaxds.data import Annotations, Groups
from jaxds.errors import InputError
from jaxds.io.read.names import match_names
from jaxds.phrases import listing

_MOST = 100  # the table of differences has a row for each two groups and a class


def find_groups(data: Annotations) -> Groups | None:
    """The groups that have a task of the data, in order of first appearance."""
    if not data.groups:
        return None
    groups = _divide(data, data.groups)
    if not 1 <= len(groups.names) <= _MOST:
        raise InputError(
            f"--by needs from 1 to {_MOST} groups among the tasks, and found "
            f"{len(groups.names):,}: {listing(groups.names) or 'it names no task of the data'}"
        )
    return groups


def find_clusters(data: Annotations) -> np.ndarray | None:
    """A number for each task's cluster. A task that has none is alone in its own."""
    if not data.clusters:
        return None
    names, of_task = _divide(data, data.clusters)
    alone = of_task < 0
    if not names or len(names) + alone.sum() < 2:
        raise InputError(
            "--cluster needs two or more clusters among the tasks, such as prompts or documents, "
            f"and found {listing(names) or 'none: it names no task of the data'}"
        )
    return np.where(alone, len(names) + np.cumsum(alone) - 1, of_task)


def _divide(data: Annotations, values: Mapping[Hashable, Hashable]) -> Groups:
    tasks = match_names(list(values), data.tasks, labels=False).tolist()
    # A missing value, None or NaN, is no group.
    given = {
        at: x
        for at, x in zip(tasks, values.values(), strict=True)
        if at >= 0 and x is not None and x == x
    }
    names = {name: at for at, name in enumerate(dict.fromkeys(given.values()))}
    of_task = np.full(len(data.tasks), -1)
    of_task[list(given)] = [names[name] for name in given.values()]
    return Groups(tuple(names), of_task)
