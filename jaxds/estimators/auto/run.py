"""Fit the model of a plan, as one crowd and its calibration."""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from jaxds._numerics.backend import Array, on_numpy, tree_map, xp
from jaxds.checks.agreement import vote_shares
from jaxds.checks.dependence import find_copies
from jaxds.checks.design import grader_discounts, has_informative_evidence
from jaxds.checks.sampling import sample
from jaxds.data import Annotations
from jaxds.estimators.abstaining import fit_rules, with_label_shares
from jaxds.estimators.auto.known import correct, known_less_inferred
from jaxds.estimators.auto.plan import GRADES, MATRICES, RULES, Plan, make_plan, revise
from jaxds.estimators.calibration import LARGE_TOL, Calibration, Estimate, probabilities
from jaxds.estimators.known import WorkerHistory, reorder
from jaxds.estimators.recipes import (
    run_gaussian,
    run_grades,
    run_one_coin,
    run_shrunk_em,
    run_spa_kl,
)
from jaxds.estimators.source import Source
from jaxds.estimators.spa import spa
from jaxds.model.crowd import Crowd, implied_params
from jaxds.model.params import Params, normalise
from jaxds.model.votes import TRACE, pseudo_counts
from jaxds.parts import Gaussian, KnownShares, OneCoin
from jaxds.parts.matrices import as_crowd
from jaxds.parts.one_coin import as_coins
from jaxds.solve.loop import MAX_STEPS

CORRELATION = 0.55  # ρ of the tempering. From 0.4 to 0.7 it hardly matters
VOTE_WEIGHT = 0.05
EVIDENCE_VOTES = 2.0  # what a task's features, or a model's probabilities, count as
TOL = 1e-6
_RATINGS_TOL, _PSEUDO_RATINGS = 1e-3, 16.0
_MEAN_WEIGHT = 0.4  # of the ratings themselves beside the model, as noise is seldom Gaussian
_RECOUNT_LABELS = 4.0  # for each column of a matrix that is counted anew
_run_coins = partial(run_one_coin, smoothing=64.0)  # a stand-in, so it stays close to the vote


def run_auto(
    source: Source,
    *,
    start: Params | None = None,
    gold: np.ndarray | None = None,
    gold_weights: np.ndarray | None = None,
    prior: Array | None = None,
    history: WorkerHistory | None = None,
    ordered: bool = False,
    smoothing: float | None = None,
    tol: float | None = None,
    max_steps: int = MAX_STEPS,
    seed: int = 0,  # only recorded with the result: nothing here is random
) -> Estimate:
    """Choose without the weights, so that derivatives in them hold the choices fixed."""
    labels, weights, task_weights = source.sample.weighted_labels
    weighted, held_out = weights is not None or task_weights is not None, None
    plain, labels = Source(labels) if weighted else source, labels.in_numpy()
    if labels.scale:
        return _fit_ratings(source.sample, gold, tol=tol or _RATINGS_TOL, max_steps=max_steps)
    tol = (TOL if len(sample(labels)) == source.labels else LARGE_TOL) if tol is None else tol
    options: dict[str, Any] = {"tol": tol, "max_steps": max_steps}
    options |= {} if smoothing is None else {"smoothing": smoothing}
    start = start if gold is None else None  # it may have the classes in another order
    fit: Any = partial(_fit, start=start, prior=prior, history=history, **options)

    with on_numpy() if weighted else nullcontext():
        first = make_plan(labels, source.labels, ordered and len(labels.classes) > 2, history)
        estimate = fit(first, plain)
        plan = revise(first, labels, implied_params(estimate.crowd, labels), gold)
        estimate = estimate if plan is first else fit(plan, plain)
        crowd, calibration = estimate.crowd, _calibration(plan, estimate.crowd, labels)
        if plan.model == RULES and prior is None:
            calibration = calibration._replace(shares=crowd.truth.shares)
            crowd = with_label_shares(crowd, labels)
        # The fit knows nothing of a worker without weight, nor of the known answers. So that
        # worker's matrix, or with known answers every one, is counted against the probabilities.
        recount = partial(_recount, plan=plan, history=history, data=labels)
        counted_by = None
        if gold is not None:
            from_counts = None if plan.model == RULES else partial(recount, crowd, everyone=True)
            (crowd, calibration, counted_by), held_out = correct(
                crowd, calibration, plain, gold, gold_weights, from_counts
            )
    if weighted and plan.model != RULES:  # no weight changes how often a rule fires
        crowd = (estimate := fit(plan, source)).crowd
    if weighted if (corrected := counted_by is not None) else not plan.worker_weights.all():
        counts = source.count(partial(probabilities, crowd, counted_by or calibration))
        if counted_by is not None and gold is not None:
            change = known_less_inferred(crowd, counted_by, labels, gold, weights, task_weights)
            counts = tree_map(xp.add, counts, change)
        crowd = recount(crowd, counts, everyone=corrected)
    ending = estimate.converged, estimate.steps, plan.notes, plan.warnings
    unused = estimate.unused + ("start",) * (start is None)
    return Estimate(
        crowd, calibration, *ending, unused, held_out=held_out, corrected=gold is not None
    )


def _fit_ratings(source: Source, gold: np.ndarray | None, **stopping: Any) -> Estimate:
    """Known answers check this model and do not change it."""
    data, classes = source.data, len(source.data.classes)
    estimate = run_gaussian(source, Gaussian.of(data, _PSEUDO_RATINGS), **stopping)
    calibration = Calibration(
        correlation=CORRELATION, vote_weight=_MEAN_WEIGHT, pseudo_votes=np.full(classes, TRACE)
    )
    held_out = None
    if gold is not None:
        held_out = probabilities(estimate.crowd, calibration, data)[gold >= 0]
    note = (
        "The answers are ratings, so each rater has a bias, a slope and a noise. Use the column "
        "expected_rating. A bias that all raters share cannot be seen."
    )
    unused = "prior", "start", "history", "smoothing", "features", "task_prior"
    return Estimate(
        estimate.crowd, calibration, *estimate[2:4], (note,), (), unused, held_out=held_out
    )


