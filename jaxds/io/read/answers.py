"""Tables of known answers: a truth to score against, or gold to fit with."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from jaxds.data import Annotations, Names
from jaxds.errors import InputError
from jaxds.io.read import columns, frames
from jaxds.io.read.coded import EMPTY, Coded, concatenate, encode, is_tidy
from jaxds.io.read.guards import guarded_names
from jaxds.io.read.lists import parts
from jaxds.io.read.names import GAP_WORDS, column_key, id_key, label_key, match_names
from jaxds.io.read.options import Options
from jaxds.io.read.ratings import as_numbers, nearest
from jaxds.io.read.sources import open_tables
from jaxds.io.read.table import Table
from jaxds.notes.phrases import SHOWN_COLUMNS, listing, show


def read_answers(source: Any, data: Annotations, *, unseen_classes: bool = False) -> np.ndarray:
    """Read one known class a task, as int32 positions in `data.classes`, -1 where unknown.

    `source` is a file, a frame, a pandas series, a mapping from task to class, or one class
    for each task of `data` in order. Tasks that are not in the data are ignored. A class that
    is not in the data is refused, or with `unseen_classes` gets position `len(data.classes)`.
    """
    return place_answers(*find_columns(open_answers(source), data), data, unseen_classes)


def with_own_tasks(table: Table, sample: Annotations) -> Annotations:
    """For data of which only a sample is at hand: its classes, with the table's keys for tasks."""
    if len(table.names) == 1:
        raise InputError(f"{table.source} has no task column. Give each answer with its task.")
    names = find_columns(table, sample)[1].values
    keys = names if is_tidy(names) else dict.fromkeys(map(id_key, names))
    return replace(sample.select([]), tasks=list(map(str, keys)))


def place_answers(
    table: Table, task: Coded, label: Coded, data: Annotations, unseen_classes: bool
) -> np.ndarray:
    """`read_answers` on these columns of a table."""
    where = table.locator()
    label = label.map(lambda value: found[0] if len(found := parts(value)) == 1 else value or None)
    if (orphans := label.filled & ~task.filled).any():
        row = int(orphans.argmax())
        raise InputError(f"{where(row)}: the answer {show(label.at(row))} has no task.")
    tasks = task.recode(match_names(task.values, data.tasks, labels=False), []).codes
    if (tasks == EMPTY).all():
        raise InputError(
            f"{table.source} names none of the tasks in the data. It has "
            f"{listing(task.values) or 'no rows'}, and the data has {listing(data.tasks[:3])}."
        )
    classes = _match_classes(label, data)
    rows = np.flatnonzero((tasks != EMPTY) & (classes != EMPTY))
    if not unseen_classes and (unknown := rows[classes[rows] >= len(data.classes)]).size:
        raise InputError(
            f"{where(unknown[0])}: {show(label.at(unknown[0]))} is not a class. The classes are "
            f"{listing(data.classes, SHOWN_COLUMNS)}. Correct it, or if it is a class that no "
            "worker chose, declare them all with --classes (classes= in Python)."
        )
    known = np.full(len(data.tasks), EMPTY, np.int32)
    known[tasks[rows[::-1]]] = classes[rows[::-1]]
    if (clashes := rows[known[tasks[rows]] != classes[rows]]).size:
        row = clashes[0]
        other = rows[(tasks[rows] == tasks[row]) & (classes[rows] != classes[row])][0]
        raise InputError(
            f"{where(row)}: task {show(task.at(row))} is {show(label.at(row))} here, but "
            f"{show(label.at(other))} at {table.place(other)}. Keep one of the two."
        )
    return np.minimum(known, len(data.classes), dtype=np.int32)


def _match_classes(label: Coded, data: Annotations) -> np.ndarray:
    """Each row's class. Unknown ones are numbered after the known, and a gap word is empty."""
    positions = match_names(label.values, data.classes, labels=True)
    for at in np.flatnonzero((positions == EMPTY) & data.scale).tolist():
        if (value := as_numbers([label.values[at]])) is not None:
            positions[at] = nearest(value, data.classes)[0]
    unknown: dict[str, int] = {}
    for at in np.flatnonzero(positions == EMPTY).tolist():
        if (key := label_key(label.values[at])) not in GAP_WORDS:
            positions[at] = len(data.classes) + unknown.setdefault(key, len(unknown))
    return label.recode(positions, []).codes


