"""Excel and OpenDocument workbooks, read through fastexcel."""

import io
import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from jaxds.errors import SHOWN_COLUMNS, InputError, listing, show
from jaxds.io.read.grid import SAMPLE_ROWS, find_start, make_table
from jaxds.io.read.limits import MAX_SHEET_CELLS, MAX_UNPACKED_BYTES, damaged
from jaxds.io.read.options import Options
from jaxds.io.read.table import Table

_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_EXTENT = re.compile(rb'<dimension ref="(?:\w+:)?([A-Z]{1,3})(\d{1,9})"')
_EXTENT_BYTES = 4096  # a sheet states its extent before its cells
_MERGE = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]{1,3})(\d{1,9}):([A-Z]{1,3})(\d{1,9})"')


def is_workbook(data: bytes) -> bool:
    # A zip file keeps the names of its members uncompressed.
    parts = (b"xl/workbook.", b"vnd.oasis.opendocument.spreadsheet")
    return data.startswith(_OLD_EXCEL) or (data.startswith(_ZIP) and any(p in data for p in parts))


def read_workbook(data: bytes, source: str, options: Options) -> list[Table]:
    """Read the chosen sheet, or else every visible sheet that is not empty."""
    with damaged(source, "password-protected workbook"):
        sheets = list(_load(data, source, options.sheet))
    tables = []
    for name, grid, merges in sheets:
        place = source if name is None else f"{source}, sheet {show(name)}"
        tables.append(replace(_table(grid, place, options, merges), sheet=name))
    if not tables:
        raise InputError(f"{source} is empty.")
    return tables


def _load(data: bytes, source: str, wanted: Any) -> Iterator[tuple[Any, pl.DataFrame, np.ndarray]]:
    """Each sheet's name if there are several, its cells, and its merged ranges among those."""
    import fastexcel

    if data.startswith(_ZIP):
        _check_size(data, source)
    book = fastexcel.read_excel(data)
    for name in _choose(book.sheet_names, source, wanted):
        sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        if not sheet.width or (sheet.visible != "visible" and wanted is None):
            continue
        grid, left = pl.DataFrame(sheet), sheet.selected_columns[0].absolute_index
        if any(column.str.strip_chars().str.len_bytes().sum() for column in grid):
            merges = np.reshape(_merged_ranges(data, name), (-1, 4)) - [1, 1, left + 1, left + 1]
            yield name if len(book.sheet_names) > 1 else None, grid, merges


def _table(grid: pl.DataFrame, source: str, options: Options, merges: np.ndarray) -> Table:
    above = int(grid.select(pl.any_horizontal(pl.all().is_not_null()).arg_max()).item())
    sample = grid.slice(above, SAMPLE_ROWS).rows()
    start = find_start(sample, source, options)
    first = above + start.row + start.header
    body = _fill_merged(grid, merges, first)[first:]
    return make_table(source, sample, start, body, lambda row: f"row {first + row + 1:,}")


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


def _merged_ranges(data: bytes, name: str) -> list[tuple[int, ...]]:
    """The top, bottom, left and right of each, from 1. Only the .xlsx format is looked into."""
    from xml.etree.ElementTree import fromstring  # only a workbook needs it

    if b"xl/_rels/workbook.xml.rels" not in data:
        return []
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        relations = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        links = {link.get("Id"): link.get("Target", "") for link in relations}
        sheets = fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        sheet = next(x for x in sheets if x.get("name") == name)
        target = links[next(value for key, value in sheet.items() if key.endswith("}id"))]
        text = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    ranges = _MERGE.findall(text) if b"mergeCell " in text else []
    return [(int(top), int(end), *map(_column_number, (a, b))) for a, top, b, end in ranges]


def _fill_merged(grid: pl.DataFrame, merges: np.ndarray, first: int) -> pl.DataFrame:
    """Repeat the value of each merged cell below the header in the rows that it covers.

    One that spans the whole table is a heading or a remark, and no row of answers.
    """
    top, _, left, right = merges.T
    inside = (first <= top) & (top < grid.height) & (left >= 0) & (left < grid.width)
    if not len(merges := merges[inside & ((left == right) | (right - left + 1 < grid.width))]):
        return grid
    sources = np.arange(grid.width * grid.height).reshape(grid.width, grid.height)
    for top, bottom, left, right in merges:
        sources[left : right + 1, top : bottom + 1] = sources[left, top]
    every = pl.concat([column.rename("") for column in grid])
    return pl.DataFrame(dict(zip(grid.columns, map(every.gather, sources), strict=True)))


def _column_number(letters: bytes) -> int:
    """Count a column's letters from A as 1."""
    return sum((letter - ord("A") + 1) * 26**at for at, letter in enumerate(reversed(letters)))
