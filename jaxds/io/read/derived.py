"""Find the columns of a wide table that hold answers' values and are no worker's."""

import re
from collections import Counter

import numpy as np

from jaxds.errors import InputError
from jaxds.io.read import columns
from jaxds.io.read.evidence import classes_of, count_alike, thinned
from jaxds.io.read.groups import agreement_with, answer_grid, row_agreement
from jaxds.io.read.names import number
from jaxds.io.read.options import Options
from jaxds.io.read.table import Table
from jaxds.notes.reading import may_be_no_worker

_EDGE = 3  # columns at either end, where sums and verdicts are put
_DISSENTS = 4  # a worker with fewer cannot be told from one who never dissents


def stem(name: object) -> str:
    """What `rater1` and `rater2` have in common, or `A` and `B`."""
    return re.sub(r"\d+", "0", re.sub(r"(?<![^\W_])[^\W\d_]$", "0", str(name)).casefold())


def computed(table: Table, workers: list[int]) -> list[int]:
    """The columns that are the sum, the mean or the number of the answers beside them."""
    if len(workers) < 3 or table.height <= _DISSENTS or not (suspects := _suspects(table, workers)):
        return []
    rows = thinned(table.height, 500)
    cells = [classes_of(table.column(at).sample(rows)) for at in workers]
    filled = np.column_stack([column.filled for column in cells])
    values = np.column_stack(
        [np.array([*map(number, x.values), None], float)[x.codes] for x in cells]
    )

    def is_computed(place: int) -> bool:
        # The answers stand on one side of it, perhaps beyond other computed columns.
        edges = [(a, b) for a in range(_EDGE) for b in range(_EDGE)]
        spans = [(a, place - b) for a, b in edges] + [
            (place + 1 + a, len(workers) - b) for a, b in edges
        ]
        return any(
            _sums_up(values[:, place], values[:, start:end], filled[:, start:end].sum(axis=1))
            for start, end in spans
            if end - start > 1
        )

    return [
        at
        for at in suspects
        if np.isfinite(values[:, workers.index(at)]).any() and is_computed(workers.index(at))
    ]


def _sums_up(own: np.ndarray, others: np.ndarray, given: np.ndarray) -> bool:
    """Whether a column is the number, the sum or the mean of others, to one decimal."""
    results = [given] if np.ptp(given) > 0 or len(own) > 4 * _DISSENTS else []
    # Where the others are unanimous, any good worker is their mean.
    if (np.fmax.reduce(others, axis=1) > np.fmin.reduce(others, axis=1)).sum() > _DISSENTS:
        results += [total := np.nansum(others, axis=1), total / np.maximum(given, 1)]
    used = given > 0
    return any(np.allclose(own[used], result[used], atol=0.051) for result in results)


def check_workers(table: Table, workers: list[int], options: Options) -> None:
    """Refuse a column that is the others' majority, or is named unlike them and never agrees."""
    if len(workers) < 3 or not (suspects := _suspects(table, workers)):
        return
    grid, series = answer_grid(table, workers, options), _patterned(table, workers)
    for at in suspects:
        place, name = workers.index(at), table.names[at]
        names = [table.names[other] for other in workers if other != at]
        # The less its name is like a worker's, the fewer rows it takes to doubt a column.
        least = 0.5 if columns.usual([name], "label") else _DISSENTS / 2 if series else _DISSENTS
        inside = not series and 0 < place < len(workers) - 1
        if _is_majority(grid, place, least * (1 + inside)) or _is_function(grid, place):
            raise InputError(may_be_no_worker(table.source, name, names, computed=True))
        if series:
            usual = [place for place, other in enumerate(workers) if other not in suspects]
            rest, own = row_agreement(grid[:, usual]), agreement_with(grid[:, [place, *usual]], 0)
            if rest.good and rest.above(own) and rest.dwarfs(own) and not own.real:
                raise InputError(may_be_no_worker(table.source, name, names, computed=False))


def _patterned(table: Table, workers: list[int]) -> bool:
    return 2 * max(Counter(stem(table.names[at]) for at in workers).values()) > len(workers)


def _suspects(table: Table, workers: list[int]) -> list[int]:
    """The columns whose name is of no series. Where no name is, those at either end."""
    if not table.header:
        return []
    stems = Counter(stem(table.names[at]) for at in workers)
    lone = [at for at in workers if stems[stem(table.names[at])] == 1]
    if _patterned(table, workers):
        return lone[::-1]
    return [at for at in lone[::-1] if at in workers[-_EDGE:] + workers[:1]]


def _is_majority(grid: np.ndarray, place: int, least: float) -> bool:
    """Whether a column always follows the others' majority, which they leave so often."""
    own, others = grid[:, place], np.delete(grid, place, axis=1)
    if (own >= 0).mean() < 0.8 or _dissents(own, others):
        return False
    dissents = [
        _dissents(grid[:, at], np.delete(grid, at, axis=1))
        for at in range(grid.shape[1])[:12]
        if at != place
    ]
    return bool(np.median(dissents) >= least)


def _is_function(grid: np.ndarray, place: int) -> bool:
    """Whether the others' votes settle a column even where it goes against them, as `any` does."""
    own, others = grid[:, place], np.delete(grid, place, axis=1)
    if len(np.unique(own)) < 2 or (own < 0).any() or not _dissents(own, others):
        return False
    votes = np.unique(np.sort(others, axis=1), axis=0, return_inverse=True)[1].ravel()
    disputed = ((others != others.max(axis=1, keepdims=True)) & (others >= 0)).any(axis=1)
    again = disputed.sum() - len(np.unique(votes[disputed]))
    return bool(again >= 3 * _DISSENTS and count_alike(votes) == count_alike(votes, own))


def _dissents(own: np.ndarray, others: np.ndarray) -> int:
    """The rows in which the others prefer another answer to the column's own."""
    codes = np.unique(others[others >= 0])
    most = np.max([(others == code).sum(axis=1) for code in codes] or [0 * own], axis=0)
    backing = (others == own[:, None]).sum(axis=1)
    return int(((own >= 0) & (most > backing + ((others >= 0).sum(axis=1) < 3))).sum())
