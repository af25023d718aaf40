"""Read all files and sheets as one, also where one worker filled in each."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePath
from typing import Any

import numpy as np

from jaxds.errors import SHOWN_NAMES, InputError, flag, join, listing, show
from jaxds.io.read import columns
from jaxds.io.read.coded import Coded
from jaxds.io.read.columns import ROLES, combine, fill_down, having, holds_classes
from jaxds.io.read.doubts import SeveralQuestions, Unclear, check_in_tasks
from jaxds.io.read.evidence import cross
from jaxds.io.read.exports import FILE, recognise
from jaxds.io.read.frames import unnest_table
from jaxds.io.read.layouts import find_answers, with_lists_paired
from jaxds.io.read.names import column_key
from jaxds.io.read.options import Options, as_list
from jaxds.io.read.reading import Reading
from jaxds.io.read.screening import is_extra, is_worker
from jaxds.io.read.table import Answers, Table, end_to_end


def find_all(sources: list[list[Table]], options: Options) -> Answers:
    """Each source is the tables of one file."""
    several, heights = len(sources) > 1, {tables[0].height for tables in sources}
    by_position = several and as_list(options.task) == [columns.ROW_NUMBER]
    if by_position and len(heights) > 1:
        raise InputError(
            f"rows cannot be matched by position, as the files have from {min(heights):,} to "
            f"{max(heights):,} of them. Add a column that names the tasks."
        )
    sources = [[_prepared(table, options, by_position) for table in x] for x in sources]
    try:
        if (joined := _stack(sources, options)) is not None:
            sources = [[joined]]
        elif several:
            sources = [[_with_file_as_worker(table, options) for table in x] for x in sources]
        answers = _join_answers([_in_one_sheet(tables, options) for tables in sources])
    except Unclear as error:
        named = options.task or any(having(x[0].names, "task") for x in sources)
        if several and not named and len(heights) == 1:
            error.args = (f"{error} If the files have the same tasks in order, use --task '#'.",)
            error.choices.insert(0, {"task": columns.ROW_NUMBER})
        raise
    check_in_tasks(answers, options)
    return answers


def _prepared(table: Table, options: Options, by_position: bool) -> Table:
    """The table with a row for each nested answer, and the tasks named as the user said."""
    if by_position:
        if not table.header and len(table.names) < 2:
            table = replace(table, names=["label"], header=True)
        table = table.with_columns({columns.ROW_NUMBER: list(map(str, range(table.height)))})
    table = with_lists_paired(unnest_table(table, options), options)
    if options.task_pattern is None:
        return table
    if not (task := columns.named(table, options.task, "task") or columns.choose(table, "task")):
        raise InputError(columns.lacking_message(table, ["task"]))
    try:
        search = re.compile(options.task_pattern).search
    except re.error as error:
        raise InputError(f"the task pattern is no regular expression: {error}") from None
    names = table.column(task[0])
    parts = names.map(lambda x: (match := search(str(x))) and (match[match.lastindex or 0] or None))
    if (lost := names.filled & ~parts.filled).any():
        place, name = table.locator()(row := int(lost.argmax())), show(names.at(row))
        raise InputError(f"{place}: the task {name} does not match the task pattern.")
    return table.with_columns({table.names[task[0]]: parts})


def _in_one_sheet(tables: list[Table], options: Options) -> Answers:
    """Read the one table that holds labels."""
    if len(tables) == 1:
        return find_answers(tables[0], options)
    named = [table for table in tables if columns.count_roles(table.names, options) == 3]
    read, errors = {}, {}
    for table in sorted(named or tables, key=lambda table: -table.height * len(table.names)):
        try:
            read[table.sheet] = find_answers(table, options)
        except InputError as error:
            errors[table.sheet] = error
    asked = [sheet for sheet, error in errors.items() if isinstance(error, SeveralQuestions)]
    if len(read) == 1 and (named or not asked):
        (answers,) = read.values()
        answers.notes.insert(0, f"Read {answers.source}, and none of the other sheets.")
        return answers
    if not read and len(asked) == 1:
        raise errors[asked[0]]
    if not read and not asked:
        sheet, first = next(iter(errors.items()))
        choices = [{"sheet": sheet, **choice} for choice in getattr(first, "choices", ())]
        raise Unclear(f"{first} For another sheet, use {flag('sheet', 'NAME')}.", choices)
    sources = [table.source for table in tables if table.sheet in [*read, *asked]]
    raise Unclear(
        f"the labels could be in {' or in '.join(sources)}. Choose with {flag('sheet', 'NAME')}.",
        [{"sheet": sheet} for sheet in [*read, *asked]],
    )


def _stack(sources: list[list[Table]], options: Options) -> Table | None:
    """One table for all, where that shows more than each does. None leaves them apart."""
    tables = [table for source in sources for table in source]
    if len(tables) < 2 or options.layout not in (None, "long"):
        return None
    if len(tables) == len(sources):
        owners, tools = list(map(_owner, tables)), list(map(recognise, tables))
        if any(tools):  # ids are a project's own, so tasks are matched once all files are at hand
            same = tools.count(tools[0]) == len(tools) and all(owners)
            return end_to_end(tables, FILE, owners) if same else None
        plain = all(x.header and not (x.layout or x.roles) for x in tables)
        if plain and all(_names_workers(x, options) for x in tables):
            usual = [[x.names[at] for y in ROLES for at in having(x.names, y)] for x in tables]
            return end_to_end(tables) if len(set(map(frozenset, usual))) == 1 else None
    named = options.worker not in (None, "worker", ["worker"])
    if named or any(_names_workers(table, options) for table in tables):
        return None
    # A workbook may also hold instructions or a verdict. Someone may have added a column.
    filled = [replace(x) for x in tables if x.header and x.height and not is_extra(x.sheet)]
    for table in (x for x in filled if not having(x.names, "label")):
        # In `ann.csv`, a column `ann` holds the labels.
        owner = column_key(table.sheet or PurePath(_owner(table) or "").name)
        table.names = ["label" if owner and column_key(x) == owner else x for x in table.names]
    keys = [set(map(column_key, table.names)) for table in filled]
    alike = {tuple(at for at, b in enumerate(keys) if len(a & b) > 1) for a in keys}
    for group in sorted(alike, key=lambda group: (-sum(filled[at].height for at in group), group)):
        chosen = [filled[at] for at in group]
        names = [_owner(table) if len(sources) > 1 else table.sheet for table in chosen]
        covered = len(sources) in (1, len(names)) and len(set(names) - {None}) == len(names) > 1
        if covered and (joined := _stack_workers(chosen, names, options)) is not None:
            left = [x.source for x in tables if x.source not in {table.source for table in chosen}]
            note = f"Left out {join(left[:SHOWN_NAMES], len(left), '; ')}."
            return joined.noting(note) if left else joined
    return None


def _with_file_as_worker(table: Table, options: Options) -> Table:
    """One of several files that names no worker, and has a label for each task, is one's own."""
    tasks, name = columns.having(table.names, "task")[:1], _owner(table)
    once = any(table.column(at).counts.max(initial=0) == 1 for at in tasks)
    plain = columns.count_roles(table.names, options) == 2 and not having(table.names, "worker")
    if not (name and once and plain and options.layout is None):
        return table
    worker = Coded(np.zeros(table.height, np.int32), [name])
    note = f"There is no worker column, so each file is a worker: {show(name)}."
    return table.with_columns({"worker": worker}).noting(note)


