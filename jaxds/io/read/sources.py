"""Recognise what kind of thing the user gave, and open it as tables."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import polars as pl

from jaxds.errors import InputError
from jaxds.io.paths import expand
from jaxds.io.read import frames
from jaxds.io.read.files import open_file
from jaxds.io.read.options import Options
from jaxds.io.read.records import check_depth, from_document
from jaxds.io.read.table import Table


def split(source: Any) -> list[Any]:
    """Separate a folder, a pattern or a list of files or frames into its members."""
    if isinstance(source, Iterator) and not _is_file(source):
        source = list(source)
    if isinstance(source, list | tuple) and source and all(map(_is_whole, source)):
        return [file for member in source for file in expand(member)]
    return expand(source)


def open_tables(source: Any, options: Options) -> list[Table]:
    """Open one source. Only a workbook gives more than one table."""
    if _is_file(source):
        return open_file(source, options)
    return [_from_memory(source, options)]


def paths_of(source: Any) -> list[str]:
    """The paths as they were given, if that is all that the source is."""
    given = source if isinstance(source, list | tuple) else [source]
    are_paths = all(isinstance(path, str | os.PathLike) for path in given)
    return list(map(os.fsdecode, given)) if are_paths else []


def _is_file(source: Any) -> bool:
    opened = callable(getattr(type(source), "read", None)) or hasattr(source, "readline")
    return opened or isinstance(source, str | os.PathLike)


def _is_whole(source: Any) -> bool:
    polars = isinstance(source, pl.DataFrame | pl.LazyFrame)
    return polars or frames.is_pandas(source, "DataFrame") or _is_file(source)


def _from_memory(source: Any, options: Options) -> Table:
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return frames.from_polars(source.lazy().collect())
    if frames.is_pandas(source, "DataFrame"):
        return frames.from_pandas(source)
    if frames.is_pandas(source, "Series"):
        return frames.from_pandas(source.to_frame("label"))
    if hasattr(source, "__arrow_c_stream__") and hasattr(source, "schema"):
        return frames.from_polars(pl.DataFrame(source))
    if hasattr(source, "tocoo"):
        return frames.from_sparse(source)
    if hasattr(source, "__array__"):
        return frames.from_array(source)
    if isinstance(source, Iterable) and not isinstance(source, bytes | bytearray):
        keyed = isinstance(source, Mapping)
        document, name = (source, "the mapping") if keyed else (list(source), "the list")
        check_depth([document], name)
        return from_document(document, name, options)
    raise InputError(
        f"cannot read labels from {type(source).__name__}: give a path, an open file, a frame, "
        "an array, or (task, worker, label) rows"
    )
