"""The choices of `auto`: which workers count, which models are pooled, and with what weights."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxds._numerics.backend import on_numpy, tree_map
from jaxds.checks.agreement import vote_shares
from jaxds.checks.copies import find_copies
from jaxds.checks.flags import flag_workers
from jaxds.checks.habits import are_rules, constant_workers, given_answers
from jaxds.checks.misfit import (
    SORTED,
    assignment_effect,
    disagreement,
    error_correlation,
    least_margin,
)
from jaxds.checks.overlap import worker_groups
from jaxds.checks.sampling import sample
from jaxds.data import Annotations, take_labels
from jaxds.estimators.abstaining import fit_rules
from jaxds.estimators.auto.models import (
    Models,
    pairs_are_affordable,
    pairwise_start,
    shrinkage_target,
)
from jaxds.estimators.estimate import Estimate
from jaxds.estimators.gold import known_order, reorder
from jaxds.estimators.history import WorkerHistory
from jaxds.estimators.source import InMemory, Source
from jaxds.model.coins import is_too_wide
from jaxds.model.likelihood import posterior
from jaxds.model.params import Params
from jaxds.model.votes import pseudo_counts
from jaxds.notes import Note
from jaxds.notes import auto as notes
from jaxds.parts.grades import distances

# `python -m experiments tuning` chooses these, and scores them on data that did not choose them.
SMOOTHING = 12.0  # EM's pseudo-labels
HALF_MISFIT = 0.01  # the correlation of errors at which the misfit is a half
TEMPERING = 0.55  # the pool's ρ at a misfit of 1
VOTE_WEIGHT = 0.05
_GRADER_GAIN = 2.0  # a fit hides part of a grader's correlation, so it is scaled up
_INFORMATIVE = 0.3  # the spread of the tasks' log-priors from which they stand for a third worker
_MARGINS = 0.1, 0.2  # below the second the weight begins to move to one-coin
TOL, LARGE_TOL = 1e-6, 1e-4  # the second, still below sampling error, spares a large job steps


class Plan(NamedTuple):
    """What `auto` decided. Derivatives in the weights of labels and tasks hold it fixed."""

    models: Models
    fits: dict[str, Estimate]
    model_weights: dict[str, float]
    worker_weights: np.ndarray
    order: np.ndarray
    tempering: float
    vote_weight: float
    notes: list[Note]
    warnings: list[Note]
    discounts: np.ndarray | None = None  # as in `pooled`
    unused: tuple[str, ...] = ()  # as in `Estimate`
    too_wide: bool = False  # whether one-coin stands alone, because matrices cannot be afforded


class Settings(NamedTuple):
    """The user's options."""

    start: Params | None
    gold: np.ndarray | None
    prior: Any
    ordered: bool
    smoothing: float | None
    tol: float | None
    max_steps: int
    history: WorkerHistory | None = None


def make_plan(source: Source, settings: Settings) -> Plan:
    """Fit the models, and weigh them by what the labels say of each."""
    whole = source.sample.data.in_numpy()
    part = sample(whole)
    if are_rules(part):
        return _rules_plan(whole, settings)
    copies, effect = find_copies(whole), assignment_effect(part)
    worker_weights = copies.weights * ~constant_workers(part)
    obstacle = _obstacle(part, worker_weights > 0)
    too_wide = needs_no_matrices(whole, settings.ordered, settings.history)
    plan = (
        _coins_alone(source, worker_weights, settings)
        if too_wide
        else _em_alone(source, whole, part, worker_weights, settings)
    )
    if obstacle and not (settings.history and settings.history.covers_most):
        warnings = [notes.nothing_to_learn(obstacle)] if settings.gold is None else []
        return plan._replace(vote_weight=1.0, warnings=[*copies.warnings, *warnings])
    if too_wide:
        return plan._replace(warnings=[*copies.warnings, *plan.warnings])
    if effect <= SORTED[0]:
        camp = _wrong_camp(part, plan.fits["em"].params, whole, settings.gold)
        if camp.any():
            plan = _em_alone(source, whole, part, worker_weights * ~camp, settings)
    plan = _pool(plan, source, part, copies.group, effect, settings.ordered)

    _, workers, classes = whole.shape
    told, warnings = plan.notes, [*copies.warnings, *plan.warnings]
    if settings.gold is None:
        warnings += disagreement(
            [x.params for x in plan.fits.values()], whole, plan.worker_weights > 0
        )
    labels = source.labels + (settings.history.labels.sum() if settings.history else 0)
    if not settings.ordered and labels < (parameters := workers * classes * (classes - 1)):
        warnings.append(notes.too_few_labels(source.labels, parameters))
    if len(part) < source.labels:
        told = [*told, notes.chosen_on_sample(len(part))]
    return plan._replace(notes=told, warnings=warnings)


