"""Propose readings of a table with one row an answer."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

from jaxds.errors import InputError, flag, listing, show, typed
from jaxds.io.read import columns
from jaxds.io.read.coded import Coded, count_pairs
from jaxds.io.read.columns import Roles
from jaxds.io.read.doubts import ALL_QUESTIONS, Unclear
from jaxds.io.read.evidence import SAMPLE, WELL, sample_rows, thinned
from jaxds.io.read.options import Options
from jaxds.io.read.reading import Reading, ask
from jaxds.io.read.table import Table

_TRIED = 6  # columns for each role that no name fills


def named_roles(table: Table, options: Options) -> list[Roles]:
    """The columns that the user, the format or the usual names give to roles, in each way."""
    given = {role: columns.named(table, getattr(options, role), role) for role in columns.ROLES}
    ways = [table.roles | {role: hits for role, hits in given.items() if hits}]
    for role in (role for role in ("worker", "label", "task") if role not in ways[0]):
        hits = [(x, columns.choose(table, role, _taken(x))) for x in ways]
        ways = [x | {role: [at]} for x, choices in hits for at in choices] or ways
    if len(table.used()) == 3 and (not table.header or (options.layout and not ways[0])):
        lacking = [role for role in columns.ROLES if role not in ways[0]]
        return [ways[0] | {x: [at] for x, at in zip(lacking, _spare(table, ways[0]), strict=False)}]
    return ways


def by_names(table: Table, options: Options) -> list[Reading]:
    """The readings in which names say which are the tasks and the workers."""
    readings = []
    for roles in named_roles(table, options):
        if "task" in roles and "worker" in roles:
            labels = roles.get("label") or find_questions(table, roles, _spare(table, roles))
            readings += [long_reading(table, options, roles | {"label": [at]}) for at in labels]
    return readings


def by_cells(
    table: Table, options: Options, known: Roles, but: Sequence[int] = ()
) -> Iterator[Reading]:
    """Readings in which columns that repeat their values fill the roles that are not `known`.

    Each task gets the further columns that it takes to end the repeats.
    """
    spare, sample = _spare(table, known), table.sample(thinned(table.height, SAMPLE))
    ids = [at for at in spare if at not in but and sample.column(at).repeats]
    ids = [x for x in ids if sample.column(x).values[1:] and sample.column(x).filled.mean() > 0.8]
    ids.sort(key=lambda at: not columns.count_roles([table.names[at]], Options()))
    people = [at for at in ids if columns.holds_classes(sample.column(at)) or len(ids) < 4]
    people.sort(key=lambda at: at not in columns.having(table.names, "worker"))
    tasks = [known["task"]] if "task" in known else [[at] for at in ids[:_TRIED]]
    workers = [known["worker"]] if "worker" in known else [[at] for at in people[:_TRIED]]
    for task, worker in product(tasks, workers):
        free = [at for at in ids[: 3 * _TRIED] if at not in worker]
        if task != worker and (whole := columns.complete(sample, task, free, worker)):
            roles = {"task": whole, "worker": worker}
            among = [at for at in spare if at not in _taken(roles)]
            labels = known.get("label") or columns.answer_columns(sample, roles, among)[0][:_TRIED]
            for at in labels:
                yield long_reading(table, options, roles | {"label": [at]})


def neighbours(reading: Reading) -> Iterator[Reading]:
    """The readings that differ in one role, or in none but the further columns of the task."""
    table, score, roles = reading.table, reading.score, reading.roles()
    if not (spare := _spare(table, roles)):
        return
    sample = _some_tasks(reading.whole, roles)
    task = columns.combine(sample, reading.task)
    same = [at for at in spare if score.meetings and columns.follows(sample.column(at), task)]
    sure = score.meetings and columns.is_sure(table.names[reading.worker[0]], "worker")
    weak = not score.agreement.real or score.agreement.alpha < WELL / 3
    roles_to_free = ["", "task", "worker"][: 3 - sure] if score.repeated else ["task", "label"]
    for free in (x for x in roles_to_free if x != "label" or weak):
        known = {role: places for role, places in roles.items() if role != free}
        yield from by_cells(table, reading.options, known, but=same)


def long_reading(table: Table, options: Options, roles: Roles) -> Reading:
    used = _taken(roles)
    if twice := [at for at in used if used.count(at) > 1]:
        raise InputError(f"{table.source}: column {show(table.names[twice[0]])} has two roles.")
    task, worker, label = (roles[role] for role in columns.ROLES)
    named = table.header and table.layout != "keyed"
    return Reading(table, options, "long", task, worker, label, named=named)


def with_other_questions(reading: Reading) -> Reading:
    """Name the further columns on which workers agree. Refuses where one is the likelier label."""
    table, options, roles = reading.table, reading.options, reading.roles()
    spare = [] if options.label is not None or table.roles else _spare(table, roles)
    if not (spare := [at for at in spare if at not in table.aside]):
        return reading
    label, named, others = table.column(reading.label[0]), columns.having(table.names, "label"), []
    for at in columns.answer_columns(_some_tasks(reading.whole, roles), roles, spare)[0]:
        level = (other := replace(reading, label=[at])).score.agreement
        alike = at in named or columns.are_alike(table.column(at), label)
        steady = reading.score.agreement.alpha == 1 and not options.every_question
        if steady and alike and level.alpha + 2 * level.error > WELL / 2:
            raise Unclear(
                f"{table.source}: {show(table.names[reading.label[0]])} never differs within a "
                f"task, as the truth would, and {show(table.names[at])} does.",
                [other.keywords(), reading.keywords()],
            )
        if level.real or (options.every_question and (alike or level.alpha >= WELL)):
            others.append(other)
    if others and options.every_question:
        raise ask(sorted([reading, *others], key=lambda question: question.label[0]))
    if names := [table.names[other.label[0]] for other in others]:
        table = table.noting(
            f"Workers also agree on {listing(names)}. Choose another question, as in "
            f"{flag('label', typed(names[0]))}, or {ALL_QUESTIONS}."
        )
    return reading if table is reading.table else replace(reading, table=table)


def find_questions(table: Table, roles: Roles, among: list[int], steady: bool = True) -> list[int]:
    """Those of these columns that hold answers, or else with `steady` any that could."""
    varying, fixed = columns.answer_columns(_some_tasks(table, roles), roles, among)
    named = set(fixed) & set(columns.having(table.names, "label"))
    return sorted({*varying, *named}) or fixed * steady


def are_rows(task: Coded, worker: Coded, label: Coded) -> bool:
    """Whether three columns without names are rather (task, worker, label) than three workers."""
    # A matrix has gaps in every column, and writes them as empty cells or as -1.
    named = [ids.filled & ~ids.where((-1, "-1").__contains__) for ids in (task, worker)]
    rows, pairs = int((named[0] & named[1]).sum()), count_pairs(task, worker)
    if rows < label.filled.sum():  # one row without a task makes no matrix of a thousand with one
        return len(task.values) > 10 * len(label.values) and rows > 0.8 * len(task.codes)
    if len(task.values) == rows:
        return not columns.are_alike(worker, label)
    if columns.are_alike(task, label) and columns.are_alike(worker, label):
        return pairs == rows >= 2 * len(task.values)  # a tiny job, whose few ids are also classes
    return 5 * pairs >= rows  # two workers have only as many pairs of answers as classes have


def _some_tasks(table: Table, roles: Roles) -> Table:
    return table.sample(sample_rows(table.column(roles["task"][0])))


def _taken(roles: Roles) -> list[int]:
    return [at for positions in roles.values() for at in positions]


def _spare(table: Table, roles: Roles) -> list[int]:
    taken = {*_taken(roles), *columns.having(table.names, "gold")}
    return [at for at in table.used() if at not in taken]
