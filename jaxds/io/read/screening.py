"""Tell the workers' columns of a wide table from the names, text, notes and sums beside them."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from jaxds.io.read import columns
from jaxds.io.read.coded import concatenate
from jaxds.io.read.evidence import SAMPLE, Agreement, agreement, classes_of, count_alike, thinned
from jaxds.io.read.limits import MAX_CLASSES
from jaxds.io.read.names import GAP_WORDS, column_key, label_key, stem
from jaxds.io.read.nested import parts
from jaxds.io.read.options import Options
from jaxds.io.read.ratings import as_numbers
from jaxds.io.read.table import Table

# Columns that may hold the same values as the answers, where the cells cannot always show that they
# are no worker's: a verdict that somebody made of them, and a few common notes on the task.
_VERDICT = re.compile(
    r"(majority|consensus|final|adjudicated|aggregated?)(vote|label|answer|rating)?"
    r"|total|sum|mean|average|median|mode|agreement"
)
_NOTE = re.compile(
    r"label|confidence|difficulty|notes?|remarks?|batch|split|fold|round|group|date|time|timestamp"
)
_EDGE = 3  # columns at either end, where sums and verdicts are put
_DISSENTS = 4  # a worker with fewer cannot be told from one who never dissents


class Screening(NamedTuple):
    workers: list[int]
    kinds: list[list[int]]  # sets of them with no answer in common, as answers and confidences
    doubtful: list[int]  # the others that repeat their values


def find_workers(table: Table, among: list[int], stated: bool) -> Screening:
    """Keep the columns that share their values with others, as the answers of workers do.

    Where the user `stated` that the table is wide, only free text is left out.
    """
    stems = {at: stem(table.names[at]) if table.header else str(at) for at in among}
    series = Counter(stems.values())
    possible = [at for at in among if series[stems[at]] > 1 or not is_extra(table.names[at])]
    uses = _uses(table, possible)
    spread = Counter(key for column in uses.values() for key in column)
    shared = {at: sum(n for key, n in uses[at].items() if spread[key] > 1) for at in uses}
    sharing = [at for at in uses if 2 * shared[at] >= uses[at].total() > 0]
    # Empty columns belong to them too, and so does `rater3` beside `rater1`, whatever it holds.
    known = {stems[at] for at in sharing} or {x for x in series if series[x] > 1 and is_worker(x)}
    workers = [at for at in uses if stems[at] in known or (sharing and not uses[at])]
    if stated:
        workers = sorted({*workers, *(at for at in uses if len(workers) < 2 or _recur(uses[at]))})
    elif sum(bool(uses[at]) for at in workers) < 2 or not (table.header or workers == among):
        return Screening([], [], [])
    sums = [] if stated else computed(table, workers)
    kinds, outside = [], [at for at in sharing if at not in sums]
    while varied := [at for at in outside if len(uses[at]) > 1 and _recur(uses[at])]:
        reached, before = set(uses[varied[0]]), outside
        while joining := {at for at in outside if not reached.isdisjoint(uses[at])}:
            reached.update(*(uses[at] for at in joining))
            outside = [at for at in outside if at not in joining]
        kinds.append(sorted(set(before) - set(outside)))
    doubtful = [at for at in uses.keys() - set(workers) if len(uses[at]) < uses[at].total()]
    return Screening([at for at in workers if at not in sums], kinds, sorted(doubtful))


def find_row_names(table: Table, but: list[int], turned: bool) -> list[int]:
    """The column with a usual name, or else one that holds names and not answers."""
    used = [at for at in table.used() if table.column(at).values]
    for role in ("worker", "task") if turned else ("task",):
        if usual := [x for x in columns.having(table.names, role) if x in used and x not in but]:
            return [max(usual, key=lambda at: len(table.column(at).values))]
    # A column further right must differ in every row, and not be named like a comment.
    unique = [at for at in used if len(table.column(at).values) == table.height > 2]
    unique = [at for at in unique if not is_extra(table.names[at]) and at not in but]
    for at in used[:1] + unique * (len(unique) == 1 and table.header):
        if at not in but and _holds_names(table, at, [x for x in used if x != at]):
            return [at]
    return []


def _holds_names(table: Table, at: int, others: list[int]) -> bool:
    values, name = table.column(at).values, table.names[at]
    if table.header and (name == "" or column_key(name) == "unnamed0"):
        return True  # as pandas and R write their index
    if not others or 2 * len(values) < table.height:
        return False
    start = int(str(values[0]) == "1")
    counts = all(str(value) == str(row) for row, value in enumerate(values, start))
    if counts and len(values) == table.column(at).filled.sum() > 2 and table.header:
        return stem(name) != stem(table.names[others[0]])
    answers = set().union(*_uses(table, others).values())
    return 2 * sum(label_key(value) in answers for value in values) < len(values)


def is_worker(name: Hashable) -> bool:
    """Whether a name is like `rater1` or `Annotator B`."""
    return bool(columns.usual([stem(name).replace("0", "")], "worker"))


def is_verdict(name: Hashable) -> bool:
    """Whether a name is that of the truth, or of something made of the answers."""
    return bool(_VERDICT.fullmatch(column_key(name)) or columns.usual([name], "gold"))


def is_extra(name: Hashable) -> bool:
    note = _NOTE.fullmatch(column_key(name)) or columns.usual([name], "task")
    return bool(note) or is_verdict(name)


def _uses(table: Table, positions: list[int]) -> dict[int, Counter[str]]:
    """Count the answers of each column. One with more values than there can be classes has none."""
    uses: dict[int, Counter[str]] = {}
    for at in positions:
        column = table.column(at)
        if len(column.values) <= 2 * MAX_CLASSES:  # twice, since a class has several spellings
            uses[at] = Counter()
            for value, times in zip(column.values, column.counts.tolist(), strict=True):
                for key in set(map(label_key, parts(value))) - GAP_WORDS:
                    uses[at][key] += times
    return uses


def _recur(column: Counter[str]) -> bool:
    """Whether a column repeats its values, as answers do and free text does not."""
    return 2 * len(column) <= column.total()


def answer_grid(table: Table, among: Sequence[int], options: Options) -> np.ndarray:
    """The classes in some rows of these columns, as (rows, columns) codes."""
    rows = thinned(table.height, max(SAMPLE // len(among), 200))
    cells = concatenate([table.column(at).sample(rows) for at in among])
    return classes_of(cells, options.missing).codes.reshape(len(among), -1).T


def row_agreement(grid: np.ndarray, sides: np.ndarray | None = None) -> Agreement:
    """How far the columns of such a grid agree: all, or those on different sides."""
    rows, column = np.indices(grid.shape).reshape(2, -1)
    return agreement(rows, grid.ravel(), None if sides is None else sides.astype(int)[column])


def computed(table: Table, workers: list[int]) -> list[int]:
    """The columns that are the sum, the mean or the number of the answers beside them."""
    if table.height <= _DISSENTS or not (suspects := _suspects(table, workers)[0]):
        return []
    rows = thinned(table.height, 500)
    cells = [classes_of(table.column(at).sample(rows)) for at in workers]
    filled = np.column_stack([column.filled for column in cells])
    values = np.column_stack([column.numbers() for column in cells])

    def is_computed(place: int) -> bool:
        # The answers stand on one side of it, perhaps beyond other computed columns.
        sides = product((range(place), range(place + 1, len(workers))), range(_EDGE), range(_EDGE))
        spans = (x for side, a, b in sides if len(x := side[a : max(len(side) - b, 0)]) > 1)
        sums = (_sums_up(values[:, place], values[:, x], filled[:, x].sum(axis=1)) for x in spans)
        return bool(np.isfinite(values[:, place]).any()) and any(sums)

    return [workers[place] for place in suspects if is_computed(place)]


def _sums_up(column: np.ndarray, others: np.ndarray, given: np.ndarray) -> bool:
    """Whether a column is the number, the sum or the mean of others, to one decimal."""
    results = [given] if np.ptp(given) > 0 or len(column) > 4 * _DISSENTS else []
    # Where the others are unanimous, any good worker is their mean.
    if (np.fmax.reduce(others, axis=1) > np.fmin.reduce(others, axis=1)).sum() > _DISSENTS:
        results += [total := np.nansum(others, axis=1), total / np.maximum(given, 1)]
    return any(np.allclose(column[given > 0], result[given > 0], atol=0.051) for result in results)


def odd_one_out(table: Table, workers: Sequence[int], options: Options) -> tuple[int, bool] | None:
    """A column that follows from the others (True), or is named unlike them and never agrees."""
    suspects, series = _suspects(table, workers)
    grid = answer_grid(table, workers, options) if suspects else np.zeros(0)
    usual = [place for place in range(len(workers)) if place not in suspects]
    for place in suspects:
        # The less its name is like a worker's, the fewer rows it takes to doubt a column.
        named = columns.usual([table.names[workers[place]]], "label")
        inside = not series and 0 < place < len(workers) - 1
        least = (0.5 if named else _DISSENTS / (1 + series)) * (1 + inside)
        if _follows(grid, place, least):
            return workers[place], True
        if series and (rest := row_agreement(grid[:, usual])).good:
            odd = row_agreement(grid[:, [place, *usual]], np.arange(len(usual) + 1) > 0)
            if rest.above(odd) and rest.far_above(odd) and not odd.real:
                return workers[place], False
    return None


def probabilities(table: Table, among: list[int], workers: list[int]) -> list[int]:
    """The columns of fractions that lie between the only two answers of these workers."""
    if len(classes := set().union(*_uses(table, workers[:3] if among else []).values())) != 2:
        return []
    low, high = sorted(ends) if (ends := as_numbers(classes)) is not None else (0, 1)
    starts = {at: table.column(at).sample(thinned(table.height, 100)).numbers(low) for at in among}
    soft = [at for at, x in starts.items() if ((low <= x) & (x <= high)).all() and any(x % 1)]
    means = computed(table, sorted(workers + soft)) if soft else []
    return [at for at in soft if at not in means and not is_extra(table.names[at])]


def _suspects(table: Table, workers: Sequence[int]) -> tuple[list[int], bool]:
    """The places of those whose name is of no series, and whether most are of one."""
    if not table.header or len(workers) < 3:
        return [], False
    uses = Counter(stems := [stem(table.names[at]) for at in workers])
    lone = [place for place, name in enumerate(stems) if uses[name] == 1][::-1]
    series = 2 * max(uses.values()) > len(workers)
    return [place for place in lone if series or not 0 < place < len(workers) - _EDGE], series


def _follows(grid: np.ndarray, place: int, least: float) -> bool:
    """Whether a column is a rule such as `any`, or the majority that others leave so often."""
    column, others = grid[:, place], np.delete(grid, place, axis=1)
    if not _dissents(grid, place):
        dissents = [_dissents(grid, at) for at in range(grid.shape[1])[:12] if at != place]
        return bool((column >= 0).mean() >= 0.8 and np.median(dissents) >= least)
    votes = np.unique(np.sort(others, axis=1), axis=0, return_inverse=True)[1].ravel()
    disputed = ((others != others.max(axis=1, keepdims=True)) & (others >= 0)).any(axis=1)
    again = disputed.sum() - len(np.unique(votes[disputed]))
    is_decisive = count_alike(votes) == count_alike(votes, column)
    return bool(is_decisive and again >= 3 * _DISSENTS and np.ptp(column) and column.min() >= 0)


def _dissents(grid: np.ndarray, place: int) -> int:
    """The rows in which the others prefer another answer to a column's own."""
    column, others = grid[:, place], np.delete(grid, place, axis=1)
    codes = np.unique(others[others >= 0])
    most = np.max([(others == code).sum(axis=1) for code in codes] or [0 * column], axis=0)
    backing = (others == column[:, None]).sum(axis=1)
    return int(((column >= 0) & (most > backing + ((others >= 0).sum(axis=1) < 3))).sum())
