"""The AMT table: every method with the paper's settings on the five crowd sets."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import jaxds
from experiments import published
from experiments.crowds import annotations
from experiments.display import dots, markdown, panels, save
from experiments.measures import label_error, log_loss, timed_fit
from experiments.runner import Job, Row, Settings

RANDOM = ("spectral-em", "tensor-admm")
SEEDS = 10


def jobs(settings: Settings) -> list[Job]:
    sets = [(name, None) for name in published.SETS] + list(published.SUBSETS.items())
    every = {**published.ERRORS, **jaxds.METHODS}
    return [
        partial(measure, name=name, busiest=busiest, method=method, seed=seed)
        for name, busiest in (sets[-2:-1] if settings.quick else sets)
        for method in settings.methods or every
        for seed in settings.seeds(SEEDS)[: None if method in RANDOM else 1]
    ]


def measure(name: str, busiest: int | None, method: str, seed: int) -> Iterator[Row]:
    data, truth = load(name, busiest)
    result, seconds = timed_fit(data, method, paper=True, seed=seed)
    if result is not None:
        error, loss = (f(result.probabilities, truth) for f in (label_error, log_loss))
        yield {"error": error, "log loss": loss, "seconds": seconds}


def load(name: str, busiest: int | None) -> tuple[jaxds.Annotations, np.ndarray]:
    """A set and its truth, with all workers or with so many of the busiest."""
    data, truth = jaxds.datasets.load(name)
    return data if busiest is None else keep_busiest(data, busiest), truth


def keep_busiest(data: jaxds.Annotations, count: int) -> jaxds.Annotations:
    """The paper's subset: the busiest workers, numbered in that order, and all tasks."""
    tasks, workers, classes = data.shape
    rank = np.argsort(np.argsort(-np.bincount(data.worker), kind="stable"))[data.worker]
    kept = rank < count
    shape = tasks, min(count, workers), classes
    return annotations(data.task[kept], rank[kept], data.answer[kept], shape)


def report(frame: pl.DataFrame, folder: Path) -> str:
    title = pl.concat_str(
        "name", pl.col("busiest").cast(pl.String), separator=" ", ignore_nulls=True
    )
    means = (
        frame.with_columns(title.alias("set"))
        .group_by("set", "name", "method", maintain_order=True)
        .agg(
            pl.col("error").mean(),
            pl.col("seconds").first(),
            again=pl.col("seconds").slice(1).mean(),
        )
    )
    subsets = " and ".join(f'"{name} {count}"' for name, count in published.SUBSETS.items())
    return "\n".join(
        [
            "## The AMT table\n",
            f"Error in %, with the published figure in brackets. {subsets} are the paper's "
            f"subsets of the busiest workers. {' and '.join(RANDOM)} are means over the seeds.\n",
            _table(means, "{error:.2f}", published.ERRORS),
            "Seconds of the first run / of a run once compiled (published, in MATLAB).\n",
            _table(means, "{seconds:.1f} / {again:.2f}", published.SECONDS),
            _figure(means, folder),
            *(jaxds.datasets.credit(name) + "\n" for name in means["name"].unique().sort()),
        ]
    )


def _table(means: pl.DataFrame, form: str, theirs: dict[str, tuple[float | None, ...]]) -> str:
    text = {}
    for row in means.iter_rows(named=True):
        ours = (form if row["again"] is not None else form.partition(" / ")[0]).format(**row)
        figure = published.look_up(theirs, row["method"], row["name"])
        text[row["method"], row["set"]] = ours if figure is None else f"{ours} ({figure:.2f})"
    methods, sets = (means[axis].unique(maintain_order=True) for axis in ("method", "set"))
    return markdown(["method", *sets], ([m, *(text.get((m, s)) for s in sets)] for m in methods))


def _figure(means: pl.DataFrame, folder: Path) -> str:
    """Ours beside published, on the data that the paper used: the subset where there is one."""
    names = means["name"].unique(maintain_order=True)
    figure, axes = panels(min(len(names), 3), -(-len(names) // 3))
    for panel in axes[len(names) :]:
        panel.remove()
    for panel, name in zip(axes, names, strict=False):
        title = means.filter(pl.col("name") == name)["set"][-1]
        ours = means.filter(pl.col("set") == title).select("method", "error")
        rows = [(method, error, "jaxds") for method, error in ours.iter_rows()]
        rows += [(m, published.look_up(published.ERRORS, m, name), "published") for m, *_ in rows]
        both = pl.DataFrame(rows, ["method", "error, %", "source"], orient="row")
        dots(panel, both, "method", "error, %", "source")
        panel.set_title(title)
    axes[0].legend(fontsize="small")
    return save(figure, folder, "amt")
