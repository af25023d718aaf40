"""A crowd as a method of `jaxds.fit`: a user's own, one-coin, MACE and GLAD."""

from dataclasses import replace
from typing import Any

from jaxds._numerics.arrays import safe_log
from jaxds._numerics.backend import Array, ArrayLike, special, tree_map, xp
from jaxds._numerics.trees import is_float, map_leaves
from jaxds.data import Annotations
from jaxds.estimators import estimate
from jaxds.estimators.calibration import Calibration
from jaxds.estimators.crowd import with_shares
from jaxds.estimators.em import SMOOTHING
from jaxds.estimators.estimate import Estimate
from jaxds.estimators.gold import count_known, fix_known
from jaxds.estimators.history import WorkerHistory
from jaxds.estimators.source import Source, as_source
from jaxds.model.coins import coins_against_vote
from jaxds.model.crowd import Crowd, check_distributions, is_dawid_skene
from jaxds.model.params import Params
from jaxds.model.votes import tally_votes, vote_prior
from jaxds.model.weights import Weights
from jaxds.parts import GLAD, MACE, Grades, KnownShares, OneCoin, Shares
from jaxds.solve.loop import MAX_STEPS

TOL = 1e-7  # the core goes further by default, for the sake of finite differences


def run_crowd(
    data: Annotations | Source,
    weights: Weights = None,
    task_weights: Weights = None,
    *,
    crowd: Crowd,
    criterion: str = "likelihood",
    gold: ArrayLike | None = None,
    prior: ArrayLike | None = None,
    history: WorkerHistory | None = None,
    solver: Any = None,
    tol: float = TOL,
    max_steps: int = MAX_STEPS,
) -> Estimate:
    source = as_source(data, weights, task_weights)
    crowd = crowd if prior is None else crowd._replace(truth=KnownShares(xp.asarray(prior)))
    crowd = map_leaves(lambda x: xp.asarray(x, float) if is_float(x) else x, crowd)
    crowd = with_shares(crowd, source.sample.data)
    source, known = with_known(source, crowd, criterion, gold, history)
    crowd, converged, steps = source.fit_crowd(crowd, criterion, known, solver, tol, max_steps)[:3]
    return Estimate(crowd, Calibration(), converged, steps, criterion=criterion)


def run_own_crowd(data: Annotations | Source, *weights: Weights, **options: Any) -> Estimate:
    check_distributions(options["crowd"], as_source(data, None, None).sample.data)
    return run_crowd(data, *weights, **options)


def run_one_coin(
    data: Annotations,
    weights: Weights = None,
    task_weights: Weights = None,
    *,
    start: Params | None = None,
    smoothing: float = SMOOTHING,
    tol: float = estimate.TOL,
    **options: Any,
) -> Estimate:
    """EM from the vote. Each worker gets `smoothing` pseudo-labels of the crowd's accuracy."""
    classes, (coins, tasks) = len(data.classes), coins_against_vote(data, weights, task_weights)
    answers = OneCoin.from_counts(coins, classes, smoothing)
    if start is not None:
        right = start.confusion.trace(axis1=1, axis2=2) / classes
        answers = answers._replace(odds=special.logit(right.clip(1e-6, 1 - 1e-6)))
    truth = Shares(tasks, smoothing * vote_prior(tasks) / classes).update(tasks, data)
    return run_crowd(data, weights, task_weights, crowd=Crowd(answers, truth), tol=tol, **options)


def run_grades(
    data: Annotations, *weights: Weights, smoothing: float = SMOOTHING, **options: Any
) -> Estimate:
    """EM for ordered classes, from the vote."""
    counts, tasks = tally_votes(data, *weights, sharpness=1)
    truth = Shares(tasks, xp.ones(())).update(tasks, data)
    crowd = Crowd(Grades.from_counts(counts, data, smoothing), truth)
    return run_crowd(data, *weights, crowd=crowd, **options)


def run_mace(data: Annotations | Source, *weights: Weights, **options: Any) -> Estimate:
    """As in its paper, the classes are equally likely."""
    names = as_source(data, None, None).sample.data
    options.setdefault("crowd", Crowd(MACE.of(names), KnownShares.of(names)))
    return run_crowd(data, *weights, **options)


def run_glad(data: Annotations, *weights: Weights, **options: Any) -> Estimate:
    """As in its paper, the classes are equally likely."""
    options.setdefault("crowd", Crowd(GLAD.of(data), KnownShares.of(data)))
    return run_crowd(data, *weights, **options)


def with_known(
    source: Any, crowd: Crowd, criterion: str, gold: ArrayLike | None, history: WorkerHistory | None
) -> tuple[Any, Params | None]:
    """The labels to fit, and the counts that the known answers and the history add to theirs.

    Where counts cannot stand for a task, its known class is evidence that rules the others out.
    """
    data, known = source.sample.data, []
    if history is not None:
        known.append(Params(xp.asarray(history.counts), xp.zeros(len(data.classes))))
    if gold is not None and is_dawid_skene(crowd, data, criterion == "pairs"):
        known.append(count_known(source.sample, gold))
        source = source.without(gold)
    elif gold is not None:
        evidence: Array = safe_log(fix_known(xp.ones(data.shape[::2]), gold))
        evidence += 0 if data.task_evidence is None else data.task_evidence
        source = replace(source, data=replace(data, task_evidence=evidence))
    return source, tree_map(lambda *counts: sum(counts), *known) if known else None
