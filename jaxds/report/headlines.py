"""A result in plain words, and as figures for `summary.json`."""

from typing import Any

import numpy as np

from jaxds.analysis.reliability import describe_agreement
from jaxds.checks.agreement import Agreement
from jaxds.checks.sampling import sample
from jaxds.checks.scores import Scores, highest
from jaxds.errors import SHOWN_NAMES, count, join, points, show
from jaxds.fitting.record import FLAGS
from jaxds.report import ratings
from jaxds.report.catalogue import Catalogue

_CHECKED = 100
_FEW = 6  # the differences between four groups


def headlines(report: Catalogue, scores: Scores | None = None) -> list[str]:
    """The summary, in plain words."""
    report.result.require_classes("the report")
    result, where = report.result, report.sampled and f" in {report.sampled}"
    lines = [
        f"{report.describe()}, aggregated by the method {result.method}.",
        *gold_lines(report),
        *group_lines(report),
        *(_rating_lines(report, where) if report.data.scale else _label_lines(report)),
        *_agreement_lines(report),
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


def brief(report: Catalogue, agreement: Agreement) -> list[str]:
    """What the command line prints of a fit, after the sizes."""
    lines = [f"Agreement: {agreement}."]
    if (alpha := agreement.alpha) is not None:
        level = "high" if alpha >= 0.8 else "moderate" if alpha >= 0.4 else "low"
        lines = [f"Agreement is {level}: {agreement}, where 0 is chance and 1 is perfect."]
    if report.gold is None and not report.data.scale:
        shares = report.result.params.prior
        listed = (f"{show(report.data.classes[k])} {shares[k]:.1%}" for k in _commonest(shares))
        lines.insert(0, f"Class shares: {join(list(listed), len(shares))}.")
    return [*lines, *error_lines(report)]


def _commonest(shares: Any) -> np.ndarray:
    return np.sort(np.argsort(-shares, kind="stable")[:SHOWN_NAMES])


def _label_lines(report: Catalogue) -> list[str]:
    differs = (
        f"The label differs from the majority vote on {count(report.totals.overruled, 'task')}."
    )
    return [*error_lines(report), differs, *_relabelling_lines(report)]


def error_lines(report: Catalogue) -> list[str]:
    """The model's own estimate of its error. Known answers measure that instead."""
    if report.gold or report.data.scale or report.result.calibration.is_plain_vote:
        return []
    least, most = report.label_error
    if report.result.calibration.correlation is None:
        return [f"The model expects {most:.1%} of the labels to be wrong. Real data has more."]
    return [
        f"About {least:.1%} of the labels are wrong if the workers err independently, and "
        f"{most:.1%} if they share mistakes as real workers typically do."
    ]


def _relabelling_lines(report: Catalogue) -> list[str]:
    """What further answers would buy, beside what known answers would."""
    if not len(beliefs := report.result.probabilities[report.unsure]):
        return []
    after = sum(highest(beliefs * chances) for chances in report.crowd)
    corrected, error = np.sum(after - highest(beliefs)), report.label_error[1]
    instead = (
        f" Checking {_CHECKED} random tasks would instead measure the share of wrong labels to "
        f"within {196 * np.sqrt(error * (1 - error) / _CHECKED):.0f} points, and calibrate the "
        "confidence of all labels."
    )
    return [
        f"One more answer for each of the {count(len(beliefs), 'task')} to relabel would correct "
        f"about {count(round(corrected), 'label')}.{instead * (report.gold is None)}"
    ]


def _rating_lines(report: Catalogue, where: str) -> list[str]:
    result, classes = report.result, report.data.classes
    reach = float(np.median(ratings.reaches(result)[result.answered]))
    wide = count(int(np.sum(ratings.are_wide(result) & result.answered)), "task")
    return [
        f"The answers are ratings from {classes[0]} to {classes[-1]}. A typical task's true rating "
        f"lies within {points(reach)} of its expected rating.",
        f"That interval is wider than half of the scale for {wide}{where}.",
    ]


def _agreement_lines(report: Catalogue) -> list[str]:
    """The measures of agreement that a paper reports."""
    whom = "the workers" + (report.sampled and f" in {report.sampled}")
    return [describe_agreement(whom, report.measures)] if report.measures else []


def gold_lines(report: Catalogue) -> list[str]:
    """What random known answers show, in plain words."""
    if report.gold is None:
        return []
    gold, lines = report.gold, []
    if not report.data.scale:  # where a rating that misses by a point is no error
        common = _commonest(report.shares.estimate)
        shares = (_range(*(x[k] for x in report.shares[:3])) for k in common)
        listed = (
            f"{show(report.data.classes[k])} {x}" for k, x in zip(common, shares, strict=True)
        )
        lines.append(f"Shares of the commonest classes: {'; '.join(listed)}.")
    if report.mean_grade is not None:
        lines.append("The mean grade is {:.2f} ({:.2f} to {:.2f}).".format(*report.mean_grade))
    if report.data.scale:
        return lines
    known, holds = "random known answer", "have 95% coverage, even if the model is wrong"
    if gold.doubted:
        known, holds = "known answer", "may be too narrow, because the sample is not random"
    lines.append(
        f"Measured on {count(int(np.sum(gold.known & ~gold.picked)), known)}, "
        f"{_range(*gold.error()[:3])} of the labels are wrong. These intervals {holds}."
    )
    return lines + ([str(worth)] if (worth := gold.worth()) else [])


def group_lines(report: Catalogue) -> list[str]:
    """How the groups of `by=` differ, and what the intervals take the tasks to be."""
    result = report.result
    lines = [] if result.groups is None else _difference_lines(report)
    if result.groups is not None and not report.gold:
        lines.append(
            "These differences take the workers to judge all groups alike. A bias toward one group "
            "would not show: only known answers can reveal it (--gold)."
        )
    if result.clusters is not None:
        lines.append(
            f"The intervals allow for {count(int(result.clusters.max()) + 1, 'cluster')} of tasks. "
            "They describe such clusters in general, and not only these."
        )
    elif lines or report.gold:
        lines.append(
            "The tasks were taken as independent. If some share a prompt or a document, name that "
            "column with --cluster."
        )
    return lines


def _difference_lines(report: Catalogue) -> list[str]:
    """A few differences are all given. The largest of many is biased upward, unlike its bound."""
    table = report.table("differences").drop("alone_low", "alone_high")
    if len(report.data.classes) == 2:  # the one class's differences are minus the other's
        table = table.gather_every(2, offset=1)
    style, scale, unit = ("+.1f", 100, " points") if report.grades is None else ("+.2f", 1, "")
    lines, bounds = [], []
    for group, other, name, *figures in table.rows():
        what = "mean grade" if name is None else f"share of {show(name)}"
        gap, low, high = (format(scale * x, style) for x in figures)
        lines.append(
            f"The {what} in {show(group)} less that in {show(other)} is {gap}{unit} "
            f"({low} to {high})."
        )
        if (bound := max(figures[1], -figures[2])) > 0:
            least = (
                f"{format(scale * bound, style)[1:]}{unit} {'above' if figures[1] > 0 else 'below'}"
            )
            bounds.append(
                (bound, f"{what} in {show(group)} is at least {least} that in {show(other)}")
            )
    summary = (
        f"{len(bounds):,} of the {len(lines):,} differences between groups "
        f"{'is' if len(bounds) == 1 else 'are'} clear of zero, with intervals widened so that all "
        "hold together 95% of the time."
    )
    if len(lines) <= _FEW:
        return lines + [summary] * (len(lines) > 1)
    return [summary, *(f"The surest of them: the {x}." for _, x in sorted(bounds)[-1:])]


def _range(estimate: Any, low: Any, high: Any) -> str:
    return f"{estimate:.1%} ({low:.1%} to {high:.1%})"
