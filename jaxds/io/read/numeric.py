"""Columns of numbers, and of dates and times, as people and programs write them."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import polars as pl

from jaxds.errors import InputError, show
from jaxds.io.read.coded import Coded
from jaxds.io.read.table import Table

_THOUSANDS = r"^[+-]?[1-9]\d{0,2},\d{3}$"
_DATE = re.compile(r"\d\d?[/.-]\d\d?[/.-](\d\d){1,2}\b|\d{4}[/-]\d\d[/-]\d\d")


def to_numbers(cells: pl.Series | Coded) -> np.ndarray:
    """The cells as floats, with NaN where one is empty or no number.

    A comma is a decimal point, unless it may mark thousands in every cell that has one.
    """
    if isinstance(cells, Coded):
        texts = [str(int(x) if isinstance(x, bool) else x) for x in cells.values]
        return np.append(to_numbers(pl.Series(texts, dtype=pl.String)), np.nan)[cells.codes]
    numbers = cells.cast(pl.Float64, strict=False)
    if cells.dtype == pl.String and numbers.has_nulls():
        text = cells.str.normalize("NFKC").str.strip_chars().str.replace("\u2212", "-")
        if not text.filter(text.str.contains(",")).str.contains(_THOUSANDS).all():
            text = text.str.replace(",", ".")
        numbers = text.cast(pl.Float64, strict=False)
    return numbers.to_numpy()


def finite_numbers(table: Table, at: int, kind: str, rows: Any = slice(None)) -> np.ndarray:
    """The numbers in some rows of a column. Any other cell there is refused."""
    cells = table.cells[at]
    values = to_numbers(cells if isinstance(cells, pl.Series) else table.column(at))[rows]
    if not np.isfinite(values).all():
        row = np.arange(table.height)[rows][np.isfinite(values).argmin()]
        refuse_ambiguous(cell := table.column(at).at(row), place := table.locator()(row))
        raise InputError(
            f"{place}: the {kind} {show(table.names[at])} "
            f"{'is empty' if cell is None else f'has {show(cell)}'} where a finite number is "
            "needed. Fill it in, or drop the column"
        )
    return values


def to_seconds(value: Any) -> float:
    """A duration, a time of day or a moment since 1970, in UTC unless it has a zone. Else NaN."""
    if isinstance(value, timedelta):
        return value.total_seconds()
    text = re.sub(r"\s*(UTC|GMT)$", "", str(value)).replace("/", "-")
    with suppress(ValueError):
        moment = datetime.fromisoformat("1970-01-01 " * (text[2:3] == ":") + text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return np.nan


def refuse_ambiguous(value: Any, place: str) -> None:
    """Refuse a text that stands for a number or a date, but does not say for which."""
    if re.match(_THOUSANDS, text := str(value).strip()):
        raise InputError(
            f"{place}: the comma in {show(value)} may be a decimal point or mark thousands. Write "
            "decimals with a point, and thousands with no mark."
        )
    if _DATE.match(text):
        raise InputError(f"{place}: write the date {show(value)} as in 2024-01-31 14:30:00.")
