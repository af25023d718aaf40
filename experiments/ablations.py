"""Change one ingredient of the pairwise fit at a time. `fit` has an argument for each."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import polars as pl
from matplotlib.axes import Axes

import jaxds
from experiments.crowds import all_cells, uniform_prior
from experiments.display import curves, dots, panels, save, spread_table
from experiments.measures import renamed_error
from experiments.runner import Job, Row, Settings

Dataset = jaxds.datasets.Dataset
Loss = Callable[[jaxds.Params], Any]

WORKERS, CLASSES, TASKS, TRIALS = 40, 3, 1000, 10
SETS = ("simulated", "dog", "web")
MAX_STEPS, TOL = 2000, 1e-8
# Each variant is the arguments of `fit` that differ from its defaults.
VARIANTS: dict[str, dict[str, dict[str, Any]]] = {
    "start": {name: {"start": name} for name in ("spa", "vote", "random")},
    "solver": {name: {"solver": name} for name in ("multiplicative", "mirror", "optax")},
    "criterion": {"KL": {"smoothing": 0.0}, "squares": {"criterion": "squares"}},
    "weighting": {name: {"weighting": name} for name in ("label", "count", "pair")},
    "regulariser": {f"{size:g}": {"smoothing": size} for size in (0.0, 1.0, 8.0, 64.0)},
    "steps, unsmoothed": {str(n): {"steps": n, "smoothing": 0.0} for n in (2, 5, 20, 100)},
}
SWEEPS = {"labels_per_task": (2, 3, 5, 8), "spammers": (0, 10, 20, 30)}
ERROR = "error, %"


def simulated(seed: int = 0, labels_per_task: int = 5, spammers: int = 10) -> Dataset:
    """A crowd of 40 on 1,000 tasks of three classes, and the truth."""
    for_crowd, for_labels = jax.random.split(jax.random.key(seed))
    crowd = jaxds.random_params(for_crowd, WORKERS, CLASSES, spammers=spammers)
    labels = jaxds.simulate(for_labels, crowd, TASKS, labels_per_task)
    return Dataset(*jax.tree.map(np.asarray, labels))


def squares(moments: jaxds.Moments) -> Loss:
    """Σ w ‖R̂_ml − A_m diag(d) A_lᵀ‖², where w is the pair's weight in the default KL fit."""
    first, second, counts = moments._replace(counts=moments.balanced).observed_tables()
    weight = counts.sum(axis=(1, 2), keepdims=True)
    observed = counts / jnp.where(weight > 0, weight, 1)

    def loss(params: jaxds.Params) -> Any:
        model = (params.confusion[first] * params.prior) @ params.confusion[second].mT
        return jnp.sum(weight * (observed - model) ** 2)

    return loss


def solve(
    data: jaxds.Annotations,
    *,
    start: Any = "spa",
    criterion: str | Callable[[jaxds.Moments], Loss] = "kl",
    steps: int = MAX_STEPS,
    seed: int = 0,
    **options: Any,
) -> jaxds.Solution:
    """Fit to the pairs.

    Args:
        start: "spa", "vote", "random" (columns uniform on the simplex, drawn with `seed`),
            `Params`, or a function from the labels to `Params`.
        criterion: "kl", "squares", or a function from the moments to a loss, like `squares`.
        steps: Stop after so many at the latest.
        options: For `jaxds.fit_kl`, or with another criterion for `jaxds.minimise`.
    """
    _, workers, classes = data.shape
    moments = all_cells(data) if workers <= WORKERS else jaxds.cooccurrence(data)
    columns = np.random.default_rng(seed).dirichlet(np.ones(classes), (workers, classes)).mT
    starts = {
        "spa": lambda _: jaxds.spa(moments),
        "vote": jaxds.from_vote,
        "random": lambda _: uniform_prior(columns),
    }
    for given, known in ((start, starts), (criterion, ("kl", "squares"))):
        if isinstance(given, str) and given not in known:
            raise jaxds.InputError(f"{given!r} is not a function or one of {', '.join(known)}")
    start = starts[start] if isinstance(start, str) else start
    first, options = start(data) if callable(start) else start, {"tol": TOL} | options
    if criterion == "kl":
        return jaxds.fit_kl(moments, first, max_steps=steps, **options)
    chosen = squares if criterion == "squares" else criterion
    # Crowds of one shape share a compilation. A real set is faster with its cells known.
    run = _compiled if workers <= WORKERS else _minimise
    return run(moments, first, chosen, max_steps=steps, **options)


def _minimise(
    moments: jaxds.Moments, start: jaxds.Params, criterion: Any, **options: Any
) -> jaxds.Solution:
    return jaxds.minimise(criterion(moments), start, **options)


_compiled = jax.jit(
    _minimise, static_argnames=("criterion", "solver", "tol", "max_steps", "history")
)


