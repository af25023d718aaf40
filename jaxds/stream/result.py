"""What a streamed fit leaves: a model in memory, and files."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from jaxds.checks.agreement import Agreement
from jaxds.checks.scores import Scores
from jaxds.data import Annotations
from jaxds.fitting.known import has_random_gold
from jaxds.fitting.result import Result
from jaxds.fitting.saved import MODEL_FILE, Model
from jaxds.io.files import Writer, write_files, write_json
from jaxds.notes.phrases import count
from jaxds.report.headlines import figures
from jaxds.report.tables import as_text, confusion_table
from jaxds.stream.counts import Counts
from jaxds.stream.labels import Labels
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
        sizes = self.labels, self.tasks, len(self.model.workers), len(self.model.classes)
        return ", ".join(map(count, sizes, ("label", "task", "worker", "class")))

    def __repr__(self) -> str:
        return f"StreamResult({self.model.method!r}, {self.describe()})"


def file_names(parquet: bool) -> tuple[str, ...]:
    """What `save` writes."""
    labels = "labels.parquet/" if parquet else "labels.csv"
    return labels, "workers.csv", "confusion.csv", "summary.json", MODEL_FILE


def save(
    result: StreamResult, labels: Labels, folder: Path, inputs: Sequence[str], parquet: bool
) -> None:
    """Write all files or none."""
    writers: list[Writer] = [
        partial(_write_parquet if parquet else _write_csv, labels),
        _workers(result, labels.parts.load).write_csv,
        _confusion(result.model).write_csv,
        partial(write_json, _summary(result)),
        result.model.write,
    ]
    write_files(folder, dict(zip(file_names(parquet), writers, strict=True)), inputs)


def _write_csv(labels: Labels, path: Path) -> None:
    with path.open("wb") as file:
        file.writelines(labels.csv())


def _write_parquet(labels: Labels, path: Path) -> None:
    path.mkdir()
    for number, part in enumerate(labels.parquet()):
        # A copy belongs to this user, and has the permissions of the other files.
        shutil.copyfile(part, path / f"part-{number:05}.parquet")
        discard([part])


def _workers(result: StreamResult, load: np.ndarray) -> pl.DataFrame:
    model, gold = result.model, result.sample.report.gold
    table = {
        "worker": as_text(model.workers),
        "labels": load,
        "accuracy": model.params.accuracy if gold is None else gold.accuracy().estimate,
    }
    return pl.DataFrame(table).sort("accuracy", descending=True, maintain_order=True)


def _confusion(model: Model) -> pl.DataFrame:
    none = np.zeros(0, np.int32)
    data = Annotations(none, none, none, None, (), model.workers, model.classes)
    facts = model.params, model.rule, model.converged, 0, (), ()
    return confusion_table(Result(data, model.method, model.options, none, *facts))


def _summary(result: StreamResult) -> dict[str, Any]:
    model = result.model
    facts = {
        "method": model.method,
        "options": {**model.options, "repeats": model.repeats},
        "streamed": True,
        "tasks": result.tasks,
        "workers": len(model.workers),
        "labels": result.labels,
        "classes": as_text(model.classes).to_list(),
        "prior": model.params.prior.tolist(),
        "converged": model.converged,
        "steps": result.steps,
        "notes": list(result.notes),
        "warnings": list(result.warnings),
        "agreement": result.agreement._asdict(),
    }
    if has_random_gold(result.sample):
        facts |= figures(result.sample.report)
    return facts if result.scores is None else {**facts, "scores": result.scores._asdict()}
