"""A result as tables. Names are written verbatim, so that they join back to the input."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from jaxds.analysis.scores import Scores
from jaxds.data import Names
from jaxds.result import Result


def labels_table(result: Result) -> pl.DataFrame:
    """One row a task: its label, the confidence and each class's probability."""
    data = result.data
    known = pl.Series(result.answered)
    values = pl.DataFrame(
        {
            "label": _text(data.classes).gather(np.maximum(result.positions, 0)),
            "confidence": result.confidence,
            **_by_class(data.classes, result.probabilities),
        }
    )
    return values.select(_text(data.tasks).alias("task"), pl.when(known).then(pl.all()))


def workers_table(result: Result) -> pl.DataFrame:
    """One row a worker: the number of labels and the estimated accuracy."""
    data = result.data
    return pl.DataFrame(
        {
            "worker": _text(data.workers),
            "labels": np.bincount(data.worker, minlength=len(data.workers)),
            "accuracy": result.params.accuracy,
        }
    )


def confusion_table(result: Result) -> pl.DataFrame:
    """One row a worker and true class: the probability of each answer."""
    data = result.data
    _, workers, classes = data.shape
    rows = np.asarray(result.params.confusion).transpose(0, 2, 1).reshape(-1, classes)
    return pl.DataFrame(
        {
            "worker": _text(data.workers).gather(np.repeat(np.arange(workers), classes)),
            "truth": _text(data.classes).gather(np.tile(np.arange(classes), workers)),
            **_by_class(data.classes, rows),
        }
    )


def summary(result: Result, scores: Scores | None = None) -> dict[str, Any]:
    """The facts of a run, as plain values for JSON."""
    data = result.data
    facts = {
        "method": result.method,
        "options": {**result.options, "repeats": data.repeats},
        "tasks": len(data.tasks),
        "workers": len(data.workers),
        "labels": len(data),
        "classes": _text(data.classes).to_list(),
        "prior": result.params.prior.tolist(),
        "converged": result.converged,
        "steps": result.steps,
        "notes": list(result.notes),
        "warnings": list(result.warnings),
    }
    return facts if scores is None else {**facts, "scores": scores._asdict()}


def _by_class(classes: Names, table: np.ndarray) -> dict[str, np.ndarray]:
    return {f"p_{name}": column for name, column in zip(classes, table.T, strict=True)}


def _text(names: Iterable[object]) -> pl.Series:
    return pl.Series(list(map(str, names)), dtype=pl.String)
