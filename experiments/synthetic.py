"""The paper's synthetic tables, and its figure of the error against the number of workers.

Most of these workers are no better than chance on the diagonal, so the labels cannot name the
classes, and the scores rename each fit's classes by the true matrices. The authors' demo takes more
help: it orders each worker's MultiSPA columns by that worker's true matrix before it goes on. The
rows marked "matched" do the same. No other fit sees the truth.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy.linalg import orthogonal_procrustes

import jaxds
from experiments import published
from experiments.crowds import all_cells, ask, keep_each, uniform_prior
from experiments.display import curves, panels, save, spread_table
from experiments.measures import (
    UNGUARDED,
    Method,
    label_error,
    match_classes,
    method_label,
    timed_fit,
    unguarded_em,
)
from experiments.runner import Job, Row, Settings

TASKS, WORKERS, CLASSES, TRIALS = 10_000, 25, 3, 10
# One worker is perfect in case 1, and diagonally dominant in case 2. "skewed" is case 2 too.
CASES = "case 1", "case 2", "skewed"
SHARES, SKEWED_PRIOR = (0.2, 0.3, 0.5, 1.0), np.array([1, 4, 1]) / 6
CROWD_SIZES, FIGURE_SHARE = (10, 15, 20, 25, 30), 0.5
BASELINES = "sym-nmf", "spectral-em", "tensor-admm", "em", "minimax-entropy", "kos", "vote"
_LABELS_ONLY = "minimax-entropy", "kos", "vote"  # the published MSE tables leave these out
TRUE, ROTATED = "true parameters", "spa-kl, matched, best rotation"
_FLOOR = 1e-12
Trial = tuple[jaxds.Params, jaxds.Annotations, np.ndarray]


def jobs(settings: Settings) -> list[Job]:
    tasks, seeds = TASKS // 10 if settings.quick else TASKS, settings.seeds(TRIALS)
    trials: list[dict[str, Any]] = [
        {"case": case, "p": p, "tasks": tasks, "seed": seed}
        for p in settings.shares or (SHARES[2:3] if settings.quick else SHARES)
        for case in (CASES[1:2] if settings.quick else CASES)
        if case != "skewed" or p < 1
        for seed in seeds
    ]
    tables = [partial(measure, **trial, methods=list(settings.methods)) for trial in trials]
    if settings.methods:
        return tables
    sizes = CROWD_SIZES[3:4] if settings.quick else CROWD_SIZES
    return [
        *tables,
        *(partial(measure_controls, **trial) for trial in trials),
        *(partial(by_workers, size=n, tasks=tasks, seed=seed) for n in sizes for seed in seeds),
    ]


def draw(case: str, p: float, tasks: int, seed: int, workers: int = WORKERS) -> Trial:
    """One trial: the parameters, the labels and the truth. A column is normalised uniform draws."""
    rng = np.random.default_rng([seed, CASES.index(case)])
    confusion = rng.random((workers, CLASSES, CLASSES))
    special = confusion[rng.integers(workers)]
    if case == "case 1":
        special[:] = np.eye(CLASSES)
    for truth, largest in enumerate(special.argmax(axis=0)):
        special[[truth, largest], truth] = special[[largest, truth], truth]
    actual = uniform_prior(confusion / confusion.sum(axis=1, keepdims=True))
    actual = actual._replace(prior=SKEWED_PRIOR) if case == "skewed" else actual
    assignments = keep_each(rng, tasks, workers, p)
    return actual, *ask(rng, np.asarray(actual.confusion), tasks, assignments, actual.prior)


def multispa(data: jaxds.Annotations, actual: jaxds.Params) -> dict[str, jaxds.Params]:
    """MultiSPA and MultiSPA-KL by the authors' steps, with the truth's help and without it."""
    moments = all_cells(data)
    start = jaxds.spa(moments, paper=True)
    pairs = zip(np.asarray(start.confusion), actual.confusion, strict=True)
    matched = uniform_prior(np.stack([x[:, match_classes(x[None], y[None])[0]] for x, y in pairs]))
    refine = partial(
        jaxds.fit_kl, moments, paper=True, solver="mirror", unroll=published.DEMO_ROUNDS
    )
    return {
        "spa, matched": matched,
        "spa-kl, matched": refine(matched).params,
        "spa": start,
        "spa-kl": refine(start).params,
    }


def best_rotation(fitted: jaxds.Params, actual: jaxds.Params) -> jaxds.Params:
    """The model nearest the true one among those that have the fit's pairwise tables.

    This is no estimate: it shows how much of a fit's error the tables cannot reveal. Entries that
    the rotation makes negative are raised to just above zero.
    """
    ours, true = (np.asarray(x.confusion * np.sqrt(x.prior)) for x in (fitted, actual))
    rotation = orthogonal_procrustes(ours.reshape(-1, CLASSES), true.reshape(-1, CLASSES))[0]
    rotated = (ours @ rotation).clip(_FLOOR)
    sums = rotated.sum(axis=1, keepdims=True)
    prior = sums.mean(axis=(0, 1)) ** 2
    return jaxds.Params(rotated / sums, prior / prior.sum())


def score(trial: Trial, name: str, params: jaxds.Params, probabilities: Any = None) -> Row:
    """The errors of a fit. Without `probabilities`, its labels are those of the MAP rule."""
    actual, data, truth = trial
    probabilities = jaxds.posterior(params, data) if probabilities is None else probabilities
    order, mse = match_classes(params.confusion, actual.confusion)
    return {
        "method": name,
        "mse": None if name in (TRUE, UNGUARDED, *_LABELS_ONLY) else mse,
        "error": label_error(np.asarray(probabilities)[:, order], truth),
        "not renamed": label_error(probabilities, truth),
    }


def measure(case: str, p: float, tasks: int, seed: int, methods: Sequence[Method]) -> Iterator[Row]:
    """The rows of the published tables, or those of `methods`."""
    actual, data, _ = trial = draw(case, p, tasks, seed)
    yield score(trial, TRUE, actual)
    if not methods:
        fits = multispa(data, actual)
        for suffix in ", matched", "":
            for name in f"spa{suffix}", f"spa-kl{suffix}":
                yield score(trial, name, fits[name])
            em = timed_fit(data, "em", paper=True, start=fits[f"spa{suffix}"])[0]
            yield score(trial, f"spa-em{suffix}", em.params, em.probabilities)
    for method in methods or _baselines(case, p, seed):
        if (result := timed_fit(data, method, paper=True, seed=seed)[0]) is not None:
            yield score(trial, method_label(method), result.params, result.probabilities)
    if not methods:
        yield score(trial, UNGUARDED, *unguarded_em(data))


def measure_controls(case: str, p: float, tasks: int, seed: int) -> Iterator[Row]:
    """The KL fit's best rotation, and EM from the vote with a fitted prior, run to convergence."""
    actual, data, _ = trial = draw(case, p, tasks, seed)
    yield score(trial, ROTATED, best_rotation(multispa(data, actual)["spa-kl, matched"], actual))
    em = timed_fit(data, "em")[0]
    yield score(trial, "em, our settings", em.params, em.probabilities)


