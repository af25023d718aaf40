"""One budget of further labels, spent by the queue, at random, and by cleanlab's ActiveLab.

All are scored by the error of a new `auto` fit. ActiveLab ranks tasks and names no worker, so it
runs twice: with random workers, and with the queue's own workers, who get the same loads.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import jaxds
from experiments import crowds
from experiments.display import dots, panels, save, spread_table
from experiments.measures import timed_fit
from experiments.runner import Job, Row, Settings

WORKERS, DEPTH, BUDGET, CAP = 40, 3, 0.3, 0.03  # the last two are labels for each task
# The classes, the range of the workers' accuracies, and the share of spammers.
CASES = {
    "2 classes": (2, 0.6, 0.95, 0.0),
    "4 classes": (4, 0.45, 0.9, 0.0),
    "3 classes, spammers": (3, 0.6, 0.9, 0.25),
}


def jobs(settings: Settings) -> list[Job]:
    tasks = 200 if settings.quick else 1000
    return [
        partial(trial, case=case, tasks=tasks, seed=seed)
        for case in CASES
        for seed in settings.seeds(10)
    ]


def trial(case: str, tasks: int, seed: int) -> Iterator[Row]:
    """Every worker's answer to every task is drawn first, so all strategies meet the same luck."""
    rng, (classes, low, high, spammers) = np.random.default_rng(seed), CASES[case]
    accuracy = np.where(
        rng.random(WORKERS) < spammers, 1 / classes, rng.uniform(low, high, WORKERS)
    )
    truth = rng.integers(classes, size=tasks)
    wrong = rng.integers(1, classes, (tasks, WORKERS)) * (rng.random((tasks, WORKERS)) > accuracy)
    answers = (truth[:, None] + wrong) % classes
    busy = rng.dirichlet(np.ones(WORKERS))
    asked = np.zeros((tasks, WORKERS), bool)
    for row in asked:
        row[rng.choice(WORKERS, DEPTH, replace=False, p=busy)] = True

    def fit(asked: np.ndarray) -> jaxds.Result:
        task, worker = np.nonzero(asked)
        data = crowds.annotations(task, worker, answers[asked], (tasks, WORKERS, classes))
        return timed_fit(data, "auto")[0]

    first, budget, cap = fit(asked), round(BUDGET * tasks), round(CAP * tasks)
    queue = first.report.queue(budget, cap=cap)
    team = queue["worker"].fill_null(-1).to_numpy()
    anyone = np.full(budget, -1)
    doubtful = _active_lab(np.where(asked, answers, np.nan), first.probabilities)[:budget]
    strategies = {
        "no more labels": (anyone[:0], anyone[:0]),
        "random": (rng.choice(tasks, budget, replace=False), anyone),
        "ActiveLab": (doubtful, anyone),
        "ActiveLab, the queue's workers": (doubtful, team),
        "queue": (queue["task"].to_numpy(), team),
    }
    for name, (chosen, workers) in strategies.items():
        now = _ask(rng, asked, chosen, workers)
        loads = (now & ~asked).sum(axis=0)
        error = 100 * float(np.mean(fit(now).positions != truth))
        facts = {"labels": int(loads.sum()), "largest load": int(loads.max()), "cap": cap}
        yield {"strategy": name, "error": error, **facts}


def _active_lab(answers: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Tasks by their score. With no features to train on, the fit stands in for its classifier."""
    try:
        from cleanlab.multiannotator import get_active_learning_scores
    except ImportError as error:
        raise jaxds.InputError("this experiment needs cleanlab: pip install cleanlab") from error
    active = answers[:, ~np.isnan(answers).all(axis=0)]
    return np.argsort(get_active_learning_scores(active, probabilities)[0], kind="stable")


def _ask(
    rng: np.random.Generator, asked: np.ndarray, tasks: np.ndarray, workers: np.ndarray
) -> np.ndarray:
    """Each task takes the first of the remaining workers who is new to it. -1 is a random one."""
    asked, left = asked.copy(), workers.tolist()
    for task in tasks:
        worker = left.pop(next((at for at, x in enumerate(left) if x < 0 or not asked[task, x]), 0))
        free = np.flatnonzero(~asked[task])
        asked[task, worker if worker in free else rng.choice(free)] = True
    return asked


def report(frame: pl.DataFrame, folder: Path) -> str:
    figure, (panel,) = panels(1)
    dots(panel, frame, "strategy", "error", "case")
    panel.legend(frameon=False, fontsize="small")
    own = frame.filter(strategy="queue")
    pairs = frame.join(own.select("case", "seed", queue="error"), on=["case", "seed"])
    gaps = pairs.filter(pl.col("strategy") != "queue").with_columns(
        gap=pl.col("error") - pl.col("queue")
    )
    over = own.filter(pl.col("largest load") > pl.col("cap")).height
    return "\n".join(
        [
            "## Relabelling\n\nError in %, after the same number of further labels.\n",
            spread_table(frame, "strategy", "case", "error"),
            "Points by which the queue's error is lower, trial by trial.\n",
            spread_table(gaps, "strategy", "case", "gap"),
            f"A worker got more than the cap in {over} of {own.height} queues.\n",
            save(figure, folder, "relabelling"),
        ]
    )
