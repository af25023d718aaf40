"""Propose the readings of a table that its names and cells suggest: long, wide or transposed."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from jaxds.errors import InputError, count, flag, listing, show, typed
from jaxds.io.read import columns, screening
from jaxds.io.read.coded import Coded, concatenate, count_pairs
from jaxds.io.read.columns import Roles, complete, holds_classes
from jaxds.io.read.doubts import ALL_QUESTIONS, Unclear, hesitate
from jaxds.io.read.evidence import SAMPLE, WELL, Agreement, sample_rows, thinned
from jaxds.io.read.names import stem
from jaxds.io.read.options import Options
from jaxds.io.read.reading import Reading, ask
from jaxds.io.read.screening import answer_grid, is_extra, is_verdict, is_worker, row_agreement
from jaxds.io.read.table import Table
from jaxds.io.read.tallies import may_be_counts, with_one_sum

_TRIED = 6  # columns for each role that no name fills
# What names and shape suggest: a reading for each question, and whether they leave no doubt.
Proposal = tuple[list[Reading], bool]
_BREAK = re.compile(r"[\W_]+|(?<=\d)(?=[^\W\d_])|(?<=[a-z])(?=[A-Z])|(?<=[^\W\d_])(?=\d)")
_PANEL = 20  # workers; hardly more would each get a column for each question
_MOST_COLUMNS = 60  # of which every pair is compared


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


class Group(NamedTuple):
    """The columns of one question, as fields of a `Reading`."""

    question: str
    worker: list[int]
    names: Sequence[Hashable] = ()  # where each name has two parts, as `ann_tone` does


def propose(table: Table, options: Options) -> Proposal:
    """Read the columns that share their answers as workers, or as tasks."""
    layout, guessing = options.layout or table.layout, options.layout is None
    turned, bare = layout in ("transposed", "survey"), not (table.header or table.text)
    rows, cells = ("worker", "task") if turned else ("task", "worker")
    given, key = (columns.named(table, getattr(options, role), role) for role in (cells, rows))
    if getattr(options, rows) is None and not (bare := bare or layout == "matrix"):
        key = screening.find_row_names(table, given, turned)
        turned |= layout is None and _names_workers(table, key)
    taken = {*key, *columns.having(table.names, "gold")}
    others = [at for at in table.used() if at not in taken]
    plain = Reading(table, options, "wide", key, given or others)
    if layout == "counts":
        counts = given or _counts(table, others) or others
        return [replace(plain, layout="counts", worker=counts)], True
    unknown = guessing and not turned and not options.label
    for counts in with_one_sum(table, others) if unknown else ():
        # Ratings and ranks may have one sum too, but are more even than chance makes votes.
        level = (reading := replace(plain, layout="counts", worker=counts)).score.agreement
        if level.alpha > -level.error * (table.height >= 8):
            return [reading], True
    if given or bare or layout == "matrix":
        return [_oriented(plain, turned)] * bool(plain.cells), True

    panel = screening.find_workers(table, others, stated=not guessing)
    groups, apart = _find_groups(table, others, panel, options, turned)
    questions = [_oriented(replace(plain, **x._asdict()), turned) for x in groups]
    if options.label is not None:
        asked = columns.matches([x.question for x in groups], options.label)
        return [questions[at] for at in asked], True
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
    if soft := screening.probabilities(table, sorted(unused), panel.workers):
        cause = f"{listing(table.names[at] for at in soft)} may hold a worker's probabilities."
        with_them = replace(reading, worker=sorted(panel.workers + soft))
        table = hesitate(table, cause, [with_them.keywords()], refuse=False)
    if groups and options.classes is None:
        cause = (
            "The columns seem to answer different questions: "
            f"{listing(x.question for x in groups)}. If so, choose one, or {ALL_QUESTIONS}."
        )
        table = hesitate(table, cause, [x.keywords() for x in questions], refuse=False)
    return [replace(reading, table=table)], not guessing or not _may_be_long(reading, key)


def with_odd_one_out(reading: Reading) -> Reading:
    """Doubt a column that follows from the others, or is named unlike them and never agrees."""
    table, options = reading.table, reading.options
    picked = options.worker is not None or options.label is not None or reading.layout != "wide"
    if picked or not (odd := screening.odd_one_out(table, reading.cells, options)):
        return reading
    without = replace(reading, worker=[at for at in reading.cells if at != odd[0]])
    sign = "follows from the others" if odd[1] else "agrees with the others only by chance"
    cause = f"The column {show(table.names[odd[0]])} {sign}, so it may not be a worker's."
    refuse = options.layout is None
    choices = [without.keywords(), *[reading.keywords()] * refuse]
    return replace(reading, table=hesitate(table, cause, choices, refuse=refuse))


def as_counts(table: Table, options: Options) -> Iterator[Reading]:
    """The columns of whole numbers as counts of votes, if they can be."""
    key = screening.find_row_names(table, [], False) if table.header else []
    counts = _counts(table, [at for at in table.used() if at not in key])
    if len(counts) > 1 and may_be_counts(table, counts):
        yield Reading(table, options, "counts", key, counts)


def _oriented(reading: Reading, turned: bool) -> Reading:
    """Give each row its whole name, and say whether the header or custom settles what it is."""
    table, key = reading.table, list(reading.task)
    if turned:
        named = table.layout != "survey" and _names_workers(table, key)
        return replace(reading, named=named).turned()
    sure = any(columns.is_sure(table.names[at], "task") for at in key) or _are_workers(reading)
    reading = replace(reading, named=sure or not (table.header or table.text))  # as arrays are
    repeated = reading.options.task is None and _repeats_rows(table, key)
    if repeated and (whole := whole_key(reading)):
        finer = replace(reading, task=whole)
        return reading if reading.score.has_rounds(finer.score) else finer
    return reading


def _are_workers(reading: Reading) -> bool:
    return all(map(is_worker, reading.names or reading.column_names()["worker"]))


def _names_workers(table: Table, key: list[int]) -> bool:
    names = [table.names[at] for at in key]
    return bool(columns.usual(names, "worker")) and not columns.usual(names, "task")


def whole_key(reading: Reading) -> list[int]:
    spare = sorted(set(reading.table.used()) - set(reading.cells))
    return sorted(complete(_some_tasks(reading.table, reading.roles()), reading.task, spare) or [])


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
    return sorted(set(numbers) - set(screening.computed(table, numbers)))


def _find_groups(
    table: Table, among: list[int], panel: screening.Screening, options: Options, turned: bool
) -> tuple[list[Group], bool]:
    """The groups of columns, if there are several, and whether they stand clearly apart."""
    likely: list[Group] = []
    for groups in () if turned else _by_parts(table, among):
        workers = {worker for group in groups for worker in group.names}
        names = [group.question for group in groups]
        named = all(map(_names_a_worker, workers)) and not all(map(_names_a_worker, names))
        if named or (options.label is not None and columns.matches(names, options.label)):
            return groups, True
        within, across = _compare(table, groups, options)
        # Judges of one family also agree more among themselves, but seldom twice as much.
        if within.above(across) and across.alpha < within.alpha / (2 if within.good else 10):
            return groups, True
        close = within.good and within.above(across) and across.alpha < 0.75 * within.alpha
        likely = groups if close and len(workers) <= _PANEL else likely
    for sets in (_in_turns(table, panel.workers) if turned else [], panel.kinds):
        if len(sets) > 1:
            return [Group(str(table.names[x[0]]), x) for x in sets], True
    if not turned and (groups := _by_agreement(table, panel.workers, options)):
        return groups, True
    return likely, options.every_question and bool(likely)


def _in_turns(table: Table, among: list[int]) -> list[list[int]]:
    """A survey asks its questions of one task after another, and some titles come again."""
    names = [stem(table.names[at]) for at in among]
    for step in range(2, min(len(among) // 3, _PANEL) + 1):
        steady = [len(set(names[start::step])) == 1 for start in range(step)]
        if any(steady) and len(set(names[:step])) == step and not len(among) % step:
            return [among[start::step] for start in range(step)]
    same = defaultdict(list)
    for at in among:
        same[table.names[at]].append(at)
    return [group for group in same.values() if len(group) > 1]


def _by_parts(table: Table, among: list[int]) -> Iterator[list[Group]]:
    """The ways to cut names in two, so that nearly every first part meets every second."""
    if not table.header or len(among) < 4:
        return
    cuts = {at: _cuts(table.names[at]) for at in among}
    rows, seen = thinned(table.height, 500), []
    for place in (0, 1, 2, -1, -2, -3):
        parts = {at: ways[place] for at, ways in cuts.items() if -len(ways) <= place < len(ways)}
        for side in (1, 0):
            sets: dict[str, dict[int, str]] = defaultdict(dict)
            for at, pair in parts.items():
                if not is_verdict(pair[1 - side]):
                    sets[pair[side]][at] = pair[1 - side]
            groups = [
                Group(name, list(workers), list(workers.values()))
                for name, workers in sets.items()
                if len(set(workers.values())) == len(workers) > 1
            ]
            cells = [worker for group in groups for worker in group.names]
            others = len(among) - sum(is_verdict(pair[1 - side]) for pair in parts.values())
            full = len(cells) >= max(0.75 * len(groups) * len(set(cells)), (others + 1) / 2)
            if len(groups) > 1 and full and groups not in seen:
                seen.append(groups)
                answers = [[table.column(at).sample(rows) for at in x.worker] for x in groups]
                kept = zip(groups, map(holds_classes, map(concatenate, answers)), strict=True)
                if groups := [group for group, classes in kept if classes]:
                    yield groups


def _cuts(name: Hashable) -> list[tuple[str, str]]:
    """The levels of a pandas column are parts of its name too."""
    text = ": ".join(map(str, name)) if isinstance(name, tuple) else str(name)
    breaks = [at for at in _BREAK.finditer(text) if at.start() and at.end() < len(text)]
    return [(text[: at.start()], text[at.end() :].rstrip(")]")) for at in breaks]


def _by_agreement(table: Table, among: list[int], options: Options) -> list[Group]:
    """Sets of columns that agree only among themselves, each named after its first."""
    if not 4 <= len(among) <= _MOST_COLUMNS:
        return []
    grid = answer_grid(table, among, options)
    sets = _cluster(grid)
    groups = [Group(str(table.names[among[x[0]]]), [among[at] for at in x]) for x in sets]
    if len({group.question for group in groups}) < 2 or sum(map(len, sets)) < 0.8 * len(among):
        return []
    within, across = _compare(table, groups, options)
    # Each group must hold by itself, since the search would find some in any small table.
    solid = all(row_agreement(grid[:, places]).good for places in sets)
    return groups if solid and within.above(across) and abs(across.alpha) < within.alpha / 3 else []


def _cluster(grid: np.ndarray) -> list[list[int]]:
    """Join the two sets of columns with the highest mean kappa, for as long as they agree well."""
    filled = grid >= 0
    both = (filled[:, :, None] & filled[:, None]).sum(axis=0)
    same = ((grid[:, :, None] == grid[:, None]) & filled[:, None]).sum(axis=0)
    uses = np.array([np.bincount(cells[cells >= 0], minlength=grid.max() + 1) for cells in grid.T])
    shares = uses / np.maximum(uses.sum(axis=1, keepdims=True), 1)
    chance = np.einsum("ak,bk->ab", shares, shares)
    kappa = (same - both * chance) / np.maximum(both * (1 - chance), 1)
    np.fill_diagonal(kappa, -np.inf)
    groups = [[at] for at in range(len(kappa))]
    while kappa.max() >= WELL:
        a, b = divmod(int(kappa.argmax()), len(kappa))
        weights = len(groups[a]), len(groups[b])
        kappa[a] = kappa[:, a] = np.average(kappa[[a, b]], axis=0, weights=weights)
        kappa[b] = kappa[:, b] = -np.inf
        groups[a], groups[b] = groups[a] + groups[b], []
    return sorted(sorted(group) for group in groups if len(group) > 1)


def _compare(table: Table, groups: list[Group], options: Options) -> tuple[Agreement, Agreement]:
    """The mean agreement within groups of columns, and the agreement across them."""
    if len(groups) < 2:
        return Agreement(), Agreement()
    grid = answer_grid(table, [at for group in groups for at in group.worker], options)
    group = np.repeat(np.arange(len(groups)), [len(x.worker) for x in groups])
    inside = [row_agreement(grid[:, group == at]) for at in range(len(groups))]
    alpha, error = np.array([x for x in inside if x.error < 1] or [Agreement()]).T
    return Agreement(alpha.mean(), np.linalg.norm(error) / len(error)), row_agreement(grid, group)


def _names_a_worker(name: Hashable) -> bool:
    """`coder1` and `Annotator B` do."""
    match = re.fullmatch(r"(.+?)[\W_]*(\d+|[A-Z]|(?<=[\W_])[a-z])", str(name))
    return bool(match and columns.is_sure(match[1], "worker"))
