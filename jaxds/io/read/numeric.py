"""Columns of numbers, and of dates and times, as people and programs write them."""

import re
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

import numpy as np
import polars as pl

from jaxds.errors import InputError
from jaxds.io.read.coded import Coded
from jaxds.notes.phrases import show

_THOUSANDS = r"^[+-]?[1-9]\d{0,2},\d{3}$"
_DAY_OR_MONTH_FIRST = re.compile(r"\d\d?[/.-]\d\d?[/.-](\d\d){1,2}\b")
_YEAR_FIRST = re.compile(r"\d{4}[/-]\d\d[/-]\d\d")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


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


def to_seconds(value: Any) -> float:
    """A moment as seconds since 1970, in UTC unless it has a zone. NaN for anything else.

    A duration is its seconds, and a time of day those since midnight.
    """
    if isinstance(value, str):
        text = re.sub(r"\s*(UTC|GMT)$", "", value.strip()).replace("/", "-")
        try:
            if _YEAR_FIRST.match(text) or ":" in text:
                value = (datetime if _YEAR_FIRST.match(text) else time).fromisoformat(text)
        except ValueError:
            return np.nan
    if isinstance(value, time):
        value = datetime.combine(_EPOCH, value)
    if isinstance(value, date):
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
        value = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH
    return value.total_seconds() if isinstance(value, timedelta) else np.nan


def refuse_ambiguous(value: Any, place: str) -> None:
    """Refuse a text that stands for a number or a date, but does not say for which."""
    text = str(value).strip()
    if re.match(_THOUSANDS, text):
        raise InputError(
            f"{place}: the comma in {show(value)} may be a decimal point or mark thousands. Write "
            "decimals with a point, and thousands with no mark."
        )
    if _DAY_OR_MONTH_FIRST.match(text) or _YEAR_FIRST.match(text):
        raise InputError(f"{place}: write the date {show(value)} as in 2024-01-31 14:30:00.")
