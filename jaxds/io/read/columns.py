"""Find the task, worker and label columns: by the user's names, the usual names, or their cells."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jaxds.errors import SHOWN_COLUMNS, InputError, flag, listing, show, split_names
from jaxds.io.read import columns
from jaxds.io.read.coded import EMPTY, Coded, count_pairs, encode
from jaxds.io.read.evidence import count_alike, cross, many_pairs
from jaxds.io.read.limits import MAX_CLASSES
from jaxds.io.read.names import column_key, trim
from jaxds.io.read.options import Options, as_list
from jaxds.io.read.table import Table

Roles = dict[str, list[int]]  # the columns of the task, the worker and the label
ROLES = ("task", "worker", "label")
ROW_NUMBER = "#"  # in place of a column, where the rows have no names
_SIDE = re.compile(".*(left|right)|(model|item)[ab]|winner|loser|chosen|rejected|home|away")
_SIDE_OPTIONS = "left", "right", "winner", "loser"
_NEARLY = 0.9
_FEW_ANSWERS = 6  # fewer cannot show whether a column repeats its values
_BLANK = 0.25  # fewer empty cells than this share are mistakes, and no way of writing
_MOST_COLUMNS = 5  # that name a task together


def _spellings(words: str, endings: str = "") -> frozenset[str]:
    return frozenset(word + end for word in words.split() for end in ("", "s", *endings.split()))


_ID = "id ids idx index no nr num number name key uid uuid"
# For each role, groups of names from the surest to the vaguest. The first group that is
# present decides, so `annotator` wins over `model`, and `item` over `text`.
_USUAL = {
    "task": (
        _spellings("task"),
        _spellings("task item example instance sample unit hit object stimulus", _ID),
        _spellings(
            "question subject case patient document doc image img video clip audio file sentence"
            " tweet post comment review pair prompt query problem record essay specimen target"
            " conversation utterance message segment article paper photo picture input",
            _ID,
        )
        | {"id", "uid", "uuid", "qid", "idx", "index"},
        _spellings("text url imageurl path filepath content"),
    ),
    "worker": (
        _spellings("worker"),
        _spellings(
            "worker annotator rater coder judge labeler labeller grader reviewer assessor"
            " evaluator observer contributor performer turker scorer marker reader voter"
            " assignmentworker",
            _ID + " email model",
        )
        | {"annotatedby", "labeledby", "labelledby", "ratedby", "completedby"},
        _spellings("user participant respondent expert volunteer person lf labelingfunction", _ID),
        _spellings("model llm classifier system agent source", _ID),
    ),
    "label": (
        _spellings("label"),
        _spellings(
            "label answer response rating annotation judgment judgement vote verdict grade"
            " choice decision prediction classification",
            "value name",
        )
        | {"pred", "predicted", "predictedlabel", "workerlabel", "workeranswer"},
        _spellings("class category code score tag diagnosis sentiment preference winner relevance"),
        _spellings("value result output labelid classid"),
    ),
    "gold": (
        _spellings("gold golden truth groundtruth gt goldstandard", "label answer class")
        | {"truelabel", "trueclass", "trueanswer", "correctlabel", "correctanswer", "ytrue"},
    ),
}


def usual(names: Sequence[Any], role: str) -> list[list[int]]:
    """The columns with a usual name for a role, in groups from the surest to the vaguest."""
    whole = [column_key(name) for name in names]
    inner = [column_key(str(name).rpartition(".")[2]) for name in names]  # of nested records
    for keys in (whole, inner):
        groups = [[at for at, key in enumerate(keys) if key in group] for group in _USUAL[role]]
        if any(groups):
            return [group for group in groups if group]
    return []


def having(names: Sequence[Any], role: str) -> list[int]:
    """The columns with a usual name for a role, the surest first."""
    return [at for group in usual(names, role) for at in group]


def called(table: Table, *keys: str) -> list[int]:
    """The columns with one of these names, however it is spelled."""
    return [at for at, name in enumerate(table.names) if column_key(name) in keys]


def count_roles(cells: Sequence[Any], options: Options) -> int:
    """How many of task, worker and label a row would name if it were the header."""
    # A number names a column by its place, so an answer such as 0 is no sign of a header.
    names = [(at, column_key(cell)) for at, cell in enumerate(cells) if isinstance(cell, str)]
    counts_up = all(key == str(at) for at, key in names)
    keys = {key for _, key in names if counts_up or not key.isdigit()}
    given = [x for side in _SIDE_OPTIONS for x in as_list(getattr(options, side))]
    sides = {key for key in keys if _SIDE.fullmatch(key) or key in map(column_key, given)}
    return (options.rank and len(sides) > 1) + sum(
        any(keys & group for group in _USUAL[role])
        or any(column_key(name) in keys for name in as_list(getattr(options, role)))
        for role in ROLES
    )


def named(table: Table, wanted: Any, role: str) -> list[int]:
    """The columns that the user gave by name or position: one, a list, or joined by commas."""
    if isinstance(wanted, str) and not matches(table.names, wanted):
        wanted = split_names(wanted)
    positions = []
    for name in as_list(wanted):
        if len(hits := find(table, name)) != 1 and (name != ROW_NUMBER or role not in ROLES):
            problem = "more than one column" if hits else "no column"
            raise InputError(
                f"{table.source} has {problem} {show(name)}, which was given as the {role}. "
                + describe(table)
            )
        positions += hits
    return positions


def find(table: Table, wanted: Any) -> list[int]:
    """The columns of a name. `#3` is a position from 0, and so is 3 if it is no name."""
    hits, place = matches(table.names, wanted), re.fullmatch(r"(#?)(\d+)", str(wanted))
    by_place = place and int(place[2]) < len(table.names) and (place[1] or not hits)
    return [int(place[2])] if place and by_place else hits


def spell(table: Table, positions: Sequence[int]) -> list[Any]:
    """How the user can give these columns: by name where that is short and plain."""
    uses, longest = Counter(map(str, table.names)), 60 if len(positions) < 5 else 20
    short = (x for x in uses if uses[x] == 1 and 0 < len(x) <= longest)
    plain = {name for name in short if name.isprintable() and not re.match(r"#\d| ", name)}
    return [table.names[at] if str(table.names[at]) in plain else f"#{at}" for at in positions]


def choose(table: Table, role: str, taken: Iterable[int] = ()) -> list[int]:
    """The columns with the surest of the usual names for a role, unless they say the same."""
    groups = [[at for at in group if at not in taken] for group in usual(table.names, role)]
    if not (groups := [group for group in groups if group]):
        return []
    rivals, sure = groups[0], len(groups) == 1 or is_sure(table.names[groups[0][0]], role)
    if role == "task" and (len(rivals) > 1 or not sure):  # `id` may number the rows
        shared = ([at for at in group if table.column(at).repeats] for group in groups)
        rivals = next(filter(None, shared), rivals)
    if len(rivals) > 1:
        rivals = [at for at in rivals if set(table.column(at).values) - {()}] or rivals
    if role == "label" or len(rivals) == 1:
        return rivals
    codes = {at: table.column(at).compact().codes for at in rivals}  # equal for an id and a name
    return [rivals[0], *(at for at in rivals if (codes[at] != codes[rivals[0]]).any())]


def describe(table: Table) -> str:
    if not table.header:
        return f"It has no header, so its columns are numbered 0 to {len(table.names) - 1}."
    names = [table.names[at] for at in table.used()]
    return f"The columns found are {listing(names, SHOWN_COLUMNS)}."


def lacking_message(table: Table, lacking: Sequence[str]) -> str:
    """The refusal of a table in which no column has these roles, or several have each."""
    if not lacking:
        return f"{table.source} can be read in more than one way. {describe(table)}"
    return (
        f"{table.source} has no {' or '.join(lacking)} column. {describe(table)} Name "
        f"{'it' if len(lacking) == 1 else 'them'} with {flag(lacking[0], 'COLUMN')}"
        f"{' and the like' * (len(lacking) > 1)}."
    )


def matches(columns: Sequence[Any], wanted: Any) -> list[int]:
    """Match exactly, as messages show it, loosely, or as a part: `tone` finds `Answer.tone`."""
    key = "" if str(wanted).startswith("#") else column_key(str(wanted))
    names = list(enumerate(map(str, columns)))
    return (
        [at for at, name in names if name == str(wanted)]
        or [at for at, name in names if str(wanted) in (show(name), show(name)[1:-1])]
        or [at for at, name in names if key and column_key(name) == key]
        or [at for at, name in names if key and key in map(column_key, re.split("[.:]", name))]
    )


def is_sure(name: Any, role: str) -> bool:
    """Whether a name leaves no doubt of its role, as `annotator` does and `model` does not."""
    return any(column_key(name) in group for group in _USUAL[role][:2])


def are_alike(column: Coded, other: Coded) -> bool:
    """Whether most cells of a column hold a value that the other column has too."""
    uses, known = column.counts, set(map(trim, other.values))
    shared = np.array([trim(value) in known for value in column.values], bool)
    return bool(uses[shared].sum() >= 0.8 * uses.sum())


def holds_classes(column: Coded) -> bool:
    """Whether a column repeats its values, as answers do and comments, times and ids do not."""
    answers = int(column.filled.sum())
    distinct = len(column.values)
    return 0 < distinct <= (min(answers / 2, MAX_CLASSES) if answers >= _FEW_ANSWERS else answers)


def answer_columns(sample: Table, roles: Roles, among: list[int]) -> tuple[list[int], list[int]]:
    """The columns that could be answers: those that differ within a task, and those that do not.

    What describes the worker, the task alone or the whole job is in neither list.
    """
    task, worker = (combine(sample, roles[role]) for role in ("task", "worker"))
    varying, steady = [], []
    for at in among:
        column = sample.column(at)
        if len(column.values) < 2 or not holds_classes(column):
            continue
        tasks, answers = _distinct(task, column), column.filled.sum()
        # No worker meets a task's text twice. Here and there it may be spelled in two ways.
        once = count_pairs(worker, column) >= _NEARLY * answers
        if once and _NEARLY**2 * count_pairs(task, column) <= tasks:
            continue
        if follows(column, task):
            steady += [at] * (len(column.values) < tasks)
        elif not follows(column, worker) or 2 * _distinct(worker, column) > answers:
            # A few comments among empty cells are too few for `holds_classes` to tell.
            comments = len(column.values) == answers < sample.height
            varying += [at] * (not comments)
    return varying, steady


def follows(column: Coded, groups: Coded) -> bool:
    """Whether a column has one value within each group."""
    return count_pairs(groups, column) == _distinct(groups, column)


def _distinct(groups: Coded, column: Coded) -> int:
    return np.unique(groups.codes[column.filled & groups.filled]).size


def combine(table: Table, positions: Sequence[int]) -> Coded:
    """Make one name of several columns, such as a prompt and the model that answered it."""
    parts = [table.column(at) for at in positions]
    if len(parts) == 1:
        return parts[0]
    codes = encode(cross(*(part.codes for part in parts))).codes
    # The bar is escaped inside a part, so that different rows never get the same name.
    texts = [part.map(lambda value: str(value).replace("|", r"\|")) for part in parts]
    cells = [[x.at(row) or "" for x in texts] for row in np.unique(codes, return_index=True)[1]]
    return Coded(codes, cells).map(lambda names: " | ".join(names) if any(names) else None)


def fill_down(table: Table, key: Sequence[int]) -> Table:
    """Repeat the names that are written once for a group of rows, if that tells all rows apart."""
    once = [at for at in key if _is_written_once(table.column(at).codes[:10_000])]
    if not once:
        return table
    used = table.filled(table.used())  # empty rows between the groups stay empty
    whole = replace(table, cells=list(table.cells))
    for at in once:
        column = table.column(at)
        above = np.maximum.accumulate(np.where(column.filled, np.arange(table.height), 0))
        whole.cells[at] = column.take(above).only(used)
    before = np.all([table.column(at).filled for at in key], axis=0)
    if before[used].mean() > 1 - _BLANK or _count_alike(whole, key):
        return table
    names = listing(table.names[at] for at in once)
    return whole.noting(f"Read each empty cell in {names} as the name above it.")


def _is_written_once(codes: np.ndarray) -> bool:
    written = codes[codes != EMPTY]
    gaps = len(codes) - len(written) >= max(_BLANK * len(codes), 3)
    return gaps and len(written) > 1 and codes[0] != EMPTY and bool(np.diff(written).all())


def count_repeats(table: Table, key: Sequence[int]) -> int:
    """The number of pairs of rows that these columns do not tell apart."""
    return _count_alike(fill_down(table, key), key)


def _count_alike(table: Table, key: Sequence[int]) -> int:
    named = table.filled(key)
    return count_alike(*(table.column(at).codes[named] for at in key))


def complete(
    table: Table, key: Sequence[int], spare: Sequence[int], worker: Sequence[int] = ()
) -> list[int] | None:
    """Add spare columns to a key until hardly a row repeats. Workers must still meet in it."""
    whole, usual = list(key), columns.having(table.names, "task")
    repeats = left = count_repeats(table, [*key, *worker])
    while left > repeats / 20:
        costs = {}
        for at in (at for at in spare if at not in whole):
            again = count_repeats(table, [*whole, at, *worker])
            meetings = _count_alike(table, [*whole, at]) - again
            if again < left and (not worker or many_pairs(meetings, table.height)):
                costs[at] = again, -meetings, len(table.column(at).values), at not in usual
        if not costs or len(whole) == _MOST_COLUMNS:
            return None
        whole.append(best := min(costs, key=costs.__getitem__))
        left = costs[best][0]
    for at in list(whole):  # a later column may have made an earlier one needless
        rest = [other for other in whole if other != at]
        added = len(whole) > len(key) and at != whole[-1]
        if added and table.filled(rest).sum() == table.filled(whole).sum():
            whole = rest if count_repeats(table, [*rest, *worker]) <= left else whole
    return whole
