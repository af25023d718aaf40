"""Find the table in a grid of text, below any title and above any total."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from itertools import accumulate, pairwise, takewhile
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from jaxds._numerics.machine import map_in_threads
from jaxds.errors import InputError, count, flag, show
from jaxds.io.read.coded import encode_numerals
from jaxds.io.read.columns import count_roles
from jaxds.io.read.doubts import Unclear
from jaxds.io.read.names import label_key, number, trim
from jaxds.io.read.options import Options
from jaxds.io.read.table import Place, Table

SAMPLE_ROWS = 200  # enough for the classes to recur, which tells answers from a header
TITLE_ROWS = 50  # a header further down is not looked for
_TOTALS = frozenset({"total", "totals", "grand total", "sum", "average", "mean"})
_FENCE = "```"  # closes a table that was pasted from Markdown
_UNIT = re.compile(r"[-=:–—]+|\[[^\d'\"]*\]|\(\D{2,}\)")

Row = Sequence[str | None]


class Start(NamedTuple):
    row: int  # the header, or else the first row of data
    header: bool


class SkippedHeaders(str):
    """A note that keeps its count, so that a stream can add up those of its blocks."""

    rows: int

    @classmethod
    def of(cls, rows: int) -> "SkippedHeaders":
        note = cls(f"Skipped {count(rows, 'repeated header row')}.")
        note.rows = rows
        return note


def find_start(sample: Sequence[Row], source: str, options: Options) -> Start:
    """Find the header by its names, or else as the fullest row above the answers."""
    rows = [[trim(cell or "") for cell in row] for row in sample]
    filled = [at for at, row in enumerate(rows) if any(row)]
    if not filled:
        raise InputError(f"{source} is empty.")
    if options.layout == "matrix":
        return Start(0, False)
    for upper, lower in pairwise(filled[:TITLE_ROWS]):
        if lower == upper + 1 and _is_second_header(rows[upper], rows[lower], rows[lower + 1 :]):
            return Start(lower, True)
    for at in filled[:TITLE_ROWS] if options.rank else ():  # a matrix of wins names each item twice
        names = [row[0].lower() for row in rows[at + 1 :] if any(row)]
        if 1 < len(names) == len(set(names) & set(map(str.lower, rows[at][1:]))):
            return Start(at, True)
    roles = {at: count_roles(rows[at], options) for at in filled[:TITLE_ROWS]}
    best = max(roles, key=roles.__getitem__)
    above = rows[:best] if roles[best] == 2 else []
    if roles[best] >= 2 and not any(map(_recurrence(rows), above)):
        return Start(best, True)
    left = min(next(at for at, cell in enumerate(row) if cell) for row in rows if any(row))
    return _start_by_shape([row[left:] for row in rows], roles, source, options)


def make_table(
    source: str, sample: Sequence[Row], start: Start, body: pl.DataFrame, place: Place
) -> Table:
    """Name the columns of the rows below the header, and drop the rows that are not data."""
    names: list[Hashable] = [str(at) for at in range(body.width)]
    if start.header:
        names = [trim(cell or "") for cell in sample[start.row]][: body.width]
        names += [""] * (body.width - len(names))
        if start.row and (joined := _under_groups(sample[start.row - 1], names)):
            names, start = joined, start._replace(row=start.row - 1)
    # Integers in a body stand for the text that they were parsed from.
    cells = map_in_threads(lambda x: encode_numerals(x) if x.dtype.is_integer() else x, [*body])
    table = Table(source, names, list(cells), body.height, place, start.header, text=True)
    titles = [cell for row in sample[: start.row] if (cell := next(filter(None, row), "").strip())]
    if titles:
        rows = count(len(titles), "row")
        table.notes.append(f"Skipped {rows} above the table, starting with {show(titles[0])}.")
    if start.header and body.height:
        table = without_total(without_headers(table, body), body)
        table = _without_units(table, body.head(1).cast(pl.String).row(0))
    return table


def _is_second_header(upper: list[str], row: list[str], below: list[list[str]]) -> bool:
    """Whether a row repeats a few names under each of several groups, and none is an answer."""
    twice = {cell for cell, times in Counter(row).items() if cell and times > 1}
    if len(twice) < 2 or len(below) < 2 or not _under_groups(upper, row):
        return False
    grouped = len(set(filter(None, upper))) < len(row) - 1
    return grouped and all(twice.isdisjoint(other) for other in below)


def _under_groups(above: Row, names: Sequence[Hashable]) -> list[Hashable] | None:
    """Join a header to the row above it, if that names groups of columns and tells them apart."""
    upper = [trim(cell or "") for cell in above][: len(names)]
    upper += [""] * (len(names) - len(upper))
    if len(set(filter(None, names))) == sum(map(bool, names)):
        return None
    groups: Any = accumulate(upper, lambda left, cell: cell or left)  # a merged cell comes once
    twice = Counter(names)
    joined: list[Hashable] = [
        f"{group}: {name}" if name and twice[name] > 1 else name or above_it
        for group, above_it, name in zip(groups, upper, names, strict=True)
    ]
    return joined if len(set(filter(None, joined))) == sum(map(bool, joined)) else None


def _recurrence(rows: Sequence[Sequence[str]]) -> Callable[[Sequence[str]], bool]:
    """Make a test for rows of answers: most of their cells come again in other rows."""
    uses = Counter(cell for row in set(map(tuple, rows)) for cell in set(map(str.lower, row)))
    copies, one_column = Counter(map(tuple, rows)), max(map(len, rows)) == 1

    def recurs(row: Sequence[str]) -> bool:
        cells = [cell.lower() for cell in row if cell]
        cells = cells[1:] if len(cells) > 1 and uses[cells[0]] == 1 else cells  # a task's name
        agreeing = len(set(cells)) < len(cells) or one_column
        if agreeing and (copies[tuple(row)] > 1 or None not in map(number, cells)):
            return True  # workers agree, where a header's names differ
        return bool(cells) and 2 * sum(uses[cell] > 1 for cell in cells) >= len(cells)

    return recurs


def _start_by_shape(
    rows: list[list[str]], roles: dict[int, int], source: str, options: Options
) -> Start:
    recurs = _recurrence(rows)
    width = len({at for row in rows for at, cell in enumerate(row) if cell and at})
    # `subject,1,2,3` is a header, although its numbers come again as ratings.
    named = {at for at in roles if roles[at] and len(set(rows[at])) == len(rows[at])}
    above = list(takewhile(lambda at: at in named or not recurs(rows[at]), roles))
    best = max(above, key=lambda at: (_size(rows[at]), roles[at]), default=None)
    first = next((at for at in roles if at not in above), min(roles))
    numbered = _numbers_workers(rows[first], rows[first + 1 :])
    if numbered and (best is None or _size(rows[best]) + 1 < _size(rows[first])):
        return Start(first, True)
    if best is not None:
        short = all(rows[best]) and len(rows[best]) == width > 1  # R's header lacks one cell
        if roles[best] or not width or 2 * _size(rows[best]) > width or short:
            return Start(best, True)
    if options.layout == "wide" or (options.layout == "transposed" and _counts_up(rows[first], 0)):
        return Start(first, True)
    if options.layout is None and len(rows[first]) > 2 and _counts_up(rows[first], 0):
        raise Unclear(
            f"{source}: the first row counts up from 0, so it may be a header or answers. "
            f"Use {flag('layout', 'wide')} if it names the workers, or --layout matrix if not.",
            [{"layout": layout} for layout in ("wide", "matrix", "transposed")],
        )
    return Start(first if above else 0, False)


def _size(row: Sequence[str]) -> int:
    """Count a row's cells without that of the task column, which a header may leave empty."""
    filled = sum(map(bool, row))
    has_gap = filled == len(row) - 1 > 1 or not row[0]
    return filled if has_gap else filled - 1


