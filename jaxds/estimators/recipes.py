"""The named methods, which join a start to a fit, and a user's own crowd as such a method.

Each fits a `Source`: labels in memory, or streamed ones. In memory it can be traced in the labels'
weights, which influence and intervals rely on.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from jaxds._numerics.arrays import safe_log
from jaxds._numerics.backend import (
    Array,
    ArrayLike,
    is_traced,
    special,
    tree_map,
    xp,
)
from jaxds._numerics.trees import Flat
from jaxds.errors import InputError
from jaxds.estimators import em, kl
from jaxds.estimators.calibration import LARGE_TOL, TOL, Calibration, Estimate
from jaxds.estimators.crowd import Labels, crowd_loss, with_shares
from jaxds.estimators.kl import fit_kl
from jaxds.estimators.known import WorkerHistory, count_known, fix_known, use_gold
from jaxds.estimators.source import Source
from jaxds.estimators.spa import PAPER_PARTNERS, SMOOTHING, authors_start, paper_spa, spa
from jaxds.model.crowd import Crowd, class_names, flatten, has_states, is_dawid_skene
from jaxds.model.likelihood import posterior
from jaxds.model.params import Params
from jaxds.model.votes import pseudo_counts, vote_params, vote_prior
from jaxds.moments.cooccurrence import Moments
from jaxds.parts import GLAD, MACE, Gaussian, Grades, KnownShares, OneCoin, Shares
from jaxds.parts.matrices import as_crowd
from jaxds.parts.one_coin import as_coins, coins_against_vote
from jaxds.solve.loop import MAX_STEPS, Solution

_SHRINKAGE = 8.0  # pseudo-labels for each column, and for each one-coin worker's accuracy
_MANY_CELLS = 10**6
_UNROUNDED_LABELS = (
    2**15
)  # with more, the raters are fitted to rounded ratings, which is far faster
_CROWD_TOL = 1e-7
_SAME_OPTIMUM = 0.01  # in the log-likelihood


def run_vote(source: Source) -> Estimate:
    votes = source.votes(sharpness=1)
    return Estimate(as_crowd(vote_params(votes)), Calibration(vote_weight=1.0))


def run_spa(
    source: Source, *, paper: bool = False, align: bool = True, smoothing: float | None = None
) -> Estimate:
    moments = source.moments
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
    source: Source,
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
        start, pseudo = use_gold(blind, source, gold, smoothing)
        target = tree_map(xp.add, pseudo, count_known(source.sample, gold))
        others = source.without(gold).moments
        solution = fit(others, start, smoothing=1.0, target=target, prior=prior)
    is_default = not paper and weighting in (None, "label")
    return _estimate(solution, pseudo, prior, "pairs" if is_default else None)


def run_em(
    source: Source,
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
    smoothing = em.SMOOTHING * (not paper) if smoothing is None else smoothing
    start = start or vote_params(source.votes(sharpness=1), min(smoothing, 1.0))
    start = start if history is None else history.blended_with(start)
    pseudo = pseudo_counts(vote_params(source.votes()), smoothing)
    fit = partial(_fit_em, history=history, paper=paper, tol=tol, max_steps=max_steps)
    if gold is None:
        solution = fit(source, start, pseudo, prior=prior)
    else:
        blind = fit(source, start, pseudo, prior=None).params
        start, pseudo = use_gold(blind, source, gold, smoothing)
        target = tree_map(xp.add, pseudo, count_known(source.sample, gold))
        solution = fit(source.without(gold), start, target, prior=prior)
    return _estimate(solution, pseudo, prior, None if paper else "likelihood")


def run_spa_em(source: Source, **options: Any) -> Estimate:
    if options.get("start") is None:
        options["start"] = spa(source.moments, paper=options.get("paper", False))
    return run_em(source, **options)


def run_shrunk_em(
    source: Source,
    start: Params | None,
    prior: ArrayLike | None,
    history: WorkerHistory | None,
    smoothing: float = _SHRINKAGE,
    **stopping: Any,
) -> Estimate:
    """EM whose pseudo-labels follow one-coin workers. Those of the vote inflate a rare class."""
    counts, tasks = source.votes(sharpness=1)
    coins = OneCoin.from_counts(as_coins(counts), len(tasks), _SHRINKAGE)
    pseudo = pseudo_counts(Params(coins.confusion(), vote_prior(tasks)), smoothing)
    start = start or vote_params(Params(counts, tasks))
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


def run_crowd(
    source: Source,
    *,
    crowd: Crowd,
    criterion: str = "likelihood",
    gold: ArrayLike | None = None,
    prior: ArrayLike | None = None,
    history: WorkerHistory | None = None,
    solver: Any = None,
    restarts: int = 1,
    seed: int = 0,
    tol: float = _CROWD_TOL,
    max_steps: int = MAX_STEPS,
) -> Estimate:
    crowd = crowd if prior is None else crowd._replace(truth=KnownShares(xp.asarray(prior)))
    flat = Flat.of(crowd, dtype=xp.result_type(float))
    crowd = flat.at(flat.vector)
    crowd = with_shares(crowd, source.sample.data)
    source, known = with_known(source, crowd, criterion, gold, history)
    flat, rng = flatten(crowd), np.random.default_rng(seed)
    shifts = rng.normal(size=(restarts - 1, len(flat.vector)))
    starts = [crowd, *(flat.at(flat.vector + shift) for shift in shifts)]
    fits = [source.fit_crowd(x, criterion, known, solver, tol, max_steps) for x in starts]
    best, notes = _best_start(fits, source, criterion, known)
    return Estimate(best.params, Calibration(), *best[1:3], notes, criterion=criterion)


def _best_start(
    fits: list[Solution], source: Source, criterion: str, known: Params | None
) -> tuple[Solution, tuple[str, ...]]:
    """Of equally good fits, which may only name the states differently, the first."""
    if len(fits) == 1:
        return fits[0], ()
    labels = Labels.of(*source.sample.weighted_labels, criterion)
    losses = np.nan_to_num([crowd_loss(labels, x.params, known) for x in fits], nan=np.inf)
    worse = losses > losses.min() + _SAME_OPTIMUM
    note = (
        f"{worse.sum()} of {len(fits)} starts ended at other optima, whose log-likelihoods are "
        f"lower by up to {np.ptp(losses):.3g}. The best is kept"
    )
    return fits[worse.argmin()], (note,) * bool(worse.any())


def run_one_coin(
    source: Source,
    *,
    start: Params | None = None,
    smoothing: float = em.SMOOTHING,
    tol: float = TOL,
    **options: Any,
) -> Estimate:
    """EM from the vote. Each worker gets `smoothing` pseudo-labels of the crowd's accuracy."""
    data, (coins, tasks) = source.sample.data, coins_against_vote(*source.sample.weighted_labels)
    classes = len(data.classes)
    answers = OneCoin.from_counts(coins, classes, smoothing)
    if start is not None:
        right = start.confusion.trace(axis1=1, axis2=2) / classes
        answers = answers._replace(odds=special.logit(right.clip(1e-6, 1 - 1e-6)))
    truth = Shares(tasks, smoothing * vote_prior(tasks) / classes).update(tasks, data)
    return run_crowd(source, crowd=Crowd(answers, truth), tol=tol, **options)


