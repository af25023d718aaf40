"""The named tables that the files, the page, the plots and the frames all show."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import polars as pl

from jaxds.analysis.intervals import LEVEL, Interval
from jaxds.analysis.relabel import Requests
from jaxds.checks.habits import are_rules
from jaxds.checks.sampling import sample
from jaxds.data import Groups
from jaxds.errors import InputError, require_choice
from jaxds.estimators.abstaining import Coverage, coverage
from jaxds.fitting.record import FLAGS
from jaxds.fitting.result import Fit
from jaxds.parts.one_coin import is_too_wide
from jaxds.report import tables
from jaxds.report.actions import actions_table, changes_table
from jaxds.report.findings import Findings
from jaxds.report.queue import assignments
from jaxds.report.tables import agreement_table, as_text, confusion_table, labels_table, pick

_OF_STATES = "labels", "workers", "confusion", "classes", "agreement", "overlap"  # need no classes
_RECALLS = 2000  # rows up to which that table is written without being asked for


class Catalogue(Findings):
    """Tables hold names as text, as files do. `result.to_polars` restores their types."""

    def __init__(self, result: Fit) -> None:
        super().__init__(result)
        self._tables: dict[str, pl.DataFrame] = {}

    @cached_property
    def labels(self) -> pl.DataFrame:
        """The table of labels without the input's columns."""
        return labels_table(self.result)

    def table(self, name: str) -> pl.DataFrame:
        """One of `TABLES`."""
        require_choice("table", name, TABLES)
        if name not in _OF_STATES:
            self.result.require_classes(f"the table {name}")
        if name not in self._tables:
            self._tables[name] = TABLES[name](self)
        return self._tables[name].clone()


def further_tables(result: Fit) -> list[str]:
    """Those of `TABLES` that only some results have."""
    names = ["groups", "differences"] * (result.groups is not None)
    _, workers, classes = result.data.shape
    is_small = workers * classes <= _RECALLS and sample(result.data) is result.data
    names += ["recall"] * (is_small and not result.data.scale)
    return names + ["changes"] * (result.past is not None) + ["rules"] * are_rules(result.data)


def _workers(report: Catalogue) -> pl.DataFrame:
    if report.result.is_latent:
        loads = pl.DataFrame({"worker": as_text(report.data.workers), "labels": report.load})
        return tables.with_parameter_columns(loads, report.result, "worker")
    accuracy, names = report.accuracy, np.array(list(FLAGS))
    table = {
        "worker": as_text(report.data.workers),
        "labels": report.load,
        **accuracy.columns("accuracy"),
        "flags": pl.Series(
            ["; ".join(names[row]) or None for row in report.flags], dtype=pl.String
        ),
    }
    unranked = tables.with_parameter_columns(pl.DataFrame(table), report.judged, "worker")
    return unranked[report.ranking]


def _recall(report: Catalogue) -> pl.DataFrame:
    """Of two classes the second is the positive one."""
    (_, workers, classes), order = report.data.shape, report.ranking
    if is_too_wide(report.data):
        raise InputError("there are too few labels for the recall of each of so many classes")
    table = {
        "worker": pick(report.data.workers, order.repeat(classes)),
        "class": pick(report.data.classes, np.tile(np.arange(classes), workers)),
        "measure": (["specificity", "sensitivity"] if classes == 2 else ["recall"] * classes)
        * workers,
    }
    return pl.DataFrame(table | Interval(*(x[order] for x in report.recall)).columns("recall"))


def _classes(report: Catalogue) -> pl.DataFrame:
    table = {
        "class": as_text(report.result.classes),
        "tasks": report.totals.by_class,
        **report.shares.columns("share"),
    }
    return pl.DataFrame(table)


def _groups(report: Catalogue) -> pl.DataFrame:
    groups, classes = _given_groups(report), len(report.data.classes)
    group, name = np.divmod(np.arange(len(groups.names) * classes), classes)
    table = {
        "group": pick(groups.names, group),
        "tasks": np.bincount(groups.of_task + 1, minlength=len(groups.names) + 1)[group + 1],
        "class": pick(report.data.classes, name),
        **report.with_moved_tasks(report.means(groups).interval()).columns("share"),
    }
    if report.grades is not None:
        mean = report.means(groups, report.grades).interval()
        table |= Interval(*(x[group] for x in mean)).columns("mean")
    return pl.DataFrame(table)