def open_answers(source: Any) -> Table:
    """The table that holds the answers."""
    if frames.is_pandas(source, "Series"):
        return _two_columns("the series", source.index, source)
    if isinstance(source, Mapping) and not (source and all(map(frames.is_list, source.values()))):
        return _two_columns("the mapping", list(source), list(source.values()))
    if frames.is_list(source):
        cells = source.to_list() if isinstance(source, pl.Series) else source
        cells = cells.tolist() if hasattr(cells, "tolist") else cells
        if cells and all(frames.is_list(row) and len(row) == 2 for row in cells):
            return _two_columns("the list", *zip(*cells, strict=True))
        if not any(isinstance(row, Mapping) for row in cells):
            return Table("the list", [0], [cells], len(cells), frames.row_number, header=False)
    tables = open_tables(source, Options(known_answers=True))
    named = [table for table in tables if columns.usual(table.names, "gold")] or [
        table for table in tables if columns.count_roles(table.names, Options()) == 2
    ]
    if len(tables) > 1 and len(named) != 1:
        raise InputError(
            f"the known answers could be in {listing(table.source for table in named or tables)}. "
            "Save the right sheet as a file of its own."
        )
    return (named or tables)[0]


def _two_columns(source: str, tasks: Any, labels: Any) -> Table:
    return Table(source, ["task", "label"], [tasks, labels], len(tasks), frames.row_number)


def find_columns(table: Table, data: Annotations) -> tuple[Table, Coded, Coded]:
    """Go by the usual names, and otherwise by which column holds the data's own names."""
    everything = [at for at in range(len(table.names)) if table.column(at).values]
    if len(table.names) == 1:
        table = _with_first_row(table, data, None, 0)
        if table.height != len(data.tasks):
            raise InputError(
                f"{table.source} has {table.height:,} answers and no task column, and the data "
                f"has {len(data.tasks):,} tasks. Give each answer with the name of its task."
            )
        tasks = Coded(np.arange(table.height, dtype=np.int32), list(data.tasks))
        return table, tasks, table.column(0)
    label = _usual(table, "gold", everything) or _usual(table, "label", everything)
    others = [at for at in everything if label != [at]]
    task = _usual(table, "task", others) or others
    if len(task) > 1:
        task = _holding(table, task, data.tasks, labels=False)[:1]
    label = [at for at in label or everything if at not in task]
    if len(label) > 1:
        label = _holding(table, label, data.classes, labels=True)
    if len(task) != 1 or len(label) != 1:
        raise InputError(
            f"{table.source}: known answers need one column named 'task' and one named 'label', "
            f"with at least one row. {columns.describe(table)}"
        )
    table = _with_first_row(table, data, task[0], label[0])
    return table, _unguarded(table.column(task[0]), data.tasks), table.column(label[0])


def _unguarded(task: Coded, known: Names) -> Coded:
    """Undo the apostrophes of `--draw-gold`. The `known` tasks may be only a sample."""
    if bare := guarded_names(task.values):
        if theirs := guarded_names(known):  # some tasks really have such names
            names = set(known)
            bare = {x: text for x, text in bare.items() if x not in theirs and text in names}
        return task.map(lambda name: bare.get(name, name))
    return task


def _usual(table: Table, role: str, among: list[int]) -> list[int]:
    groups = [[at for at in group if at in among] for group in columns.usual(table.names, role)]
    return next(filter(None, groups), [])


def _holding(table: Table, among: list[int], known: Any, *, labels: bool) -> list[int]:
    """The columns that hold the most of the known names, as a share of their own."""
    hits = {at: match_names(table.column(at).values, known, labels=labels) >= 0 for at in among}
    merit = {at: found.mean() if labels else found.sum() for at, found in hits.items()}
    return [at for at in among if merit[at] == max(merit.values())]


def _with_first_row(table: Table, data: Annotations, task: int | None, label: int) -> Table:
    """Put back a first row that passed for a header, but holds a class or a task of the data."""
    at, known = (label, data.classes) if task is None else (task, data.tasks)
    named = not table.header or not table.text or column_key(table.names[label]) == "label"
    if named or match_names([table.names[at]], known, labels=task is None)[0] < 0:
        return table
    cells = [concatenate([encode([name]), table.column(at)]) for at, name in enumerate(table.names)]

    def place(row: int) -> str:
        return table.place(row - 1) if row else "first row"

    return Table(table.source, [*range(len(cells))], cells, table.height + 1, place, header=False)
