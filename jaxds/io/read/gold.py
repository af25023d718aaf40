"""Tables of known answers: a truth to score against, or gold to fit with and how it was drawn."""

import os
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from jaxds.data import Annotations, Names
from jaxds.errors import SHOWN_COLUMNS, SHOWN_NAMES, InputError, count, join, listing, show
from jaxds.io.read import columns, frames
from jaxds.io.read.beside import first_rows, to_numbers
from jaxds.io.read.coded import EMPTY, Coded, concatenate, encode, is_tidy
from jaxds.io.read.names import GAP_WORDS, column_key, guarded_names, id_key, label_key, match_names
from jaxds.io.read.nested import unwrap
from jaxds.io.read.options import Options, as_list
from jaxds.io.read.ratings import as_numbers, nearest
from jaxds.io.read.sources import open_tables
from jaxds.io.read.table import Table

PROBABILITY, ROUND = "probability", "draw_round"
_WANTED = {
    PROBABILITY: "the probability that the task was checked, above 0 and at most 1",
    ROUND: "the number of the round in which the task was drawn",
}


class Gold(NamedTuple):
    """The arrays have an entry for each task."""

    classes: np.ndarray  # positions, or -1
    probability: np.ndarray  # of being checked in its round, or NaN
    round: np.ndarray  # 0 where none is given
    warnings: tuple[str, ...] = ()
    unseen: int = 0  # further tasks of the job, where these are only a sample of them

    @classmethod
    def plain(cls, classes: np.ndarray) -> "Gold":
        """Answers that say nothing of their draw."""
        return cls(classes, np.full(len(classes), np.nan), np.zeros(len(classes)))

    def at(self, positions: np.ndarray) -> "Gold":
        """For other tasks, which have these positions here, or -1."""
        pairs = zip(self[:3], (EMPTY, np.nan, 0), strict=True)
        classes, probability, rounds = (np.append(x, [none])[positions] for x, none in pairs)
        return Gold(classes.astype(np.int32), probability, rounds)


def read_named_gold(source: Any, sample: Annotations, truth: bool = False) -> tuple[Names, Gold]:
    """`read_gold` for data of which only a sample is at hand, with the keys of its own tasks."""
    tables, keys = _open(source), dict[str, None]()
    for table in tables:
        if len(table.names) == 1:
            raise InputError(f"{table.source} has no task column. Give each answer with its task.")
        names = _find_columns(table.blank(_about_draw(table).values()), sample)[1].values
        keys |= dict.fromkeys(map(str if is_tidy(names) else id_key, names))
    return list(keys), read_gold(tables, replace(sample.select([]), tasks=list(keys)), truth)


def _open(source: Any) -> list[Table]:
    def is_table(one: Any) -> bool:
        exists = isinstance(one, str) and os.path.isfile(one)  # other text is a class
        return exists or isinstance(one, os.PathLike | Table) or hasattr(one, "columns")

    several = isinstance(source, list | tuple) and source and all(map(is_table, source))
    return [x if type(x) is Table else _open_answers(x) for x in (source if several else [source])]


def read_gold(source: Any, data: Annotations, truth: bool = False) -> Gold:
    """Read what `read_answers` does, or a list of files or frames, such as one for each round."""
    gold, lost = Gold.plain(np.full(len(data.tasks), EMPTY, np.int32)), []
    for whole in _open(source):
        about = _about_draw(whole)
        table, task, label = _find_columns(whole.blank(about.values()), data)
        classes, tasks = _place_answers(table, task, label, data, truth)
        if (clash := (classes >= 0) & (gold.classes >= 0) & (classes != gold.classes)).any():
            raise InputError(
                f"{table.source} gives task {show(data.tasks[int(clash.argmax())])} another class "
                "than an earlier table of known answers does. Keep one of the two."
            )
        lost += [task.at(row) for row in np.flatnonzero((tasks == EMPTY) & label.filled).tolist()]
        # A task that is listed again counts where it came first.
        rows = np.flatnonzero((tasks != EMPTY) & (gold.classes[tasks] == EMPTY))[::-1]
        for name, values in ((PROBABILITY, gold.probability), (ROUND, gold.round)):
            if name in about and not truth:
                values[tasks[rows]] = _numbers(whole, about[name], name)[rows]
        gold = gold._replace(classes=np.maximum(gold.classes, classes))
    lost = list(dict.fromkeys(lost))
    warnings = (gold_without_tasks(len(lost), lost[:SHOWN_NAMES]),) if lost else ()
    return _completed(gold._replace(round=np.nan_to_num(gold.round), warnings=warnings), data)


