"""Decide which layout a table has, and say so wherever that took a judgement."""

import re
from dataclasses import replace

import numpy as np

from jaxds.errors import InputError
from jaxds.io.read import columns
from jaxds.io.read.beside import find_beside
from jaxds.io.read.build import join_sources
from jaxds.io.read.coded import Coded, concatenate
from jaxds.io.read.doubts import check_in_tasks
from jaxds.io.read.exports import read_export
from jaxds.io.read.long import combine, find_roles, given_roles, read_long
from jaxds.io.read.names import column_key
from jaxds.io.read.options import Options
from jaxds.io.read.orientation import orient, swap
from jaxds.io.read.questions import SeveralQuestions, holds_classes
from jaxds.io.read.records import unnest_table
from jaxds.io.read.stacking import owner, stack
from jaxds.io.read.table import Answers, Table
from jaxds.io.read.tallies import read_listed_counts, with_frequencies
from jaxds.io.read.triples import are_alike, are_rows
from jaxds.io.read.wide import read_wide
from jaxds.notes.phrases import flag, listing, show
from jaxds.notes.reading import (
    chosen_sheet,
    nested_keys,
    paired_columns,
    three_columns_as_long,
    three_columns_as_matrix,
    worker_from_file_name,
)


def find_all(sources: list[list[Table]], options: Options) -> Answers:
    """Read the tables of all sources as one."""
    sources = [[unnest_table(table) for table in tables] for tables in sources]
    if (joined := stack(sources, options)) is not None:
        answers = _read_table(joined, replace(options, layout="long"), several=False)
    else:
        answers = join_sources([find_answers(x, options, len(sources) > 1) for x in sources])
    check_in_tasks(answers, options)
    return answers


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
    if not found and isinstance(errors[0], SeveralQuestions):
        raise errors[0]
    if not found:
        raise InputError(f"{errors[0]} For another sheet, use {flag('sheet', 'NAME')}.")
    asked = [error for error in errors if isinstance(error, SeveralQuestions)]
    if asked and len(found) == 1 and not named:
        raise InputError(
            f"{asked[0]} Choose its sheet too, or another, with {flag('sheet', 'NAME')}."
        )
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
    table = _set_aside(table, options)
    if options.layout == "counts":
        return _read_counts(table, options)
    whole = with_frequencies(table, options)
    answers = _read_rows(whole, options, several)
    return answers if whole is table else replace(answers, roles=None)


def _set_aside(table: Table, options: Options) -> Table:
    """Take the columns beside the answers out of the table, unless the user gave them a role."""
    if not (found := find_beside(table, options)):
        return table
    table = replace(table, beside={key: table.column(at) for key, at in found.items()})
    given = {
        at
        for positions in given_roles(table, replace(options, label=None)).values()
        for at in positions
    }
    if columns.usual(table.names, "worker"):  # in a long table a group may be a part of the task
        given |= {at for (keyword, _), at in found.items() if keyword == "by"}
    return table.select(
        [at for at in range(len(table.names)) if at in given or at not in found.values()]
    )


def _read_rows(table: Table, options: Options, several: bool) -> Answers:
    layout = options.layout or table.layout
    if table.layout == "sparse":
        rows, cols, entries = map(table.column, range(3))
        return Answers(
            table.source, rows, cols, entries, table.locator(), wide=True, positional=True
        )
    if layout in ("wide", "matrix"):
        return _wide(table, replace(options, layout=layout))
    if layout != "transposed" and (answers := read_export(table, options)) is not None:
        return answers
    if table.layout == "keyed":
        return _read_keyed(table, options)
    if layout == "transposed":
        return _wide(table, options)
    if not table.header and layout is None:
        return _read_unnamed(table, options)
    if options.worker is None and options.label is None and (stacked := _stack_pairs(table)):
        return replace(read_long(stacked, options), roles=None)
    if layout is not None or options.worker is not None:
        return read_long(table, options)
    worker = [at for group in columns.usual(table.names, "worker") for at in group]
    if worker and _is_long(table, worker[0], options):
        roles = find_roles(table, options)
        if len(roles) == 3:
            _check_not_wide(table, roles)
        if "worker" in roles:
            return read_long(table, options)
    if several and (name := owner(table)) and _is_one_workers(table, options):
        column = Coded(np.zeros(table.height, np.int32), [name])
        table = table.with_columns({"worker": column}).noting(worker_from_file_name(name))
        return replace(read_long(table, options), roles=None)
    if _lists_counts(table):
        return _read_counts(table, options)
    return read_wide(table, options) or read_long(table, options)


