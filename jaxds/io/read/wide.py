"""Tables with one row a task and one column a worker, or the other way round."""

from dataclasses import replace
from typing import Any

import numpy as np

from jaxds.io.read import columns
from jaxds.io.read.coded import Coded, concatenate
from jaxds.io.read.derived import check_workers, computed, stem
from jaxds.io.read.evidence import agreement, count_alike, thinned
from jaxds.io.read.gaps import skip_gaps
from jaxds.io.read.groups import Groups, answer_grid, by_agreement, by_names, row_agreement
from jaxds.io.read.long import combine, fill_down, pairs
from jaxds.io.read.options import Options
from jaxds.io.read.orientation import orient, swap
from jaxds.io.read.questions import ask
from jaxds.io.read.screening import Screening, holds_names, is_extra, may_be_long, screen
from jaxds.io.read.table import Answers, Table
from jaxds.io.read.tallies import find_counts, read_counts, whole_numbers
from jaxds.notes.reading import (
    better_tasks,
    columns_of_question,
    groups_of_columns,
    row_for_each_task,
    row_for_each_worker,
    unnamed_columns,
)

_WIDE, _TRANSPOSED = "--layout wide", "--layout transposed"


def read_wide(table: Table, options: Options, workers_in_rows: str = "") -> Answers | None:
    """Read a wide table or a matrix. None means that it is not one, if the user did not say so.

    `workers_in_rows` is "surely", or "likely" where the data may overturn it.
    """
    layout, guessing = options.layout, options.layout is None
    if layout == "transposed":  # the flags still name the tasks and the workers
        options = replace(options, task=options.worker, worker=options.task)
    bare = layout == "matrix" or not (table.header or table.text)
    given = columns.named(table, options.worker, "worker")
    task = columns.named(table, options.task, "task") or (
        [] if bare else _task_column(table, given, layout == "transposed")
    )
    gold = [] if bare else [at for group in columns.usual(table.names, "gold") for at in group]
    others = [at for at in range(len(table.names)) if at not in task + gold]
    grouped = not (given or bare or workers_in_rows) and (guessing or options.label is not None)
    doubts: list[str] = []
    if grouped and (groups := by_names(table, others, options, doubts)):
        return _read_question(table, task, groups, options)
    if counts := _count_columns(table, given, others, options):
        return replace(read_counts(table, _row_names(table, task), counts), positional=not task)

    found = Screening(given or others) if given or bare else screen(table, others, options)
    if found.workers:
        table, task = _whole_key(table, task, found, options)
    ids = _row_names(table, task)
    if not found.workers or (guessing and not _one_row_each(ids, found)):
        return None
    if guessing and not (task or given or bare) and may_be_long(table, found):
        return None
    answers = replace(_melt(table, ids, _named(table, found.workers)), positional=not task)
    empty = table.height * len(found.workers) - int(answers.label.filled.sum())
    turned = _turn(table, task, found, answers, options, workers_in_rows)
    if grouped and not turned:
        kinds = {str(table.names[kind[0]]): _named(table, kind) for kind in found.kinds}
        if groups := kinds if len(kinds) > 1 else by_agreement(table, found.workers, options):
            return _read_question(table, task, groups, options)
        check_workers(table, found.workers, options)
    if guessing and options.label is not None:
        return None

    names = [table.names[at] for at in task], answers.worker.values if table.header else None
    answers.notes += [
        row_for_each_worker() if turned else row_for_each_task(*names, empty),
        *found.notes,
    ]
    answers.warnings += found.warnings + doubts * (not turned)
    if len(gold) == 1 and gold[0] not in found.workers and not turned:
        answers.gold = pairs(ids, table.column(gold[0]))
    if options.missing is None:
        skip_gaps(answers, options, matrix=bare or not table.header, full=not empty)
    return answers


def _turn(
    table: Table,
    task: list[int],
    found: Screening,
    answers: Answers,
    options: Options,
    workers_in_rows: str,
) -> bool:
    """Make the rows the workers if the user, the header or the data says so. Tell whether so."""
    turned = bool(workers_in_rows) or options.layout == "transposed"
    if turned := turned or (
        len(task) == 1 and options.task is None and _names_workers(table, task[0])
    ):
        swap(answers)
    if options.layout is not None or options.task is not None or len(found.kinds) > 1:
        return turned
    # Arrays are tasks by workers by convention, which counts as much as a name.
    named = (
        (turned and workers_in_rows != "likely")
        or not (table.header or table.text)
        or (not turned and _is_named(table, task, found.workers))
    )
    as_it_is = _WIDE if table.header or task else "--layout matrix"
    keep, turn = (_TRANSPOSED, as_it_is) if turned else (as_it_is, _TRANSPOSED)
    return turned != orient(answers, options, keep, turn, named)


def _read_question(table: Table, task: list[int], groups: Groups, options: Options) -> Answers:
    """Read the columns of the question that the user chose, or of the only one."""
    names = list(groups)
    chosen = (
        [0] * (len(names) == 1) if options.label is None else columns.matches(names, options.label)
    )
    if len(chosen) != 1:
        first = [table.names[at] for at in groups[names[0]]]
        raise ask(table.source, names, f" {groups_of_columns(first)}")
    question = names[chosen[0]]
    workers = groups[question]
    table, task = _whole_key(table, task, Screening(list(workers)), replace(options, layout="wide"))
    answers = replace(
        _melt(table, _row_names(table, task), workers), positional=not task, question=question
    )
    answers.notes.append(columns_of_question(question, [table.names[at] for at in workers]))
    if options.missing is None:
        skip_gaps(
            answers,
            options,
            matrix=False,
            full=int(answers.label.filled.sum()) == table.height * len(workers),
        )
    return answers


