"""Which axes of a crowd's arrays run over the workers, and which over the tasks.

A part does not say, and sizes can coincide. But a model stays the same when the workers are
renumbered and just those axes are rearranged with them, so that is tried.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from jaxds._numerics.backend import on_numpy, tree_map
from jaxds._numerics.trees import arrays, is_float, with_arrays
from jaxds.data import Annotations, covariates, take_labels, with_covariates
from jaxds.model.crowd import Crowd, factors, label_logs

Axes = list[int | None]  # for each array of a crowd


@on_numpy()
def find_axes(crowd: Crowd, data: Annotations, unit: str) -> Axes | None:
    """Those over each "worker" or "task". None if the crowd holds on to these labels' numbering."""
    rng, size = np.random.default_rng(0), len(getattr(data, f"{unit}s"))
    # Equal entries would hide an axis, so the parameters are shaken first.
    shaken = [x + rng.random(np.shape(x)) / 8 if is_float(x) else x for x in arrays(crowd)]
    crowd = with_arrays(crowd, shaken)
    order, rows = np.roll(np.arange(size), 1), np.roll(np.arange(len(data)), 1)
    columns = tree_map(lambda x: x[order], covariates(data, unit))
    changes: dict[str, Any] = {unit: (getattr(data, unit) + 1) % size}
    renumbered = take_labels(replace(with_covariates(data, unit, columns), **changes), rows)

    expected, prior = _by_label(crowd, data)[rows], crowd.log_prior()
    for axes in product(
        *([*np.flatnonzero(np.equal(np.shape(x), size)).tolist(), None] for x in shaken)
    ):
        moved = along_axes(lambda x: x[order], crowd, list(axes))
        if np.allclose(_by_label(moved, renumbered), expected) and np.isclose(
            moved.log_prior(), prior
        ):
            return list(axes)
    return None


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


def rows_or_typical(rows: np.ndarray, found: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The rows at `found`, or the typical one where that is -1."""
    if (found >= 0).all():
        return rows[found]
    return np.concatenate([rows, typical_row(rows, weights)])[found]


def _by_label(crowd: Crowd, data: Annotations) -> np.ndarray:
    truth = np.broadcast_to(factors(crowd, data).truth, data.shape[::2])
    return np.asarray(label_logs(crowd, data)) + truth[data.task]
