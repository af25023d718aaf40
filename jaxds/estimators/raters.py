"""EM for the model of `parts.raters`: each rater's bias b, slope a and noise v.

With m_n and V_n the posterior mean and variance of task n's true rating, and sums over a rater's
ratings, the M-step is a ridge regression of those ratings on the truth:

    b = Σ (x − a m) / (N + k),  a = (Σ (x − b) m + k τ) / (Σ (m² + V) + k τ),  v ∝ Σ E ε²

k pseudo-ratings draw each rater toward no bias, a slope of 1 and the crowd's noise.
"""

import numpy as np

from jaxds._numerics.backend import Array, xp
from jaxds._numerics.trees import Flat
from jaxds.checks.habits import given_answers
from jaxds.estimators.calibration import Calibration, Estimate, probabilities
from jaxds.estimators.source import Source
from jaxds.model.crowd import Crowd
from jaxds.model.likelihood import tally
from jaxds.model.params import weigh
from jaxds.model.votes import vote_prior
from jaxds.parts import KnownShares
from jaxds.parts.raters import Raters
from jaxds.solve.fixed_point import iterate_update
from jaxds.solve.loop import Solution, Stopping

SMOOTHING, TASK_SMOOTHING = 16.0, 8.0  # pseudo-ratings of each rater, and of each task
_UNUSED = "prior", "start", "history", "smoothing", "features", "task_prior"
MEAN_WEIGHT = 1 / 3  # of the plain mean beside the model, whose noise is seldom Gaussian


def raters_step(raters: Raters, labels: Source, k: float) -> Raters:
    """One E-step and one M-step."""
    data, weights, task_weights = labels.data, labels.weights, labels.task_weights
    (mean, variance), centred = raters.true_ratings(data, weights), raters.centred
    moments = weigh(
        xp.stack([xp.ones_like(mean), mean, mean**2 + variance], 1), task_weights, "task"
    )
    count, first, second = xp.moveaxis(tally(data, moments, weights), 2, 0)  # (workers, answer)
    spread, ratings = moments[:, 2].sum() / moments[:, 0].sum(), count.sum(axis=1)
    bias = (count @ centred - raters.slope * first.sum(axis=1)) / (ratings + k)
    x = centred - bias[:, None]
    slope = (xp.sum(x * first, 1) + k * spread) / (second.sum(1) + k * spread)
    slope = slope * ratings.sum() / (slope @ ratings)  # the truth has the average rater's scale
    squares = xp.sum(
        count * x**2 - 2 * slope[:, None] * x * first + slope[:, None] ** 2 * second, 1
    )
    # Rounding to the classes is noise too, which keeps v positive where all raters agree.
    usual = squares.sum() / ratings.sum() + xp.abs(xp.diff(centred)).min() ** 2 / 12
    return Raters(bias, slope, (squares + k * usual) / (ratings + k), spread, centred)


def fit_raters(
    labels: Source, values: np.ndarray, tol: float, max_steps: int, smoothing: float = SMOOTHING
) -> Solution:
    """The solution holds the `Raters`, for classes that have these `values`."""
    data = labels.data
    given = given_answers(data).sum(axis=0)
    centred = xp.asarray(values - np.average(values, weights=given))
    scale = np.average(np.square(centred), weights=given) / 2 + 1e-9 * np.ptp(values) ** 2

    def change(new: Raters, old: Raters) -> Array:
        bias, slope = (new.bias - old.bias) / scale**0.5, new.slope - old.slope
        return xp.abs(xp.stack([bias, slope, xp.log(new.noise / old.noise)])).max()

    ones = xp.ones(len(data.workers))
    start = Flat.of(Raters(0 * ones, ones, scale * ones, xp.asarray(scale), centred))
    stopping = Stopping(tol, max_steps, residual=change)
    solution = iterate_update(
        lambda raters: raters_step(raters, labels, smoothing), start, stopping
    )
    return solution._replace(params=start.at(solution.params))


def run_raters(
    labels: Source, gold: np.ndarray | None, correlation: float, tol: float, max_steps: int
) -> Estimate:
    """Known answers check this model and do not change it."""
    data, classes = labels.data, len(labels.data.classes)
    solution = fit_raters(labels, _coordinates(np.array(data.classes, float)), tol, max_steps)
    raters = solution.params._replace(
        mean_weight=MEAN_WEIGHT, pseudo_ratings=TASK_SMOOTHING, correlation=correlation
    )
    # The raters' model has a prior of its own, so the classes' shares only describe the tasks.
    calibration = Calibration(shares=np.full(classes, 1 / classes))
    beliefs = probabilities(Crowd(raters), calibration, data, labels.weights)
    crowd = Crowd(raters, KnownShares(vote_prior(beliefs.sum(axis=0))))
    held_out = None if gold is None else beliefs[gold >= 0]
    note = (
        "auto takes the answers for ratings on a scale, and fits each rater's bias, slope and "
        "noise. Read the column expected_rating. A bias that all raters share would not show"
    )
    ending = solution.converged, solution.steps, (note,)
    return Estimate(crowd, calibration, *ending, held_out=held_out, unused=_UNUSED)


def _coordinates(points: np.ndarray) -> np.ndarray:
    """Where the points of a scale lie for the Gaussian model: at their values, unless it is uneven.

    On a scale whose steps grow, the noise grows with them, so the points count as evenly spaced.
    """
    steps = np.diff(points)
    return np.arange(len(points), dtype=float) if steps.max() > 8 * np.median(steps) else points
