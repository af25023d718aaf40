"""What stands beside the answers: groups, covariates, and tables of each task's features."""

import re
from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from jaxds.data import Annotations, Names
from jaxds.errors import SHOWN_COLUMNS, InputError, count, flag, listing, show
from jaxds.io.read import columns
from jaxds.io.read.coded import EMPTY, Coded
from jaxds.io.read.names import GAP_WORDS, id_key, label_key, match_names, trim
from jaxds.io.read.options import BESIDE, ORDER, Options, as_list
from jaxds.io.read.sources import open_tables
from jaxds.io.read.table import Answers, Table

KEPT, NAMED = "every column", "named column"  # the two forms of `keep_columns=`
# The keywords that divide the tasks, each with its field of `Annotations` and its noun.
_DIVISIONS = {"by": ("groups", "group"), "cluster": ("clusters", "cluster")}
_THOUSANDS = r"^[+-]?[1-9]\d{0,2},\d{3}$"
_DATE = re.compile(r"\d\d?[/.-]\d\d?[/.-](\d\d){1,2}\b|\d{4}[/-]\d\d[/-]\d\d")
_ROUNDING = 0.02  # allowed in the sum of a row of probabilities, and a little more for each class


def set_aside(table: Table, options: Options) -> Table:
    """Mark these columns as no workers and no answers, unless the user gave them such a role."""
    wanted: dict[tuple[str, Hashable], list[int]] = {}
    for keyword, (_, noun) in _DIVISIONS.items():
        wanted[keyword, ""] = columns.named(table, getattr(options, keyword), noun)
    for keyword in (x for x in BESIDE if x not in _DIVISIONS):
        for name in as_list(getattr(options, keyword)):
            wanted[keyword, name] = columns.named(table, [name], "covariate")
    beside = {key: columns.combine(table, at) for key, at in wanted.items() if at}
    if not isinstance(options.keep_columns, bool):
        named = columns.named(table, options.keep_columns, "column to keep")
        beside |= {(NAMED, table.names[at]): table.column(at) for at in named}
    elif options.keep_columns and table.header:
        # An index has no name, and a tool's own columns start with an underscore.
        named = [at for at, name in enumerate(table.names) if str(name)[:1] not in "_"]
        beside |= {(KEPT, table.names[at]): table.column(at) for at in named}
    if not beside:
        return table
    kept = {at for x in ("task", "worker") for at in columns.named(table, getattr(options, x), x)}
    return replace(table, beside=beside, aside={at for x in wanted.values() for at in x} - kept)


def read_beside(answers: Answers, kept: np.ndarray, task: Coded, worker: Coded) -> dict[str, Any]:
    """The fields of `Annotations` that come of these columns, given the ids of the kept rows."""
    # A task that keeps its place without an answer has its covariates too.
    used = kept | (answers.positional & ~np.isin(answers.task.codes, answers.task.codes[kept]))
    tasks, workers = np.where(used, answers.task.codes, EMPTY), np.full(len(kept), EMPTY)
    tasks[kept], workers[kept] = task.codes, worker.codes
    owners = {"task": Coded(tasks, task.values), "worker": Coded(workers, worker.values)}
    fields: dict[str, Any] = {}
    varying = []
    for (keyword, name), cells in answers.beside.items():
        if keyword in (KEPT, NAMED):
            rows, clashes = first_rows(owners["task"], cells, cells.codes)
            if len(clashes) and keyword == NAMED:
                answers.notes.append(
                    f"The column {show(name)} differs within a task, as at "
                    f"{answers.where(int(clashes[0]))}. Each task keeps its first value."
                )
            if len(clashes) and keyword == KEPT:
                varying.append(name)
            else:
                fields.setdefault("columns", {})[str(name)] = _by_task(task, cells, rows)
            continue
        column = cells.map(trim)
        if keyword in _DIVISIONS:
            field, noun = _DIVISIONS[keyword]
            words = f"is in the {noun}", "in"
            rows = _row_of_each(answers, "task", owners["task"], column, column.codes, words)
            fields[field] = _by_task(task, column, rows)
            continue
        values, levels = _covariate(answers, column, used, name)
        rows = np.flatnonzero(kept)
        if (role := "task" if keyword in ORDER else keyword.removesuffix("_covariates")) != "label":
            words = f"has the {show(name)}", "the"
            rows = _row_of_each(answers, role, owners[role], column, values, words)
        if keyword == "position" and levels:
            raise InputError(
                f"the position {show(name)} must be a number or a date, as text such as "
                f"{show(levels[0])} has no certain order"
            )
        if keyword in ORDER:
            fields[keyword] = values[rows]
            fields.setdefault("read_with", {})[keyword] = name
            continue
        fields.setdefault(keyword, {})[name] = values[rows]
        if levels:
            fields.setdefault("levels", {})[name] = levels
    if varying:
        names = listing(varying, SHOWN_COLUMNS)
        answers.notes.append(f"Did not keep {names}, whose values differ within a task.")
    return fields | _chains(fields, task.values)


