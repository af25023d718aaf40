"""What a streamed fit leaves: a model in memory, and files."""

import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from jaxds.api.result import Model, Result
from jaxds.checks.agreement import Agreement
from jaxds.checks.scores import Scores
from jaxds.io.files import OutputFolder, Writer
from jaxds.report.files import FILES, fit_files
from jaxds.report.spreadsheet import SHEETS, sheet_left_out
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
    return labels, "workers.csv", "confusion.csv", *FILES


def save(done: Finished, out: OutputFolder, parquet: bool) -> list[str]:
    """Write all files or none. Return notes on what they leave out."""
    result, labels, report = done
    names = file_names(parquet)
    sheets, notes = list(SHEETS), report.result.notes
    if report.sampled:
        sheets, notes = (
            [x for x in SHEETS if x != "labels"],
            (*notes, sheet_left_out("labels", names[0])),
        )
    facts = {"streamed": True, "tasks": result.tasks, "labels": result.labels, "notes": notes}
    files, left_out = fit_files(report, result.scores, result.model, sheets, **facts)
    tables: dict[str, Writer] = {
        names[0]: partial(_write_parquet if parquet else _write_csv, labels),
        "workers.csv": report.table("workers").write_csv,
        "confusion.csv": report.table("confusion").write_csv,
    }
    out.write(tables | files)
    return [*notes[len(result.notes) :], *left_out]


def _write_csv(labels: Labels, path: Path) -> None:
    with path.open("wb") as file:
        file.writelines(labels.csv())


def _write_parquet(labels: Labels, path: Path) -> None:
    path.mkdir()
    for number, part in enumerate(labels.parquet()):
        # A copy belongs to this user, and has the permissions of the other files.
        shutil.copyfile(part, path / f"part-{number:05}.parquet")
        discard([part])
