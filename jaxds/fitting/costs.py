"""`costs=`: what each mistake costs, and the labels of least expected cost."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from jaxds.checks.scores import TIE
from jaxds.data import Names
from jaxds.errors import SHOWN_COLUMNS, InputError, count, listing, show
from jaxds.fitting.result import Fit
from jaxds.io.read import match_names
from jaxds.io.read.beside import refuse_ambiguous, to_numbers
from jaxds.io.read.options import Options
from jaxds.io.read.sources import open_tables

_COLUMNS = "truth", "label", "cost"
_Entry = tuple[str, Any, Any, Any]  # where it stands, and its three values


def read_costs(source: Any, classes: Names) -> np.ndarray:
    """The costs as (truth, label). A mistake that is not listed costs 1, and a right label 0."""
    costs, seen = 1 - np.eye(len(classes)), set()
    entries = list(_entries(source, classes))
    truths, labels = (match_names([x[at] for x in entries], classes, labels=True) for at in (1, 2))
    for (place, truth, label, cost), *cell in zip(entries, truths, labels, strict=True):
        if min(cell) < 0:
            raise InputError(
                f"{place}: {show(truth if cell[0] < 0 else label)} is not a class. The classes are "
                f"{listing(classes, SHOWN_COLUMNS)}. If no worker chose it, declare them all with "
                "--classes (classes= in Python)."
            )
        if (at := tuple(cell)) in seen:
            raise InputError(f"{place}: a second cost for calling {show(truth)} {show(label)}.")
        seen.add(at)
        costs[at] = _number(cost, place)
    return costs


def cheapest(result: Fit) -> tuple[np.ndarray, np.ndarray]:
    """Each task's class of least expected cost, or -1, and that cost. The likelier wins a tie."""
    costs = np.asarray(result.options["costs"])
    expected = result.probabilities @ costs
    least = expected.min(axis=1)
    tied = expected <= least[:, None] * (1 + TIE)
    chosen = np.where(tied, result.probabilities.round(9), -1).argmax(axis=1)
    return np.where(result.positions < 0, -1, chosen), least


def with_costs(result: Fit, costs: np.ndarray) -> Fit:
    """The result with these costs among its options, and a note of what they change."""
    result = replace(result, options={**result.options, "costs": costs})
    (chosen, least), known = cheapest(result), result.positions >= 0
    usual = np.einsum("nk,nk->n", result.probabilities, costs.T[result.positions])
    changed = int(np.sum(chosen != result.positions))
    note = (
        "The column least_cost_label differs from the most probable label on "
        f"{count(changed, 'task')}. Its expected cost is {float(least[known].sum()):,.1f} in all, "
        f"against {float(usual[known].sum()):,.1f}."
    )
    return replace(result, notes=(*result.notes, note))


def _entries(source: Any, classes: Names) -> Iterator[_Entry]:
    if isinstance(source, Mapping):
        for key, cost in source.items():
            if not isinstance(key, tuple) or len(key) != 2:
                raise InputError(f"a key of costs is a pair (truth, label), not {show(key)}")
            yield f"costs[{key!r}]", *key, cost
    elif isinstance(source, list | tuple) or hasattr(source, "__array_namespace__"):
        matrix = np.array(source, object)
        if matrix.shape != (len(classes),) * 2:
            raise InputError(
                f"a matrix of costs has a row for each true class and a column for each label "
                f"({listing(classes, SHOWN_COLUMNS)}), but its shape is {matrix.shape}"
            )
        for (row, column), cost in np.ndenumerate(matrix):
            yield f"costs[{row}][{column}]", classes[row], classes[column], cost
    else:
        yield from _rows(source)


def _rows(source: Any) -> Iterator[_Entry]:
    table = open_tables(source, Options())[0]
    names = [str(name).strip().lower() for name in table.names]
    if not set(_COLUMNS) <= set(names) or not table.height:
        raise InputError(
            f"{table.source} needs the columns truth, label and cost, and a row for each kind of "
            f"mistake. It has {listing(table.names)} and {table.height:,} rows."
        )
    truth, label, cost = (table.column(names.index(name)) for name in _COLUMNS)
    where, numbers = table.locator(), to_numbers(cost).tolist()
    for row in np.flatnonzero(table.filled(table.used())).tolist():
        if math.isnan(number := numbers[row]):
            refuse_ambiguous(number := cost.at(row), where(row))
        yield where(row), truth.at(row), label.at(row), number


def _number(cost: Any, place: str) -> float:
    try:
        number = float(cost)
    except (TypeError, ValueError):
        number = math.nan
    if not 0 <= number < math.inf:
        raise InputError(f"{place}: a cost is a finite number of 0 or more, not {show(cost)}.")
    return number
