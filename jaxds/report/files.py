"""The files that every fit writes beside its CSV tables, in memory or streamed."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import polars as pl

from jaxds.checks.scores import Scores
from jaxds.fitting.model import FittedModel
from jaxds.fitting.saved import MODEL_FILE, write_model
from jaxds.io.files import Writer, write_json
from jaxds.report import Report
from jaxds.report.catalogue import relabel_table
from jaxds.report.page import remarks
from jaxds.report.spreadsheet import RANKED_ROWS, as_workbook
from jaxds.report.tables import as_text

SUMMARY, WORKBOOK, PAGE = "summary.json", "results.xlsx", "report.html"
FILES = SUMMARY, MODEL_FILE, WORKBOOK, PAGE


def fit_files(
    report: Report, scores: Scores | None, model: FittedModel, tables: Sequence[str], **facts: Any
) -> tuple[dict[str, Writer], list[str]]:
    """The writers of `FILES`, and notes on what the workbook leaves out of these `tables`.

    `facts` add to those of the summary, or replace them.
    """
    lines = [*report.headlines(scores), *remarks(report.result)]
    relabel = relabel_table(report, RANKED_ROWS)
    sheets = {name: relabel if name == "relabel" else report.table(name) for name in tables}
    sheets["summary"] = pl.DataFrame({"summary": lines})
    workbook, left_out = as_workbook(sheets, relabel=len(report.requests.task))
    facts = _summary(report, scores) | facts
    facts["notes"] = [*facts["notes"], *left_out]
    writers: dict[str, Writer] = {
        SUMMARY: partial(write_json, facts),
        MODEL_FILE: partial(write_model, model),
        WORKBOOK: workbook,
        PAGE: lambda path: path.write_text(report.html(scores), encoding="utf-8"),
    }
    return writers, left_out


def _summary(report: Report, scores: Scores | None) -> dict[str, Any]:
    """The facts of a run, as plain values for JSON."""
    result, data, gold = report.result, report.data, report.gold
    facts: dict[str, Any] = {
        "method": result.method,
        "options": {**result.recorded_options, "repeats": data.repeats},
        "tasks": len(data.tasks),
        "workers": len(data.workers),
        "labels": len(data),
        "classes": as_text(data.classes).to_list(),
        "prior": report.shares.estimate.tolist(),
        "converged": result.converged,
        "steps": result.steps,
        "notes": result.notes,
        "warnings": result.warnings,
        **({} if scores is None else {"scores": scores._asdict()}),
        "agreement": report.agreement._asdict()
        | {"measures": report.table("agreement").to_dicts()},
        "shares": report.table("classes").drop("tasks").to_dicts(),
        "intervals_rest_on": "the models" if gold is None else "known answers",
    }
    if gold is None:
        facts["label_error_range"] = list(map(float, report.label_error))
    else:
        error, worth = gold.error(), gold.worth()
        facts["label_error"] = dict(zip(error._fields, map(float, error), strict=True))
        facts |= {"mean_grade": report.mean_grade._asdict()} if report.mean_grade else {}
        facts["panel"] = worth and worth._asdict()
    if "accept" in result.options:
        facts["accepted_tasks"] = int(result.accepted.sum())
    return facts
