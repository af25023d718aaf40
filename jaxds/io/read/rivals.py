"""Check the guessed columns of a long table against the others that it has."""

from typing import NamedTuple

import numpy as np

from jaxds.errors import InputError
from jaxds.io.read import columns
from jaxds.io.read.coded import Coded
from jaxds.io.read.evidence import WELL, Agreement, agreement, classes_of, count_alike, cross
from jaxds.io.read.options import Options
from jaxds.io.read.questions import answer_columns, ask, follows, holds_classes
from jaxds.io.read.table import Table
from jaxds.notes.reading import label_constant_in_tasks, label_without_agreement

Roles = dict[str, list[int]]
# Pairs of rows are counted, not repeated rows, so that the first rows of a shuffled file show the
# same as all of it. A pattern matters in this share of the rows, or in so many pairs.
_SHARE, _PAIRS = 0.1, 100
_MOST_COLUMNS = 4  # that name a task together


class Rival(NamedTuple):
    """Other columns for the task."""

    task: list[int]
    sure: bool


def rival_task(sample: Table, roles: Roles, options: Options) -> Rival | None:
    """Columns that end the workers' repeats, or that make them meet and agree."""
    task, worker = (_codes(sample, roles[role]) for role in ("task", "worker"))
    label = classes_of(sample.column(roles["label"][0]), options.missing).codes
    enough = max(min(_SHARE * sample.height, _PAIRS), 1)
    spare = _spare(sample, roles)
    if (repeats := count_alike(task, worker)) >= enough:
        finer = _finer(sample, roles["task"], worker, spare, enough)
        if finer is None:
            return None
        new = _codes(sample, finer)
        within, across = agreement(new, label, worker), agreement(task, label, new)
        # Ids that each belong to one task, and are too many to be rounds, name parts of it.
        added = _codes(sample, finer[len(roles["task"]) :])
        nested = count_alike(added) == count_alike(new) and not across.good
        apart = within.above(across) and across.alpha < within.alpha / 2
        if apart or (nested and within.alpha > max(WELL, 2 * within.error, 3 * across.alpha)):
            return Rival(finer[len(roles["task"]) :] if nested else finer, True)
        rounds = across.real and across.alpha > 0.8 * within.alpha
        return None if rounds or repeats < _SHARE * sample.height else Rival(finer, False)
    own = agreement(task, label, worker)
    if own.good:
        return None
    found: dict[int, Agreement] = {}
    for at in spare:
        other = sample.column(at)
        meetings = count_alike(other.codes)
        if other.filled.all() and meetings >= enough > 10 * count_alike(other.codes, worker):
            found[at] = agreement(other.codes, label, worker)
    if not found:
        return None
    best = max(found, key=lambda at: found[at].alpha)
    if not count_alike(task):  # no two answers to a task: it numbers the rows
        return Rival([best], found[best].alpha > 2 * found[best].error)
    return Rival([best], True) if found[best].good and found[best].dwarfs(own) else None


def rival_worker(sample: Table, roles: Roles) -> int | None:
    """Where one worker seems to answer every task again and again, a column that tells several."""
    task, worker = (_codes(sample, roles[role]) for role in ("task", "worker"))
    if len(np.unique(worker)) > 1 or count_alike(task) < sample.height / 2:
        return None
    spare = [at for at in _spare(sample, roles) if holds_classes(sample.column(at))]
    return next((at for at in spare if not count_alike(task, sample.column(at).codes)), None)


def other_questions(sample: Table, roles: Roles, options: Options) -> list[int]:
    """The further columns on which workers agree. Refuses where one is the likelier label."""
    worker, label = (sample.column(roles[role][0]) for role in ("worker", "label"))
    tasks = Coded(_codes(sample, roles["task"]), [])
    varying, _ = answer_columns(sample, tasks, worker, _spare(sample, roles))
    classes = classes_of(label, options.missing)
    own, name = agreement(tasks.codes, classes.codes), sample.names[roles["label"][0]]
    others = []
    for at in varying:
        theirs = classes_of(sample.column(at), options.missing)
        found = agreement(tasks.codes, theirs.codes, worker.codes)
        same = 2 * len(set(theirs.values) & set(classes.values)) > len(theirs.values)
        named = bool(columns.usual([sample.names[at]], "label"))
        if not options.every_question:
            if (
                follows(classes, tasks)
                and (same or named)
                and found.alpha + 2 * found.error > WELL / 2
            ):
                raise InputError(label_constant_in_tasks(sample.source, name, sample.names[at]))
            if found.good and not own.real and found.above(own) and found.dwarfs(own):
                cause = label_without_agreement(name, sample.names[at])
                raise ask(sample.source, [sample.names[at], name], f" {cause}")
        if found.real or (options.every_question and (same or named or found.alpha >= WELL)):
            others.append(at)
    return others


def _finer(
    sample: Table, task: list[int], worker: np.ndarray, spare: list[int], enough: float
) -> list[int] | None:
    """Add the columns that end most repeats, as long as workers still share the tasks."""
    codes = _codes(sample, task)
    repeats = left = count_alike(codes, worker)
    while left > _SHARE * repeats / 2:
        counts = {}
        for at in spare:
            finer = cross(codes, sample.column(at).codes)
            again = count_alike(finer, worker)
            if again < left and (meetings := count_alike(finer) - again) >= enough:
                counts[at] = again, -meetings, not columns.usual([sample.names[at]], "task")
        if not counts or len(task) >= _MOST_COLUMNS:
            return None
        task = [*task, best := min(counts, key=counts.__getitem__)]
        codes, left = cross(codes, sample.column(best).codes), counts[best][0]
    return task


def _spare(sample: Table, roles: Roles) -> list[int]:
    gold = [at for group in columns.usual(sample.names, "gold") for at in group]
    taken = {at for positions in roles.values() for at in positions}.union(gold)
    return [at for at in range(len(sample.names)) if at not in taken]


def _codes(sample: Table, positions: list[int]) -> np.ndarray:
    return cross(*(sample.column(at).codes for at in positions))
