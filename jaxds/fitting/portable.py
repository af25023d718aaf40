"""A fitted crowd apart from its labels, so that it can be saved and applied to other ones."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxds._numerics.backend import on_jax, on_numpy
from jaxds._numerics.trees import is_array, map_leaves
from jaxds.data import Annotations, covariates, with_covariates
from jaxds.errors import InputError
from jaxds.estimators.crowd import Labels, fit_labels
from jaxds.estimators.crowd_methods import TOL
from jaxds.io import archive
from jaxds.io.read import match_names
from jaxds.io.trees import NotRebuilt, decode_tree, encode_tree
from jaxds.model.axes import along_axes, find_axes, rows_or_typical, typical_row
from jaxds.model.crowd import Crowd, factors, free_leaves
from jaxds.notes import crowds as notes

_UNITS = "label", "task", "worker"


class PortableCrowd(NamedTuple):
    """What a file holds of a crowd, and the crowd itself if it could be rebuilt from that."""

    header: dict[str, Any]
    arrays: list[np.ndarray]
    crowd: Crowd | None
    obstacle: str | None = None  # why it cannot label further tasks

    @classmethod
    def of(cls, crowd: Crowd, data: Annotations, labels_itself: bool) -> PortableCrowd:
        """Only a crowd that `labels_itself`, and not by its matrices, needs its axes."""
        header: dict[str, Any] = {"covariates": {}, "levels": {}, "axes": None}
        if labels_itself:
            axes = {unit: find_axes(crowd, data, unit) for unit in ("worker", "task")}
            header["covariates"] = {unit: _used(crowd, data, unit) for unit in _UNITS}
            header["levels"] = {
                x: list(map(archive.encode_name, y)) for x, y in data.levels.items()
            }
            if axes["worker"] is not None and axes["task"] is not None:
                header["axes"], crowd = axes, along_axes(typical_row, crowd, axes["task"])
        stored: list[np.ndarray] = []
        header["tree"] = encode_tree(crowd, stored)
        return cls(header, stored, crowd)._checked()

    @classmethod
    def restored(cls, header: dict[str, Any], stored: dict[str, Any], like: Any) -> PortableCrowd:
        """The inverse of `stored`. `like` is any instance of the model, or None."""
        found = [stored[f"crowd/{at}"] for at in range(sum(x.startswith("crowd/") for x in stored))]
        try:
            return cls(header, found, decode_tree(header["tree"], found, like))._checked()
        except NotRebuilt as error:
            if like is not None:
                raise InputError(notes.another_model(str(error))) from None
            return cls(header, found, None, notes.model_not_rebuilt(str(error)))

    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Its parts of a saved model's header and arrays."""
        return {"crowd": self.header}, {f"crowd/{at}": x for at, x in enumerate(self.arrays)}

    def reading(self) -> dict[str, list[str]]:
        """The keywords with which `jaxds.read` gives the covariates that it needs."""
        return {f"{unit}_covariates": x for unit, x in self.header["covariates"].items() if x}

    def recoded(self, data: Annotations) -> Annotations:
        """The labels with their covariates of text numbered as the fit had them."""
        for unit, names in self.header["covariates"].items():
            columns, levels = dict(covariates(data, unit)), dict(data.levels)
            if missing := [name for name in names if name not in columns]:
                raise InputError(notes.lacks_covariate(unit, missing[0]))
            for name in set(names) & levels.keys() & self.header["levels"].keys():
                known = tuple(map(archive.decode_name, self.header["levels"][name]))
                codes = match_names(levels[name], known, labels=False)[columns[name]]
                if len(new := np.unique(columns[name][codes < 0])):
                    raise InputError(notes.unseen_level(name, [levels[name][at] for at in new]))
                columns[name], levels[name] = codes, known
            data = with_covariates(replace(data, levels=levels), unit, columns)
        return data

    def applied_to(self, data: Annotations, found: np.ndarray, labels: np.ndarray) -> Crowd:
        """The crowd for other labels, whose workers are at `found` among its own, or -1.

        A new worker is the average one. Parameters of the tasks, such as their difficulty, are
        fitted to their answers, with all others held.
        """
        assert self.crowd is not None
        axes = self.header["axes"]
        crowd = along_axes(lambda x: rows_or_typical(x, found, labels), self.crowd, axes["worker"])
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

    def _checked(self) -> PortableCrowd:
        if self.header["axes"] is None and self.crowd is not None:
            return self._replace(obstacle=notes.tied_to_its_labels())
        return self


@on_numpy()
def _used(crowd: Crowd, data: Annotations, unit: str) -> list[str]:
    """The covariates without which the crowd cannot be evaluated."""
    used, columns = [], covariates(data, unit)
    for name in columns:
        try:
            others = {x: values for x, values in columns.items() if x != name}
            factors(crowd, with_covariates(data, unit, others))
        except (LookupError, ValueError, TypeError):
            used.append(name)
    return used
