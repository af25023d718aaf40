"""Tables with one row a task and one column a worker."""

from functools import partial
from typing import Any

import numpy as np

from jaxds.io.read import columns
from jaxds.io.read.classes import GAP_WORDS
from jaxds.io.read.coded import Coded, concatenate
from jaxds.io.read.long import combine, pairs, skip
from jaxds.io.read.names import label_key, match_names, number
from jaxds.io.read.options import Options
from jaxds.io.read.screening import Screening, holds_names, is_extra, may_be_long, screen
from jaxds.io.read.table import Answers, Table
from jaxds.notes.reading import (
    minus_one_as_class,
    row_for_each_task,
    row_for_each_worker,
    skipped_gap_words,
    unnamed_columns,
)


def read_wide(table: Table, options: Options) -> Answers | None:
    """Read a wide table or a matrix. None means that it is not one, if the user did not say so."""
    bare = options.layout == "matrix" or not (table.header or table.text)
    given = columns.named(table, options.worker, "worker")
    task = columns.named(table, options.task, "task") or (
        [] if bare else _task_column(table, given)
    )
    others = [at for at in range(len(table.names)) if at not in task]
    gold = [] if bare else [at for group in columns.usual(table.names, "gold") for at in group]
    if given or bare:
        found = Screening(given or others)
    else:
        found = screen(table, [at for at in others if at not in gold], options)
    ids = combine(table, task) if task else _row_numbers(table)
    if not found.workers or (options.layout is None and not _one_row_each(ids, found)):
        return None
    if options.layout is None and not (task or given or bare) and may_be_long(table, found):
        return None
    answers = _melt(table, ids, found.workers)
    answers.positional = not task
    if len(task) == 1 and options.task is None and _names_workers(table, task[0]):
        answers.task, answers.worker = answers.worker, answers.task
        answers.notes.append(row_for_each_worker())
    else:
        workers = answers.worker.values if table.header else None
        empty = table.height * len(found.workers) - len(answers.label.codes)
        answers.notes.append(row_for_each_task([table.names[at] for at in task], workers, empty))
    answers.notes += found.notes
    answers.warnings += found.warnings
    if len(gold) == 1 and gold[0] not in found.workers:
        answers.gold = pairs(ids, table.column(gold[0]))
    if options.missing is None:
        full = len(answers.label.codes) == table.height * len(found.workers)
        _skip_gaps(answers, options, matrix=bare or not table.header, full=full)
    return answers


def _task_column(table: Table, workers: list[int]) -> list[int]:
    """The column with a usual name, or else one that holds names and not answers."""
    if (found := columns.choose(table, "task", workers)) is not None:
        return [found]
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


def _melt(table: Table, ids: Coded, workers: list[int]) -> Answers:
    """List the filled cells, row by row."""
    filled = [np.flatnonzero(table.column(at).filled).astype(np.int32) for at in workers]
    label = concatenate([table.column(at).take(r) for at, r in zip(workers, filled, strict=True)])
    rows = np.concatenate(filled)
    order = np.argsort(rows, kind="stable")
    rows = rows[order]
    column = np.repeat(np.arange(len(workers), dtype=np.int32), list(map(len, filled)))[order]
    names, where = _distinct([table.names[at] for at in workers]), table.locator()
    answers = Answers(
        table.source,
        ids.take(rows),
        Coded(column, names),
        label.take(order),
        lambda at: f"{where(rows[at])}, column {names[column[at]]!r}",
        wide=True,
        notes=list(table.notes),
        warnings=list(table.warnings),
    )
    if renamed := [
        name for name, at in zip(names, workers, strict=True) if name != table.names[at]
    ]:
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


def _skip_gaps(answers: Answers, options: Options, *, matrix: bool, full: bool) -> None:
    """Skip what programs write into the cells of a wide table that have no answer."""
    label = answers.label
    declared = match_names(label.values, options.classes or (), labels=True) >= 0
    keys = {
        label_key(value) for value, real in zip(label.values, declared, strict=True) if not real
    }
    gaps = keys & GAP_WORDS
    if "-1" in keys and options.classes is None and _may_abstain(keys - gaps - {"-1"}):
        if matrix and full and not gaps:
            gaps = {"-1"}
        elif matrix or (full and not gaps):
            answers.warnings.append(minus_one_as_class())
    if gaps:
        words = [value for value in label.values if label_key(value) in gaps]
        rows = label.where(lambda value: label_key(value) in gaps)
        skip(answers, rows, partial(skipped_gap_words, words=words))


def _may_abstain(others: set[str]) -> bool:
    """Beside other negative numbers, or beside 1 alone, -1 is a point on a scale."""
    return others != {"1"} and all((number(key) or 0) >= 0 for key in others)