def _differences(report: Catalogue) -> pl.DataFrame:
    """Of the shares, or of the mean grades. The intervals hold together, by Bonferroni's rule."""
    groups = _given_groups(report)
    names = np.arange(len(report.data.classes)) if report.grades is None else np.array([-1])
    first, second = np.triu_indices(len(groups.names), 1)
    means = report.means(groups, report.grades)
    compared = len(first) * (1 if len(names) == 2 else len(names))  # of two, one mirrors the other
    together = means.differences(first, second, 1 - (1 - LEVEL) / max(compared, 1))
    alone = means.differences(first, second)
    table = {
        "group": pick(groups.names, first.repeat(len(names))),
        "other": pick(groups.names, second.repeat(len(names))),
        "class": pick(report.data.classes, np.tile(names, len(first))),
        **together.columns("difference"),
    }
    return pl.DataFrame(table | {"alone_low": alone.low.ravel(), "alone_high": alone.high.ravel()})


def _outcomes(report: Catalogue) -> pl.DataFrame:
    if report.gold is None:
        raise InputError("corrected outcomes need known answers that were drawn at random (--gold)")
    return tables.outcomes_table(report.result, report.gold.outcomes(), report.grades)


def _given_groups(report: Catalogue) -> Groups:
    if report.result.groups is None:
        raise InputError("this table compares groups of tasks: fit with by= (--by COLUMN)")
    return report.result.groups


def _rules(report: Catalogue) -> pl.DataFrame:
    answer, *shares = coverage(report.data)
    table = {
        "worker": as_text(report.data.workers),
        "class": pick(report.data.classes, answer),
        **dict(zip(Coverage._fields[1:], shares, strict=True)),
        **report.accuracy.columns("precision"),
    }
    return pl.DataFrame(table)[report.ranking]


def _labelled(report: Catalogue, tasks: np.ndarray) -> pl.DataFrame:
    return report.table("labels").select("task", "label", "confidence")[tasks]


def _disagreements(report: Catalogue) -> pl.DataFrame:
    votes = report.votes[report.overruled]
    return _labelled(report, report.overruled).with_columns(
        vote=pick(report.data.classes, votes.argmax(axis=1)),
        vote_share=pl.Series(votes.max(axis=1) / votes.sum(axis=1)),
    )


def relabel_table(report: Catalogue, rows: int | None = None) -> pl.DataFrame:
    """It can have a row for nearly every task, of which the page and the workbook show few."""
    requests = Requests(*(column[:rows] for column in report.requests))
    return _labelled(report, requests.task).hstack(assignments(requests, report.data))


def _pairs(
    report: Catalogue, first: np.ndarray, second: np.ndarray, **more: object
) -> pl.DataFrame:
    names = report.data.workers
    return pl.DataFrame({"worker": pick(names, first), "partner": pick(names, second), **more})


def _overlap(report: Catalogue) -> pl.DataFrame:
    workers, shared = report.overlap
    first, second = np.triu_indices(len(workers), 1)
    return _pairs(report, workers[first], workers[second], shared_tasks=shared[first, second])


def _copies(report: Catalogue) -> pl.DataFrame:
    first, second, shared, agreed, expected = report.copies[:5]
    return _pairs(report, first, second, shared_tasks=shared, agreement=agreed, expected=expected)


TABLES: dict[str, Callable[[Catalogue], pl.DataFrame]] = {
    "labels": lambda report: tables.with_input_columns(report.labels, report.data),
    "workers": _workers,
    "confusion": lambda report: confusion_table(report.result),
    "recall": _recall,
    "classes": _classes,
    "disagreements": _disagreements,
    "relabel": relabel_table,
    "overlap": _overlap,
    "copies": _copies,
    "actions": actions_table,
    "changes": changes_table,
    "rules": _rules,
    "groups": _groups,
    "differences": _differences,
    "outcomes": _outcomes,
    "agreement": lambda report: agreement_table(report.measures),
}
