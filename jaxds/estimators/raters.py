"""EM for the model of `model.rating`: each rater's bias b, slope a and noise v.

With m_n and V_n the posterior mean and variance of task n's true rating, and sums over a rater's
ratings, the M-step is a ridge regression of those ratings on the truth:

    b = Σ (x − a m) / (N + k),  a = (Σ (x − b) m + k τ) / (Σ (m² + V) + k τ),  v ∝ Σ E ε²

k pseudo-ratings draw each rater toward no bias, a slope of 1 and the crowd's noise.
"""

from typing import NamedTuple

import numpy as np

from jaxds._numerics.backend import Array, xp
from jaxds._numerics.trees import Flat
from jaxds.checks.habits import given_answers
from jaxds.estimators.estimate import Estimate
from jaxds.estimators.source import InMemory
from jaxds.model.likelihood import tally
from jaxds.model.rating import coordinates, true_ratings
from jaxds.model.rules import Rule
from jaxds.model.votes import counted_params
from jaxds.model.weights import weigh
from jaxds.notes.evidence import rating_model
from jaxds.solve.loop import Stopping
from jaxds.solve.solution import Solution
from jaxds.solve.updates import settle

SMOOTHING, TASK_SMOOTHING = 16.0, 8.0  # pseudo-ratings of each rater, and of each task
_UNUSED = "prior", "start", "history", "smoothing", "features", "task_prior"
MEAN_WEIGHT = 1 / 3  # of the plain mean beside the model, whose noise is seldom Gaussian


class Raters(NamedTuple):
    """The parameters, in the order of the arguments of `true_ratings`."""

    bias: Array
    slope: Array
    noise: Array
    spread: Array


def raters_step(raters: Raters, labels: InMemory, centred: Array, k: float) -> Raters:
    """One E-step and one M-step."""
    data, weights, task_weights = labels.data, labels.weights, labels.task_weights
    mean, variance = true_ratings(data, weights, centred, *raters)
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
    return Raters(bias, slope, (squares + k * usual) / (ratings + k), spread)


def fit_raters(
    labels: InMemory, values: np.ndarray, tol: float, max_steps: int, smoothing: float = SMOOTHING
) -> tuple[Solution, Array]:
    """The raters, and x of each class, which has one of these `values`."""
    data = labels.data
    given = given_answers(data).sum(axis=0)
    centred = xp.asarray(values - np.average(values, weights=given))
    scale = np.average(np.square(centred), weights=given) / 2 + 1e-9 * np.ptp(values) ** 2

    def step(raters: Raters) -> Raters:
        return raters_step(raters, labels, centred, smoothing)

    def change(new: Raters, old: Raters) -> Array:
        bias, slope = (new.bias - old.bias) / scale**0.5, new.slope - old.slope
        return xp.abs(xp.stack([bias, slope, xp.log(new.noise / old.noise)])).max()

    ones = xp.ones(len(data.workers))
    start = Flat.of(Raters(0 * ones, ones, scale * ones, xp.asarray(scale)))
    solution = settle(step, start, Stopping(tol, max_steps, residual=change))
    return solution._replace(params=start.at(solution.params)), centred


def run_raters(
    labels: InMemory, gold: np.ndarray | None, correlation: float, tol: float, max_steps: int
) -> Estimate:
    """Known answers check this model and do not change it. Matrices are counted against it."""
    values = coordinates(np.array(labels.data.classes, float))
    solution, centred = fit_raters(labels, values, tol, max_steps)
    per_worker = solution.params._asdict()
    shared = {"centred": centred, "spread": per_worker.pop("spread"), "mean_weight": MEAN_WEIGHT}
    shared |= {"pseudo_ratings": TASK_SMOOTHING, "correlation": correlation}
    rule = Rule("rated", per_worker, shared)
    beliefs = rule.apply(None, labels.data, labels.weights)
    params = counted_params(labels.data, beliefs, labels.weights, labels.task_weights)
    found = Estimate(params, None, solution.converged, solution.steps, (rating_model(),), rule=rule)
    return found._replace(held_out=None if gold is None else beliefs[gold >= 0], unused=_UNUSED)
