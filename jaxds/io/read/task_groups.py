"""The column of `by=`, which gives each task a group."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from jaxds.errors import InputError
from jaxds.io.read import columns
from jaxds.io.read.coded import EMPTY
from jaxds.io.read.layouts import find_all
from jaxds.io.read.names import trim
from jaxds.io.read.options import Options
from jaxds.io.read.table import Answers, Table
from jaxds.notes.phrases import flag, show

_GROUP = "the group"  # a name for the column's copy, which may also be a part of the task


def find_with_groups(
    sources: list[list[Table]], options: Options
) -> tuple[Answers, dict[Any, Any]]:
    """The answers, and each task's group. The column is found as an answer or a worker would be."""
    places = [[columns.matches(x.names, options.by) for x in tables] for tables in sources]
    for tables, found in zip(sources, places, strict=True):
        if not any(len(at) == 1 for at in found):
            raise InputError(
                f"{tables[0].source} has no column {show(options.by)} to group the tasks by. "
                f"{columns.describe(tables[0])}"
            )

    def each(change: Callable[[Table, int], Table]) -> list[list[Table]]:
        pairs = (
            zip(tables, found, strict=True) for tables, found in zip(sources, places, strict=True)
        )
        return [[change(table, at[0]) for table, at in pair if at] for pair in pairs]

    copied = each(lambda table, at: table.with_columns({_GROUP: table.column(at)}))
    with suppress(InputError):  # in a wide table the column must not pass for a worker
        answers = find_all(each(_without_column), options)
        if answers.wide:
            return answers, _by_task(
                find_all(copied, replace(options, worker=[_GROUP], layout="wide"))
            )
    answers = find_all(sources, options)
    if answers.roles is not None:
        names = sources[0][0].names
        roles: Any = {role: [names[at] for at in found] for role, found in answers.roles.items()}
        options = replace(options, **roles, layout="long")
    return answers, _by_task(find_all(copied, replace(options, label=_GROUP)))


def _without_column(table: Table, at: int) -> Table:
    return table.select([other for other in range(len(table.names)) if other != at])


def _by_task(found: Answers) -> dict[Any, Any]:
    task, group = found.task, found.label.map(trim)
    rows = np.flatnonzero(task.filled & group.filled)
    first = np.full(len(task.values), EMPTY)
    first[task.codes[rows[::-1]]] = group.codes[rows[::-1]]
    if len(clashes := rows[first[task.codes[rows]] != group.codes[rows]]):
        row = int(clashes[0])
        raise InputError(
            f"{found.where(row)}: task {show(task.at(row))} is in the group {show(group.at(row))} "
            f"here, and in {show(group.values[first[task.codes[row]]])} before. If these are two "
            f"tasks, name both columns with {flag('task', 'A,B')}."
        )
    return {
        name: group.values[at] for name, at in zip(task.values, first, strict=True) if at != EMPTY
    }
