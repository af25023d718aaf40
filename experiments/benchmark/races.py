"""jaxds and its peers on the same files, each as a whole process."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import polars as pl

from experiments import real_sets
from experiments.benchmark import first, peers
from experiments.benchmark.inputs import Size, write_labels
from experiments.display import panels, save
from experiments.runner import Row

OURS = ("spa-kl", "auto")
RECOMMENDED = "auto --out"
_RUNS = 3
PEERS = {"crowd-kit": "crowd_kit", "CROWDLAB": "crowdlab", "fused loop": "fused"}
PEERS["sparse EM"] = "sparse_em"
AXES = {
    "labels": (10**3, 10**4, 10**6),
    "workers": (10, 1000),
    "classes": (2, 20),
    "depth": (3, 20),
}
_CROWDLAB_CELLS = 5 * 10**6  # it holds tasks by workers, and loops over the tasks in Python
# A child's peak memory starts at its parent's, so a small process stands between us.
_MEASURE = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[2:], check=True, stdout=open(sys.argv[1], "wb"), stderr=subprocess.DEVNULL)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
_MEGABYTE = 2**20 if sys.platform == "darwin" else 2**10


def em_step(quick: bool) -> Iterator[Row]:
    """One EM step in float64, with its likelihood: 1,000 workers, 4 classes, 5 labels a task."""
    names = {
        "crowd-kit": "crowd_kit_step",
        "jaxds.fit": "fit_step",
        "jaxds.fit_em, compiled": "core_step",
        "fused loop": "fused_step",
    }
    with simulated(Size(2000, 10) if quick else Size(10**6, 1000)) as (path, _):
        times = {
            name: median(
                float(subprocess.check_output([sys.executable, peers.__file__, function, path]))
                for _ in range(1 if quick else _RUNS)
            )
            for name, function in names.items()
            if _can_run(name)
        }
    for name, took in times.items():
        yield {"program": name, "ms": 1e3 * took, "times faster": times["crowd-kit"] / took}


def first_calls(quick: bool) -> Iterator[Row]:
    """The tutorial's model and the README's gradient on dog, with their compilation."""
    data = real_sets.load("dog")[0]
    environment = {key: x for key, x in os.environ.items() if not key.startswith("JAX_")}
    with tempfile.TemporaryDirectory() as folder:
        table = pl.DataFrame({"task": data.task, "worker": data.worker, "label": data.answer})
        table.write_csv(path := Path(folder, "labels.csv"))
        for job in list(first.JOBS)[: 2 if quick else None]:
            line: list[Any] = [sys.executable, first.__file__, job, path]
            runs = (
                subprocess.check_output(line, env=environment) for _ in range(1 if quick else _RUNS)
            )
            yield {"job": job, "seconds": median(map(float, runs))}


def sets(quick: bool) -> Iterator[Row]:
    """From the CSV file of each real set to crowd-kit's labels, and to all files of --out."""
    for name in real_sets.names()[: 1 if quick else None]:
        data, truth = real_sets.load(name)
        table = pl.DataFrame({"task": data.task, "worker": data.worker, "label": data.answer})
        with tempfile.TemporaryDirectory() as folder:
            table.write_csv(path := Path(folder, "labels.csv"))
            rows = race(path, truth, ("crowd-kit", RECOMMENDED), 1 if quick else _RUNS)
            yield from ({"set": name} | row for row in rows)


def sweep(quick: bool) -> Iterator[Row]:
    """File to file, once. One size at a time departs from 100,000 labels, 100 workers, 4 classes
    and 5 labels a task."""
    others = [Size()._replace(**{axis: x}) for axis, values in AXES.items() for x in values]
    return _races([Size(), *others], (*PEERS, *OURS), quick, runs=1)


def large(quick: bool) -> Iterator[Row]:
    """File to file on 10 million labels."""
    return _races(
        [Size(10**7, 1000)], ("crowd-kit", "sparse EM", "fused loop", "auto", RECOMMENDED), quick
    )


def limits(quick: bool) -> Iterator[Row]:
    """File to file with a long tail of workers, and with many classes."""
    yield from _races([Size(10**6, 50_000, skew=1.0)], ("crowd-kit", "auto", RECOMMENDED), quick)
    sizes = [Size(10**5, classes=100), Size(30_000, 30, 200, 3), Size(6000, 3, 2000, 3)]
    yield from _races(sizes * (not quick), ("auto", RECOMMENDED), False)


