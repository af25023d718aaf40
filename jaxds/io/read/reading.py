"""A reading: which columns of a table hold what. It leaves nothing to guess."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from jaxds.errors import InputError, listing
from jaxds.io.read import columns
from jaxds.io.read.beside import KEPT, NAMED
from jaxds.io.read.coded import EMPTY, Coded, concatenate
from jaxds.io.read.evidence import SAMPLE, Score, sample_rows, score, thinned
from jaxds.io.read.keys import combine, fill_down
from jaxds.io.read.options import Options
from jaxds.io.read.table import Answers, Table
from jaxds.io.read.tallies import deal_votes

Columns = list[int]
Roles = dict[str, Columns]


@dataclass(frozen=True, eq=False)
class Reading:
    """In a wide table `worker` is the columns of answers, and in a transposed one `task` is.

    In a table of counts `worker` is the columns of counts. Rows that no column names are numbered.
    """

    table: Table
    options: Options  # which answers count, and what the user said of the columns
    layout: str
    task: Columns
    worker: Columns
    label: Columns = field(default_factory=list)
    question: str | None = None  # where the table has several
    names: Sequence[Hashable] = ()  # of the workers, where `ann_tone` names a question too
    named: bool = False  # whether names or custom say which are the tasks

    @property
    def key(self) -> Columns:
        """The columns that name a row."""
        if self.layout == "long":
            return [*self.task, *self.worker]
        return self.worker if self.layout == "transposed" else self.task

    @property
    def cells(self) -> Columns:
        """The columns of answers."""
        return {"long": self.label, "transposed": self.task}.get(self.layout, self.worker)

    def turned(self) -> Reading:
        """The same with tasks and workers exchanged."""
        layout = {"wide": "transposed", "transposed": "wide"}.get(self.layout, self.layout)
        return replace(self, layout=layout, task=self.worker, worker=self.task)

    def on(self, table: Table) -> Reading:
        """The same for the table with further notes. What was measured is kept."""
        other = replace(self, table=table)
        vars(other).update({"score": self.score} if "score" in vars(self) else {})
        return other

    def roles(self) -> Roles:
        return {role: getattr(self, role) for role in columns.ROLES}

    def column_names(self) -> dict[str, list[Hashable]]:
        return {x: [self.table.names[at] for at in places] for x, places in self.roles().items()}

    def describe(self) -> str:
        return ", ".join(f"the {role} from {listing(x)}" for role, x in self.column_names().items())

    def keywords(self) -> dict[str, Any]:
        """The keywords of `read` that give this reading."""
        table, bare = self.table, self.layout == "wide" and not self.table.header
        keywords: dict[str, Any] = table.steps | {"layout": "matrix" if bare else self.layout}
        if table.layout == "keyed":  # it has no columns to name
            return {"layout": "transposed" if self.task[0] else "long"}
        for role in columns.ROLES:
            keywords[role] = columns.spell(table, getattr(self, role)) or None
        if self.layout != "long":
            rows, cells = ("worker", "task") if self.layout == "transposed" else ("task", "worker")
            if table.header and not self.key:
                keywords[rows] = [columns.ROW_NUMBER]
            if self.names:
                keywords |= {cells: None, "label": self.question}
            elif len(self.key) + len(self.cells) == len(table.used()) and len(self.cells) > 5:
                keywords[cells] = None
        return keywords

    @cached_property
    def score(self) -> Score:
        """Measured on some whole tasks."""
        table, part = self.whole, self
        filled = sum(table.column(at).counts().sum() for at in self.cells if len(self.cells) > 1)
        share = SAMPLE / max(filled, table.height)
        if self.layout == "transposed":
            some = thinned(tasks := len(self.task), max(int(2 * share * len(self.task)), 50))
            part = replace(self, task=[self.task[at] for at in some], names=())
            rows = thinned(table.height, 10_000)
        else:
            first = table.column(self.task[0]) if self.task else self.row_names()
            rows, tasks = sample_rows(first, max(int(share * table.height), 100)), len(first.values)
        unused = set(range(len(table.names))) - {*part.key, *part.cells, *part.label}
        table = table.blank(unused).sample(rows) if len(rows) < table.height else table
        return score(replace(part, table=table).answers(), self.options, tasks)

    def answers(self) -> Answers:
        """Read the table so."""
        table = self.whole
        if self.layout == "long":
            task, worker, label = (combine(table, at) for at in self.roles().values())
            answers = table.answers(task, worker, label)
        elif self.layout == "counts":
            answers = deal_votes(table, self.row_names(), self.worker, self.label)
        else:
            answers = self._melt()
        if self.layout == "transposed":
            answers.task, answers.worker = answers.worker, answers.task
        names = self.column_names()
        read = {(KEPT, table.names[at]) for at in (*self.worker, *self.label, *self.cells)}
        answers.beside = {key: x for key, x in answers.beside.items() if key not in read}
        answers.positional = not self.task or bool(table.steps and names["task"] == ["#"])
        answers.question = self.question or str(next(iter(names["label"]), "label"))
        return answers

    def final_answers(self) -> Answers:
        """The same, but refuse to take a group or a covariate for more than a part of the task."""
        aside, by_rows = set(self.table.aside), self.key if self.layout != "long" else self.task
        if aside & {*self.cells, *self.key} - set(by_rows) or (by_rows and aside >= set(by_rows)):
            raise InputError("a column has two roles")
        return self.answers()

    @cached_property
    def whole(self) -> Table:
        return fill_down(self.table, self.key)

    def row_names(self) -> Coded:
        if key := self.task if self.layout == "long" else self.key:
            return combine(self.whole, key)
        numbers = range(self.table.height)
        names = list(map(str, numbers) if self.table.text else numbers)
        return Coded(np.arange(len(numbers), dtype=np.int32), names)

    def _melt(self) -> Answers:
        """The filled cells, row by row, as if the rows were the tasks."""
        table, cells = self.whole, [self.table.column(at) for at in self.cells]
        filled = [np.flatnonzero(column.filled).astype(np.int32) for column in cells]
        labels = [column.take(rows) for column, rows in zip(cells, filled, strict=True)]
        # A row without an answer has its covariates too.
        if any(keyword not in (KEPT, NAMED) for keyword, _ in table.beside):
            filled.append(np.arange(table.height, dtype=np.int32))
            labels.append(Coded.empty(table.height))
        order = np.argsort(rows := np.concatenate(filled), kind="stable")
        column = np.repeat(np.arange(len(filled), dtype=np.int32), list(map(len, filled)))[order]
        column[column == len(cells)] = EMPTY
        rows, where = rows[order], table.locator()
        names = _distinct(self.names or (table.names[at] for at in self.cells))

        def place(at: int) -> str:
            return where(rows[at]) + f", column {names[column[at]]!r}" * int(column[at] != EMPTY)

        ids, label = self.row_names().take(rows), concatenate(labels).take(order)
        answers = table.answers(ids, Coded(column, names), label, rows)
        return replace(answers, where=place, wide=True)


def _distinct(names: Iterable[Any]) -> list[Any]:
    """Number the names that come again."""
    seen: dict[Any, None] = {}
    for name in names:
        base = "unnamed" if name in ("", None) else name
        name, copy = base, 1
        while name in seen:
            copy += 1
            name = f"{base} ({copy})"
        seen[name] = None
    return list(seen)
