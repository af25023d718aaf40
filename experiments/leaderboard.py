"""Every method and crowd-kit, with default settings, on real crowds, panels and simulations."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path

import jax
import numpy as np
import polars as pl

import jaxds
from experiments import real_sets
from experiments.crowds import annotations
from experiments.display import dots, markdown, panels, save
from experiments.hard_cases import CASES
from experiments.job_cases import JOBS
from experiments.measures import SCORES, scores, timed_fit
from experiments.runner import Job, Row, Settings
from experiments.tables import frame_table

PEER = "crowd-kit"
MEASURES = [*SCORES, "macro-F1, %"]


def suites() -> dict[str, Sequence[str]]:
    return {
        "crowd sets": [name for name in real_sets.names() if name not in real_sets.PANELS],
        "panels": [name for name in real_sets.names() if name in real_sets.PANELS][::-1],
        "UCI": jaxds.datasets.UCI,
        "hard cases": list(CASES),
        "job cases": [name for name in JOBS if not name.startswith("gold")],
    }


def jobs(settings: Settings) -> list[Job]:
    return [
        partial(measure, suite=suite, name=name, method=method, seed=settings.seed)
        for suite, names in suites().items()
        for name in names[: 1 if settings.quick else None]
        for method in settings.methods or (*jaxds.METHODS, PEER)
    ]


def measure(suite: str, name: str, method: str, seed: int) -> Iterator[Row]:
    """One fit. A method that refuses the data has no row."""
    from sklearn.metrics import f1_score

    data, truth = load(suite, name, seed)
    probabilities = _crowd_kit(data) if method == PEER else _ours(data, method, seed)
    if probabilities is not None:
        f1 = f1_score(truth[truth >= 0], probabilities[truth >= 0].argmax(axis=1), average="macro")
        yield scores(probabilities, truth) | {"macro-F1, %": float(100 * f1)}


@cache
def load(suite: str, name: str, seed: int) -> tuple[jaxds.Annotations, np.ndarray]:
    """The labels, and each task's class as a position or -1."""
    if suite in ("crowd sets", "panels"):
        return real_sets.load(name)
    if suite == "UCI":
        from experiments import uci

        answers, truth = uci.ensemble(name, seed, "ordinal", Settings().train_share)
        task, worker = np.indices(answers.shape).reshape(2, -1)
        return annotations(task, worker, answers.ravel(), (*answers.shape, truth.max() + 1)), truth
    case = (CASES | JOBS)[name](np.random.default_rng([seed, *name.encode()]))
    rows = [case[kind] for kind in ("rows", "extra") if kind in case]
    data = jaxds.read(np.vstack(rows), layout="long")
    return data, case["truth"][np.array(data.tasks)]


def _ours(data: jaxds.Annotations, method: str, seed: int) -> np.ndarray | None:
    result = timed_fit(data, method, seed=seed)[0]
    jax.clear_caches()  # no program serves twice, and thousands would exhaust the memory maps
    return None if result is None else result.probabilities


def _crowd_kit(data: jaxds.Annotations) -> np.ndarray:
    import pandas as pd
    from crowdkit.aggregation import DawidSkene

    frame = pd.DataFrame({"task": data.task, "worker": data.worker, "label": data.answer})
    found, (tasks, _, classes) = DawidSkene().fit_predict_proba(frame), data.shape
    return found.reindex(index=range(tasks), columns=range(classes), fill_value=0).to_numpy()


def report(frame: pl.DataFrame, folder: Path) -> str:
    parts = ["## Leaderboard\n\nMeans over each suite. Compare only methods with as many sets.\n"]
    boards = frame.partition_by("suite", maintain_order=True)
    figure, axes = panels(len(boards), height=4.5)
    for rows, panel in zip(boards, axes, strict=True):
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
