"""Hand a result over: the table to standard output or files to a folder, and a summary."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jaxds.analysis.scores import Scores, score
from jaxds.cli.options import tell
from jaxds.data import Annotations
from jaxds.io import tables
from jaxds.io.files import Writer, check_targets, write_files
from jaxds.io.read import read_answers
from jaxds.result import Result

_TABLES = {
    "labels.csv": tables.labels_table,
    "workers.csv": tables.workers_table,
    "confusion.csv": tables.confusion_table,
}
_SUMMARY = "summary.json"
_ROWS_AT_A_TIME = 100_000


def check_output(folder: Path | None, inputs: Sequence[str]) -> None:
    """Refuse a bad --out before the work is done."""
    if folder is not None:
        check_targets(folder, [*_TABLES, _SUMMARY], inputs)


def read_truth(path: str | None, data: Annotations) -> np.ndarray | None:
    """Read --truth, before the work is done."""
    return None if path is None else read_answers(path, data, unseen_classes=True)


def deliver(
    result: Result, truth: np.ndarray | None, folder: Path | None, inputs: Sequence[str]
) -> None:
    """Write the result, and tell the user about it."""
    scores = None if truth is None else score(result.probabilities, truth)
    tell(*describe(result, scores), notes=result.notes, warnings=result.warnings)
    if folder is None:
        for index, rows in enumerate(tables.labels_table(result).iter_slices(_ROWS_AT_A_TIME)):
            sys.stdout.buffer.write(rows.write_csv(include_header=index == 0).encode())
    else:
        save(result, scores, folder, inputs)


def save(result: Result, scores: Scores | None, folder: Path, inputs: Sequence[str]) -> None:
    """Write the files of --out."""
    writers: dict[str, Writer] = {name: make(result).write_csv for name, make in _TABLES.items()}
    text = json.dumps(tables.summary(result, scores), indent=2, ensure_ascii=False) + "\n"
    writers[_SUMMARY] = lambda path: path.write_text(text, encoding="utf-8")
    write_files(folder, writers, inputs)
    tell(f"wrote {', '.join(writers)} into {folder}")


def describe(result: Result, scores: Scores | None) -> list[str]:
    """The summary of a run, as lines."""
    state = "converged" if result.converged else "stopped"
    lines = [
        result.data.describe(),
        f"{result.method}: {state} after {result.steps:,} steps" if result.steps else result.method,
    ]
    if scores is not None:
        lines.append(
            f"error {scores.error:.2%} on {scores.tasks:,} tasks with a truth "
            f"(log loss {scores.log_loss:.3f}, calibration error {scores.calibration_error:.1%})"
        )
    return lines
