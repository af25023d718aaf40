"""The methods that stream. Each matches its namesake in `estimators.recipes`.

A method takes `Partitions` and the options that it has a use for, and runs in float64.
"""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxds.data import Annotations
from jaxds.estimators import em, kl
from jaxds.estimators.gold import use_gold
from jaxds.estimators.recipes import TOL
from jaxds.estimators.spa import SMOOTHING, spa
from jaxds.model import Params, evidence, infer, tally
from jaxds.rules import Rule
from jaxds.solve import MAX_STEPS, Solution, hold_prior, interior, regularised
from jaxds.solve.anderson import multiplicative
from jaxds.stream.partitions import Partitions
from jaxds.votes import pseudo_counts, vote_params


class Fitted(NamedTuple):
    """What a streamed method returns."""

    params: Params
    rule: Rule = Rule()  # how each partition is labelled
    converged: Any = True
    steps: Any = 0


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
    tol: float = TOL,
    max_steps: int = MAX_STEPS,
) -> Fitted:
    fit = partial(kl.fit_kl, solver=solver, weighting=weighting, tol=tol, max_steps=max_steps)
    start = start or jax.block_until_ready(spa(parts.moments))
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


STREAMED: dict[str, Callable[..., Fitted]] = {
    "auto": stream_spa_kl,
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
    tol: float,
    max_steps: int,
) -> Fitted:
    """The usual accelerated loop, run by Python so that a step can be a pass over the files."""

    def statistics(params: Params) -> tuple[Array, Params]:
        return jax.device_put(parts.sum(partial(_expect, jax.tree.map(np.array, params))))

    criterion, start = hold_prior(regularised(statistics, pseudo), start, prior)
    with jax.disable_jit():
        found = multiplicative(criterion, interior(start), tol, max_steps)
    return Fitted(found.params, converged=found.residual <= tol, steps=found.steps)


@jax.jit
def _expect(params: Params, data: Annotations, task_weights: Array) -> tuple[Array, Params]:
    """The E-step: the log-likelihood, and answers and classes counted against the posterior."""
    beliefs, likelihood = infer(params.prior, evidence(params, data))
    beliefs *= task_weights[:, None]
    return task_weights @ likelihood, Params(tally(data, beliefs), beliefs.sum(axis=0))