def _count_columns(
    table: Table, given: list[int], others: list[int], options: Options
) -> list[int] | None:
    """The columns that count votes, if there are such."""
    if options.layout != "counts":
        guessing = options.layout is None and options.label is None
        return find_counts(table, others) if guessing else None
    plain = [at for at in others if not is_extra(table, at)]
    numbers = [
        at
        for at in plain
        if table.column(at).values and whole_numbers(table.column(at)) is not None
    ]
    sums = computed(table, numbers)
    return given or [at for at in numbers if at not in sums] or others


def _named(table: Table, positions: list[int]) -> dict[int, Any]:
    return {at: table.names[at] for at in positions}


def _is_named(table: Table, task: list[int], workers: list[int]) -> bool:
    """Whether the header says that rows are tasks, or that columns are workers."""
    stems = [stem(table.names[at]).replace("0", "") for at in workers]
    return any(columns.is_sure(table.names[at], "task") for at in task) or all(
        columns.usual([name], "worker") for name in stems
    )


def _whole_key(
    table: Table, task: list[int], found: Screening, options: Options
) -> tuple[Table, list[int]]:
    """Add the column that tells apart the rows of one name, if the workers agree in each."""
    if not task or len(table.column(task[-1]).values) == table.height:
        return table, task
    if options.task is not None:
        return fill_down(table, task), task
    for at in range(len(table.names)):
        if at in task or at in found.workers:
            continue
        key = sorted([*task, at])
        whole = fill_down(table, key)
        own, both = whole.column(task[0]), [whole.column(at) for at in key]
        repeats = own.filled.sum() - len(own.values)
        if repeats < 0.25 * table.height or len(whole.column(at).values) == table.height:
            continue
        if count_alike(*(column.codes[own.filled] for column in both)):
            continue
        # If that column names workers, and these are questions, the rows of a task agree instead.
        rows = thinned(table.height, 5_000)
        down = agreement(own.codes[rows], table.column(found.workers[0]).codes[rows])
        across = row_agreement(answer_grid(table, found.workers, options))
        if across.real and across.alpha > down.alpha:
            names = [[table.names[at] for at in part] for part in (task, key)]
            found.warnings = []
            return whole.noting(better_tasks(*names)), key
        if down.real and options.layout is None:
            found.workers = []
            break
    return table, task


def _row_names(table: Table, task: list[int]) -> Coded:
    return combine(table, task) if task else _row_numbers(table)


def _task_column(table: Table, workers: list[int], transposed: bool) -> list[int]:
    """The column with a usual name, or else one that holds names and not answers."""
    for role in ("worker", "task") if transposed else ("task",):
        usual = [at for group in columns.usual(table.names, role) for at in group]
        usual = [at for at in usual if at not in workers and table.column(at).values]
        if usual:  # of several, the first that names the most rows
            return [max(usual, key=lambda at: len(table.column(at).values))]
    used = [at for at in range(len(table.names)) if table.column(at).values]
    if used and used[0] not in workers and holds_names(table, used):
        return used[:1]
    # A task column further right must differ in every row, and not be named like a comment.
    unique = [at for at in used if len(table.column(at).values) == table.height > 2]
    unique = [at for at in unique if at not in workers and not is_extra(table, at)]
    if len(unique) == 1 and table.header:
        return (
            unique if holds_names(table, unique + [at for at in used if at not in unique]) else []
        )
    return []


def _names_workers(table: Table, position: int) -> bool:
    name = table.names[position : position + 1]
    return bool(columns.usual(name, "worker")) and not columns.usual(name, "task")


def _row_numbers(table: Table) -> Coded:
    numbers = range(table.height)
    return Coded(np.array(numbers, np.int32), list(map(str, numbers) if table.text else numbers))


def _one_row_each(ids: Coded, found: Screening) -> bool:
    """A long table with unusual column names repeats its tasks; a wide one hardly does."""
    rows = ids.filled.sum()
    return len(ids.values) == rows or (len(found.workers) > 2 and 2 * len(ids.values) >= rows)


def _melt(table: Table, ids: Coded, workers: dict[int, Any]) -> Answers:
    """List the filled cells, row by row."""
    filled = [np.flatnonzero(table.column(at).filled).astype(np.int32) for at in workers]
    label = concatenate([table.column(at).take(r) for at, r in zip(workers, filled, strict=True)])
    if table.beside:  # a row without an answer has its covariates too
        filled.append(np.arange(table.height, dtype=np.int32))
        label = concatenate([label, Coded(np.full(table.height, -1, np.int32), [])])
    rows = np.concatenate(filled)
    order = np.argsort(rows, kind="stable")
    rows = rows[order]
    column = np.repeat(np.arange(len(filled), dtype=np.int32), list(map(len, filled)))[order]
    column[column == len(workers)] = -1
    names, where = _distinct(list(workers.values())), table.locator()
    answers = Answers(
        table.source,
        ids.take(rows),
        Coded(column, names),
        label.take(order),
        lambda at: where(rows[at]) + f", column {names[column[at]]!r}" * int(column[at] >= 0),
        beside={key: cells.take(rows) for key, cells in table.beside.items()},
        wide=True,
        notes=list(table.notes),
        warnings=list(table.warnings),
    )
    if renamed := [name for name, at in zip(names, workers, strict=True) if name != workers[at]]:
        answers.warnings.append(unnamed_columns(renamed))
    return answers


def _distinct(names: list[Any]) -> list[Any]:
    seen: dict[Any, None] = {}
    for name in names:
        base = "unnamed" if name in ("", None) else name
        name, copy = base, 1
        while name in seen:
            copy += 1
            name = f"{base} ({copy})"
        seen[name] = None
    return list(seen)
