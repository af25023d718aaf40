"""Find the task, worker and label columns, by the usual names or by the user's."""

import csv
import re
from collections.abc import Iterable, Sequence
from typing import Any

from jaxds.errors import InputError
from jaxds.io.read.coded import count_pairs
from jaxds.io.read.names import column_key
from jaxds.io.read.options import Options, as_list
from jaxds.io.read.questions import ask
from jaxds.io.read.table import Table
from jaxds.notes.phrases import SHOWN_COLUMNS, flag, listing, show

ROLES = ("task", "worker", "label")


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
            " evaluator observer contributor performer turker scorer marker reader voter",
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


def count_roles(cells: Sequence[Any], options: Options) -> int:
    """How many of task, worker and label a row would name if it were the header."""
    # A number names a column by its place, so an answer such as 0 is no sign of a header.
    names = [(at, column_key(cell)) for at, cell in enumerate(cells) if isinstance(cell, str)]
    counts_up = all(key == str(at) for at, key in names)
    keys = {key for _, key in names if counts_up or not key.isdigit()}
    return sum(
        any(keys & group for group in _USUAL[role])
        or any(column_key(name) in keys for name in as_list(getattr(options, role)))
        for role in ROLES
    )


def named(table: Table, wanted: Any, role: str) -> list[int]:
    """The columns that the user named: one name, a list, or names joined by commas."""
    if isinstance(wanted, str) and not matches(table.names, wanted):
        wanted = next(csv.reader([" ".join(wanted.splitlines())], skipinitialspace=True), [""])
    positions = []
    for name in as_list(wanted):
        found = matches(table.names, name)
        if len(found) != 1:
            problem = "more than one column" if found else "no column"
            raise InputError(
                f"{table.source} has {problem} {show(name)}, which was given as the {role}. "
                + describe(table)
            )
        positions += found
    return positions


def choose(table: Table, role: str, taken: Iterable[int] = ()) -> int | None:
    """The column with the usual name for a role, if any. Refuses where two could be it."""
    taken = set(taken)
    groups = [[at for at in group if at not in taken] for group in usual(table.names, role)]
    groups = [group for group in groups if group]
    if not groups:
        return None
    rivals = _task_rivals(table, groups) if role == "task" else groups[0]
    if len(rivals) > 1:
        rivals = [at for at in rivals if set(table.column(at).values) - {()}] or rivals
    if not all(role != "label" and _same_grouping(table, rivals[0], other) for other in rivals[1:]):
        raise ambiguous(table, role, rivals)
    return rivals[0]


def ambiguous(table: Table, role: str, rivals: Iterable[int]) -> InputError:
    if role == "label":
        return ask(table.source, [table.names[at] for at in rivals])
    names = listing((table.names[at] for at in rivals), SHOWN_COLUMNS)
    return InputError(
        f"{table.source}: more than one column could hold the {role}: {names}. "
        f"Choose with {flag(role, 'COLUMN')}."
    )


def absent(table: Table, roles: Sequence[str]) -> InputError:
    flags = ", ".join(f"--{role} COLUMN" for role in roles)
    flags += f" ({', '.join(f'{role}=' for role in roles)} in Python)"
    wide = f" If each worker has a column, use {flag('layout', 'wide')}." * ("worker" in roles)
    return InputError(
        f"{table.source} has no {' or '.join(roles)} column. {describe(table)} "
        f"Name {'it' if len(roles) == 1 else 'them'} with {flags}.{wide}"
    )


def describe(table: Table) -> str:
    if not table.header:
        return f"It has no header, so its columns are numbered 0 to {len(table.names) - 1}."
    return f"The columns found are {listing(table.names, SHOWN_COLUMNS)}."


def matches(columns: Sequence[Any], wanted: Any) -> list[int]:
    """Match exactly, as messages show it, loosely, or as a part: `tone` finds `Answer.tone`."""
    key = column_key(wanted)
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


def _task_rivals(table: Table, groups: list[list[int]]) -> list[int]:
    """Look at the cells, since `id` may number the rows."""
    if len(groups) == 1 and len(groups[0]) == 1:
        return groups[0]
    if is_sure(table.names[groups[0][0]], "task") and len(groups[0]) == 1:
        return groups[0]
    shared = (
        [at for at in group if len(table.column(at).values) < table.column(at).filled.sum()]
        for group in groups
    )
    return next(filter(None, shared), groups[0])


def _same_grouping(table: Table, left: int, right: int) -> bool:
    """Whether two columns say the same in other words, as an id and a name do."""
    one, other = table.column(left), table.column(right)
    same_rows = bool((one.filled == other.filled).all())
    return same_rows and count_pairs(one, other) == len(one.values) == len(other.values)