def _owner(table: Table) -> str | None:
    """The name of a table's file without its ending, if it comes from a file."""
    if table.source.startswith(("the frame", "the file", "standard input")):
        return None
    path = table.source.rpartition(", sheet ")[0] if table.sheet is not None else table.source
    return re.sub(r"(\.\w{2,7})?(\.(gz|bz2|xz|zip))?$", "", str(PurePath(path)), count=1)


def _names_workers(table: Table, options: Options) -> bool:
    taken = [at for name in (options.task, options.label) for at in _given(table, name)]
    whole = columns.count_roles(table.names, options) == 3
    free = [table.names[at] for at in columns.having(table.names, "worker") if at not in taken]
    return "worker" in table.roles or any(whole or columns.is_sure(x, "worker") for x in free)


def _given(table: Table, wanted: object) -> list[int]:
    with suppress(InputError):
        return columns.named(table, wanted, "task")
    return []


def _stack_workers(tables: list[Table], names: list[Any], options: Options) -> Table | None:
    """Stack tables that answer the same tasks once each, unless their columns are the workers."""
    common = set.intersection(*({column_key(name) for name in table.names} for table in tables))
    joined = end_to_end(tables, "worker", names)
    worker = joined.names.index("worker")
    shared = [at for at in range(worker) if column_key(joined.names[at]) in common]
    task = _given(joined, options.task) or _key(joined, shared, worker) if shared[1:] else []
    if not task:
        return None
    ids = combine(fill_down(joined, [*task, worker]), task)
    if not ids.repeats and tables[0].sheet is not None:
        return None  # sheets with no task in common are parts of a job
    if options.label is None and not columns.usual([joined.names[at] for at in shared], "label"):
        others = [at for at in shared if at not in task and holds_classes(joined.column(at))]
        if all(is_worker(joined.names[at]) for at in others):
            return None
        down = [Reading(joined, options, "long", task, [worker], [at]).score for at in others]
        across = Reading(joined, options, "wide", [], others).score.agreement.alpha
        if len(others) > 1 and not (ids.repeats and max(x.agreement.alpha for x in down) > across):
            return None
    if not columns.usual(joined.names, "task") and options.task in (None, "task", ["task"]):
        joined = joined.with_columns({"task": ids})
    kind = "sheet" if tables[0].sheet in names else "file"
    note = f"There is no worker column, so each {kind} is a worker: {listing(names)}."
    return replace(joined, layout="long").noting(note)