def _is_long(table: Table, worker: int, options: Options) -> bool:
    """Whether a table with a column that is named like a worker has a row for each answer."""
    if not (options.task is not None or columns.usual(table.names, "task")):
        return False
    if columns.usual(table.names, "label") or (
        options.label is not None and columns.matches(table.names, options.label)
    ):
        return True
    repeats = len(table.column(worker).values) < table.column(worker).filled.sum()
    return repeats and columns.is_sure(table.names[worker], "worker")


def _read_keyed(table: Table, options: Options) -> Answers:
    """Two levels of keys, of which the outer are more often the tasks."""
    answers = read_long(replace(table, layout="long"), replace(options, layout="long"))
    turned = options.layout == "transposed"
    if turned:
        swap(answers)
    elif options.layout is None and options.task is None:
        turned = orient(answers, options, "--layout long", "--layout transposed")
    answers.notes.append(nested_keys(turned))
    return answers


def _lists_counts(table: Table) -> bool:
    """Whether the columns are a task, a label and its number of votes."""
    keys = set(map(column_key, table.names))
    return (
        len(keys) == 3
        and bool(keys & {"count", "n", "votes"})
        and all(
            columns.usual([name for name in table.names if column_key(name) != "votes"], role)
            for role in ("task", "label")
        )
    )


def _read_counts(table: Table, options: Options) -> Answers:
    if not _lists_counts(table) and options.frequency is None:
        return _wide(table, options)
    last = [
        at for at, name in enumerate(table.names) if column_key(name) in ("count", "n", "votes")
    ]
    (count, *_) = columns.named(table, options.frequency, "frequency") or last
    rest = [at for at in range(len(table.names)) if at != count]
    roles = find_roles(table.select(rest), options)
    if lacking := [role for role in ("task", "label") if role not in roles]:
        raise columns.absent(table, lacking)
    task = combine(table, [rest[at] for at in roles["task"]])
    return read_listed_counts(table, task, rest[roles["label"][0]], count)


def _wide(table: Table, options: Options) -> Answers:
    answers = read_wide(table, options)
    if answers is None:
        raise columns.absent(table, columns.ROLES)
    return answers


def _read_unnamed(table: Table, options: Options) -> Answers:
    """Without a header, three columns may be (task, worker, label) or three workers."""
    three = len(table.names) == 3 and options.task is not None and options.worker is not None
    if options.label is not None or three:
        return read_long(table, options)
    if len(table.names) == 3 and options.task is None and options.worker is None:
        first, second, label = map(table.column, range(3))
        if are_rows(first, second, label):
            answers = read_long(table, options)
            if answers.roles is None or answers.roles["task"] == [0]:
                answers.notes.append(three_columns_as_long())
            return answers
        table = table.noting(three_columns_as_matrix())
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
    if not all(holds_classes(table.column(at)) for at in slots["label"].values()):
        return None  # `response1` is what was judged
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
        beside={key: column.take(rows) for key, column in table.beside.items()},
        notes=[*table.notes, paired_columns(len(numbers))],
    )


def _is_one_workers(table: Table, options: Options) -> bool:
    """Whether a table names no worker, and has one label for each task."""
    if columns.count_roles(table.names, options) < 2:
        return False
    roles = find_roles(table, options)
    if roles.keys() != {"task", "label"}:
        return False
    task = combine(table, roles["task"])
    return len(task.values) == task.filled.sum()
