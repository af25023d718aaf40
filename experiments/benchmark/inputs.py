"""Simulated files of any size, written a part at a time."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

_PART = 10**7  # labels, whose rows are shuffled among themselves


class Size(NamedTuple):
    labels: int = 10**5
    workers: int = 100
    classes: int = 4
    depth: int = 5  # labels a task
    skew: float = 0.0  # the busiest worker but n does 1/n^skew of the busiest one's work


def write_labels(size: Size, path: Path) -> np.ndarray:
    """Write a CSV of task, worker and label, and return each task's class.

    Each worker is right on 50 to 90% of each class, and errs unevenly.
    """
    rng, eye = np.random.default_rng(0), np.eye(size.classes)
    errors = rng.gamma(4.0, size=(size.workers, *eye.shape)) * (1 - eye)
    right = rng.uniform(0.5, 0.9, (size.workers, 1, size.classes))
    below = (right * eye + (1 - right) * errors / errors.sum(axis=1, keepdims=True)).cumsum(axis=1)
    truth = rng.integers(size.classes, size=size.labels // size.depth, dtype=np.int16)
    with path.open("wb") as file:
        for start in range(0, len(truth), step := _PART // size.depth):
            worker = _assign(rng, min(step, len(truth) - start), size).ravel()
            rows = rng.permutation(len(worker))
            task, worker, luck = start + rows // size.depth, worker[rows], rng.random(len(rows))
            actual = truth[task]
            label = sum(luck >= below[worker, j, actual] for j in range(size.classes - 1))
            table = pl.DataFrame({"task": task, "worker": worker, "label": label})
            table.write_csv(file, include_header=start == 0)
    return truth


def _assign(rng: np.random.Generator, tasks: int, size: Size) -> np.ndarray:
    """Different workers for each task: one who comes twice is drawn again."""
    activity = np.arange(1.0, size.workers + 1) ** -size.skew
    chosen = np.zeros((tasks, size.depth), np.int32)
    again = np.ones(chosen.shape, bool)
    while count := np.count_nonzero(again):
        chosen[again] = rng.choice(
            size.workers, count, p=activity / activity.sum() if size.skew else None
        )
        chosen.sort(axis=1)
        again[:, 0], again[:, 1:] = False, chosen[:, 1:] == chosen[:, :-1]
    return chosen


def write_comparisons(rows: int, items: int, workers: int, prefix: str, path: Path) -> None:
    """Write a CSV of worker, left, right and the item that won. The names end in numbers."""
    rng = np.random.default_rng(0)
    left, worker = rng.integers(items, size=rows), rng.integers(workers, size=rows)
    right = (left + rng.integers(1, items, size=rows)) % items
    judges, habit = rng.uniform(0.5, 1, workers)[worker], rng.random(workers)[worker]
    chance = judges / (1 + np.exp(4 * (right - left) / items)) + (1 - judges) * habit
    label = np.where(rng.random(rows) < chance, left, right)
    table = pl.DataFrame({"worker": worker, "left": left, "right": right, "label": label})
    table.select((prefix + pl.all().cast(str)).name.keep()).write_csv(path)
