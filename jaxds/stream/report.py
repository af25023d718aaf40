"""The report of a streamed fit: sums over all partitions, and a sample where sums do not serve."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from jaxds._numerics.arrays import even_draws
from jaxds._numerics.backend import add_up
from jaxds.analysis.information import SMOOTHING, count_trials
from jaxds.analysis.intervals import Interval, spanning
from jaxds.checks.flags import Flags, Record, against_others, count_answers, judge_workers
from jaxds.checks.habits import count_misses, given_answers, ignore_tasks, one_answer_only
from jaxds.data import Annotations
from jaxds.errors import count
from jaxds.estimators.calibration import Calibration
from jaxds.fitting.methods import Method
from jaxds.fitting.result import Fit
from jaxds.model.crowd import Crowd
from jaxds.model.params import Params
from jaxds.report import Report
from jaxds.report.findings import Answered, Findings, Totals, count_answered
from jaxds.stream.partitions import Partition, Partitions

# Labels in all and of each worker that are compared with the others' answers, if there are so many.
TESTED, TESTED_EACH = 2**19, 500
_WELL_SEEN = 50  # labels in the sample from which its curvature is trusted for a worker
_TOL, _MAX_STEPS = 0.05, 100  # of the likelihood's fit; the first over √(a worker's labels)


class Judged(NamedTuple):
    """What the tests found."""

    flags: Flags
    effective_labels: np.ndarray  # (workers,) on known tasks, that would tell as much as these


def judge(parts: Partitions, params: Params) -> Judged:
    """One pass, and a second if some worker only ever gave one answer."""
    chance = max(TESTED_EACH, TESTED / len(parts.load)) / parts.load.clip(1)
    first, given, record, tested = parts.sum(partial(_examine, params, chance))
    constant = one_answer_only(given)
    if constant.any():
        constant = ignore_tasks(given, parts.sum(partial(count_misses, constant)))
    # The squares of a belief add up to 1 where the class is known, and to this with no answer.
    blind = np.sum(params.prior**2)
    sharper = record.sharpness - blind * record.table.sum(axis=(1, 2))
    effective = sharper.clip(0) / max(1 - blind, 1e-9) * parts.load / tested.clip(1)
    return Judged(judge_workers(parts.sample.data, first, record, constant), effective)


def _examine(
    params: Params, chance: np.ndarray, data: Annotations
) -> tuple[np.ndarray, np.ndarray, Record, np.ndarray]:
    """A task is tested with the highest `chance` among its workers."""
    tasks = len(data.tasks)
    drawn = np.zeros(tasks, bool)
    drawn[data.task[even_draws(tasks)[data.task] < chance[data.worker]]] = True
    some = data.select(drawn)
    record = against_others(some, params, np.asarray(params.prior)[None])
    return count_answers(data), given_answers(data), record, some.load


class _Sums(NamedTuple):
    totals: Totals
    answers: np.ndarray  # as `count_answered`
    trials: tuple[np.ndarray, int]  # as `count_trials`


class StreamReport(Report):
    """`result` is the fit on the sample. It can be used while the partitions last."""

    typed = ("FILE",)  # in Python a streamed result has no report to ask for a queue

    def __init__(self, result: Fit, parts: Partitions, judged: Judged) -> None:
        super().__init__(result)
        self._parts, self._judged = parts, judged
        self._seen = self.data.load
        self._rare = self._seen < np.minimum(_WELL_SEEN, parts.load)
        if len(self.data) < parts.labels:
            self.sampled = f"a sample of {count(len(self.data.tasks), 'task')}"
            known = " the figures from known answers," * result.has_random_gold
            note = (
                f"the report counts all labels, but takes{known} the copies, the overlap and the "
                f"lists of tasks from {self.sampled}, whose variances it scales for the intervals"
            )
            self.result = replace(result, notes=(*result.notes, note))

    def describe(self) -> str:
        return self._parts.describe()

    @cached_property
    def load(self) -> np.ndarray:
        return self._parts.load

    @cached_property
    def totals(self) -> Totals:
        return self._sums.totals

    @cached_property
    def answered(self) -> Answered:
        return Answered.of(self._sums.answers)

    @cached_property
    def model_intervals(self) -> tuple[Interval, Interval]:
        """As `quick_intervals`, with the sample's variances scaled to all labels."""
        accuracy, prior = super().model_intervals
        if not self.sampled:
            return accuracy, prior
        parts, (labels, tasks), fitted = self._parts, self._sums.trials, self._likelihood_fit()
        variance = accuracy.standard_error**2 * self._seen / parts.load.clip(1) * ~self._rare
        trials = np.where(self._rare, np.minimum(labels, self._judged.effective_labels), labels)
        of_prior = prior.standard_error**2 * len(self.data.tasks) / parts.tasks
        return (
            spanning(accuracy.estimate, [fitted.accuracy], variance, trials, self.level),
            spanning(prior.estimate, [fitted.prior], of_prior, tasks, self.level),
        )

    def _likelihood_fit(self) -> Params:
        """EM on all labels, as the method's bias does not shrink with the intervals."""
        parts, result, weights = self._parts, self.result, self.copies.weights
        source = parts.weighted(weights) if (weights < 1).any() else parts
        settings: dict[str, Any] = {"smoothing": SMOOTHING, "prior": result.options.get("prior")}
        settings |= {"tol": _TOL / np.sqrt(parts.load.max()), "max_steps": _MAX_STEPS}
        return source.fit_em(result.params, **settings).params

    @cached_property
    def _sums(self) -> _Sums:
        model = self.result.crowd, self.result.calibration
        return add_up(self._parts.map(partial(_sum_up, *model)))


def _sum_up(crowd: Crowd, calibration: Calibration, part: Partition) -> _Sums:
    data, probabilities = part.infer(crowd, calibration)
    result = Fit(data, Method("", ""), {}, crowd, calibration, probabilities)
    answers = count_answered(data, None, result.positions)
    return _Sums(Findings(result).totals, answers, count_trials(data))
