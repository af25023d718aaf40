"""Which axes of a crowd's arrays run over the workers, and which over the tasks.

A part may name the fields whose first axis does, in `per_worker` and `per_task`. For any other
part, it is the first axis of that length. Where the labels have other things of the same number,
such as three workers and three classes, it is the first along which a worker's labels read one row.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from jaxds._numerics.backend import tree_map
from jaxds._numerics.trees import arrays, is_array, is_float, leaves, mark_fields, with_arrays
from jaxds.data import Annotations, covariates, take_labels, with_covariates
from jaxds.model.crowd import Crowd, class_logs, label_logs

Axes = list[int | None]  # for each array of a crowd
UNKNOWN_AXES = (
    "it is not clear which of its arrays follow the workers and the tasks. Name those fields in "
    "the part's per_worker and per_task, and let it read any arrays of the labels from the "
    "covariates of `data`"
)


def find_axes(crowd: Crowd, data: Annotations, unit: str) -> Axes | None:
    """Those over each "worker" or "task". None if the crowd depends on these labels' numbering."""
    size, axes = len(getattr(data, f"{unit}s")), []
    is_declared = [x is None or hasattr(x, "per_worker") or hasattr(x, "per_task") for x in crowd]
    tasks, workers, classes = data.shape
    is_ambiguous = [tasks, workers, classes, classes - 1].count(size) > 1
    for part, declared in zip(crowd, is_declared, strict=True):
        if declared:
            axes += declared_axes(part, unit)
            continue
        for array in arrays(part):
            candidates: Any = np.flatnonzero(np.equal(np.shape(array), size)).tolist()
            if is_ambiguous and is_float(array):
                candidates = filter(
                    partial(_reads_one_row, crowd, data, unit, len(axes)), candidates
                )
            axes.append(next(iter(candidates), None))
    return axes if all(is_declared) or _is_exchangeable(crowd, data, unit, axes) else None


def declared_axes(part: Any, unit: str) -> Axes:
    """Those that a part names. One number may stand for all workers or tasks."""
    marks = leaves(mark_fields(part, getattr(part, f"per_{unit}", ())))
    marked = zip(leaves(part), marks, strict=True)
    return [0 if mark and np.ndim(x) else None for x, mark in marked if is_array(x)]


def _reads_one_row(crowd: Crowd, data: Annotations, unit: str, number: int, axis: int) -> bool:
    """Mark all other rows of one array as NaN, and see whether the busiest one's labels show it."""
    owner, values = getattr(data, unit), arrays(crowd)
    busiest = np.bincount(owner).argmax()
    values[number] = np.array(values[number])
    rows = np.moveaxis(values[number], axis, 0)
    rows[np.arange(len(rows)) != busiest] = np.nan
    return not np.isnan(_by_label(with_arrays(crowd, values), data)[owner == busiest]).any()


def _is_exchangeable(crowd: Crowd, data: Annotations, unit: str, axes: Axes) -> bool:
    """Whether the model stays the same when the labels are renumbered, and these axes with them."""
    size = len(getattr(data, f"{unit}s"))
    order, rows = np.roll(np.arange(size), 1), np.roll(np.arange(len(data)), 1)
    columns = tree_map(lambda x: x[order], covariates(data, unit))
    changes: dict[str, Any] = {unit: (getattr(data, unit) + 1) % size}
    renumbered = take_labels(replace(with_covariates(data, unit, columns), **changes), rows)
    moved = along_axes(lambda x: x[order], crowd, axes)
    same_prior = np.isclose(moved.log_prior(), crowd.log_prior())
    return same_prior and np.allclose(_by_label(moved, renumbered), _by_label(crowd, data)[rows])


def along_axes(function: Callable[[np.ndarray], Any], crowd: Crowd, axes: Axes) -> Crowd:
    """Apply a function of rows to each array that has such an axis."""
    changed = [
        x if axis is None else np.moveaxis(function(np.moveaxis(np.asarray(x), axis, 0)), 0, axis)
        for x, axis in zip(arrays(crowd), axes, strict=True)
    ]
    return with_arrays(crowd, changed)


def typical_row(rows: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The mean row. Whole numbers, such as groups, have none, and take the weightiest row."""
    if is_float(rows):
        return np.average(rows, axis=0, weights=weights, keepdims=True)
    return rows[0 if weights is None else int(weights.argmax())][None]


def rows_or_typical(rows: np.ndarray, positions: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The rows at `positions`, or the typical one where that is -1."""
    if (positions >= 0).all():
        return rows[positions]
    return np.concatenate([rows, typical_row(rows, weights)])[positions]


def _by_label(crowd: Crowd, data: Annotations) -> np.ndarray:
    truth = np.broadcast_to(class_logs(crowd, data), data.shape[::2])
    return np.asarray(label_logs(crowd, data)) + truth[data.task]
