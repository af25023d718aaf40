"""The named methods that join a start to a fit.

Each takes weights and can be traced in them, which influence and intervals rely on.
"""

from typing import Any

import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxds.arrays import is_traced
from jaxds.data import Annotations
from jaxds.estimators.em import fit_em
from jaxds.estimators.kl import fit_kl
from jaxds.estimators.spa import PAPER_PARTNERS, SMOOTHING, paper_spa, spa
from jaxds.methods import Estimate
from jaxds.model import Params
from jaxds.moments import cooccurrence
from jaxds.solve import MAX_STEPS, Solution
from jaxds.votes import from_vote, vote

Weights = ArrayLike | None
TOL = 1e-9  # the core goes further by default, for the sake of finite differences


def run_vote(data: Annotations, weights: Weights = None, task_weights: Weights = None) -> Estimate:
    return Estimate(from_vote(data, weights, task_weights), vote(data, weights))


def run_spa(
    data: Annotations,
    weights: Weights = None,
    task_weights: Weights = None,
    *,
    paper: bool = False,
    smoothing: float | None = None,
) -> Estimate:
    moments = cooccurrence(data, weights, task_weights)
    if not paper:
        return Estimate(spa(moments, smoothing=SMOOTHING if smoothing is None else smoothing))
    params, usable = paper_spa(moments)
    confusion = jnp.where(usable[:, None, None], params.confusion, 1 / len(data.classes))
    estimate = Estimate(params._replace(confusion=confusion))
    if is_traced(usable) or usable.all():
        return estimate
    warning = (
        f"the paper's rule ignores {int((~usable).sum()):,} of {len(usable):,} workers, who have "
        f"fewer than {PAPER_PARTNERS} partners with a table of full rank"
    )
    return estimate._replace(warnings=(warning,))


def run_spa_kl(
    data: Annotations,
    weights: Weights = None,
    task_weights: Weights = None,
    *,
    paper: bool = False,
    start: Params | None = None,
    solver: Any = None,
    weighting: str | None = None,
    smoothing: float | None = None,
    tol: float = TOL,
    max_steps: int = MAX_STEPS,
) -> Estimate:
    moments = cooccurrence(data, weights, task_weights)
    solution = fit_kl(
        moments,
        start or spa(moments, paper=paper),
        solver=solver,
        weighting=weighting,
        smoothing=smoothing,
        tol=tol,
        max_steps=max_steps,
        paper=paper,
    )
    return from_solution(solution)


def run_spa_em(
    data: Annotations,
    weights: Weights = None,
    task_weights: Weights = None,
    *,
    paper: bool = False,
    start: Params | None = None,
    smoothing: float | None = None,
    tol: float = TOL,
    max_steps: int = MAX_STEPS,
) -> Estimate:
    start = start or spa(cooccurrence(data, weights, task_weights), paper=paper)
    settings: dict[str, Any] = {"smoothing": smoothing, "tol": tol, "max_steps": max_steps}
    return run_em(data, weights, task_weights, paper=paper, start=start, **settings)


def run_em(
    data: Annotations,
    weights: Weights = None,
    task_weights: Weights = None,
    *,
    paper: bool = False,
    start: Params | None = None,
    smoothing: float | None = None,
    tol: float = TOL,
    max_steps: int = MAX_STEPS,
) -> Estimate:
    plain = paper or smoothing == 0
    start = start or from_vote(data, weights, task_weights, smoothing=0.0 if plain else 1.0)
    settings: dict[str, Any] = {"smoothing": smoothing, "tol": tol, "max_steps": max_steps}
    return from_solution(fit_em(data, start, weights, task_weights, paper=paper, **settings))


def from_solution(solution: Solution) -> Estimate:
    """An iterative fit as a method's result."""
    return Estimate(solution.params, None, solution.converged, solution.steps)
