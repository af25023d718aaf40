"""Tables as a workbook in which every name is a text cell, so that none runs as a formula."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl
import xlsxwriter

from jaxds.checks.scores import Scores
from jaxds.notes.output import names_cut, probabilities_left_out, rows_left_out, sheet_left_out
from jaxds.report import Report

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
# XlsxWriter writes cell by cell, so these limits keep a large job's workbook to a second or two.
MAX_ROWS, _MAX_CELLS = 50_000, 100_000
# These tables have no CSV file and start with what matters most, so their first rows are kept.
_RANKED, _RANKED_ROWS = ("disagreements", "relabel", "copies", "actions"), 10_000
_MAX_CHARACTERS = 2**15 - 1  # of a cell
_WIDTHS = 12, 60  # of a column, in characters
_TEXT, _REAL, _WHOLE = "@", "0.000", "0"  # the first keeps a name text even when it is edited


def summary_sheet(report: Report, scores: Scores | None) -> pl.DataFrame:
    """The headlines, the warnings and the notes, one a row."""
    told = [*report.headlines(scores), *(f"Warning: {x}" for x in report.result.warnings)]
    return pl.DataFrame({"summary": [*told, *(f"Note: {x}" for x in report.result.notes)]})


def fit_sheets(tables: Mapping[str, pl.DataFrame]) -> tuple[dict[str, pl.DataFrame], list[str]]:
    """Cut tables down to the limits of the workbook, and say what is left out."""
    sheets = {}
    notes: list[str] = []
    for name, table in tables.items():
        if name in _RANKED and table.height > _RANKED_ROWS:
            notes.append(rows_left_out(name, _RANKED_ROWS, table.height))
            table = table.head(_RANKED_ROWS)
        brief = table.select(pl.exclude("^p_(?s:.*)$"))
        large = table.height * table.width > _MAX_CELLS and brief.width < table.width
        if table.height > MAX_ROWS or (large and name == "confusion"):
            notes.append(sheet_left_out(name, f"{name}.csv"))
            continue
        if large:
            notes.append(probabilities_left_out(name))
        sheets[name] = brief if large else table
        if any(_longest(column) > _MAX_CHARACTERS for column in table):
            notes.append(names_cut(name, _MAX_CHARACTERS))
    return sheets, notes


def write_workbook(path: Path, sheets: Mapping[str, pl.DataFrame]) -> None:
    """Write one sheet a table, with a frozen header and filters."""
    content = io.BytesIO()  # so that a full disk is an OSError, as for the other files
    with xlsxwriter.Workbook(content, {"in_memory": True}) as book:
        bold = book.add_format({"bold": True})
        for name, table in sheets.items():
            sheet = book.add_worksheet(name)
            sheet.freeze_panes(1, 0)
            sheet.autofilter(0, 0, table.height, table.width - 1)
            for at, column in enumerate(table):
                sheet.write_string(0, at, column.name, bold)
                _write_column(book, sheet, at, column)
    path.write_bytes(content.getbuffer())


def _write_column(book: Any, sheet: Any, at: int, column: pl.Series) -> None:
    """Write the cells under the header. A null, a NaN or an infinity leaves its cell empty."""
    if column.dtype == pl.Boolean:
        sheet.write_column(1, at, column.to_list())
        return
    is_text = column.dtype == pl.String
    code = _TEXT if is_text else _REAL if column.dtype.is_float() else _WHOLE
    style = book.add_format({"num_format": code})
    width = min(max(_WIDTHS[0], len(column.name) + 4, _longest(column) + 2), _WIDTHS[1])
    sheet.set_column(at, at, width, style)
    cells = column.str.head(_MAX_CHARACTERS) if is_text else column.set(~column.is_finite(), None)
    for row, value in enumerate(cells.to_list(), 1):
        if value is None:
            continue
        if not is_text:
            sheet.write_number(row, at, value, style)
        elif value.startswith("<r>") and value.endswith("</r>"):
            # XlsxWriter takes such a string for its own markup, but escapes it if given in parts.
            sheet.write_rich_string(row, at, value[0], value[1], value[2:], style)
        else:
            sheet.write_string(row, at, value, style)


def _longest(column: pl.Series) -> int:
    longest: Any = column.str.len_chars().max() if column.dtype == pl.String else 0
    return longest or 0
