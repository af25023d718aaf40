"""The constants of `auto`: what a grid gives, and what choosing on nine sets gives on the tenth."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl

import jaxds
from experiments.display import curves, panels, save
from experiments.runner import Job, Row, Settings
from experiments.tables import frame_table
from jaxds._numerics.backend import on_numpy
from jaxds.checks.scores import score
from jaxds.estimators.auto import SMOOTHING, Tuning, run_auto

SMOOTHINGS, ECHO_LABELS = (6.0, 12.0, 24.0), (20.0, 200.0)
GAINS, LEAST_DOUBTS, DOUBTS_PER_ECHO = (1.0, 2.0, 4.0, 6.0, 8.0), (0.0, 0.05, 0.1), (0.0, 1.0, 2.0)
_CONSTANTS = ["smoothing", *Tuning._fields]
_SCORES = ["error, %", "log loss", "calibration error, %"]


def jobs(settings: Settings) -> list[Job]:
    names = jaxds.datasets.CROWD[: 1 if settings.quick else None]
    return [
        partial(measure, name=name, smoothing=smoothing, echo_labels=labels)
        for name in names
        for smoothing in ((SMOOTHING,) if settings.quick else SMOOTHINGS)
        for labels in ECHO_LABELS[: 1 if settings.quick else None]
    ]


def measure(name: str, smoothing: float, echo_labels: float) -> Iterator[Row]:
    """One fit serves the other three constants, which only scale the arrays of its rule."""
    data, truth = jaxds.datasets.load(name)
    with on_numpy():
        found = run_auto(data, smoothing=smoothing, tuning=Tuning(1.0, echo_labels, 0.0, 1.0))
        kind, own, shared = found.rule
        for gain, least, per_echo in product(GAINS, LEAST_DOUBTS, DOUBTS_PER_ECHO):
            rule = type(found.rule)(
                kind,
                {key: x * gain if key == "correlation" else x for key, x in own.items()},
                {**shared, "vote_weight": least + per_echo * shared["vote_weight"]},
            )
            scores = score(np.asarray(rule.apply(found.params, data)), truth)
            values = 100 * scores.error, scores.log_loss, 100 * scores.calibration_error
            settings = {"gain": gain, "least_doubt": least, "doubt_per_echo": per_echo}
            yield settings | dict(zip(_SCORES, values, strict=True))


def report(frame: pl.DataFrame, folder: Path) -> str:
    def means(rows: pl.DataFrame) -> pl.DataFrame:
        return rows.group_by(_CONSTANTS).agg(pl.col(_SCORES).mean())

    def best(rows: pl.DataFrame) -> pl.DataFrame:
        """The setting whose three scores have the least product."""
        merit = pl.sum_horizontal(pl.col(_SCORES).log())
        return means(rows).sort(merit, *_CONSTANTS).head(1).select(_CONSTANTS)

    left_out = pl.concat(
        own.join(best(frame.filter(pl.col("name") != name)), _CONSTANTS)
        for (name,), own in frame.group_by("name", maintain_order=True)
    ).select("name", *_CONSTANTS, *_SCORES)
    ours = pl.DataFrame([[SMOOTHING, *Tuning()]], _CONSTANTS, orient="row")
    rows = {
        "the defaults": frame.join(ours, _CONSTANTS),
        "the best on all sets": frame.join(best(frame), _CONSTANTS),
        "chosen without the set that is scored": left_out,
        "the mean of the grid": frame,
    }
    summary = pl.concat(
        x.select(pl.lit(name).alias("constants"), pl.col(_SCORES).mean())
        for name, x in rows.items()
    )
    figure, axes = panels(len(_SCORES))
    for panel, measure in zip(axes, _SCORES, strict=True):
        curves(panel, means(frame).sort("least_doubt"), "gain", measure, "least_doubt")
    return (
        f"## The constants of auto\n\n{frame_table(summary, 3)}\n"
        f"Each set under the setting that is best on the others.\n\n{frame_table(left_out)}\n"
        f"The best on all sets.\n\n{frame_table(best(frame))}\n{save(figure, folder, 'tuning')}"
    )
