"""The most probable parameters of `model/comparisons.py`, under Gaussian priors.

    s, β ~ N(0, 2²)      logit g ~ N(1, 1.5²)      logit q ~ N(0, 1.5²)

The prior keeps the score of an item that never lost finite, and centres each group of items.

The rows hardly tell large scores and careless workers from small scores and careful ones, so the
size of s follows the prior on g. What they do tell is how often items win. So scores are reported
as c s, with the one factor c at which σ(c s_left − c s_right) predicts the outcomes best.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from jaxds._numerics.backend import on_numpy
from jaxds._numerics.trees import Flat
from jaxds.model.comparisons import Comparisons, Preferences, curvature, slope, sum_blocks
from jaxds.solve.descent import descend_in_numpy
from jaxds.solve.loop import MAX_STEPS, Stopping
from jaxds.solve.solution import Solution
from jaxds.solve.updates import largest_change, settle

PRECISION = 1 / 2**2  # of the prior on s and β
_KNOWS, _OF_WORKERS = 1.0, 1 / 1.5**2
_HELD = 1e8  # the precision of q, where the sides mean nothing
# A fit ends when no parameter would move by more than this share of its standard error.
_TOL, _ROUGH = 5e-4, 0.5
_MANY, _THINNED = 2**20, slice(None, None, 17)  # more rows start at a sample's fit, and end roughly


class Fitted(NamedTuple):
    params: Preferences
    factor: float  # c
    converged: bool
    steps: int


def fit_preferences(rows: Comparisons, items: int, workers: int, sided: bool) -> Fitted:
    """Covariates should be of about unit size. Unless the rows are `sided`, q is held at ½."""
    sizes = items, rows.covariates.shape[1], workers, workers
    mean = np.repeat([0, 0, _KNOWS, 0], sizes)
    of_habit = _OF_WORKERS if sided else _HELD
    precision = np.repeat([PRECISION, PRECISION, _OF_WORKERS, of_habit], sizes)
    like = Preferences(*map(np.zeros, sizes))
    tol = _ROUGH if len(rows.won) > _MANY else _TOL

    def descend(rows: Comparisons) -> Solution:
        def loss(vector: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = slope(like.at(vector), rows)
            pull = precision * (vector - mean)
            return pull @ (vector - mean) / 2 - value, pull - gradient

        start = descend(rows.take(_THINNED)).params if len(rows.won) > _MANY else mean
        # Among equal scores nothing depends on g, so the curvature in q stands in for its own.
        own = curvature(like.at(start), rows)
        own = own._replace(knows=np.maximum(own.knows, own.habit))
        scale = np.sqrt(np.concatenate(own) + precision)
        return descend_in_numpy(loss, start, Stopping(tol / scale.min(), MAX_STEPS), scale)

    found = descend(rows)
    params = like.at(found.params)
    return Fitted(params, _factor(params, rows), bool(found.converged), int(found.steps))


def _factor(params: Preferences, rows: Comparisons) -> float:
    """By Newton's method, which from 0 never overshoots. The prior holds for c s and c β too."""
    prior = PRECISION * np.sum(np.concatenate(params[:2]) ** 2) + np.finfo(float).tiny

    def update(factor: float) -> float:
        def of_block(rows: Comparisons) -> np.ndarray:
            chance = expit(factor * (lead := params.lead(rows)))
            return np.array([(rows.won - chance) @ lead, chance * (1 - chance) @ lead**2])

        gradient, curvature = sum_blocks(of_block, rows)
        return factor + (gradient - prior * factor) / (curvature + prior)

    stopping = Stopping(_TOL, MAX_STEPS, residual=largest_change)
    with on_numpy():
        return float(settle(update, Flat.of(0.0), stopping).params[0])
