"""Ratings with many values or with decimals, which are numbers on a scale and not classes."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import compress
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from jaxds.data import Annotations, Names, take_labels
from jaxds.errors import count, show
from jaxds.io.read.names import number
from jaxds.io.read.table import StrayAnswers

MOST_GRADES = 12  # with more values than this, whole numbers are a scale too
_POINTS = 26  # at most, to which a scale is rounded
_RARE = 0.02  # the largest share of the ratings, at each end, that can be outliers
_BULK = 0.25  # of the range, which the central 80% of a million Gaussian values still cover


def _is_skewed(values: np.ndarray) -> bool:
    """Whether most of these distinct values crowd into a small part of their range."""
    low, high = np.quantile(values, [0.1, 0.9], method="nearest")
    return bool(high - low < _BULK * np.ptp(values))


def as_numbers(classes: Iterable[Any]) -> np.ndarray | None:
    """The classes as numbers, if they all are."""
    values = [number(name) for name in classes]
    return None if None in values else np.array(values, float)


def is_scale(classes: Sequence[Any]) -> bool:
    """Whether these are three or more numbers, of which there are many or some have decimals."""
    values = as_numbers(classes)
    return values is not None and len(values) > 2 and (len(values) > MOST_GRADES or any(values % 1))


def as_ratings(data: Annotations, declared: Any, times: np.ndarray | None = None) -> Annotations:
    """Skip outliers, unless the classes were `declared`, and round a scale to its points."""
    return on_scale(without_outliers(data, times=times) if declared is None else data)


def on_scale(data: Annotations, points: Names | None = None) -> Annotations:
    """Round a scale's ratings to these points, or to a few of their own, which become the classes.

    Answers that are not all numbers stay as they are.
    """
    values = as_numbers(data.classes)
    if values is None or (points is None and (data.scale or not is_scale(data.classes))):
        return data
    points = _choose_points(np.unique(values)) if points is None else points
    # On a scale, a value that one rater gave once is no stray answer.
    warnings = tuple(x for x in data.warnings if not isinstance(x, StrayAnswers))
    data = replace(data, answer=nearest(values, points)[data.answer], classes=tuple(points))
    rounded = f"{len(points)} points from {points[0]} to {points[-1]}"
    note = f"the {len(values):,} different ratings are rounded to {rounded}"
    notes = (*data.notes, note) if len(values) > len(points) else data.notes
    return replace(data, scale=True, notes=notes, warnings=warnings)


def without_outliers(
    data: Annotations, points: Names | None = None, times: np.ndarray | None = None
) -> Annotations:
    """Skip the ratings that lie further outside their scale than the scale is wide.

    Args:
        data: Labels whose classes are numbers. Any others are returned as they are.
        points: The scale. By default it is found from the ratings.
        times: How many ratings each label stands for, if not one.
    """
    if data.scale or (values := as_numbers(data.classes)) is None:
        return data
    uses = np.bincount(data.answer, times, len(values))
    scale = _usual_values(values, uses) if points is None else np.array(points, float)
    distance = np.maximum(scale.min() - values, values - scale.max())
    far = distance > np.ptp(scale)
    kept, row = ~far[data.answer], int(np.argmax(far[data.answer]))
    if kept.all():
        return data
    where = f"from worker {show(data.workers[data.worker[row]])}"
    where += "" if times is not None else f" for task {show(data.tasks[data.task[row]])}"
    warning = (
        f"skipped {count(round(uses[far].sum()), 'rating')} far outside the scale of "
        f"{scale.min():g} to {scale.max():g}, such as {values[data.answer[row]]:g} {where}. "
        "Correct any mistyped value, or list all real ones with --classes"
    )
    answer = (np.cumsum(~far, dtype=np.int32) - 1)[data.answer[kept]]
    classes, warnings = tuple(compress(data.classes, ~far)), (*data.warnings, warning)
    return replace(take_labels(data, kept), answer=answer, classes=classes, warnings=warnings)


def _usual_values(values: np.ndarray, uses: np.ndarray) -> np.ndarray:
    """The central ratings, and those that can be reached from them without a wide gap."""
    order = np.argsort(values)
    values, below = values[order], np.cumsum(uses[order])
    rare = max(_RARE * below[-1], 1)
    low = np.searchsorted(below, rare, side="right").clip(max=len(values) - 1)
    high = max(np.searchsorted(below, below[-1] - rare), low)
    while True:
        width = values[high] - values[low]
        near = np.flatnonzero((values >= values[low] - width) & (values <= values[high] + width))
        if len(near) == high - low + 1:
            break
        low, high = near[0], near[-1]
    usual = values[low : high + 1]
    # Wide gaps are normal in a long tail, and one or two values make no scale.
    return values if len(usual) < 3 or _is_skewed(usual) else usual


def nearest(values: np.ndarray, points: Names) -> np.ndarray:
    """The position of the point nearest to each value. Halves go to an even one, to add no bias."""
    grid = np.array([number(point) for point in points], float)
    return np.interp(values, grid, np.arange(len(grid))).round().astype(np.int32)


def _choose_points(values: np.ndarray) -> list[Any]:
    """The points for these sorted, distinct ratings."""
    if len(values) > _POINTS and not _is_skewed(values):
        return _round_points(values[0], values[-1])
    if len(values) > _POINTS:
        # Quantiles at evenly spaced normal scores follow both the bulk and the tails. The most
        # extreme value at each end gets no point, as it may be a typing error.
        reach = ndtri(1 - 1.5 / len(values))
        shares = ndtr(np.linspace(-reach, reach, _POINTS))
        values = np.unique(np.quantile(values, shares, method="nearest"))
    return (values if any(values % 1) else values.astype(int)).tolist()


def _round_points(low: float, high: float) -> list[Any]:
    """Multiples of 1, 2 or 5 times a power of ten, which cover the range."""
    power = math.floor(math.log10((high - low) / _POINTS))
    steps = (Decimal(digit).scaleb(power) for digit in (1, 2, 5, 10, 20))
    spans = ((x, range(math.floor(low / float(x)), math.ceil(high / float(x)) + 1)) for x in steps)
    step, span = next((step, span) for step, span in spans if len(span) <= _POINTS)
    return [(float if step % 1 else int)(at * step) for at in span]


def looks_like_ratings(values: int) -> str:
    return (
        f"the answers are {values:,} different numbers, each of which counts as a class of its "
        "own. If they are ratings, add --ordered (ordered=True in Python) to get each task's "
        "expected rating"
    )
