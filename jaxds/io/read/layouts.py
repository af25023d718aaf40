"""Decide which layout a table has, and say so wherever that took a judgement."""

import re
from dataclasses import replace
from pathlib import PurePath

import numpy as np

from jaxds.errors import InputError
from jaxds.io.read import columns
from jaxds.io.read.coded import Coded, concatenate
from jaxds.io.read.exports import read_export
from jaxds.io.read.long import find_roles, read_long
from jaxds.io.read.names import column_key
from jaxds.io.read.options import Options
from jaxds.io.read.table import Answers, Table
from jaxds.io.read.triples import are_alike, are_rows
from jaxds.io.read.wide import read_wide
from jaxds.notes.phrases import flag, listing, show
from jaxds.notes.reading import (
    chosen_sheet,
    paired_columns,
    three_columns_as_long,
    three_columns_as_matrix,
    worker_from_file_name,
)


def find_answers(tables: list[Table], options: Options, several: bool) -> Answers:
    """Read the one table that holds labels. `several` says that there are other files too."""
    if len(tables) == 1:
        return _read_table(tables[0], options, several)
    named = [table for table in tables if columns.count_roles(table.names, options) == 3]
    found, errors = [], []
    for table in sorted(named or tables, key=lambda table: -table.height * len(table.names)):
        try:
            found.append(_read_table(table, options, several=False))
        except InputError as error:
            errors.append(error)
    if not found:
        raise InputError(f"{errors[0]} For another sheet, use {flag('sheet', 'NAME')}.")
    if len(found) > 1:
        raise InputError(
            f"the labels could be in {' or in '.join(answers.source for answers in found)}. "
            f"Choose with {flag('sheet', 'NAME')}."
        )
    found[0].notes.insert(0, chosen_sheet(found[0].source))
    return found[0]


def _read_table(table: Table, options: Options, several: bool) -> Answers:
    if not table.height or not table.names:
        raise InputError(f"{table.source} holds no answers: it has no rows of data.")
    layout = options.layout or table.layout
    if layout in ("wide", "matrix"):
        return _wide(table, replace(options, layout=layout))
    if (answers := read_export(table, options)) is not None:
        return answers
    if not table.header and layout is None:
        return _read_unnamed(table, options)
    if options.worker is None and options.label is None and (stacked := _stack_pairs(table)):
        return replace(read_long(stacked, options), roles=None)
    roles = find_roles(table, options)
    if len(roles) == 3:
        if layout is None and options.worker is None:
            _check_not_wide(table, roles)
    elif several and roles.keys() == {"task", "label"} and _is_one_workers(table, roles):
        return _read_one_workers(table, options)
    elif layout is None and options.worker is None and options.label is None:
        return _wide(table, options, [role for role in columns.ROLES if role not in roles])
    return read_long(table, options)


def _wide(table: Table, options: Options, lacking: list[str] | None = None) -> Answers:
    answers = read_wide(table, options)
    if answers is None:
        raise columns.absent(table, lacking or columns.ROLES)
    return answers


def _read_unnamed(table: Table, options: Options) -> Answers:
    """Without a header, three columns may be (task, worker, label) or three workers."""
    if options.label is not None:
        return read_long(table, options)
    if len(table.names) == 3 and options.task is None and options.worker is None:
        if are_rows(*map(table.column, range(3))):
            answers = read_long(table, options)
            answers.notes.append(three_columns_as_long())
            return answers
        table.notes.append(three_columns_as_matrix())
    return _wide(table, options)


def _check_not_wide(table: Table, roles: dict[str, list[int]]) -> None:
    """In `item, expert, model, label` the column `expert` holds answers, not people."""
    task, worker, label = (table.column(roles[role][0]) for role in columns.ROLES)
    name = table.names[roles["worker"][0]]
    if (
        column_key(name) != "worker"
        and len(roles["task"]) == 1
        and len(task.values) == task.filled.sum()
        and len(worker.values) > 1
        and are_alike(worker, label)
        and are_alike(label, worker)
    ):
        raise InputError(
            f"{table.source}: the column {show(name)} holds the same values as the labels "
            f"({listing(worker.values)}). If it holds one worker's answers, use "
            f"{flag('layout', 'wide')}; if it names the workers, use --layout long."
        )


def _stack_pairs(table: Table) -> Table | None:
    """Turn `task, worker1, label1, worker2, label2` into one row an answer."""
    slots: dict[str, dict[str, int]] = {"worker": {}, "label": {}}
    parsed = [re.fullmatch(r"(\D+)(\d+)(\D*)", column_key(name)) for name in table.names]
    for at, match in enumerate(parsed):
        for role, found in slots.items():
            if match and columns.usual([match[1] + match[3]], role):
                found[match[2]] = at
    if len(slots["worker"]) < 2 or slots["worker"].keys() != slots["label"].keys():
        return None
    numbers, paired = list(slots["worker"]), {at for role in slots for at in slots[role].values()}
    rows = np.repeat(np.arange(table.height), len(numbers))
    order = rows + np.tile(np.arange(len(numbers)), table.height) * table.height
    others = [at for at in range(len(table.names)) if at not in paired]
    stacked = [
        concatenate([table.column(found[number]) for number in numbers]).take(order)
        for found in slots.values()
    ]
    return replace(
        table,
        names=[*slots, *(table.names[at] for at in others)],
        cells=stacked + [table.column(at).take(rows) for at in others],
        height=len(rows),
        place=lambda row: table.place(row // len(numbers)),
        notes=[*table.notes, paired_columns(len(numbers))],
    )


def _is_one_workers(table: Table, roles: dict[str, list[int]]) -> bool:
    task = table.column(roles["task"][0])
    is_file = not table.source.startswith(("the frame", "the file", "standard input"))
    return is_file and len(task.values) == task.filled.sum()


def _read_one_workers(table: Table, options: Options) -> Answers:
    """Name the worker after the file, where each handed in a file of their own."""
    name = re.sub(r"(\.\w{2,7})?(\.(gz|bz2|xz|zip))?$", "", str(PurePath(table.source)), count=1)
    table.names.append("worker")
    table.cells.append(Coded(np.zeros(table.height, np.int32), [name]))
    table.notes.append(worker_from_file_name(name))
    return replace(read_long(table, options), roles=None)
