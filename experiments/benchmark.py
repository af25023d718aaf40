"""`python -m experiments.benchmark`: speed and memory, as ratios to a peer in the same run."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import polars as pl

import jaxds
from experiments.runner import Row
from experiments.tables import frame_table

SOLVERS = ("multiplicative", "mirror", "optax")
CROWD_KIT_SCRIPT = """
import sys
import pandas as pd
from crowdkit.aggregation import DawidSkene
DawidSkene().fit_predict(pd.read_csv(sys.argv[1])).to_csv(sys.stdout)
"""
# A child's peak memory starts at its parent's, so a small process stands between us.
_MEASURE = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def seconds(function: Callable[[], Any], repeats: int = 5) -> float:
    """The shortest of some calls, after one that compiles."""
    times = []
    for _ in range(repeats + 1):
        began = time.perf_counter()
        jax.block_until_ready(function())
        times.append(time.perf_counter() - began)
    return min(times[1:])


def em_step(quick: bool) -> Iterator[Row]:
    """One EM step in float64: the extra time of a longer fit, over its extra steps."""
    import pandas as pd
    from crowdkit.aggregation import DawidSkene

    params = jaxds.random_params(jax.random.key(0), 1000, 4)
    data, _ = jaxds.simulate(jax.random.key(1), params, 2000 if quick else 200_000, 5)
    frame = pd.DataFrame({"task": data.task, "worker": data.worker, "label": data.answer})
    start = jaxds.from_vote(data)

    def ours(steps: int) -> float:
        fit = partial(jaxds.fit_em, data, start, tol=-1.0, max_steps=steps)
        return seconds(fit, 3)

    def theirs(steps: int) -> float:
        return seconds(lambda: DawidSkene(n_iter=steps, tol=-np.inf).fit(frame), 1)

    step, peer = (ours(42) - ours(2)) / 40, (theirs(6) - theirs(1)) / 5
    yield {
        "labels": len(data),
        "jaxds, ms": 1e3 * step,
        "crowd-kit, ms": 1e3 * peer,
        "ratio": peer / step,
    }


def process(quick: bool) -> Iterator[Row]:
    """File to table as a whole process, with no compilation cache."""
    data = _real_set(quick)
    environment = {name: x for name, x in os.environ.items() if not name.startswith("JAX_")}
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "labels.csv"))
        pl.DataFrame({"task": data.task, "worker": data.worker, "label": data.answer}).write_csv(
            path
        )
        fit = ["-m", "jaxds", "fit", path]
        commands = {"crowd-kit": ["-c", CROWD_KIT_SCRIPT, path], "jaxds fit": fit}
        if not quick:
            commands["jaxds fit --out"] = [*fit, "--out", str(Path(folder, "out"))]

        def measure(command: list[str]) -> list[float]:
            line = [sys.executable, "-c", _MEASURE, sys.executable, *command]
            return list(map(float, subprocess.check_output(line, env=environment).split()))

        rounds = [
            [measure(command) for command in commands.values()] for _ in range(1 if quick else 3)
        ]
    best = np.min(rounds, axis=0)
    per_megabyte = 2**20 if sys.platform == "darwin" else 2**10
    for name, (took, peak) in zip(commands, best, strict=True):
        yield {
            "command": name,
            "seconds": took,
            "ratio": took / best[0, 0],
            "MB": peak / per_megabyte,
        }


def solvers(quick: bool) -> Iterator[Row]:
    """The three solvers of the KL fit, compiled, on every crowd set."""
    for name in jaxds.datasets.CROWD[: 1 if quick else None]:
        data, truth = jaxds.datasets.load(name)
        moments = jaxds.cooccurrence(data)
        start = jaxds.spa(moments)
        for solver in SOLVERS[: 1 if quick else None]:
            fit = partial(jaxds.fit_kl, moments, start, solver=solver, tol=1e-9)
            found = fit()
            wrong = np.asarray(jaxds.map_labels(found.params, data)) != truth
            yield {
                "set": name,
                "solver": solver,
                "error, %": 100 * wrong[truth >= 0].mean(),
                "steps": int(found.steps),
                "converged": bool(found.converged),
                "ms": 1e3 * seconds(fit),
            }
        jax.clear_caches()


def gradient(quick: bool) -> Iterator[Row]:
    """From label weights to a scalar of the posterior: the value alone, and with its gradient."""
    data = _real_set(quick)
    ones = jnp.ones(len(data))

    def scalar(fit: str, options: dict[str, Any], weights: jax.Array) -> jax.Array:
        if fit == "KL":
            moments = jaxds.cooccurrence(data, weights)
            found = jaxds.fit_kl(moments, jaxds.spa(moments), **options)
        else:
            found = jaxds.fit_em(data, jaxds.from_vote(data, weights), weights, **options)
        return jnp.mean(jaxds.posterior(found.params, data)[:, 0] ** 2)

    # No residual is below a negative tolerance, so such a fit takes all its steps.
    ways: dict[str, dict[str, Any]] = {
        "implicit, to convergence": {},
        "implicit, 1,000 steps": {"tol": -1.0, "max_steps": 1000},
        "unrolled, 100 steps": {"unroll": 100},
        "unrolled, 1,000 steps": {"unroll": 1000},
    }
    cases = [*(("KL", way) for way in ways), ("EM", "implicit, to convergence")]
    for fit, way in cases[: 1 if quick else None]:
        function = partial(scalar, fit, ways[way])
        value, both = (
            jax.jit(f).lower(ones).compile() for f in (function, jax.value_and_grad(function))
        )
        alone, together = seconds(partial(value, ones)), seconds(partial(both, ones))
        memory: Any = both.memory_analysis()
        yield {
            "fit": fit,
            "derivative": way,
            "value, ms": 1e3 * alone,
            "with gradient, ms": 1e3 * together,
            "ratio": together / alone,
            "scratch MB": memory.temp_size_in_bytes / 2**20,
        }


def _real_set(quick: bool) -> jaxds.Annotations:
    return jaxds.datasets.load("bluebird" if quick else "trec").data


BENCHMARKS = {"em-step": em_step, "process": process, "solvers": solvers, "gradient": gradient}


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m experiments.benchmark", description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"of {', '.join(BENCHMARKS)} (default: all)"
    )
    parser.add_argument(
        "--quick", action="store_true", help="tiny sizes, which only show that it runs"
    )
    args = parser.parse_args(argv)
    if unknown := set(args.names) - set(BENCHMARKS):
        parser.error(f"unknown benchmark {unknown.pop()!r}: choose {', '.join(BENCHMARKS)}")
    with jax.enable_x64(True):
        for name in args.names or BENCHMARKS:
            table = pl.DataFrame(list(BENCHMARKS[name](args.quick)))
            print(f"## {name}\n\n{BENCHMARKS[name].__doc__}\n\n{frame_table(table)}\n", flush=True)


if __name__ == "__main__":
    main()