def _about_draw(table: Table) -> dict[str, int]:
    """The columns that say how the tasks were drawn."""
    places = {x: hits[0] for x in _WANTED if (hits := columns.called(table, column_key(x)))}
    if ROUND in places and any(not table.column(x).values for x in columns.called(table, "label")):
        raise InputError(f"{table.source}: fill in the column 'label' with the tasks' true classes")
    return places


def _numbers(table: Table, at: int, name: str) -> np.ndarray:
    cells = table.column(at).map(lambda x: None if label_key(x) in GAP_WORDS else x)
    values = to_numbers(cells.map(lambda x: x.rstrip("% ") if isinstance(x, str) else x))
    values /= np.where(cells.where(lambda x: "%" in str(x)), 100, 1)
    valid = (values > 0) & (values <= 1) if name == PROBABILITY else values >= 0
    wanted = f"{_WANTED[name]}. If it means something else, rename it"
    table.require(at, valid | ~cells.filled, wanted)
    return values


def _completed(gold: Gold, data: Annotations) -> Gold:
    """Allow for drawn tasks that were left blank, and refuse a round with some probabilities."""
    known, probability = gold.classes >= 0, gold.probability.copy()
    for number in np.unique(gold.round[known]):
        in_round = gold.round == number
        if not (drawn := in_round & (probability < 1))[known].any():
            continue
        if (lacking := in_round & known & np.isnan(probability)).any():
            raise InputError(
                f"the known answer of task {show(data.tasks[int(lacking.argmax())])} has no "
                "probability, although others of its round have one. Give it that of its draw, "
                "or 1 if it was picked on purpose."
            )
        probability[drawn] *= known[drawn].mean()
    return gold._replace(probability=probability)


def read_answers(source: Any, data: Annotations, *, unseen_classes: bool = False) -> np.ndarray:
    """Read one known class a task, as int32 positions in `data.classes`, -1 where unknown.

    `source` is a file, a frame, a pandas series, a mapping from task to class, or one class
    for each task of `data` in order. Tasks that are not in the data are ignored. A class that
    is not in the data is refused, or with `unseen_classes` gets position `len(data.classes)`.
    """
    return _place_answers(*_find_columns(_open_answers(source), data), data, unseen_classes)[0]


def _place_answers(
    table: Table, task: Coded, label: Coded, data: Annotations, unseen_classes: bool
) -> tuple[np.ndarray, np.ndarray]:
    """`read_answers` on these columns of a table, and the position of each row's task."""
    where, label = table.locator(), label.map(unwrap)
    if (orphans := label.filled & ~task.filled).any():
        row = int(orphans.argmax())
        raise InputError(f"{where(row)}: the answer {show(label.at(row))} has no task.")
    tasks = task.recode(match_names(task.values, data.tasks, labels=False), []).codes
    if (tasks == EMPTY).all():
        raise InputError(
            f"{table.source} names none of the tasks in the data. It has "
            f"{listing(task.values) or 'no rows'}, and the data has {listing(data.tasks[:3])}."
        )
    classes = _match_classes(label, data)
    unknown = np.flatnonzero((tasks != EMPTY) & (classes >= len(data.classes)))
    if unknown.size and not unseen_classes:
        raise InputError(
            f"{where(unknown[0])}: {show(label.at(unknown[0]))} is not a class. The classes are "
            f"{listing(data.classes, SHOWN_COLUMNS)}. Correct it, or if it is a class that no "
            "worker chose, declare them all with --classes (classes= in Python)."
        )
    first, clashes = first_rows(Coded(tasks, data.tasks), Coded(classes, ()), classes)
    if clashes.size:
        row, other = clashes[0], first[tasks[clashes[0]]]
        raise InputError(
            f"{where(row)}: task {show(task.at(row))} is {show(label.at(row))} here, but "
            f"{show(label.at(other))} at {table.place(other)}. Keep one of the two."
        )
    return np.minimum(np.append(classes, [EMPTY])[first], len(data.classes), dtype=np.int32), tasks


def _match_classes(label: Coded, data: Annotations) -> np.ndarray:
    """Each row's class. Unknown ones are numbered after the known, and a gap word is empty."""
    positions = match_names(label.values, data.classes, labels=True)
    for at in np.flatnonzero((positions == EMPTY) & data.scale).tolist():
        if (value := as_numbers([label.values[at]])) is not None:
            positions[at] = nearest(value, data.classes)[0]
    unknown: dict[str, int] = {}
    for at in np.flatnonzero(positions == EMPTY).tolist():
        if (key := label_key(label.values[at])) not in GAP_WORDS:
            positions[at] = len(data.classes) + unknown.setdefault(key, len(unknown))
    return label.recode(positions, []).codes