def with_order_as_task(options: Options, table: Table) -> Options:
    """Without a column of their own, the tasks of a chain are named by sequence and position."""
    if options.task is not None or options.position is None:
        return options
    order = [x for x in (options.sequence, options.position) if x is not None]
    id_columns = {at for x in columns.usual(table.names, "task") for at in x}
    has_id = id_columns - {*columns.named(table, order, "order")}
    return options if has_id else replace(options, task=order)


def _chains(fields: dict[str, Any], tasks: Names) -> dict[str, Any]:
    """The order as whole numbers, which stay exact in float32."""
    if "position" not in fields:
        if "sequence" in fields:
            raise InputError("sequence= also needs position=, the order within each sequence")
        return {}
    given = fields.get("sequence", np.zeros(len(tasks))), fields["position"]
    sequence, position = (np.unique(x, return_inverse=True)[1].astype(np.int32) for x in given)
    order = np.lexsort((position, sequence))
    if (tied := (np.diff(sequence[order]) == 0) & (np.diff(position[order]) == 0)).any():
        first, second = (show(tasks[at]) for at in order[tied.argmax() :][:2].tolist())
        raise InputError(
            f"the tasks {first} and {second} have the same position in one sequence. Give each "
            "its own, or name the column that tells their sequences apart with sequence="
        )
    return {"sequence": sequence, "position": position}


def _by_task(task: Coded, column: Coded, rows: np.ndarray) -> dict[Hashable, Hashable]:
    pairs = zip(task.values, rows.tolist(), strict=True)
    return {name: column.at(row) for name, row in pairs if row != EMPTY}


