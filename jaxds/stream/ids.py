"""The rules for ids on whole columns, so that millions of tasks never become Python values."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from jaxds.io.read import frames
from jaxds.io.read.coded import encode
from jaxds.io.read.names import id_key, trim
from jaxds.io.read.table import Table

_ASCII_SPACE = "".join(letter for letter in map(chr, range(128)) if not trim(letter))
_ODD = r"^[\s\p{C}]|[\s\p{C}]$|[\u{ff01}-\u{ff5e}]"  # all that `id_key` trims or narrows, and more


def id_column(table: Table, positions: Sequence[int]) -> pl.Series:
    """The ids in one column as text or integers, or those in several joined as `combine` does."""
    parts = [_as_series(table.cells[at]) for at in positions]
    if len(parts) == 1:
        return parts[0]
    texts = [part.cast(pl.String) for part in parts]
    cells = [pl.when(id_keys(text) != "").then(text) for text in texts]
    escaped = [cell.str.replace_all("|", r"\|", literal=True).fill_null("") for cell in cells]
    joined = pl.concat_str(escaped, separator=" | ")
    return pl.select(pl.when(pl.coalesce(cells).is_not_null()).then(joined)).to_series()


def as_integers(ids: pl.Series) -> pl.Series | None:
    """The ids as Int64 if that loses nothing, as it would of "007". Those sort and spill faster."""
    numbers = ids.cast(pl.Int64, strict=False)
    if numbers.null_count() > ids.null_count():
        return None
    return numbers if ids.dtype.is_integer() or numbers.cast(pl.String).equals(ids) else None


def id_keys(names: pl.Series) -> pl.Series:
    """`id_key` of each name. Only the names that it may change are looked at one by one."""
    text = np.frombuffer(names.str.join("").item().encode(), np.uint8)
    if len(text) and ord(" ") < text.min() <= text.max() < 128:
        return names
    size = names.str.len_bytes()
    suspects = (names.str.strip_chars(_ASCII_SPACE).str.len_chars() != size).arg_true()
    some = names.gather(suspects)
    odd = some.str.contains(_ODD) | (some.str.normalize("NFC") != some)
    if not odd.any():
        return names
    return names.clone().scatter(suspects.filter(odd), list(map(id_key, some.filter(odd))))


def _as_series(cells: Any) -> pl.Series:
    if frames.is_pandas(cells, "Series") and hasattr(cells.array, "__arrow_array__"):
        cells = pl.from_pandas(cells)
    elif frames.is_pandas(cells, "Series") and cells.dtype.kind in "iu":
        cells = pl.Series(cells.to_numpy())
    if isinstance(cells, pl.Series) and (cells.dtype.is_integer() or cells.dtype == pl.String):
        return cells
    coded = encode(cells)
    names = [name if isinstance(name, str) else str(trim(name)) for name in coded.values]
    return pl.Series([None, *names], dtype=pl.String).gather(coded.codes + 1)
