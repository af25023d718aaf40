"""Theorems 3 and 4: the pairs fix the model if the matrices are sufficiently scattered, and more
workers make that likely.

All tables here are exact, so an error that remains is one that no amount of labels would remove.
With B = A √d stacked over the workers the tables are B Bᵀ. So each rotation of B that leaves no
entry negative is another model with the same tables, which we call a twin.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from scipy.spatial.transform import Rotation

import jaxds
from experiments import synthetic
from experiments.crowds import uniform_prior
from experiments.display import curves, log_ticks, markdown, panels, save, spread_table
from experiments.measures import entry_error, label_error, match_classes
from experiments.runner import Job, Row, Settings
from jaxds.analysis.identifiability import split_scattering

CLASSES, WORKERS, TRIALS = 3, 12, 10
BLURS = (0.0, 0.03, 0.1, 0.2, 0.3, 0.5)
CROWDS = (6, 12, 24, 48, 96)
SCATTERING, TWIN, SPA = "scattering", "farthest twin", "MultiSPA"
FIT, RANDOM_FIT = "KL fit from MultiSPA", "KL fit from a random start"
ERRORS = TWIN, RANDOM_FIT, FIT, SPA
MISFIT = "largest error in the fit's tables"
_SURENESS = 0.7, 0.8  # from 2/3 on, the hull of `eliminators` holds the simplex's circle
_AXES, _ANGLES = 1000, np.geomspace(1e-4, np.pi / 3, 100)
_TOL, _MAX_STEPS = 1e-10, 3000
_ROUNDING, _EXACT = 1e-12, 1e-4


def jobs(settings: Settings) -> list[Job]:
    blurs, crowds = (BLURS[::4], (WORKERS,)) if settings.quick else (BLURS, CROWDS)
    seeds = settings.seeds(TRIALS)
    return [
        *(partial(by_blur, size=size, seed=seed) for size in blurs for seed in seeds),
        *(partial(by_workers, size=size, seed=seed) for size in crowds for seed in seeds),
        *(partial(random_crowd, seed=seed) for seed in settings.seeds(synthetic.TRIALS)),
    ]


def eliminators(rng: np.random.Generator) -> np.ndarray:
    """A sufficiently scattered crowd with no anchor: an answer only rules out one class.

    Each worker is right on 70 to 80% of the tasks, and otherwise names the next class, or the one
    before it.
    """
    right = rng.uniform(*_SURENESS, (WORKERS, 1, 1))
    wrong = [np.roll(np.eye(CLASSES), 1 if m < WORKERS / 2 else -1, 0) for m in range(WORKERS)]
    return right * np.eye(CLASSES) + (1 - right) * np.stack(wrong)


def by_blur(size: float, seed: int) -> Iterator[Row]:
    """Theorem 3. The workers guess on this share of the tasks, which lowers the scattering."""
    actual = (1 - size) * eliminators(np.random.default_rng(seed)) + size / CLASSES
    yield {"study": "blur", **measure(actual, seed)}


def by_workers(size: int, seed: int) -> Iterator[Row]:
    """Theorem 4. Every column is uniform on the simplex."""
    actual = np.random.default_rng(seed).dirichlet(np.ones(CLASSES), (size, CLASSES)).mT
    yield {"study": "workers", **measure(actual, seed)}


def random_crowd(seed: int) -> Iterator[Row]:
    """The twins of a crowd of case 2 in the synthetic experiment, and their labels."""
    true, data, truth = synthetic.draw("case 2", synthetic.SHARES[0], synthetic.TASKS, seed)
    actual = np.asarray(true.confusion)
    twin = max(twins(actual, seed), key=lambda twin: np.abs(twin.prior - true.prior).max())
    yield {
        "study": "random",
        SCATTERING: split_scattering(actual).lower,
        "a twin moves the prior by": float(np.abs(twin.prior - true.prior).max()),
        "label error of the truth, %": label_error(jaxds.posterior(true, data), truth),
        "label error of that twin, %": label_error(jaxds.posterior(twin, data), truth),
    }


def measure(actual: np.ndarray, seed: int) -> Row:
    """The scattering, and the error in the matrices of the farthest twin and of three fits."""

    def error(params: jaxds.Params) -> float:
        order, _ = match_classes(params.confusion, actual)
        return entry_error(np.asarray(params.confusion)[..., order], actual)

    true = uniform_prior(actual)
    moments = jaxds.expected_moments(true)
    algebraic = jaxds.spa(moments, paper=True)
    columns = np.random.default_rng([seed, 1]).dirichlet(np.ones(CLASSES), actual.shape[:2]).mT
    fit = partial(jaxds.fit_kl, weighting="pair", smoothing=0.0, tol=_TOL, max_steps=_MAX_STEPS)
    fits = [fit(moments, start).params for start in (algebraic, uniform_prior(columns))]
    gaps = np.abs([jaxds.implied_pairs(x) - jaxds.implied_pairs(true) for x in fits])
    return {
        SCATTERING: split_scattering(actual).lower,
        TWIN: max(map(error, twins(actual, seed))),
        FIT: error(fits[0]),
        RANDOM_FIT: error(fits[1]),
        SPA: error(algebraic),
        MISFIT: float(np.triu(gaps.max(axis=(0, 3, 4)), 1).max()),
    }


def twins(confusion: np.ndarray, seed: int) -> list[jaxds.Params]:
    """For each of many random axes, the twin that is turned the farthest about it.

    The classes are equally likely. This is a search, so there may be twins that lie farther away.
    """
    axes = np.random.default_rng(seed).normal(size=(_AXES, CLASSES))
    axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    farthest = np.tile(np.eye(CLASSES), (_AXES, 1, 1))
    for angle in _ANGLES:
        turns = Rotation.from_rotvec(angle * axes).as_matrix()
        allowed = (confusion.reshape(-1, CLASSES) @ turns).min(axis=(1, 2)) >= -_ROUNDING
        farthest[allowed] = turns[allowed]
    sums = farthest.sum(axis=1)  # of each worker's turned columns
    return [
        jaxds.Params(confusion @ turn / total, total**2 / CLASSES)
        for turn, total in zip(farthest, sums, strict=True)
    ]


def report(frame: pl.DataFrame, folder: Path) -> str:
    blurred, grown, random = (
        frame.filter(pl.col("study") == study) for study in ("blur", "workers", "random")
    )
    columns = [x for x in random.columns if x not in ("study", "seed") and random[x].count()]
    rows = ([name, *(f"{x:.3f}" for x in random[name])] for name in columns)
    return "\n".join(
        [
            "## Identifiability\n",
            "Exact tables. A twin is another model with the same tables. Errors are root mean "
            "squares over the entries of the matrices; mean ± deviation over the crowds.\n",
            "### Twelve workers with no anchor, by the share of their answers that are guesses\n",
            _table(blurred),
            "### Random workers, by their number\n",
            _table(grown),
            f"For {(frame[MISFIT] < _EXACT).sum()} of {frame[MISFIT].count()} crowds, both KL fits "
            f"give every table to within {_EXACT:g}.\n",
            "### The crowds of case 2 in the synthetic experiment\n",
            markdown(["trial", *random["seed"]], rows),
            _figure(blurred, grown, folder),
        ]
    )


def _long(frame: pl.DataFrame, *columns: str) -> pl.DataFrame:
    return frame.unpivot(list(columns), index="size", variable_name="measure")


def _table(frame: pl.DataFrame) -> str:
    long = _long(frame, SCATTERING, *ERRORS)
    named = long.with_columns(pl.col("size").map_elements("{:g}".format, pl.String))
    return spread_table(named, "measure", "size", "value", 4)


def _figure(blurred: pl.DataFrame, grown: pl.DataFrame, folder: Path) -> str:
    figure, (first, second, third) = panels(3)
    at_scattering = blurred.with_columns(size=pl.col(SCATTERING).mean().over("size"))
    curves(first, _long(at_scattering, *ERRORS), "size", "value", "measure")
    first.set(title="Theorem 3: twelve workers, no anchor", xlabel="scattering (1 is sufficient)")
    curves(second, _long(grown, SCATTERING), "size", "value", "measure")
    second.set(title="Theorem 4: random workers", ylabel="scattering", ylim=(0, 1.02))
    second.legend().remove()
    curves(third, _long(grown, *ERRORS), "size", "value", "measure")
    third.set_title("The same random workers")
    for panel in (second, third):
        panel.set_xlabel("workers")
        log_ticks(panel, grown["size"])
    for panel in (first, third):
        panel.set_ylabel("error of the matrices")
    first.legend().remove()
    return save(figure, folder, "identifiability")
