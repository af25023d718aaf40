"""How a fitted crowd's arrays and covariates are laid out, so that it can label other tasks.

A part may name the fields whose first axis does, in `per_worker` and `per_task`. For any other
part, it is the first axis of that length. Where the labels have other things of the same number,
such as three workers and three classes, it is the first along which a worker's labels read one row.
One backward pass records what they read.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxds._numerics import trees
from jaxds._numerics.backend import Array, always, jit, tree_map, vjp, xp
from jaxds._numerics.trees import (
    Flat,
    arrays,
    free_leaves,
    is_array,
    is_float,
    leaves,
    map_leaves,
    with_arrays,
)
from jaxds.data import Annotations, covariates, take_labels, with_covariates
from jaxds.errors import InputError, listing
from jaxds.estimators.crowd import Labels, fit_labels
from jaxds.estimators.recipes import TOL
from jaxds.io import archive
from jaxds.io.read import match_names
from jaxds.model.crowd import Crowd, class_logs, factors, label_logs
from jaxds.parts.common import lacks_covariate

Axes = list[int | None]  # for each array of a crowd
UNKNOWN_AXES = (
    "it is not clear which of its arrays follow the workers and the tasks. Name those fields in "
    "the part's per_worker and per_task, and let it read any arrays of the labels from the "
    "covariates of `data`"
)


def find_axes(crowd: Crowd, data: Annotations, unit: str) -> Axes | None:
    """Those over each "worker" or "task". None if the crowd depends on these labels' numbering."""
    is_declared = [x is None or hasattr(x, "per_worker") or hasattr(x, "per_task") for x in crowd]
    if all(is_declared):
        return [axis for part in crowd for axis in declared_axes(part, unit)]
    size, owner = len(getattr(data, f"{unit}s")), getattr(data, unit)
    tasks, workers, classes = data.shape
    states, busiest = class_logs(crowd, data).shape[-1], np.bincount(owner).argmax()
    marks, axes = crowd, Axes()
    if [tasks, workers, *{classes, classes - 1, states, states - 1}].count(size) > 1:
        flat = Flat.of(crowd)
        marks = flat.at(_mark_reads(flat, data, owner == busiest))
    for part, declared in zip(marks, is_declared, strict=True):
        by_shape = (_first_axis(np.isnan(x), size, busiest) for x in arrays(part))
        axes += declared_axes(part, unit) if declared else by_shape
    return axes if _is_exchangeable(crowd, data, unit, axes) else None


def declared_axes(part: Any, unit: str) -> Axes:
    """Those that a part names. One number may stand for all workers or tasks."""
    marks = leaves(trees.mark_fields(part, getattr(part, f"per_{unit}", ())))
    marked = zip(leaves(part), marks, strict=True)
    return [0 if mark and np.ndim(x) else None for x, mark in marked if is_array(x)]


@jit(when=always)
def _mark_reads(flat: Flat, data: Annotations, is_chosen: Array) -> Array:
    """NaN for each parameter that the chosen labels read, which one backward pass records."""
    logs, pull = vjp(lambda vector: _by_label(flat.at(vector), data), flat.vector)
    return pull(xp.where(is_chosen[:, None], xp.nan, xp.zeros_like(logs)))


def _first_axis(is_read: np.ndarray, size: int, row: Any) -> int | None:
    """The first one of this length, along which nothing but this row is read."""
    axes = (axis for axis, length in enumerate(is_read.shape) if length == size)
    return next((axis for axis in axes if not np.delete(is_read, row, axis).any()), None)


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


def _by_label(crowd: Crowd, data: Annotations) -> Array:
    truth = xp.asarray(class_logs(crowd, data))
    return xp.asarray(label_logs(crowd, data)) + (truth if truth.ndim == 1 else truth[data.task])