def _baselines(case: str, p: float, seed: int) -> list[str]:
    """Minimax entropy takes longer than all others together, and gets two trials in ten."""
    if case == "case 1" or p == 1:
        return [method for method in BASELINES if method not in _LABELS_ONLY]
    return [method for method in BASELINES if method != "minimax-entropy" or seed % TRIALS < 2]


def by_workers(size: int, tasks: int, seed: int) -> Iterator[Row]:
    actual, data, _ = draw("case 2", FIGURE_SHARE, tasks, seed, size)
    for name, params in multispa(data, actual).items():
        yield {"method": name, "mse": match_classes(params.confusion, actual.confusion)[1]}


def report(frame: pl.DataFrame, folder: Path) -> str:
    trials = frame.drop_nulls("case").with_columns(column=pl.format("p = {}", "p"))

    def table(title: str, case: str, value: str, theirs: published.Table, digits: int) -> list[str]:
        part = trials.filter(pl.col("case") == case, pl.lit(value == "mse") | (pl.col("p") < 1))
        if not len(part := part.drop_nulls(value)):
            return []
        figures = published.by_column(theirs, [f"p = {p}" for p in SHARES])
        return [f"### {title}\n", spread_table(part, "method", "column", value, digits, figures)]

    trials = trials.with_columns(pl.col("mse") * 1000)
    lines = [
        "## Synthetic crowds\n",
        "Mean ± standard deviation over the trials, with the published figure in brackets. "
        'Rows marked "matched" start from columns that were ordered by the true matrices.\n',
        *table("MSE × 1,000 in case 1", "case 1", "mse", published.MSE_CASE_1, 2),
        *table("MSE × 1,000 in case 2", "case 2", "mse", published.MSE_CASE_2, 2),
        *table("Label error in %, case 2", "case 2", "error", published.UNIFORM_PRIOR, 1),
        *table("Label error in %, skewed prior", "skewed", "error", published.SKEWED_PRIOR, 1),
    ]
    if "size" in frame.columns:
        figure, (panel,) = panels(1, width=5.5, height=3.8)
        curves(panel, frame.drop_nulls("size"), "size", "mse", "method")
        panel.set(xlabel="workers", ylabel="MSE of the matrices", yscale="log", xticks=CROWD_SIZES)
        lines += [f"### MSE against workers, in case 2 with p = {FIGURE_SHARE}\n"]
        lines += [save(figure, folder, "synthetic")]
    lines += table("Label error in %, case 1", "case 1", "error", {}, 1)
    title = "Label error in %, case 2, with each fit's own names for the classes"
    lines += table(title, "case 2", "not renamed", published.UNIFORM_PRIOR, 1)
    return "\n".join(lines)
