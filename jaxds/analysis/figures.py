"""The one source of each share and accuracy, with its interval.

A figure is that of the fitted model. Without known answers its interval comes from the curvature of
the likelihood. Random known answers give an interval that needs no model.

Real workers share mistakes, which no fit can see. So without known answers the default method
widens its intervals, by enough to cover the truth on public data (docs/results.md).
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from jaxds._numerics.backend import Shell, xp
from jaxds._numerics.machine import release_memory
from jaxds._numerics.trees import Flat
from jaxds.analysis.information import (
    count_trials,
    likelihood_fit,
    quick_intervals,
    recall_intervals,
)
from jaxds.analysis.intervals import LEVEL, Grouping, Interval, Means, exactly, wilson
from jaxds.analysis.prediction_powered import GoldFigures
from jaxds.checks.dependence import one_label_a_group
from jaxds.checks.scores import highest
from jaxds.data import Annotations, Groups, first_answers, votes_given
from jaxds.estimators.calibration import untempered
from jaxds.fitting.methods import METHODS
from jaxds.fitting.result import Fit
from jaxds.fitting.workflow import fit_with_history, run_once
from jaxds.io.read.ratings import as_numbers
from jaxds.model.crowd import implied_params
from jaxds.model.likelihood import posterior
from jaxds.model.params import Params
from jaxds.parts import Shares
from jaxds.parts.common import log_odds
from jaxds.solve.fixed_point import iterate_update, largest_change
from jaxds.solve.loop import Stopping

_TOL, _MAX_STEPS = 1e-6, 1000
# The share of labels that shared mistakes may have made wrong: a multiple of the labels' mean
# uncertainty, up to a limit.
_SHARED, _MOST_SHARED = 2.2, 0.45


class Figures(Shell):
    """Those of one result. Each is computed when it is first asked for, and then kept."""

    result: Fit
    data: Annotations

    def __init__(self, result: Fit, level: float = LEVEL) -> None:
        self.result, self.data, self.level = result, result.data, level

    @cached_property
    def judged(self) -> Fit:
        """The fit that judges the workers.

        A saved model takes a new spammer for an average worker. So after `predict` this is a fit
        to the new labels, with the model as its history.
        """
        result = self.result
        if not result.predicted or result.past is None:
            return result
        return fit_with_history(
            partial(run_once, method=METHODS["auto"]), self.data, result.past.record
        )

    @cached_property
    def gold(self) -> GoldFigures | None:
        """The figures that rest on random known answers, if there are any."""
        return GoldFigures(self.result) if self.result.has_random_gold else None

    @cached_property
    def shared_error(self) -> float:
        """The share of wrong labels that the intervals allow for, beyond those of the model."""
        result = self.result
        doubt = 1 - result.confidence[result.answered].mean()
        return min(_SHARED * doubt, _MOST_SHARED) * (result.method == "auto")

    def with_shared_errors(self, right: Interval) -> Interval:
        """For probabilities of a right answer, which shared mistakes make look too high."""
        return right.widened(self.shared_error * right.estimate, self.shared_error / 10)

    def with_moved_tasks(self, shares: Interval) -> Interval:
        """For shares of the classes, which known answers would measure instead."""
        moved = self.shared_error * min(0.3, 2 / len(self.data.classes))
        return shares if self.gold else shares.widened(moved, moved)

    @cached_property
    def accuracy(self) -> Interval:
        """Each worker's share of right answers."""
        if self.gold is None:
            return self.with_shared_errors(self.model_intervals[0])
        measured = self.gold.accuracy(self.level).around(self.result.params.accuracy)
        return self._or_by_model(measured, lambda: self.model_intervals[0])

    @cached_property
    def recall(self) -> Interval:
        """Each worker's share of right answers in each class, (workers, classes)."""

        def by_model() -> Interval:
            if self.result.uses_curvature:
                return self._of_crowd[2]
            return recall_intervals(self.judged, self.likelihood_fit, self.level)

        if self.gold is None:
            return self.with_shared_errors(by_model())
        measured = Interval(*(x.diagonal(axis1=1, axis2=2) for x in self.gold_confusion))
        return self._or_by_model(measured, by_model)

    def _or_by_model(self, measured: Interval, by_model: Callable[[], Interval]) -> Interval:
        """A worker who met few known tasks keeps the interval that the labels alone give."""
        if not self.shared_error:
            return measured
        return measured.or_narrower(self.with_shared_errors(by_model()))

    @cached_property
    def shares(self) -> Interval:
        """The classes' shares in these tasks."""
        result = self.result
        if "prior" in result.options and not result.predicted:
            return exactly(result.params.prior)
        if (
            result.uses_curvature
            and self.gold is None
            and (result.clusters is None or result.is_latent)
        ):
            return self._of_crowd[0]
        if result.is_latent:  # a plain mean, as if the states were known
            shares, tasks = (
                result.probabilities[result.answered].mean(axis=0),
                result.answered.sum(),
            )
            shares = shares if result.predicted else result.params.prior
            return wilson(shares, 0 * shares, tasks, self.level)
        if self.gold is None and not result.predicted and result.clusters is None:
            return self.with_moved_tasks(self.model_intervals[1])
        shares = self.task_shares
        return self.with_moved_tasks(
            shares if result.predicted else shares.around(result.params.prior)
        )

    @cached_property
    def label_error(self) -> tuple[float, float]:
        """The share of wrong labels if workers are independent, and if they are like real ones."""
        result = self.result
        independent = highest(untempered(result.probabilities, self.data, result.calibration))
        return tuple(1 - x[result.answered].mean() for x in (independent, result.confidence))

    @cached_property
    def task_shares(self) -> Interval:
        """The shares as means over the tasks, corrected by any random known answers."""
        return Interval(*(x[0] for x in self.means().interval(self.level)))

    @cached_property
    def gold_confusion(self) -> Interval:
        """The model's matrices, with intervals from the random known answers."""
        assert self.gold is not None
        return self.gold.confusion(self.level).around(self.result.params.confusion)

    @cached_property
    def likelihood_fit(self) -> Fit:
        """The fit of the full likelihood that the intervals also span."""
        return likelihood_fit(self.independent, self.judged.params, self.judged)

    @cached_property
    def model_intervals(self) -> tuple[Interval, Interval]:
        """Those of the accuracies and of the shares, if the model holds."""
        if self.result.uses_curvature:
            return self._of_crowd[1], self._of_crowd[0]
        release_memory()
        intervals = quick_intervals(self.judged, self.independent, self.level)
        release_memory()
        return intervals

    @cached_property
    def _of_crowd(self) -> list[Interval]:
        """The shares, accuracies and recalls of a user's crowd, from its own curvature."""
        result, data = self.result, self.data.in_numpy()

        def figures(params: Params) -> list[Any]:
            if result.is_latent:
                return [params.prior]
            return [params.prior, params.accuracy, params.confusion.diagonal(axis1=1, axis2=2)]

        errors = result.curvature.errors(
            lambda crowd: figures(implied_params(crowd, data, posterior(crowd, data)))
        )
        labels = votes_given(data)
        trials = result.answered.sum(), labels, labels[:, None] * result.params.prior
        variances = (np.square(np.asarray(x)) for x in errors)
        return list(map(wilson, figures(result.params), variances, trials, [self.level] * 3))

    @cached_property
    def independent(self) -> Annotations:
        """The labels with only one copy's on each task, as copies would confirm each other."""
        data, copies = self.data.in_numpy(), self.judged.copies
        if not len(copies.first):
            return data
        counted = one_label_a_group(data, first_answers(data), copies.group)
        return replace(data, share=np.bincount(counted, minlength=len(data)).astype(float))

    @cached_property
    def grades(self) -> np.ndarray | None:
        """The classes' values if they are ordered: their numbers, or else 1, 2, 3 and so on."""
        classes = self.data.classes
        if len(classes) < 3 or not (self.result.options.get("ordered") or self.data.scale):
            return None
        values = as_numbers(classes)
        return np.arange(1.0, len(classes) + 1) if values is None else values

    def means(self, groups: Groups | None = None, grades: np.ndarray | None = None) -> Means:
        """The classes' shares in each group of tasks or in all, or the mean of their `grades`."""
        groups = groups or Groups([None], np.zeros(len(self.data.tasks), int))
        if grades is None:
            return self._means(groups)
        lowest, span = grades.min(), np.ptp(grades)
        return self._means(groups, (grades - lowest) / span)._replace(lowest=lowest, span=span)

    def _means(self, groups: Groups, grades: np.ndarray | None = None) -> Means:
        if self.gold is None:
            return means_by_model(self.result, groups, grades)
        return self.gold.means(groups, grades)

    @cached_property
    def mean_grade(self) -> Interval | None:
        """That of all tasks, if the classes are ordered."""
        if self.grades is None:
            return None
        return Interval(*(x.item() for x in self.means(None, self.grades).interval()))


