"""What is known of a result, as arrays. Each part is computed when first asked for, and kept."""

from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from jaxds._numerics.arrays import look_up
from jaxds._numerics.backend import on_numpy
from jaxds._numerics.memory import release_memory
from jaxds.analysis.information import quick_intervals
from jaxds.analysis.interval import Interval, exactly
from jaxds.analysis.means import Means
from jaxds.analysis.own_columns import raters_of
from jaxds.analysis.prediction_powered import GoldFigures
from jaxds.analysis.raters import RaterFigures
from jaxds.analysis.relabel import Requests, Team, worth_relabelling
from jaxds.analysis.reliability import agreement_measures
from jaxds.analysis.shares import means_by_model
from jaxds.checks.agreement import Agreement, agreement, shared_tasks, vote_counts
from jaxds.checks.copies import Copies
from jaxds.checks.dependence import Dependence, dependent_pairs, one_label_a_group
from jaxds.checks.scores import leaders
from jaxds.data import SOFT, Annotations, Groups, first_answers, responses, take_labels
from jaxds.fitting.api import run_once
from jaxds.fitting.history import fit_with_history
from jaxds.fitting.known import has_random_gold
from jaxds.fitting.record import CONSTANT, FLIPPER, UNINFORMATIVE
from jaxds.fitting.result import Result
from jaxds.io.read.ratings import as_numbers
from jaxds.model.blocks import sum_blocks
from jaxds.report import ratings

SURE = 0.9  # the confidence from which a label counts as settled, unless `accept=` chose another
MAPPED = 40  # workers in a map of pairs; a larger one cannot be read


class Totals(NamedTuple):
    """Sums over the tasks that have a label."""

    by_class: np.ndarray  # (classes,) the tasks with each label
    sure: int  # those with a confidence of `SURE` or more
    confidence: float
    overruled: int


class Answered(NamedTuple):
    """Answers beside the labels of their tasks."""

    worker: np.ndarray
    answer: np.ndarray
    label: np.ndarray
    times: np.ndarray  # how many answers each entry stands for

    @classmethod
    def of(cls, counts: np.ndarray) -> "Answered":
        """From `count_answered`."""
        worker, answer, label = cells = np.nonzero(counts)
        return cls(worker, answer, label, counts[cells])


def count_answered(data: Annotations, _: None, positions: np.ndarray) -> np.ndarray:
    """How often each worker gave each answer to tasks with each label. It adds up over tasks."""
    workers, classes = data.shape[1:]
    cells = responses(data).astype(np.int64) * classes + positions[data.task]
    return np.bincount(cells, minlength=workers * classes**2).reshape(workers, classes, classes)


