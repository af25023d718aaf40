"""What can be streamed: the methods and options, and files or a Dask frame."""

import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from jaxds.errors import InputError, count
from jaxds.fitting.methods import DECISIONS, METHODS, Method
from jaxds.fitting.options import FOR_ANY_METHOD, given_options
from jaxds.io.paths import expand
from jaxds.io.read import frames
from jaxds.io.read.options import Options
from jaxds.io.read.table import Table
from jaxds.stream.blocks import SAMPLE_ROWS, Block, CannotStream, open_blocks, recognise
from jaxds.stream.scatter import Scattered
from jaxds.stream.spill import Runner

Scatter = Callable[[Block], Scattered]
STREAMED = [name for name, method in METHODS.items() if method.streams]
_HELD = {"accept", *DECISIONS}  # these need all tasks in memory
OPTIONS = FOR_ANY_METHOD.union(_HELD, {"gold_sample"}, *(METHODS[x].options for x in STREAMED))
OPTIONS -= {"gold_weights"}


class Input(NamedTuple):
    """Labels that have not been read yet."""

    name: str
    paths: list[str]
    options: Options
    scatter: Callable[[Runner, Scatter], Iterator[Scattered]]  # applies it to each block in order
    notes: list[str]
    warnings: list[str]


def open_files(source: Any, options: Options) -> Input:
    """Open one path or several.

    Raises:
        CannotStream: One of them can only be read whole.
    """
    given = list(source) if isinstance(source, list | tuple) else [source]
    if not given or not all(isinstance(path, str | os.PathLike) for path in given):
        raise InputError(
            f"cannot stream {type(source).__name__}: give a path, a list of paths or a Dask frame. "
            "For labels that are in memory, use jaxds.fit"
        )
    paths = [os.fsdecode(file) for path in given for file in expand(path)]
    several = len(paths) > 1
    files = [open_blocks(path, options, several) for path in paths]

    def scatter(runner: Runner, function: Scatter) -> Iterator[Scattered]:
        return runner.map(function, chain.from_iterable(file.cut() for file in files))

    name = paths[0] + f" with {count(len(paths) - 1, 'other file')}" * several
    notes = [f"{x.source}: " * several + note for x in files for note in x.notes]
    warnings = [f"{x.source}: " * several + warning for x in files for warning in x.warnings]
    return Input(name, paths, options, scatter, notes, warnings)


def is_dask_frame(source: Any) -> bool:
    """Recognise one without importing Dask."""
    module = sys.modules.get("dask.dataframe")
    return module is not None and isinstance(source, module.DataFrame)


def open_frame(frame: Any, options: Options, runner: Runner) -> Input:
    """Open a Dask frame. Each of its partitions is a block, however it was split."""
    from dask import delayed

    parts = frame.to_delayed()
    heads = (runner.compute([part.head(SAMPLE_ROWS)])[0] for part in parts)
    sample = next((head for head in heads if len(head)), None)
    if sample is None:
        raise InputError("the frame holds no answers: it has no rows of data.")
    roles, notes, warnings = recognise(_read_partition(sample, 0), options, several=False)

    def scatter(runner: Runner, function: Scatter) -> Iterator[Scattered]:
        job = delayed(partial(_scatter_partition, function, roles), name="scatter", pure=False)
        return iter(runner.compute([job(part, number) for number, part in enumerate(parts)]))

    return Input("the frame", [], options, scatter, notes, warnings)


def _scatter_partition(
    function: Scatter, roles: dict[str, list[int]], part: Any, number: int
) -> Scattered:
    return function(Block(partial(_read_partition, part, number), roles))


def _read_partition(part: Any, number: int) -> Table:
    """A named index is a column. Any other would be one in some partitions only."""
    is_column = part.index.name is not None and part.index.name not in part.columns
    table = frames.from_pandas(part.reset_index(drop=not is_column))
    return replace(table, place=lambda row: f"partition {number:,}, {frames.row_number(row)}")


def check_options(method: Method, options: dict[str, Any]) -> dict[str, Any]:
    """The options that were given, if the method can stream with them. None is no option."""
    if unknown := options.keys() - OPTIONS:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    given = given_options(options)
    if not method.streams:
        able = f"{', '.join(STREAMED)} and crowds with confusion matrices"
        raise CannotStream(f"the method {method.name} cannot be streamed, unlike {able}")
    if held := given.keys() & _HELD:
        raise CannotStream(f"--{min(held).replace('_', '-')} cannot be streamed")
    if given.get("paper"):
        raise CannotStream("the paper's settings (--paper) cannot be streamed")
    return given
