"""The default method. It lets the labels say how far Dawid-Skene can be trusted.

1. Near copies share one worker_weights.
2. The pairwise fit starts an EM that is shrunk toward simple workers.
3. What that model leaves of the correlation between workers, the echo, discounts their evidence.
4. Where the echo is strong, subtypes of tasks replace the model if they predict better.
5. The result is mixed with the vote: a little, more with the echo, and wholly where the labels
   cannot tell who is right.
"""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jaxds._numerics.backend import Array, on_numpy, tree_map
from jaxds.data import Annotations
from jaxds.estimators.auto.calibration import refine
from jaxds.estimators.auto.checks import Echo, find_copies, measure_echo, nothing_to_learn
from jaxds.estimators.auto.choice import Choice
from jaxds.estimators.auto.job import Job
from jaxds.estimators.auto.matrices import (
    choose_grades,
    fit_matrices,
    pairwise_start,
    shrinkage_target,
)
from jaxds.estimators.auto.subtypes import choose_subtypes
from jaxds.estimators.estimate import Estimate
from jaxds.estimators.gold import count_known, known_order, reorder
from jaxds.estimators.ordinal import distances
from jaxds.estimators.recipes import from_solution
from jaxds.estimators.source import Source
from jaxds.model.params import Params
from jaxds.model.votes import pseudo_counts
from jaxds.model.weights import Weights
from jaxds.solve.fixed_point import MAX_STEPS

SMOOTHING = 12.0
TOL, LARGE_TOL = 1e-6, 1e-4  # the second, still below sampling error, spares a large job steps
_STRONG = 0.02  # the echo from which subtypes are tried
_MOST_DOUBT = 0.5
# Three numbers a worker hide less of the echo. The vote, blind to the order, gains no weight.
_ORDERED_GAIN = 2.0
_FOLLOWS_VOTE = "so there is nothing to learn: auto follows the vote and claims no certainty"


class Tuning(NamedTuple):
    """The constants that `python -m experiments tuning` chose."""

    # A fit hides most of the echo, by taking shared mistakes for the truth.
    gain: float = 6.0
    echo_labels: float = 20.0  # that draw a worker's echo toward the crowd's
    least_doubt: float = 0.05
    doubt_per_echo: float = 2.0


