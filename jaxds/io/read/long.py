"""Tables with one row an answer."""

import re
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from jaxds.errors import InputError
from jaxds.io.read import columns
from jaxds.io.read.coded import Coded, count_pairs, encode
from jaxds.io.read.names import column_key
from jaxds.io.read.options import Options
from jaxds.io.read.table import Answers, Table
from jaxds.notes.phrases import show
from jaxds.notes.reading import chosen_columns, finer_tasks

# Columns that often split what the task column names into several things to judge.
_FACET = re.compile(
    r"(model|system|criterion|aspect|dimension|metric|question|dataset|document|doc|response)"
    r"(id|name)?"
)
_FINER = 1.5  # a second model doubles the distinct answers; a few corrections do not


def read_long(table: Table, options: Options) -> Answers:
    """Take the task, worker and label from the columns that are named so."""
    roles = find_roles(table, options)
    if not roles and len(table.names) == 3 and (options.layout == "long" or not table.header):
        roles = {role: [position] for position, role in enumerate(columns.ROLES)}
    if lacking := [role for role in columns.ROLES if role not in roles]:
        raise columns.absent(table, lacking)
    answers = gather(table, roles)
    answers.roles = roles
    used = [table.names[at] for role in columns.ROLES for at in roles[role]]
    rivals = len(table.names) > 3 and any(len(columns.usual(table.names, r)) > 2 for r in roles)
    if table.header and (rivals or tuple(map(column_key, used)) != columns.ROLES):
        answers.notes.append(chosen_columns(role_names(table, roles)))
    taken = {at for positions in roles.values() for at in positions}
    gold = [at for group in columns.usual(table.names, "gold") for at in group if at not in taken]
    if len(gold) == 1:
        answers.gold = pairs(answers.task, table.column(gold[0]))
    if options.task is None:
        answers.warnings += _finer_tasks(table, answers, taken, used[0])
    return answers


def _finer_tasks(table: Table, answers: Answers, taken: set[int], task: Hashable) -> list[str]:
    """Warn where a judge's repeats are really answers about different models or criteria."""
    warnings: list[str] = []
    for at, name in enumerate(table.names):
        if at in taken or not _FACET.fullmatch(column_key(name)):
            continue
        finer = _crossed(answers.task, table.column(at))
        if count_pairs(finer, answers.worker) >= _FINER * count_pairs(answers.task, answers.worker):
            warnings.append(finer_tasks(task, name))
    return warnings


def find_roles(table: Table, options: Options) -> dict[str, list[int]]:
    """The columns of each role that can be filled: the user's choice, else the usual name."""
    roles = given_roles(table, options)
    for role in ("worker", "label", "task"):
        taken = [at for positions in roles.values() for at in positions]
        if role not in roles and (found := columns.choose(table, role, taken)) is not None:
            roles[role] = [found]
    return roles


def given_roles(table: Table, options: Options) -> dict[str, list[int]]:
    """The columns that the user named for each role."""
    wanted = {role: getattr(options, role) for role in columns.ROLES}
    roles = {role: columns.named(table, name, role) for role, name in wanted.items()}
    return {role: positions for role, positions in roles.items() if positions}


def gather(table: Table, roles: dict[str, list[int]]) -> Answers:
    """Lift the columns of the three roles out of a table."""
    if len(roles["label"]) > 1:
        raise columns.ambiguous(table, "label", roles["label"])
    used = [at for role in columns.ROLES for at in roles[role]]
    if twice := [at for at in used if used.count(at) > 1]:
        raise InputError(f"{table.source}: column {show(table.names[twice[0]])} has two roles.")
    task, worker, label = (combine(table, roles[role]) for role in columns.ROLES)
    return Answers(
        table.source,
        task,
        worker,
        label,
        table.locator(),
        notes=list(table.notes),
        warnings=list(table.warnings),
    )


def combine(table: Table, positions: Sequence[int]) -> Coded:
    """Make one name of several columns, such as a prompt and the model that answered it."""
    combined = table.column(positions[0])
    if len(positions) == 1:
        return combined
    parts = [table.column(at) for at in positions]
    for part in parts[1:]:
        combined = _crossed(combined, part)
    first = np.unique(combined.codes, return_index=True)[1]
    cells = [[part.at(row) for part in parts] for row in first]
    return Coded(combined.codes, cells).map(_joined)


def role_names(table: Table, roles: dict[str, list[int]]) -> dict[str, list[Hashable]]:
    """The names of each role's columns."""
    return {role: [table.names[at] for at in roles[role]] for role in columns.ROLES}


def pairs(task: Coded, known: Coded) -> list[tuple[Hashable, Hashable]]:
    """The distinct (task, known answer) pairs of two columns."""
    size = max(len(known.values), 1)
    both = (task.codes.astype(np.int64) * size + known.codes)[task.filled & known.filled]
    return [(task.values[at // size], known.values[at % size]) for at in np.unique(both).tolist()]


def skip(answers: Answers, rows: np.ndarray, told: Callable[[int], str]) -> None:
    """Leave out the marked answers, and add the note that `told` makes of their number."""
    if rows.any():
        answers.notes.append(told(int(rows.sum())))
        kept, where = np.flatnonzero(~rows), answers.where
        answers.task, answers.worker = answers.task.take(kept), answers.worker.take(kept)
        answers.label = answers.label.take(kept)
        answers.where = lambda row: where(int(kept[row]))


def _crossed(left: Coded, right: Coded) -> Coded:
    """Number the distinct pairs of cells, empty ones included."""
    return encode(left.codes.astype(np.int64) * (len(right.values) + 1) + right.codes)


def _joined(cells: list[Hashable]) -> str | None:
    if all(cell is None for cell in cells):
        return None
    # The bar is escaped inside a part, so that different rows never get the same name.
    return " | ".join("" if cell is None else str(cell).replace("|", r"\|") for cell in cells)