class Layout(NamedTuple):
    """All fields are plain values, as a file holds them."""

    axes: dict[str, Axes] | None  # for "worker" and "task". None if they are not known
    covariates: dict[str, list[str]]  # those of each "label", "task" or "worker" that it reads
    levels: dict[str, list[Any]]  # the values of those that are text
    keywords: Mapping[str, Any] = {}  # as `Annotations.read_with`

    @classmethod
    def of(cls, crowd: Crowd, data: Annotations) -> tuple[Layout, Crowd]:
        """The layout, and the crowd with only the mean of any parameters of tasks."""
        if hasattr(crowd.answers, "task_log_prob"):
            return cls.declared(crowd), crowd
        watched = {unit: _Watched(covariates(data, unit)) for unit in ("label", "task", "worker")}
        changes: dict[str, Any] = {f"{unit}_covariates": x for unit, x in watched.items()}
        reader = replace(data, **changes)
        for columns in watched.values():
            columns.read.clear()  # making the labels reads them all
        factors(crowd, reader)
        used = {unit: sorted(columns.read) for unit, columns in watched.items()}
        levels = {x: list(map(archive.encode_name, y)) for x, y in data.levels.items()}
        levels = {x: y for x, y in levels.items() if any(x in names for names in used.values())}
        of_workers, of_tasks = (find_axes(crowd, data, unit) for unit in ("worker", "task"))
        if of_workers is None or of_tasks is None:
            return cls(None, used, levels, dict(data.read_with)), crowd
        layout = cls({"worker": of_workers, "task": of_tasks}, used, levels, dict(data.read_with))
        return layout, along_axes(typical_row, crowd, of_tasks)

    @classmethod
    def declared(cls, crowd: Crowd) -> Layout:
        """That of parts which name their axes, and read no covariate."""
        units = "worker", "task"
        axes = {x: [axis for part in crowd for axis in declared_axes(part, x)] for x in units}
        return cls(axes, {}, {})

    def reading(self) -> dict[str, Any]:
        """The keywords with which `jaxds.read` gives the covariates that it needs."""
        columns = {f"{unit}_covariates": x for unit, x in self.covariates.items() if x}
        return {**self.keywords, **columns}

    def recoded(self, data: Annotations) -> Annotations:
        """The labels with their covariates of text numbered as the fit had them."""
        for unit, names in self.covariates.items():
            columns, levels = dict(covariates(data, unit)), dict(data.levels)
            for name in names:
                if name not in columns:
                    raise InputError(lacks_covariate(unit, name))
                if (name in levels) != (name in self.levels):
                    values = levels.get(name) or np.unique(columns[name]).tolist()
                    had, has = ("numbers", "text") if name in levels else ("text", "numbers")
                    raise InputError(
                        f"the model was fitted with {had} in the covariate {name!r}, and these "
                        f"labels have {has} there: {listing(values)}"
                    )
                if name in levels:
                    known = tuple(map(archive.decode_name, self.levels[name]))
                    codes = match_names(levels[name], known, labels=False)[columns[name]]
                    if new := [levels[name][at] for at in np.unique(columns[name][codes < 0])]:
                        raise InputError(
                            f"the model has never seen these values of the covariate {name!r}: "
                            f"{listing(new)}"
                        )
                    columns[name], levels[name] = codes, known
            data = with_covariates(replace(data, levels=levels), unit, columns)
        return data

    def applied_to(
        self, crowd: Crowd, data: Annotations, rows: np.ndarray, labels: np.ndarray
    ) -> Crowd:
        """The crowd for other labels, whose workers are at `rows` among its own, or -1.

        A new worker is the average one. Parameters of the tasks, such as their difficulty, are
        fitted to their answers, with all others held.
        """
        axes = self.axes
        assert axes is not None
        crowd = along_axes(lambda x: rows_or_typical(x, rows, labels), crowd, axes["worker"])
        crowd = along_axes(lambda x: x.repeat(len(data.tasks), axis=0), crowd, axes["task"])
        if all(axis is None for axis in axes["task"]):
            return crowd
        by_task = iter(axes["task"])
        free = map_leaves(
            lambda x, free: is_array(x) and next(by_task) is not None and free,
            crowd,
            free_leaves(crowd),
        )
        labelled = Labels.of(data, None, None, "likelihood")
        fitted = fit_labels(labelled, crowd, solver="optax", tol=TOL, free=free).params
        return map_leaves(lambda x: np.asarray(x) if is_array(x) else x, fitted)


class _Watched(Mapping[str, Any]):
    """Covariates that record which of them are read."""

    def __init__(self, columns: dict[str, Any]) -> None:
        self.columns, self.read = columns, set[str]()

    def __getitem__(self, name: str) -> Any:
        column = self.columns[name]
        self.read.add(name)
        return column

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns)

    def __len__(self) -> int:
        return len(self.columns)
