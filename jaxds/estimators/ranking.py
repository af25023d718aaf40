"""The most probable parameters of `model/comparisons.py`, under Gaussian priors.

    s, β, h ~ N(0, 2²)      logit g ~ N(1, 1.5²)      logit q ~ N(0, 1.5²)

The prior keeps the score of an item that never lost finite, and centres each group of items.

The data hardly distinguishes large scores and careless workers from small scores and careful ones,
so the size of s follows the prior on g. It does determine how often items win. So scores are
reported as c s, with the factor c at which this plain Bradley-Terry model fits best:

    P(the left item wins) = σ(c (s_left − s_right + x β) + b_w + h)

Here b_w + h is worker w's log-odds of picking the left of two equal items, and h is fitted again
with c. Without them, c would take a preference for one side as merit of the items shown there.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logit

from jaxds.model.comparisons import Comparisons, Preferences, curvature, log_likelihood, sum_blocks
from jaxds.solve.descent import scipy_lbfgs
from jaxds.solve.loop import MAX_STEPS, Solution, Stopping

PRECISION = 1 / 2**2  # of the prior on s, β and h
_FIXED = 1e8  # the precision that holds h and logit q at 0, where the sides mean nothing
_RELIABILITY_MEAN, _WORKER_PRECISION = 1.0, 1 / 1.5**2
# A fit ends when no parameter would move by more than this share of its standard error.
_TOL, _ROUGH_TOL = 5e-4, 0.5
_MANY, _SAMPLE = 2**20, slice(None, None, 17)  # more rows start at a sample's fit, and end roughly


class Fitted(NamedTuple):
    params: Preferences
    plain: Preferences  # with the scores, effects and side of the plain model
    offsets: np.ndarray  # (workers,) b
    precision: np.ndarray  # of the prior on the scores, effects and side
    converged: bool
    steps: int


def fit_preferences(rows: Comparisons, items: int, workers: int, sided: bool) -> Fitted:
    """Covariates should be of about unit size. Unless the rows are `sided`, no side is favoured."""
    sizes = items, rows.covariates.shape[1], 1, workers, workers
    mean, precision = prior(sizes, sided)
    like = Preferences(*map(np.zeros, sizes))
    tol = _ROUGH_TOL if len(rows.won) > _MANY else _TOL

    def solve(rows: Comparisons) -> Solution:
        def loss(vector: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = log_likelihood(like.at(vector), rows)
            penalty = precision * (vector - mean)
            return penalty @ (vector - mean) / 2 - value, (penalty - gradient) * (
                precision < _FIXED
            )

        start = solve(rows.take(_SAMPLE)).params if len(rows.won) > _MANY else mean
        # Among equal scores nothing depends on g, so the curvature in q stands in for that in g.
        fisher = curvature(like.at(start), rows)
        fisher = fisher._replace(reliability=np.maximum(fisher.reliability, fisher.habit))
        scale = np.sqrt(np.concatenate(fisher) + precision)
        return scipy_lbfgs(loss, start, Stopping(tol / scale.min(), MAX_STEPS), scale)

    solution = solve(rows)
    params = like.at(solution.params)
    offsets = logit(params.left_share()) - params.side
    of_plain = np.concatenate(like.at(precision)[:3])
    plain = _rescale(params, offsets, rows, of_plain[-1])
    return Fitted(params, plain, offsets, of_plain, bool(solution.converged), int(solution.steps))


def prior(sizes: tuple[int, ...], sided: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """The means and precisions of the parameters, whose fields have these sizes."""
    side, habit = (PRECISION, _WORKER_PRECISION) if sided else (_FIXED, _FIXED)
    mean = np.repeat([0, 0, 0, _RELIABILITY_MEAN, 0], sizes)
    return mean, np.repeat([PRECISION, PRECISION, side, _WORKER_PRECISION, habit], sizes)


def _rescale(
    params: Preferences, offsets: np.ndarray, rows: Comparisons, side_precision: float
) -> Preferences:
    """Fit c and h by logistic regression. The prior holds for c s and c β too."""
    norm = np.linalg.norm(np.concatenate(params[:2])) or 1.0
    unit = params._replace(scores=params.scores / norm, effects=params.effects / norm, side=0)
    precision = np.array([PRECISION, side_precision])

    def loss(vector: np.ndarray) -> tuple[float, np.ndarray]:
        def of_block(rows: Comparisons) -> np.ndarray:
            lead = unit.lead(rows)
            odds = (vector[0] * lead + (vector[1] + offsets).take(rows.worker)).clip(-500)
            inverse = 1 + np.exp(-odds)
            residual = 1 / inverse - rows.won
            value = np.log(inverse).sum() + (1 - rows.won) @ odds
            return np.array([value, residual @ lead, residual.sum()])

        total = sum_blocks(of_block, rows)
        return total[0] + precision @ vector**2 / 2, total[1:] + precision * vector

    squares = sum_blocks(lambda block: np.sum(unit.lead(block) ** 2), rows)
    scale = np.sqrt(np.array([squares, len(rows.won)]) / 4 + precision)
    start, stopping = np.r_[norm, params.side], Stopping(_TOL / scale.min(), MAX_STEPS)
    size, side = scipy_lbfgs(loss, start, stopping, scale, (np.r_[0, -np.inf], np.inf)).params
    return unit._replace(scores=size * unit.scores, effects=size * unit.effects, side=np.r_[side])
