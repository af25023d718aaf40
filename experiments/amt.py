"""The AMT table: the paper's methods with its settings on the five crowd sets."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import jaxds
from experiments import published
from experiments.crowds import annotations, uniform_prior
from experiments.display import dots, panels, paper_name, save, spread_table
from experiments.measures import AUTHORS, Method, first_of_ties, label_error, log_loss, timed_fit
from experiments.runner import Job, Row, Settings
from experiments.tables import frame_table

THEIR_SPA, THEIR_KL = AUTHORS
METHODS = (THEIR_SPA, "spa", THEIR_KL, *published.METHODS[1:])
RANDOM = ("spectral-em", "tensor-admm")
SEEDS, ROUNDS = 10, 10
_REMARKS = {"spa": "spa, aligned", "spa-kl": "spa-kl, multiplicative"}
_SHOWN = 7.0  # the figure's axes end so many points above the least error


def jobs(settings: Settings) -> list[Job]:
    as_published = [(name, published.SUBSETS.get(name)) for name in published.SETS]
    whole = [(name, None) for name in published.SUBSETS]
    table = [
        partial(measure, name=name, busiest=busiest, method=method, seed=seed)
        for name, busiest in (as_published[1:2] if settings.quick else as_published + whole)
        for method in settings.methods or METHODS
        for seed in settings.seeds(SEEDS)[: None if method in RANDOM else 1]
    ]
    if settings.methods:
        return table
    followed = as_published[1:2] if settings.quick else [("trec", None), ("web", None)]
    return table + [
        partial(follow_rounds, name=name, busiest=busiest) for name, busiest in followed
    ]


def measure(name: str, busiest: int | None, method: Method, seed: int) -> Iterator[Row]:
    data, truth = load(name, busiest)
    result, seconds = timed_fit(data, method, paper=True, seed=seed)
    if result is not None:
        error, loss = (f(result.probabilities, truth) for f in (label_error, log_loss))
        first = label_error(first_of_ties(result.probabilities), truth)
        yield {"error": error, "ties to the first": first, "log loss": loss, "seconds": seconds}


def follow_rounds(name: str, busiest: int | None) -> Iterator[Row]:
    """The authors' steps round by round, and whom their start's 0/0 would keep from moving."""
    data, truth = load(name, busiest)
    params, undefined = their_start(data)
    moments = jaxds.cooccurrence(data)
    frozen = with_partners(undefined, moments)
    yield {"undefined": int(undefined.sum()), "frozen": 100 * float(frozen[data.worker].mean())}
    for done in range(ROUNDS + 1):
        yield {"round": done, "error": label_error(jaxds.posterior(params, data), truth)}
        params = jaxds.fit_kl(moments, params, paper=True, solver="mirror", unroll=1).params


def their_start(data: jaxds.Annotations) -> tuple[jaxds.Params, np.ndarray]:
    """The start of the authors' KL fit, and the workers who have a column of 0/0 in their code.

    A worker whom MultiSPA skips gets its answers counted against the vote shares.
    """
    _, workers, classes = data.shape
    found = timed_fit(data, THEIR_SPA, paper=True)[0].params.confusion
    skipped = np.isclose(found, 1 / classes).all(axis=(1, 2))
    counts = np.zeros((workers, classes, classes))
    np.add.at(counts, (data.worker, data.answer), np.asarray(jaxds.vote(data))[data.task])
    empty = counts.sum(axis=1, keepdims=True) == 0
    voted = (counts + empty) / (counts + empty).sum(axis=1, keepdims=True)
    start = uniform_prior(np.where(skipped[:, None, None], voted, found))
    return start, skipped & empty.any(axis=(1, 2))


def with_partners(chosen: np.ndarray, moments: jaxds.Moments) -> np.ndarray:
    """These workers, and all who share with one of them a table that the KL fit uses."""
    first, second, tables = map(np.asarray, moments.observed_tables())
    linked = (np.linalg.matrix_rank(tables) > 1) & (chosen[first] | chosen[second])
    return chosen | np.isin(np.arange(len(chosen)), [first[linked], second[linked]])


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
    fits = frame.drop_nulls("method").with_columns(pl.col("method").replace(_REMARKS))
    subsets = " and ".join(f'"{name} {count}"' for name, count in published.SUBSETS.items())
    lines = [
        "## The AMT table\n",
        f"{subsets} are the paper's subsets of the busiest workers. "
        f"{' and '.join(map(paper_name, RANDOM))} are means over the seeds, "
        "± their standard deviation. "
        "A method with no figure in brackets has no published one that we know.\n",
        "### Error in %, with the published figure in brackets\n",
        _table(fits, "error", published.ERRORS),
        "### Log loss\n",
        _table(fits, "log loss", {}),
    ]
    if "round" in frame.columns:
        theirs = fits.filter(pl.col("method").is_in(list(AUTHORS)))
        lines += [
            "### Error in % with ties to the first class, and in brackets the authors' code\n",
            _table(theirs, "ties to the first", published.OCTAVE),
            *_rounds(frame),
        ]
    credits = (jaxds.datasets.credit(name) + "\n" for name in frame["name"].unique().sort())
    return "\n".join([*lines, _figure(fits, folder), *credits])


def _as_published(name: str, busiest: int | None) -> bool:
    return busiest == published.SUBSETS.get(name)


def _table(frame: pl.DataFrame, column: str, theirs: published.Table) -> str:
    figures = published.by_column(theirs, published.TITLES)
    return spread_table(frame, "method", "set", column, 2, figures)


def _rounds(frame: pl.DataFrame) -> list[str]:
    errors = frame.drop_nulls("round").pivot("round", index="set", values="error")
    starts = frame.drop_nulls("frozen").select("set", "undefined", "frozen")
    starts.columns = ["set", "workers with a column of 0/0", "labels of them and their partners, %"]
    return [
        "### Error in % after each round of the authors' steps\n",
        frame_table(errors, 1),
        "### Where their code starts at NaN, and ours at a uniform column\n",
        frame_table(starts, 0),
    ]


def _figure(frame: pl.DataFrame, folder: Path) -> str:
    """Ours beside published, on the data that the paper used: the subset where there is one."""
    methods = frame["method"].unique(maintain_order=True).to_list()
    sets = frame.partition_by("name", "busiest", as_dict=True)
    sets = {key: part for key, part in sets.items() if _as_published(*key)}
    across = min(len(sets), 3)
    figure, axes = panels(across, -(-len(sets) // 3), 3.9, True, width=3 + 2.4 / across)
    for panel, ((name, _), part) in zip(axes, sets.items(), strict=False):
        ours = part.select("method", "error")
        rows = [(method, error, "jaxds") for method, error in ours.iter_rows()]
        rows += [(m, published.look_up(published.ERRORS, m, name), "published") for m in methods]
        both = pl.DataFrame(rows, ["method", "error, %", "source"], orient="row")
        limit = both["error, %"].drop_nulls().to_numpy().min() + _SHOWN
        dots(panel, both, "method", "error, %", "source", methods, limit)
        panel.set_title(part["set"][0])
    for panel in axes[len(sets) :]:
        panel.remove()
    place: Any = (0.76, 0.22) if len(sets) < len(axes) else "outside upper center"
    note = "Errors beyond an axis are written\nbeside it: jaxds (published)"
    figure.legend(*axes[0].get_legend_handles_labels(), loc=place, title=note, frameon=False)
    return save(figure, folder, "amt")
