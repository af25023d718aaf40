"""The cases of the authors' generator: error of the confusion matrices and of the labels.

Most of these workers are no better than chance on the diagonal, so the labels alone cannot name
the classes. Each fit is made without the truth. It is scored twice: with its classes renamed to
match the true matrices, and with the names that it gave them.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import jaxds
from experiments.crowds import ask, keep_share, uniform_prior, where_answered
from experiments.display import dots, panels, save, spread_table
from experiments.measures import Method, label_error, match_classes, method_label, timed_fit
from experiments.runner import Job, Row, Settings

TASKS, WORKERS, CLASSES = 10_000, 25, 3  # the authors' demo
SHARES, TRIALS = (0.2, 0.5), 5  # the first share is the demo's; the rest is ours
TITLES = {
    "perfect": "One perfect worker",
    "specialists": "A specialist for each class",
    "adversary": "Specialists and an adversary",
    "competent": "All competent",
    "random": "All random",
    "wrong": "All wrong",
    "spammers": "All spammers",
}
CASES = tuple(TITLES)
METHODS = ("spa", "spa-kl", "spa-em", "sym-nmf", "spectral-em", "tensor-admm", "em", "kos", "vote")
CONVERGED = "spa-kl, converged"  # pairs count alike and nothing is smoothed, as in the paper
THEIR_SPA, FLOOR = "spa, authors' order", "true parameters"
_ROUNDS = 500  # where no class can be told from another, the fit would never settle
_SHOWN = 15.0  # the figure's axes end so many points above the floor
_MEASURES = {
    "label error, %": ("Error of the labels in %, with the classes renamed by the truth", 1),
    "own names": ("Error of the labels in %, with the fit's own names for the classes", 1),
    "mse": ("MSE of the matrices, under one order of the classes", 4),
    "mse_each": ("MSE with each worker's columns matched to the truth on their own", 4),
}


def jobs(settings: Settings) -> list[Job]:
    usual = (THEIR_SPA, *METHODS[:2], CONVERGED, *METHODS[2:])
    return [
        partial(
            measure,
            case=case,
            p=share,
            tasks=TASKS // 10 if settings.quick else TASKS,
            seed=seed,
            methods=list(settings.methods or usual),
        )
        for share in settings.shares or SHARES[-1 if settings.quick else 0 :]
        for case in (CASES[3:4] if settings.quick else CASES)
        for seed in settings.seeds(TRIALS)
    ]


def draw_case(rng: np.random.Generator, case: str) -> np.ndarray:
    """The confusion matrices. A random column is K uniform draws over their sum."""
    confusion = rng.random((WORKERS, CLASSES, CLASSES))
    special, every = rng.permutation(WORKERS), list(np.ndindex(WORKERS, CLASSES))

    def swap_onto_diagonal(worker: int, truth: int, sign: int = 1) -> None:
        column = confusion[worker, :, truth]
        extreme = int(np.argmax(sign * column))
        column[[truth, extreme]] = column[[extreme, truth]]

    if case == "perfect":
        confusion[special[0]] = np.eye(CLASSES)
    for truth in range(CLASSES if case in ("specialists", "adversary") else 0):
        swap_onto_diagonal(special[truth], truth)
        if case == "adversary":
            swap_onto_diagonal(special[CLASSES], truth, sign=-1)
    for worker, truth in every:
        if case == "competent":
            swap_onto_diagonal(worker, truth)
        while case == "wrong" and confusion[worker, :, truth].argmax() == truth:
            confusion[worker, :, truth] = rng.random(CLASSES)
    if case == "spammers":
        confusion[:] = confusion[:, :, :1]
    return confusion / confusion.sum(axis=1, keepdims=True)


def draw(
    case: str, p: float, tasks: int, seed: int
) -> tuple[np.ndarray, jaxds.Annotations, np.ndarray]:
    """One trial: the matrices, the labels and the truth."""
    rng = np.random.default_rng([seed, CASES.index(case)])
    actual = draw_case(rng, case)
    data, truth = ask(rng, actual, tasks, keep_share(rng, tasks, WORKERS, p))
    return actual, data, where_answered(data, truth)


def measure(case: str, p: float, tasks: int, seed: int, methods: Sequence[Method]) -> Iterator[Row]:
    actual, data, truth = draw(case, p, tasks, seed)
    floor = label_error(jaxds.posterior(uniform_prior(actual), data), truth)
    yield {"method": FLOOR, "label error, %": floor, "own names": floor}
    for method in methods:
        if method == CONVERGED:
            start = timed_fit(data, "spa", paper=True)[0].params
            options = {"weighting": "pair", "smoothing": 0.0, "tol": 1e-6, "max_steps": _ROUNDS}
            result, _ = timed_fit(data, "spa-kl", start=start, **options)
        else:
            result, _ = timed_fit(data, method, paper=True, seed=seed)
        if result is not None:
            found = result.params.confusion
            order, mse = match_classes(found, actual)
            each = [match_classes(a[None], b[None])[1] for a, b in zip(found, actual, strict=True)]
            error = label_error(result.probabilities[:, order], truth)
            yield {
                "method": method_label(method),
                "label error, %": error,
                "own names": label_error(result.probabilities, truth),
                "mse": mse,
                "mse_each": np.mean(each),
            }


def report(frame: pl.DataFrame, folder: Path) -> str:
    lines = ["## Synthetic crowds\n", "Mean ± deviation over the trials.\n"]
    for (share,), part in frame.partition_by("p", as_dict=True).items():
        for column, (title, digits) in _MEASURES.items():
            lines.append(f"### {title}, p = {share}\n")
            lines.append(spread_table(part.drop_nulls(column), "method", "case", column, digits))
    first = frame.filter(pl.col("p") == pl.col("p").first())
    figures = [
        _by_case(first, column, folder, name)
        for column, name in (("label error, %", "synthetic"), ("mse", "synthetic-mse"))
    ]
    return "\n".join([*lines, *figures])


def _by_case(frame: pl.DataFrame, column: str, folder: Path, name: str) -> str:
    """A panel for each case but that of spammers, in which there is nothing to learn."""
    cases = frame.filter(pl.col("case") != "spammers").partition_by("case", as_dict=True)
    methods = [x for x in frame["method"].unique(maintain_order=True) if x != FLOOR]
    across = min(len(cases), 3)
    figure, axes = panels(across, len(cases) // across, 3.2, True, width=3 + 2 / across)
    for panel, ((case,), part) in zip(axes, cases.items(), strict=True):
        fits = part.filter(pl.col("method") != FLOOR)
        if column == "mse":
            dots(panel, fits, "method", column, order=methods)
            panel.set(xscale="log", xlabel="MSE of the matrices")
            panel.xaxis.set_minor_formatter("")
            panel.sharex(axes[0])
        else:
            floor = part.filter(pl.col("method") == FLOOR)[column].to_numpy().mean()
            line = panel.axvline(floor, color="0.3", linestyle="--", linewidth=1)
            dots(panel, fits, "method", column, order=methods, limit=floor + _SHOWN)
        panel.set_title(TITLES[case])
    if column != "mse":
        note = "error with the true parameters. Each fit's classes are renamed by the truth."
        figure.legend([line], [note], loc="outside upper center", frameon=False)
    return save(figure, folder, name)
