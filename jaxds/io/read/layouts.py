"""Find the answers in a table: propose readings, choose one, check it and carry it out."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import product

import numpy as np

from jaxds.errors import InputError, count, flag, listing, show
from jaxds.io.read import columns, proposals, tallies
from jaxds.io.read.beside import set_aside
from jaxds.io.read.coded import Coded, concatenate, distinct_pairs
from jaxds.io.read.columns import holds_classes, is_sure
from jaxds.io.read.comparisons import find_comparisons
from jaxds.io.read.doubts import Unclear, hesitate, skip_gaps
from jaxds.io.read.evidence import cross, thinned
from jaxds.io.read.exports import open_export, read_export, tidy_survey, without_rejected
from jaxds.io.read.frames import exploded
from jaxds.io.read.names import column_key
from jaxds.io.read.nested import elements, parse
from jaxds.io.read.options import Options
from jaxds.io.read.reading import FEW, Reading, ask, check, rank
from jaxds.io.read.table import Answers, Table

_OF_RANK = "worker", "label", "frequency", "records", "merge", "separator", "encoding"
_TRIED = 30  # ways to explode a table


def find_answers(table: Table, options: Options) -> Answers:
    """Read a table as the user said, and where they said nothing as it suggests."""
    if not table.height or not table.names:
        raise InputError(f"{table.source} holds no answers: it has no rows of data.")
    if (sides := find_comparisons(table, options.label)) is None:
        return _find_answers(table, options)
    left, right = (show(table.names[at]) for at in sides.pair[:2])
    cause = (
        f"The rows are side-by-side comparisons of {left} and {right}, and labels for such pairs "
        "are no ranking of the items. To rank them, use:"
    )
    shared = {name: getattr(options, name) for name in _OF_RANK}
    choices = [vars(Options(**shared, sheet=table.sheet, rank=True))]
    # A label that names a side says something of its pair. One that names an item needs a task.
    has_task = options.task is not None or columns.usual(table.names, "task")
    table = hesitate(table, cause, choices, refuse=sides.by_name and not has_task)
    try:
        return _find_answers(table, options)
    except Unclear as error:
        error.args, error.choices = (f"{error} {cause}",), [*choices, *error.choices]
        raise


def _find_answers(table: Table, options: Options) -> Answers:
    if table.layout == "sparse":
        return replace(table.answers(*map(table.column, range(3))), wide=True, positional=True)
    if (table := set_aside(table, options)).aside:
        with suppress(InputError):  # naming a column changes nothing, unless it would be misread
            return _read_table(table, options)
        table = replace(table.blank(table.aside), aside=())
    return _read_table(table, options)


def _read_table(table: Table, options: Options) -> Answers:
    given = table
    if options.layout in (None, "long") and (export := open_export(table, options)):
        return read_export(*export, options)
    table = tidy_survey(without_rejected(table), options)
    if options.layout != "counts" and not tallies.listed_counts(table, options):
        table = tallies.with_frequencies(table, options)
        table = _stack_pairs(_with_keys_as_answers(table), options)
    chosen = _choose(table, options)
    if (reading := check(chosen, _rivals(chosen))).layout != chosen.layout:  # a survey after all
        turned = replace(options, layout="transposed", every_question=True)
        if len(questions := proposals.propose(table, turned)[0]) > 1:
            raise ask(questions)
    if reading.layout != "long":
        return _read_sheet(proposals.with_odd_one_out(reading))
    answers = _read_long(proposals.with_other_questions(reading))
    if table is given and not reading.table.records and reading.whole is reading.table:
        answers.roles = reading.roles()
    return answers


def _choose(table: Table, options: Options) -> Reading:
    """The reading that names and shape suggest, or else the one that clearly fits the data."""
    readings, sure = _propose(table, options)
    if sure and readings and (options.layout or not any(map(_lists_votes, readings))):
        return _only(readings)
    roles = proposals.named_roles(table, options)[0]
    nested = list(_nested_readings(table, options))
    named = (
        proposals.by_names(table, options) if options.layout is None and not readings[1:] else []
    )
    if named and not (readings or nested):
        return _only(named)
    ranked = rank([*readings, *nested, *named, *_any_readings(table, options)])
    for proposed in (readings, nested, named):
        if ranked and ranked[0] in proposed:
            others = [x for x in ranked[1:] if x not in proposed]
            first, *rival = (x.score.agreement for x in (ranked[0], *others[:1]))
            if all(first.above(other) or (first.real and not other.real) for other in rival):
                return _only(proposed)
    lacking = [role for role in columns.ROLES if role not in roles]
    best = [x for x in ranked[:FEW] if x.score.merit >= ranked[0].score.merit - 0.3]
    shown = [reading for reading in best if reading.score.meetings] + readings
    raise Unclear(columns.lacking_message(table, lacking), [x.keywords() for x in shown])


def _only(readings: list[Reading]) -> Reading:
    """The one reading, or else a refusal that offers each the better way round."""
    first = readings[0]
    if len(readings) == 1:
        return first
    if first.layout == "wide" and not (first.options.layout or first.named or first.names):
        turned = [question.turned() for question in readings]
        upright, other = (rank(way)[0].score for way in (readings, turned))
        readings = turned if other.agreement.real and other.merit > upright.merit else readings
    if len({tuple(x.cells) for x in readings}) > 1 or first.table.steps:
        raise ask(readings)
    raise Unclear(columns.lacking_message(first.table, []), [x.keywords() for x in rank(readings)])


def _propose(table: Table, options: Options) -> proposals.Proposal:
    layout = options.layout or table.layout
    if listed := tallies.listed_counts(table, options):
        roles = proposals.named_roles(table.blank(listed), replace(options, worker=None))[0]
        if not {"task", "label"} <= roles.keys():
            return [], False
        return [Reading(table, options, "counts", roles["task"], listed, roles["label"])], True
    if table.layout == "keyed":
        keyed = proposals.by_names(table, options)[0]
        return [keyed.turned() if layout == "transposed" else keyed], True
    if layout == "long" or (layout is None and _is_long(table, options)):
        readings = proposals.by_names(table, options)
        if readings or layout or options.worker is not None:
            return readings, not any(map(_may_be_wide, readings))
        return proposals.propose(table, options)[
            0
        ], False  # the column of workers speaks against it
    return proposals.propose(table, options)


def _is_long(table: Table, options: Options) -> bool:
    """Whether names or shape say that each row is one answer."""
    if table.header:
        if options.worker is not None or table.roles:
            return True
        workers = columns.having(table.names, "worker")[:1]
        named = [getattr(options, x) or columns.usual(table.names, x) for x in ("task", "label")]
        if workers and all(named):
            return True
        return any(is_sure(table.names[x], "worker") and table.column(x).repeats for x in workers)
    given = [options.task is not None, options.worker is not None]
    if options.label is not None or len(used := table.used()) != 3 or any(given):
        return options.label is not None or (all(given) and len(used) == 3)
    many = len(table.column(used[0]).values) >= 10  # so that a task equals its label by accident
    matrix = Reading(table.sample(thinned(table.height, 2_000)), options, "wide", [], used)
    rows = proposals.are_rows(*map(table.column, used))
    return rows and not (many and matrix.score.agreement.alpha > 0.2)


def _may_be_wide(reading: Reading) -> bool:
    """In `item, expert, model, label` the column `expert` holds answers, not people."""
    table, options = reading.table, reading.options
    if options.layout or options.worker or column_key(table.names[reading.worker[0]]) == "worker":
        return False
    worker, label = table.column(reading.worker[0]), table.column(reading.label[0])
    alike = len(worker.values) > 1 and table.header and not reading.score.meetings
    return alike and columns.are_alike(worker, label) and columns.are_alike(label, worker)


def _any_readings(table: Table, options: Options) -> Iterator[Reading]:
    """Every layout that the cells allow. Only what the user said of the roles still holds."""
    free = replace(options, layout=None, label=None)
    sheets = (
        proposals.propose(table, free)[0]
        or proposals.propose(table, replace(free, layout="wide"))[0]
    )
    for sheet in (x for x in sheets if x.layout != "counts" and len(x.cells) > 1):
        yield from () if _lists_votes(sheet) else (sheet, sheet.turned())
    yield from proposals.as_counts(table, options)
    roles, given = proposals.named_roles(table, options)[0], options.keywords()
    sure = [x for x in roles if x in given or columns.is_sure(table.names[roles[x][0]], x)]
    known = {role: roles[role] for role in sure}
    panels = [x.cells for x in sheets if len(x.cells) > (2 if x.score.agreement.good else 6)]
    yield from proposals.by_cells(table, options, known, but=[at for x in panels for at in x])


def _rivals(reading: Reading) -> Iterator[Reading]:
    """The readings close to this one, and where it is surely flawed all that names allow."""
    table, options, score = reading.table, reading.options, reading.score
    if reading.layout == "counts":
        return
    by_names = reading.layout == "long" and reading.named
    sure = by_names and columns.is_sure(table.names[reading.worker[0]], "worker")
    if score.meetings and table.layout != "long" and (score.agreement.by_chance or not sure):
        turned = reading.turned()
        yield from [turned] * (not sure or turned.score.tasks > score.tasks)
    if reading.layout == "long":
        yield from proposals.neighbours(reading)
    elif reading.layout == "wide" and score.repeated:  # the same cells with a task for each row
        yield replace(reading, task=proposals.whole_key(reading))
    free = replace(options, layout=None, task=None, worker=None, label=None)
    unrelated = score.meetings and not score.agreement.real and not score.abstains
    flawed = score.many_repeats or unrelated
    if flawed and not reading.names and not (by_names and free == options) and not table.layout:
        yield from proposals.by_names(table, free) if table.header else ()
        yield from _any_readings(table, free)


def _read_long(reading: Reading) -> Answers:
    """Read the answers, and say how unless the names left no doubt."""
    table, answers, roles = reading.table, _with_gold(reading), reading.column_names()
    plain = [column_key(name) for names in roles.values() for name in names] == [*columns.ROLES]
    if table.layout == "keyed":
        outer, inner = ("workers", "tasks") if reading.task[0] else ("tasks", "workers")
        answers.notes.append(f"Read the outer keys as {outer} and the inner keys as {inner}.")
    elif not table.header:
        if len(table.names) == 3 and not (reading.options.layout or table.layout):
            answers.notes.append(_three_columns("(task, worker, label)", "three workers", "matrix"))
    elif not plain or any(len(columns.usual(table.names, role)) > 2 for role in roles):
        answers.notes.append(f"Read {reading.describe()}.")
    return answers


def _read_sheet(reading: Reading) -> Answers:
    table, options, answers = reading.table, reading.options, _with_gold(reading)
    if reading.layout == "counts":
        return answers
    empty = table.height * len(reading.cells) - int(answers.label.filled.sum())
    key, cells = ([table.names[at] for at in x] for x in (reading.key, reading.cells))
    turned, names = reading.layout == "transposed", set(reading.names or cells)
    row, column = ("worker", "task") if turned else ("task", "worker")
    place = listing(key) if table.header and set(key) - {""} else "the column without a header"
    answers.notes.append(
        f"Read a row for each {row} ({f'named in {place}' if key else 'numbered from 0'}) and a "
        f"column for each {column} ({listing(cells) if table.header else 'there is no header'})"
        + (f", with {count(empty, 'empty cell')}." if empty else ".")
    )
    if not table.header and len(table.names) == 3 and options.layout is None:
        answers.notes.append(_three_columns("three workers", "(task, worker, label)", "long"))
    if not turned and (renamed := [name for name in answers.worker.values if name not in names]):
        answers.warnings.append(
            "Some columns have no name of their own, and count as separate workers: "
            f"{listing(renamed)}."
        )
    if options.missing is None:
        matrix = options.layout == "matrix" or not table.header
        skip_gaps(answers, options, matrix=matrix, full=not empty)
    return answers


def _three_columns(taken: str, other: str, layout: str) -> str:
    return f"Took the three columns as {taken}. If they are {other}, use {flag('layout', layout)}."


def _with_gold(reading: Reading) -> Answers:
    answers, taken = reading.final_answers(), [*reading.key, *reading.cells]
    gold = [at for at in columns.having(reading.table.names, "gold") if at not in taken]
    if len(gold) == 1 and reading.layout in ("long", "wide"):
        answers.gold = distinct_pairs(reading.row_names(), reading.table.column(gold[0]))
    return answers


def _stack_pairs(table: Table, options: Options) -> Table:
    """Turn `task, worker1, label1, worker2, label2` into one row an answer."""
    slots: dict[str, dict[str, int]] = {"worker": {}, "label": {}}
    given = [getattr(options, role) not in (None, role, [role]) for role in slots]
    for at, name in enumerate(table.names if options.layout in (None, "long") else ()):
        if match := re.fullmatch(r"(\D+)(\d+)(\D*)", column_key(name)):
            for role in (role for role in slots if columns.usual([match[1] + match[3]], role)):
                slots[role][match[2]] = at
    if any(given) or len(numbers := slots["worker"].keys()) < 2 or numbers != slots["label"].keys():
        return table
    if not all(holds_classes(table.column(at)) for at in slots["label"].values()):
        return table  # `response1` is what was judged
    rows, pair = np.divmod(np.arange(table.height * len(numbers)), len(numbers))
    order = rows + pair * table.height
    parts = {role: [table.column(slots[role][n]) for n in numbers] for role in slots}
    stacked = {role: concatenate(cells).take(order) for role, cells in parts.items()}
    rest = table.blank([at for slot in slots.values() for at in slot.values()])
    note = f"Read {len(numbers)} pairs of worker and label columns."
    return rest.take(rows).with_columns(stacked).noting(note)


def _with_keys_as_answers(table: Table) -> Table:
    """Where an object's keys vary and its values say nothing more, the keys are the answer."""
    for path, inside in _objects(table).items():
        cells = {str(table.names[at])[len(path) + 1 :]: table.column(at) for at in inside}
        given = table.filled(inside).sum()
        if all(len(x.values) == 1 and x.filled.sum() < given for x in cells.values()):
            _, first, codes = np.unique(cross(*(x.codes for x in cells.values())), True, True)
            keys = [tuple(key for key in cells if cells[key].filled[row]) for row in first]
            answers = Coded(codes, keys).map(lambda x: x or None)
            table = table.blank(inside).with_columns({path: answers})
    return table


