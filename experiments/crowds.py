"""Simulated labels. Their sizes do not vary between trials, so that each fit compiles once."""

from typing import Any

import jax
import numpy as np

import jaxds


def annotations(
    task: np.ndarray, worker: np.ndarray, answer: np.ndarray, shape: tuple[int, int, int]
) -> jaxds.Annotations:
    """Labels whose names are their positions."""
    tasks, workers, classes = map(range, shape)
    task, worker, answer = (np.asarray(column, np.int32) for column in (task, worker, answer))
    return jaxds.Annotations(task, worker, answer, None, tasks, workers, classes)


def keep_share(rng: np.random.Generator, tasks: int, workers: int, share: float) -> np.ndarray:
    """The (task, worker) of that share of all possible answers, drawn uniformly, as two rows."""
    kept = rng.choice(tasks * workers, max(1, round(share * tasks * workers)), replace=False)
    return np.stack(divmod(np.sort(kept), workers))


def keep_each(rng: np.random.Generator, tasks: int, workers: int, p: float) -> np.ndarray:
    """The same, with each answer kept with probability `p`.

    The number of answers is binomial, and given that number their places are uniform. All trials
    of one size share the draw of the number.
    """
    kept = np.random.default_rng([tasks, workers]).binomial(tasks * workers, p)
    return keep_share(rng, tasks, workers, kept / (tasks * workers))


def ask(
    rng: np.random.Generator,
    confusion: np.ndarray,
    tasks: int,
    assignments: np.ndarray,
    prior: Any = None,
) -> tuple[jaxds.Annotations, np.ndarray]:
    """Draw classes, equally likely by default, and an answer for each (task, worker) given."""
    workers, _, classes = confusion.shape
    truth, (task, worker) = rng.choice(classes, tasks, p=prior), assignments
    below = confusion.cumsum(axis=1)[worker, :-1, truth[task]]
    answer = np.sum(rng.random((len(task), 1)) >= below, axis=1)
    return annotations(task, worker, answer, (tasks, workers, classes)), truth


def uniform_prior(confusion: np.ndarray) -> jaxds.Params:
    """These matrices with equally likely classes."""
    classes = confusion.shape[-1]
    return jaxds.Params(confusion, np.full(classes, 1 / classes))  # type: ignore[arg-type]


# Traced indices give a count, if only zero, in every cell, so the shape is the same in all trials.
all_cells = jax.jit(jaxds.cooccurrence)