def run_grades(source: Source, smoothing: float = em.SMOOTHING, **options: Any) -> Estimate:
    """EM for ordered classes, from the vote."""
    data, (counts, tasks) = source.sample.data, source.votes(sharpness=1)
    truth = Shares(tasks, xp.ones(())).update(tasks, data)
    crowd = Crowd(Grades.from_counts(counts, data, smoothing), truth)
    return run_crowd(source, crowd=crowd, **options)


def run_gaussian(source: Source, answers: Gaussian, **options: Any) -> Estimate:
    """EM for ratings. The prior is fitted in one step only, as it would converge slowly."""
    data = source.data
    if len(data) > _UNROUNDED_LABELS:
        source = replace(source, data=(data := replace(data, value=None)))
    truth = KnownShares.of(data, posterior(Crowd(answers), data).sum(axis=0) + 1)
    return run_crowd(source, crowd=Crowd(answers, truth), **options)


def run_mace(source: Source, **options: Any) -> Estimate:
    """As in its paper, the classes are equally likely."""
    names = source.sample.data
    options.setdefault("crowd", Crowd(MACE.of(names), KnownShares.of(names)))
    return run_crowd(source, **options)


def run_glad(source: Source, **options: Any) -> Estimate:
    """As in its paper, the classes are equally likely."""
    data = source.sample.data
    options.setdefault("crowd", Crowd(GLAD.of(data), KnownShares.of(data)))
    return run_crowd(source, **options)


def with_known(
    source: Any, crowd: Crowd, criterion: str, gold: ArrayLike | None, history: WorkerHistory | None
) -> tuple[Any, Params | None]:
    """The labels to fit, and the counts that the known answers and the history add to theirs.

    Where counts cannot stand for a task, its known class is evidence that rules the others out.
    """
    data, known = source.sample.data, []
    if has_states(crowd, data) and (history or (gold is not None and criterion == "pairs")):
        raise InputError(
            "a history, and known answers under the criterion pairs, are counted against the "
            "classes, so the crowd's states must be independent classes"
        )
    if history is not None:
        known.append(Params(xp.asarray(history.counts), xp.zeros(len(data.classes))))
    if gold is not None and is_dawid_skene(crowd, data, criterion == "pairs"):
        known.append(count_known(source.sample, gold))
        source = source.without(gold)
    elif gold is not None:
        evidence: Array = safe_log(
            fix_known(xp.ones((len(data.tasks), len(class_names(crowd, data)))), gold)
        )
        evidence += 0 if data.task_evidence is None else data.task_evidence
        source = replace(source, data=replace(data, task_evidence=evidence))
    return source, tree_map(lambda *counts: sum(counts), *known) if known else None
