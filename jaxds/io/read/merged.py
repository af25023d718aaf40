"""The merged cells of an Excel workbook, which store their value once and show it in all."""

import io
import re
from typing import NamedTuple

import numpy as np
import polars as pl

_MERGE = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]{1,3})(\d{1,9}):([A-Z]{1,3})(\d{1,9})"')
_FILLED = re.compile(rb'<(?:\w+:)?c r="([A-Z]{1,3})\d+"[^>]*(?<!/)>(?!</)')


class Range(NamedTuple):
    """Positions in a sheet as it is loaded, which begins at its first column with a value."""

    top: int
    bottom: int
    left: int
    right: int


def merged_ranges(data: bytes, sheets: list[str]) -> dict[str, list[Range]]:
    """The merged ranges of these sheets. Only the .xlsx format is looked into."""
    import zipfile
    from xml.etree.ElementTree import fromstring

    found = {}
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
                left = min(map(column_number, set(_FILLED.findall(text))), default=1)
                found[str(name)] = [
                    Range(int(top) - 1, int(bottom) - 1, *(column_number(x) - left for x in (a, b)))
                    for a, top, b, bottom in _MERGE.findall(text)
                ]
    return found


def fill_merged(grid: pl.DataFrame, merges: list[Range], first: int) -> pl.DataFrame:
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


def column_number(letters: bytes) -> int:
    """Count a column's letters from A as 1."""
    return sum((letter - ord("A") + 1) * 26**at for at, letter in enumerate(reversed(letters)))
