"""`jaxds.plan` against random and team-wise dispatch, at the same budget and on the same crowds."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import jax
import numpy as np
import polars as pl
from scipy.stats import sem

import jaxds
from experiments.crowds import all_cells, annotations, ask
from experiments.display import curves, markdown, panels, save, spread_table
from experiments.measures import entry_error, label_error
from experiments.runner import Job, Row, Settings

WORKERS, SPAMMERS, CLASSES, TASKS = 30, 9, 3, 600
DEPTHS, TRIALS = (2, 3, 5), 100  # each depth divides the workers into whole teams
DISPATCHES = ("plan", "random", "teams")
_DEPTH = "labels a task"
_MEASURES = ("label error, %", "matrix error", "deviation of shared tasks")


def jobs(settings: Settings) -> list[Job]:
    depths = DEPTHS[1:2] if settings.quick else DEPTHS
    return [partial(measure, depth=d, seed=seed) for d in depths for seed in settings.seeds(TRIALS)]


def dispatch(name: str, rng: np.random.Generator, depth: int) -> np.ndarray:
    """The (task, worker) of each label, as two rows."""
    if name == "plan":
        rows = jaxds.plan(WORKERS, TASKS, TASKS * depth, seed=int(rng.integers(2**31)))
        return np.array(rows, dtype=int).T
    if name == "random":
        teams = rng.random((TASKS, WORKERS)).argsort(axis=1)[:, :depth]
    else:
        teams = np.resize(np.arange(WORKERS), (TASKS, depth))
    return np.stack([np.repeat(np.arange(TASKS), depth), teams.ravel()])


def measure(depth: int, seed: int) -> Iterator[Row]:
    """One crowd answers every task, and each dispatch gets to see its own part of the answers."""
    rng = np.random.default_rng(seed)
    crowd = jaxds.random_params(jax.random.key(seed), WORKERS, CLASSES, spammers=SPAMMERS)
    actual = rng.permutation(np.asarray(crowd.confusion))
    everything, truth = ask(rng, actual, TASKS, np.indices((TASKS, WORKERS)).reshape(2, -1))
    for name in DISPATCHES:
        task, worker = dispatch(name, rng, depth)
        answer = everything.answer[task * WORKERS + worker]
        data = annotations(task, worker, answer, everything.shape)
        moments = all_cells(data)
        params = jaxds.fit_kl(moments, jaxds.spa(moments)).params
        assigned = np.zeros((TASKS, WORKERS))
        assigned[task, worker] = 1
        values = (
            label_error(jaxds.posterior(params, data), truth),
            entry_error(params.confusion, actual),
            float((assigned.T @ assigned)[np.triu_indices(WORKERS, 1)].std()),
        )
        yield {"dispatch": name, **dict(zip(_MEASURES, values, strict=True))}


def report(frame: pl.DataFrame, folder: Path) -> str:
    frame = frame.rename({"depth": _DEPTH})
    figure, axes = panels(len(_MEASURES))
    lines = ["## Dispatch\n", "By labels a task; mean ± deviation over the crowds.\n"]
    for panel, column in zip(axes, _MEASURES, strict=True):
        curves(panel, frame, _DEPTH, column, "dispatch")
        panel.set_xticks(frame[_DEPTH].unique())
        lines += [f"### {column}\n", spread_table(frame, "dispatch", _DEPTH, column, 3)]
    lines += ["### Excess over the plan on the same crowd, ± its standard error\n", _excess(frame)]
    return "\n".join([*lines, save(figure, folder, "dispatch")])


def _excess(frame: pl.DataFrame) -> str:
    rows = []
    for column in _MEASURES[:2]:
        wide = frame.pivot("dispatch", index=[_DEPTH, "seed"], values=column).partition_by(_DEPTH)
        for rival in DISPATCHES[1:]:
            gaps = [(part[rival] - part["plan"]).to_numpy() for part in wide]
            entries = (f"{gap.mean():+.4f} ± {sem(gap):.4f}" for gap in gaps)
            rows.append([f"{rival}: {column}", *entries])
    return markdown(["", *frame[_DEPTH].unique(maintain_order=True)], rows)
