"""A reading says which columns of a table hold what. Rival readings are ranked and checked here."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from jaxds.errors import SHOWN_COLUMNS, InputError, flag, listing
from jaxds.io.read import columns
from jaxds.io.read.beside import KEPT, NAMED
from jaxds.io.read.coded import EMPTY, Coded, concatenate
from jaxds.io.read.columns import Roles
from jaxds.io.read.doubts import ALL_QUESTIONS, SeveralQuestions, Unclear, as_flags, hesitate
from jaxds.io.read.evidence import SAMPLE, WEAK, WELL, Score, sample_rows, score, thinned
from jaxds.io.read.options import Options
from jaxds.io.read.table import Answers, Table
from jaxds.io.read.tallies import deal_votes

Columns = list[int]
FEW = 3  # readings that are shown


@dataclass(frozen=True, eq=False)
class Reading:
    """In a wide table `worker` is the columns of answers, and in a transposed one `task` is.

    In a table of counts `worker` is the columns of counts. Rows that no column names are numbered.
    """

    table: Table
    options: Options  # which answers count, and what the user said of the columns
    layout: str
    task: Columns
    worker: Columns
    label: Columns = field(default_factory=list)
    question: str | None = None  # where the table has several
    names: Sequence[Hashable] = ()  # of the workers, where `ann_tone` names a question too
    named: bool = False  # whether names or custom say which are the tasks

    @property
    def key(self) -> Columns:
        """The columns that name a row."""
        if self.layout == "long":
            return [*self.task, *self.worker]
        return self.worker if self.layout == "transposed" else self.task

    @property
    def cells(self) -> Columns:
        """The columns of answers."""
        return {"long": self.label, "transposed": self.task}.get(self.layout, self.worker)

    def turned(self) -> Reading:
        """The same with tasks and workers exchanged."""
        layout = {"wide": "transposed", "transposed": "wide"}.get(self.layout, self.layout)
        return replace(self, layout=layout, task=self.worker, worker=self.task)

    def roles(self) -> Roles:
        return {role: getattr(self, role) for role in columns.ROLES}

    def column_names(self) -> dict[str, list[Hashable]]:
        return {x: [self.table.names[at] for at in places] for x, places in self.roles().items()}

    def describe(self) -> str:
        return ", ".join(f"the {role} from {listing(x)}" for role, x in self.column_names().items())

    def keywords(self) -> dict[str, Any]:
        """The keywords of `read` that give this reading."""
        table, bare = self.table, self.layout == "wide" and not self.table.header
        keywords: dict[str, Any] = table.steps | {"layout": "matrix" if bare else self.layout}
        if table.layout == "keyed":  # it has no columns to name
            return {"layout": "transposed" if self.task[0] else "long"}
        for role in columns.ROLES:
            keywords[role] = columns.spell(table, getattr(self, role)) or None
        if self.layout != "long":
            rows, cells = ("worker", "task") if self.layout == "transposed" else ("task", "worker")
            if table.header and not self.key:
                keywords[rows] = [columns.ROW_NUMBER]
            if self.names:
                keywords |= {cells: None, "label": self.question}
            elif len(self.key) + len(self.cells) == len(table.used()) and len(self.cells) > 5:
                keywords[cells] = None
        return keywords

    @cached_property
    def score(self) -> Score:
        """Measured on some whole tasks."""
        table, part = self.whole, self
        filled = sum(table.column(at).counts.sum() for at in self.cells if len(self.cells) > 1)
        share = SAMPLE / max(filled, table.height)
        if self.layout == "transposed":
            some = thinned(tasks := len(self.task), max(int(2 * share * len(self.task)), 50))
            part = replace(self, task=[self.task[at] for at in some], names=())
            rows = thinned(table.height, 10_000)
        else:
            first = table.column(self.task[0]) if self.task else self.row_names()
            rows, tasks = sample_rows(first, max(int(share * table.height), 100)), len(first.values)
        unused = set(range(len(table.names))) - {*part.key, *part.cells, *part.label}
        table = table.blank(unused).sample(rows) if len(rows) < table.height else table
        return score(replace(part, table=table).answers(), self.options, tasks)

    def answers(self) -> Answers:
        """Read the table so."""
        table = self.whole
        if self.layout == "long":
            answers = table.answers(*(columns.combine(table, at) for at in self.roles().values()))
        elif self.layout == "counts":
            answers = deal_votes(table, self.row_names(), self.worker, self.label)
        else:
            answers = self._melt()
        if self.layout == "transposed":
            answers.task, answers.worker = answers.worker, answers.task
        names = self.column_names()
        read = {(KEPT, table.names[at]) for at in (*self.worker, *self.label, *self.cells)}
        answers.beside = {key: x for key, x in answers.beside.items() if key not in read}
        answers.positional = not self.task or bool(table.steps and names["task"] == ["#"])
        answers.question = self.question or str(next(iter(names["label"]), "label"))
        return answers

    def final_answers(self) -> Answers:
        """The same, but refuse to take a group or a covariate for more than a part of the task."""
        aside, by_rows = set(self.table.aside), self.key if self.layout != "long" else self.task
        if aside & {*self.cells, *self.key} - set(by_rows) or (by_rows and aside >= set(by_rows)):
            raise InputError("a column has two roles")
        return self.answers()

    @cached_property
    def whole(self) -> Table:
        return columns.fill_down(self.table, self.key)

    def row_names(self) -> Coded:
        if key := self.task if self.layout == "long" else self.key:
            return columns.combine(self.whole, key)
        numbers = range(self.table.height)
        names = list(map(str, numbers) if self.table.text else numbers)
        return Coded(np.arange(len(numbers), dtype=np.int32), names)

    def _melt(self) -> Answers:
        """The filled cells, row by row, as if the rows were the tasks."""
        table, cells = self.whole, [self.table.column(at) for at in self.cells]
        filled = [np.flatnonzero(column.filled).astype(np.int32) for column in cells]
        labels = [column.take(rows) for column, rows in zip(cells, filled, strict=True)]
        # A row without an answer has its covariates too.
        if any(keyword not in (KEPT, NAMED) for keyword, _ in table.beside):
            filled.append(np.arange(table.height, dtype=np.int32))
            labels.append(Coded.empty(table.height))
        order = np.argsort(rows := np.concatenate(filled), kind="stable")
        column = np.repeat(np.arange(len(filled), dtype=np.int32), list(map(len, filled)))[order]
        column[column == len(cells)] = EMPTY
        rows, where = rows[order], table.locator()
        names = _distinct(self.names or (table.names[at] for at in self.cells))

        def place(at: int) -> str:
            return where(rows[at]) + f", column {names[column[at]]!r}" * int(column[at] != EMPTY)

        ids, label = self.row_names().take(rows), concatenate(labels).take(order)
        answers = table.answers(ids, Coded(column, names), label, rows)
        return replace(answers, where=place, wide=True)


def _distinct(names: Iterable[Any]) -> list[Any]:
    """Number the names that come again."""
    seen: dict[Any, None] = {}
    for base in ("unnamed" if name in ("", None) else name for name in names):
        spellings = chain([base], (f"{base} ({copy})" for copy in range(2, len(seen) + 2)))
        seen[next(name for name in spellings if name not in seen)] = None
    return list(seen)


def rank(readings: Iterable[Reading]) -> list[Reading]:
    """The best first. Of those that seem to read the same answers, only the earliest."""
    distinct: dict[Score, Reading] = {}
    for reading in readings:
        distinct.setdefault(reading.score, reading)
    return sorted(distinct.values(), key=lambda reading: -reading.score.merit)


def ask(questions: Sequence[Reading]) -> SeveralQuestions:
    """The refusal for several questions."""
    names = [x.question or str(x.table.names[x.cells[0]]) for x in questions]
    # A question of a long table needs no more than its name, and its tasks are then checked.
    short = questions[0].layout == "long" and not questions[0].table.steps
    choices = [{"label": x.keywords()["label"][0]} if short else x.keywords() for x in questions]
    cause = (
        f"{questions[0].table.source} holds several questions: {listing(names, SHOWN_COLUMNS)}. "
        f"Choose one with {flag('label', 'NAME')}, or {ALL_QUESTIONS}."
    )
    return SeveralQuestions(cause, dict(zip(names, choices, strict=True)))


def check(reading: Reading, rivals: Iterable[Reading]) -> Reading:
    """Take a rival that is clearly meant, or else tell of a flaw and of the rivals without it.

    The rivals are not looked at while workers agree well and seldom repeat themselves.
    """
    score = reading.score
    sound = (score.agreement.good or score.agreement.alpha > 0.35) and not score.repeated
    better = [] if sound else rank(rival for rival in rivals if _is_better(rival, reading))[:FEW]
    if meant := [rival for rival in better if _is_meant(rival, reading)]:
        note = (
            "Took other tasks than the names or the shape suggest, since the answers to them agree "
            f"far better. To undo that, use {as_flags(reading.keywords())}."
        )
        return replace(meant[0], table=reading.table.noting(note))
    if not better and _could_be_turned(reading):
        raise Unclear(
            f"{reading.table.source}: nothing says which are the tasks and which the workers, and "
            "the answers agree both ways.",
            [reading.turned().keywords(), reading.keywords()],
        )
    if sound:
        return reading
    if score.many_repeats and (better or score.itself.by_chance):
        flaw = (
            f"In {score.repeats:.0%} of the answers a worker answers a task again, so different "
            "tasks or workers may have one name."
        )
    elif score.agreement.by_chance and not (score.abstains or score.scale):
        flaw = (
            f"Workers agree no more than by chance (alpha {score.agreement.alpha:.2f}), so the "
            "tasks, the workers or the labels may be read from the wrong place."
        )
    elif better and not score.repeated:
        little = f"Workers agree little (alpha {score.agreement.alpha:.2f})"
        flaw = little if score.meetings else "No task has two workers"
        flaw += " in this reading, unlike in another."
    else:
        return reading
    refuse = bool(better) and _is_as_likely(better[0], reading)
    choices = [x.keywords() for x in better + [reading] * refuse]
    return replace(reading, table=hesitate(reading.table, flaw, choices, refuse=refuse))


def _could_be_turned(reading: Reading) -> bool:
    """Whether a guess gives far more workers than tasks, and the other way round is close."""
    table, score = reading.table, reading.score
    workers = table.column(reading.worker[0]).values if reading.layout == "long" else reading.worker
    guessed = not (reading.named or table.layout == "long") and reading.layout in ("long", "wide")
    turned = reading.turned()
    if not guessed or len(workers) < 2 * score.tasks or _overrules(turned, reading):
        return False
    return turned.score.agreement.real and turned.score.agreement.alpha > score.agreement.alpha / 4


def _is_better(rival: Reading, reading: Reading) -> bool:
    """Whether a rival is free of what is wrong with the reading."""
    new, old = rival.score, reading.score
    after, before = new.agreement, old.agreement
    turned = _is_turned(rival, reading)
    repeats = new.repeated and new.repeated_pairs > old.repeated_pairs / 10
    if not new.meetings or (repeats and not turned):
        return False
    if not old.meetings:  # one worker is a job too, if the user says so
        return rival.cells == reading.cells and not _overrules(rival, reading)
    if old.repeated and rival.cells == reading.cells and not turned:
        return not old.has_rounds(new)
    # Most jobs have more tasks than workers, so the shape is evidence too.
    taller = new.tasks > old.tasks
    if taller and turned and (before.by_chance or not reading.named):
        hinted = after.alpha > max(2 * after.error, 3 * before.alpha, WELL)  # in a tiny table
        return hinted or (after.far_above(before) and (after.alpha > WEAK or before.by_chance))
    # Otherwise only chance is doubted: constant workers look much like a turned table.
    poor = taller or not before.real or before.alpha < after.alpha / 10
    if rival.layout == "counts":  # read as answers, counts agree less than by chance
        return not before.real and after.alpha > max(before.alpha + before.error, 0)
    return poor and after.far_above(before) and before.error < 1 and after.good


def _is_meant(rival: Reading, reading: Reading) -> bool:
    """Whether a better rival only groups the same answers anew, and leaves no doubt."""
    old, after = reading.score, rival.score.agreement
    if _overrules(rival, reading):
        return False
    if _is_turned(rival, reading):
        taller = rival.score.tasks > old.tasks
        return after.real and after.alpha > 2 * WEAK and taller and not reading.named
    if (rival.layout, rival.worker, rival.label) != (reading.layout, reading.worker, reading.label):
        return False
    before = old.itself if old.repeated and old.meetings else old.agreement
    clear = after.above(before) or after.above(old.agreement) or not old.meetings
    clear |= after.alpha > max(WELL, 3 * before.alpha) or (old.repeated and before.by_chance)
    return clear and after.alpha > 2 * max(before.alpha, after.error)


def _is_as_likely(rival: Reading, reading: Reading) -> bool:
    """Whether a rival is so strong that a guess should not stand."""
    old, new = reading.score, rival.score
    if _overrules(rival, reading) or not new.agreement.real:
        return False
    if _is_turned(rival, reading):
        weak = new.tasks > old.tasks or old.agreement.alpha <= 2 * old.agreement.error
        return weak and not reading.named
    return rival.cells != reading.cells or rival.layout != reading.layout


def _is_turned(rival: Reading, reading: Reading) -> bool:
    return (rival.task, rival.worker) == (reading.worker, reading.task)


def _overrules(rival: Reading, reading: Reading) -> bool:
    """Whether a rival differs in something that the user said."""
    given = reading.options.keywords().keys() & {"layout", "task", "worker", "label"}
    differs = any(getattr(rival, name) != getattr(reading, name) for name in given)
    return differs or ("layout" in given and _is_turned(rival, reading))
