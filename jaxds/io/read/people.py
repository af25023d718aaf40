"""The answers of judges and of people as one set of labels, on the people's tasks."""

from dataclasses import replace
from typing import Any

import numpy as np

from jaxds.data import Annotations, Names, first_answers, take_labels, take_names
from jaxds.errors import InputError, count, listing
from jaxds.io.read.names import match_names
from jaxds.io.read.ratings import as_numbers


def side_by_side(judges: Annotations, people: Annotations, ordered: bool) -> Annotations:
    """The judges are the first workers. Of repeated answers only the first that counts is kept."""
    task = match_names(people.tasks, judges.tasks, labels=False)
    if not judges.answered()[task[task >= 0]].any():
        raise InputError(
            f"the people answered none of the judges' tasks. They have {listing(people.tasks, 3)}, "
            f"and the judges {listing(judges.tasks, 3)}."
        )
    classes, of_judges, of_people = _classes(judges, people, ordered)
    own, theirs = first_answers(judges), first_answers(people)
    warnings = []
    if absent := take_names(people.tasks, np.flatnonzero(task < 0)):
        task[task < 0] = len(judges.tasks) + np.arange(len(absent))
        warnings.append(
            f"found {count(len(absent), 'task')} of the people that no judge answered: "
            f"{listing(absent)}"
        )
    if not ordered and (more := classes[len(judges.classes) :]):
        warnings.append(
            f"the people answer {listing(more)}, which no judge does. If that means one of "
            f"{listing(judges.classes)}, write them alike"
        )
    labels = (
        np.r_[judges.task[own], task[people.task[theirs]]],
        np.r_[judges.worker[own], len(judges.workers) + people.worker[theirs]],
        np.r_[of_judges[judges.answer[own]], of_people[people.answer[theirs]]],
    )
    names = (*judges.tasks, *absent), (*judges.workers, *people.workers), classes
    both = Annotations(*labels, None, *names, clusters=judges.clusters, warnings=tuple(warnings))
    return both.select(np.isin(np.arange(len(both.tasks)), task[people.task[theirs]]))


def of_workers(data: Annotations, chosen: np.ndarray) -> Annotations:
    """The labels of the marked workers, with every task and class."""
    data = take_labels(replace(data, worker_covariates={}), chosen[data.worker])
    workers = take_names(data.workers, np.flatnonzero(chosen))
    return replace(data, worker=(np.cumsum(chosen) - 1)[data.worker], workers=workers)


def _classes(judges: Annotations, people: Annotations, ordered: bool) -> tuple[Names, Any, Any]:
    """All classes, and the positions among them of the judges' and of the people's."""
    found = match_names(people.classes, judges.classes, labels=True)
    more = take_names(people.classes, np.flatnonzero(found < 0))
    classes, own = (*judges.classes, *more), np.arange(len(judges.classes))
    found[found < 0] = len(own) + np.arange(len(more))
    if ordered and (values := as_numbers(classes)) is not None:
        rank = np.argsort(order := np.argsort(values))
        return tuple(take_names(classes, order)), rank[own], rank[found]
    if len(more) == len(people.classes) or (ordered and more):
        raise InputError(
            f"the people answer {listing(people.classes)}, and the judges "
            f"{listing(judges.classes)}. Write the classes alike, and declare them all with "
            "--classes (classes= in Python)."
        )
    return classes, own, found
