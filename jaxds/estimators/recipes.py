"""The named methods that join a start to a fit.

Each takes weights and can be traced in them, which influence and intervals rely on.
"""

from functools import partial, wraps
from typing import Any

from jaxds._numerics.backend import ArrayLike, is_traced, xp
from jaxds.data import Annotations
from jaxds.estimators import em, kl
from jaxds.estimators.em import fit_em
from jaxds.estimators.estimate import Estimate
from jaxds.estimators.gold import use_gold
from jaxds.estimators.kl import fit_kl
from jaxds.estimators.spa import PAPER_PARTNERS, SMOOTHING, paper_spa, spa
from jaxds.model.params import Params
from jaxds.model.rules import Rule
from jaxds.model.votes import from_vote, vote
from jaxds.model.weights import Weights
from jaxds.moments.cooccurrence import Moments, cooccurrence
from jaxds.solve.fixed_point import MAX_STEPS, Solution

TOL = 1e-9  # the core goes further by default, for the sake of finite differences
_MANY_CELLS, _LARGE_TOL = 10**6, 1e-6


def run_vote(data: Annotations, weights: Weights = None, task_weights: Weights = None) -> Estimate:
    return Estimate(from_vote(data, weights, task_weights), vote(data, weights), rule=Rule("vote"))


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
    confusion = xp.where(usable[:, None, None], params.confusion, 1 / len(data.classes))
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
    start: Params | None = None,
    gold: ArrayLike | None = None,
    prior: ArrayLike | None = None,
    solver: Any = None,
    weighting: str | None = None,
    smoothing: float | None = None,
    paper: bool = False,
    tol: float | None = None,
    max_steps: int = MAX_STEPS,
) -> Estimate:
    moments = cooccurrence(data, weights, task_weights)
    tol = kl_tolerance(moments, tol)
    fit = partial(
        fit_kl, solver=solver, weighting=weighting, paper=paper, tol=tol, max_steps=max_steps
    )
    start = start or spa(moments, paper=paper)
    if gold is None:
        return from_solution(fit(moments, start, smoothing=smoothing, prior=prior))
    plain = fit(moments, start, smoothing=smoothing).params
    smoothing = kl.SMOOTHING * (not paper) if smoothing is None else smoothing
    start, others, pseudo = use_gold(plain, data, gold, weights, task_weights, smoothing)
    moments = cooccurrence(data, weights, others)
    return from_solution(fit(moments, start, smoothing=1.0, target=pseudo, prior=prior))


def run_em(
    data: Annotations,
    weights: Weights = None,
    task_weights: Weights = None,
    *,
    start: Params | None = None,
    gold: ArrayLike | None = None,
    prior: ArrayLike | None = None,
    smoothing: float | None = None,
    paper: bool = False,
    tol: float = TOL,
    max_steps: int = MAX_STEPS,
) -> Estimate:
    fit = partial(fit_em, data, weights=weights, paper=paper, tol=tol, max_steps=max_steps)
    smoothing = em.SMOOTHING * (not paper) if smoothing is None else smoothing
    start = start or from_vote(data, weights, task_weights, smoothing=min(smoothing, 1.0))
    if gold is None:
        return from_solution(
            fit(start, task_weights=task_weights, smoothing=smoothing, prior=prior)
        )
    plain = fit(start, task_weights=task_weights, smoothing=smoothing).params
    start, others, pseudo = use_gold(plain, data, gold, weights, task_weights, smoothing)
    return from_solution(fit(start, task_weights=others, smoothing=1.0, target=pseudo, prior=prior))


@wraps(run_em, assigned=())  # it takes the same options
def run_spa_em(
    data: Annotations, weights: Weights = None, task_weights: Weights = None, **options: Any
) -> Estimate:
    if options.get("start") is None:
        moments = cooccurrence(data, weights, task_weights)
        options["start"] = spa(moments, paper=options.get("paper", False))
    return run_em(data, weights, task_weights, **options)


def kl_tolerance(moments: Moments, tol: float | None) -> float:
    """By default, a fit to very many cells leaves out digits far below its sampling error."""
    return (TOL if len(moments.counts) < _MANY_CELLS else _LARGE_TOL) if tol is None else tol


def from_solution(solution: Solution) -> Estimate:
    """An iterative fit as a method's result."""
    return Estimate(solution.params, None, solution.converged, solution.steps)
