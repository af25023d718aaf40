"""Excel and OpenDocument workbooks, read through fastexcel."""

import io
import re
from dataclasses import replace
from typing import Any

import polars as pl

from jaxds.errors import InputError
from jaxds.io.read.grid import SAMPLE_ROWS, find_start, make_table
from jaxds.io.read.limits import MAX_SHEET_CELLS, MAX_UNPACKED_BYTES
from jaxds.io.read.merged import Range, column_number, fill_merged, merged_ranges
from jaxds.io.read.options import Options
from jaxds.io.read.table import Table
from jaxds.notes.phrases import SHOWN_COLUMNS, listing, show

_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_EXTENT = re.compile(rb'<dimension ref="(?:\w+:)?([A-Z]{1,3})(\d{1,9})"')
_EXTENT_BYTES = 4096  # a sheet states its extent before its cells


def is_workbook(data: bytes) -> bool:
    # A zip file keeps the names of its members uncompressed.
    parts = (b"xl/workbook.", b"vnd.oasis.opendocument.spreadsheet")
    return data.startswith(_OLD_EXCEL) or (data.startswith(_ZIP) and any(p in data for p in parts))


def read_workbook(data: bytes, source: str, options: Options) -> list[Table]:
    """Read the chosen sheet, or else every visible sheet that is not empty."""
    import fastexcel

    try:
        if data.startswith(_ZIP):
            _check_size(data, source)
        book = fastexcel.read_excel(data)
        names = _choose(book.sheet_names, source, options.sheet)
        grids = {name: _load(book, name, options) for name in names}
        merges = merged_ranges(data, names) if data.startswith(_ZIP) else {}
    except (InputError, MemoryError, KeyboardInterrupt):
        raise
    except BaseException as error:  # a panic in Rust is not an Exception
        reason = str(error).partition("\n")[0]
        raise InputError(
            f"{source} is a damaged or password-protected workbook ({reason})."
        ) from None
    tables = []
    for name, grid in grids.items():
        if grid is not None:
            sheet = name if len(book.sheet_names) > 1 else None
            place = source if sheet is None else f"{source}, sheet {show(name)}"
            tables.append(replace(_table(grid, place, options, merges.get(name, [])), sheet=sheet))
    if not tables:
        raise InputError(f"{source} is empty.")
    return tables


def _check_size(data: bytes, source: str) -> None:
    import zipfile

    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise InputError(
                f"{source} unpacks to more than the limit of {MAX_UNPACKED_BYTES / 2**30:g} GiB. "
                "Save the sheet as CSV."
            )
        for name in archive.namelist():
            with archive.open(name) as member:
                extent = _EXTENT.search(member.read(_EXTENT_BYTES))
            if extent and column_number(extent[1]) * int(extent[2]) > MAX_SHEET_CELLS:
                raise InputError(
                    f"{source} has a sheet that reaches to {(extent[1] + extent[2]).decode()}, "
                    f"beyond the limit of {MAX_SHEET_CELLS:,} cells. Delete the rows and columns "
                    "outside the table, or save the sheet as CSV."
                )


def _choose(names: list[str], source: str, wanted: str | int | None) -> list[str]:
    if wanted is None:
        return names
    key = str(wanted).strip().casefold()
    by_name = [name for name in names if name.strip().casefold() == key]
    by_number = [name for number, name in enumerate(names, 1) if str(number) == key]
    if not by_name and not by_number:
        raise InputError(
            f"{source} has no sheet {show(wanted)}. Its sheets are {listing(names, SHOWN_COLUMNS)}."
        )
    return (by_number or by_name if isinstance(wanted, int) else by_name or by_number)[:1]


def _load(book: Any, name: str, options: Options) -> pl.DataFrame | None:
    sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
    if not sheet.width or (sheet.visible != "visible" and options.sheet is None):
        return None
    grid = pl.DataFrame(sheet)
    blank = pl.all_horizontal(pl.all().str.strip_chars().fill_null("") == "")
    return None if grid.select(blank.all()).item() else grid


def _table(grid: pl.DataFrame, source: str, options: Options, merges: list[Range]) -> Table:
    above = int(grid.select(pl.any_horizontal(pl.all().is_not_null()).arg_max()).item())
    sample = grid.slice(above, SAMPLE_ROWS).rows()
    start = find_start(sample, source, options)
    first = above + start.row + start.header
    body = fill_merged(grid, merges, first)[first:]
    return make_table(source, sample, start, body, lambda row: f"row {first + row + 1:,}")
