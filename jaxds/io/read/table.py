"""The two forms that every input passes through: a table of cells, then a list of answers."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from jaxds.io.read.coded import Coded, encode


@dataclass
class Table:
    """Named columns from any format, before their roles are known."""

    source: str  # the file, or a phrase such as "the frame"
    names: list[Hashable]  # column numbers where there is no header
    cells: list[Any]  # one entry a column, in any form that `encode` takes
    height: int
    place: Callable[[int], str]  # where the user finds a row, such as "line 7"
    header: bool = True
    text: bool = False  # whether it came from a file whose names are all text
    layout: str | None = None  # where the format settles it; "keyed" is {task: {worker: label}}
    records: bool = False  # whether it was made of records, which are flat by now
    sheet: str | None = None  # its name, in a workbook of several
    beside: dict[tuple[str, Hashable], Coded] = field(default_factory=dict)  # as in `Answers`
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def column(self, position: int) -> Coded:
        """Code a column on first use: most columns of an export are never looked at."""
        self.cells[position] = encode(self.cells[position])
        return self.cells[position]

    def __getitem__(self, name: Hashable) -> Coded:
        return self.column(self.names.index(name))

    def sample(self, rows: np.ndarray) -> Table:
        """A few rows for the checks to look at. No other cell is coded for it."""
        cells = [_sample(column, rows) for column in self.cells]
        return replace(self, cells=cells, height=len(rows))

    def take(self, rows: np.ndarray) -> Table:
        """These rows, which may repeat, each still at its place."""
        cells, place = [self.column(at).take(rows) for at in range(len(self.names))], self.place
        beside = {key: column.take(rows) for key, column in self.beside.items()}
        return replace(
            self,
            cells=cells,
            height=len(rows),
            place=lambda row: place(int(rows[row])),
            beside=beside,
        )

    def select(self, positions: Sequence[int]) -> Table:
        """These columns."""
        names, cells = ([whole[at] for at in positions] for whole in (self.names, self.cells))
        return replace(self, names=names, cells=cells)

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

    def without(self, dropped: np.ndarray, note: str) -> Table:
        """Leave out the marked rows, and say so."""
        rows, place = np.flatnonzero(~dropped), self.place
        return replace(
            self,
            cells=[self.column(at).take(rows).compact() for at in range(len(self.names))],
            height=len(rows),
            place=lambda row: place(int(rows[row])),
            notes=[*self.notes, note],
            beside={key: column.take(rows) for key, column in self.beside.items()},
        )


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
    gold: list[tuple[Hashable, Hashable]] = field(default_factory=list)
    wide: bool = False  # tasks and workers keep the order of the rows and the columns
    positional: bool = False  # tasks are row numbers, so those without an answer stay
    roles: dict[str, list[int]] | None = None  # the columns, where the table is a plain long one
    question: str = "label"
    # The columns of `by=` and of the covariates, by their keyword and name.
    beside: dict[tuple[str, Hashable], Coded] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
