"""jaxds and its peers on the same files, each as a whole process."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import jaxds
from experiments.benchmark import peers
from experiments.benchmark.inputs import Size, write_labels
from experiments.display import panels, save
from experiments.runner import Row

OURS = ("spa-kl", "auto")
PEERS = {"crowd-kit": "crowd_kit", "CROWDLAB": "crowdlab", "fused loop": "fused"}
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
    names = {"crowd-kit": "crowd_kit_step", "jaxds": "jaxds_step", "fused loop": "fused_step"}
    with _simulated(Size(2000, 10) if quick else Size(10**6, 1000)) as (path, _):
        times = {
            name: float(subprocess.check_output([sys.executable, peers.__file__, function, path]))
            for name, function in names.items()
            if _can_run(name)
        }
    for name, took in times.items():
        yield {"program": name, "ms": 1e3 * took, "times faster": times["crowd-kit"] / took}


def sets(quick: bool) -> Iterator[Row]:
    """From the CSV file of each crowd set to its labels."""
    for name in jaxds.datasets.CROWD[: 1 if quick else None]:
        data, truth = jaxds.datasets.load(name)
        table = pl.DataFrame({"task": data.task, "worker": data.worker, "label": data.answer})
        with tempfile.TemporaryDirectory() as folder:
            table.write_csv(path := Path(folder, "labels.csv"))
            programs = ("crowd-kit", *OURS[: 1 if quick else None])
            yield from ({"set": name} | row for row in race(path, truth, programs))


def sweep(quick: bool) -> Iterator[Row]:
    """File to file. One size at a time departs from 100,000 labels, 100 workers, 4 classes and 5
    labels a task."""
    others = [Size()._replace(**{axis: x}) for axis, values in AXES.items() for x in values]
    return _races([Size(1000, 10)] if quick else [Size(), *others], (*PEERS, *OURS))


def large(quick: bool) -> Iterator[Row]:
    """File to file on 10 million labels, once."""
    sizes = [Size(10**7, 1000), Size(10**7, 50)]
    return _races(
        [Size(1000, 10)] if quick else sizes, ("crowd-kit", "fused loop", *OURS), twice=False
    )


def limits(quick: bool) -> Iterator[Row]:
    """File to file, once: growth with the labels, a long tail of workers, and many classes."""
    sizes = [Size(10**n, 1000) for n in (6, 7, 8)]
    sizes += [Size(10**6, 50_000, skew=1.0), Size(10**5, classes=100)]
    return _races([Size(1000, 10)] if quick else sizes, OURS, twice=False)


def race(
    path: Path, truth: np.ndarray, programs: Sequence[str], twice: bool = True
) -> Iterator[Row]:
    """Cold is with an empty compilation cache, and warm the run after. Peers have no cache."""
    first = None
    for name in filter(_can_run, programs):
        command = (
            [peers.__file__, PEERS[name], path]
            if name in PEERS
            else ["-m", "jaxds", "fit", path, "--method", name]
        )
        with tempfile.TemporaryDirectory() as folder:
            environment = {key: x for key, x in os.environ.items() if not key.startswith("JAX_")}
            environment["XDG_CACHE_HOME"], out = folder, Path(folder, "out.csv")
            line: list[Any] = [sys.executable, "-c", _MEASURE, out, sys.executable, *command]
            runs = [
                [float(x) for x in subprocess.check_output(line, env=environment).split()]
                for _ in range(2 if twice and name in OURS else 1)
            ]
            task, label = pl.read_csv(out, columns=[0, 1]).to_numpy().T
        (cold, peak), warm, known = runs[0], runs[1][0] if runs[1:] else None, truth[task] >= 0
        row = {"program": name, "cold, s": cold, "warm, s": warm}
        row |= {
            "MB": round(peak / _MEGABYTE),
            "error, %": 100 * np.mean((label != truth[task])[known]),
        }
        first = first or (cold, peak)
        if programs[0] == "crowd-kit":
            row |= {
                "cold, times faster": first[0] / cold,
                "warm, times faster": warm and first[0] / warm,
            }
            row["share of memory"] = peak / first[1]
        yield row


def plot_sweep(table: pl.DataFrame, folder: Path) -> str:
    """A column for each size that varies, and a row for each measure."""
    measures = "cold, s", "MB", "error, %"
    figure, axes = panels(len(AXES), len(measures), height=2.4)
    for panel, (measure, axis) in zip(axes, ((m, a) for m in measures for a in AXES), strict=True):
        rows = table.filter(**{x: getattr(Size(), x) for x in AXES if x != axis}).sort(axis)
        for name in (*PEERS, *OURS):
            panel.plot(
                *rows.filter(program=name).select(axis, measure).to_numpy().T, "o-", label=name
            )
        panel.set(xlabel=axis.replace("depth", "labels a task"), ylabel=measure)
        if sizes := rows[axis].unique().to_list():
            panel.set(xscale="log", ylim=(0, None))
            panel.set_xticks(sizes, [f"{size:,}" for size in sizes])
            panel.minorticks_off()
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=5)
    return save(figure, folder, "benchmark")


def _races(sizes: Sequence[Size], programs: Sequence[str], twice: bool = True) -> Iterator[Row]:
    for size in sizes:
        too_wide = size.labels // size.depth * size.workers > _CROWDLAB_CELLS
        able = [name for name in programs if not (name == "CROWDLAB" and too_wide)]
        with _simulated(size) as (path, truth):
            sides = {axis: getattr(size, axis) for axis in AXES}
            yield from (sides | row for row in race(path, truth, able, twice))


@contextmanager
def _simulated(size: Size) -> Iterator[tuple[Path, np.ndarray]]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "labels.csv")
        yield path, write_labels(size, path)


def _can_run(program: str) -> bool:
    if missing := program == "fused loop" and not shutil.which("cc"):
        print("the fused loop is left out: there is no C compiler named cc", file=sys.stderr)
    return not missing
