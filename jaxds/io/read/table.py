"""The two forms that every input passes through: a table of cells, then a list of answers."""

from __future__ import annotations

from collections.abc import Callable, Hashable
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
    layout: str | None = None  # the layout, where the format settles it
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def column(self, position: int) -> Coded:
        """Code a column on first use: most columns of an export are never looked at."""
        self.cells[position] = encode(self.cells[position])
        return self.cells[position]

    def __getitem__(self, name: Hashable) -> Coded:
        return self.column(self.names.index(name))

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
        )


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
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
