"""The tables and sentences that the page, the workbook, the plots and the frames all show."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from jaxds.analysis.explanation import answer_weights, rivals
from jaxds.analysis.information import quick_intervals
from jaxds.analysis.interval import Interval, difference, exactly
from jaxds.analysis.prediction_powered import GoldFigures
from jaxds.analysis.relabel import Requests, worth_relabelling
from jaxds.analysis.shares import shares_by_model
from jaxds.checks.agreement import Agreement, agreement, shared_tasks, vote_counts
from jaxds.checks.copies import Copies
from jaxds.checks.dependence import Dependence, dependent_pairs, one_label_a_group
from jaxds.checks.scores import Scores, leaders
from jaxds.data import Groups, first_answers
from jaxds.errors import InputError
from jaxds.fitting.known import has_random_gold
from jaxds.fitting.result import Result
from jaxds.notes import known
from jaxds.notes.phrases import SHOWN_NAMES, count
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
    "other camp": "agrees with a group that the others do not; known answers tell who is right",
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
        if self.gold is None and not self.result.predicted:
            return self.model_intervals[1]
        everything = self.group_shares(Groups([None], np.zeros(len(self.data.tasks), int)))
        return Interval(*(x[0] for x in everything))

    @cached_property
    def model_intervals(self) -> tuple[Interval, Interval]:
        """`intervals` as the models give them."""
        result, copies = self.result, self.copies
        if len(copies.first):  # they would confirm each other, so only one counts on each task
            counted = one_label_a_group(self.data, first_answers(self.data), copies.group)
            share = np.bincount(counted, minlength=len(self.data)).astype(float)
            result = replace(result, data=replace(self.data, share=share))
        return quick_intervals(result)

    def group_shares(self, groups: Groups) -> Interval:
        """The classes' shares in each group of tasks, (groups, classes)."""
        if self.gold is None:
            return shares_by_model(self.result, groups.of_task, len(groups.names))
        return self.gold.shares(groups.of_task, len(groups.names))

    @cached_property
    def dependence(self) -> Dependence:
        """All pairs of workers who agree more than the model allows, copies or not."""
        return dependent_pairs(self.data)

    @cached_property
    def copies(self) -> Copies:
        """The pairs of workers who are near copies."""
        return self.result.copies

    @cached_property
    def flags(self) -> np.ndarray:
        """Which of `FLAGS` each worker has, (workers, flags)."""
        return self.result.flags

    @cached_property
    def load(self) -> np.ndarray:
        """The number of each worker's labels."""
        return np.bincount(self.data.worker, minlength=len(self.data.workers))

    @cached_property
    def ranking(self) -> np.ndarray:
        """Workers by accuracy, but spammers and flippers last: one common class can score high."""
        return np.lexsort((-self.intervals[0].estimate, self.flags[:, :3].any(axis=1)))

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
        lines += [*self.gold_lines(), *self.group_lines()]
        if scores is not None:
            lines.append(
                f"Against the truth of {count(scores.tasks, 'task')}"
                f"{' that are not gold' * bool(result.is_gold.any())}, "
                f"{scores.error:.2%} of the labels are wrong."
            )
        return lines

    def gold_lines(self) -> list[str]:
        """What random known answers show, in plain words."""
        if self.gold is None:
            return []
        lines = [known.label_error(int(self.gold.known.sum()), *map(float, self.gold.error()[:3]))]
        if (worth := self.gold.worth()) is not None:
            lines.append(known.panel_worth(*worth))
        common = np.sort(np.argsort(-self.shares.estimate, kind="stable")[:SHOWN_NAMES])
        shares = [(self.data.classes[k], *(x[k] for x in self.shares[:3])) for k in common]
        return [*lines, known.class_shares(shares)]

    def group_lines(self) -> list[str]:
        """The largest differences between the groups of `by=`, in plain words."""
        if self.result.groups is None:
            return []
        table = self.table("differences")
        if len(self.data.classes) == 2:  # the one class's differences are minus the other's
            table = table.gather_every(2, offset=1)
        largest = table.sort(pl.col("difference").abs(), descending=True).head(SHOWN_NAMES)
        lines: list[str] = [known.group_difference(*row) for row in largest.rows()]
        return lines if self.gold else [*lines, known.groups_rest_on_model()]

    def figures(self) -> dict[str, Any]:
        """The shares, and what known answers show, as plain values for JSON."""
        result, found = self.result, self.gold
        figures: dict[str, Any] = {"shares": self.table("classes").drop("tasks").to_dicts()}
        figures["intervals_rest_on"] = "the models" if found is None else "known answers"
        if found is not None:
            error, worth = found.error(), found.worth()
            figures["label_error"] = dict(zip(error._fields, map(float, error), strict=True))
            figures["panel"] = worth and worth._asdict()
        if "accept" in result.options:
            figures["accepted_tasks"] = int(result.accepted.sum())
        return figures


def _workers(found: Findings) -> pl.DataFrame:
    accuracy, names = found.intervals[0], np.array(list(FLAGS))
    table = {
        "worker": as_text(found.data.workers),
        "labels": found.load,
        **_with_interval("accuracy", accuracy),
        "flags": pl.Series(["; ".join(names[row]) or None for row in found.flags], dtype=pl.String),
    }
    return pl.DataFrame(table)[found.ranking]


def _classes(found: Findings) -> pl.DataFrame:
    share, positions = found.shares, found.result.positions
    table = {
        "class": as_text(found.data.classes),
        "tasks": np.bincount(positions[positions >= 0], minlength=len(found.data.classes)),
        **_with_interval("share", share),
    }
    return pl.DataFrame(table)


def _groups(found: Findings) -> pl.DataFrame:
    groups, classes = _given_groups(found), len(found.data.classes)
    group, name = np.divmod(np.arange(len(groups.names) * classes), classes)
    share = found.group_shares(groups)
    table = {
        "group": pick(groups.names, group),
        "tasks": np.bincount(groups.of_task + 1, minlength=len(groups.names) + 1)[group + 1],
        "class": pick(found.data.classes, name),
    }
    return pl.DataFrame(table | _with_interval("share", share))


def _differences(found: Findings) -> pl.DataFrame:
    groups, classes = _given_groups(found), len(found.data.classes)
    first, second = np.triu_indices(len(groups.names), 1)
    share = found.group_shares(groups)
    gap = difference(*(Interval(*(x[side] for x in share)) for side in (first, second)))
    table = {
        "group": pick(groups.names, first.repeat(classes)),
        "other": pick(groups.names, second.repeat(classes)),
        "class": pick(found.data.classes, np.tile(np.arange(classes), len(first))),
    }
    return pl.DataFrame(table | _with_interval("difference", gap))


def _given_groups(found: Findings) -> Groups:
    if found.result.groups is None:
        raise InputError("this table compares groups of tasks: fit with by= (--by COLUMN)")
    return found.result.groups


def _with_interval(name: str, found: Interval) -> dict[str, Any]:
    columns = name, f"{name}_low", f"{name}_high"
    return {column: x.ravel() for column, x in zip(columns, found, strict=False)}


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
    first, second, shared, agreed, expected = found.copies[:5]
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
    "groups": _groups,
    "differences": _differences,
}