def fit(dataset: Dataset, **ingredients: Any) -> Row:
    """`solve`, and score under the naming of the classes that suits the fit best."""
    found = solve(dataset.data, **ingredients)
    error = renamed_error(jaxds.posterior(found.params, dataset.data), dataset.truth)
    return {ERROR: error, "converged": bool(found.converged), "steps taken": int(found.steps)}


def trace(dataset: Dataset, **ingredients: Any) -> Iterator[Row]:
    """`solve`, with a row for each step."""
    found = solve(dataset.data, history=True, **ingredients)
    objective, residual = np.asarray(found.history)[:, : int(found.steps)].tolist()
    for step, values in enumerate(zip(objective, residual, strict=True), 1):
        yield {"step": step, "objective": values[0], "residual": values[1]}


def plot_convergence(axes: list[Axes], frame: pl.DataFrame, by: str) -> None:
    """On two panels, the rows of `trace` for each value of `by`."""
    for (name,), line in frame.group_by(by, maintain_order=True):
        excess = line["objective"] - line["objective"].min()
        axes[0].semilogy(line["step"], excess.replace(0, None), label=str(name))
        axes[1].semilogy(line["step"], line["residual"], label=str(name))
    axes[0].set(xlabel="step", ylabel="objective above its least value")
    axes[1].set(xlabel="step", ylabel="residual")
    axes[1].legend(frameon=False, fontsize="small")


def rivals(dataset: Dataset) -> Iterator[Row]:
    """The error of the vote and of the methods that start from SPA, all with our defaults."""
    data, truth = dataset
    start = jaxds.spa(moments := all_cells(data))
    fits = {
        "spa": start,
        "spa-kl": jaxds.fit_kl(moments, start, max_steps=MAX_STEPS, tol=TOL).params,
        "spa-em": jaxds.fit_em(data, start, tol=TOL).params,
        "sym-nmf": jaxds.sym_nmf(moments, start).params,
    }
    beliefs = {name: jaxds.posterior(params, data) for name, params in fits.items()}
    for name, q in (beliefs | {"vote": jaxds.vote(data)}).items():
        yield {"variant": name, ERROR: renamed_error(q, truth)}


def jobs(settings: Settings) -> list[Job]:
    seeds = settings.seeds(TRIALS)
    varied = [
        partial(vary, name=name, ablation=ablation, variant=variant, seed=seed)
        for name in SETS[: 1 if settings.quick else None]
        for ablation, variants in VARIANTS.items()
        for variant in variants
        for seed in seeds[: None if name == "simulated" or variant == "random" else 1]
    ]
    traced = [partial(converge, variant=name, seed=seeds[0]) for name in VARIANTS["solver"]]
    swept = [
        partial(sweep, ablation=ablation, size=size, seed=seed)
        for ablation, sizes in SWEEPS.items()
        for size in (sizes[2:3] if settings.quick else sizes)
        for seed in seeds
    ]
    return varied + traced + swept


def vary(name: str, ablation: str, variant: str, seed: int) -> Iterator[Row]:
    dataset = simulated(seed) if name == "simulated" else jaxds.datasets.load(name)
    yield fit(dataset, seed=seed, **VARIANTS[ablation][variant])


def converge(variant: str, seed: int) -> Iterator[Row]:
    yield from trace(simulated(seed), solver=variant)


def sweep(ablation: str, size: int, seed: int) -> Iterator[Row]:
    yield from rivals(simulated(seed, **{ablation: size}))


def report(frame: pl.DataFrame, folder: Path) -> str:
    varied = frame.filter(pl.col("ablation").is_in(list(VARIANTS)))
    varied = varied.with_columns(pl.format("{}: {}", "ablation", "variant").alias("change"))
    sets = varied.partition_by("name", as_dict=True)
    figure, axes = panels(len(sets), height=4.6, share_rows=True)
    for panel, ((name,), part) in zip(axes, sets.items(), strict=True):
        dots(panel, part, "change", ERROR)
        panel.set_title(name)
    lines = [
        "## Ablations\n",
        "Mean ± deviation over the simulated crowds or the random starts. Errors are under the "
        "best naming of the classes.\n",
        save(figure, folder, "ablations"),
    ]
    for column, digits in ((ERROR, 2), ("steps taken", 0)):
        lines += [f"### {column}\n", spread_table(varied, "change", "name", column, digits)]
    figure, axes = panels(2, 2)
    plot_convergence(axes, frame.drop_nulls("step"), "variant")
    for panel, ablation in zip(axes[2:], SWEEPS, strict=True):
        part = frame.filter(pl.col("ablation") == ablation)
        curves(panel, part, "size", ERROR, "variant")
        panel.set_xlabel(title := ablation.replace("_", " "))
        lines += [f"### {ERROR} by {title}\n", spread_table(part, "variant", "size", ERROR)]
    return "\n".join([*lines, save(figure, folder, "sweeps")])