def with_lists_paired(table: Table, options: Options) -> Table:
    """Explode a column of workers and one of labels, if a task's row lists as many of both."""
    workers, labels, tasks = (columns.having(table.names, x) for x in ("worker", "label", "task"))
    if options.explode is None and options.layout is None and not table.steps:
        for pair in product(workers[:2], labels[:2]):
            if all(len(elements(value)) < 2 for value in table.column(pair[0]).values[:20]):
                continue
            rows = thinned(table.height, 100)
            one, other = (_lengths(table.column(at).sample(rows)) for at in pair)
            if (one == other)[one > 1].sum() > (one != other).sum():
                once = all(table.column(at).counts.max() == 1 for at in tasks[:1])
                if once or _is_list(table.column(pair[0])):  # "Doe, Jo" may say "Yes, often"
                    return exploded(table, [str(table.names[at]) for at in pair])
    return table


def _nested_readings(table: Table, options: Options) -> Iterator[Reading]:
    """The readings with an answer in each element of a list, of paired lists or of an object."""
    if table.steps or not table.header or options.layout is not None or options.worker is not None:
        return
    sample, in_step = table.sample(thinned(table.height, 100)), defaultdict(list)
    for at in table.used():
        if ((lengths := _lengths(sample.column(at))) > 1).any():
            in_step[lengths.tobytes()].append(at)
    listed = [at for group in in_step.values() for at in group]
    ways = [[x] for x, inside in _objects(table).items() if set(inside).isdisjoint(listed)]
    for group in in_step.values():
        # No worker comes twice in a row's list, as answers do.
        lists = {at: list(map(elements, sample.column(at).values)) for at in group}
        ids = [at for at in group if all(len(set(map(str, x))) == len(x) for x in lists[at])][:1]
        ids *= len(group) > 1
        ways[:0] = [[str(table.names[x]) for x in (*ids, at)] for at in group if at not in ids]
    for paths in ways[:_TRIED]:
        with suppress(InputError):
            rows = exploded(table, paths)
            named = proposals.by_names(rows, options)
            for reading in named or rank(proposals.by_cells(rows, options, {}))[:1]:
                true_list = paths[-1] in table.names and _is_list(sample[paths[-1]])
                classes = holds_classes(reading.table.column(reading.label[0]))
                if reading.score.agreement.real or (classes and true_list):
                    yield reading


def _lists_votes(reading: Reading) -> bool:
    """Whether the cells of a wide table are lists, which may each be all the votes on a task."""
    cells = reading.cells if reading.layout == "wide" else []
    return any(_is_list(reading.table.column(at)) for at in cells)


def _lengths(column: Coded) -> np.ndarray:
    return np.array([*(len(elements(value)) for value in column.values), 0])[column.codes]


def _is_list(column: Coded) -> bool:
    values = map(parse, column.values[:20])
    return any(isinstance(value, list | tuple) and len(value) > 1 for value in values)


def _objects(table: Table) -> dict[str, list[int]]:
    """The columns that were the fields of one object, by its path."""
    fields = defaultdict(list)
    for at, name in enumerate(table.names):
        fields[str(name).rpartition(".")[0]].append(at)
    return {path: inside for path, inside in fields.items() if path and len(inside) > 1}
