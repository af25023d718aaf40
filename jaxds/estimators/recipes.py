"""The named methods that join a start to a fit."""

from typing import Any

import numpy as np

from jaxds.data import Annotations
from jaxds.estimators.em import fit_em
from jaxds.estimators.kl import fit_kl
from jaxds.estimators.spa import PAPER_PARTNERS, SMOOTHING, paper_spa, spa
from jaxds.methods import Estimate
from jaxds.model import Params
from jaxds.moments import cooccurrence
from jaxds.solve import MAX_STEPS, Solution
from jaxds.votes import from_vote, vote


def run_vote(data: Annotations) -> Estimate:
    return Estimate(from_vote(data), vote(data))


def run_spa(data: Annotations, *, paper: bool = False, smoothing: float = SMOOTHING) -> Estimate:
    moments = cooccurrence(data)
    if not paper:
        return Estimate(spa(moments, smoothing=smoothing))
    params, usable = paper_spa(moments)
    ignored = ~np.asarray(usable)
    confusion = np.where(ignored[:, None, None], 1 / len(data.classes), params.confusion)
    warning = (
        f"the paper's rule ignores {ignored.sum():,} of {len(ignored):,} workers, who have fewer "
        f"than {PAPER_PARTNERS} partners with a table of full rank"
    )
    params = params._replace(confusion=confusion)
    return Estimate(params, warnings=(warning,) if ignored.any() else ())


def run_spa_kl(
    data: Annotations,
    *,
    paper: bool = False,
    start: Params | None = None,
    solver: Any = None,
    weighting: str | None = None,
    smoothing: float | None = None,
    tol: float | None = None,
    max_steps: int = MAX_STEPS,
) -> Estimate:
    moments = cooccurrence(data)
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
    *,
    paper: bool = False,
    start: Params | None = None,
    smoothing: float | None = None,
    tol: float | None = None,
    max_steps: int = MAX_STEPS,
) -> Estimate:
    start = start or spa(cooccurrence(data), paper=paper)
    return run_em(data, paper=paper, start=start, smoothing=smoothing, tol=tol, max_steps=max_steps)


def run_em(
    data: Annotations,
    *,
    paper: bool = False,
    start: Params | None = None,
    smoothing: float | None = None,
    tol: float | None = None,
    max_steps: int = MAX_STEPS,
) -> Estimate:
    start = start or from_vote(data, smoothing=0.0 if paper or smoothing == 0 else 1.0)
    return from_solution(
        fit_em(data, start, smoothing=smoothing, tol=tol, max_steps=max_steps, paper=paper)
    )


def from_solution(solution: Solution) -> Estimate:
    """An iterative fit as a method's result."""
    return Estimate(solution.params, None, solution.converged, solution.steps)
