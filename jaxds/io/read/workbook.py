"""Excel and OpenDocument workbooks, read through fastexcel."""

import io
import re
import zipfile
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from jaxds.errors import SHOWN_COLUMNS, InputError, listing, show
from jaxds.io.read.grid import SAMPLE_ROWS, find_start, make_table
from jaxds.io.read.limits import MAX_SHEET_CELLS, MAX_UNPACKED_BYTES
from jaxds.io.read.options import Options
from jaxds.io.read.table import Table

_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_EXTENT = re.compile(rb'<dimension ref="(?:\w+:)?([A-Z]{1,3})(\d{1,9})"')
_EXTENT_BYTES = 4096  # a sheet states its extent before its cells
_MERGE = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]{1,3})(\d{1,9}):([A-Z]{1,3})(\d{1,9})"')
_FILLED = re.compile(rb'<(?:\w+:)?c r="([A-Z]{1,3})\d+"[^>]*(?<!/)>(?!</)')


class _Range(NamedTuple):
    """Positions in a sheet as it is loaded, which begins at its first column with a value."""

    top: int
    bottom: int
    left: int
    right: int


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
        merges = _merged_ranges(data, names) if data.startswith(_ZIP) else {}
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
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise InputError(
                f"{source} unpacks to more than the limit of {MAX_UNPACKED_BYTES / 2**30:g} GiB. "
                "Save the sheet as CSV."
            )
        for name in archive.namelist():
            with archive.open(name) as member:
                extent = _EXTENT.search(member.read(_EXTENT_BYTES))
            if extent and _column_number(extent[1]) * int(extent[2]) > MAX_SHEET_CELLS:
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


def _table(grid: pl.DataFrame, source: str, options: Options, merges: list[_Range]) -> Table:
    above = int(grid.select(pl.any_horizontal(pl.all().is_not_null()).arg_max()).item())
    sample = grid.slice(above, SAMPLE_ROWS).rows()
    start = find_start(sample, source, options)
    first = above + start.row + start.header
    body = _fill_merged(grid, merges, first)[first:]
    return make_table(source, sample, start, body, lambda row: f"row {first + row + 1:,}")


def _merged_ranges(data: bytes, sheets: list[str]) -> dict[str, list[_Range]]:
    """The merged ranges of these sheets. Only the .xlsx format is looked into."""
    from xml.etree.ElementTree import fromstring  # only a workbook needs it

    ranges = {}
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if not {"xl/workbook.xml", "xl/_rels/workbook.xml.rels"} <= set(archive.namelist()):
            return {}
        relations = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        links = {link.get("Id"): link.get("Target", "") for link in relations}
        for sheet in fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
            if (name := sheet.get("name")) not in sheets:
                continue
            target = links[next(value for key, value in sheet.items() if key.endswith("}id"))]
            text = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
            if b"mergeCell " in text:
                left = min(map(_column_number, set(_FILLED.findall(text))), default=1)
                ranges[str(name)] = [
                    _Range(
                        int(top) - 1, int(bottom) - 1, *(_column_number(x) - left for x in (a, b))
                    )
                    for a, top, b, bottom in _MERGE.findall(text)
                ]
    return ranges


def _fill_merged(grid: pl.DataFrame, merges: list[_Range], first: int) -> pl.DataFrame:
    """Repeat the value of each merged cell below the header in the rows that it covers.

    One that spans the whole table is a heading or a remark, and no row of answers.
    """
    sources: dict[int, np.ndarray] = {}
    for top, bottom, left, right in merges:
        inside = first <= top < grid.height and 0 <= left < grid.width
        if inside and (left == right or right - left + 1 < grid.width):
            for at in range(left, min(right + 1, grid.width)):
                cells = sources.setdefault(at, np.arange(grid.height) + at * grid.height)
                cells[top : bottom + 1] = top + left * grid.height
    if not sources:
        return grid
    every = pl.concat([column.rename("") for column in grid])
    return grid.with_columns(
        every.gather(cells).alias(grid.columns[at]) for at, cells in sources.items()
    )


def _column_number(letters: bytes) -> int:
    """Count a column's letters from A as 1."""
    return sum((letter - ord("A") + 1) * 26**at for at, letter in enumerate(reversed(letters)))
