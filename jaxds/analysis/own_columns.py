"""What a model knows of each worker or task beyond matrices and probabilities, as columns."""

from typing import Any

import numpy as np

from jaxds._numerics.trees import is_float
from jaxds.analysis.raters import RaterFigures, rater_figures
from jaxds.data import Annotations
from jaxds.fitting.layout import along_axes, find_axes
from jaxds.fitting.result import Fit
from jaxds.io.read.ratings import as_numbers
from jaxds.model.crowd import Crowd

Columns = dict[str, np.ndarray]


def own_columns(result: Fit, unit: str) -> Columns:
    """Those of each "worker" or "task"."""
    columns = _of_crowd(result.crowd, result.data.in_numpy(), unit)
    if unit == "task" and (values := rating_values(result)) is not None:
        columns |= expected_ratings(values, result.probabilities)
    if unit == "worker" and (raters := raters_of(result)):
        for name, interval in raters._asdict().items():
            columns |= {
                name: interval.estimate,
                f"{name}_low": interval.low,
                f"{name}_high": interval.high,
            }
    return columns


def raters_of(result: Fit) -> RaterFigures | None:
    """The raters' figures, if the classes are three or more ordered numbers."""
    values = rating_values(result)
    return None if values is None or len(values) < 3 else rater_figures(result.data.in_numpy())


def rating_values(result: Fit) -> np.ndarray | None:
    """The classes as numbers, if they are ordered ones."""
    ordered = result.options.get("ordered") or result.data.scale
    return as_numbers(result.data.classes) if ordered else None


def expected_ratings(values: np.ndarray, probabilities: np.ndarray) -> Columns:
    """The mean and standard deviation of each task's true rating."""
    mean = probabilities @ values
    variance = np.maximum(probabilities @ values**2 - mean**2, 0)
    return {"expected_rating": mean, "rating_spread": np.sqrt(variance)}


def _of_crowd(crowd: Crowd, data: Annotations, unit: str) -> Columns:
    """Sizes can coincide, so a figure is the workers' if it doubles in length when they do."""
    size = len(getattr(data, f"{unit}s"))
    figures = {name: x for name, x in _reported(crowd).items() if np.shape(x) == (size,)}
    if not figures or (axes := find_axes(crowd, data, unit)) is None:
        return {}
    doubled = _reported(along_axes(lambda x: x.repeat(2, axis=0), crowd, axes))
    return {name: np.asarray(x) for name, x in figures.items() if len(doubled[name]) > size}


def _reported(crowd: Crowd) -> dict[str, Any]:
    """The attributes that each part names in `reported`, or else its parameters."""
    figures: dict[str, Any] = {}
    for part in (crowd.answers, crowd.truth):
        fields = getattr(part, "_fields", None) or getattr(part, "__dict__", ())
        free = [x for x in fields if x not in getattr(part, "fixed", ())]
        figures |= {name: getattr(part, name) for name in getattr(part, "reported", free)}
    return {name: x for name, x in figures.items() if is_float(x)}
