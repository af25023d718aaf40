"""EM for `parts.Grades`, in which the workers' pseudo-labels follow the crowd as the fit goes."""

from jaxds._numerics.backend import Array, ArrayLike, jit, xp
from jaxds.data import Annotations
from jaxds.estimators.estimate import Estimate, from_solution
from jaxds.estimators.kernels.expectation import expectation
from jaxds.estimators.kernels.tiles import Tiles, is_large, tile
from jaxds.model.crowd import Crowd, flatten
from jaxds.model.params import Params
from jaxds.model.votes import tally_votes
from jaxds.model.weights import Weights
from jaxds.parts import Grades, KnownShares, Shares
from jaxds.parts.grades import crowd_table
from jaxds.solve.loop import MAX_STEPS, Stopping
from jaxds.solve.solution import Solution
from jaxds.solve.updates import largest_change, settle

SMOOTHING = 4.0


def run_ordinal(
    data: Annotations,
    weights: Weights = None,
    task_weights: Weights = None,
    *,
    prior: Array | None = None,
    smoothing: float = SMOOTHING,
    tol: float = 1e-6,
    max_steps: int = MAX_STEPS,
) -> Estimate:
    return from_solution(
        _fit(data, tile(data), weights, task_weights, prior, smoothing, tol, max_steps)
    )


@jit(when=is_large)
def _fit(
    data: Annotations,
    tiles: Tiles,
    weights: Weights,
    task_weights: Weights,
    prior: Array | None,
    smoothing: ArrayLike,
    tol: ArrayLike,
    max_steps: ArrayLike,
) -> Solution:
    votes = tally_votes(data, weights, task_weights, sharpness=1)
    expect = expectation(data, tiles, weights, task_weights, votes.prior.dtype)

    def update(crowd: Crowd) -> Crowd:
        answers, tasks = expect(crowd.answers.log_confusion(), crowd.truth.shares)[1]
        grades = crowd.answers._replace(pseudo=smoothing * crowd_table(answers))
        return Crowd(grades.update(answers, data), crowd.truth.update(tasks, data))

    def change(new: Crowd, old: Crowd) -> Array:
        return largest_change(new.answers.confusion(), old.answers.confusion())

    shares = Shares(votes.prior, xp.ones(())).update(votes.prior, data)
    truth = shares if prior is None else KnownShares(xp.asarray(prior))
    start = flatten(Crowd(Grades.from_counts(votes.confusion, data, smoothing), truth))
    solution = settle(update, start, Stopping(tol, max_steps, residual=change))
    found = start.at(solution.params)
    return solution._replace(params=Params(found.answers.confusion(), found.truth.shares))
