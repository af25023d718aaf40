"""Find the answers in a table: propose readings, choose one, check it and carry it out."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from jaxds.errors import InputError, count, flag, listing, show
from jaxds.io.read import columns, long, reshaping, tallies, wide
from jaxds.io.read.advice import Unclear, hesitate
from jaxds.io.read.beside import set_aside
from jaxds.io.read.coded import distinct_pairs
from jaxds.io.read.columns import is_sure
from jaxds.io.read.doubts import skip_gaps
from jaxds.io.read.evidence import thinned
from jaxds.io.read.exports import open_export, read_export, tidy_survey
from jaxds.io.read.names import column_key
from jaxds.io.read.options import Options
from jaxds.io.read.reading import FEW, Reading, ask, check, clearly_first, rank
from jaxds.io.read.sides import find_comparisons
from jaxds.io.read.table import Answers, Table

_OF_RANK = "worker", "label", "frequency", "records", "merge", "separator", "encoding"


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
    table = tidy_survey(table, options)
    if options.layout != "counts" and not tallies.listed_counts(table, options):
        table = tallies.with_frequencies(table, options)
        table = reshaping.stack_pairs(reshaping.with_keys_as_answers(table), options)
    chosen = _choose(table, options)
    if (reading := check(chosen, _rivals(chosen))).layout != chosen.layout:  # a survey after all
        turned = replace(options, layout="transposed", every_question=True)
        if len(questions := wide.propose(table, turned)[0]) > 1:
            raise ask(questions)
    if reading.layout != "long":
        return _read_sheet(wide.with_odd_one_out(reading))
    answers = _read_long(long.with_other_questions(reading))
    if table is given and not reading.table.records and reading.whole is reading.table:
        answers.roles = reading.roles()
    return answers


def _choose(table: Table, options: Options) -> Reading:
    """The reading that names and shape suggest, or else the one that clearly fits the data."""
    readings, sure = _propose(table, options)
    if sure and readings and (options.layout or not any(map(reshaping.lists_votes, readings))):
        return _only(readings)
    roles = long.named_roles(table, options)[0]
    nested = list(reshaping.nested_readings(table, options))
    named = long.by_names(table, options) if options.layout is None and not readings[1:] else []
    if named and not (readings or nested):
        return _only(named)
    ranked = rank([*readings, *nested, *named, *_any_readings(table, options)])
    for proposed in (readings, nested, named):
        if ranked and ranked[0] in proposed:
            others = [x for x in ranked[1:] if x not in proposed]
            if clearly_first([ranked[0], *others]) or not others:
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


def _propose(table: Table, options: Options) -> wide.Proposal:
    layout = options.layout or table.layout
    if listed := tallies.listed_counts(table, options):
        roles = long.named_roles(table.blank(listed), replace(options, worker=None))[0]
        if not {"task", "label"} <= roles.keys():
            return [], False
        return [Reading(table, options, "counts", roles["task"], listed, roles["label"])], True
    if table.layout == "keyed":
        keyed = long.by_names(table, options)[0]
        return [keyed.turned() if layout == "transposed" else keyed], True
    if layout == "long" or (layout is None and _is_long(table, options)):
        readings = long.by_names(table, options)
        if readings or layout or options.worker is not None:
            return readings, not any(map(_may_be_wide, readings))
        return wide.propose(table, options)[0], False  # the column of workers speaks against it
    return wide.propose(table, options)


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
    rows = long.are_rows(*map(table.column, used))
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
    sheets = wide.propose(table, free)[0] or wide.propose(table, replace(free, layout="wide"))[0]
    for sheet in (x for x in sheets if x.layout != "counts" and len(x.cells) > 1):
        yield from () if reshaping.lists_votes(sheet) else (sheet, sheet.turned())
    yield from wide.as_counts(table, options)
    known = {
        role: places
        for role, places in long.named_roles(table, options)[0].items()
        if getattr(options, role) is not None or columns.is_sure(table.names[places[0]], role)
    }
    panels = [x.cells for x in sheets if len(x.cells) > (2 if x.score.agreement.good else 6)]
    yield from long.by_cells(table, options, known, but=[at for x in panels for at in x])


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
    yield from (long if reading.layout == "long" else wide).neighbours(reading)
    free = replace(options, layout=None, task=None, worker=None, label=None)
    unrelated = score.meetings and not score.agreement.real and not score.abstains
    flawed = score.many_repeats or unrelated
    if flawed and not reading.names and not (by_names and free == options) and not table.layout:
        yield from long.by_names(table, free) if table.header else ()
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
            answers.notes.append(
                "Took the three columns as (task, worker, label). If they are three workers, use "
                f"{flag('layout', 'matrix')}."
            )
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
        answers.notes.append(
            "Took the three columns as three workers. If they are (task, worker, label), use "
            f"{flag('layout', 'long')}."
        )
    if not turned and (renamed := [name for name in answers.worker.values if name not in names]):
        answers.warnings.append(
            "Some columns have no name of their own, and count as separate workers: "
            f"{listing(renamed)}."
        )
    if options.missing is None:
        matrix = options.layout == "matrix" or not table.header
        skip_gaps(answers, options, matrix=matrix, full=not empty)
    return answers


def _with_gold(reading: Reading) -> Answers:
    answers, taken = reading.final_answers(), [*reading.key, *reading.cells]
    gold = [at for at in columns.having(reading.table.names, "gold") if at not in taken]
    if len(gold) == 1 and reading.layout in ("long", "wide"):
        answers.gold = distinct_pairs(reading.row_names(), reading.table.column(gold[0]))
    return answers
