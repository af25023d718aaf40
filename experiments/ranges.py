"""The default without known answers: its ranges on real sets, and its error in simulations."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl

from experiments import real_sets
from experiments.crowds import annotations
from experiments.known import covered
from experiments.measures import label_error, timed_fit
from experiments.runner import Job, Row, Settings
from experiments.tables import frame_table
from jaxds.analysis.intervals import Interval

BUSY = 50  # labels
_TASKS, _WORKERS = 3000, 12
_SHARES, _ACCURACY_BY_DEPTH = (0.03, 0.1, 0.15, 0.3, 0.5), {3: 0.8, 5: 0.75, 10: 0.7}


def jobs(settings: Settings) -> list[Job]:
    """Only sets whose tasks all have a truth can show whether a range holds."""
    names = ["rte"] if settings.quick else real_sets.names()
    crowds = list(product(_SHARES, _ACCURACY_BY_DEPTH))[: 1 if settings.quick else None]
    return [
        *(partial(real, name=x) for x in names if (real_sets.load(x)[1] >= 0).all()),
        *(partial(simulated, share=x, depth=y, seed=settings.seed) for x, y in crowds),
    ]


def real(name: str) -> Iterator[Row]:
    data, truth = real_sets.load(name)
    report = timed_fit(data, "auto")[0].report
    right = np.bincount(data.worker, data.answer == truth[data.task]) / data.load
    row = {"sets": "real"}
    for what, interval, value, kept in (
        ("accuracies", report.accuracy, right, data.load >= BUSY),
        ("shares", report.shares, np.bincount(truth, minlength=data.shape[2]) / len(truth), ...),
    ):
        if len((interval := Interval(*(x[kept] for x in interval))).low):
            row |= {f"{what} covered, %": covered(interval, value[kept])}  # type: ignore[dict-item]
            row |= {f"width of {what}": np.mean(interval.high - interval.low).item()}
    yield row


def simulated(share: float, depth: int, seed: int) -> Iterator[Row]:
    """Independent workers and two classes, of which the second has this share."""
    rng = np.random.default_rng([seed, depth, int(100 * share)])
    truth, task = (rng.random(_TASKS) < share).astype(int), np.arange(_TASKS).repeat(depth)
    worker = rng.random((_TASKS, _WORKERS)).argsort(axis=1)[:, :depth].ravel()
    accuracy = _ACCURACY_BY_DEPTH[depth] + rng.uniform(-0.08, 0.08, (_WORKERS, 2))
    answer = truth[task] ^ (rng.random(len(task)) >= accuracy[worker, truth[task]])
    data = annotations(task, worker, answer, (_TASKS, _WORKERS, 2))
    fits = {method: timed_fit(data, method)[0] for method in ("auto", "em", "vote")}
    errors = {f"error of {x}, %": label_error(y.probabilities, truth) for x, y in fits.items()}
    yield {"sets": "simulated"} | errors


def report(frame: pl.DataFrame, folder: Path) -> str:
    means = frame.group_by("sets", maintain_order=True).agg(
        pl.len().alias("number"), pl.col("^.*(, %|width of .*)$").mean()
    )
    return f"## The default without known answers\n\n{frame_table(means)}"
