"""`python -m experiments.coverage`: how often the 95% intervals hold what they should."""

import argparse
import warnings
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import polars as pl
from tqdm import trange

import jaxds
from experiments.runner import Row
from experiments.tables import frame_table

_LIMIT_TASKS = 2_000_000  # stands for infinity: its noise is 2% of that of a trial
_LOADS = [3, 10, 30, 100]


def covers(interval: Any, value: Any) -> np.ndarray:
    return (interval.low <= value) & (value <= interval.high)


def sample(seed: int, crowd: jaxds.Params, tasks: int, skew: float = 0.0) -> jaxds.Annotations:
    data, _ = jaxds.simulate(jax.random.key(seed), crowd, tasks, 4, skew=skew)
    return jax.tree.map(np.asarray, data)


def shown(result: jaxds.Result, truth: jaxds.Params) -> np.ndarray:
    """Whether each worker's interval in `workers.csv` holds the true accuracy."""
    table = result.to_polars("workers").sort("worker")
    accuracy = np.asarray(truth.accuracy)
    return (table["accuracy_low"].to_numpy() <= accuracy) & (
        accuracy <= table["accuracy_high"].to_numpy()
    )


def even_crowd(trials: int) -> Iterator[Row]:
    """10 workers of whom 2 are spammers, 3 classes, 1,000 tasks, 4 labels a task."""
    prior = np.array([0.5, 0.3, 0.2])
    truth = jaxds.random_params(jax.random.key(0), 10, 3, spammers=2, prior=prior)
    limit = jaxds.fit(sample(0, truth, _LIMIT_TASKS), "spa-kl", tol=1e-12).params
    for name in ("accuracy", "prior", "confusion"):
        distance = np.abs(getattr(limit, name) - getattr(truth, name))
        print(f"KL limit from truth, {name}: mean {distance.mean():.4f}, max {distance.max():.4f}")
    for seed in trange(1, trials + 1, disable=None):
        data = sample(seed, truth, 1000)
        em, kl = jaxds.fit(data, "em"), jaxds.fit(data, "spa-kl")
        own = jaxds.intervals(kl, of="fit")
        for name, found, target in (
            ("EM, the default for any result; the truth", jaxds.intervals(kl), truth),
            ("spa-kl, of='fit'; its own limit", own, limit),
            ("spa-kl, of='fit'; the truth", own, truth),
            ("EM, bootstrap; the truth", jaxds.intervals(em, "bootstrap", draws=50), truth),
        ):
            yield {"intervals; target": name} | {
                field: 100 * covers(getattr(found, field), getattr(target, field)).mean()
                for field in ("accuracy", "prior", "confusion")
            }
        yield {
            "intervals; target": "workers.csv; the truth",
            "accuracy": 100 * shown(kl, truth).mean(),
        }


def long_tail(trials: int) -> Iterator[Row]:
    """60 workers with a long tail, 2 classes, 300 tasks, 4 labels a task; a new crowd each time."""
    for seed in trange(1, trials + 1, disable=None):
        truth = jaxds.random_params(jax.random.key(-seed), 60, 2, accuracy=(0.55, 0.95))
        data = sample(seed, truth, 300, skew=1.4)
        result = jaxds.fit(data, "em")
        delta, quick = (
            covers(jaxds.intervals(result).accuracy, truth.accuracy),
            shown(result, truth),
        )
        load = np.bincount(data.worker, minlength=60)
        for worker in np.argsort(load)[np.count_nonzero(load == 0) :]:
            band = np.searchsorted(_LOADS, load[worker])
            yield {
                "labels": f"up to {_LOADS[band]}" if band < len(_LOADS) else "more",
                "delta method": 100 * float(delta[worker]),
                "workers.csv": 100 * float(quick[worker]),
            }


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m experiments.coverage", description=__doc__)
    parser.add_argument("--trials", type=int, default=200, help="data sets (default: 200)")
    trials = parser.parse_args(argv).trials
    with (
        jax.enable_x64(True),
        warnings.catch_warnings(action="ignore", category=jaxds.JaxdsWarning),
    ):
        for study in (even_crowd, long_tail):
            frame = pl.DataFrame(list(study(trials)), infer_schema_length=None)
            means = frame.group_by(frame.columns[0], maintain_order=True).mean()
            print(f"\n{study.__doc__}\n\n{frame_table(means, 1)}", flush=True)


if __name__ == "__main__":
    main()