def with_corrected_shares(result: Fit) -> Fit:
    """Give a crowd that known answers have corrected the shares that they measure.

    Those depend on the probabilities, so the calibration keeps the shares that it was fitted with.
    """
    if not (result.corrected and result.has_random_gold) or "prior" in result.options:
        return result
    shares = Shares(log_odds(Figures(result).task_shares.estimate, floor=0), xp.zeros(()))
    calibration = result.calibration
    if calibration.shares is None:
        calibration = calibration._replace(shares=result.params.prior)
    return replace(result, crowd=result.crowd._replace(truth=shares), calibration=calibration)


def means_by_model(result: Fit, groups: Groups, grades: np.ndarray | None = None) -> Means:
    """In each group, each class's share, or the mean of the classes' `grades` from 0 to 1.

    Averaging the probabilities would draw the shares toward the overall prior. So a prior is fitted
    to each group, with the matrices held fixed (Saerens, Latinne and Decaestecker, 2002).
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
    return iterate_update(update, Flat.of(np.full(classes, 1 / classes)), stopping).params


def _covariance(scores: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """From the observed information, under the constraint that the shares sum to 1."""
    free = np.linalg.inv(scores.T @ scores + np.diag(1 / (len(prior) * prior**2)))
    return free - np.outer(free.sum(axis=1), free.sum(axis=1)) / free.sum()
