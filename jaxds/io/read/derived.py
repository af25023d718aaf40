"""Find the columns of a wide table that hold answers' values and are no worker's."""

from collections import Counter
from collections.abc import Sequence
from itertools import product

import numpy as np

from jaxds.io.read import columns
from jaxds.io.read.coded import concatenate
from jaxds.io.read.evidence import SAMPLE, Agreement, agreement, classes_of, count_alike, thinned
from jaxds.io.read.names import number, stem
from jaxds.io.read.options import Options
from jaxds.io.read.table import Table

_EDGE = 3  # columns at either end, where sums and verdicts are put
_DISSENTS = 4  # a worker with fewer cannot be told from one who never dissents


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
    values = np.array([np.array([*map(number, x.values), None], float)[x.codes] for x in cells]).T

    def is_computed(place: int) -> bool:
        # The answers stand on one side of it, perhaps beyond other computed columns.
        sides = product((range(place), range(place + 1, len(workers))), range(_EDGE), range(_EDGE))
        spans = (side[a : max(len(side) - b, 0)] for side, a, b in sides)
        return bool(np.isfinite(values[:, place]).any()) and any(
            _sums_up(values[:, place], values[:, span], filled[:, span].sum(axis=1))
            for span in spans
            if len(span) > 1
        )

    return [workers[place] for place in suspects if is_computed(place)]


def _sums_up(own: np.ndarray, others: np.ndarray, given: np.ndarray) -> bool:
    """Whether a column is the number, the sum or the mean of others, to one decimal."""
    results = [given] if np.ptp(given) > 0 or len(own) > 4 * _DISSENTS else []
    # Where the others are unanimous, any good worker is their mean.
    if (np.fmax.reduce(others, axis=1) > np.fmin.reduce(others, axis=1)).sum() > _DISSENTS:
        results += [total := np.nansum(others, axis=1), total / np.maximum(given, 1)]
    return any(np.allclose(own[given > 0], result[given > 0], atol=0.051) for result in results)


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
            own = row_agreement(grid[:, [place, *usual]], np.arange(len(usual) + 1) > 0)
            if rest.above(own) and rest.far_above(own) and not own.real:
                return workers[place], False
    return None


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
    own, others = grid[:, place], np.delete(grid, place, axis=1)
    if not _dissents(grid, place):
        dissents = [_dissents(grid, at) for at in range(grid.shape[1])[:12] if at != place]
        return bool((own >= 0).mean() >= 0.8 and np.median(dissents) >= least)
    votes = np.unique(np.sort(others, axis=1), axis=0, return_inverse=True)[1].ravel()
    disputed = ((others != others.max(axis=1, keepdims=True)) & (others >= 0)).any(axis=1)
    again = disputed.sum() - len(np.unique(votes[disputed]))
    settled = count_alike(votes) == count_alike(votes, own)
    return bool(settled and again >= 3 * _DISSENTS and np.ptp(own) and own.min() >= 0)


def _dissents(grid: np.ndarray, place: int) -> int:
    """The rows in which the others prefer another answer to a column's own."""
    own, others = grid[:, place], np.delete(grid, place, axis=1)
    codes = np.unique(others[others >= 0])
    most = np.max([(others == code).sum(axis=1) for code in codes] or [0 * own], axis=0)
    backing = (others == own[:, None]).sum(axis=1)
    return int(((own >= 0) & (most > backing + ((others >= 0).sum(axis=1) < 3))).sum())
