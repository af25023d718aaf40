"""The theory in pictures: more shared tasks help, more workers help, and pairs beat triples."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.ticker import LogLocator

import jaxds
from experiments.crowds import all_cells, ask, keep_share, uniform_prior
from experiments.display import curves, log_ticks, markdown, panels, paper_name, save, spread_table
from experiments.measures import entry_error, match_classes, timed_fit
from experiments.runner import Job, Row, Settings

CLASSES, TRIALS = 3, 20
SHARED = (300, 1_000, 3_000, 10_000, 30_000, 100_000)
CROWDS = (10, 20, 40, 80, 160, 320)
SHARES = (0.05, 0.1, 0.2, 0.4)
WORKERS = 12  # the authors' rule asks for 8 partners
SPARSE_TASKS = 5_000
_QUICK = SHARED[:2], (WORKERS,), SHARES[-1:]
# For each study, its axis and its title.
_STUDIES = {
    "shared": ("tasks that each pair shares", "MultiSPA, with perfect anchors"),
    "workers": ("workers", "MultiSPA on exact moments"),
    "tables": ("share of answers kept, p", "One table of frequencies"),
    "orders": ("share of answers kept, p", "Fits to pairs and to triples"),
}


def jobs(settings: Settings) -> list[Job]:
    shared, crowds, shares = _QUICK if settings.quick else (SHARED, CROWDS, SHARES)
    seeds = settings.seeds(TRIALS)
    return [
        *(partial(by_shared_tasks, size=size, seed=seed) for size in shared for seed in seeds),
        *(partial(by_workers, size=size, seed=seed) for size in crowds for seed in seeds),
        *(partial(by_order, size=size, seed=seed) for size in shares for seed in seeds),
    ]


def competent(rng: np.random.Generator, workers: int) -> np.ndarray:
    """Workers who know the answer on 40 to 70% of the tasks, and otherwise guess in their way."""
    knows = rng.uniform(0.4, 0.7, (workers, 1, CLASSES))
    guesses = rng.dirichlet(np.full(CLASSES, 4.0), (workers, CLASSES)).mT
    return knows * np.eye(CLASSES) + (1 - knows) * guesses


def by_shared_tasks(size: int, seed: int) -> Iterator[Row]:
    """Everyone answers every task. Two workers are perfect, so each also has a perfect partner."""
    rng = np.random.default_rng(seed)
    actual = competent(rng, WORKERS)
    actual[:2] = np.eye(CLASSES)
    data, _ = ask(rng, actual, size, np.indices((size, WORKERS)).reshape(2, -1))
    moments = all_cells(data)
    for line, paper in (("the paper's rule", True), ("our default", False)):
        error = entry_error(jaxds.spa(moments, paper=paper).confusion, actual)
        yield {"study": "shared", "line": line, "error": error}


def by_workers(size: int, seed: int) -> Iterator[Row]:
    """One competent worker among partners whose columns are uniform on the simplex."""
    rng = np.random.default_rng(seed)
    own = competent(rng, 1)
    partners = rng.dirichlet(np.ones(CLASSES), (size - 1, CLASSES)).mT
    found = jaxds.spa(jaxds.expected_moments(uniform_prior(np.vstack([own, partners]))), paper=True)
    rows = (partners / partners.sum(axis=2, keepdims=True)).reshape(-1, 1, CLASSES)
    epsilon = np.linalg.norm(rows - np.eye(CLASSES), axis=2).min(axis=0).max()
    # Such a crowd is no better than chance, so nothing names the classes.
    order, _ = match_classes(found.confusion, np.vstack([own, partners]))
    error = entry_error(found.confusion[0][:, order], own)
    yield {"study": "workers", "line": "the worker's matrix", "error": error}
    yield {"study": "workers", "line": "ε of the worst anchor", "error": float(epsilon)}


def by_order(size: float, seed: int) -> Iterator[Row]:
    """The same sparse labels, seen through pairs and through triples."""
    rng = np.random.default_rng(seed)
    actual = competent(rng, WORKERS)
    data, _ = ask(rng, actual, SPARSE_TASKS, keep_share(rng, SPARSE_TASKS, WORKERS, size))
    for line, order in (("a pair", 2), ("a triple", 3)):
        yield {"study": "tables", "line": line, "error": _table_error(data, actual[:order])}
    moments = all_cells(data)
    fits = {
        "spa-kl": jaxds.fit_kl(moments, jaxds.spa(moments, paper=True), paper=True).params,
        "sym-nmf": jaxds.sym_nmf(moments, paper=True).params,
        "tensor-admm": timed_fit(data, "tensor-admm")[0].params,
    }
    for line, params in fits.items():
        yield {"study": "orders", "line": line, "error": entry_error(params.confusion, actual)}


def _table_error(data: jaxds.Annotations, team: np.ndarray) -> float:
    """The Frobenius error of the first workers' joint table. If they never met, it is all zero."""
    answers = np.full(data.shape[:2], -1)
    answers[data.task, data.worker] = data.answer
    joint = answers[(answers[:, : len(team)] >= 0).all(axis=1), : len(team)]
    counts = np.zeros((CLASSES,) * len(team))
    np.add.at(counts, tuple(joint.T), 1)
    exact = np.full(CLASSES, 1 / CLASSES)
    for matrix in team:
        exact = exact[..., None, :] * matrix
    return float(np.linalg.norm(counts / max(len(joint), 1) - exact.sum(axis=-1)))


def slope(line: pl.DataFrame) -> float:
    """Of the root-mean-square error against the size, by least squares on log-log axes."""
    points = line.group_by("size").agg((pl.col("error") ** 2).mean().sqrt()).to_numpy()
    sizes, errors = np.log(points.T)
    return float(np.polyfit(sizes, errors, 1)[0]) if len(points) > 1 else np.nan


def report(frame: pl.DataFrame, folder: Path) -> str:
    figure, axes = panels(2, 2)
    lines, slopes = ["## The theory in pictures\n"], []
    for panel, (study, (axis, title)) in zip(axes, _STUDIES.items(), strict=True):
        part = frame.filter(pl.col("study") == study)
        curves(panel, part, "size", "error", "line")
        panel.set(yscale="log", xlabel=axis, title=title)
        log_ticks(panel, part["size"])
        panel.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        panel.yaxis.set_major_formatter("{x:g}")
        panel.yaxis.set_minor_formatter("")
        named = part.with_columns(pl.col("size").map_elements("{:,g}".format, pl.String))
        lines += [
            f"### {title}: error by {axis}\n",
            spread_table(named, "line", "size", "error", 4),
        ]
        for (name,), line in part.group_by("line", maintain_order=True):
            slopes.append([f"{title}: {paper_name(name)}", f"{slope(line):.2f}"])
    return "\n".join(
        [
            *lines,
            "### Slopes\n",
            markdown(["", "log-log slope"], slopes),
            save(figure, folder, "theory"),
        ]
    )
