"""The choices of `auto`: which workers count, and which model is fitted."""

from typing import Any, NamedTuple

import numpy as np

from jaxds._numerics.backend import tree_map
from jaxds.checks import design
from jaxds.checks.dependence import find_copies
from jaxds.checks.design import least_margin
from jaxds.checks.flags import losing_camp
from jaxds.checks.habits import are_rules, constant_workers
from jaxds.checks.sampling import sample
from jaxds.data import Annotations
from jaxds.estimators.known import known_order
from jaxds.estimators.recipes import run_shrunk_em
from jaxds.estimators.source import Source
from jaxds.model.crowd import implied_params
from jaxds.model.params import Params
from jaxds.moments.cells import count_pairs
from jaxds.parts.one_coin import needs_no_matrices

MATRICES, COINS, GRADES, RULES = "matrices", "coins", "grades", "rules"  # the models
_MOST_WORK = 60_000_000  # cells times classes up to which the pairs are worth their time
_LEAST_MARGIN, _TOL = 0.1, 1e-4
_SMOOTHING = 2.0  # of the fit that is tested. With more, its own bias would pass for misfit
_TEST_WORK, _LEAST_STEPS = 2**22, 16  # its parameters times its steps, and its steps
_FITS, _FAILS = 2.0, 4.0  # the z-scores of misfit between which the likelihood loses its weight


class Plan(NamedTuple):
    """What `auto` decided. Derivatives in the weights of labels and tasks hold it fixed."""

    model: str
    worker_weights: np.ndarray
    likelihood: float = 0.0  # the weight of EM's matrices beside those of the pairs
    start: Params | None = None  # EM's fit to the sample
    order: Any = None  # the crowd's name for each class, where known answers show another
    wide: bool = False  # whether matrices cannot be afforded
    follows_vote: bool = False
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


def make_plan(data: Annotations, labels: int, ordered: bool, history: Any) -> Plan:
    """From the labels alone. `data` may be a sample of so many `labels`."""
    part, (_, workers, classes) = sample(data), data.shape
    if are_rules(part):
        note = (
            "The answers come from rules that each name one class or abstain. A rule counts for "
            "more if it fires seldom. Only known answers (--gold) can show how often it is right."
        )
        return Plan(RULES, np.ones(workers), notes=(note,))
    weights = find_copies(data).weights * ~constant_workers(part)
    counts = weights > 0
    obstacle = None if history and history.covers_most else design.obstacle(part, counts)
    warnings = [*find_copies(data).warnings]
    cells = min(count_pairs(data) * labels / len(data), (workers * classes) ** 2 / 2)

    model = MATRICES
    if wide := needs_no_matrices(data, ordered, history):
        model = COINS
        warnings.append(
            f"too few labels for full matrices: {labels:,} for {classes:,} classes. So each worker "
            "has one accuracy, and is taken to spread its errors evenly. Merge rare classes to "
            "learn more"
        )
    elif (effect := design.assignment_effect(part)) > design.SORTED:
        model = COINS
        warnings.append(
            f"each worker saw mostly one class: who was given which tasks explains {effect:.0%} of "
            "the agreement. Confusion matrices would mistake that for a bias, so each worker gets "
            "one accuracy instead. Shuffle the tasks before handing them out"
        )
    elif ordered:
        model = GRADES
    known = labels + (history.labels.sum() if history else 0)
    if model == MATRICES and known < (parameters := workers * classes * (classes - 1)):
        warnings.append(
            f"too few labels for full matrices: {labels:,} for {parameters:,} parameters. They "
            "rest mostly on the vote. Give each worker more tasks, or merge classes"
        )
    # Where nothing checks the workers, what else is known of the tasks still can.
    follows_vote = bool(obstacle) and not design.has_informative_evidence(part)
    if follows_vote:
        warnings.append(
            f"{obstacle}, so there is nothing to learn: auto follows the vote and claims no "
            "certainty. Have more workers share the tasks, or give known answers (--gold)"
        )
    plan = Plan(model, weights, 1.0, None, None, wide, follows_vote, (), (*warnings,))
    has_pairs = not obstacle and cells * classes <= _MOST_WORK
    return _weigh_likelihood(plan, part, history) if model == MATRICES and has_pairs else plan


def _weigh_likelihood(plan: Plan, part: Annotations, history: Any) -> Plan:
    """The likelihood is efficient where the model holds, and the pairs are robust where not."""
    steps = _TEST_WORK // (len(part.workers) * len(part.classes) ** 2)
    if steps < _LEAST_STEPS:  # the sample then has too few labels for each parameter to test
        return plan._replace(likelihood=0.0)
    weights = plan.worker_weights[part.worker]
    source = Source(part, weights if (weights != 1).any() else None)
    fitted = run_shrunk_em(source, None, None, history, _SMOOTHING, tol=_TOL, max_steps=steps).crowd
    misfit = design.overdispersion(part, params := implied_params(fitted, part), weights)
    weight = float(np.interp(misfit, (_FITS, _FAILS), (1, 0)))
    return plan._replace(likelihood=weight, start=params)


def revise(plan: Plan, data: Annotations, params: Params, gold: np.ndarray | None) -> Plan:
    """What only a first fit can show. The plan itself is returned if that is nothing."""
    part, params = sample(data), tree_map(np.asarray, params)
    if plan.model == RULES or plan.follows_vote:
        return plan
    if plan.model != COINS and (camp := losing_camp(part, params, data, gold)).any():
        return plan._replace(worker_weights=plan.worker_weights * ~camp, start=None)
    lacks_margin = plan.model == MATRICES and least_margin(params, part.load) < _LEAST_MARGIN
    if lacks_margin and design.has_one_common_class(part, plan.worker_weights > 0):
        note = (
            "Each worker gets one accuracy in place of a confusion matrix, because matrices would "
            "confuse ambiguous tasks with the rare class."
        )
        return plan._replace(model=COINS, notes=(*plan.notes, note))
    if gold is None or plan.wide:
        return plan
    order = np.asarray(known_order(params, data, gold))
    return plan if (order == np.arange(len(order))).all() else plan._replace(order=order)