def needs_no_matrices(data: Annotations, ordered: bool, history: WorkerHistory | None) -> bool:
    """Whether one-coin stands alone."""
    return is_too_wide(data) and not ordered and history is None


def _em_alone(
    source: Source,
    whole: Annotations,
    part: Annotations,
    worker_weights: np.ndarray,
    settings: Settings,
) -> Plan:
    """The plan for labels that follow the model: EM, started from the pairwise fit."""
    start, gold, prior, _, smoothing, tol, max_steps, history = settings
    labels = weigh_workers(InMemory(whole), worker_weights)
    pairwise = pairwise_start(labels, weigh_workers(InMemory(part), worker_weights))
    if history is not None:
        pairwise = history.blended_with(pairwise._replace(prior=history.prior))
    # All is fitted in the crowd's order of the classes, which the known answers may overrule.
    order = np.arange(len(whole.classes))
    if gold is not None and whole.task_evidence is None:
        order = np.asarray(known_order(pairwise, whole, gold))
    target = shrinkage_target(whole, pairwise, labels.weights)
    pseudo = pseudo_counts(target, SMOOTHING if smoothing is None else smoothing)
    if history is not None:
        history = replace(history, counts=history.counts[..., np.argsort(order)])
        pseudo = history.added_to(pseudo)
    models = Models(
        None if prior is None else np.asarray(prior)[np.argsort(order)],
        (TOL if len(part) == source.labels else LARGE_TOL) if tol is None else tol,
        max_steps,
        history,
        smoothing,
        pairwise,
        pairwise if start is None else reorder(tree_map(np.asarray, start), np.argsort(order)),
        pseudo,
    )
    fits = {"em": models.fit("em", weigh_workers(source, worker_weights))}
    return Plan(models, fits, {"em": 1.0}, worker_weights, order, 0.0, VOTE_WEIGHT, [], [])


def _coins_alone(source: Source, worker_weights: np.ndarray, settings: Settings) -> Plan:
    """The plan for very many classes and few labels: one accuracy a worker."""
    classes, weights = len(source.sample.data.classes), {"one-coin": 1.0}
    tol = TOL if settings.tol is None else settings.tol
    prior = _shrunk_shares(source.sample.data) if settings.prior is None else settings.prior
    models = Models(prior, tol, settings.max_steps)
    fits = {"one-coin": models.fit("one-coin", weigh_workers(source, worker_weights))}
    told = (
        [notes.pool(weights, None, VOTE_WEIGHT)],
        [notes.too_many_classes(source.labels, classes)],
    )
    choices = weights, worker_weights, np.arange(classes), 0.0, VOTE_WEIGHT
    return Plan(models, fits, *choices, *told, unused=("start", "smoothing"), too_wide=True)


def _shrunk_shares(data: Annotations) -> np.ndarray:
    """The vote's shares of the classes, evened out as far as chance explains their differences.

    A fitted prior would let the one or two tasks of a class vouch for themselves. This is the
    posterior mean under a gamma-Poisson model, whose spread is matched to that of the counts.
    """
    tasks = vote_shares(data.in_numpy())[data.answered()].sum(axis=0)
    tasks += tasks.mean() ** 2 / max(tasks.var() - tasks.mean(), 1e-9)
    return tasks / tasks.sum()


def _rules_plan(data: Annotations, settings: Settings) -> Plan:
    """The plan for labelling rules. A rule names its own class, so their order is not in doubt."""
    params = fit_rules(data, settings.prior)
    models = Models(settings.prior, TOL, settings.max_steps, start=params)
    counted, order = np.ones(len(data.workers)), np.arange(len(data.classes))
    fits, told = {"rules": Estimate(params)}, [notes.rules()]
    plan = Plan(models, fits, {"rules": 1.0}, counted, order, 0.0, VOTE_WEIGHT, told, [])
    return plan._replace(unused=("start", "history", "smoothing", "tol", "max_steps"))


