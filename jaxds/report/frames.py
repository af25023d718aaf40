"""Turn a table whose names are text into a frame with the user's own values."""

from importlib import import_module
from types import ModuleType
from typing import Any

import polars as pl

from jaxds.data import Annotations, Names
from jaxds.report.tables import as_text

_NAME_COLUMNS = {
    "tasks": ("task",),
    "workers": ("worker", "partner", "alternative"),
    "classes": ("label", "truth", "answer", "vote", "class", "rival", "least_cost_label"),
}


def as_polars(table: pl.DataFrame, data: Annotations) -> pl.DataFrame:
    """Names of mixed types stay text, because a Polars column has one type."""
    for column, names in _typed_columns(table, data).items():
        if len(set(map(type, names))) > 1 or isinstance(names[0], tuple):
            continue
        try:
            values = pl.Series(list(names))
        except (OverflowError, TypeError):  # such as an id of more digits than any integer type
            continue
        if values.dtype != pl.Object:
            table = table.with_columns(pl.col(column).replace_strict(as_text(names), values))
    return table


def as_pandas(table: pl.DataFrame, data: Annotations) -> Any:
    """This goes through NumPy, so that it needs no PyArrow."""
    pd = optional("pandas", "to_pandas")
    columns: dict[str, Any] = {column.name: column.to_numpy(writable=True) for column in table}
    for column, names in _typed_columns(table, data).items():
        own = {str(name): name for name in names}
        values = pd.Series(list(map(own.get, table[column])), dtype=object)
        columns[column] = values if table[column].has_nulls() else values.infer_objects()
    return pd.DataFrame(columns)


def optional(module: str, purpose: str) -> ModuleType:
    """Import a library that jaxds does not install by itself."""
    try:
        return import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise ImportError(f"{purpose} needs {package}: pip install {package}") from error


def _typed_columns(table: pl.DataFrame, data: Annotations) -> dict[str, Names]:
    """The columns whose names are not all text, each with all the names of its kind."""
    return {
        column: getattr(data, kind)
        for kind, columns in _NAME_COLUMNS.items()
        for column in columns
        if column in table.columns and set(map(type, getattr(data, kind))) != {str}
    }
