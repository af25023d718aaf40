"""What a streamed fit leaves: a model in memory, and files."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import polars as pl

from jaxds.checks.agreement import Agreement
from jaxds.checks.scores import Scores
from jaxds.fitting.result import Result
from jaxds.fitting.saved import MODEL_FILE, Model
from jaxds.io.files import Writer, write_files, write_json
from jaxds.notes.output import sheet_left_out
from jaxds.report import tables
from jaxds.report.headlines import figures
from jaxds.report.spreadsheet import SHEETS, fit_sheets, summary_sheet, write_workbook
from jaxds.stream.counts import Counts
from jaxds.stream.labels import Labels
from jaxds.stream.partitions import describe_sizes
from jaxds.stream.report import StreamReport
from jaxds.stream.spill import discard


@dataclass(frozen=True, eq=False, repr=False)
class StreamResult:
    """What `jaxds.fit_stream` returns. Each task's label is in the files."""

    model: Model
    counts: Counts | None  # of all tasks, where the method counted pairs
    labels: int
    tasks: int
    steps: int
    agreement: Agreement  # in a sample of the tasks
    scores: Scores | None
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    sample: Result  # the fit on some of the tasks, all known ones among them

    def describe(self) -> str:
        """The sizes, in words."""
        model = self.model
        return describe_sizes(self.labels, self.tasks, len(model.workers), len(model.classes))

    def __repr__(self) -> str:
        return f"StreamResult({self.model.method!r}, {self.describe()})"


class Finished(NamedTuple):
    """A fit whose temporary files still exist."""

    result: StreamResult
    labels: Labels
    report: StreamReport


def file_names(parquet: bool) -> tuple[str, ...]:
    """What `save` writes."""
    labels = "labels.parquet/" if parquet else "labels.csv"
    tables = labels, "workers.csv", "confusion.csv"
    return *tables, "summary.json", MODEL_FILE, "results.xlsx", "report.html"


def save(done: Finished, folder: Path, inputs: Sequence[str], parquet: bool) -> list[str]:
    """Write all files or none. Return notes on what they leave out."""
    result, labels, report = done
    names, scores = file_names(parquet), result.scores
    sheets, left_out = fit_sheets(_sheets(report, scores))
    if report.sampled:
        left_out.insert(0, sheet_left_out("labels", names[0]))
    facts = tables.summary(report.result, scores) | figures(report)
    facts |= {"streamed": True, "tasks": result.tasks, "labels": result.labels}
    facts |= {"agreement": result.agreement._asdict(), "notes": facts["notes"] + left_out}
    record = result.model.track_record()._replace(flags=report.flags)
    writers: list[Writer] = [
        partial(_write_parquet if parquet else _write_csv, labels),
        report.table("workers").write_csv,
        report.table("confusion").write_csv,
        partial(write_json, facts),
        replace(result.model, record=record).write,
        partial(write_workbook, sheets=sheets),
        lambda path: path.write_text(report.html(scores), encoding="utf-8"),
    ]
    write_files(folder, dict(zip(names, writers, strict=True)), inputs)
    return [*report.result.notes[len(result.notes) :], *left_out]


def _sheets(report: StreamReport, scores: Scores | None) -> dict[str, pl.DataFrame]:
    names = [name for name in SHEETS if name != "labels" or not report.sampled]
    return {name: report.table(name) for name in names} | {"summary": summary_sheet(report, scores)}


def _write_csv(labels: Labels, path: Path) -> None:
    with path.open("wb") as file:
        file.writelines(labels.csv())


def _write_parquet(labels: Labels, path: Path) -> None:
    path.mkdir()
    for number, part in enumerate(labels.parquet()):
        # A copy belongs to this user, and has the permissions of the other files.
        shutil.copyfile(part, path / f"part-{number:05}.parquet")
        discard([part])
