"""The tables and sentences that the page, the workbook, the plots and the frames all show."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl

from jaxds.analysis.explanation import answer_weights, rivals
from jaxds.analysis.information import Interval, quick_intervals
from jaxds.analysis.relabel import Requests, worth_relabelling
from jaxds.checks.agreement import Agreement, agreement, shared_tasks, vote_counts
from jaxds.checks.dependence import Dependence, dependent_pairs
from jaxds.checks.flags import flag_workers
from jaxds.checks.scores import Scores, leaders
from jaxds.errors import InputError
from jaxds.fitting.result import Result
from jaxds.notes.phrases import count
from jaxds.report.tables import as_text, confusion_table, labels_table, pick

SURE = 0.9  # the confidence from which the summary counts a label as settled
_BUSIEST = 40  # workers in the overlap; a larger heat map cannot be read
# Each flag, and what it means to the reader. The first three put a worker last in the ranking.
FLAGS = {
    "spammer (constant)": "gives one answer only, whatever the task",
    "spammer (uninformative)": "the answers say next to nothing about the true class",
    "flipper (worse than chance)": "may have swapped some classes; check the instructions",
    "too few labels": "the accuracy is a rough guess",
    "copier": "agrees with another worker more than their accuracies explain; either may copy",
}


class Findings:
    """Tables hold names as text, as files do. `result.to_polars` restores their types."""

    def __init__(self, result: Result) -> None:
        self.result, self.data = result, result.data
        self._tables: dict[str, pl.DataFrame] = {}

    def table(self, name: str) -> pl.DataFrame:
        """One of `TABLES`."""
        if name not in TABLES:
            raise InputError(f"unknown table {name!r}: choose {', '.join(TABLES)}")
        if name not in self._tables:
            self._tables[name] = TABLES[name](self)
        return self._tables[name].clone()

    @cached_property
    def agreement(self) -> Agreement:
        """Krippendorff's alpha of the answers; ordinal if the fit took the classes as ordered."""
        return agreement(self.data, ordered=bool(self.result.options.get("ordered")))

    @cached_property
    def intervals(self) -> tuple[Interval, Interval]:
        """The 95% intervals of the workers' accuracies and of the classes' shares."""
        if not len(self.dependence.first):
            return quick_intervals(self.result)
        # Workers who copy would confirm each other's answers, so only one counts on each task.
        data = replace(self.data, share=self.dependence.independent.astype(float))
        return quick_intervals(replace(self.result, data=data))

    @cached_property
    def dependence(self) -> Dependence:
        """The pairs of workers who agree too well."""
        return dependent_pairs(self.data)

    @cached_property
    def flags(self) -> np.ndarray:
        """Which of `FLAGS` each worker has, (workers, flags)."""
        copier = np.zeros(len(self.data.workers), bool)
        copier[self.dependence.first] = copier[self.dependence.second] = True
        found = flag_workers(self.data, self.result.params, self.result.probabilities)
        return np.column_stack([*found, copier])

    @cached_property
    def load(self) -> np.ndarray:
        """The number of each worker's labels."""
        return np.bincount(self.data.worker, minlength=len(self.data.workers))

    @cached_property
    def ranking(self) -> np.ndarray:
        """Workers by accuracy, but spammers and flippers last: one common class can score high."""
        return np.lexsort((-self.result.params.accuracy, self.flags[:, :3].any(axis=1)))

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
        tasks = np.flatnonzero(~agrees & result.answered)
        return tasks[np.argsort(-result.confidence[tasks], kind="stable")]

    @cached_property
    def requests(self) -> Requests:
        """What to relabel, by workers without a flag."""
        return worth_relabelling(self.result, self.flags.sum(axis=1) == 0)

    @cached_property
    def overlap(self) -> tuple[np.ndarray, np.ndarray]:
        """The busiest workers, and the number of tasks that each two of them share."""
        workers = np.sort(np.argsort(-self.load, kind="stable")[:_BUSIEST])
        return workers, shared_tasks(self.data, workers)

    def answers(self, rows: np.ndarray) -> pl.DataFrame:
        """Some labels of the data with their weights, the strongest support first."""
        data, task = self.data, self.data.task[rows]
        table = {
            "worker": pick(data.workers, data.worker[rows]),
            "answer": pick(data.classes, data.answer[rows]),
            "weight": answer_weights(self.result, rows),
            "label": pick(data.classes, self.result.positions[task]),
            "rival": pick(data.classes, rivals(self.result, task)),
        }
        return pl.DataFrame(table).sort("weight", descending=True, maintain_order=True)

    def headlines(self, scores: Scores | None = None) -> list[str]:
        """The summary, in plain words."""
        result, labelled = self.result, int(self.result.answered.sum())
        confidence = result.confidence[result.answered]
        lines = [
            f"{self.data.describe()}, aggregated by the method {result.method}.",
            f"Labels with a confidence of {SURE:.0%} or more: {np.sum(confidence >= SURE):,} of "
            f"{labelled:,}. The mean confidence is {confidence.mean():.1%}; it is the model's own "
            "estimate, and can be too high where workers make the same mistakes.",
            f"Agreement between workers is {self.agreement}.",
            f"The label differs from the majority vote on {count(len(self.overruled), 'task')}.",
        ]
        totals = zip(FLAGS, self.flags.sum(axis=0), strict=True)
        flagged = ", ".join(f"{total:,} × {flag}" for flag, total in totals if total)
        lines.append(f"Workers to look at: {flagged}." if flagged else "No worker is flagged.")
        if scores is not None:
            lines.append(
                f"Against the truth of {count(scores.tasks, 'task')}"
                f"{' that are not gold' * bool(result.is_gold.any())}, "
                f"{scores.error:.2%} of the labels are wrong."
            )
        return lines


