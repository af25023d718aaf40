"""Tables as a workbook in which every name is a text cell, so that none runs as a formula."""

import io
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from jaxds.io.files import Writer

SHEETS = (
    "labels",
    "workers",
    "actions",
    "classes",
    "disagreements",
    "relabel",
    "copies",
    "confusion",
)
# These limits keep a large job's workbook quick to write and to open.
MAX_ROWS, _MAX_CELLS = 50_000, 100_000
# These tables have no CSV file and start with what matters most, so their first rows are kept.
_RANKED, RANKED_ROWS = ("disagreements", "relabel", "copies", "actions"), 10_000
_MAX_CHARACTERS = 2**15 - 1  # of a cell
# The writer takes such a text for its own markup, but escapes it if it is given in parts.
_MARKUP = "(?s)^<r>.*</r>$"
_WIDTHS = 12, 60  # of a column, in characters
_TEXT, _REAL, _WHOLE = "@", "0.000", "0"  # the first keeps a name text even when it is edited


def as_workbook(tables: Mapping[str, pl.DataFrame], **heights: int) -> tuple[Writer, list[str]]:
    """The writer of these tables, cut down to the limits, and notes on what is left out.

    `heights` are those of tables of which only the first rows are given.
    """
    sheets = {}
    notes: list[str] = []
    for name, table in tables.items():
        if name in _RANKED and (height := heights.get(name, table.height)) > RANKED_ROWS:
            notes.append(f"the sheet {name} has the first {RANKED_ROWS:,} of {height:,} rows")
            table = table.head(RANKED_ROWS)
        brief = table.select(pl.exclude("^p_(?s:.*)$"))
        large = table.height * table.width > _MAX_CELLS and brief.width < table.width
        if table.height > MAX_ROWS or (large and name == "confusion"):
            notes.append(sheet_left_out(name, f"{name}.csv"))
            continue
        if large:
            notes.append(f"the workbook leaves out the p_ columns of {name}: see {name}.csv")
        sheets[name] = brief if large else table
        if any(_longest(column) > _MAX_CHARACTERS for column in table):
            notes.append(f"the sheet {name} cuts names to a cell's {_MAX_CHARACTERS:,} characters")
    return partial(write_workbook, sheets=sheets), notes


def write_workbook(path: Path, sheets: Mapping[str, pl.DataFrame]) -> None:
    """Write one sheet a table, with a frozen header and filters."""
    import xlsxturbo  # only a run with --out needs it

    content = io.BytesIO()  # so that a full disk is an OSError, as for the other files
    xlsxturbo.dfs_to_xlsx(
        [_sheet(name, table) for name, table in sheets.items()],
        content,
        freeze_panes=True,
        autofilter=True,
        header_format={"bold": True},
    )
    path.write_bytes(content.getbuffer())


def _sheet(name: str, table: pl.DataFrame) -> Any:
    """A null, a NaN or an infinity leaves its cell empty."""
    formats, widths, markup, cells = {}, {}, {}, {}
    for at, column in enumerate(table):
        is_text, title = column.dtype == pl.String, column.name[:_MAX_CHARACTERS]
        widths[at] = min(max(_WIDTHS[0], len(title) + 4, _longest(column) + 2), _WIDTHS[1])
        # Polars and the writer may take a column's name for a pattern or for markup. So they get
        # a plain one, and the header is written cell by cell.
        column = column.alias(key := _letters(at))
        column = column.str.head(_MAX_CHARACTERS) if is_text else column
        cells[key] = column.str.replace(_MARKUP, "") if is_text else column
        if column.dtype != pl.Boolean:
            code = _TEXT if is_text else _REAL if column.dtype.is_float() else _WHOLE
            formats[key] = {"num_format": code}
        markup[f"{key}1"] = [(part, {"bold": True}) for part in (title[:1], title[1:]) if part]
        for row in column.str.contains(_MARKUP).arg_true() if is_text else ():
            markup[f"{key}{row + 2}"] = [column[row][0], column[row][1:]]
    options = {"column_formats": formats, "column_widths": widths, "rich_text": markup}
    return pl.DataFrame(cells), name, options


def _letters(column: int) -> str:
    """A spreadsheet's name for a column: A for 0, and AA for 26."""
    return (_letters(column // 26 - 1) if column >= 26 else "") + chr(ord("A") + column % 26)


def _longest(column: pl.Series) -> int:
    longest: Any = column.alias("").str.len_chars().max() if column.dtype == pl.String else 0
    return longest or 0


def sheet_left_out(table: str, file: str) -> str:
    return f"the table of {table} is too large for the workbook: see {file}"
