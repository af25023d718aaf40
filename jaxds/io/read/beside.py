"""Columns beside the answers: covariates, groups, clusters, and those that are only kept."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from jaxds.errors import SHOWN_COLUMNS, InputError, flag, listing, show, split_names
from jaxds.io.read import columns
from jaxds.io.read.coded import EMPTY, Coded
from jaxds.io.read.columns import combine
from jaxds.io.read.names import GAP_WORDS, id_key, label_key, trim
from jaxds.io.read.numeric import refuse_ambiguous, to_numbers, to_seconds
from jaxds.io.read.options import BESIDE, Options, as_list
from jaxds.io.read.table import Answers, Table

KEPT, NAMED = "every column", "named column"  # the two forms of `keep_columns=`
# The keywords that divide the tasks, each with its field of `Annotations` and its noun.
_DIVISIONS = {"by": ("groups", "group"), "cluster": ("clusters", "cluster")}


def set_aside(table: Table, options: Options) -> Table:
    """Mark these columns as no workers and no answers, unless the user gave them such a role."""
    wanted: dict[tuple[str, Hashable], list[int]] = defaultdict(list)
    for keyword in BESIDE:
        names = getattr(options, keyword)
        if keyword in _DIVISIONS and isinstance(names, str) and not columns.find(table, names):
            names = split_names(names)
        for name in as_list(names):
            if len(positions := columns.find(table, name)) != 1:
                noun = keyword in _DIVISIONS and _DIVISIONS[keyword][1]
                raise InputError(
                    f"{table.source} has {'more than one' if positions else 'no'} column "
                    f"{show(name)} {f'to {noun} the tasks by' if noun else f'for {keyword}='}. "
                    + columns.describe(table)
                )
            wanted[keyword, "" if keyword in _DIVISIONS else name] += positions
    beside = {key: combine(table, at) for key, at in wanted.items()}
    if not isinstance(options.keep_columns, bool):
        named = columns.named(table, options.keep_columns, "column to keep")
        beside |= {(NAMED, table.names[at]): table.column(at) for at in named}
    elif options.keep_columns and table.header:
        # An index has no name, and a tool's own columns start with an underscore.
        named = [at for at, name in enumerate(table.names) if str(name)[:1] not in "_"]
        beside |= {(KEPT, table.names[at]): table.column(at) for at in named}
    if not beside:
        return table
    kept = {at for x in ("task", "worker") for at in columns.named(table, getattr(options, x), x)}
    return replace(table, beside=beside, aside={at for x in wanted.values() for at in x} - kept)


def read_beside(answers: Answers, kept: np.ndarray, task: Coded, worker: Coded) -> dict[str, Any]:
    """The fields of `Annotations` that come of these columns, given the ids of the kept rows."""
    # A task that keeps its place without an answer has its covariates too.
    used = kept | (answers.positional & ~np.isin(answers.task.codes, answers.task.codes[kept]))
    tasks, workers = np.where(used, answers.task.codes, EMPTY), np.full(len(kept), EMPTY)
    tasks[kept], workers[kept] = task.codes, worker.codes
    owners = {"task": Coded(tasks, task.values), "worker": Coded(workers, worker.values)}
    fields: dict[str, Any] = {}
    varying = []
    for (keyword, name), cells in answers.beside.items():
        if keyword in (KEPT, NAMED):
            rows, clashes = _first_rows(owners["task"], cells, cells.codes)
            if len(clashes) and keyword == NAMED:
                answers.notes.append(
                    f"The column {show(name)} differs within a task, as at "
                    f"{answers.where(int(clashes[0]))}. Each task keeps its first value."
                )
            if len(clashes) and keyword == KEPT:
                varying.append(name)
            else:
                fields.setdefault("columns", {})[str(name)] = _by_task(task, cells, rows)
            continue
        column = cells.map(trim)
        if keyword in _DIVISIONS:
            field, noun = _DIVISIONS[keyword]
            words = f"is in the {noun}", "in"
            rows = _row_of_each(answers, "task", owners["task"], column, column.codes, words)
            fields[field] = _by_task(task, column, rows)
            continue
        values, levels = _covariate(answers, column, used, name)
        rows = np.flatnonzero(kept)
        if (role := keyword.removesuffix("_covariates")) != "label":
            words = f"has the {show(name)}", "the"
            rows = _row_of_each(answers, role, owners[role], column, values, words)
        fields.setdefault(keyword, {})[name] = values[rows]
        if levels:
            fields.setdefault("levels", {})[name] = levels
    if varying:
        names = listing(varying, SHOWN_COLUMNS)
        answers.notes.append(f"Did not keep {names}, whose values differ within a task.")
    return fields


def _by_task(task: Coded, column: Coded, rows: np.ndarray) -> dict[Hashable, Hashable]:
    pairs = zip(task.values, rows.tolist(), strict=True)
    return {name: column.at(row) for name, row in pairs if row != EMPTY}


def _covariate(
    answers: Answers, column: Coded, used: np.ndarray, name: Hashable
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each row's number, or its position among the levels of a column of text, and those levels."""

    def refuse(rows: np.ndarray, remedy: str) -> None:
        if (rows & used).any():
            row = int((rows & used).argmax())
            refuse_ambiguous(column.at(row), answers.where(row))
            state = "is empty" if column.at(row) is None else f"has {show(column.at(row))}"
            raise InputError(f"{answers.where(row)}: the covariate {show(name)} {state}. {remedy}")

    refuse(~column.filled, "Fill it in, or delete the row.")
    column = column.keep(np.unique(column.codes[used]))
    values = to_numbers(column)
    if np.isnan(values).all():
        values = np.array([*map(to_seconds, column.values), np.nan])[column.codes]
    written = used & ~column.where(lambda value: label_key(value) in GAP_WORDS)
    if 2 * np.isnan(values[written]).sum() < written.sum():
        refuse(~np.isfinite(values), "Most of its cells are numbers or times, so all must be.")
        return values, ()
    refuse_ambiguous(column.at(first := int(used.argmax())), answers.where(first))
    column = column.map(id_key)
    column = column.keep(np.argsort(np.array(column.values, object)))
    return column.codes, tuple(column.values)


def _row_of_each(
    answers: Answers, role: str, ids: Coded, column: Coded, values: Any, words: tuple[str, str]
) -> np.ndarray:
    """The first filled row of each task or worker, or EMPTY. Its other rows must say the same."""
    (first, clashes), (has, had) = _first_rows(ids, column, values), words
    if len(clashes):
        row = int(clashes[0])
        raise InputError(
            f"{answers.where(row)}: {role} {show(ids.at(row))} {has} {show(column.at(row))} here, "
            f"and {had} {show(column.at(first[ids.codes[row]]))} before. If these are two "
            f"{role}s, name both columns with {flag(role, 'A,B')}."
        )
    return first


def _first_rows(ids: Coded, column: Coded, values: Any) -> tuple[np.ndarray, np.ndarray]:
    """The first filled row of each id, or EMPTY, and the rows that say otherwise."""
    rows, first = np.flatnonzero(ids.filled & column.filled), np.full(len(ids.values), EMPTY)
    first[ids.codes[rows[::-1]]] = rows[::-1]
    return first, rows[values[first[ids.codes[rows]]] != values[rows]]
