"""The classes' shares in some tasks, which may differ from the prior that a model was fitted to.

Averaging the probabilities would draw the shares toward that prior. So the prior is fitted anew to
those tasks, with the confusion matrices held fixed (Saerens, Latinne and Decaestecker, 2002).
"""

from typing import Any

import numpy as np

from jaxds._numerics.backend import on_numpy, xp
from jaxds._numerics.trees import Flat
from jaxds.analysis.information import count_trials, models_of
from jaxds.analysis.interval import Interval, spanning
from jaxds.fitting.result import Result
from jaxds.model.likelihood import posterior
from jaxds.solve.loop import Stopping
from jaxds.solve.updates import largest_change, settle

_TOL, _MAX_STEPS = 1e-6, 1000


def shares_by_model(
    result: Result, group: np.ndarray, groups: int, level: float = 0.95
) -> Interval:
    """Each class's share in each group of tasks, (groups, classes). -1 is no group.

    An interval spans those of the result's matrices, of the models that it pools, and of the mean
    of its probabilities. Like them it takes the matrices to be right, and the same in all groups.
    """
    data, classes = result.data, len(result.data.classes)
    weights = result.rule.per_worker.get("worker_weights")
    with on_numpy():
        likelihoods = [
            np.asarray(
                posterior(
                    model._replace(prior=xp.ones(classes)),
                    data,
                    None if weights is None else weights[data.worker],
                )
            )
            for model in (result.params, *models_of(result))
        ]
    # Labels that cannot identify a model say nothing of the shares, unless known answers did.
    identified = result.predicted or count_trials(data)[1] > 0
    found = []
    for number in range(groups):
        own = np.flatnonzero((group == number) & result.answered)
        fits = [_fit_prior(likelihood[own]) for likelihood in likelihoods]
        mean = result.probabilities[own].sum(axis=0) / max(len(own), 1)
        variance = _variance(likelihoods[0][own], fits[0])
        found.append(spanning(fits[0], [*fits[1:], mean], variance, len(own) * identified, level))
    return Interval(*map(np.stack, zip(*found, strict=True)))


@on_numpy()
def _fit_prior(likelihood: np.ndarray) -> Any:
    """EM on the prior alone, with one pseudo-task spread over the classes."""
    tasks, classes = likelihood.shape

    def update(prior: np.ndarray) -> np.ndarray:
        return (prior * (likelihood.T @ (1 / (likelihood @ prior))) + 1 / classes) / (tasks + 1)

    stopping = Stopping(_TOL, _MAX_STEPS, residual=largest_change)
    return settle(update, Flat.of(np.full(classes, 1 / classes)), stopping).params


def _variance(likelihood: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """From the observed information, under the constraint that the shares sum to 1."""
    scores = likelihood / (likelihood @ prior)[:, None]
    covariance = np.linalg.inv(scores.T @ scores + np.diag(1 / (len(prior) * prior**2)))
    return np.maximum(covariance.diagonal() - covariance.sum(axis=1) ** 2 / covariance.sum(), 0)
