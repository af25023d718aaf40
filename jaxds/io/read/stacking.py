"""Join the files or sheets that one worker each filled in into one long table."""

import re
from collections.abc import Hashable
from dataclasses import replace
from pathlib import PurePath
from typing import Any

import numpy as np

from jaxds.errors import InputError
from jaxds.io.read import columns
from jaxds.io.read.coded import Coded, concatenate
from jaxds.io.read.derived import stem
from jaxds.io.read.evidence import agreement, classes_of, cross, sample_rows
from jaxds.io.read.exports import recognise
from jaxds.io.read.exports.common import FILE
from jaxds.io.read.long import combine, fill_down
from jaxds.io.read.names import column_key
from jaxds.io.read.options import Options
from jaxds.io.read.questions import holds_classes
from jaxds.io.read.screening import is_extra
from jaxds.io.read.table import Table
from jaxds.notes.phrases import count
from jaxds.notes.reading import in_file, sheets_left_out, worker_for_each_table


def owner(table: Table) -> str | None:
    """The name of a table's file without its ending, if it comes from a file."""
    if table.source.startswith(("the frame", "the file", "standard input")):
        return None
    path = table.source.rpartition(", sheet ")[0] if table.sheet is not None else table.source
    return re.sub(r"(\.\w{2,7})?(\.(gz|bz2|xz|zip))?$", "", str(PurePath(path)), count=1)


def stack(sources: list[list[Table]], options: Options) -> Table | None:
    """One table for all, where that shows more than each does. None leaves them apart."""
    tables = [table for source in sources for table in source]
    if len(tables) < 2 or options.layout not in (None, "long"):
        return None
    if len(tables) == len(sources) and (tools := {recognise(table) for table in tables}) != {None}:
        return _stack_exports(tables) if len(tools) == 1 and all(map(owner, tables)) else None
    if options.worker is not None or any(_names_workers(table, options) for table in tables):
        return None
    # A workbook may also hold instructions or a verdict. Someone may have added a column.
    own = [_own_column_as_label(table) for table in tables if not _is_verdict(table)]
    keys = [set(map(column_key, table.names)) for table in own]
    alike = {tuple(at for at, theirs in enumerate(keys) if len(mine & theirs) > 1) for mine in keys}
    for group in sorted(alike, key=lambda group: (-sum(own[at].height for at in group), group)):
        chosen = [own[at] for at in group]
        names = [owner(table) if len(sources) > 1 else table.sheet for table in chosen]
        covered = len(sources) == 1 or len(names) == len(sources)
        if len(set(names)) < max(len(names), 2) or None in names or not covered:
            continue
        if (joined := _stack_workers(chosen, names, options)) is not None:
            used = {table.source for table in chosen}
            left = [table.source for table in tables if table.source not in used]
            return joined.noting(sheets_left_out(left)) if left else joined
    return None


def _stack_exports(tables: list[Table]) -> Table:
    """Ids are a project's own, so tasks can be matched only once all files are at hand."""
    return _stack(tables, {FILE: [owner(table) for table in tables]})


def _names_workers(table: Table, options: Options) -> bool:
    taken = [x for name in (options.task, options.label) for x in _given(table, name)]
    return any(
        at not in taken
        for group in columns.usual(table.names, "worker")
        for at in group
        if (
            columns.is_sure(table.names[at], "worker")
            or columns.count_roles(table.names, options) == 3
        )
    )


def _given(table: Table, wanted: object) -> list[int]:
    try:
        return columns.named(table, wanted, "task")
    except InputError:
        return []


def _is_verdict(table: Table) -> bool:
    """Whether a sheet is named as the consensus or the truth is."""
    named = Table("", [table.sheet], [], 0, str)
    return table.sheet is not None and bool(
        is_extra(named, 0) or columns.usual(named.names, "gold")
    )


def _own_column_as_label(table: Table) -> Table:
    """In `ann.csv`, a column `ann` holds the labels."""
    own = column_key(table.sheet or PurePath(owner(table) or "").name)
    if columns.usual(table.names, "label"):
        return table
    return replace(
        table, names=["label" if own and column_key(x) == own else x for x in table.names]
    )


