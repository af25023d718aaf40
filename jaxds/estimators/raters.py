"""EM for the model of `model.rating`: each rater's bias b, slope a and noise v.

With m_n and V_n the posterior mean and variance of task n's true rating, and sums over a rater's
ratings, the M-step is a ridge regression of those ratings on the truth:

    b = Σ (x − a m) / (N + k),  a = (Σ (x − b) m + k τ) / (Σ (m² + V) + k τ),  v ∝ Σ E ε²

k pseudo-ratings draw each rater toward no bias, a slope of 1 and the crowd's noise.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from jaxds._numerics.backend import Array, xp
from jaxds._numerics.trees import Flat
from jaxds.checks.habits import given_answers
from jaxds.data import Annotations
from jaxds.estimators.estimate import Estimate
from jaxds.estimators.source import InMemory
from jaxds.model.likelihood import tally
from jaxds.model.rating import true_ratings
from jaxds.model.rules import Rule
from jaxds.model.votes import counted_params
from jaxds.model.weights import Weights, weigh
from jaxds.notes.evidence import rating_model
from jaxds.solve.loop import Stopping
from jaxds.solve.updates import settle

SMOOTHING = 16.0
_UNUSED = "prior", "start", "history", "smoothing", "features", "task_prior"
MEAN_WEIGHT = 1 / 3  # of the plain mean beside the model, whose noise is seldom Gaussian


class Raters(NamedTuple):
    """The parameters, in the order of the arguments of `true_ratings`."""

    bias: Array
    slope: Array
    noise: Array
    spread: Array


def raters_step(
    raters: Raters, data: Annotations, centred: Array, weights: Weights, task_weights: Weights
) -> Raters:
    """One E-step and one M-step."""
    mean, variance = true_ratings(data, weights, centred, *raters)
    moments = weigh(
        xp.stack([xp.ones_like(mean), mean, mean**2 + variance], 1), task_weights, "task"
    )
    count, first, second = xp.moveaxis(tally(data, moments, weights), 2, 0)  # (workers, answer)
    spread, ratings = moments[:, 2].sum() / moments[:, 0].sum(), count.sum(axis=1)
    bias = (count @ centred - raters.slope * first.sum(axis=1)) / (ratings + SMOOTHING)
    x = centred - bias[:, None]
    slope = (xp.sum(x * first, 1) + SMOOTHING * spread) / (second.sum(1) + SMOOTHING * spread)
    slope = slope * ratings.sum() / (slope @ ratings)  # the truth has the average rater's scale
    squares = xp.sum(
        count * x**2 - 2 * slope[:, None] * x * first + slope[:, None] ** 2 * second, 1
    )
    # Rounding to the classes is noise too, which keeps v positive where all raters agree.
    usual = squares.sum() / ratings.sum() + xp.diff(centred).min() ** 2 / 12
    return Raters(bias, slope, (squares + SMOOTHING * usual) / (ratings + SMOOTHING), spread)


def run_raters(labels: InMemory, gold: np.ndarray | None, tol: float, max_steps: int) -> Estimate:
    """Known answers check this model and do not change it. Matrices are counted against it."""
    data, weights, task_weights = labels.data, labels.weights, labels.task_weights
    values = np.array(data.classes, float)
    given = given_answers(data).sum(axis=0)
    centred = xp.asarray(values - np.average(values, weights=given))
    scale = np.average(np.square(centred), weights=given) / 2 + 1e-9 * np.ptp(values) ** 2
    step = partial(
        raters_step, data=data, centred=centred, weights=weights, task_weights=task_weights
    )

    def change(new: Raters, old: Raters) -> Array:
        bias, slope = (new.bias - old.bias) / scale**0.5, new.slope - old.slope
        return xp.abs(xp.stack([bias, slope, xp.log(new.noise / old.noise)])).max()

    ones = xp.ones(len(data.workers))
    start = Flat.of(Raters(0 * ones, ones, scale * ones, xp.asarray(scale)))
    solution = settle(step, start, Stopping(tol, max_steps, residual=change))
    raters = start.at(solution.params)
    per_worker = dict(zip(Raters._fields[:3], raters, strict=False))
    rule = Rule(
        "rated",
        per_worker,
        {"centred": centred, "spread": raters.spread, "mean_weight": MEAN_WEIGHT},
    )
    beliefs = rule.apply(None, data, weights)
    params, told = counted_params(data, beliefs, weights, task_weights), (rating_model(),)
    found = Estimate(params, None, solution.converged, solution.steps, told, rule=rule)
    return found._replace(held_out=None if gold is None else beliefs[gold >= 0], unused=_UNUSED)
