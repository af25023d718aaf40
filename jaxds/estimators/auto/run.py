"""Fit the models of a plan, and make one rule and one set of parameters of them."""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from jaxds._numerics.backend import Array, on_numpy, tree_map, xp
from jaxds.checks.design import has_informative_evidence
from jaxds.checks.misfit import grader_discounts
from jaxds.checks.sampling import sample
from jaxds.data import Annotations
from jaxds.estimators.abstaining import fit_rules, with_own_shares
from jaxds.estimators.auto.calibration import recalibrate
from jaxds.estimators.auto.plan import EM, GRADES, PAIRS, RULES, Plan, make_plan, revise
from jaxds.estimators.estimate import LARGE_TOL, Estimate
from jaxds.estimators.gold import fix_known, reorder
from jaxds.estimators.history import WorkerHistory
from jaxds.estimators.one_coin import run_one_coin, shrunk_shares
from jaxds.estimators.ordinal import run_ordinal
from jaxds.estimators.raters import run_raters
from jaxds.estimators.recipes import run_shrunk_em, run_spa, run_spa_kl
from jaxds.estimators.source import InMemory, Source, as_source
from jaxds.model.likelihood import tally
from jaxds.model.params import Params, normalise
from jaxds.model.rules import Rule
from jaxds.model.votes import TRACE, pseudo_counts
from jaxds.model.weights import Weights, weigh
from jaxds.notes.auto import pool
from jaxds.solve.loop import MAX_STEPS

CORRELATION = 0.55  # the pool's ρ. From 0.4 to 0.7 it hardly matters
VOTE_WEIGHT = 0.05
EVIDENCE_VOTES = 2.0  # what a task's features, or a model's probabilities, count as
TOL = 1e-6
_RECOUNT_LABELS = 4.0  # for each column of a matrix that is counted anew
_run_coins = partial(run_one_coin, smoothing=64.0)  # a stand-in, so it stays close to the vote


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
    source, plain = as_source(data, weights, task_weights), as_source(data, None, None)
    labels = plain.sample.data.in_numpy()
    if labels.scale:
        tol = LARGE_TOL if tol is None else tol
        return run_raters(source.sample, gold, CORRELATION, tol, max_steps)
    tol = (TOL if len(sample(labels)) == source.labels else LARGE_TOL) if tol is None else tol
    options: dict[str, Any] = {"tol": tol, "max_steps": max_steps}
    options |= {} if smoothing is None else {"smoothing": smoothing}
    start = start if gold is None else None  # it may have the classes in another order
    fit: Any = partial(_fit, start=start, prior=prior, history=history, **options)

    weighted = weights is not None or task_weights is not None
    with on_numpy() if weighted else nullcontext():
        first = make_plan(labels, source.labels, ordered and len(labels.classes) > 2, history)
        fits = fit(first, plain)
        plan = revise(first, labels, fits[-1].params, gold)
        fits = fits if plan is first else fit(plan, plain)
        rule, held_out = _rule(plan, fits, labels), None
        if plan.models == GRADES:
            discounts = grader_discounts(labels, plan.worker_weights, fits[0].params)
            rule = rule._replace(per_worker={**rule.per_worker, "discounts": discounts})
        if gold is not None and (known := gold >= 0).any():
            rule, held_out = recalibrate(rule, labels.select(known), gold[known])
    if weighted:
        _, per_worker, shared = _rule(plan, fits := fit(plan, source), labels)
        rule = Rule(rule.name, {**rule.per_worker, **per_worker}, {**rule.shared, **shared})

    last = fits[-1]
    params = last.params if plan.order is first.order else reorder(last.params, plan.order)
    if plan.models == RULES:
        params = with_own_shares(params, labels)
    else:
        params = _recounted(params, rule, source.sample, gold, history)
    params = params if prior is None else params._replace(prior=xp.asarray(prior))
    told = plan.notes if plan.follows_vote else (pool(plan.models, VOTE_WEIGHT), *plan.notes)
    unused = last.unused + ("start",) * (start is None)
    ending = last.converged, last.steps, told, plan.warnings
    return Estimate(params, None, *ending, rule, held_out, unused=unused)


def _fit(
    plan: Plan, source: Source, start: Any, prior: Any, history: Any, **options: Any
) -> list[Estimate]:
    """Each model of the plan, with the classes in the crowd's order. The best comes last."""
    if (plan.worker_weights != 1).any():  # labels without weights take a faster E-step
        source = source.weighted(plan.worker_weights)  # type: ignore[arg-type]
    back = np.argsort(plan.order)
    prior = None if prior is None else xp.asarray(prior)[back]
    history = history and replace(history, counts=history.counts[..., back])
    data, *weights = (held := source.sample).data, held.weights, held.task_weights
    if plan.models == RULES:  # no weight of a label or task changes how often a rule fires
        return [Estimate(fit_rules(data, prior), unused=("start", "history", *options))]
    if plan.models == EM:
        return [run_shrunk_em(source, start, prior, history, **options)]
    if plan.models == PAIRS:
        spa = run_spa(source).params
        kl = run_spa_kl(source, start=start or spa, prior=prior, **options)
        fits = [Estimate(spa if prior is None else spa._replace(prior=prior)), kl]
    else:  # these have few parameters, so a streamed job's sample will do
        prior = shrunk_shares(data) if plan.wide and prior is None else prior
        run: Any = run_ordinal if plan.models == GRADES else _run_coins
        fits = [run(data, *weights, prior=prior, **options)._replace(unused=("start",))]
    return [x._replace(params=history.blended_with(x.params)) if history else x for x in fits]


def _rule(plan: Plan, fits: list[Estimate], data: Annotations) -> Rule:
    """The pool of these fits."""
    confusions, priors = zip(*(fit.params for fit in fits), strict=True)
    each: Any = confusions[0][:, 0, 0] if plan.wide else xp.stack(confusions, axis=1)
    per_worker = {"accuracies" if plan.wide else "confusions": each}
    if (plan.worker_weights != 1).any():
        per_worker["worker_weights"] = plan.worker_weights
    shared = {
        "priors": xp.stack(priors),
        "model_weights": np.full(len(fits), 1 / len(fits)),
        "correlation": CORRELATION * (plan.models != RULES),  # a rule's weight allows for it
        "vote_weight": 1.0 if plan.follows_vote else VOTE_WEIGHT,
        "order": plan.order,
    }
    shared |= {"evidence_votes": EVIDENCE_VOTES} if has_informative_evidence(data) else {}
    return Rule("pooled", per_worker, shared)


def _recounted(
    params: Params, rule: Rule, labels: InMemory, gold: Any, history: WorkerHistory | None
) -> Params:
    """The models know nothing of a worker without weight, nor of the known answers.

    So that worker's matrix, or with known answers all, is counted against the final probabilities.
    """
    silent = np.reshape(rule.per_worker.get("worker_weights", 1) == 0, (-1, 1, 1))
    if gold is None and not silent.any():
        return params
    beliefs = fix_known(rule.apply(params, labels.data, labels.weights), gold)
    beliefs = weigh(beliefs, labels.task_weights, "task")
    answers = tally(labels.data, beliefs, labels.weights) + (history.counts if history else 0)
    usual = xp.where(silent, answers.sum(axis=2, keepdims=True) + TRACE, params.confusion)
    pseudo = pseudo_counts(normalise(params._replace(confusion=usual)), _RECOUNT_LABELS)
    counted = normalise(tree_map(xp.add, Params(answers, beliefs.sum(axis=0)), pseudo))
    if gold is not None:
        return counted
    return params._replace(confusion=xp.where(silent, counted.confusion, params.confusion))
