"""Every method and crowd-kit, with default settings, on real crowds, classifiers and hard cases."""

import time
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import jax
import numpy as np
import polars as pl

import jaxds
from experiments import uci
from experiments.crowds import annotations
from experiments.display import dots, markdown, panels, save
from experiments.hard_cases import CASES
from experiments.measures import timed_fit
from experiments.runner import Job, Row, Settings
from experiments.tables import frame_table
from jaxds.checks.scores import score

PEER = "crowd-kit"
MEASURES = ["error, %", "macro-F1, %", "log loss", "calibration error, %", "seconds"]
SUITES = {"crowd sets": jaxds.datasets.CROWD, "UCI": jaxds.datasets.UCI, "hard cases": tuple(CASES)}


def jobs(settings: Settings) -> list[Job]:
    every = (*jaxds.METHODS, PEER)
    return [
        partial(measure, suite=suite, name=name, method=method, seed=settings.seed)
        for suite, names in SUITES.items()
        for name in names[: 1 if settings.quick else None]
        for method in settings.methods or every
    ]


def measure(suite: str, name: str, method: str, seed: int) -> Iterator[Row]:
    """One fit, with any compilation in its time. A method that refuses the data has no row."""
    from sklearn.metrics import f1_score

    data, truth = load(suite, name, seed)
    try:
        probabilities, seconds = _crowd_kit(data) if method == PEER else _ours(data, method, seed)
    except jaxds.TooLargeError:
        return
    if probabilities is not None:
        scores, known = score(probabilities, truth), truth >= 0
        f1 = f1_score(truth[known], probabilities[known].argmax(axis=1), average="macro")
        values = scores.error, f1, scores.log_loss, scores.calibration_error, seconds
        yield {
            m: float(x) * (100 if "%" in m else 1) for m, x in zip(MEASURES, values, strict=True)
        }


@cache
def load(suite: str, name: str, seed: int) -> tuple[jaxds.Annotations, np.ndarray]:
    """The labels, and each task's class as a position or -1."""
    if suite == "crowd sets":
        return jaxds.datasets.load(name)
    if suite == "UCI":
        answers, truth = uci.ensemble(name, seed, "ordinal", Settings().train_share)
        task, worker = np.indices(answers.shape).reshape(2, -1)
        return annotations(task, worker, answers.ravel(), (*answers.shape, truth.max() + 1)), truth
    case = CASES[name](np.random.default_rng([seed, *name.encode()]))
    data = jaxds.read(np.vstack([case["rows"], case["extra"]]), layout="long")
    return data, case["truth"][np.array(data.tasks)]


def _ours(data: jaxds.Annotations, method: str, seed: int) -> tuple[np.ndarray | None, float]:
    result, seconds = timed_fit(data, method, seed=seed)
    jax.clear_caches()  # no program serves twice, and thousands would exhaust the memory maps
    return None if result is None else result.probabilities, seconds


def _crowd_kit(data: jaxds.Annotations) -> tuple[np.ndarray | None, float]:
    import pandas as pd
    from crowdkit.aggregation import DawidSkene

    frame = pd.DataFrame({"task": data.task, "worker": data.worker, "label": data.answer})
    began = time.perf_counter()
    found = DawidSkene().fit_predict_proba(frame)
    seconds, (tasks, _, classes) = time.perf_counter() - began, data.shape
    return found.reindex(
        index=range(tasks), columns=range(classes), fill_value=0
    ).to_numpy(), seconds


def report(frame: pl.DataFrame, folder: Path) -> str:
    parts = ["## Leaderboard\n\nMeans over each suite. Compare only methods with as many sets.\n"]
    suites = frame.partition_by("suite", maintain_order=True)
    figure, axes = panels(len(suites), height=4.5)
    for rows, panel in zip(suites, axes, strict=True):
        means = rows.group_by("method").agg(pl.len().alias("sets"), pl.col(MEASURES).mean())
        means = means.sort(-pl.col("sets").cast(int), MEASURES[0], "method")
        errors = rows.pivot("method", index="name", values=MEASURES[0])
        cells = (
            [name, *(None if x is None else f"{x:.2f}" for x in row)]
            for name, *row in errors.rows()
        )
        parts += [f"### {rows['suite'][0]}\n", frame_table(means), "Error in %.\n"]
        parts.append(markdown(errors.columns, cells))
        complete = means.filter(pl.col("sets") == pl.col("sets").max())
        dots(panel, complete, "method", MEASURES[0], "sets")
        panel.set_title(rows["suite"][0])
    return "\n".join([*parts, save(figure, folder, "leaderboard")])
