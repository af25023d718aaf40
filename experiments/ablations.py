"""Change one ingredient of the pairwise fit at a time. `fit` has an argument for each."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.stats import sem

import jaxds
from experiments.crowds import all_cells, annotations, ask, uniform_prior
from experiments.display import curves, log_ticks, markdown, panels, save, spread_table
from experiments.measures import entry_error, label_error, points, renamed, renamed_error, timed_fit
from experiments.runner import Job, Row, Settings

Dataset = jaxds.datasets.Dataset
Loss = Callable[[jaxds.Params], Any]

WORKERS, CLASSES, TASKS, TRIALS = 40, 3, 1000, 10
SETS = ("simulated", "dog", "web")
MAX_STEPS, TOL = 2000, 1e-8
_UNSMOOTHED = {"smoothing": 0.0}
_STARTS = {"MultiSPA": "spa", "the vote": "vote", "random": "random"}
# Each variant is the arguments of `fit` that differ from its defaults. The first is the reference.
VARIANTS: dict[str, dict[str, dict[str, Any]]] = {
    "Start": {label: {"start": x} for label, x in _STARTS.items()},
    "Start, with no regulariser": {
        label: {"start": x} | _UNSMOOTHED for label, x in _STARTS.items()
    },
    "Solver": {
        "multiplicative": {},
        "mirror descent": {"solver": "mirror"},
        "L-BFGS": {"solver": "optax"},
    },
    "Criterion, with no regulariser": {
        "KL": _UNSMOOTHED,
        "least squares": {"criterion": "squares"},
    },
    "What counts once": {
        "each label": {},
        "each pair of labels": {"weighting": "count"},
        "each pair of workers": {"weighting": "pair"},
    },
    "Regulariser": {
        "8 pseudo-labels": {},
        "none": _UNSMOOTHED,
        "1 pseudo-label": {"smoothing": 1.0},
        "64 pseudo-labels": {"smoothing": 64.0},
    },
    "Early stop, with no regulariser": {
        "none": _UNSMOOTHED,
        **{f"after {n} steps": {"steps": n} | _UNSMOOTHED for n in (2, 5, 20, 100)},
    },
}
SWEEPS = {"labels_per_task": (2, 3, 5, 8), "spammers": (0, 10, 20, 30)}
ADJUDICATED = (1_000, 4_000, 16_000, 64_000)  # tasks
ERROR, CHANGE, MATRIX_ERROR = "error, %", "change in error, points", "error of the matrices"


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
    data, truth = dataset
    found = solve(data, **ingredients)
    errors = 100 - 100 * points(renamed(jaxds.posterior(found.params, data), truth), truth)
    return {
        ERROR: float(errors.mean()),
        "converged": bool(found.converged),
        "steps taken": int(found.steps),
        "by task": errors,
    }


def paired(found: Row, reference: Row) -> Row:
    """A row of `fit`, with its change from another on the same tasks."""
    changes = found["by task"] - reference["by task"]
    plain = {name: value for name, value in found.items() if name != "by task"}
    return plain | {CHANGE: float(changes.mean()), "over tasks": float(sem(changes))}


def _changes(frame: pl.DataFrame) -> pl.DataFrame:
    """Means, and the change's standard error: over the trials, or over a lone trial's tasks."""
    over_trials = pl.col(CHANGE).std() / pl.len().sqrt()
    return frame.group_by("name", "ablation", "variant", maintain_order=True).agg(
        pl.col(ERROR, CHANGE).mean(), spread=over_trials.fill_null(pl.col("over tasks").first())
    )


def _groups(frame: pl.DataFrame) -> Iterator[tuple[str, Sequence[str]]]:
    """Each ablation and its variants, of which the first is the reference."""
    variants = pl.col("variant").unique(maintain_order=True)
    return frame.group_by("ablation", maintain_order=True).agg(variants).iter_rows()


def tabulate_changes(frame: pl.DataFrame) -> str:
    """From rows of `paired`: each reference's error, and below it the other variants' changes."""
    found = {tuple(row[:3]): row[3:] for row in _changes(frame).iter_rows()}
    names, rows = frame["name"].unique(maintain_order=True), []
    for ablation, (reference, *others) in _groups(frame):
        errors = (f"{found[name, ablation, reference][0]:.2f}" for name in names)
        rows.append([f"{ablation}: {reference}", *errors])
        for variant in others:
            changes = (found[name, ablation, variant][1:] for name in names)
            rows.append([f"against that: {variant}", *(f"{x:+.2f} ± {y:.2f}" for x, y in changes)])
    return markdown(["error in %, and its change", *names], rows)


def plot_changes(frame: pl.DataFrame) -> Figure:
    """From rows of `paired`: a panel for each set, with each variant's change in error."""
    labels: list[str] = []
    heights: dict[tuple[str, str], int] = {}
    for ablation, (reference, *others) in _groups(frame):
        labels.append(f"{ablation} (against {reference})")
        heights |= {(ablation, x): len(labels) + at for at, x in enumerate(others)}
        labels += others
    sets = _changes(frame).partition_by("name", as_dict=True)
    width = 2.4 + 4 / len(sets)
    figure, axes = panels(len(sets), height=1 + 0.24 * len(labels), share_rows=True, width=width)
    for panel, ((name,), part) in zip(axes, sets.items(), strict=True):
        rows = part.select("ablation", "variant", CHANGE, "spread").iter_rows()
        y, x, spread = zip(
            *((heights[r[:2]], *r[2:]) for r in rows if r[:2] in heights), strict=True
        )
        panel.axvline(0, color="0.3", linewidth=1)
        panel.errorbar(x, y, xerr=spread, fmt="o", markersize=4, capsize=2)
        panel.set(title=name, xlabel=CHANGE, ylim=(len(labels) - 0.5, -0.5))
        panel.update_datalim([(-0.5, 0), (0.5, 0)])  # so that rounding does not pass for a change
        panel.autoscale(axis="x")
        panel.locator_params("x", nbins=5)
    axes[0].set_yticks(range(len(labels)), labels)
    for at, label in enumerate(axes[0].get_yticklabels()):
        label.set_fontweight("normal" if at in heights.values() else "bold")
    return figure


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
    traced = [partial(converge, variant=name, seed=seeds[0]) for name in VARIANTS["Solver"]]
    swept = [
        partial(sweep, ablation=ablation, size=size, seed=seed)
        for ablation, sizes in SWEEPS.items()
        for size in (sizes[2:3] if settings.quick else sizes)
        for seed in seeds
    ]
    adjudicated = [
        partial(adjudicate, size=size, seed=seed)
        for size in ADJUDICATED[: 1 if settings.quick else None]
        for seed in seeds
    ]
    return varied + traced + swept + adjudicated


