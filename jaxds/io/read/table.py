"""The two forms that every input passes through: a table of cells, then a list of answers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np

from jaxds.errors import InputError, count, show
from jaxds.io.read.coded import Coded, concatenate, encode

Place = Callable[[int], str]  # where the user finds a row, such as "line 7"
Choice = Mapping[str, Any]  # a reading, as fields of `Options` in place of the user's


class Doubt(str):
    """A warning, with the readings that may be better. To users it is a plain string."""

    choices: Sequence[Choice]

    def __new__(cls, text: str, *choices: Choice) -> Doubt:
        doubt = super().__new__(cls, text)
        doubt.choices = choices
        return doubt


class DoubtfulClass(Doubt):
    """An answer may not be a class. Declaring the classes settles that."""


class StrayAnswers(DoubtfulClass):
    """Some answers are rare, which on a scale of ratings is normal."""


@dataclass
class Table:
    """Named columns from any format, before their roles are known."""

    source: str  # the file, or a phrase such as "the frame"
    names: list[Hashable]  # column numbers where there is no header
    cells: list[Any]  # one entry a column, in any form that `encode` takes
    height: int
    place: Place
    header: bool = True
    text: bool = False  # whether it came from a file whose names are all text
    layout: str | None = None  # where the format settles it; "keyed" is {task: {worker: label}}
    records: tuple[Sequence[Any], Place] | None = None  # those that it was made of
    roles: dict[str, list[int]] = field(default_factory=dict)  # those that the format settles
    steps: dict[str, Any] = field(default_factory=dict)  # the keywords of `read` that shaped it
    sheet: str | None = None  # its name, in a workbook of several
    beside: dict[tuple[str, Hashable], Coded] = field(default_factory=dict)  # as in `Answers`
    aside: Collection[int] = ()  # those of them that may help to name the tasks, and no more
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def column(self, position: int) -> Coded:
        """Code a column on first use: most columns of an export are never looked at."""
        self.cells[position] = encode(self.cells[position])
        return self.cells[position]

    def __getitem__(self, name: Hashable) -> Coded:
        return self.column(self.names.index(name))

    def sample(self, rows: np.ndarray) -> Table:
        """Some rows, in order, for the checks to look at. No other cell is coded for it."""
        if len(rows) == self.height:
            return self
        cells = [_sample(column, rows) for column in self.cells]
        return replace(self, cells=cells, height=len(rows), beside={})

    def take(self, rows: np.ndarray) -> Table:
        """These rows, which may repeat, each still at its place."""
        cells, place = [self.column(at).take(rows) for at in range(len(self.names))], self.place
        beside = {key: column.take(rows) for key, column in self.beside.items()}
        taken = replace(self, cells=cells, height=len(rows), beside=beside)
        return replace(taken, place=lambda row: place(int(rows[row])))

    def blank(self, positions: Collection[int]) -> Table:
        """Set these columns aside. The others keep their positions."""
        names = ["" if at in positions else name for at, name in enumerate(self.names)]
        empty = Coded.empty(self.height)
        cells = [empty if at in positions else cells for at, cells in enumerate(self.cells)]
        return replace(self, names=names, cells=cells)

    def used(self) -> list[int]:
        """The columns that have a name or a value."""
        return [at for at, name in enumerate(self.names) if name != "" or self.column(at).values]

    def filled(self, positions: Sequence[int]) -> np.ndarray:
        """Mark the rows with a value in any of these columns."""
        marks = (self.column(at).filled for at in positions)
        return reduce(np.logical_or, marks, np.zeros(self.height, bool))

    def with_columns(self, columns: Mapping[Any, Any]) -> Table:
        """A copy with these columns replaced or added."""
        added = [name for name in columns if name not in self.names]
        cells = [columns.get(name, old) for name, old in zip(self.names, self.cells, strict=True)]
        return replace(self, names=self.names + added, cells=cells + [columns[x] for x in added])

    def noting(self, note: str) -> Table:
        return replace(self, notes=[*self.notes, note])

    def locator(self) -> Callable[[int], str]:
        """Make a function that says where a row is, and does not keep the cells alive."""
        source, place = self.source, self.place
        return lambda row: f"{source}, {place(int(row))}"

    def require(self, at: int, valid: np.ndarray, wanted: str) -> None:
        """Refuse the first filled cell of a column that is not marked as valid."""
        if (wrong := self.column(at).filled & ~valid).any():
            place, cell = self.locator()(row := int(wrong.argmax())), self.column(at).at(row)
            fault = f"the column {show(self.names[at])} has {show(cell)}"
            raise InputError(f"{place}: {fault}, and needs {wanted}.")

    def without(self, dropped: np.ndarray, note: str) -> Table:
        """Leave out any marked rows, and say so."""
        if not dropped.any():
            return self
        rest = self.take(np.flatnonzero(~dropped))
        return replace(rest, cells=[column.compact() for column in rest.cells]).noting(note)

    def answers(self, task: Coded, worker: Coded, label: Coded, rows: Any = None) -> Answers:
        """Answers that stand in these rows, by default one in each."""
        where, messages = self.locator(), (list(self.notes), list(self.warnings))
        answers = Answers(self.source, task, worker, label, where, *messages, self.beside)
        if rows is not None:
            answers.where = lambda at: where(rows[at])
            answers.beside = {key: column.take(rows) for key, column in self.beside.items()}
        return answers


def end_to_end(tables: list[Table], added: str = "", values: Sequence[Any] = ()) -> Table:
    """Put tables end to end, matching columns by name, and add one with any `values`."""
    names: dict[tuple[str, int], Hashable] = {}
    parts: dict[Any, list[Coded]] = defaultdict(lambda: [Coded.empty(x.height) for x in tables])
    for index, table in enumerate(tables):
        keys = [str(name).casefold().replace(" ", "_") for name in table.names]  # `_id` is not `id`
        for at, name in enumerate(table.names):
            names.setdefault(key := (keys[at], keys[:at].count(keys[at])), name)
            parts[key][index] = table.column(at)
    heights, places = [table.height for table in tables], [table.locator() for table in tables]
    origin, starts = np.repeat(np.arange(len(tables)), heights), np.cumsum([0, *heights])
    joined = Table(
        f"{tables[0].source} with {count(len(tables) - 1, 'other')}",
        list(names.values()),
        list(map(concatenate, parts.values())),
        len(origin),
        lambda row: f"at {places[origin[row]](row - starts[origin[row]])}",
        text=tables[0].text,
        notes=[f"{table.source}: {note}" for table in tables for note in table.notes],
    )
    for source, warning in ((table.source, x) for table in tables for x in table.warnings):
        choices = getattr(warning, "choices", ())
        joined.warnings.append(type(warning)(f"{source}: {warning}", *choices))
    return joined.with_columns({added: Coded(origin, values).map(str)}) if added else joined


def _sample(cells: Any, rows: np.ndarray) -> Any:
    if isinstance(cells, Coded):
        return cells.sample(rows)
    if isinstance(cells, list | tuple):
        return [cells[row] for row in rows.tolist()]
    return cells.take(rows) if hasattr(cells, "take") else cells[rows]


@dataclass
class Answers:
    """One entry a row, with names as they were typed. A row may still lack any of the three."""

    source: str
    task: Coded
    worker: Coded
    label: Coded
    where: Callable[[int], str]  # the file and the line of a row
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # The columns of `by=` and of the covariates, by their keyword and name.
    beside: dict[tuple[str, Hashable], Coded] = field(default_factory=dict)
    gold: list[tuple[Hashable, Hashable]] = field(default_factory=list)
    wide: bool = False  # tasks and workers keep the order of the rows and the columns
    positional: bool = False  # tasks are row numbers, so those without an answer stay
    roles: dict[str, list[int]] | None = None  # the columns, where the table is a plain long one
    question: str = "label"