def _pool(
    plan: Plan, source: Source, part: Annotations, group: np.ndarray, effect: float, ordered: bool
) -> Plan:
    """Move weight from EM to other models, as far as the signs of misfit call for."""
    source, weights = weigh_workers(source, plan.worker_weights), plan.worker_weights[part.worker]
    if ordered:
        name, main = "ordinal", plan.models.fit("ordinal", source)
        score, others = distances(len(part.classes)), len(part) / len(part.tasks) - 1
        correlation, own = error_correlation(part, weights, main.params, group, score)
        # A grader who errs with its partners says less than one who errs alone.
        gain = _GRADER_GAIN * others
        plan = plan._replace(discounts=(1 + gain * correlation) / (1 + gain * own))
        margin = 1.0  # neighbouring grades can lack a margin without being made up
    else:
        name, main = "em", plan.fits["em"]
        correlation, _ = error_correlation(part, weights, main.params, group, None)
        margin = least_margin(main.params, np.bincount(part.worker, weights, len(part.workers)))
    misfit = correlation / (correlation + HALF_MISFIT)
    pairwise = misfit if misfit and not ordered and pairs_are_affordable(source) else 0.0
    supported, assigned = _ramp(margin, _MARGINS), _ramp(effect, SORTED)
    matrices = supported * (1 - assigned)
    model_weights = {
        "spa": matrices * pairwise / 2,
        "kl": matrices * pairwise / 2,
        name: matrices * (1 - pairwise),
        "one-coin": 1 - matrices,
    }
    used = {model: weight for model, weight in model_weights.items() if weight > 0}
    fits = {model: main if model == name else plan.models.fit(model, source) for model in used}
    if not assigned:
        fits[name] = main  # even without a weight it may be right, so the intervals span it
    told = [notes.pool(used, correlation, VOTE_WEIGHT)]
    told += [notes.class_without_support(margin)] if supported < 1 and not assigned else []
    warnings = [notes.tasks_sorted_by_class(effect)] if assigned else []
    return plan._replace(
        fits=fits,
        model_weights=model_weights,
        tempering=TEMPERING * misfit,
        notes=told,
        warnings=warnings,
    )


def _obstacle(data: Annotations, counted: np.ndarray) -> str | None:
    """Why the labels of the workers who count cannot tell who is right, if they cannot."""
    if np.count_nonzero(given_answers(data).sum(axis=0)) < 2:
        return "one class"
    if data.task_evidence is not None and np.std(data.task_evidence, axis=0).max() > _INFORMATIVE:
        return None  # the tasks' priors check the workers
    if not worker_groups(replace(take_labels(data, counted[data.worker]), share=None))[1].any():
        return "unchecked"
    return "one answer each" if np.count_nonzero(given_answers(data), axis=1).max() == 1 else None


@on_numpy()
def _wrong_camp(
    part: Annotations, params: Params, whole: Annotations, gold: np.ndarray | None
) -> np.ndarray:
    """Of two camps, the one that misses more known answers, or else the smaller. Usually nobody."""
    params = tree_map(np.asarray, params)
    flags = flag_workers(part, params, np.asarray(posterior(params, part)))
    if not flags.other_camp.any():
        return flags.other_camp
    camps = flags.other_camp, ~np.any(flags, axis=0)

    def standing(camp: np.ndarray) -> tuple[float, int]:
        rows = camp[whole.worker]
        truth = np.full(rows.sum(), -1) if gold is None else gold[whole.task[rows]]
        return np.sum(truth == whole.answer[rows]) / max(np.sum(truth >= 0), 1), rows.sum()

    return min(camps, key=standing)


def weigh_workers(source: Any, worker_weights: np.ndarray) -> Any:
    """Labels without weights take a faster E-step."""
    return source if (worker_weights == 1).all() else source.weighted(worker_weights)


def _ramp(value: float, ends: tuple[float, float]) -> float:
    """0 below the first end, 1 above the second, and linear between them."""
    return float(np.interp(value, ends, (0, 1)))