def _key(table: Table, among: list[int], worker: int) -> list[int]:
    """The first column, or the first two or three, that differ in all the rows of each worker."""
    usual, used = [at for at in having(table.names, "task") if at in among], table.filled(among)
    for key in [[at] for at in usual] + [among[:size] for size in (1, 2, 3) if size < len(among)]:
        whole = fill_down(table, [*key, worker])
        rows = cross(*(whole.column(at).codes[used] for at in [*key, worker]))
        if len(np.unique(rows)) > 0.9 * used.sum() and whole.column(key[0]).filled[used].all():
            return key
    return usual[:1]


def _join_answers(parts: Sequence[Answers]) -> Answers:
    """Put the answers of files that were read apart end to end."""
    if len(parts) == 1:
        return parts[0]
    if unnamed := [part.source for part in parts if part.positional]:
        raise Unclear(
            f"{unnamed[0]} does not name its tasks, so its rows cannot be matched with those of "
            "the other files. Add a task column, or join the files first."
        )

    def as_table(part: Answers) -> Table:
        cells = [part.task, part.worker, part.label, *part.beside.values()]
        table = Table(part.source, [*ROLES, *part.beside], cells, len(part.task.codes), part.where)
        table.place = lambda row: part.where(row).removeprefix(f"{part.source}, ")
        return replace(table, notes=part.notes, warnings=part.warnings)

    table = end_to_end(list(map(as_table, parts)))
    table.beside = {key: table[key] for part in parts for key in part.beside}
    joined, gold = table.answers(*table.cells[:3]), [pair for x in parts for pair in x.gold]
    return replace(joined, gold=gold, question=parts[0].question, wide=all(x.wide for x in parts))