def _stack_workers(tables: list[Table], names: list[Any], options: Options) -> Table | None:
    """Stack tables that answer the same tasks once each, unless their columns are the workers."""
    if not all(table.header and table.height for table in tables):
        return None
    common = set.intersection(*({column_key(name) for name in table.names} for table in tables))
    if len(common) < 2:
        return None
    joined = _stack(tables, {"worker": names})
    shared = [at for at, name in enumerate(joined.names[:-1]) if column_key(name) in common]
    worker = len(joined.names) - 1
    task = _given(joined, options.task) or _key(joined, shared, worker)
    others = [at for at in shared if at not in task and holds_classes(joined.column(at))]
    labelled = options.label is not None or columns.usual(
        [joined.names[at] for at in shared], "label"
    )
    if not task or not (others or labelled):
        return None
    ids = combine(fill_down(joined, [*task, worker]), task)
    rows = sample_rows(ids)
    if not labelled:
        if all(columns.usual([stem(joined.names[at]).replace("0", "")], "worker") for at in others):
            return None
        cells = concatenate([joined.column(at).sample(rows) for at in others])
        label, place = classes_of(cells).codes, np.tile(np.arange(len(rows)), len(others))
        column = np.repeat(np.arange(len(others)), len(rows))
        down = agreement(cross(ids.codes[rows][place], column), label)
        if len(others) > 1 and not (down.error < 1 and down.alpha > agreement(place, label).alpha):
            return None
    if len(ids.values) == ids.filled.sum() and tables[0].sheet is not None:
        return None  # sheets with no task in common are parts of a job
    if not columns.usual(joined.names, "task") and options.task is None:
        joined = joined.with_columns({"task": ids})
    return joined.noting(worker_for_each_table(names, sheets=tables[0].sheet in names))


def _key(table: Table, among: list[int], worker: int) -> list[int]:
    """The first column, or the first two or three, that differ in all the rows of each worker."""
    usual = [at for group in columns.usual(table.names, "task") for at in group if at in among]
    for key in [[at] for at in usual] + [among[:size] for size in (1, 2, 3) if size < len(among)]:
        whole = fill_down(table, [*key, worker])
        used = np.any([table.column(at).filled for at in among], axis=0)
        rows = cross(*(whole.column(at).codes[used] for at in [*key, worker]))
        if len(np.unique(rows)) > 0.9 * used.sum() and whole.column(key[0]).filled[used].all():
            return key
    return usual[:1]


def _stack(tables: list[Table], added: dict[str, list[Any]]) -> Table:
    """Put tables end to end, matching columns by name, with one more value for each table."""
    places = [{_place(table.names, at): at for at in range(len(table.names))} for table in tables]
    names: dict[tuple[str, int], Hashable] = {}
    for table, place in zip(tables, places, strict=True):
        names |= {key: table.names[at] for key, at in place.items() if key not in names}
    cells = [
        concatenate(
            [
                table.column(place[key])
                if key in place
                else Coded(np.full(table.height, -1, np.int32), [])
                for table, place in zip(tables, places, strict=True)
            ]
        )
        for key in names
    ]
    heights = [table.height for table in tables]
    origin, starts = (
        np.repeat(np.arange(len(tables), dtype=np.int32), heights),
        np.cumsum([0, *heights]),
    )
    locators = [table.locator() for table in tables]
    return Table(
        f"{tables[0].source} with {count(len(tables) - 1, 'other')}",
        [*names.values(), *added],
        cells + [Coded(origin, values).map(str) for values in added.values()],
        len(origin),
        lambda row: f"at {locators[origin[row]](row - starts[origin[row]])}",
        text=tables[0].text,
        notes=[in_file(table.source, note) for table in tables for note in table.notes],
        warnings=[in_file(table.source, told) for table in tables for told in table.warnings],
    )


def _place(names: list[Hashable], at: int) -> tuple[str, int]:
    """A column's name, and how many before it have the same. `_id` is not `id`."""
    keys = [str(name).casefold().replace(" ", "_") for name in names[: at + 1]]
    return keys[-1], keys.count(keys[-1])