def _open_answers(source: Any) -> Table:
    """The table that holds the answers."""
    if frames.is_pandas(source, "Series"):
        return frames.from_columns({"task": source.index, "label": source}, "the series")
    if isinstance(source, Mapping) and not (source and all(map(frames.is_list, source.values()))):
        return frames.from_columns({"task": [*source], "label": [*source.values()]}, "the mapping")
    if frames.is_list(source):
        source = source.to_list() if isinstance(source, pl.Series) else as_list(source)
    tables = open_tables(source, Options(known_answers=True))
    named = [table for table in tables if columns.usual(table.names, "gold")]
    named = named or [x for x in tables if columns.count_roles(x.names, Options()) == 2]
    if len(tables) > 1 and len(named) != 1:
        raise InputError(
            f"the known answers could be in {listing(table.source for table in named or tables)}. "
            "Save the right sheet as a file of its own."
        )
    return (named or tables)[0]


def _find_columns(table: Table, data: Annotations) -> tuple[Table, Coded, Coded]:
    """Go by the usual names, and otherwise by which column holds the data's own names."""
    everything = [at for at in range(len(table.names)) if table.column(at).values]
    if len(table.names) == 1:
        table = _with_first_row(table, data, None, 0)
        if table.height != len(data.tasks):
            raise InputError(
                f"{table.source} has {table.height:,} answers and no task column, and the data "
                f"has {len(data.tasks):,} tasks. Give each answer with the name of its task."
            )
        tasks = Coded(np.arange(table.height, dtype=np.int32), list(data.tasks))
        return table, tasks, table.column(0)
    names = table.blank(set(range(len(table.names))) - set(everything)).names
    label = next(iter(columns.usual(names, "gold") or columns.usual(names, "label")), [])
    others = [at for at in everything if label != [at]]
    task = next(iter(columns.usual(names, "task")), others)
    if len(task) > 1:
        task = _holding(table, task, data.tasks, labels=False)[:1]
    label = [at for at in label or everything if at not in task]
    if len(label) > 1:
        label = _holding(table, label, data.classes, labels=True)
    if len(task) != 1 or len(label) != 1:
        raise InputError(
            f"{table.source}: known answers need one column named 'task' and one named 'label', "
            f"with at least one row. {columns.describe(table)}"
        )
    table = _with_first_row(table, data, task[0], label[0])
    return table, _unguarded(table.column(task[0]), data.tasks), table.column(label[0])


def _unguarded(task: Coded, known: Names) -> Coded:
    """Undo the apostrophes of `--draw-gold`. The `known` tasks may be only a sample."""
    if (bare := guarded_names(task.values)) and (real := guarded_names(known)):
        names = set(known)  # some tasks really have such names
        bare = {x: text for x, text in bare.items() if x not in real and text in names}
    return task.map(lambda name: bare.get(name, name)) if bare else task


def _holding(table: Table, among: list[int], known: Any, *, labels: bool) -> list[int]:
    """The columns that hold the most of the known names, as a share of their own."""
    hits = {at: match_names(table.column(at).values, known, labels=labels) >= 0 for at in among}
    merit = {at: hit.mean() if labels else hit.sum() for at, hit in hits.items()}
    return [at for at in among if merit[at] == max(merit.values())]


def _with_first_row(table: Table, data: Annotations, task: int | None, label: int) -> Table:
    """Put back a first row that passed for a header, but holds a class or a task of the data."""
    at, known = (label, data.classes) if task is None else (task, data.tasks)
    named = not table.header or not table.text or column_key(table.names[label]) == "label"
    if named or match_names([table.names[at]], known, labels=task is None)[0] < 0:
        return table
    cells = [concatenate([encode([name]), table.column(at)]) for at, name in enumerate(table.names)]
    whole = Table(table.source, [*range(len(cells))], cells, table.height + 1, table.place, False)
    return replace(whole, place=lambda row: table.place(row - 1) if row else "first row")


def gold_without_tasks(answers: int, first: Sequence[Hashable]) -> str:
    names = join(list(map(show, first)), answers)
    return f"left out {count(answers, 'known answer')} whose task is not in the labels: {names}"
