"""Find the questions of a wide table: its columns then agree only within groups."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxds.io.read import columns
from jaxds.io.read.coded import concatenate
from jaxds.io.read.columns import holds_classes
from jaxds.io.read.evidence import WELL, Agreement, thinned
from jaxds.io.read.names import stem
from jaxds.io.read.options import Options
from jaxds.io.read.screening import Screening, answer_grid, is_verdict, row_agreement
from jaxds.io.read.table import Table

_BREAK = re.compile(r"[\W_]+|(?<=\d)(?=[^\W\d_])|(?<=[a-z])(?=[A-Z])|(?<=[^\W\d_])(?=\d)")
_PANEL = 20  # workers; hardly more would each get a column for each question
_MOST_COLUMNS = 60  # of which every pair is compared


class Group(NamedTuple):
    """The columns of one question."""

    name: str
    columns: list[int]
    workers: Sequence[Hashable] = ()  # where each name has two parts, as `ann_tone` does


def find_questions(
    table: Table, among: list[int], panel: Screening, options: Options, turned: bool
) -> tuple[list[Group], bool]:
    """The groups of columns, if there are several, and whether they stand clearly apart."""
    likely: list[Group] = []
    for groups in () if turned else _by_parts(table, among):
        workers = {worker for group in groups for worker in group.workers}
        names = [group.name for group in groups]
        if all(map(_names_a_worker, workers)) and not all(map(_names_a_worker, names)):
            return groups, True
        if options.label is not None and columns.matches(names, options.label):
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
            cells = [worker for group in groups for worker in group.workers]
            others = len(among) - sum(is_verdict(pair[1 - side]) for pair in parts.values())
            full = len(cells) >= max(0.75 * len(groups) * len(set(cells)), (others + 1) / 2)
            if len(groups) > 1 and full and groups not in seen:
                seen.append(groups)
                answers = [[table.column(at).sample(rows) for at in x.columns] for x in groups]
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
    if len({group.name for group in groups}) < 2 or sum(map(len, sets)) < 0.8 * len(among):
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
    grid = answer_grid(table, [at for group in groups for at in group.columns], options)
    group = np.repeat(np.arange(len(groups)), [len(x.columns) for x in groups])
    inside = [row_agreement(grid[:, group == at]) for at in range(len(groups))]
    alpha, error = np.array([x for x in inside if x.error < 1] or [Agreement()]).T
    return Agreement(alpha.mean(), np.linalg.norm(error) / len(error)), row_agreement(grid, group)


def _names_a_worker(name: Hashable) -> bool:
    """`coder1` and `Annotator B` do."""
    match = re.fullmatch(r"(.+?)[\W_]*(\d+|[A-Z]|(?<=[\W_])[a-z])", str(name))
    return bool(match and columns.is_sure(match[1], "worker"))