def vary(name: str, ablation: str, variant: str, seed: int) -> Iterator[Row]:
    def run(options: dict[str, Any]) -> Row:
        seeded = name == "simulated" or options.get("start") == "random"
        return _fit_set(name, seed * seeded, **options)

    variants = VARIANTS[ablation]
    yield paired(run(variants[variant]), run(next(iter(variants.values()))))


@cache  # many variants share a reference
def _fit_set(name: str, seed: int, **options: Any) -> Row:
    dataset = simulated(seed) if name == "simulated" else jaxds.datasets.load(name)
    return fit(dataset, seed=seed, **options)


def converge(variant: str, seed: int) -> Iterator[Row]:
    yield from trace(simulated(seed), **VARIANTS["Solver"][variant])


def sweep(ablation: str, size: int, seed: int) -> Iterator[Row]:
    yield from rivals(simulated(seed, **{ablation: size}))


def adjudicate(size: int, seed: int) -> Iterator[Row]:
    """Two workers answer each task. A third does where they disagree, or on as many at random.

    The third is always the same worker, the adjudicator, or else any of the crowd.
    """
    rng = np.random.default_rng(seed)
    crowd = jaxds.random_params(jax.random.key(seed), WORKERS, CLASSES, accuracy=(0.75, 0.9))
    actual = np.asarray(crowd.confusion)
    teams = rng.random((size, WORKERS - 1)).argsort(axis=1)[:, :3]
    seats = np.column_stack([teams, np.full(size, WORKERS - 1)])
    full, truth = ask(rng, actual, size, np.stack([np.repeat(np.arange(size), 4), seats.ravel()]))
    disputed = full.answer[0::4] != full.answer[1::4]
    for design, seat, asked in (
        ("adjudicator on disputes", 3, disputed),
        ("adjudicator at random", 3, rng.permutation(disputed)),
        ("any third on disputes", 2, disputed),
    ):
        kept = ((np.arange(4) < 2) | (np.arange(4) == seat) & asked[:, None]).ravel()
        data = annotations(full.task[kept], full.worker[kept], full.answer[kept], full.shape)
        working = np.unique(data.worker)
        for criterion, method in (("pairs", "spa-kl"), ("likelihood", "em")):
            result, _ = timed_fit(data, method)
            yield {
                "ablation": "third",
                "variant": f"{design}: {criterion}",
                ERROR: label_error(result.probabilities, truth),
                MATRIX_ERROR: entry_error(result.params.confusion[working], actual[working]),
            }


def report(frame: pl.DataFrame, folder: Path) -> str:
    varied = frame.filter(pl.col("ablation").is_in(list(VARIANTS)))
    named = varied.with_columns(pl.format("{}: {}", "ablation", "variant").alias("variant"))
    lines = [
        "## Ablations\n",
        "Errors are under the best naming of the classes. A change is paired: both fits see the "
        "same labels. Its ± is the standard error over the simulated crowds or the random starts, "
        "or else over a real set's tasks. Other ± are deviations over the trials.\n",
        save(plot_changes(varied), folder, "ablations"),
        "### Paired changes in error\n",
        tabulate_changes(varied),
        "### Steps taken\n",
        spread_table(named, "variant", "name", "steps taken", 0),
    ]
    figure, axes = panels(2, 2)
    plot_convergence(axes, frame.drop_nulls("step"), "variant")
    for panel, ablation in zip(axes[2:], SWEEPS, strict=True):
        part = frame.filter(pl.col("ablation") == ablation)
        curves(panel, part, "size", ERROR, "variant")
        panel.set_xlabel(title := ablation.replace("_", " "))
        lines += [f"### Error in % by {title}\n", spread_table(part, "variant", "size", ERROR)]
    lines.append(save(figure, folder, "sweeps"))
    figure, axes = panels(2)
    part = frame.filter(pl.col("ablation") == "third")
    for panel, column, digits in zip(axes, (ERROR, MATRIX_ERROR), (1, 3), strict=True):
        curves(
            panel,
            part.filter(pl.col("variant").str.starts_with("adjudicator")),
            "size",
            column,
            "variant",
        )
        panel.set(xlabel="tasks", ylim=(0, None))
        log_ticks(panel, part["size"])
        lines.append(f"### With a third worker on some tasks: {column}, by tasks\n")
        lines.append(spread_table(part, "variant", "size", column, digits))
    axes[1].legend().remove()
    return "\n".join([*lines, save(figure, folder, "adjudication")])
