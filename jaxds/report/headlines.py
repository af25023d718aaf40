"""A result in plain words, and as figures for `summary.json`."""

import numpy as np
import polars as pl

from jaxds.analysis.reliability import describe_agreement
from jaxds.checks.sampling import sample
from jaxds.checks.scores import Scores
from jaxds.fitting.record import FLAGS
from jaxds.notes import known
from jaxds.notes.phrases import SHOWN_NAMES, count, points
from jaxds.report import ratings
from jaxds.report.catalogue import Catalogue
from jaxds.report.findings import SURE

_FEW = 6  # the differences between four groups


def headlines(report: Catalogue, scores: Scores | None = None) -> list[str]:
    """The summary, in plain words."""
    result, where = report.result, report.sampled and f" in {report.sampled}"
    labelled = int(report.totals.by_class.sum())
    lines = [
        f"{report.describe()}, aggregated by the method {result.method}.",
        *gold_lines(report),
        *group_lines(report),
        *(_rating_lines(report, where) if report.data.scale else _label_lines(report, labelled)),
        *agreement_lines(report),
        *[f"Agreement between workers is {report.agreement}."] * (report.agreement.alpha is None),
    ]
    totals = zip(FLAGS, report.flags.sum(axis=0), strict=True)
    flagged = ", ".join(f"{total:,} × {flag}" for flag, total in totals if total)
    nobody = "No worker is flagged as a spammer, a flipper or a copier."
    lines.append(f"Workers to look at: {flagged}." if flagged else nobody)
    if not report.sampled and (searched := len(sample(report.data))) < len(report.data):
        lines.append(f"Copies were sought in a sample of {searched:,} labels.")
    if "accept" in result.options:
        lines.append(
            f"Accepted, with the aim that {result.options['accept']:.1%} are right: "
            f"{result.accepted.sum():,} of {count(len(result.accepted), 'task')}, "
            "known answers included."
        )
    if scores is not None:
        lines.append(
            f"Against the truth of {count(scores.tasks, 'task')}"
            f"{' that are not gold' * bool(result.is_gold.any())}, "
            f"{scores.error:.2%} of the labels are wrong."
        )
    return lines


def _label_lines(report: Catalogue, labelled: int) -> list[str]:
    """Known answers measure the error, so the model's own guess of it is then left out."""
    _, sure, confidence, overruled = report.totals
    guess = (
        f"Labels with a confidence of {SURE:.0%} or more: {sure:,} of "
        f"{labelled:,}. The mean confidence is {confidence / labelled:.1%}. That is the model's "
        "own estimate, and only known answers can show whether it is too high or too low."
    )
    differs = f"The label differs from the majority vote on {count(overruled, 'task')}."
    return [differs] if report.gold else [guess, differs]


def _rating_lines(report: Catalogue, where: str) -> list[str]:
    result, classes = report.result, report.data.classes
    reach = float(np.median(ratings.reaches(result)[result.answered]))
    wide = count(int(np.sum(ratings.are_wide(result) & result.answered)), "task")
    return [
        f"The answers are ratings from {classes[0]} to {classes[-1]}. A typical task's true rating "
        f"lies within {points(reach)} of its expected rating.",
        f"That interval is wider than half of the scale for {wide}{where}.",
    ]


def agreement_lines(report: Catalogue) -> list[str]:
    """The measures of agreement that a paper reports."""
    whom = "the workers" + (report.sampled and f" in {report.sampled}")
    return [describe_agreement(whom, report.measures)] if report.measures else []


def gold_lines(report: Catalogue) -> list[str]:
    """What random known answers show, in plain words."""
    if report.gold is None:
        return []
    common = np.sort(np.argsort(-report.shares.estimate, kind="stable")[:SHOWN_NAMES])
    shares = [(report.data.classes[k], *(x[k] for x in report.shares[:3])) for k in common]
    drawn, error = np.sum(report.gold.known & ~report.gold.picked), report.gold.error()
    lines: list[str] = [known.class_shares(shares)] * (not report.data.scale)
    if report.mean_grade is not None:
        lines.append(known.mean_grade(*map(float, report.mean_grade[:3])))
    if report.data.scale:  # where a rating that misses by a point is no error
        return lines
    lines.append(known.label_error(int(drawn), report.gold.doubted, *map(float, error[:3])))
    if (worth := report.gold.worth()) is not None:
        lines.append(known.panel_worth(*worth))
    return lines


def group_lines(report: Catalogue) -> list[str]:
    """How the groups of `by=` differ, and what the intervals take the tasks to be."""
    result, lines = report.result, []
    if result.groups is not None:
        lines += _difference_lines(report) + [known.groups_rest_on_model()] * (not report.gold)
    if result.clusters is not None:
        return [*lines, known.tasks_in_clusters(int(result.clusters.max()) + 1)]
    return lines + [known.tasks_taken_as_independent()] * bool(lines or report.gold)


def _difference_lines(report: Catalogue) -> list[str]:
    """A few differences are all told. The largest of many would be too large, unlike its bound."""
    table = report.table("differences").drop("alone_low", "alone_high")
    if len(report.data.classes) == 2:  # the one class's differences are minus the other's
        table = table.gather_every(2, offset=1)
    low, high = pl.col("difference_low"), pl.col("difference_high")
    bound = pl.when(low > 0).then(low).when(high < 0).then(high)
    clear = table.select("group", "other", "class", bound=bound).drop_nulls("bound")
    told: list[str] = [known.clear_differences(clear.height, table.height)] * (table.height > 1)
    if table.height <= _FEW:
        return [*(known.group_difference(*row) for row in table.rows()), *told]
    surest = clear.sort(pl.col("bound").abs()).tail(1)
    return [*told, *(known.surest_difference(*row) for row in surest.rows())]
