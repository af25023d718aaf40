"""The named methods that join a start to a fit.

Each fits labels in memory or a streamed source. In memory it takes weights and can be traced in
them, which influence and intervals rely on.
"""

from functools import partial
from typing import Any

from jaxds._numerics.backend import ArrayLike, is_traced, tree_map, xp
from jaxds.data import Annotations
from jaxds.estimators import em, kl
from jaxds.estimators.calibration import Calibration
from jaxds.estimators.crowd_methods import run_one_coin
from jaxds.estimators.estimate import LARGE_TOL, TOL, Estimate
from jaxds.estimators.gold import count_known, use_gold
from jaxds.estimators.history import WorkerHistory
from jaxds.estimators.kl import fit_kl
from jaxds.estimators.source import Source, as_source
from jaxds.estimators.spa import PAPER_PARTNERS, SMOOTHING, authors_start, paper_spa, spa
from jaxds.model.crowd import implied_params
from jaxds.model.params import Params
from jaxds.model.votes import pseudo_counts, vote_params
from jaxds.model.weights import Weights
from jaxds.moments.cooccurrence import Moments
from jaxds.parts.matrices import as_crowd
from jaxds.solve.loop import MAX_STEPS
from jaxds.solve.solution import Solution

_SHRINKAGE = 8.0  # pseudo-labels for each column, and for each one-coin worker's accuracy
_MANY_CELLS = 10**6


def run_vote(
    data: Annotations | Source, weights: Weights = None, task_weights: Weights = None
) -> Estimate:
    votes = as_source(data, weights, task_weights).votes(sharpness=1)
    return Estimate(as_crowd(vote_params(votes)), Calibration(vote_weight=1.0))


def run_spa(
    data: Annotations | Source,
    weights: Weights = None,
    task_weights: Weights = None,
    *,
    paper: bool = False,
    align: bool = True,
    smoothing: float | None = None,
) -> Estimate:
    moments = as_source(data, weights, task_weights).moments
    if not paper:
        smoothing = SMOOTHING if smoothing is None else smoothing
        return Estimate(as_crowd(spa(moments, smoothing=smoothing, align=align)))
    params, usable, ruled = paper_spa(moments, align=align)
    confusion = xp.where((usable | ~ruled)[:, None, None], params.confusion, 1 / len(params.prior))
    estimate = Estimate(as_crowd(params._replace(confusion=confusion)))
    if is_traced(usable):
        return estimate
    if not ruled:
        note = (
            f"most answers come from workers who have fewer than {PAPER_PARTNERS} partners with a "
            "table of full rank. The authors' code would ignore them, so SPA used every table"
        )
        return estimate._replace(notes=(note,))
    if usable.all():
        return estimate
    warning = (
        f"the paper's rule ignores {int((~usable).sum()):,} of {len(usable):,} workers, who have "
        f"fewer than {PAPER_PARTNERS} partners with a table of full rank"
    )
    return estimate._replace(warnings=(warning,))


def run_spa_kl(
    data: Annotations | Source,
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
    align: bool | None = None,
    tol: float | None = None,
    max_steps: int = MAX_STEPS,
) -> Estimate:
    source = as_source(data, weights, task_weights)
    moments = source.moments
    tol = kl_tolerance(moments, tol)
    fit = partial(
        fit_kl, solver=solver, weighting=weighting, paper=paper, tol=tol, max_steps=max_steps
    )
    align = not (paper and solver == "mirror") if align is None else align
    if start is None and paper and not align:
        start = authors_start(moments, source.votes(sharpness=1))
    start = start or spa(moments, paper=paper, align=align)
    smoothing = kl.SMOOTHING * (not paper) if smoothing is None else smoothing
    if gold is None:
        pseudo = pseudo_counts(vote_params(moments.votes), smoothing)
        solution = fit(moments, start, smoothing=smoothing, prior=prior)
    else:
        blind = fit(moments, start, smoothing=smoothing).params
        start, pseudo = use_gold(blind, source.sample, gold, smoothing)
        target = tree_map(xp.add, pseudo, count_known(source.sample, gold))
        others = source.without(gold).moments
        solution = fit(others, start, smoothing=1.0, target=target, prior=prior)
    is_default = not paper and weighting in (None, "label")
    return _estimate(solution, pseudo, prior, "pairs" if is_default else None)


def run_em(
    data: Annotations | Source,
    weights: Weights = None,
    task_weights: Weights = None,
    *,
    start: Params | None = None,
    gold: ArrayLike | None = None,
    prior: ArrayLike | None = None,
    history: WorkerHistory | None = None,
    smoothing: float | None = None,
    paper: bool = False,
    tol: float = TOL,
    max_steps: int = MAX_STEPS,
) -> Estimate:
    source = as_source(data, weights, task_weights)
    smoothing = em.SMOOTHING * (not paper) if smoothing is None else smoothing
    start = start or vote_params(source.votes(sharpness=1), min(smoothing, 1.0))
    start = start if history is None else history.blended_with(start)
    pseudo = pseudo_counts(vote_params(source.votes()), smoothing)
    fit = partial(_fit_em, history=history, paper=paper, tol=tol, max_steps=max_steps)
    if gold is None:
        solution = fit(source, start, pseudo, prior=prior)
    else:
        blind = fit(source, start, pseudo, prior=None).params
        start, pseudo = use_gold(blind, source.sample, gold, smoothing)
        target = tree_map(xp.add, pseudo, count_known(source.sample, gold))
        solution = fit(source.without(gold), start, target, prior=prior)
    return _estimate(solution, pseudo, prior, None if paper else "likelihood")


def run_spa_em(
    data: Annotations | Source,
    weights: Weights = None,
    task_weights: Weights = None,
    **options: Any,
) -> Estimate:
    if options.get("start") is None:
        moments = as_source(data, weights, task_weights).moments
        options["start"] = spa(moments, paper=options.get("paper", False))
    return run_em(data, weights, task_weights, **options)


def run_shrunk_em(
    source: Source,
    start: Params | None,
    prior: ArrayLike | None,
    history: WorkerHistory | None,
    smoothing: float = _SHRINKAGE,
    **stopping: Any,
) -> Estimate:
    """EM whose pseudo-labels follow one-coin workers. Those of the vote inflate a rare class."""
    data, *weights = (labels := source.sample).data, labels.weights, labels.task_weights
    fitted = run_one_coin(data, *weights, prior=prior, smoothing=_SHRINKAGE, tol=stopping["tol"])
    coins = implied_params(fitted.crowd, data)
    start, pseudo = start or coins, pseudo_counts(coins, smoothing)
    start = start if history is None else history.blended_with(start)
    solution = _fit_em(source, start, pseudo, history, prior=prior, **stopping)
    return _estimate(solution, pseudo, prior, "likelihood")


def _fit_em(
    source: Source, start: Params, pseudo: Params, history: WorkerHistory | None, **settings: Any
) -> Solution:
    pseudo = pseudo if history is None else history.added_to(pseudo)
    return source.fit_em(start, target=pseudo, smoothing=1.0, **settings)


def _estimate(solution: Solution, pseudo: Params, prior: Any, criterion: str | None) -> Estimate:
    crowd = as_crowd(solution.params, pseudo, known_prior=prior is not None)
    return Estimate(crowd, Calibration(), solution.converged, solution.steps, criterion=criterion)


def kl_tolerance(moments: Moments, tol: float | None) -> float:
    """By default, a fit to very many cells leaves out digits far below its sampling error."""
    return (TOL if len(moments.counts) < _MANY_CELLS else LARGE_TOL) if tol is None else tol
