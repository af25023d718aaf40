"""The columns that name a task or a row together."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from jaxds.errors import listing
from jaxds.io.read import columns
from jaxds.io.read.coded import EMPTY, Coded, encode
from jaxds.io.read.evidence import count_alike, cross, many_pairs
from jaxds.io.read.table import Table

_BLANK = 0.25  # fewer empty cells than this share are mistakes, and no way of writing
_MOST_COLUMNS = 5  # that name a task together


def combine(table: Table, positions: Sequence[int]) -> Coded:
    """Make one name of several columns, such as a prompt and the model that answered it."""
    parts = [table.column(at) for at in positions]
    if len(parts) == 1:
        return parts[0]
    codes = encode(cross(*(part.codes for part in parts))).codes
    first = np.unique(codes, return_index=True)[1]
    return Coded(codes, [[part.at(row) for part in parts] for row in first]).map(_joined)


def _joined(cells: list[Hashable]) -> str | None:
    if all(cell is None for cell in cells):
        return None
    # The bar is escaped inside a part, so that different rows never get the same name.
    return " | ".join("" if cell is None else str(cell).replace("|", r"\|") for cell in cells)


def fill_down(table: Table, key: Sequence[int]) -> Table:
    """Repeat the names that are written once for a group of rows, if that tells all rows apart."""
    once = [at for at in key if _is_written_once(table.column(at).codes[:10_000])]
    if not once:
        return table
    used = table.filled(table.used())  # empty rows between the groups stay empty
    whole = replace(table, cells=list(table.cells))
    for at in once:
        column = table.column(at)
        above = np.maximum.accumulate(np.where(column.filled, np.arange(table.height), 0))
        whole.cells[at] = replace(column, codes=np.where(used, column.codes[above], EMPTY))
    before = np.all([table.column(at).filled for at in key], axis=0)
    if before[used].mean() > 1 - _BLANK or _count_alike(whole, key):
        return table
    names = listing(table.names[at] for at in once)
    return whole.noting(f"Read each empty cell in {names} as the name above it.")


def _is_written_once(codes: np.ndarray) -> bool:
    written = codes[codes != EMPTY]
    gaps = len(codes) - len(written) >= max(_BLANK * len(codes), 3)
    return gaps and len(written) > 1 and codes[0] != EMPTY and bool(np.diff(written).all())


def count_repeats(table: Table, key: Sequence[int]) -> int:
    """The number of pairs of rows that these columns do not tell apart."""
    return _count_alike(fill_down(table, key), key)


def _count_alike(table: Table, key: Sequence[int]) -> int:
    named = table.filled(key)
    return count_alike(*(table.column(at).codes[named] for at in key))


def complete(
    table: Table, key: Sequence[int], spare: Sequence[int], worker: Sequence[int] = ()
) -> list[int] | None:
    """Add spare columns to a key until hardly a row repeats. Workers must still meet in it."""
    whole, usual = list(key), columns.having(table.names, "task")
    repeats = left = count_repeats(table, [*key, *worker])
    while left > repeats / 20:
        costs = {}
        for at in (at for at in spare if at not in whole):
            again = count_repeats(table, [*whole, at, *worker])
            meetings = _count_alike(table, [*whole, at]) - again
            if again < left and (not worker or many_pairs(meetings, table.height)):
                costs[at] = again, -meetings, len(table.column(at).values), at not in usual
        if not costs or len(whole) == _MOST_COLUMNS:
            return None
        whole.append(best := min(costs, key=costs.__getitem__))
        left = costs[best][0]
    for at in list(whole):  # a later column may have made an earlier one needless
        rest = [other for other in whole if other != at]
        if (
            len(whole) > len(key)
            and at != whole[-1]
            and table.filled(rest).sum() == table.filled(whole).sum()
        ):
            whole = rest if count_repeats(table, [*rest, *worker]) <= left else whole
    return whole