def _fit(
    plan: Plan, source: Source, start: Any, prior: Any, history: Any, **options: Any
) -> Estimate:
    """Fit the plan's model with the classes in the crowd's order, and put them in the true one."""
    if (plan.worker_weights != 1).any():  # labels without weights take a faster E-step
        source = source.weighted(plan.worker_weights)  # type: ignore[arg-type]
    if plan.order is not None:
        prior = None if prior is None else xp.asarray(prior)[np.argsort(plan.order)]
        history = history and replace(history, counts=history.counts[..., np.argsort(plan.order)])
    data = source.sample.data
    if plan.model == RULES:
        return Estimate(fit_rules(data, prior), unused=("start", "history", *options))
    if plan.model == MATRICES:
        estimate = _fit_matrices(plan, source, start, prior, history, **options)
    else:  # these have few parameters, so a streamed job's sample will do
        shares = _shrunk_shares(data) if plan.wide and prior is None else prior
        run: Any = run_grades if plan.model == GRADES else _run_coins
        estimate = run(source.sample, prior=shares, **options)._replace(unused=("start",))
        if history:
            params = history.blended_with(implied_params(estimate.crowd, data))
            estimate = estimate._replace(crowd=as_crowd(params, known_prior=prior is not None))
    if plan.order is None:
        return estimate
    params = reorder(implied_params(estimate.crowd, data), plan.order)
    return estimate._replace(crowd=as_crowd(params, known_prior=prior is not None))


def _fit_matrices(
    plan: Plan, source: Source, start: Any, prior: Any, history: Any, **options: Any
) -> Estimate:
    """The geometric mean of MultiSPA and the KL fit, and of that and EM, by the plan's weight."""
    data, weight, fits = source.sample.data, plan.likelihood, []
    if weight > 0:
        fits.append(run_shrunk_em(source, start or plan.start, prior, history, **options))
        params = implied_params(fits[0].crowd, data)
    if weight < 1:
        algebraic = spa(source.moments)
        fits.append(run_spa_kl(source, start=start or algebraic, prior=prior, **options))
        algebraic = algebraic if prior is None else algebraic._replace(prior=prior)
        pairs = _geometric_mean(algebraic, implied_params(fits[-1].crowd, data), 0.5)
        pairs = history.blended_with(pairs) if history else pairs
        params = _geometric_mean(params, pairs, weight) if weight else pairs
    converged, steps = xp.array([x.converged for x in fits]), xp.array([x.steps for x in fits])
    crowd = as_crowd(params, known_prior=prior is not None)
    return Estimate(crowd, converged=converged.all(), steps=steps.max())


def _geometric_mean(first: Params, second: Params, weight: float) -> Params:
    return normalise(tree_map(lambda a, b: a**weight * b ** (1 - weight), first, second))


def _calibration(plan: Plan, crowd: Crowd, data: Annotations) -> Calibration:
    weights, classes, discounts = plan.worker_weights, len(data.classes), None
    if plan.model == GRADES:
        params = implied_params(crowd, data)
        params = params if plan.order is None else reorder(params, np.argsort(plan.order))
        discounts = grader_discounts(data, weights, params, find_copies(data).group)
    return Calibration(
        worker_weights=weights if (weights != 1).any() else None,
        discounts=discounts,
        correlation=None if plan.model == RULES else CORRELATION,  # a rule's weight allows for it
        evidence_votes=EVIDENCE_VOTES if has_informative_evidence(data) else None,
        vote_weight=1.0 if plan.follows_vote else VOTE_WEIGHT,
        pseudo_votes=np.full(classes, 1 / classes),
        order=plan.order,
    )


def _recount(
    crowd: Crowd, counts: Params, plan: Plan, history: Any, data: Annotations, everyone: bool
) -> Crowd:
    """The crowd with the matrices of these counts: all, or those of the workers without weight."""
    silent = plan.worker_weights == 0
    counts = history.added_to(counts) if history else counts
    if plan.wide:
        coins = OneCoin.from_counts(as_coins(counts.confusion), len(data.classes), _RECOUNT_LABELS)
        odds = xp.where(silent | everyone, coins.odds, crowd.answers.odds)
        return crowd._replace(answers=coins._replace(odds=odds))
    params, silent = implied_params(crowd, data), silent[:, None, None]
    usual = xp.where(silent, counts.confusion.sum(axis=2, keepdims=True) + TRACE, params.confusion)
    pseudo = pseudo_counts(normalise(params._replace(confusion=usual)), _RECOUNT_LABELS)
    confusion, shares = normalise(tree_map(xp.add, counts, pseudo))
    confusion = xp.where(silent | everyone, confusion, params.confusion)
    counted = as_crowd(Params(confusion, shares))
    keeps_shares = not everyone or isinstance(crowd.truth, KnownShares)
    return counted._replace(truth=crowd.truth) if keeps_shares else counted


def _shrunk_shares(data: Annotations) -> np.ndarray:
    """The vote's shares of very many classes, evened out as far as chance explains them.

    A fitted prior would let the one or two tasks of a class vouch for themselves. This is the
    posterior mean under a gamma-Poisson model, whose spread is matched to that of the counts.
    """
    tasks = np.asarray(vote_shares(data.in_numpy()))[data.answered()].sum(axis=0)
    tasks += tasks.mean() ** 2 / max(tasks.var() - tasks.mean(), 1e-9)
    return tasks / tasks.sum()
