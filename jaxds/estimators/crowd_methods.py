"""A crowd as a method of `jaxds.fit`: a user's own, MACE and GLAD."""

from dataclasses import replace
from typing import Any

from jaxds._numerics.arrays import safe_log
from jaxds._numerics.backend import Array, ArrayLike, tree_map, xp
from jaxds._numerics.trees import is_float, map_leaves
from jaxds.data import Annotations
from jaxds.estimators.crowd import with_shares
from jaxds.estimators.estimate import Estimate
from jaxds.estimators.gold import count_known, fix_known
from jaxds.estimators.history import WorkerHistory
from jaxds.estimators.source import InMemory, Source, as_source
from jaxds.model.crowd import Crowd, check_distributions, factors
from jaxds.model.likelihood import posterior
from jaxds.model.params import Params
from jaxds.model.votes import counted_params
from jaxds.model.weights import Weights
from jaxds.parts import GLAD, MACE, KnownShares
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
    labels = source.sample
    crowd = crowd if prior is None else crowd._replace(truth=KnownShares(xp.asarray(prior)))
    crowd = map_leaves(lambda x: xp.asarray(x, float) if is_float(x) else x, crowd)
    crowd = with_shares(crowd, labels.data)
    check_distributions(crowd, labels.data)
    source, known = with_known(source, crowd, criterion, gold, history)
    solution = source.fit_crowd(crowd, criterion, known, solver, tol, max_steps)
    found = from_crowd(solution.params, labels, gold)
    return found._replace(converged=solution.converged, steps=solution.steps)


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
    if gold is not None and factors(crowd, data, criterion == "pairs").is_dawid_skene:
        known.append(count_known(source.sample, gold))
        source = source.without(gold)
    elif gold is not None:
        evidence: Array = safe_log(fix_known(xp.ones(data.shape[::2]), gold))
        evidence += 0 if data.task_evidence is None else data.task_evidence
        source = replace(source, data=replace(data, task_evidence=evidence))
    return source, tree_map(lambda *counts: sum(counts), *known) if known else None


def from_crowd(crowd: Crowd, labels: InMemory, gold: ArrayLike | None = None) -> Estimate:
    """A fitted crowd as a method's result, with the `Params` that it has or implies."""
    logs = factors(crowd, labels.data)
    if logs.is_dawid_skene:
        return Estimate(Params(*map(xp.exp, logs)), crowd=crowd)
    beliefs = posterior(crowd, labels.data, labels.weights)
    params = counted_params(
        labels.data, fix_known(beliefs, gold), labels.weights, labels.task_weights
    )
    params = params._replace(confusion=xp.exp(logs.answers)) if logs.by_worker else params
    return Estimate(params, beliefs, crowd=crowd)
