"""Simulated jobs that are run as real ones are: sorted batches, ambiguous tasks, selected gold.

A case returns `rows` of (task, worker, answer) and the `truth`, and may name `known` tasks.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from experiments.hard_cases import Case, assign


def answered(rng: Generator, pairs: np.ndarray, truth: np.ndarray, accuracy: Any) -> Case:
    """Each (task, worker) is right with this chance, and otherwise names any other class."""
    right, classes = truth[pairs[:, 0]], truth.max() + 1
    wrong = (right + rng.integers(1, classes, len(right))) % classes
    answers = np.where(rng.random(len(right)) < accuracy, right, wrong)
    return {"rows": np.column_stack([pairs, answers]), "truth": truth}


def crowd(
    rng: Generator, workers: int = 30, depth: int = 5, prior: Any = (1 / 3,) * 3, best: float = 0.9
) -> Case:
    pairs, truth = assign(rng, 2000, workers, depth), rng.choice(len(prior), 2000, p=prior)
    return answered(rng, pairs, truth, rng.uniform(0.6, best, workers)[pairs[:, 1]])


def sorted_runs(rng: Generator, classes: int = 3, run: int = 50, accuracy: float = 0.8) -> Case:
    """Tasks are in the order of their classes, and each worker takes a run of them."""
    task, seat = np.indices((3000, 3)).reshape(2, -1)
    pairs = np.column_stack([task, (task + seat * run // 3) // run * 3 + seat])
    return answered(rng, pairs, np.arange(3000) * classes // 3000, accuracy)


def team_for_each_class(rng: Generator) -> Case:
    task, seat = np.indices((3000, 3)).reshape(2, -1)
    pairs = np.column_stack([task, task // 1000 * 3 + seat])
    return answered(rng, pairs, np.arange(3000) // 1000, 0.9)


def rare_and_ambiguous(rng: Generator) -> Case:
    """A class of 1%, and workers who are 98% right, but 70% on a fifth of the tasks."""
    pairs, accuracy = assign(rng, 5000, 30, 15), rng.choice([0.98, 0.7], 5000, p=[0.8, 0.2])
    return answered(rng, pairs, rng.binomial(1, 0.01, 5000), accuracy[pairs[:, 0]])


def rare_and_uneven(rng: Generator) -> Case:
    """A class of 1%, and a difficulty for each task."""
    pairs, accuracy = assign(rng, 3000, 20, 9), (1 + rng.beta(2, 1, 3000)) / 2
    return answered(rng, pairs, rng.binomial(1, 0.01, 3000), accuracy[pairs[:, 0]])


def colluders(rng: Generator) -> Case:
    """35 of 100 workers agree on one random answer to each task."""
    case = crowd(rng, workers=100, depth=7, best=0.75)
    ring = case["rows"][:, 1] < 35
    case["rows"][ring, 2] = rng.integers(3, size=2000)[case["rows"][ring, 0]]
    return case


def third_only_on_disagreement(rng: Generator) -> Case:
    pairs = assign(rng, 2000, 30, 3)
    case = answered(rng, pairs, rng.integers(3, size=2000), rng.uniform(0.75, 0.9, 30)[pairs[:, 1]])
    return _third_if_needed(case)


def gold_is_corrections(rng: Generator) -> Case:
    case = crowd(rng)
    votes = np.eye(3)[case["rows"][:, 2]].reshape(-1, 5, 3).sum(axis=1)
    wrong = np.flatnonzero(votes.argmax(axis=1) != case["truth"])
    return case | {"known": rng.permutation(wrong)[:100]}


def gold_is_one_class(rng: Generator) -> Case:
    case = crowd(rng, prior=(0.9, 0.1))
    return case | {"known": rng.permutation(np.flatnonzero(case["truth"]))[:100]}


def rare_share(rng: Generator, share: float = 0.02, least: float = 0.8, best: float = 0.95) -> Case:
    pairs, truth = assign(rng, 2000, 20, 3), rng.binomial(1, share, 2000)
    return answered(rng, pairs, truth, rng.uniform(least, best, 20)[pairs[:, 1]])


def rare_third_on_disagreement(rng: Generator) -> Case:
    return _third_if_needed(rare_share(rng, 0.05, 0.65, 0.9))


def adjudicator(rng: Generator) -> Case:
    """Two of ten workers label each task, and an expert settles their disagreements."""
    pairs, accuracy = assign(rng, 2000, 10, 3), np.append(rng.uniform(0.72, 0.85, 10), 0.97)
    pairs[2::3, 1] = 10
    return _third_if_needed(answered(rng, pairs, rng.integers(2, size=2000), accuracy[pairs[:, 1]]))


def _third_if_needed(case: Case) -> Case:
    first, second, _ = case["rows"][:, 2].reshape(-1, 3).T
    asked = (np.arange(3) < 2) | (first != second)[:, None]
    return case | {"rows": case["rows"][asked.ravel()]}


def batch_as_feature(rng: Generator) -> Case:
    """The first five batches of 100 tasks lean toward the last class."""
    case = crowd(rng, 20, 3, (0.6, 0.3, 0.1))
    rows = case["rows"]
    rows[(rows[:, 0] < 500) & (rng.random(len(rows)) < 0.4), 2] = 2
    return case


TRAPS: dict[str, Callable[[Generator], Case]] = {
    x.__name__: x for x in (rare_share, rare_third_on_disagreement, adjudicator, batch_as_feature)
}
JOBS: dict[str, Callable[[Generator], Case]] = {
    "sorted_runs": sorted_runs,
    "sorted_runs_ten_classes": partial(sorted_runs, classes=10, run=100, accuracy=0.9),
    "team_for_each_class": team_for_each_class,
    "rare_and_ambiguous": rare_and_ambiguous,
    "rare_and_uneven": rare_and_uneven,
    "colluders": colluders,
    "third_only_on_disagreement": third_only_on_disagreement,
    "gold_is_corrections": gold_is_corrections,
    "gold_is_one_class": gold_is_one_class,
}