def _numbers_workers(row: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether a row such as 0,1,2,3 is a header: tasks are named, or not all are answers."""
    if len(row) > 2 and (_counts_up(row, 0) or _counts_up(row, 1)):
        return not set(row) <= set().union(*below)
    numbered = len(row) > 2 and (_counts_up(row[1:], 0) or _counts_up(row[1:], 1))
    tasks = [cells[0] for cells in below if any(cells)]
    return numbered and not re.search(r"\d", row[0]) and len(set(tasks) - {""}) == len(tasks)


def _counts_up(cells: Sequence[str], start: int) -> bool:
    return all(cell == str(at) for at, cell in enumerate(cells, start))


def _without_units(table: Table, first: Row) -> Table:
    """Drop a row of units or dashes right below the header, unless those are answers too."""
    filled = {at: cell for at, cell in enumerate(first[: len(table.names)]) if trim(cell or "")}
    if not filled or not table.height or not all(_UNIT.fullmatch(trim(c)) for c in filled.values()):
        return table
    columns = [table.column(at) for at in filled]
    if any(np.count_nonzero(column.codes == column.codes[0]) > 1 for column in columns):
        return table
    note = f"Skipped the row of units or dashes at {table.place(0)}."
    return table.without(np.arange(table.height) == 0, note)


def without_headers(table: Table, body: pl.DataFrame) -> Table:
    """Drop the copies of the header that joining files leaves."""
    named = [(at, str(name)) for at, name in enumerate(table.names) if name]
    if len(named) < 2 or all(number(name) is not None for _, name in named[1:]):
        return table  # numbered workers: a row of answers can look the same
    kinds = body.dtypes
    if any(kinds[at].is_integer() and not name.isdigit() for at, name in named):
        return table
    # Search the last column first: few labels contain "label", but every "worker7" has "worker".
    at, name = named[-1]
    rows = body.to_series(at).cast(pl.String).str.contains(name, literal=True).arg_true()
    for at, name in named:
        cells = body.to_series(at).gather(rows).cast(pl.String)
        if (rows := rows.filter(cells.str.strip_chars(' \t\ufeff"') == name)).is_empty():
            return table
    copies = np.isin(np.arange(table.height), rows)
    return table.without(copies, SkippedHeaders.of(len(rows)))


def without_total(table: Table, body: pl.DataFrame) -> Table:
    """Drop a last row of sums or a fence, unless its name is also that of an earlier task."""
    for back, row in enumerate(body.tail(TITLE_ROWS).cast(pl.String).reverse().iter_rows(), 1):
        cells = [(at, cell) for at, cell in enumerate(row) if cell and cell.strip()]
        if not cells:
            continue
        (column, name), *sums = cells
        ends = label_key(name).rstrip(":") in _TOTALS or name.strip() == _FENCE
        numeric = all(number(cell) is not None for _, cell in sums)
        if ends and numeric and (body.to_series(column) == name).sum() == 1:
            what = "Markdown fence" if name.strip() == _FENCE else f"row of totals {show(name)}"
            note = f"Skipped the {what} at {table.place(last := table.height - back)}."
            return table.without(np.arange(table.height) == last, note)
        break
    return table
