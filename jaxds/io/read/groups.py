"""Find the questions of a wide table: its columns then agree only within groups."""

import re
from collections.abc import Hashable

import numpy as np

from jaxds.io.read import columns
from jaxds.io.read.coded import concatenate
from jaxds.io.read.evidence import SAMPLE, WELL, Agreement, agreement, classes_of, thinned
from jaxds.io.read.options import Options
from jaxds.io.read.questions import holds_classes
from jaxds.io.read.table import Table
from jaxds.notes.reading import may_be_questions

Groups = dict[str, dict[int, Hashable]]  # for each question, the worker of each of its columns
_BREAK = re.compile(r"[\W_]+|(?<=\d)(?=[^\W\d_])|(?<=[a-z])(?=[A-Z])|(?<=[^\W\d_])(?=\d)")
_PANEL = 20  # workers; hardly more would each get a column for each question
_MOST_COLUMNS = 60  # of which every pair is compared


def answer_grid(table: Table, among: list[int], options: Options) -> np.ndarray:
    """The classes in some rows of these columns, as (rows, columns) codes."""
    rows = thinned(table.height, max(SAMPLE // len(among), 200))
    cells = concatenate([table.column(at).sample(rows) for at in among])
    return classes_of(cells, options.missing).codes.reshape(len(among), -1).T


def row_agreement(grid: np.ndarray) -> Agreement:
    """How far the columns of such a grid agree."""
    return agreement(np.repeat(np.arange(len(grid)), grid.shape[1]), grid.ravel())


def agreement_with(grid: np.ndarray, place: int) -> Agreement:
    """How far one column of such a grid agrees with the others."""
    rows, column = np.indices(grid.shape).reshape(2, -1)
    return agreement(rows, grid.ravel(), (column == place).astype(int))


def by_names(table: Table, among: list[int], options: Options, doubts: list[str]) -> Groups:
    """Questions where each name has two parts, as `ann_tone`. The data says which is the worker.

    Adds a warning to `doubts` where the groups stand only a little apart.
    """
    found: list[tuple[float, Groups]] = []
    if not table.header or len(among) < 4:
        return {}
    for groups in _splits({at: _text(table.names[at]) for at in among}):
        groups = {
            question: group
            for question, group in groups.items()
            if holds_classes(
                concatenate([table.column(at).sample(thinned(table.height, 500)) for at in group])
            )
        }
        if not groups:
            continue
        workers = {worker for group in groups.values() for worker in group.values()}
        if all(map(_names_a_worker, workers)) and not all(map(_names_a_worker, groups)):
            return groups
        used = [at for group in groups.values() for at in group]
        if len(groups) > 1:
            within, across = _compare(
                answer_grid(table, used, options), [len(g) for g in groups.values()]
            )
            asked = options.label is not None and columns.matches(list(groups), options.label)
            # Judges of one family also agree more among themselves, but seldom twice as much.
            apart = across.alpha < within.alpha / (2 if within.good else 10)
            if asked or (apart and within.above(across)):
                found.append((within.alpha, groups))
            elif (
                within.good
                and within.above(across)
                and across.alpha < 0.75 * within.alpha
                and len(workers) <= _PANEL
            ):
                if options.every_question:
                    found.append((within.alpha, groups))
                doubts[:] = [may_be_questions(list(groups))]
    return max(found, key=lambda entry: entry[0])[1] if found else {}


def by_agreement(table: Table, among: list[int], options: Options) -> Groups:
    """Questions as sets of columns that agree only among themselves, named after the first."""
    if not 4 <= len(among) <= _MOST_COLUMNS:
        return {}
    grid = answer_grid(table, among, options)
    groups = _cluster(grid)
    used = [at for group in groups for at in group]
    if len(groups) < 2 or len(used) < 0.8 * len(among):
        return {}
    within, across = _compare(grid[:, used], list(map(len, groups)))
    # Each group must hold by itself, since the search would find some in any small table.
    solid = all(row_agreement(grid[:, group]).good for group in groups)
    if not (solid and within.above(across) and abs(across.alpha) < within.alpha / 3):
        return {}
    named = [{among[at]: table.names[among[at]] for at in group} for group in groups]
    names = [str(next(iter(group.values()))) for group in named]
    return dict(zip(names, named, strict=True)) if len(set(names)) == len(names) else {}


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


def _compare(grid: np.ndarray, widths: list[int]) -> tuple[Agreement, Agreement]:
    """The mean agreement within consecutive groups of columns, and the agreement across them."""
    inside = [row_agreement(part) for part in np.split(grid, np.cumsum(widths)[:-1], axis=1)]
    alpha, error = np.array([found for found in inside if found.error < 1] or [Agreement()]).T
    rows = np.repeat(np.arange(len(grid)), grid.shape[1])
    group = np.tile(np.repeat(np.arange(len(widths)), widths), len(grid))
    within = Agreement(alpha.mean(), np.linalg.norm(error) / len(error))
    return within, agreement(rows, grid.ravel(), group)


def _splits(names: dict[int, str]) -> list[Groups]:
    """The ways to cut names in two, so that nearly every first part meets every second."""
    cuts = {
        at: [
            (name[: m.start()], name[m.end() :].rstrip(")]"))
            for m in _BREAK.finditer(name)
            if m.start() and m.end() < len(name)
        ]
        for at, name in names.items()
    }
    found = []
    for place in (0, 1, 2, -1, -2, -3):
        parts = {at: ways[place] for at, ways in cuts.items() if -len(ways) <= place < len(ways)}
        for side in (1, 0):
            groups: Groups = {}
            for at, pair in parts.items():
                groups.setdefault(pair[side], {})[at] = pair[1 - side]
            groups = {name: x for name, x in groups.items() if len(set(x.values())) == len(x) > 1}
            workers = {worker for group in groups.values() for worker in group.values()}
            cells = sum(map(len, groups.values()))
            full = cells >= 0.75 * len(groups) * len(workers) and 2 * cells > len(names)
            if len(groups) > 1 and full and groups not in found:
                found.append(groups)
    return found


def _text(name: Hashable) -> str:
    """The levels of a pandas column are parts of its name too."""
    return ": ".join(map(str, name)) if isinstance(name, tuple) else str(name)


def _names_a_worker(name: Hashable) -> bool:
    """`coder1` and `Annotator B` do."""
    match = re.fullmatch(r"(.+?)[\W_]*(\d+|[A-Z]|(?<=[\W_])[a-z])", str(name))
    return bool(match and columns.is_sure(match[1], "worker"))
