"""Ratings with many values or with decimals, which are numbers on a scale and not classes."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np

from jaxds.data import Annotations, Names
from jaxds.io.read.advice import StrayAnswers
from jaxds.io.read.names import number
from jaxds.notes.evidence import rounded_ratings

MOST_GRADES = 12  # with more values than this, whole numbers are a scale too
_POINTS = 26  # at most, to which a scale is rounded


def as_numbers(classes: Iterable[Any]) -> np.ndarray | None:
    """The classes as numbers, if they all are."""
    values = [number(name) for name in classes]
    return None if None in values else np.array(values, float)


def is_scale(classes: Sequence[Any]) -> bool:
    """Whether these are three or more numbers, of which there are many or some have decimals."""
    values = as_numbers(classes)
    return values is not None and len(values) > 2 and (len(values) > MOST_GRADES or any(values % 1))


def on_scale(data: Annotations, points: Names | None = None) -> Annotations:
    """Round a scale's ratings to these points, or to a few round ones, which become the classes."""
    values = as_numbers(data.classes)
    if values is None or (points is None and not is_scale(data.classes)):
        return data
    if points is None:
        own = np.unique(values if any(values % 1) else values.astype(int)).tolist()
        points = own if len(own) <= _POINTS else _round_points(values.min(), values.max())
    answer = nearest(values, points)[data.answer]
    told = (rounded_ratings(len(values), points[0], points[-1], len(points)),) * (
        len(values) > len(points)
    )
    # On a scale, a value that one rater gave once is no stray answer.
    warnings = tuple(x for x in data.warnings if not isinstance(x, StrayAnswers))
    data = replace(data, notes=(*data.notes, *told), warnings=warnings)
    return replace(data, answer=answer, classes=tuple(points), scale=True)


def nearest(values: np.ndarray, points: Names) -> np.ndarray:
    """The position of the point nearest to each value. Halves go to an even one, to add no bias."""
    grid = np.array([number(point) for point in points], float)
    return np.interp(values, grid, np.arange(len(grid))).round().astype(np.int32)


def _round_points(low: float, high: float) -> list[Any]:
    """Multiples of 1, 2 or 5 times a power of ten, which cover the range."""
    power = math.floor(math.log10((high - low) / _POINTS))
    steps = (Decimal(digit).scaleb(power) for digit in (1, 2, 5, 10, 20))
    spans = ((x, range(math.floor(low / float(x)), math.ceil(high / float(x)) + 1)) for x in steps)
    step, span = next((step, span) for step, span in spans if len(span) <= _POINTS)
    return [(float if step % 1 else int)(at * step) for at in span]
