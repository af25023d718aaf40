"""What is known of a result, as arrays. Each part is computed when first asked for, and kept."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from jaxds._numerics.arrays import look_up, lowest
from jaxds.analysis.figures import Figures
from jaxds.analysis.intervals import Interval
from jaxds.analysis.raters import RaterFigures
from jaxds.analysis.relabel import Requests, Team, worth_relabelling
from jaxds.analysis.reliability import agreement_measures
from jaxds.checks.agreement import Agreement, agreement, shared_tasks, vote_counts
from jaxds.checks.dependence import Copies, Dependence, dependent_pairs
from jaxds.checks.scores import leaders
from jaxds.data import SOFT, Annotations, responses, take_labels
from jaxds.fitting.record import CONSTANT, FLIPPER, UNINFORMATIVE
from jaxds.model.blocks import sum_blocks
from jaxds.report import ratings
from jaxds.report.tables import raters_of

SURE = 0.9  # the confidence from which a label counts as settled, unless `accept=` chose another
_GAP = 0.1  # by which a poor worker's whole interval lies under the typical accuracy
_LISTED, _FEWEST, _MOST = 0.1, 20, 500  # the tasks to relabel: their share, and limits to it
MAPPED = 40  # workers in a map of pairs; a larger one cannot be read


class Totals(NamedTuple):
    """Sums over the tasks that have a label."""

    by_class: np.ndarray  # (classes,) the tasks with each label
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


class Findings(Figures):
    """The tables, the sentences and the page are all made from these."""

    sampled = ""  # if the result holds only some of the tasks, the words for those

    def describe(self) -> str:
        """The sizes, in words."""
        return self.data.describe()

    @cached_property
    def totals(self) -> Totals:
        """What the summary says of the labels."""
        result = self.result
        by_class = np.bincount(result.positions + 1, minlength=len(result.classes) + 1)[1:]
        return Totals(by_class, 0 if result.is_latent else len(self.overruled))

    @cached_property
    def answered(self) -> Answered:
        """Every answer, with the label that its task got. Those of a large job are counted."""
        data, positions = self.data, self.result.positions
        if data.repeats == SOFT or len(data) < len(data.workers) * len(data.classes) ** 2:
            return Answered(data.worker, data.answer, positions[data.task], np.ones(len(data)))
        return Answered.of(sum_blocks(count_answered, data, None, positions))

    @cached_property
    def mistakes(self) -> sparse.csr_array:
        """How often each worker's answer differs from the label, (workers, answer × label)."""
        _, workers, classes = self.data.shape
        differs = (self.answered.answer != self.answered.label) & (self.answered.label >= 0)
        worker, answer, label, times = (x[differs] for x in self.answered)
        cells = worker, answer.astype(int) * classes + label
        return sparse.csr_array((times, cells), (workers, classes**2))

    @cached_property
    def agreement(self) -> Agreement:
        """Krippendorff's alpha of the answers; ordinal if the fit took the classes as ordered."""
        return agreement(self.data, ordered=bool(self.result.options.get("ordered")))

    @cached_property
    def measures(self) -> dict[str, Interval]:
        """Alpha, raw agreement and kappa, with their intervals."""
        return agreement_measures(self.data, bool(self.result.options.get("ordered")))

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
        return np.lexsort((-self.accuracy.estimate, last))

    @cached_property
    def raters(self) -> RaterFigures | None:
        """Each worker's bias, slope and noise, if the answers are ratings."""
        return raters_of(self.judged)

    @cached_property
    def crowd(self) -> np.ndarray:
        """The confusion matrix of all workers together, weighted by their labels."""
        return np.average(self.result.params.confusion, axis=0, weights=self.load)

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
        """The tasks that are not accepted or, without `accept=`, the most doubtful few."""
        result = self.result
        if "accept" in result.options:
            return np.flatnonzero(~result.accepted)
        confidence = 1 / (1 + ratings.reaches(result)) if self.data.scale else result.confidence
        doubtful = ratings.are_wide(result) if self.data.scale else confidence < SURE
        tasks = np.flatnonzero(~result.is_gold & (doubtful | ~result.answered))
        most = int(np.clip(_LISTED * len(confidence), _FEWEST, _MOST))
        return np.sort(tasks[lowest(confidence[tasks], most)])

    @cached_property
    def typical_accuracy(self) -> float:
        """That of the worker who gave the median label."""
        order = np.argsort(accuracy := self.accuracy.estimate)
        middle = np.searchsorted(np.cumsum(self.load[order]), self.load.sum() / 2)
        return float(accuracy[order[middle]])

    @cached_property
    def poor(self) -> np.ndarray:
        """Who is clearly worse than the others. A shared mistake lowers all accuracies alike."""
        poor = (
            np.zeros(len(self.load), bool)
            if self.raters is None
            else ratings.are_noisy(self.data, self.raters)
        )
        if self.data.scale or (self.copies.may_mislead and self.gold is None):
            return poor
        high = np.minimum(self.accuracy.high, self.model_intervals[0].high)
        return poor | (high < self.typical_accuracy - _GAP)

    @cached_property
    def team(self) -> Team:
        """The workers who may be asked for more labels: those with no flag and no poor record."""
        trusted = ~self.flags.any(axis=1) & ~self.poor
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
