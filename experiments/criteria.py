"""Pairs against likelihood, for three models, as labels grow scarce and as the model goes wrong.

Each model is fitted by both criteria to the same labels, from the same start and with the same
prior. The labels come from a crowd of the model's own kind, which two of the studies then spoil.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
import polars as pl
from scipy.special import softmax

import jaxds
from experiments.crowds import annotations, uniform_prior
from experiments.display import curves, log_ticks, markdown, panels, save, spread_table
from experiments.measures import entry_error, label_error
from experiments.runner import Job, Row, Settings
from jaxds import parts

WORKERS, CLASSES, RANK, TRIALS = 30, 4, 2, 20
MODELS: dict[str, Any] = {
    "full matrices": parts.Matrices,
    "MACE": parts.MACE,
    "low rank": parts.LowRank,
}
CRITERIA = "likelihood", "pairs"
# For each argument of `draw` that a study varies, its axis and its values.
STUDIES: dict[str, tuple[str, tuple[float, ...]]] = {
    "tasks": ("tasks", (100, 300, 1_000, 3_000)),
    "depth": ("labels a task", (2, 3, 5, 9)),
    "quirks": ("share of a matrix outside the model", (0.0, 0.15, 0.3, 0.45)),
    "misleading": ("share of misleading tasks", (0.0, 0.2, 0.4, 0.6)),
}
EXCESS, MATRIX_ERROR = "label error above the true matrices', points", "error of the matrices"
_MISLED = 0.4  # the chance that a misleading task misleads a worker
_TOL, _MAX_STEPS = 1e-6, 2000


def jobs(settings: Settings) -> list[Job]:
    return [
        partial(measure, study=study, size=size, model=model, seed=seed)
        for study, (_, sizes) in STUDIES.items()
        for size in (sizes[2:3] if settings.quick else sizes)  # those have one shape
        for model in MODELS
        for seed in settings.seeds(TRIALS)
    ]


def draw_matrices(rng: np.random.Generator, model: str) -> np.ndarray:
    """Workers of this kind, who are right on about two thirds of the tasks."""
    eye = np.eye(CLASSES)
    if model == "MACE":
        knows = rng.uniform(0.2, 0.9, (WORKERS, 1, 1))
        return knows * eye + (1 - knows) * rng.dirichlet(np.full(CLASSES, 4.0), WORKERS)[..., None]
    if model == "low rank":
        ways = rng.normal(0, 0.6, (RANK, CLASSES, CLASSES))
        return softmax(2 * eye + np.tensordot(rng.normal(size=(WORKERS, RANK)), ways, 1), axis=1)
    return softmax(2 * eye + rng.normal(0, 0.85, (WORKERS, CLASSES, CLASSES)), axis=1)


def draw(
    model: str,
    seed: int,
    tasks: int = 1_000,
    depth: int = 5,
    quirks: float = 0.0,
    misleading: float = 0.0,
) -> tuple[np.ndarray, jaxds.Annotations, np.ndarray]:
    """One trial: the chance of each answer given the truth, the labels and the truth.

    Args:
        depth: So many workers answer each task.
        quirks: The weight in each column of a random one, which only full matrices can follow.
        misleading: The share of tasks that suggest one wrong class to everyone. Errors on them are
            correlated, which all three models deny.
    """
    rng = np.random.default_rng(seed)
    regular = draw_matrices(rng, model)
    own = rng.dirichlet(np.full(CLASSES, 0.5), (WORKERS, CLASSES)).mT
    confusion = (1 - quirks) * regular + quirks * own

    truth = rng.integers(CLASSES, size=tasks)
    decoy = (truth + rng.integers(1, CLASSES, tasks)) % CLASSES
    task = np.repeat(np.arange(tasks), depth)
    worker = rng.random((tasks, WORKERS)).argsort(axis=1)[:, :depth].ravel()
    misled = (rng.random(tasks) < misleading)[task] & (rng.random(len(task)) < _MISLED)
    below = confusion.cumsum(axis=1)[worker, :-1, np.where(misled, decoy[task], truth[task])]
    answer = np.sum(rng.random((len(task), 1)) >= below, axis=1)

    astray = misleading * _MISLED
    seen = np.where(np.eye(CLASSES), 1 - astray, astray / (CLASSES - 1))
    return confusion @ seen, annotations(task, worker, answer, (tasks, WORKERS, CLASSES)), truth


@jax.jit(static_argnames=("model", "criterion"))
def fit(data: jaxds.Annotations, model: str, criterion: str) -> tuple[jaxds.Params, jax.Array]:
    """The fitted matrices and prior, and whether the fit converged."""
    start = jaxds.Crowd(MODELS[model].of(data), parts.Shares.of(data))
    found = jaxds.fit_crowd(data, start, criterion=criterion, tol=_TOL, max_steps=_MAX_STEPS)
    answers, truth = found.params
    return jaxds.Params(answers.confusion(), truth.shares), found.converged


def measure(study: str, size: Any, model: str, seed: int) -> Iterator[Row]:
    actual, data, truth = draw(model, seed, **{study: size})
    floor = label_error(jaxds.posterior(uniform_prior(actual), data), truth)
    for criterion in CRITERIA:
        params, converged = fit(data, model, criterion)
        yield {
            "criterion": criterion,
            EXCESS: label_error(jaxds.posterior(params, data), truth) - floor,
            MATRIX_ERROR: entry_error(params.confusion, actual),
            "converged": bool(converged),
        }


def report(frame: pl.DataFrame, folder: Path) -> str:
    frame = frame.with_columns(fit=pl.format("{}: {}", "model", "criterion"))
    lines = [
        "## Pairs against likelihood\n",
        f"{frame['converged'].sum()} of {len(frame)} fits converged. A difference has its standard "
        "error over the crowds, and any other mean its deviation.\n",
    ]
    for study, (axis, _) in STUDIES.items():
        part = frame.filter(pl.col("study") == study)
        part = part.with_columns(pl.col("size").map_elements("{:,g}".format, pl.String))
        for column, digits in ((EXCESS, 2), (MATRIX_ERROR, 4)):
            lines += [
                f"### By {axis}: {column}\n",
                spread_table(part, "fit", "size", column, digits),
                f"### By {axis}: the same, pairs less likelihood\n",
                _differences(part, column, digits),
            ]
    return "\n".join([*lines, _figure(frame, folder)])


def _differences(frame: pl.DataFrame, column: str, digits: int) -> str:
    wide = frame.pivot("criterion", index=["model", "size", "seed"], values=column)
    gap = pl.col("pairs") - pl.col("likelihood")
    means = wide.group_by("model", "size", maintain_order=True).agg(
        mean=gap.mean(), error=(gap.std() / pl.len().sqrt()).fill_null(float("nan"))
    )
    rows = (
        [model, *(f"{x:+.{digits}f} ± {y:.{digits}f}" for *_, x, y in part.iter_rows())]
        for (model,), part in means.group_by("model", maintain_order=True)
    )
    return markdown(["model", *frame["size"].unique(maintain_order=True)], rows)


def _figure(frame: pl.DataFrame, folder: Path) -> str:
    """A colour for each model, with a solid line for the likelihood and a dashed one for pairs."""
    figure, axes = panels(len(STUDIES), 2, 2.9, width=3.1)
    colours = np.repeat(["tab:blue", "tab:orange", "tab:green"], len(CRITERIA))
    for at, panel in enumerate(axes):
        row, column = divmod(at, len(STUDIES))
        study, (axis, _) = list(STUDIES.items())[column]
        part = frame.filter(pl.col("study") == study)
        panel.set_prop_cycle(color=colours, linestyle=["-", "--"] * len(MODELS))
        curves(panel, part, "size", (EXCESS, MATRIX_ERROR)[row], "fit")
        panel.legend().remove()
        label = ("label error above that of\nthe true matrices, points", MATRIX_ERROR)[row]
        panel.set(xlabel=axis, ylabel="" if column else label, xticks=part["size"].unique())
        if study == "tasks":
            log_ticks(panel, part["size"])
    handles = axes[0].get_legend_handles_labels()
    figure.legend(
        *handles, loc="outside upper center", ncols=len(MODELS), frameon=False, handlelength=4
    )
    return save(figure, folder, "criteria")
