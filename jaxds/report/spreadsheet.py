"""Tables as a workbook in which every name is a text cell, so that none runs as a formula."""

import io
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

import polars as pl
import xlsxwriter
from xlsxwriter.utility import xl_col_to_name, xl_range

MAX_ROWS = 2**20 - 1  # of a sheet, under its header
_MAX_CHARACTERS = 2**15 - 1  # of a cell
_MAX_CELLS = 2_000_000  # a spreadsheet is slow to open more, so the probabilities are left out
_CELLS_AT_A_TIME = 200_000
_ZIP64_FROM = 2**28  # bytes of a table whose XML may pass 2 GiB; not every reader takes ZIP64
_WIDTHS = 12, 60  # of a column, in characters
_TEXT, _REAL, _WHOLE = "@", "0.000", "0"  # the first keeps a name text even when it is edited
# Markup, and the characters that XML forbids or would change.
_ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"} | {
    chr(code): f"_x{code:04X}_"
    for code in (*range(32), 0xFFFE, 0xFFFF)
    if chr(code) not in "\t\n\r"
}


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
    """Write one sheet a table, with a frozen header and filters.

    XlsxWriter makes the workbook and the headers. It takes a Python call for each cell, which is
    most of a minute on a full sheet, so Polars writes the rows into its sheets.
    """
    outline = io.BytesIO()
    with xlsxwriter.Workbook(outline, {"in_memory": True}) as book:
        # One object a format, as XlsxWriter gives no index to a duplicate.
        formats = {code: book.add_format({"num_format": code}) for code in (_TEXT, _REAL, _WHOLE)}
        styles = [_outline_sheet(book, formats, name, table) for name, table in sheets.items()]
    bodies = {
        f"xl/worksheets/sheet{number}.xml": body
        for number, body in enumerate(zip(sheets.values(), styles, strict=True), 1)
    }
    with ZipFile(outline) as source, ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as target:
        for member in source.namelist():
            content = source.read(member).decode()
            parts = _fill(content, *bodies[member]) if member in bodies else [content]
            huge = member in bodies and bodies[member][0].estimated_size() > _ZIP64_FROM
            with target.open(member, "w", force_zip64=huge) as stream:
                stream.writelines(part.encode() for part in parts)


def _outline_sheet(book: Any, formats: dict[str, Any], name: str, table: pl.DataFrame) -> list[Any]:
    """Add a sheet with its header only, and return each column's format."""
    sheet, bold, styles = book.add_worksheet(name), book.add_format({"bold": True}), []
    for at, column in enumerate(table):
        code = _TEXT if column.dtype == pl.String else _REAL if column.dtype.is_float() else _WHOLE
        styles.append(formats[code])
        width = min(max(_WIDTHS[0], len(column.name) + 4, _longest(column) + 2), _WIDTHS[1])
        sheet.set_column(at, at, width, styles[-1])
        sheet.write_string(0, at, column.name, bold)
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, table.height, table.width - 1)
    return styles


def _fill(outline: str, table: pl.DataFrame, styles: list[Any]) -> Iterator[str]:
    """A sheet's XML in pieces, with the table's rows after the header."""
    head, end, tail = outline.partition("</sheetData>")
    extent = xl_range(0, 0, table.height, table.width - 1)
    yield re.sub('<dimension ref="[^"]*"', f'<dimension ref="{extent}"', head)
    table = table.rename({name: xl_col_to_name(at) for at, name in enumerate(table.columns)})
    cells = [_cell(column, style.xf_index) for column, style in zip(table, styles, strict=True)]
    row = pl.concat_str(
        pl.format('<row r="{}">', "row"), *cells, pl.lit("</row>"), ignore_nulls=True
    )
    for rows in table.with_row_index("row", 2).iter_slices(_CELLS_AT_A_TIME // table.width):
        yield rows.select(row.str.join("")).item()
    yield end + tail


def _cell(column: pl.Series, style: int) -> pl.Expr:
    """The XML of a column's cells, or null for an empty one. The column is named by its letters."""
    value, start = pl.col(column.name), f'<c r="{column.name}{{}}" s="{style}"'
    if column.dtype != pl.String:
        return pl.format(start + "><v>{}</v></c>", "row", pl.when(value.is_finite()).then(value))
    # A workbook reads _xHHHH_ as a character code, so text of that form is itself escaped.
    text = value.str.head(_MAX_CHARACTERS).str.replace_all(r"_(x[0-9A-Fa-f]{4})", "_x005F_$1")
    inline = ' t="inlineStr"><is><t xml:space="preserve">{}</t></is></c>'
    return pl.format(start + inline, "row", text.str.replace_many(_ESCAPES))


def _longest(column: pl.Series) -> int:
    longest: Any = column.str.len_chars().max() if column.dtype == pl.String else 0
    return longest or 0