class Findings:
    """The tables, the sentences and the page are all made from these."""

    sampled = ""  # if the result holds only some of the tasks, the words for those

    def __init__(self, result: Result) -> None:
        self.result, self.data = result, result.data

    def describe(self) -> str:
        """The sizes, in words."""
        return self.data.describe()

    @cached_property
    def totals(self) -> Totals:
        """What the summary says of the labels."""
        result = self.result
        confidence = result.confidence[result.positions >= 0]
        by_class = np.bincount(result.positions + 1, minlength=len(self.data.classes) + 1)[1:]
        return Totals(
            by_class, int(np.sum(confidence >= SURE)), confidence.sum(), len(self.overruled)
        )

    @cached_property
    def answered(self) -> Answered:
        """Every answer, with the label that its task got. Those of a large job are counted."""
        data, positions = self.data, self.result.positions
        if data.repeats == SOFT or len(data) < len(data.workers) * len(data.classes) ** 2:
            return Answered(data.worker, data.answer, positions[data.task], np.ones(len(data)))
        with on_numpy():
            return Answered.of(sum_blocks(count_answered, data, None, positions))

    @cached_property
    def judged(self) -> Result:
        """The fit that judges the workers.

        A saved model takes a new spammer for an average worker. So after `predict` this is a fit
        to the new labels, with the model as its history.
        """
        result = self.result
        if not result.predicted or result.past is None:
            return result
        return fit_with_history(partial(run_once, method="auto"), self.data, result.past.record)

    @cached_property
    def agreement(self) -> Agreement:
        """Krippendorff's alpha of the answers; ordinal if the fit took the classes as ordered."""
        return agreement(self.data, ordered=bool(self.result.options.get("ordered")))

    @cached_property
    def measures(self) -> dict[str, Interval]:
        """Alpha, raw agreement and kappa, with their intervals."""
        return agreement_measures(self.data, bool(self.result.options.get("ordered")))

    @cached_property
    def gold(self) -> GoldFigures | None:
        """The figures that rest on random known answers, if there are any."""
        return GoldFigures(self.result) if has_random_gold(self.result) else None

    @cached_property
    def intervals(self) -> tuple[Interval, Interval]:
        """The 95% intervals of the workers' accuracies and of the classes' shares."""
        if self.gold is None:
            return self.model_intervals[0], self.shares
        return self.gold.accuracy(), self.shares

    @cached_property
    def shares(self) -> Interval:
        """The classes' shares in these tasks."""
        if "prior" in self.result.options and not self.result.predicted:
            return exactly(self.result.params.prior)
        if self.gold is None and not self.result.predicted and self.result.clusters is None:
            return self.model_intervals[1]
        return Interval(*(x[0] for x in self.means().interval()))

    @cached_property
    def grades(self) -> np.ndarray | None:
        """The classes' values if they are ordered: their numbers, or else 1, 2, 3 and so on."""
        classes = self.data.classes
        if len(classes) < 3 or not (self.result.options.get("ordered") or self.data.scale):
            return None
        values = as_numbers(classes)
        return np.arange(1.0, len(classes) + 1) if values is None else values

    @cached_property
    def model_intervals(self) -> tuple[Interval, Interval]:
        """`intervals` as the models give them."""
        result, copies = self.judged, self.copies
        if len(copies.first):  # they would confirm each other, so only one counts on each task
            counted = one_label_a_group(self.data, first_answers(self.data), copies.group)
            share = np.bincount(counted, minlength=len(self.data)).astype(float)
            result = replace(result, data=replace(self.data, share=share))
        release_memory()
        intervals = quick_intervals(result)
        release_memory()
        return intervals

    def group_shares(self, groups: Groups) -> Interval:
        """The classes' shares in each group of tasks, (groups, classes)."""
        return self.means(groups).interval()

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

    @cached_property
    def dependence(self) -> Dependence:
        """All pairs of workers who agree more than the model allows, copies or not."""
        return dependent_pairs(self.data)

    @cached_property
    def copies(self) -> Copies:
        """The pairs of workers who are near copies."""
        return self.judged.copies

    @cached_property
    def flags(self) -> np.ndarray:
        """Which of `FLAGS` each worker has, (workers, flags)."""
        return self.judged.flags

    @cached_property
    def load(self) -> np.ndarray:
        """The number of each worker's labels."""
        return self.data.load

    @cached_property
    def ranking(self) -> np.ndarray:
        """Workers by accuracy, but spammers and flippers last: one common class can score high."""
        last = self.flags[:, [CONSTANT, UNINFORMATIVE, FLIPPER]].any(axis=1)
        if self.raters and self.data.scale:  # who tells most of a rating, hit exactly or not
            return np.lexsort((-self.raters.slope.estimate / self.raters.noise.estimate, last))
        return np.lexsort((-self.intervals[0].estimate, last))

    @cached_property
    def raters(self) -> RaterFigures | None:
        """Each worker's bias, slope and noise, if the answers are ratings."""
        return raters_of(self.judged)

    @cached_property
    def crowd(self) -> np.ndarray:
        """The confusion matrix of all workers together, weighted by their labels."""
        return np.average(self.judged.params.confusion, axis=0, weights=self.load)

    @cached_property
    def votes(self) -> np.ndarray:
        """The votes for each class of each task."""
        return vote_counts(self.data)

    @cached_property
    def overruled(self) -> np.ndarray:
        """The tasks whose label is not a class with the most votes, the most confident first."""
        result = self.result
        agrees = leaders(self.votes)[np.arange(len(self.votes)), result.positions]
        tasks = np.flatnonzero(~agrees & (result.positions >= 0))
        return tasks[np.argsort(-result.confidence[tasks], kind="stable")]

    @cached_property
    def unsure(self) -> np.ndarray:
        """The tasks that are not accepted, or without `accept=` those whose label is in doubt."""
        result = self.result
        doubtful = ratings.are_wide(result) if self.data.scale else result.confidence < SURE
        doubtful |= ~result.answered | ("accept" in result.options)
        return np.flatnonzero(~result.accepted & doubtful)

    @cached_property
    def team(self) -> Team:
        """The workers who may be asked for more labels: those without a flag."""
        trusted = self.flags.sum(axis=1) == 0
        if self.raters and self.data.scale:
            return Team.of_raters(self.judged, trusted, self.raters)
        return Team.of(self.judged, trusted, self.model_intervals[0].low)

    @cached_property
    def exhausted(self) -> np.ndarray:
        """Which tasks the whole team has answered, as on a panel of judges."""
        data, team = self.data, self.team.workers
        data = take_labels(data, look_up(data.depth >= len(team), data.task))
        votes = np.isin(np.arange(len(data.workers)), team)[data.worker]
        votes = votes if data.share is None else votes * data.share
        return np.bincount(data.task, votes, len(data.tasks)).round() >= len(team)

    @cached_property
    def requests(self) -> Requests:
        """One more answer for each unsure task."""
        return worth_relabelling(self.result, self.team, self.unsure)

    @cached_property
    def overlap(self) -> tuple[np.ndarray, np.ndarray]:
        """The busiest workers, and the number of tasks that each two of them share."""
        workers = np.sort(np.argsort(-self.load, kind="stable")[:MAPPED])
        return workers, shared_tasks(self.data, workers)
