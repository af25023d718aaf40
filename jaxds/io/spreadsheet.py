"""Tables as a workbook in which every name is a text cell, so that none runs as a formula."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl
import xlsxwriter
from xlsxwriter.exceptions import FileCreateError

MAX_ROWS = 2**20 - 1  # of a sheet, under its header
_MAX_CHARACTERS = 2**15 - 1  # of a cell
# Cells take about a second for each 200,000. Past this many, only the CSV has all probabilities.
_MAX_CELLS = 300_000
_WIDTHS = 12, 60  # of a column, in characters


def fit_sheets(tables: Mapping[str, pl.DataFrame]) -> tuple[dict[str, pl.DataFrame], list[str]]:
    """Cut tables down to what a workbook holds well, and say what is left out."""
    sheets, notes = {}, []
    for name, table in tables.items():
        brief = table.select(pl.exclude("^p_(?s:.*)$"))
        large = table.height * table.width > _MAX_CELLS and brief.width < table.width
        if table.height > MAX_ROWS or (large and name == "confusion"):
            notes.append(f"the table of {name} is too large for the workbook: see {name}.csv")
            continue
        if large:
            notes.append(f"the workbook leaves out the p_ columns of {name}: see {name}.csv")
        sheets[name] = brief if large else table
        if any(_longest(column) > _MAX_CHARACTERS for column in table):
            notes.append(f"the sheet {name} cuts names to a cell's {_MAX_CHARACTERS:,} characters")
    return sheets, notes


def write_workbook(path: Path, sheets: Mapping[str, pl.DataFrame]) -> None:
    """Write one sheet a table, with a frozen header and filters."""
    try:
        with xlsxwriter.Workbook(path, {"constant_memory": True, "tmpdir": path.parent}) as book:
            for name, table in sheets.items():
                _write_sheet(book, name, table)
    except FileCreateError as error:
        raise OSError(str(error)) from error


def _write_sheet(book: Any, name: str, table: pl.DataFrame) -> None:
    sheet = book.add_worksheet(name)
    bold, plain = book.add_format({"bold": True}), book.add_format()
    # As a column's format, "@" also keeps a name text when someone edits its cell.
    text, decimals = (book.add_format({"num_format": code}) for code in ("@", "0.000"))

    def write_text(row: int, column: int, value: str) -> None:
        value = value[:_MAX_CHARACTERS]
        if value.startswith("<r>"):  # XlsxWriter would take it for the XML of rich text
            sheet.write_rich_string(row, column, value[:1], plain, value[1:])
        else:
            sheet.write_string(row, column, value)

    for at, column in enumerate(table):
        width = min(max(_WIDTHS[0], len(column.name) + 4, _longest(column) + 2), _WIDTHS[1])
        style = text if column.dtype == pl.String else decimals if column.dtype.is_float() else None
        sheet.set_column(at, at, width, style)
        sheet.write_string(0, at, column.name, bold)
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, table.height, table.width - 1)
    writers = [write_text if kind == pl.String else sheet.write_number for kind in table.dtypes]
    for row, values in enumerate(table.fill_nan(None).iter_rows(), 1):
        for at, value in enumerate(values):
            if value is not None and value != "":
                writers[at](row, at, value)


def _longest(column: pl.Series) -> int:
    longest: Any = column.str.len_chars().max() if column.dtype == pl.String else 0
    return longest or 0
