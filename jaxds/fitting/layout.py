"""How a fitted crowd's arrays and covariates are laid out, so that it can label other tasks."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxds._numerics.backend import on_jax
from jaxds._numerics.trees import is_array, map_leaves
from jaxds.data import Annotations, covariates, with_covariates
from jaxds.errors import InputError
from jaxds.estimators.crowd import Labels, fit_labels
from jaxds.estimators.crowd_methods import TOL
from jaxds.io import archive
from jaxds.io.read import match_names
from jaxds.model.axes import (
    Axes,
    along_axes,
    declared_axes,
    find_axes,
    rows_or_typical,
    typical_row,
)
from jaxds.model.crowd import Crowd, factors, free_leaves
from jaxds.parts.common import lacks_covariate
from jaxds.phrases import listing


class Layout(NamedTuple):
    """All fields are plain values, as a file holds them."""

    axes: dict[str, Axes] | None  # for "worker" and "task". None if they are not known
    covariates: dict[str, list[str]]  # those of each "label", "task" or "worker" that it reads
    levels: dict[str, list[Any]]  # the values of those that are text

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
            return cls(None, used, levels), crowd
        layout = cls({"worker": of_workers, "task": of_tasks}, used, levels)
        return layout, along_axes(typical_row, crowd, of_tasks)

    @classmethod
    def declared(cls, crowd: Crowd) -> Layout:
        """That of parts which name their axes, and read no covariate."""
        units = "worker", "task"
        axes = {x: [axis for part in crowd for axis in declared_axes(part, x)] for x in units}
        return cls(axes, {}, {})

    def reading(self) -> dict[str, list[str]]:
        """The keywords with which `jaxds.read` gives the covariates that it needs."""
        return {f"{unit}_covariates": x for unit, x in self.covariates.items() if x}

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
        with on_jax():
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
