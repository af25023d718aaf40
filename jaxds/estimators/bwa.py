"""BWA (Li, Rubinstein and Cohn, WWW 2019): a weighted mean of each class against the rest.

For one class, y_nm says whether worker m gave it to task n. The task's mean z_n and the worker's
precision v_m are updated in turn, with sums over the labels that exist:

    v_m = (a + N_m) / (b + Σ_n (z_n − y_nm)²)
    z_n = (mean(z) + Σ_m v_m y_nm) / (1 + Σ_m v_m)

N_m is the worker's number of labels, and b / a the class's error rate as the vote suggests it.
"""

from jaxds._numerics.arrays import divide
from jaxds._numerics.backend import Array, ArrayLike, jit, xp
from jaxds._numerics.trees import Flat
from jaxds.data import Annotations
from jaxds.estimators.calibration import Calibration, Estimate
from jaxds.kernels.expectation import is_large
from jaxds.model.likelihood import tally
from jaxds.model.params import float_type
from jaxds.model.votes import count_votes, counted_params, vote, weighted_means
from jaxds.parts.matrices import as_crowd
from jaxds.solve.fixed_point import iterate_update, largest_change
from jaxds.solve.loop import MAX_STEPS, Solution, Stopping

PRIOR_LABELS = 15.0  # the authors' a: every worker is taken to have given so many usual answers
_FLOOR = 1e-6  # for a class that nobody names, and a crowd that never errs


def run_bwa(data: Annotations, *, tol: float = 1e-6, max_steps: int = MAX_STEPS) -> Estimate:
    (means, precision), converged, steps = _fit(data, tol, max_steps)[:3]
    weighted = Calibration(
        vote_weight=1.0, precision=precision, pseudo_votes=means.mean(0) + _FLOOR
    )
    params = counted_params(data, divide(means, means.sum(axis=1, keepdims=True)))
    return Estimate(as_crowd(params), weighted, converged, steps)


@jit(when=is_large)
def _fit(data: Annotations, tol: ArrayLike, max_steps: ArrayLike) -> Solution:
    """Update the tasks' means and the workers' precisions in turn. Each has a column a class."""
    classes, shares = len(data.classes), vote(data)
    counts = count_votes(data, None, float_type())
    # The vote flatters the workers, so the authors scale its error rate up by 4 (1 - 1/K).
    error = xp.sum(counts * (1 - shares), axis=0) / counts.sum() * 4 * (1 - 1 / classes)
    given = tally(data, xp.ones_like(shares[:, :1]))[..., 0]

    def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
        means = state[0]
        hits = tally(data, means).diagonal(axis1=1, axis2=2)
        residuals = tally(data, means**2).sum(axis=1) - 2 * hits + given
        load = given.sum(axis=1, keepdims=True)
        precision = (PRIOR_LABELS + load) / (PRIOR_LABELS * (error + _FLOOR) + residuals)
        return weighted_means(data, None, precision, means.mean(axis=0)), precision

    start = Flat.of((shares, given))
    stopping = Stopping(tol, max_steps, residual=lambda new, old: largest_change(new[0], old[0]))
    solution = iterate_update(step, start, stopping)
    return solution._replace(params=start.at(solution.params))
