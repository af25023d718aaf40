"""Tables of numbers with a row for each task: its features, or a model's probabilities."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxds.data import Annotations, Names
from jaxds.errors import SHOWN_COLUMNS, InputError, count, listing, show
from jaxds.io.read import columns
from jaxds.io.read.beside import finite_numbers
from jaxds.io.read.names import match_names
from jaxds.io.read.options import Options
from jaxds.io.read.sources import open_tables

_ROUNDING = 0.02  # allowed in the sum of a row of probabilities, and a little more for each class


class TaskTable(NamedTuple):
    """The numbers, as they were read."""

    source: str
    tasks: list[Hashable] | None  # None for an array, whose rows follow the data's tasks
    names: list[Hashable] | None  # of the columns, likewise
    values: np.ndarray


def read_task_table(source: Any, kind: str) -> TaskTable:
    """Read a file or a frame whose first column, or the one named so, is the task; or an array."""
    if isinstance(source, Mapping):
        return TaskTable(f"the {kind}", list(source), None, _array(list(source.values()), kind))
    if not hasattr(source, "columns") and isinstance(source, list) | hasattr(source, "shape"):
        return TaskTable(f"the {kind}", None, None, _array(source, kind))
    table = open_tables(source, Options(known_answers=True))[0]
    at = next((x[0] for x in columns.usual(table.names, "task") if x), 0)
    others = [other for other in table.used() if other != at]
    if table.height and not (filled := table.filled([at])).all():
        table = table.take(np.flatnonzero(filled | table.filled(others)))
    if not table.header or not others or not table.height:
        raise InputError(
            f"{table.source}: the {kind} need a header, a column of tasks and then columns of "
            "numbers, with at least one row"
        )
    task = table.column(at)
    if not task.filled.all():
        raise InputError(f"{table.locator()(int(task.filled.argmin()))}: the row has no task")
    values = np.column_stack([finite_numbers(table, other, "column") for other in others])
    tasks = [task.values[code] for code in task.codes.tolist()]
    return TaskTable(table.source, tasks, [table.names[other] for other in others], values)


def with_tasks_of(data: Annotations, table: TaskTable) -> Annotations:
    """The data with a task, without answers, for each row that names a new one."""
    if table.tasks is None:
        return data
    places = match_names(table.tasks, data.tasks, labels=False)
    new = dict.fromkeys(task for task, at in zip(table.tasks, places, strict=True) if at < 0)
    if new and data.task_covariates:
        raise InputError(
            f"{table.source} has tasks that the labels lack, and whose covariates are therefore "
            f"unknown: {listing(new)}. Leave their rows out"
        )
    return replace(data, tasks=(*data.tasks, *new))


def rows_for(data: Annotations, table: TaskTable) -> np.ndarray:
    """The numbers in the order of the data's tasks, each of which needs exactly one row."""
    if table.tasks is None:
        if len(table.values) != len(data.tasks):
            raise InputError(
                f"{table.source} has {len(table.values):,} rows for {len(data.tasks):,} tasks. An "
                "array follows `data.tasks`: otherwise give a frame with a column of tasks"
            )
        return table.values
    places = match_names(table.tasks, data.tasks, labels=False)
    times = np.bincount(places, minlength=len(data.tasks))
    for wrong, problem in ((times == 0, "no row"), (times > 1, "several rows")):
        if names := [data.tasks[at] for at in np.flatnonzero(wrong).tolist()]:
            raise InputError(
                f"{table.source} has {problem} for {count(len(names), 'task')}: {listing(names)}. "
                "Give each task one"
            )
    return table.values[np.argsort(places)]


def columns_for(names: Names, table: TaskTable, kind: str, *, labels: bool) -> TaskTable:
    """The table with these columns, in this order. A class's column may also be `p_<class>`."""
    if table.names is None:
        if (width := table.values.shape[1]) != len(names):
            raise InputError(f"{table.source} has {width:,} columns, not {len(names):,}")
        return table
    places = match_names(names, table.names, labels=labels)
    if labels and (places < 0).any():
        places = match_names(names, [str(x).removeprefix("p_") for x in table.names], labels=True)
    if missing := [name for name, at in zip(names, places, strict=True) if at < 0]:
        raise InputError(
            f"{table.source} has no column for the {kind} {listing(missing)}. Its columns are "
            f"{listing(table.names, SHOWN_COLUMNS)}"
        )
    return table._replace(names=list(names), values=table.values[:, places])


def read_probabilities(table: TaskTable, data: Annotations) -> np.ndarray:
    """A probability for each task and class of the data."""
    values = rows_for(data, columns_for(data.classes, table, "class", labels=True))
    sums = values.sum(axis=1)
    wrong = (values < 0).any(axis=1) | (np.abs(sums - 1) > _ROUNDING + 0.005 * len(data.classes))
    if wrong.any():
        task = int(wrong.argmax())
        raise InputError(
            f"{table.source}: the numbers of task {show(data.tasks[task])} are no probabilities of "
            f"the classes {listing(data.classes)}. None may be negative, and they sum to "
            f"{sums[task]:.3g}, not 1. If a class has no answer, declare all with --classes"
        )
    return values / sums[:, None]


def _array(source: Any, kind: str) -> np.ndarray:
    try:
        values = np.asarray(source.toarray() if hasattr(source, "toarray") else source, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"the {kind} must be numbers, as many for each task: {error}") from None
    if values.ndim != 2 or not values.size:
        raise InputError(f"the {kind} need a row for each task, not the shape {values.shape}")
    if len(wrong := np.argwhere(~np.isfinite(values))):
        row, column = wrong[0]
        raise InputError(f"the {kind} hold {values[row, column]} in row {row}, column {column}")
    return values
