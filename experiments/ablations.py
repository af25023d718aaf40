"""Change one ingredient of the pairwise fit at a time. `fit` has an argument for each."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
import polars as pl

import jaxds
from experiments.crowds import all_cells, uniform_prior
from experiments.display import curves, dots, panels, save, spread_table
from experiments.least_squares import fit_least_squares
from experiments.measures import label_error
from experiments.runner import Job, Row, Settings

WORKERS, CLASSES, TASKS, TRIALS = 40, 3, 1000, 10
SETS = ("simulated", "dog", "web")
MAX_STEPS = 2000
# Each variant is the arguments of `fit` that differ from its defaults.
VARIANTS: dict[str, dict[str, dict[str, Any]]] = {
    "start": {name: {"start": name} for name in ("spa", "vote", "random")},
    "solver": {name: {"solver": name} for name in ("multiplicative", "mirror", "optax")},
    "criterion": {name: {"criterion": name, "smoothing": 0.0} for name in ("kl", "squares")},
    "weighting": {name: {"weighting": name} for name in ("label", "count", "pair")},
    "regulariser": {f"{size:g}": {"smoothing": size} for size in (0.0, 1.0, 8.0, 64.0)},
}
SWEEPS = {"labels_per_task": (2, 3, 5, 8), "spammers": (0, 10, 20, 30)}
_ERROR = "error, %"


def simulated(
    seed: int = 0, labels_per_task: int = 5, spammers: int = 10
) -> jaxds.datasets.Dataset:
    """A crowd of 40 on 1,000 tasks of three classes, and the truth."""
    for_crowd, for_labels = jax.random.split(jax.random.key(seed))
    crowd = jaxds.random_params(for_crowd, WORKERS, CLASSES, spammers=spammers)
    labels = jaxds.simulate(for_labels, crowd, TASKS, labels_per_task)
    return jaxds.datasets.Dataset(*jax.tree.map(np.asarray, labels))


def fit(
    dataset: jaxds.datasets.Dataset,
    *,
    start: str = "spa",
    criterion: str = "kl",
    seed: int = 0,
    **options: Any,
) -> Row:
    """Fit to the pairs, and score.

    Args:
        start: "spa", "vote", or "random": columns uniform on the simplex, drawn with `seed`.
        criterion: "kl", or "squares", which takes no options.
        options: For `jaxds.fit_kl`, such as `solver`, `weighting` and `smoothing`.
    """
    data, truth = dataset
    _, workers, classes = data.shape
    moments = all_cells(data) if workers <= WORKERS else jaxds.cooccurrence(data)
    columns = np.random.default_rng(seed).dirichlet(np.ones(classes), (workers, classes)).mT
    starts = {
        "spa": partial(jaxds.spa, moments),
        "vote": partial(jaxds.from_vote, data),
        "random": partial(uniform_prior, columns),
    }
    if start not in starts or criterion not in ("kl", "squares"):
        raise jaxds.InputError(f"start is one of {', '.join(starts)}, and criterion kl or squares")
    converged: Any
    steps: Any
    first, began = starts[start](), time.perf_counter()
    if criterion == "kl":
        params, converged, steps, _ = jaxds.fit_kl(moments, first, max_steps=MAX_STEPS, **options)
    else:
        params, converged, steps = fit_least_squares(moments, first, MAX_STEPS)
    row = {
        "converged": bool(converged),
        "steps": int(steps),
        "seconds": time.perf_counter() - began,
    }
    return {_ERROR: label_error(jaxds.posterior(params, data), truth), **row}


def rivals(dataset: jaxds.datasets.Dataset) -> Iterator[Row]:
    """The error of the vote, of SPA, of the KL fit and of EM, all with our defaults."""
    data, truth = dataset
    start = jaxds.spa(all_cells(data))
    beliefs = {
        "vote": jaxds.vote(data),
        "spa": jaxds.posterior(start, data),
        "spa-em": jaxds.posterior(jaxds.fit_em(data, start).params, data),
    }
    yield from ({"variant": name, _ERROR: label_error(q, truth)} for name, q in beliefs.items())
    yield {"variant": "spa-kl", **fit(dataset)}


def jobs(settings: Settings) -> list[Job]:
    seeds = settings.seeds(TRIALS)
    varied = [
        partial(vary, name=name, ablation=ablation, variant=variant, seed=seed)
        for name in SETS[: 1 if settings.quick else None]
        for ablation, variants in VARIANTS.items()
        for variant in variants
        for seed in seeds[: None if name == "simulated" or variant == "random" else 1]
    ]
    return varied + [
        partial(sweep, ablation=ablation, size=size, seed=seed)
        for ablation, sizes in SWEEPS.items()
        for size in (sizes[2:3] if settings.quick else sizes)
        for seed in seeds
    ]


def vary(name: str, ablation: str, variant: str, seed: int) -> Iterator[Row]:
    dataset = simulated(seed) if name == "simulated" else jaxds.datasets.load(name)
    yield fit(dataset, seed=seed, **VARIANTS[ablation][variant])


def sweep(ablation: str, size: int, seed: int) -> Iterator[Row]:
    yield from rivals(simulated(seed, **{ablation: size}))


def report(frame: pl.DataFrame, folder: Path) -> str:
    figure, axes = panels(3, height=4.2)
    varied = frame.filter(pl.col("ablation").is_in(list(VARIANTS)))
    varied = varied.with_columns(pl.format("{}: {}", "ablation", "variant").alias("change"))
    dots(axes[0], varied, "change", _ERROR, "name")
    axes[0].legend(fontsize="small")
    lines = ["## Ablations\n", "Mean ± deviation over the simulated crowds or the random starts.\n"]
    for column, digits in ((_ERROR, 2), ("steps", 0)):
        lines += [f"### {column}\n", spread_table(varied, "change", "name", column, digits)]
    for panel, ablation in zip(axes[1:], SWEEPS, strict=True):
        part = frame.filter(pl.col("ablation") == ablation)
        curves(panel, part, "size", _ERROR, "variant")
        panel.set_xlabel(title := ablation.replace("_", " "))
        lines += [f"### {_ERROR} by {title}\n", spread_table(part, "variant", "size", _ERROR)]
    return "\n".join([*lines, save(figure, folder, "ablations")])