def _covariate(
    answers: Answers, column: Coded, used: np.ndarray, name: Hashable
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each row's number, or its position among the levels of a column of text, and those levels."""

    def refuse(rows: np.ndarray, remedy: str) -> None:
        if (rows & used).any():
            row = int((rows & used).argmax())
            refuse_ambiguous(column.at(row), answers.where(row))
            state = "is empty" if column.at(row) is None else f"has {show(column.at(row))}"
            raise InputError(f"{answers.where(row)}: the covariate {show(name)} {state}. {remedy}")

    refuse(~column.filled, "Fill it in, or delete the row.")
    column = column.keep(np.unique(column.codes[used]))
    values = to_numbers(column)
    if np.isnan(values).all():
        values = np.array([*map(_to_seconds, column.values), np.nan])[column.codes]
    written = used & ~column.where(lambda value: label_key(value) in GAP_WORDS)
    if 2 * np.isnan(values[written]).sum() < written.sum():
        refuse(~np.isfinite(values), "Most of its cells are numbers or times, so all must be.")
        return values, ()
    refuse_ambiguous(column.at(first := int(used.argmax())), answers.where(first))
    column = column.map(id_key)
    column = column.keep(np.argsort(np.array(column.values, object)))
    return column.codes, tuple(column.values)


def _row_of_each(
    answers: Answers, role: str, ids: Coded, column: Coded, values: Any, words: tuple[str, str]
) -> np.ndarray:
    """The first filled row of each task or worker, or EMPTY. Its other rows must say the same."""
    (first, clashes), (has, had) = first_rows(ids, column, values), words
    if len(clashes):
        row = int(clashes[0])
        raise InputError(
            f"{answers.where(row)}: {role} {show(ids.at(row))} {has} {show(column.at(row))} here, "
            f"and {had} {show(column.at(first[ids.codes[row]]))} before. If these are two "
            f"{role}s, name both columns with {flag(role, 'A,B')}."
        )
    return first


def first_rows(ids: Coded, column: Coded, values: Any) -> tuple[np.ndarray, np.ndarray]:
    """The first filled row of each id, or EMPTY, and the rows that say otherwise."""
    rows, first = np.flatnonzero(ids.filled & column.filled), np.full(len(ids.values), EMPTY)
    first[ids.codes[rows[::-1]]] = rows[::-1]
    return first, rows[values[first[ids.codes[rows]]] != values[rows]]


def to_numbers(cells: pl.Series | Coded) -> np.ndarray:
    """The cells as floats, with NaN where one is empty or no number.

    A comma is a decimal point, unless it may mark thousands in every cell that has one.
    """
    if isinstance(cells, Coded):
        texts = [str(int(x) if isinstance(x, bool) else x) for x in cells.values]
        return np.append(to_numbers(pl.Series(texts, dtype=pl.String)), [np.nan])[cells.codes]
    numbers = cells.cast(pl.Float64, strict=False)
    if cells.dtype == pl.String and numbers.has_nulls():
        text = cells.str.normalize("NFKC").str.strip_chars().str.replace("\u2212", "-")
        if not text.filter(text.str.contains(",")).str.contains(_THOUSANDS).all():
            text = text.str.replace(",", ".")
        numbers = text.cast(pl.Float64, strict=False)
    return numbers.to_numpy()


def finite_numbers(table: Table, at: int, kind: str, rows: Any = slice(None)) -> np.ndarray:
    """The numbers in some rows of a column. Any other cell there is refused."""
    cells = table.cells[at]
    values = to_numbers(cells if isinstance(cells, pl.Series) else table.column(at))[rows]
    if not np.isfinite(values).all():
        row = np.arange(table.height)[rows][np.isfinite(values).argmin()]
        refuse_ambiguous(cell := table.column(at).at(row), place := table.locator()(row))
        raise InputError(
            f"{place}: the {kind} {show(table.names[at])} "
            f"{'is empty' if cell is None else f'has {show(cell)}'} where a finite number is "
            "needed. Fill it in, or drop the column"
        )
    return values


def _to_seconds(value: Any) -> float:
    """A duration, a time of day or a moment since 1970, in UTC unless it has a zone. Else NaN."""
    if isinstance(value, timedelta):
        return value.total_seconds()
    text = re.sub(r"\s*(UTC|GMT)$", "", str(value)).replace("/", "-")
    with suppress(ValueError):
        moment = datetime.fromisoformat("1970-01-01 " * (text[2:3] == ":") + text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return np.nan


def refuse_ambiguous(value: Any, place: str) -> None:
    """Refuse a text that stands for a number or a date, but does not say for which."""
    if re.match(_THOUSANDS, text := str(value).strip()):
        raise InputError(
            f"{place}: the comma in {show(value)} may be a decimal point or mark thousands. Write "
            "decimals with a point, and thousands with no mark."
        )
    if _DATE.match(text):
        raise InputError(f"{place}: write the date {show(value)} as in 2024-01-31 14:30:00.")


class TaskTable(NamedTuple):
    """The numbers, as they were read."""

    source: str
    tasks: list[Hashable] | None  # None for an array, whose rows follow the data's tasks
    names: list[Hashable] | None  # of the columns, likewise
    values: np.ndarray


def read_task_table(source: Any, kind: str) -> TaskTable:
    """Read a file or a frame whose first column, or the one named so, is the task; or an array."""
    if isinstance(source, Mapping):
        return TaskTable(f"the {kind}", list(source), None, _array(list(source.values()), kind))
    if not hasattr(source, "columns") and isinstance(source, list) | hasattr(source, "shape"):
        return TaskTable(f"the {kind}", None, None, _array(source, kind))
    table = open_tables(source, Options(known_answers=True))[0]
    at = next((x[0] for x in columns.usual(table.names, "task") if x), 0)
    others = [other for other in table.used() if other != at]
    if table.height and not (filled := table.filled([at])).all():
        table = table.take(np.flatnonzero(filled | table.filled(others)))
    if not table.header or not others or not table.height:
        raise InputError(
            f"{table.source}: the {kind} need a header, a column of tasks and then columns of "
            "numbers, with at least one row"
        )
    task = table.column(at)
    if not task.filled.all():
        raise InputError(f"{table.locator()(int(task.filled.argmin()))}: the row has no task")
    values = np.column_stack([finite_numbers(table, other, "column") for other in others])
    tasks = [task.values[code] for code in task.codes.tolist()]
    return TaskTable(table.source, tasks, [table.names[other] for other in others], values)


def with_tasks_of(data: Annotations, table: TaskTable) -> Annotations:
    """The data with a task, without answers, for each row that names a new one."""
    if table.tasks is None:
        return data
    places = match_names(table.tasks, data.tasks, labels=False)
    new = dict.fromkeys(task for task, at in zip(table.tasks, places, strict=True) if at < 0)
    if new and data.task_covariates:
        raise InputError(
            f"{table.source} has tasks that the labels lack, and whose covariates are therefore "
            f"unknown: {listing(new)}. Leave their rows out"
        )
    return replace(data, tasks=(*data.tasks, *new))


def rows_for(data: Annotations, table: TaskTable) -> np.ndarray:
    """The numbers in the order of the data's tasks, each of which needs exactly one row."""
    if table.tasks is None:
        if len(table.values) != len(data.tasks):
            raise InputError(
                f"{table.source} has {len(table.values):,} rows for {len(data.tasks):,} tasks. An "
                "array follows `data.tasks`: otherwise give a frame with a column of tasks"
            )
        return table.values
    places = match_names(table.tasks, data.tasks, labels=False)
    times = np.bincount(places, minlength=len(data.tasks))
    for wrong, problem in ((times == 0, "no row"), (times > 1, "several rows")):
        if names := [data.tasks[at] for at in np.flatnonzero(wrong).tolist()]:
            raise InputError(
                f"{table.source} has {problem} for {count(len(names), 'task')}: {listing(names)}. "
                "Give each task one"
            )
    return table.values[np.argsort(places)]


def columns_for(names: Names, table: TaskTable, kind: str, *, labels: bool) -> TaskTable:
    """The table with these columns, in this order. A class's column may also be `p_<class>`."""
    if table.names is None:
        if (width := table.values.shape[1]) != len(names):
            raise InputError(f"{table.source} has {width:,} columns, not {len(names):,}")
        return table
    places = match_names(names, table.names, labels=labels)
    if labels and (places < 0).any():
        places = match_names(names, [str(x).removeprefix("p_") for x in table.names], labels=True)
    if missing := [name for name, at in zip(names, places, strict=True) if at < 0]:
        raise InputError(
            f"{table.source} has no column for the {kind} {listing(missing)}. Its columns are "
            f"{listing(table.names, SHOWN_COLUMNS)}"
        )
    return table._replace(names=list(names), values=table.values[:, places])


def read_probabilities(table: TaskTable, data: Annotations) -> np.ndarray:
    """A probability for each task and class of the data."""
    values = rows_for(data, columns_for(data.classes, table, "class", labels=True))
    sums = values.sum(axis=1)
    wrong = (values < 0).any(axis=1) | (np.abs(sums - 1) > _ROUNDING + 0.005 * len(data.classes))
    if wrong.any():
        task = int(wrong.argmax())
        raise InputError(
            f"{table.source}: the numbers of task {show(data.tasks[task])} are no probabilities of "
            f"the classes {listing(data.classes)}. None may be negative, and they sum to "
            f"{sums[task]:.3g}, not 1. If a class has no answer, declare all with --classes"
        )
    return values / sums[:, None]


def _array(source: Any, kind: str) -> np.ndarray:
    try:
        values = np.asarray(source.toarray() if hasattr(source, "toarray") else source, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"the {kind} must be numbers, as many for each task: {error}") from None
    if values.ndim != 2 or not values.size:
        raise InputError(f"the {kind} need a row for each task, not the shape {values.shape}")
    if len(wrong := np.argwhere(~np.isfinite(values))):
        row, column = wrong[0]
        raise InputError(f"the {kind} hold {values[row, column]} in row {row}, column {column}")
    return values
