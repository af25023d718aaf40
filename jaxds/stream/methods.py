"""The methods that stream. Each matches its namesake in `estimators.recipes`.

A method takes `Partitions` and the options that it has a use for, and runs in float64.
"""

from collections.abc import Callable
from functools import partial, wraps
from operator import add
from typing import Any, NamedTuple

import numpy as np

from jaxds._numerics.backend import Array, tree_map
from jaxds.data import Annotations
from jaxds.estimators import auto, em, kl
from jaxds.estimators.gold import count_known, use_gold
from jaxds.estimators.recipes import TOL, kl_tolerance
from jaxds.estimators.spa import SMOOTHING, spa
from jaxds.model.likelihood import evidence, infer, tally
from jaxds.model.params import Params
from jaxds.model.rules import Rule
from jaxds.model.votes import pseudo_counts, vote_params
from jaxds.solve.anderson import multiplicative
from jaxds.solve.fixed_point import MAX_STEPS, Solution, hold_prior, regularised, solve
from jaxds.stream.partitions import Partitions


class Fitted(NamedTuple):
    """What a streamed method returns."""

    params: Params
    rule: Rule = Rule()  # how each partition is labelled
    converged: Any = True
    steps: Any = 0
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


def stream_vote(parts: Partitions) -> Fitted:
    return Fitted(vote_params(parts.votes(sharpness=1)), Rule("vote"))


def stream_spa(parts: Partitions, *, smoothing: float = SMOOTHING) -> Fitted:
    return Fitted(spa(parts.moments, smoothing=smoothing))


def stream_spa_kl(
    parts: Partitions,
    *,
    start: Params | None = None,
    gold: bool = False,
    prior: np.ndarray | None = None,
    solver: Any = None,
    weighting: str | None = None,
    smoothing: float = kl.SMOOTHING,
    tol: float | None = None,
    max_steps: int = MAX_STEPS,
) -> Fitted:
    tol = kl_tolerance(parts.moments, tol)
    fit = partial(kl.fit_kl, solver=solver, weighting=weighting, tol=tol, max_steps=max_steps)
    start = start or spa(parts.moments)
    if not gold:
        return _fitted(fit(parts.moments, start, smoothing=smoothing, prior=prior))
    plain = fit(parts.moments, start, smoothing=smoothing).params
    start, _, pseudo = use_gold(plain, *parts.sample, None, None, smoothing)
    others = parts.without_gold().moments
    return _fitted(fit(others, start, smoothing=1.0, target=pseudo, prior=prior))


def stream_em(
    parts: Partitions,
    *,
    start: Params | None = None,
    gold: bool = False,
    prior: np.ndarray | None = None,
    smoothing: float = em.SMOOTHING,
    tol: float = TOL,
    max_steps: int = MAX_STEPS,
) -> Fitted:
    fit = partial(_fit_em, tol=tol, max_steps=max_steps)
    start = start or vote_params(parts.votes(sharpness=1), min(smoothing, 1.0))
    pseudo = pseudo_counts(vote_params(parts.votes()), smoothing)
    if not gold:
        return fit(parts, start, pseudo, prior)
    plain = fit(parts, start, pseudo, None).params
    start, _, target = use_gold(plain, *parts.sample, None, None, smoothing)
    return fit(parts.without_gold(), start, pseudo_counts(target, 1.0), prior)


@wraps(stream_em, assigned=())  # it takes the same options
def stream_spa_em(parts: Partitions, *, start: Params | None = None, **options: Any) -> Fitted:
    return stream_em(parts, start=start or spa(parts.moments), **options)


def stream_auto(
    parts: Partitions,
    *,
    start: Params | None = None,
    gold: bool = False,
    prior: Any = None,
    ordered: bool = False,
    smoothing: float = auto.SMOOTHING,
    tol: float | None = None,
    max_steps: int = MAX_STEPS,
    seed: int = 0,
) -> Fitted:
    """`auto` on the sample. If it chooses plain matrices, passes over all labels refine them."""
    sample, known = parts.sample.data, parts.sample.gold if gold else None
    stopping: dict[str, Any] = {"tol": tol, "max_steps": max_steps}
    options = {"start": start, "gold": known, "prior": prior, "ordered": ordered, "seed": seed}
    found = auto.run_auto(sample, smoothing=smoothing, **options, **stopping)
    rule = found.rule or Rule()
    fitted = Fitted(found.params, rule, found.converged, found.steps, found.notes, found.warnings)
    if len(sample) == parts.labels:
        return fitted
    drawn = f"a sample of {len(sample):,} labels"
    if ordered or "subtype_confusion" in rule.per_worker:
        return fitted._replace(notes=(*found.notes, f"auto was fitted to {drawn}"))
    worker_weights, pseudo = (
        rule.per_worker.get("worker_weights"),
        pseudo_counts(found.params, smoothing),
    )
    if known is not None:
        weights = None if worker_weights is None else worker_weights[sample.worker]
        pseudo = tree_map(add, pseudo, count_known(sample, known, weights, None)[0])
        parts = parts.without_gold()
    stopping["tol"] = auto.LARGE_TOL if tol is None else tol
    refined = _fit_em(parts, found.params, pseudo, prior, worker_weights, **stopping)
    notes = *found.notes, f"auto made its choices on {drawn}, and fitted the matrices to all"
    doubts = tuple(f"in {drawn}, {warning}" for warning in found.warnings)
    return refined._replace(rule=rule, notes=notes, warnings=doubts)


STREAMED: dict[str, Callable[..., Fitted]] = {
    "auto": stream_auto,
    "spa": stream_spa,
    "spa-kl": stream_spa_kl,
    "spa-em": stream_spa_em,
    "em": stream_em,
    "vote": stream_vote,
}


def _fitted(solution: Solution) -> Fitted:
    return Fitted(solution.params, converged=solution.converged, steps=solution.steps)


def _fit_em(
    parts: Partitions,
    start: Params,
    pseudo: Params,
    prior: np.ndarray | None,
    worker_weights: np.ndarray | None = None,
    *,
    tol: float,
    max_steps: int,
) -> Fitted:
    """The usual accelerated loop, in which a step is a pass over the files."""
    statistics = regularised(
        lambda params: parts.sum(partial(_expect, params, worker_weights)), pseudo
    )
    criterion, start = hold_prior(statistics, start, prior)
    return _fitted(solve(criterion, start, multiplicative, tol, max_steps))


def _expect(
    params: Params, worker_weights: np.ndarray | None, data: Annotations
) -> tuple[Array, Params]:
    """The E-step: the log-likelihood, and answers and classes counted against the posterior."""
    weights = None if worker_weights is None else worker_weights[data.worker]
    beliefs, likelihood = infer(params.prior, evidence(params, data, weights))
    return likelihood.sum(), Params(tally(data, beliefs, weights), beliefs.sum(axis=0))
