"""Refuse input that is damaged, or past one of the limits that docs/input.md lists."""

from collections.abc import Iterator
from contextlib import contextmanager

from jaxds.errors import InputError, require_memory

# Twice the 1,000 classes of the largest ordinary jobs. More is nearly always free text.
MAX_CLASSES = 2_000
# Room for a book, or an image as a data URL, in a column beside the labels.
MAX_FIELD_CHARACTERS = 16 * 2**20
MAX_ROW_CHARACTERS = 4 * MAX_FIELD_CHARACTERS
# Three times the width of a spreadsheet.
MAX_COLUMNS = 50_000
# Rows times columns, whether or not the cells are filled. About 150 million labels of CSV.
MAX_CELLS = 500_000_000
# About 25 million labels of JSON.
MAX_JSON_VALUES = 100_000_000
# Annotation exports nest about ten levels deep.
MAX_DEPTH = 100
# About 150 million labels of CSV. A larger file can be unpacked first.
MAX_UNPACKED_BYTES = 2 * 2**30
# A sheet is held as a full rectangle, at 32 bytes a cell, however few cells are filled.
MAX_SHEET_CELLS = 50_000_000
_BYTES_A_CELL = 16  # the least that a cell of text takes


def check_shape(place: str, rows: int, columns: int) -> None:
    """Refuse a table that is too large, before its cells are made."""
    remedy = "Keep only the columns that you need, or write a row for each answer."
    if columns > MAX_COLUMNS:
        raise InputError(f"{place} has more than the limit of {MAX_COLUMNS:,} columns. {remedy}")
    shape = f"{rows:,} rows of {columns:,} columns"
    if rows * columns > MAX_CELLS:
        raise InputError(f"{place} has {shape}, and the limit is {MAX_CELLS:,} cells. {remedy}")
    require_memory(rows * columns * _BYTES_A_CELL, f"the {shape} in {place}", remedy)


@contextmanager
def damaged(source: str, kind: str) -> Iterator[None]:
    """Turn a format's errors, of which each library has its own, into one that names the file."""
    try:
        yield
    except (InputError, MemoryError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except BaseException as error:  # a panic in Rust is not an Exception
        reason = str(error).partition("\n")[0]
        raise InputError(f"{source} is a damaged or {kind} ({reason}).") from None
