"""A column as its distinct values and one code a row, so that cleaning never loops over rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np
import polars as pl

from jaxds._numerics.arrays import count_each, look_up
from jaxds.data import PackedNames, take_names
from jaxds.io.read.names import number, plain, trim

EMPTY = -1
_LONG_COLUMN = 1_000  # rows; a shorter column gains nothing from a lookup table
_MANY_NAMES = 2**16  # from here on, tidy names are kept packed
_TIDY = "^[!-~]([ -~]*[!-~])?$"  # printable ASCII with no space around it
_TABLE_ROWS = 4  # lookup entries a row, so the table is no larger than a column of text


@dataclass(frozen=True)
class Coded:
    codes: np.ndarray  # (rows,) int32, positions in `values`, or EMPTY
    values: Sequence[Any]
    times: np.ndarray | None = None  # (rows,) in a tally, how many rows each one stands for
    order: tuple[Any, ...] = ()  # the categories of an ordered categorical column

    @classmethod
    def empty(cls, rows: int) -> Coded:
        return cls(np.full(rows, EMPTY, np.int32), [])

    @property
    def filled(self) -> np.ndarray:
        return self.codes != EMPTY

    @property
    def repeats(self) -> bool:
        """Whether any value comes again."""
        return bool(len(self.values) < self.filled.sum())

    @cached_property
    def is_compact(self) -> bool:
        """Whether every value is used, and each first appears after all those before it."""
        highest = np.maximum.accumulate(self.codes)
        rises = np.count_nonzero(highest[1:] != highest[:-1])
        return bool(highest[0] == 0 and rises + 1 == len(self.values))

    def at(self, row: int) -> Any:
        return None if self.codes[row] == EMPTY else self.values[self.codes[row]]

    @cached_property
    def counts(self) -> np.ndarray:
        """The number of rows that hold each value."""
        counts = count_each(self.codes + 1, len(self.values) + 1, self.times)[1:].astype(int)
        counts.flags.writeable = False
        return counts

    def total(self, rows: np.ndarray) -> int:
        """The number of marked rows."""
        return int(rows.sum() if self.times is None else self.times[rows].sum())

    def where(self, test: Callable[[Any], bool]) -> np.ndarray:
        """Mark the rows whose value passes a test."""
        return look_up(np.array([*map(test, self.values), False], bool), self.codes)

    def numbers(self, empty: float = np.nan) -> np.ndarray:
        """The cells as numbers, with NaN for any other text."""
        return np.array([*map(number, self.values), empty], float)[self.codes]

    def take(self, rows: np.ndarray) -> Coded:
        times = None if self.times is None else self.times[rows]
        return replace(self, codes=self.codes[rows], times=times)

    def sample(self, rows: np.ndarray) -> Coded:
        """A few rows with only their own values, at a cost that does not grow with the column."""
        used, codes = np.unique(np.append([EMPTY], self.codes[rows]), return_inverse=True)
        return Coded(codes[1:].astype(np.int32) - 1, list(take_names(self.values, used[1:])))

    def recode(self, positions: Sequence[int] | np.ndarray, values: Sequence[Any]) -> Coded:
        """Send each present value to a position among new values, or to EMPTY."""
        table = np.append(positions, [EMPTY]).astype(np.int32)
        unmoved = np.array_equal(table[:-1], np.arange(len(positions)))
        return Coded(self.codes if unmoved else look_up(table, self.codes), values, self.times)

    def map(self, change: Callable[[Any], Any]) -> Coded:
        """Change each value. Equal results merge, and None empties the cell."""
        changed = _number(map(change, self.values))
        return self.recode(changed.codes, changed.values)

    def keep(self, kept: np.ndarray) -> Coded:
        """Keep the values at these positions, in this order, and empty the other cells."""
        positions = np.full(len(self.values), EMPTY)
        positions[kept] = np.arange(len(kept))
        values = take_names(self.values, kept)
        return self.recode(positions, values if isinstance(values, PackedNames) else list(values))

    def only(self, rows: np.ndarray) -> Coded:
        """Empty the cells of the rows that are not marked."""
        return replace(self, codes=np.where(rows, self.codes, EMPTY))

    def compact(self) -> Coded:
        """Drop unused values, and order the others by first appearance."""
        return self.keep(_first_appearances(self.codes, len(self.values)))


def encode(cells: Any) -> Coded:
    """Code a Polars or pandas series, an array or a list. Blank text and NaN are empty."""
    if isinstance(cells, Coded):
        return cells
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "biuf":
        cells = pl.Series(cells.astype(cells.dtype.newbyteorder("="), copy=False))
    if isinstance(cells, pl.Series):
        coded = _encode_polars(cells)
    elif hasattr(cells, "factorize"):
        try:
            codes, values = cells.factorize()
            coded = Coded(codes.astype(np.int32), values.tolist())
        except (TypeError, NotImplementedError):  # cells that hold lists cannot be hashed
            coded = _number(map(plain, cells.tolist()))
    else:
        are_plain = set(map(type, cells)) <= {str, int, type(None)}
        coded = _number(cells if are_plain else map(plain, cells))
    if not is_tidy(coded.values):
        coded = coded.map(lambda value: None if trim(value) == "" else plain(value))
    kind: Any = getattr(cells, "dtype", None)
    ordered = isinstance(kind, pl.Enum) or getattr(kind, "ordered", False)
    return replace(coded, order=tuple(kind.categories.to_list())) if ordered else coded


def encode_numerals(numbers: pl.Series) -> Coded:
    """Code a column of text that was parsed as integers. Its values are the text again."""
    codes, distinct = _distinct(numbers)
    text = distinct.cast(pl.String)
    coded = Coded(codes, PackedNames(text) if len(text) >= _MANY_NAMES else text.to_list())
    vars(coded)["is_compact"] = True  # known without a pass over the rows
    return coded


def is_tidy(values: Sequence[Any]) -> bool:
    """Whether no name needs cleaning. It checks them all at once, since there can be millions."""
    if isinstance(values, PackedNames):
        return True
    kinds = set(map(type, values))
    if kinds != {str}:
        return kinds <= {int}
    text = "".join(values)
    is_plain = text.isascii() and "\0" not in text and "\x1a" not in text
    return is_plain and all(values) and list(map(str.strip, values)) == list(values)


def concatenate(parts: Sequence[Coded]) -> Coded:
    """Put columns end to end."""
    if len(parts) == 1:
        return parts[0]
    values = _number(value for part in parts for value in part.values)
    pieces = np.split(values.codes, np.cumsum([len(part.values) for part in parts])[:-1])
    codes = [part.recode(piece, []).codes for part, piece in zip(parts, pieces, strict=True)]
    orders = {part.order for part in parts}
    order = orders.pop() if len(orders) == 1 else ()
    return Coded(np.concatenate(codes), values.values, order=order)


def count_pairs(left: Coded, right: Coded) -> int:
    """The number of distinct pairs of values, in the rows where both cells are filled."""
    pairs = left.codes.astype(np.int64) * len(right.values) + right.codes
    return pl.Series(pairs[left.filled & right.filled]).n_unique()


def distinct_pairs(left: Coded, right: Coded) -> list[tuple[Any, Any]]:
    """Those pairs."""
    size = max(len(right.values), 1)
    both = (left.codes.astype(np.int64) * size + right.codes)[left.filled & right.filled]
    return [(left.values[at // size], right.values[at % size]) for at in np.unique(both).tolist()]


def _number(values: Iterable[Any]) -> Coded:
    cells = list(values)
    positions = dict(zip(dict.fromkeys([None, *cells]), count(EMPTY)))
    codes = np.fromiter(map(positions.__getitem__, cells), np.int32, len(cells))
    return Coded(codes, list(positions)[1:])


def _encode_polars(series: pl.Series) -> Coded:
    short = series.dtype == pl.String and len(series) < _LONG_COLUMN  # a query would cost more
    if short or series.dtype.is_nested() or series.dtype in (pl.Object, pl.Null):
        return _number(series.to_list() if short else map(plain, series.to_list()))
    if series.dtype == pl.Float32:  # widened in binary, 0.1 would become 0.10000000149
        series = series.cast(pl.String).cast(pl.Float64)
    codes, distinct = _distinct(series)
    many = len(distinct) >= _MANY_NAMES and distinct.dtype == pl.String
    packed = many and distinct.str.contains(_TIDY).all()
    return Coded(codes, PackedNames(distinct) if packed else distinct.to_list())


def _distinct(series: pl.Series) -> tuple[np.ndarray, pl.Series]:
    """The code of each cell, and the values in order of first appearance."""
    if (numbers := _small_integers(series)) is not None:
        size = int(numbers.max()) + 1
        order = _first_appearances(numbers, size)
        positions = np.empty(size, np.int32)
        positions[order] = np.arange(len(order))
        return look_up(positions, numbers), pl.Series(order).cast(series.dtype)
    frame = series.to_frame("cell").with_row_index("row")
    first = frame.select(pl.col("row").min().over("cell")).to_series().to_numpy()
    starts = np.flatnonzero(first == np.arange(len(first), dtype=first.dtype))
    distinct = series.gather(starts)
    starts = starts[distinct.is_not_null().to_numpy()]
    positions = np.full(len(first), EMPTY, np.int32)
    positions[starts] = np.arange(len(starts))
    return look_up(positions, first), distinct.drop_nulls()


def _small_integers(series: pl.Series) -> np.ndarray | None:
    """The cells as numbers, if they can index a table: that is much faster than hashing."""
    if len(series) < _LONG_COLUMN or not (series.dtype.is_integer() or series.dtype == pl.String):
        return None
    if series.head(1).cast(pl.Int32, strict=False).has_nulls():
        return None
    numbers = series.cast(pl.Int32, strict=False)
    if numbers.has_nulls() or not numbers.is_between(0, _TABLE_ROWS * len(series)).all():
        return None
    if series.dtype == pl.String and series.to_frame().select(is_padded(pl.first()).any()).item():
        return None
    return numbers.to_numpy()


def is_padded(text: pl.Expr) -> pl.Expr:
    """Marks numbers such as 007 or +7, which parsing would change. They all sort before "1"."""
    return (text < "1") & (text != "0")


def _first_appearances(codes: np.ndarray, size: int) -> np.ndarray:
    """The codes below `size` that occur, in the order that they first do."""
    is_long = len(codes) > 100 * size  # so that its start may already have every code
    if is_long and len(early := _first_appearances(codes[: 50 * size], size)) == size:
        return early
    first = np.full(size + 1, len(codes), np.int32)  # the last entry takes EMPTY
    np.minimum.at(first, codes, np.arange(len(codes), dtype=np.int32))
    return codes[np.sort(first[:-1][first[:-1] < len(codes)])]
