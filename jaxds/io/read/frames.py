"""Tables from what is already in memory: frames, arrays, rows and mappings."""

import sys
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import polars as pl

from jaxds.errors import InputError, count, flag
from jaxds.io.read import columns
from jaxds.io.read.coded import Coded
from jaxds.io.read.names import plain
from jaxds.io.read.options import Options
from jaxds.io.read.table import Table

Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)


def row_number(row: int) -> str:
    return f"row {row:,} (counting from 0)"


def is_pandas(source: Any, *kinds: str) -> bool:
    """Recognise a pandas object without importing pandas."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and any(isinstance(source, getattr(pandas, x)) for x in kinds)


def flatten(frame: Frame) -> Frame:
    """Make a column of each nested field, named with dots."""
    while structs := [name for name, kind in frame.collect_schema().items() if kind == pl.Struct]:
        frame = frame.unnest(structs, separator=".")
    return frame


def from_polars(frame: pl.DataFrame, source: str = "the frame") -> Table:
    frame = flatten(frame)
    # Parquet files written by pandas keep an unnamed index under this name.
    names: list[Hashable] = ["" if name == "__index_level_0__" else name for name in frame.columns]
    header = names != [f"column_{at}" for at in range(frame.width)]
    names = names if header else list(range(frame.width))
    return Table(source, names, frame.get_columns(), frame.height, row_number, header)


def from_pandas(frame: Any) -> Table:
    """Take the columns, after the index if that is more than a row count."""
    names = [plain(name) for name in frame.columns]
    if frame.columns.nlevels > 1 and len({name[:-1] for name in names}) == 1:
        names = [name[-1] for name in names]  # as `pivot` leaves them
    cells = [frame.iloc[:, at] for at in range(len(names))]
    index = frame.index
    counts_rows = index.names == [None] and np.array_equal(index, np.arange(len(frame)))
    numbered = names == list(range(len(names))) and frame.columns.names == [None]
    if not counts_rows:
        levels = [at for at, name in enumerate(index.names) if name is None or name not in names]
        cells = [index.get_level_values(at) for at in levels] + cells
        names = ["" if index.names[at] is None else index.names[at] for at in levels] + names
    table = Table("the frame", names, cells, len(frame), row_number, not (numbered and counts_rows))
    table.layout = "wide" if columns.usual(frame.columns.names[-1:], "worker") else None
    return table


def from_array(array: Any, source: str = "the array") -> Table:
    if getattr(getattr(array, "dtype", None), "names", None):
        names = list(array.dtype.names)
        return Table(source, names, [array[name].ravel() for name in names], array.size, row_number)
    if np.ma.isMaskedArray(array):
        array = np.array(array.tolist(), object)  # None where it is masked
    array = np.asarray(array)
    if array.ndim != 2:
        raise InputError(
            f"{source} has shape {array.shape}. It needs two dimensions: tasks by workers, or "
            "(task, worker, label) rows."
        )
    height, width = array.shape
    return Table(source, list(range(width)), list(array.T), height, row_number, header=False)


def from_sparse(matrix: Any) -> Table:
    """Take a SciPy matrix of tasks by workers, whose stored entries are the answers, zeros too."""
    entries = matrix.tocoo()
    if entries.ndim != 2:
        raise InputError(f"the sparse matrix has shape {entries.shape}, and not tasks by workers")
    order = np.lexsort(entries.coords[::-1])
    task, worker, label = (x[order] for x in (*entries.coords, entries.data))
    rows, cols = map(range, entries.shape)
    cells = [Coded(task.astype(np.int32), rows), Coded(worker.astype(np.int32), cols), label]

    def place(row: int) -> str:
        return f"row {task[row]:,}, column {worker[row]:,} (counting from 0)"

    return Table("the sparse matrix", [*columns.ROLES], cells, len(order), place, layout="sparse")


def from_columns(mapping: Mapping[Any, Any], source: str) -> Table:
    """Take a mapping from column names to lists."""
    sizes = sorted({len(cells) for cells in mapping.values()})
    if len(sizes) > 1:
        raise InputError(f"{source}: the columns differ in length, from {sizes[0]} to {sizes[-1]}.")
    cells = [np.asarray(c) if hasattr(c, "device") else c for c in mapping.values()]
    return Table(source, list(map(plain, mapping)), cells, sizes[0], row_number)


def from_rows(rows: Sequence[Any], source: str, options: Options) -> Table:
    """Take (task, worker, label) rows, or the rows of a matrix if the user says that it is one."""
    width = len(rows[0]) if is_list(rows[0]) else 0
    named = options.known_answers or options.keywords().keys() & columns.ROLES
    expected = width if named or options.layout in ("wide", "matrix") else 3
    for at, row in enumerate(rows):
        if not is_list(row) or len(row) != expected:
            actual = count(len(row), "value") if is_list(row) else f"a lone {type(row).__name__}"
            raise InputError(
                f"{source}, {row_number(at)}: expected {expected} values, and found {actual}. "
                f"Give (task, worker, label) rows, or equal rows with {flag('layout', 'matrix')}."
            )
    header = options.layout != "matrix" and columns.count_roles(rows[0], Options()) == 3
    names = list(rows[0]) if header else list(range(width))
    cells = list(zip(*rows[header:], strict=True)) or [()] * width
    table = Table(source, names, cells, len(rows) - header, lambda row: row_number(row + header))
    return replace(table, header=header, layout="long")


def is_list(value: Any) -> bool:
    is_vector = isinstance(value, Iterable) and len(getattr(value, "shape", ())) == 1
    return is_vector or isinstance(value, list | tuple)
