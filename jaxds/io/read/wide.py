"""Propose readings of a table with a row for each task, or for each worker."""

from collections.abc import Iterator
from dataclasses import replace

from jaxds.errors import count, flag, listing, show
from jaxds.io.read import columns
from jaxds.io.read.advice import ALL_QUESTIONS, hesitate
from jaxds.io.read.evidence import sample_rows
from jaxds.io.read.groups import find_questions
from jaxds.io.read.keys import complete
from jaxds.io.read.long import are_rows
from jaxds.io.read.names import stem
from jaxds.io.read.options import Options
from jaxds.io.read.reading import Reading
from jaxds.io.read.screening import (
    computed,
    find_row_names,
    find_workers,
    is_extra,
    is_worker,
    odd_one_out,
)
from jaxds.io.read.table import Table
from jaxds.io.read.tallies import may_be_counts, with_one_sum

# What names and shape suggest: a reading for each question, and whether they leave no doubt.
Proposal = tuple[list[Reading], bool]


def propose(table: Table, options: Options) -> Proposal:
    """Read the columns that share their answers as workers, or as tasks."""
    layout, guessing = options.layout or table.layout, options.layout is None
    turned, bare = layout in ("transposed", "survey"), not (table.header or table.text)
    rows, cells = ("worker", "task") if turned else ("task", "worker")
    given, key = (columns.named(table, getattr(options, role), role) for role in (cells, rows))
    if getattr(options, rows) is None and not (bare := bare or layout == "matrix"):
        key = find_row_names(table, given, turned)
        turned |= layout is None and _names_workers(table, key)
    taken = {*key, *columns.having(table.names, "gold")}
    others = [at for at in table.used() if at not in taken]
    plain = Reading(table, options, "wide", key, given or others)
    if layout == "counts":
        return [
            replace(plain, layout="counts", worker=given or _counts(table, others) or others)
        ], True
    for counts in (
        with_one_sum(table, others) if guessing and not turned and not options.label else ()
    ):
        # Ratings and ranks may have one sum too, but are more even than chance makes votes.
        level = (reading := replace(plain, layout="counts", worker=counts)).score.agreement
        if level.alpha > -level.error * (table.height >= 8):
            return [reading], True
    if given or bare or layout == "matrix":
        return [_oriented(plain, turned)] * bool(plain.cells), True

    panel = find_workers(table, others, stated=not guessing)
    groups, apart = find_questions(table, others, panel, options, turned)
    questions = [
        _oriented(replace(plain, worker=x.columns, question=x.name, names=x.workers), turned)
        for x in groups
    ]
    if options.label is not None:
        return [
            questions[at] for at in columns.matches([x.name for x in groups], options.label)
        ], True
    if (apart and (guessing or options.every_question)) or not panel.workers:
        return questions, bool(questions)
    reading = _oriented(replace(plain, worker=panel.workers), turned)
    unused = set(others) - {*reading.key, *panel.workers, *table.aside}
    table = replace(table, notes=list(table.notes), warnings=list(table.warnings))
    doubtful = unused & set(panel.doubtful)
    for positions, messages in ((unused - doubtful, table.notes), (doubtful, table.warnings)):
        if positions:
            messages.append(
                f"Left out {count(len(positions), 'column')} that seemed not to be a worker's: "
                f"{listing(table.names[at] for at in sorted(positions))}. To choose the columns, "
                f"use {flag('layout', 'wide')} and {flag('worker', 'A,B,C')}."
            )
    if groups and options.classes is None:
        cause = (
            f"The columns seem to answer different questions: {listing(x.name for x in groups)}. "
            f"If so, choose one, or {ALL_QUESTIONS}."
        )
        table = hesitate(table, cause, [x.keywords() for x in questions], refuse=False)
    return [reading.on(table)], not guessing or not _may_be_long(reading, key)


def with_odd_one_out(reading: Reading) -> Reading:
    """Doubt a column that follows from the others, or is named unlike them and never agrees."""
    table, options = reading.table, reading.options
    picked = options.worker is not None or options.label is not None or reading.layout != "wide"
    if picked or not (odd := odd_one_out(table, reading.cells, options)):
        return reading
    without = replace(reading, worker=[at for at in reading.cells if at != odd[0]])
    sign = "follows from the others" if odd[1] else "agrees with the others only by chance"
    cause = f"The column {show(table.names[odd[0]])} {sign}, so it may not be a worker's."
    refuse = options.layout is None
    choices = [without.keywords(), *[reading.keywords()] * refuse]
    return reading.on(hesitate(table, cause, choices, refuse=refuse))


def neighbours(reading: Reading) -> Iterator[Reading]:
    """The same cells with a task for each row."""
    if reading.layout == "wide" and reading.score.repeated:
        yield replace(reading, task=_whole_key(reading))


def as_counts(table: Table, options: Options) -> Iterator[Reading]:
    """The columns of whole numbers as counts of votes, if they can be."""
    key = find_row_names(table, [], False) if table.header else []
    counts = _counts(table, [at for at in table.used() if at not in key])
    if len(counts) > 1 and may_be_counts(table, counts):
        yield Reading(table, options, "counts", key, counts)


def _oriented(reading: Reading, turned: bool) -> Reading:
    """Give each row its whole name, and say whether the header or custom settles what it is."""
    table, key = reading.table, list(reading.task)
    if turned:
        return replace(
            reading, named=table.layout != "survey" and _names_workers(table, key)
        ).turned()
    sure = any(columns.is_sure(table.names[at], "task") for at in key) or _are_workers(reading)
    reading = replace(reading, named=sure or not (table.header or table.text))  # as arrays are
    if (
        reading.options.task is None
        and _repeats_rows(table, key)
        and (whole := _whole_key(reading))
    ):
        finer = replace(reading, task=whole)
        return reading if reading.score.has_rounds(finer.score) else finer
    return reading


def _are_workers(reading: Reading) -> bool:
    return all(map(is_worker, reading.names or reading.column_names()["worker"]))


def _names_workers(table: Table, key: list[int]) -> bool:
    names = [table.names[at] for at in key]
    return bool(columns.usual(names, "worker")) and not columns.usual(names, "task")


def _whole_key(reading: Reading) -> list[int]:
    table = reading.table
    spare = sorted(set(table.used()) - set(reading.cells))
    sample = table.sample(sample_rows(table.column(reading.task[0])))
    return sorted(complete(sample, reading.task, spare) or [])


def _repeats_rows(table: Table, key: list[int]) -> bool:
    """Whether many rows have the name of another, or stand below it."""
    names = len(table.column(key[0]).values) if key else table.height
    return names < table.height and names <= 0.75 * table.filled(table.used()).sum()


def _may_be_long(reading: Reading, key: list[int]) -> bool:
    """A long table with unusual names repeats its tasks, and numbered ids look like answers."""
    table = reading.table
    if key or not table.header or _are_workers(reading):
        return _repeats_rows(table, key) and not _are_workers(reading)
    used = [x for x in table.used() if table.column(x).values and not is_extra(table.names[x])]
    if len({stem(table.names[at]) for at in used[:3]}) < 3:
        return False
    others = map(table.column, set(used) - set(reading.cells))
    unexplained = any(x.filled.all() and 2 * len(x.values) <= table.height for x in others)
    return unexplained or are_rows(*map(table.column, used[:3]))


def _counts(table: Table, among: list[int]) -> list[int]:
    numbers = [at for at in among if not is_extra(table.names[at]) and may_be_counts(table, [at])]
    return sorted(set(numbers) - set(computed(table, numbers)))