def _workers(found: Findings) -> pl.DataFrame:
    accuracy, names = found.intervals[0], np.array(list(FLAGS))
    table = {
        "worker": as_text(found.data.workers),
        "labels": found.load,
        "accuracy": accuracy.estimate,
        "accuracy_low": accuracy.low,
        "accuracy_high": accuracy.high,
        "flags": pl.Series(["; ".join(names[row]) or None for row in found.flags], dtype=pl.String),
    }
    return pl.DataFrame(table)[found.ranking]


def _classes(found: Findings) -> pl.DataFrame:
    share, positions = found.intervals[1], found.result.positions
    table = {
        "class": as_text(found.data.classes),
        "tasks": np.bincount(positions[positions >= 0], minlength=len(found.data.classes)),
        "share": share.estimate,
        "share_low": share.low,
        "share_high": share.high,
    }
    return pl.DataFrame(table)


def _labelled(found: Findings, tasks: np.ndarray) -> pl.DataFrame:
    return found.table("labels").select("task", "label", "confidence")[tasks]


def _disagreements(found: Findings) -> pl.DataFrame:
    votes = found.votes[found.overruled]
    return _labelled(found, found.overruled).with_columns(
        vote=pick(found.data.classes, votes.argmax(axis=1)),
        vote_share=pl.Series(votes.max(axis=1) / votes.sum(axis=1)),
    )


def _relabel(found: Findings) -> pl.DataFrame:
    requests, workers = found.requests, found.data.workers
    return _labelled(found, requests.task).with_columns(
        worker=pick(workers, requests.worker),
        alternative=pick(workers, requests.alternative),
        gain_bits=pl.Series(requests.gain),
    )


def _pairs(found: Findings, first: np.ndarray, second: np.ndarray, **more: object) -> pl.DataFrame:
    names = found.data.workers
    return pl.DataFrame({"worker": pick(names, first), "partner": pick(names, second), **more})


def _overlap(found: Findings) -> pl.DataFrame:
    workers, shared = found.overlap
    first, second = np.triu_indices(len(workers), 1)
    return _pairs(found, workers[first], workers[second], shared_tasks=shared[first, second])


def _copies(found: Findings) -> pl.DataFrame:
    first, second, shared, agreed, expected = found.dependence[:5]
    return _pairs(found, first, second, shared_tasks=shared, agreement=agreed, expected=expected)


TABLES: dict[str, Callable[[Findings], pl.DataFrame]] = {
    "labels": lambda found: labels_table(found.result),
    "workers": _workers,
    "confusion": lambda found: confusion_table(found.result),
    "classes": _classes,
    "disagreements": _disagreements,
    "relabel": _relabel,
    "overlap": _overlap,
    "copies": _copies,
}