def run_auto(
    data: Annotations | Source,
    weights: Weights = None,
    task_weights: Weights = None,
    *,
    start: Params | None = None,
    gold: np.ndarray | None = None,
    prior: Array | None = None,
    ordered: bool = False,
    smoothing: float = SMOOTHING,
    tol: float | None = None,
    max_steps: int = MAX_STEPS,
    seed: int = 0,
    tuning: Tuning = Tuning(),  # noqa: B008
) -> Estimate:
    """Choose without the weights, so that derivatives in them hold the choices fixed."""
    if not isinstance(data, Annotations):
        known = {"start": start, "gold": gold, "prior": prior, "ordered": ordered, "seed": seed}
        return _stream(data, smoothing, tol, max_steps, **known)
    with nullcontext() if weights is None and task_weights is None else on_numpy():
        job = Job(data.in_numpy(), gold, prior, ordered and len(data.classes) > 2)
        sample = job.sample()
        obstacle = nothing_to_learn(sample.data)
        worker_weights, warnings = (None, []) if obstacle else find_copies(sample.data)
        job, sample = (
            replace(job, worker_weights=worker_weights),
            replace(sample, worker_weights=worker_weights),
        )

        rough = pairwise_start(job, sample)
        # All is fitted in the crowd's order of the classes, which the known answers may overrule.
        order = np.arange(data.shape[2]) if gold is None else known_order(rough, job.data, gold)
        job, sample = job.in_order(order), sample.in_order(order)
        start = rough if start is None else reorder(tree_map(np.asarray, start), np.argsort(order))
        pseudo = pseudo_counts(shrinkage_target(job.data, rough, job.cast(), job.gold), smoothing)
        if tol is None:
            tol = TOL if sample.data is job.data else LARGE_TOL
        fit = partial(fit_matrices, job, pseudo, tol=tol, max_steps=max_steps)
        solution = fit(start, None, None)
        echo = measure_echo(
            sample.labels, solution.params, np.eye(data.shape[2]), tuning.echo_labels
        )

        choice = None
        if not obstacle and echo.crowd > _STRONG:
            choice = choose_subtypes(job, sample, solution.params, pseudo, seed)
        if choice is None and job.ordered:
            choice = choose_grades(job)
            tuning = tuning._replace(gain=_ORDERED_GAIN, doubt_per_echo=0.0)
            echo = measure_echo(
                sample.labels, choice.model, distances(data.shape[2]), tuning.echo_labels
            )
        choice = choice or Choice(
            "a confusion matrix for each worker",
            solution.params,
            lambda *weights: fit(solution.params, *weights).params,
        )

        vote_weight = min(tuning.least_doubt + tuning.doubt_per_echo * echo.crowd, _MOST_DOUBT)
        discounts = {
            "worker_weights": worker_weights,
            "correlation": tuning.gain * echo.workers if echo.crowd else None,
        }
        hedges: dict[str, Any] = {"vote_weight": 1.0 if obstacle else vote_weight, "order": order}
        if gold is not None and (gold >= 0).any():
            hedges |= refine(*choice.assemble(discounts, hedges), job.data, gold)

    if weights is not None or task_weights is not None:
        choice = choice._replace(model=choice.refit(weights, task_weights))
    params, rule = choice.assemble(discounts, hedges)
    notes = () if obstacle else (_describe(choice.name, echo, vote_weight),)
    warnings += [f"{obstacle}, {_FOLLOWS_VOTE}"] if obstacle else _too_few_labels(job)
    return Estimate(params, None, solution.converged, solution.steps, notes, (*warnings,), rule)


def _stream(
    source: Source, smoothing: float, tol: float | None, max_steps: int, **known: Any
) -> Estimate:
    """`auto` on the sample. If it chooses plain matrices, passes over all labels refine them."""
    sample, gold = source.sample.data, known["gold"]
    found = run_auto(sample, smoothing=smoothing, tol=tol, max_steps=max_steps, **known)
    if len(sample) == source.labels:
        return found
    rule, drawn = found.rule, f"a sample of {len(sample):,} labels"
    if known["ordered"] or "subtype_confusion" in rule.per_worker:
        return found._replace(notes=(*found.notes, f"auto was fitted to {drawn}"))
    if "worker_weights" in rule.per_worker:
        source = source.weighted(rule.per_worker["worker_weights"])
    pseudo = pseudo_counts(found.params, smoothing)
    if gold is not None:
        pseudo = tree_map(np.add, pseudo, count_known(source.sample, gold))
        source = source.without(gold)
    stopping = {"tol": LARGE_TOL if tol is None else tol, "max_steps": max_steps}
    refined = source.fit_em(
        found.params, target=pseudo, smoothing=1.0, prior=known["prior"], **stopping
    )
    notes = *found.notes, f"auto made its choices on {drawn}, and fitted the matrices to all"
    warnings = tuple(f"in {drawn}, {warning}" for warning in found.warnings)
    return from_solution(refined)._replace(rule=rule, notes=notes, warnings=warnings)


def _describe(choice: str, echo: Echo, vote_weight: float) -> str:
    errors = "Workers' errors look independent"
    if echo.crowd:
        errors = f"Workers' errors have a correlation of {echo.crowd:.3f}, which discounts them"
    return f"auto chose {choice}. {errors}, and the vote has a weight of {vote_weight:.0%}"


def _too_few_labels(job: Job) -> list[str]:
    _, workers, classes = job.data.shape
    parameters = workers * classes * (classes - 1)
    if job.ordered or len(job.data) >= parameters:
        return []
    return [
        f"too few labels for full matrices: {len(job.data):,} for {parameters:,} parameters. "
        "They rest mostly on each worker's accuracy and habits"
    ]
