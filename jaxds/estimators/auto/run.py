"""Fit the models of a plan, and make one rule and one set of parameters of them."""

from contextlib import nullcontext
from typing import Any

import numpy as np

from jaxds._numerics.backend import Array, on_numpy, tree_map, xp
from jaxds.data import Annotations
from jaxds.estimators.auto.calibration import recalibrate
from jaxds.estimators.auto.plan import (
    LARGE_TOL,
    Plan,
    Settings,
    make_plan,
    weigh_workers,
)
from jaxds.estimators.estimate import Estimate
from jaxds.estimators.gold import fix_known, reorder
from jaxds.estimators.history import WorkerHistory
from jaxds.estimators.raters import run_raters
from jaxds.estimators.source import InMemory, Source, as_source
from jaxds.model.likelihood import tally
from jaxds.model.params import Params, normalise
from jaxds.model.rules import Rule
from jaxds.model.votes import TRACE, pseudo_counts
from jaxds.model.weights import Weights, weigh
from jaxds.solve.loop import MAX_STEPS

_RECOUNT_SMOOTHING = 4.0  # pseudo-labels for each column of a matrix that is counted anew


def run_auto(
    data: Annotations | Source,
    weights: Weights = None,
    task_weights: Weights = None,
    *,
    start: Params | None = None,
    gold: np.ndarray | None = None,
    prior: Array | None = None,
    history: WorkerHistory | None = None,
    ordered: bool = False,
    smoothing: float | None = None,
    tol: float | None = None,
    max_steps: int = MAX_STEPS,
    seed: int = 0,  # only recorded with the result: nothing here is random
) -> Estimate:
    """Choose without the weights, so that derivatives in them hold the choices fixed."""
    source = as_source(data, weights, task_weights)
    ordered = ordered and len(source.sample.data.classes) > 2
    settings = Settings(start, gold, prior, ordered, smoothing, tol, max_steps, history)
    if (labels := source.sample).data.scale:
        return _run_on_scale(labels, settings)
    weighted = weights is not None or task_weights is not None
    with on_numpy() if weighted else nullcontext():
        plan = make_plan(as_source(data, None, None), settings)
        rule, held_out = _rule(plan, plan.fits), None
        if gold is not None and (known := gold >= 0).any():
            rule, held_out = recalibrate(rule, source.sample.data.select(known), gold[known])
    fits = plan.fits
    if weighted:
        fits = {x: plan.models.fit(x, weigh_workers(source, plan.worker_weights)) for x in fits}
        pool = _rule(plan, fits)
        rule = Rule(
            rule.name, {**rule.per_worker, **pool.per_worker}, {**rule.shared, **pool.shared}
        )
    params = _parameters(plan, rule, fits, source.sample, gold)
    counted = [fit for name, fit in fits.items() if plan.model_weights[name] > 0]
    converged = xp.stack([xp.asarray(fit.converged) for fit in counted]).all()
    steps = xp.stack([xp.asarray(fit.steps) for fit in counted]).max()
    told = (*plan.notes,), (*plan.warnings,)
    return Estimate(params, None, converged, steps, *told, rule, held_out, unused=plan.unused)


def _run_on_scale(labels: InMemory, settings: Settings) -> Estimate:
    """Ratings have a model of their own, which known answers check but do not change."""
    data, gold = labels.data, settings.gold
    values = np.array(data.classes, float)
    tol = LARGE_TOL if settings.tol is None else settings.tol
    found = run_raters(data, values, labels.weights, labels.task_weights, tol, settings.max_steps)
    found = found._replace(
        unused=("prior", "start", "history", "smoothing", "features", "task_prior")
    )
    if gold is None or labels.weights is not None or labels.task_weights is not None:
        return found
    return found._replace(held_out=np.asarray(found.rule.apply(None, data.select(gold >= 0))))


def _rule(plan: Plan, fits: dict[str, Estimate]) -> Rule:
    matrices = [fit.params.confusion for fit in fits.values()]
    per_worker: dict[str, Any] = (
        {"accuracies": matrices[0][:, 0, 0]}
        if plan.too_wide
        else {"confusions": xp.stack(matrices, axis=1)}
    )
    shared = {
        "priors": xp.stack([fit.params.prior for fit in fits.values()]),
        "model_weights": np.array([plan.model_weights[name] for name in fits]),
        "correlation": plan.tempering,
        "vote_weight": plan.vote_weight,
        "order": plan.order,
    }
    if (plan.worker_weights != 1).any():
        per_worker["worker_weights"] = plan.worker_weights
    if plan.discounts is not None:
        per_worker["discounts"] = plan.discounts
    return Rule("pooled", per_worker, shared)


def _parameters(
    plan: Plan, rule: Rule, fits: dict[str, Estimate], labels: InMemory, gold: np.ndarray | None
) -> Params:
    """The mean of the models' parameters, by their weights.

    The models know nothing of a worker without weight, nor of the known answers. So that worker's
    matrix, or with known answers every matrix, is counted against the final probabilities.
    """
    if plan.too_wide:
        params = fits["one-coin"].params
    else:
        weights = rule.shared["model_weights"]
        confusion = xp.einsum("j,mjak->mak", weights, rule.per_worker["confusions"])
        params = reorder(Params(confusion, weights @ rule.shared["priors"]), plan.order)
    recounted = (plan.worker_weights == 0) | (gold is not None)
    if not recounted.any() or "rules" in plan.fits:
        return params
    beliefs = fix_known(rule.apply(params, labels.data, labels.weights), gold)
    beliefs = weigh(beliefs, labels.task_weights, "task")
    counts = Params(tally(labels.data, beliefs, labels.weights), beliefs.sum(axis=0))
    if plan.models.history is not None:
        counts = counts._replace(
            confusion=counts.confusion + plan.models.history.counts[..., plan.order]
        )
    habits = counts.confusion.sum(axis=2, keepdims=True) + TRACE
    usual = xp.where((plan.worker_weights == 0)[:, None, None], habits, params.confusion)
    pseudo = pseudo_counts(normalise(params._replace(confusion=usual)), _RECOUNT_SMOOTHING)
    counted = normalise(tree_map(xp.add, counts, pseudo))
    known_prior = gold is None or plan.models.prior is not None
    confusion = xp.where(recounted[:, None, None], counted.confusion, params.confusion)
    return Params(confusion, params.prior if known_prior else counted.prior)
