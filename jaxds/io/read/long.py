"""Tables with one row an answer."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

import numpy as np

from jaxds.errors import InputError
from jaxds.io.read import columns
from jaxds.io.read.coded import Coded, encode
from jaxds.io.read.evidence import cross, sample_rows
from jaxds.io.read.names import column_key
from jaxds.io.read.options import Options
from jaxds.io.read.orientation import orient
from jaxds.io.read.questions import answer_columns
from jaxds.io.read.rivals import Roles, other_questions, rival_task, rival_worker
from jaxds.io.read.table import Answers, Table
from jaxds.notes.phrases import show, typed
from jaxds.notes.reading import (
    better_tasks,
    chosen_columns,
    further_questions,
    other_tasks,
    other_workers,
    written_once,
)

_BLANK = 0.25  # fewer empty cells than this share are mistakes, and no way of writing


def read_long(table: Table, options: Options) -> Answers:
    """Take the task, worker and label from the columns that are named so, if the data agrees."""
    roles = find_roles(table, options)
    if not roles and len(table.names) == 3 and (options.layout == "long" or not table.header):
        roles = {role: [position] for position, role in enumerate(columns.ROLES)}
    elif len(roles) == 2 and len(table.names) == 3 and not table.header:
        (role,) = set(columns.ROLES) - roles.keys()
        roles[role] = sorted({0, 1, 2}.difference(*roles.values()))[:1]
    gold = [at for group in columns.usual(table.names, "gold") for at in group]
    if roles.keys() == {"task", "worker"}:
        taken = {*gold, *roles["task"], *roles["worker"]}
        spare = [at for at in range(len(table.names)) if at not in taken]
        roles["label"] = find_questions(table, roles, spare)
    if lacking := [role for role in columns.ROLES if not roles.get(role)]:
        raise columns.absent(table, lacking)
    answers = gather(table, roles, options, check_label=options.label is None)
    if options.layout is None and options.task is None and options.worker is None:
        _check_orientation(table, roles, answers, options)
    used = [table.names[at] for role in columns.ROLES for at in roles[role]]
    rivals = len(table.names) > 3 and any(len(columns.usual(table.names, r)) > 2 for r in roles)
    if table.header and (rivals or tuple(map(column_key, used)) != columns.ROLES):
        answers.notes.append(chosen_columns(role_names(table, roles)))
    gold = [at for at in gold if not any(at in positions for positions in roles.values())]
    if len(gold) == 1:
        answers.gold = pairs(answers.task, table.column(gold[0]))
    return answers


def find_questions(
    table: Table, roles: Roles, among: list[int], known: Sequence[int] = ()
) -> list[int]:
    """Those of these columns that hold answers, going by their cells. Some may be `known` to."""
    sample = table.sample(sample_rows(table.column(roles["task"][0])))
    task, worker = (combine(sample, roles[role]) for role in ("task", "worker"))
    varying, steady = answer_columns(sample, task, worker, among)
    named = [at for at in steady if columns.usual([table.names[at]], "label")]
    return sorted({*varying, *named, *known}) or steady


def _check_orientation(table: Table, roles: Roles, answers: Answers, options: Options) -> None:
    task, worker = ([table.names[at] for at in roles[role]] for role in ("task", "worker"))
    if table.layout == "long" or columns.is_sure(worker[0], "worker"):
        return
    keep, turn = (
        f"--task {typed(*a)} --worker {typed(*b)}" for a, b in ((task, worker), (worker, task))
    )
    if not table.header:
        keep, turn = f"{keep} --label 2", f"{turn} --label 2"
    if orient(answers, options, keep, turn, named=table.header):
        roles["task"], roles["worker"] = roles["worker"], roles["task"]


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


def gather(table: Table, roles: Roles, options: Options, check_label: bool = False) -> Answers:
    """Lift the columns of the three roles out of a table. A better task column changes `roles`."""
    if len(roles["label"]) > 1:
        raise columns.ambiguous(table, "label", roles["label"])
    used = [at for role in columns.ROLES for at in roles[role]]
    if twice := [at for at in used if used.count(at) > 1]:
        raise InputError(f"{table.source}: column {show(table.names[twice[0]])} has two roles.")
    whole = fill_down(table, roles["task"] + roles["worker"])
    notes, warnings = list(whole.notes), list(whole.warnings)
    sample = _sample(whole, roles) if len(table.names) > len(used) else None
    if sample and options.task is None and (rival := rival_task(sample, roles, options)):
        names = [[table.names[at] for at in task] for task in (roles["task"], rival.task)]
        if rival.sure:
            roles["task"] = rival.task
            sample = _sample(whole, roles)
            notes.append(better_tasks(*names))
        else:
            warnings.append(other_tasks(*names))
    if sample and options.worker is None and (at := rival_worker(sample, roles)) is not None:
        warnings.append(other_workers(table.names[roles["worker"][0]], table.names[at]))
    if sample and check_label and (others := other_questions(sample, roles, options)):
        if options.every_question:
            raise columns.ambiguous(table, "label", sorted(roles["label"] + others))
        notes.append(further_questions([table.names[at] for at in others]))
    task, worker, label = (combine(whole, roles[role]) for role in columns.ROLES)
    answers = Answers(
        table.source, task, worker, label, table.locator(), notes=notes, warnings=warnings
    )
    answers.beside = table.beside
    answers.question = str(table.names[roles["label"][0]])
    answers.roles = roles if whole is table else None
    return answers


def _sample(table: Table, roles: Roles) -> Table:
    """Some tasks, without the rows that hold no answer."""
    rows = sample_rows(table.column(roles["task"][0]))
    return table.sample(rows[table.column(roles["label"][0]).codes[rows] >= 0])


def fill_down(table: Table, key: list[int]) -> Table:
    """Repeat the names that are written once for a group of rows, if that tells all rows apart."""
    cells, names = list(table.cells), []
    for at in key:
        column = table.column(at)
        head = column.codes[:10_000]
        written = head[head >= 0]
        if not len(head) or head[0] < 0 or len(head) - len(written) < max(_BLANK * len(head), 3):
            continue
        if len(written) > 1 and (written[1:] != written[:-1]).all():
            above = np.maximum.accumulate(np.where(column.filled, np.arange(table.height), 0))
            cells[at] = column.take(above)
            names.append(table.names[at])
    if not names:
        return table
    # Empty rows between the groups stay empty.
    used = np.any([table.column(at).filled for at in range(len(table.names))], axis=0)
    whole = replace(table, cells=cells)
    for at in key:
        cells[at] = replace(
            whole.column(at), codes=np.where(used, whole.column(at).codes, np.int32(-1))
        )
    keys = cross(*(whole.column(at).codes[used] for at in key))
    before = np.all([table.column(at).filled for at in key], axis=0)
    if len(np.unique(keys)) < len(keys) or before[used].mean() > 1 - _BLANK:
        return table
    return whole.noting(written_once(names))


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
        answers.beside = {key: column.take(kept) for key, column in answers.beside.items()}
        answers.where = lambda row: where(int(kept[row]))


def _crossed(left: Coded, right: Coded) -> Coded:
    """Number the distinct pairs of cells, empty ones included."""
    return encode(left.codes.astype(np.int64) * (len(right.values) + 1) + right.codes)


def _joined(cells: list[Hashable]) -> str | None:
    if all(cell is None for cell in cells):
        return None
    # The bar is escaped inside a part, so that different rows never get the same name.
    return " | ".join("" if cell is None else str(cell).replace("|", r"\|") for cell in cells)
