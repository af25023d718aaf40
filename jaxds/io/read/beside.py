"""Columns beside the answers: covariates of labels, tasks or workers, and the groups of `by=`."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from jaxds.errors import InputError
from jaxds.io.read import columns
from jaxds.io.read.coded import EMPTY, Coded
from jaxds.io.read.names import GAP_WORDS, id_key, label_key, trim
from jaxds.io.read.numeric import refuse_ambiguous, to_numbers, to_seconds
from jaxds.io.read.options import BESIDE, Options, as_list
from jaxds.io.read.table import Answers, Table
from jaxds.notes.phrases import flag, show


def set_aside(table: Table, options: Options) -> Table:
    """Take these columns out of the table, unless the user gave them a role too."""
    found = {}
    for keyword in BESIDE:
        for name in as_list(getattr(options, keyword)):
            if len(positions := columns.find(table, name)) != 1:
                purpose = "to group the tasks by" if keyword == "by" else f"for {keyword}="
                raise InputError(
                    f"{table.source} has {'more than one' if positions else 'no'} column "
                    f"{show(name)} {purpose}. {columns.describe(table)}"
                )
            found[keyword, name] = positions[0]
    if not found:
        return table
    kept = {at for x in ("task", "worker") for at in columns.named(table, getattr(options, x), x)}
    if columns.usual(table.names, "worker"):  # in a long table a group may be a part of the task
        kept |= {at for (keyword, _), at in found.items() if keyword == "by"}
    beside = {key: table.column(at) for key, at in found.items()}
    return replace(table.blank(set(found.values()) - kept), beside=beside)


def read_beside(answers: Answers, kept: np.ndarray, task: Coded, worker: Coded) -> dict[str, Any]:
    """The fields of `Annotations` that come of these columns, given the ids of the kept rows."""
    # A task that keeps its place without an answer has its covariates too.
    used = kept | (answers.positional & ~np.isin(answers.task.codes, answers.task.codes[kept]))
    tasks, workers = np.where(used, answers.task.codes, EMPTY), np.full(len(kept), EMPTY)
    tasks[kept], workers[kept] = task.codes, worker.codes
    owners = {"task": Coded(tasks, task.values), "worker": Coded(workers, worker.values)}
    fields: dict[str, Any] = {}
    for (keyword, name), cells in answers.beside.items():
        column = cells.map(trim)
        if keyword == "by":
            words = "is in the group", "in"
            rows = _row_of_each(answers, "task", owners["task"], column, column.codes, words)
            groups = zip(task.values, rows.tolist(), strict=True)
            fields["groups"] = {one: column.at(row) for one, row in groups if row != EMPTY}
            continue
        values, levels = _covariate(answers, column, used, name)
        rows = np.flatnonzero(kept)
        if (role := keyword.removesuffix("_covariates")) != "label":
            words = f"has the {show(name)}", "the"
            rows = _row_of_each(answers, role, owners[role], column, values, words)
        fields.setdefault(keyword, {})[name] = values[rows]
        if levels:
            fields.setdefault("levels", {})[name] = levels
    return fields


def _covariate(
    answers: Answers, column: Coded, used: np.ndarray, name: Hashable
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each row's number, or its position among the levels of a column of text, and those levels."""

    def refuse(rows: np.ndarray, remedy: str) -> None:
        if (rows & used).any():
            row = int((rows & used).argmax())
            refuse_ambiguous(column.at(row), answers.where(row))
            found = "is empty" if column.at(row) is None else f"has {show(column.at(row))}"
            raise InputError(f"{answers.where(row)}: the covariate {show(name)} {found}. {remedy}")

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
    rows, (has, had) = np.flatnonzero(ids.filled & column.filled), words
    first = np.full(len(ids.values), EMPTY)
    first[ids.codes[rows[::-1]]] = rows[::-1]
    if len(clashes := rows[values[first[ids.codes[rows]]] != values[rows]]):
        row = int(clashes[0])
        raise InputError(
            f"{answers.where(row)}: {role} {show(ids.at(row))} {has} {show(column.at(row))} here, "
            f"and {had} {show(column.at(first[ids.codes[row]]))} before. If these are two "
            f"{role}s, name both columns with {flag(role, 'A,B')}."
        )
    return first
