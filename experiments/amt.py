"""The AMT table: every method with the paper's settings on the five crowd sets."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import jaxds
from experiments import published
from experiments.crowds import annotations
from experiments.display import dots, markdown, panels, paper_name, save
from experiments.measures import Method, label_error, log_loss, timed_fit
from experiments.runner import Job, Row, Settings

RANDOM = ("spectral-em", "tensor-admm")
SEEDS = 10


def jobs(settings: Settings) -> list[Job]:
    sets = [(name, None) for name in published.SETS] + list(published.SUBSETS.items())
    every = dict.fromkeys([*published.COMPARED, *jaxds.METHODS])
    return [
        partial(measure, name=name, busiest=busiest, method=method, seed=seed)
        for name, busiest in (sets[-2:-1] if settings.quick else sets)
        for method in settings.methods or every
        for seed in settings.seeds(SEEDS)[: None if method in RANDOM else 1]
    ]


def measure(name: str, busiest: int | None, method: Method, seed: int) -> Iterator[Row]:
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
    frame = frame.with_columns(title.alias("set"))
    subsets = " and ".join(f'"{name} {count}"' for name, count in published.SUBSETS.items())
    return "\n".join(
        [
            "## The AMT table\n",
            f"{subsets} are the paper's subsets of the busiest workers. "
            f"{' and '.join(map(paper_name, RANDOM))} are means over the seeds. "
            "A method with no figure in brackets has no published one that we know.\n",
            "### Error in %, with the published figure in brackets\n",
            _table(frame, "error", published.ERRORS),
            "### Log loss\n",
            _table(frame, "log loss", {}),
            _figure(frame, folder),
            *(jaxds.datasets.credit(name) + "\n" for name in frame["name"].unique().sort()),
        ]
    )


def _table(frame: pl.DataFrame, column: str, theirs: dict[str, tuple[float | None, ...]]) -> str:
    text = {}
    means = frame.group_by("method", "set", "name").agg(pl.col(column).mean())
    for method, title, name, ours in means.iter_rows():
        figure = published.look_up(theirs, method, name)
        text[method, title] = f"{ours:.2f}" + ("" if figure is None else f" ({figure:.2f})")
    methods, sets = (frame[axis].unique(maintain_order=True) for axis in ("method", "set"))
    rows = ([paper_name(m), *(text.get((m, s)) for s in sets)] for m in methods)
    return markdown(["method", *sets], rows)


def _figure(frame: pl.DataFrame, folder: Path) -> str:
    """Ours beside published, on the data that the paper used: the subset where there is one."""
    names, methods = (frame[x].unique(maintain_order=True).to_list() for x in ("name", "method"))
    figure, axes = panels(len(names), height=4.2, share_rows=True, width=2.4 + 1.6 / len(names))
    for panel, name in zip(axes, names, strict=True):
        title = frame.filter(pl.col("name") == name)["set"][-1]
        ours = frame.filter(pl.col("set") == title).select("method", "error")
        rows = [(method, error, "jaxds") for method, error in ours.iter_rows()]
        rows += [(m, published.look_up(published.ERRORS, m, name), "published") for m in methods]
        both = pl.DataFrame(rows, ["method", "error, %", "source"], orient="row")
        dots(panel, both, "method", "error, %", "source", methods)
        panel.set_title(title)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return save(figure, folder, "amt")
