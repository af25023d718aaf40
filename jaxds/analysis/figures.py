"""The one source of each share and accuracy, with its interval.

Without known answers a figure is the model's own, and its interval comes from the curvature of the
likelihood. Random known answers give a corrected outcome, whose interval needs no model.
"""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from jaxds._numerics.backend import Shell, xp
from jaxds._numerics.memory import release_memory
from jaxds.analysis.information import likelihood_fit, quick_intervals
from jaxds.analysis.interval import Interval, exactly
from jaxds.analysis.means import LEVEL, Means
from jaxds.analysis.prediction_powered import GoldFigures
from jaxds.analysis.shares import means_by_model
from jaxds.checks.dependence import one_label_a_group
from jaxds.data import Annotations, Groups, first_answers
from jaxds.fitting.history import fit_with_history
from jaxds.fitting.methods import METHODS
from jaxds.fitting.result import Fit
from jaxds.fitting.workflow import run_once
from jaxds.io.read.ratings import as_numbers
from jaxds.parts import Shares
from jaxds.parts.common import log_odds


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
    def accuracy(self) -> Interval:
        """Each worker's share of right answers."""
        if self.gold is None:
            return self.model_intervals[0]
        measured = self.gold.accuracy(self.level)
        return measured.around(self.result.params.accuracy) if self.result.corrected else measured

    @cached_property
    def shares(self) -> Interval:
        """The classes' shares in these tasks."""
        result = self.result
        if "prior" in result.options and not result.predicted:
            return exactly(result.params.prior)
        if self.gold is None and not result.predicted and result.clusters is None:
            return self.model_intervals[1]
        means = Interval(*(x[0] for x in self.means().interval(self.level)))
        return means if self.gold or result.predicted else means.around(result.params.prior)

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
        release_memory()
        intervals = quick_intervals(self.judged, self.independent, self.level)
        release_memory()
        return intervals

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
    shares = Shares(log_odds(Figures(result).shares.estimate, floor=0), xp.zeros(()))
    calibration = result.calibration._replace(shares=result.params.prior)
    return replace(result, crowd=result.crowd._replace(truth=shares), calibration=calibration)
