"""The classes' shares in some tasks, which may differ from the prior that a model was fitted to.

Averaging the probabilities would draw the shares toward that prior. So the prior is fitted anew to
those tasks, with the confusion matrices held fixed (Saerens, Latinne and Decaestecker, 2002).
"""

from typing import Any

import numpy as np

from jaxds._numerics.backend import xp
from jaxds._numerics.trees import Flat
from jaxds.analysis.information import count_trials
from jaxds.analysis.means import Grouping, Means
from jaxds.data import Groups
from jaxds.fitting.result import Fit
from jaxds.model.likelihood import posterior
from jaxds.solve.loop import Stopping
from jaxds.solve.updates import largest_change, settle

_TOL, _MAX_STEPS = 1e-6, 1000


def means_by_model(result: Fit, groups: Groups, grades: np.ndarray | None = None) -> Means:
    """In each group, each class's share, or the mean of the classes' `grades` from 0 to 1.

    An interval spans those of the result's matrices and of the mean of its probabilities.
    Like them it takes the matrices to be right, and the same in all groups.
    """
    data, classes = result.data, len(result.data.classes)
    weights = result.calibration.worker_weights
    blind = result.params._replace(prior=xp.ones(classes))
    likelihood = posterior(blind, data, None if weights is None else weights[data.worker])
    tasks = np.flatnonzero((groups.of_task >= 0) & result.answered)
    cluster = None if result.clusters is None else result.clusters[tasks]
    grouping = Grouping(groups.of_task[tasks], len(groups.names), cluster)
    values = np.eye(classes) if grades is None else grades[:, None]
    terms, shares, variances = np.empty((len(tasks), values.shape[1])), [], []
    for number in range(grouping.groups):
        members = tasks[rows := grouping.group == number]
        prior = _fit_prior(likelihood[members])
        shares.append([prior, result.probabilities[members].sum(axis=0) / max(len(members), 1)])
        scores = likelihood[members] / (likelihood[members] @ prior)[:, None]
        effect = _covariance(scores, prior) @ values
        terms[rows] = scores @ effect
        variances.append(np.sum(values * effect, axis=0).clip(0))
    fitted, *others = np.swapaxes(shares, 0, 1)
    estimate, variance = fitted @ values, np.array(variances)
    if cluster is not None:
        variance = np.maximum(variance, grouping.variance(terms))
    # No more trials than if every task's class were known. Labels that cannot identify a model say
    # nothing of the shares, unless known answers did.
    trials = grouping.size * estimate * (1 - estimate) / (fitted @ values**2 - estimate**2 + 1e-30)
    trials *= result.predicted or count_trials(data)[1] > 0
    others = [x @ values for x in others]
    return Means(estimate, variance, trials, grouping, terms, np.ones(len(tasks)), others)


def _fit_prior(likelihood: Any) -> Any:
    """EM on the prior alone, with one pseudo-task spread over the classes."""
    tasks, classes = likelihood.shape

    def update(prior: np.ndarray) -> np.ndarray:
        return (prior * (likelihood.T @ (1 / (likelihood @ prior))) + 1 / classes) / (tasks + 1)

    stopping = Stopping(_TOL, _MAX_STEPS, residual=largest_change)
    return settle(update, Flat.of(np.full(classes, 1 / classes)), stopping).params


def _covariance(scores: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """From the observed information, under the constraint that the shares sum to 1."""
    free = np.linalg.inv(scores.T @ scores + np.diag(1 / (len(prior) * prior**2)))
    return free - np.outer(free.sum(axis=1), free.sum(axis=1)) / free.sum()
