"""What a report says of ratings, where hitting a class exactly means little."""

from collections.abc import Iterator

import numpy as np

from jaxds.analysis.raters import RaterFigures
from jaxds.data import Annotations
from jaxds.errors import points
from jaxds.fitting.result import Fit
from jaxds.io.read.ratings import as_numbers
from jaxds.report.tables import expected_ratings

SPREADS = 2  # a task's interval reaches so many to either side
# What a rater's whole interval must pass: the bias, in standard deviations of all ratings; the
# noise, as a multiple of the median rater's; and the slope.
_BIAS, _NOISE, _SLOPE = 0.5, 1.5, 0.5


def reaches(result: Fit) -> np.ndarray:
    """Half the width of each task's interval, on a scale."""
    values = np.array(result.data.classes, float)
    return SPREADS * expected_ratings(values, result.probabilities)["rating_spread"]


def are_wide(result: Fit) -> np.ndarray:
    """Which tasks have an interval that is wider than half of the scale."""
    return 2 * reaches(result) > np.ptp(np.array(result.data.classes, float)) / 2


def are_noisy(data: Annotations, raters: RaterFigures) -> np.ndarray:
    """Whose noise is clearly above the typical rater's."""
    return raters.noise.low > _NOISE * np.median(raters.noise.estimate[data.worker])


def advice(data: Annotations, raters: RaterFigures) -> Iterator[tuple[int, str, str]]:
    """Workers, what to do about each, and why."""
    bias, slope, noise = raters
    deviation = np.take(as_numbers(data.classes), data.answer).std()  # type: ignore[arg-type]
    typical = float(np.median(noise.estimate[data.worker]))
    for at in np.flatnonzero(are_noisy(data, raters)).tolist():
        usual = f"a typical rater strays by {points(typical)}"
        yield at, "retrain", f"Strays by about {points(noise.estimate[at])}, where {usual}."
    for at in np.flatnonzero(np.maximum(bias.low, -bias.high) > _BIAS * deviation).tolist():
        side = "above" if bias.estimate[at] > 0 else "below"
        yield at, "check", f"Rates {points(abs(bias.estimate[at]))} {side} the average rater."
    for at in np.flatnonzero((slope.high < _SLOPE) & (slope.low > 0)).tolist():
        share = f"{slope.estimate[at]:.0%} as many points"
        yield at, "check", f"Tells tasks apart by only {share} as the average rater."
