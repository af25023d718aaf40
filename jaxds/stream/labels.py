"""The pass that labels every task, and puts the tasks back in order of first appearance."""

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from jaxds.checks.agreement import vote_shares
from jaxds.checks.scores import Scores, leaders, score
from jaxds.estimators.calibration import Calibration
from jaxds.fitting.result import Fit
from jaxds.model.crowd import Crowd
from jaxds.report.tables import as_text, csv_part, expected_ratings, formula_names, rating_values
from jaxds.stream.partitions import Partition, Partitions, rows_at_a_time
from jaxds.stream.spill import Piece, gather, keep, local, regroup, scan, store


class _Labelled(NamedTuple):
    path: Path
    tied: int
    formulas: list[str]
    unscored: int
    probabilities: np.ndarray  # of the tasks with a truth
    votes: np.ndarray
    truth: np.ndarray


@dataclass(frozen=True, eq=False)
class Labels:
    """The table of labels, while it lies in temporary files."""

    parts: Partitions
    groups: list[list[Path]]
    tied: int
    formulas: list[str]  # some names of tasks that a spreadsheet would run
    unscored: int  # tasks with a truth that are also gold
    scores: Scores | None
    vote_scores: Scores | None
    values: np.ndarray | None  # of classes that are ratings

    def csv(self) -> Iterator[bytes]:
        """The text of the table, a part at a time."""
        classes = as_text(self.parts.names.classes)

        def as_csv(number: int) -> bytes:
            return csv_part(_table(self.groups[number], classes, self.values), header=not number)

        with local() as here:
            yield from here.map(as_csv, range(len(self.groups)))

    def parquet(self) -> Iterator[Path]:
        """The table as temporary Parquet files, in order. Ids that came as integers stay so."""
        parts = self.parts
        table = partial(_table, classes=as_text(parts.names.classes), values=self.values)
        write = partial(_write_part, table, parts.task_type, parts.folder)
        return parts.runner.map(write, self.groups)


def label(parts: Partitions, result: Fit) -> Labels:
    """Apply a result's model to every partition."""
    done = list(parts.map(partial(_label, result.crowd, result.calibration, parts.folder)))
    # So many rows of the input start no more tasks, whose rows as text are wider than a label's.
    span = rows_at_a_time(len(parts.names.classes)) // 4 + 1
    pieces = [Piece(part.path, scan(part.path)) for part in done]
    truth = np.concatenate([part.truth for part in done])
    probabilities = np.concatenate([part.probabilities for part in done])
    return Labels(
        parts,
        regroup(pieces, pl.col("first") // span, parts.runner),
        sum(part.tied for part in done),
        next((part.formulas for part in done if part.formulas), []),
        sum(part.unscored for part in done),
        score(probabilities, truth) if len(truth) else None,
        score(np.concatenate([part.votes for part in done]), truth) if len(truth) else None,
        rating_values(result),
    )


def _label(crowd: Crowd, calibration: Calibration, folder: Path, part: Partition) -> _Labelled:
    data, probabilities = part.infer(crowd, calibration)
    gold, truth, tasks = part.gold(), part.truth(), part.tasks()
    scored = (truth >= 0) & (gold < 0)
    best = leaders(probabilities)
    table = tasks.with_columns(label=best.argmax(axis=1).astype(np.int32))
    table = table.hstack(pl.from_numpy(probabilities, orient="row"))
    names = tasks["task"] if tasks["task"].dtype == pl.String else pl.Series(dtype=pl.String)
    signed = names.filter(names.str.contains(r"^\s*[=+@-]\d*\D"))
    return _Labelled(
        store(table, folder),
        int(np.sum(best.sum(axis=1) > 1)),
        formula_names(signed.to_list())[:1],
        int(np.sum((truth >= 0) & (gold >= 0))),
        probabilities[scored],
        vote_shares(data.select(scored)),
        truth[scored],
    )


def _table(group: list[Path], classes: pl.Series, values: np.ndarray | None) -> pl.DataFrame:
    rows = gather(group).sort("first")
    shares = [pl.col(f"column_{at}").alias(f"p_{name}") for at, name in enumerate(classes)]
    confidence = pl.max_horizontal(shares).alias("confidence")
    table = rows.select("task", classes.gather(rows["label"]).alias("label"), confidence, *shares)
    if values is None:
        return table
    return table.with_columns(**expected_ratings(values, rows.select(shares).to_numpy()))


def _write_part(
    table: Callable[..., pl.DataFrame], task_type: pl.DataType, folder: Path, group: list[Path]
) -> Path:
    content = io.BytesIO()
    table(group).cast({"task": task_type}).write_parquet(content)
    return keep(content.getbuffer(), folder)