def features(quick: bool) -> Iterator[Row]:
    """File to file without features and with 10, each of which tells a little of the class."""
    for size in [Size(500, 10)] if quick else [Size(3500), Size(10**6, 1000)]:
        with simulated(size) as (path, truth):
            rng, table = np.random.default_rng(0), path.with_name("features.csv")
            values = rng.normal(rng.normal(0, 0.6, (size.classes, 10))[truth]).round(4)
            pl.DataFrame(values).with_row_index("task").write_csv(table)
            rows = race(path, truth, ("auto", f"auto --features {table}"), 1 if quick else _RUNS)
            for row, name in zip(rows, ("auto", "auto --features"), strict=True):
                yield {"tasks": len(truth)} | row | {"program": name}


def backends(quick: bool) -> Iterator[Row]:
    """File to file with EM in NumPy and compiled, to find the size from which compiling pays."""
    programs = [f"em --no-stream --backend {backend}" for backend in ("numpy", "jax")]
    return _races([Size(labels, 1000) for labels in (10**5, 10**6, 10**7)], programs, quick)


def race(path: Path, truth: np.ndarray, programs: Sequence[str], runs: int) -> Iterator[Row]:
    """The medians of some rounds, in each of which the programs take turns.

    A program is a peer, or a method of jaxds with any further flags.
    """
    able = list(filter(_can_run, programs))
    medians = np.median([[_run(name, path, truth) for name in able] for _ in range(runs)], axis=0)
    for name, (seconds, peak, error) in zip(able, medians.tolist(), strict=True):
        row = {"program": name, "seconds": seconds, "MB": round(peak), "error, %": error}
        if able[0] == "crowd-kit":
            row |= {
                "times faster": medians[0, 0] / seconds,
                "share of memory": peak / medians[0, 1],
            }
        yield row


def _run(program: str, path: Path, truth: np.ndarray) -> tuple[float, float, float]:
    """The seconds, megabytes and error of a first run, which finds no compiled programs."""
    with tempfile.TemporaryDirectory() as folder:
        command: list[Any] = ["-m", "jaxds", "fit", path, "--method", *program.split()]
        printed = labels = Path(folder, "printed.csv")
        if program in PEERS:
            command = [peers.__file__, PEERS[program], path]
        elif program.endswith("--out"):
            command, labels = [*command, folder], Path(folder, "labels.csv")
        environment = {key: x for key, x in os.environ.items() if not key.startswith("JAX_")}
        environment["XDG_CACHE_HOME"] = folder
        seconds, peak = measure(command, printed, environment)
        task, label = pl.read_csv(labels, columns=[0, 1]).to_numpy().T
    return seconds, peak, 100 * np.mean((label != truth[task])[truth[task] >= 0])


def measure(
    arguments: list[Any], printed: Path, environment: Any = None, folder: Path | None = None
) -> tuple[float, float]:
    """The seconds and the peak megabytes of Python with these arguments. Its output is kept."""
    line: list[Any] = [sys.executable, "-c", _MEASURE, printed, sys.executable, *arguments]
    seconds, peak = map(float, subprocess.check_output(line, env=environment, cwd=folder).split())
    return seconds, peak / _MEGABYTE


def plot_sweep(table: pl.DataFrame, folder: Path) -> str:
    """A column for each size that varies, and a row for each measure."""
    measures = "seconds", "MB", "error, %"
    figure, axes = panels(len(AXES), len(measures), height=2.4)
    for panel, (shown, axis) in zip(axes, ((m, a) for m in measures for a in AXES), strict=True):
        rows = table.filter(**{x: getattr(Size(), x) for x in AXES if x != axis}).sort(axis)
        for name in (*PEERS, *OURS):
            panel.plot(
                *rows.filter(program=name).select(axis, shown).to_numpy().T, "o-", label=name
            )
        panel.set(xlabel=axis.replace("depth", "labels a task"), ylabel=shown)
        if sizes := rows[axis].unique().to_list():
            panel.set(xscale="log", ylim=(0, None))
            panel.set_xticks(sizes, [f"{size:,}" for size in sizes])
            panel.minorticks_off()
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=5)
    return save(figure, folder, "benchmark")


def _races(
    sizes: Sequence[Size], programs: Sequence[str], quick: bool, runs: int = _RUNS
) -> Iterator[Row]:
    for size in [Size(1000, 10)] if quick else sizes:
        too_wide = size.labels // size.depth * size.workers > _CROWDLAB_CELLS
        able = [name for name in programs if not (name == "CROWDLAB" and too_wide)]
        with simulated(size) as (path, truth):
            sides = {axis: getattr(size, axis) for axis in AXES}
            yield from (sides | row for row in race(path, truth, able, 1 if quick else runs))


@contextmanager
def simulated(size: Size) -> Iterator[tuple[Path, np.ndarray]]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "labels.csv")
        yield path, write_labels(size, path)


def _can_run(program: str) -> bool:
    if missing := program == "fused loop" and not shutil.which("cc"):
        print("the fused loop is left out: there is no C compiler named cc", file=sys.stderr)
    return not missing
