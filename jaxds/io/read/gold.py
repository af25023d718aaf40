"""Known answers for a fit, with what their table says of how the tasks were drawn."""

import os
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxds.data import Annotations, Names
from jaxds.errors import InputError
from jaxds.io.read.answers import find_columns, open_answers, place_answers, with_own_tasks
from jaxds.io.read.coded import EMPTY, Coded
from jaxds.io.read.names import GAP_WORDS, column_key, label_key, match_names
from jaxds.io.read.numeric import to_numbers
from jaxds.io.read.table import Table
from jaxds.notes.known import gold_without_tasks
from jaxds.notes.phrases import SHOWN_NAMES, show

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
        classes, probability, rounds = (np.append(x, none)[positions] for x, none in pairs)
        return Gold(classes.astype(np.int32), probability, rounds)


def read_gold(source: Any, data: Annotations) -> Gold:
    """Read what `read_answers` does, or a list of files or frames, such as one for each round."""
    return _read(_open(source), data)


def read_named_gold(source: Any, sample: Annotations, truth: bool = False) -> tuple[Names, Gold]:
    """The same for data of which only a sample is at hand, with the keys of its own tasks."""
    tables = _open(source)
    keys = [key for x in tables for key in with_own_tasks(_set_apart(x)[0], sample).tasks]
    data = replace(sample.select([]), tasks=list(dict.fromkeys(keys)))
    return data.tasks, _read(tables, data, truth)


def _open(source: Any) -> list[Table]:
    def is_table(one: Any) -> bool:
        exists = isinstance(one, str) and os.path.isfile(one)  # other text is a class
        return exists or isinstance(one, os.PathLike) or hasattr(one, "columns")

    several = isinstance(source, list | tuple) and source and all(map(is_table, source))
    return list(map(open_answers, source if several else [source]))


def _read(tables: list[Table], data: Annotations, truth: bool = False) -> Gold:
    gold, lost = Gold.plain(np.full(len(data.tasks), EMPTY, np.int32)), []
    for whole in tables:
        table, about = _set_apart(whole)
        table, task, label = find_columns(table, data)
        classes = place_answers(table, task, label, data, truth)
        if (clash := (classes >= 0) & (gold.classes >= 0) & (classes != gold.classes)).any():
            raise InputError(
                f"{table.source} gives task {show(data.tasks[int(clash.argmax())])} another class "
                "than an earlier table of known answers does. Keep one of the two."
            )
        tasks = task.recode(match_names(task.values, data.tasks, labels=False), []).codes
        lost += [task.at(row) for row in np.flatnonzero((tasks == EMPTY) & label.filled).tolist()]
        # A task that is listed again counts where it came first.
        rows = np.flatnonzero((tasks != EMPTY) & (gold.classes[tasks] == EMPTY))[::-1]
        for name, values in ((PROBABILITY, gold.probability), (ROUND, gold.round)):
            if name in about and not truth:
                values[tasks[rows]] = _numbers(table, about[name], name)[rows]
        gold = gold._replace(classes=np.maximum(gold.classes, classes))
    lost = list(dict.fromkeys(lost))
    told = (gold_without_tasks(len(lost), lost[:SHOWN_NAMES]),) if lost else ()
    return _completed(gold._replace(round=np.nan_to_num(gold.round), warnings=told), data)


def _set_apart(table: Table) -> tuple[Table, dict[str, Coded]]:
    """The table without its columns about the draw, and those by name."""
    keys = list(map(column_key, table.names))
    found = {name: keys.index(column_key(name)) for name in _WANTED if column_key(name) in keys}
    if ROUND in found and "label" in keys and not table.column(keys.index("label")).values:
        raise InputError(f"{table.source}: fill in the column 'label' with the tasks' true classes")
    return table.blank(found.values()), {name: table.column(at) for name, at in found.items()}


def _numbers(table: Table, cells: Coded, name: str) -> np.ndarray:
    cells = cells.map(lambda x: None if label_key(x) in GAP_WORDS else x)
    values = to_numbers(cells.map(lambda x: x.rstrip("% ") if isinstance(x, str) else x))
    values /= np.where(cells.where(lambda x: "%" in str(x)), 100, 1)
    valid = (values > 0) & (values <= 1) if name == PROBABILITY else values >= 0
    if (wrong := cells.filled & ~valid).any():
        row = int(wrong.argmax())
        raise InputError(
            f"{table.locator()(row)}: the column {name!r} has {show(cells.at(row))}, and needs "
            f"{_WANTED[name]}. If it means something else, rename it."
        )
    return values


def _completed(gold: Gold, data: Annotations) -> Gold:
    """Allow for drawn tasks that were left blank, and refuse a round with some probabilities."""
    known, probability = gold.classes >= 0, gold.probability.copy()
    for number in np.unique(gold.round[known]):
        own = gold.round == number
        if not (drawn := own & (probability < 1))[known].any():
            continue
        if (unsaid := own & known & np.isnan(probability)).any():
            raise InputError(
                f"the known answer of task {show(data.tasks[int(unsaid.argmax())])} has no "
                "probability, although others of its round have one. Give it that of its draw, "
                "or 1 if it was picked on purpose."
            )
        probability[drawn] *= known[drawn].mean()
    return gold._replace(probability=probability)
