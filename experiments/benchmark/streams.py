"""Streamed fits: how they grow with the labels, and what a second Dask worker gains."""

import os
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

import numpy as np
import polars as pl

from experiments.benchmark.inputs import Size
from experiments.benchmark.races import measure, simulated
from experiments.runner import Row


def streams(quick: bool) -> Iterator[Row]:
    """`spa-kl`, streamed from a CSV file with 1,000 workers; medians of three runs. A ratio is to
    the first row of its kind. A cluster also writes the report, and its MB are the command's."""
    sizes = [Size(10**n, 10) for n in (3, 4)] if quick else [Size(10**n, 1000) for n in (7, 8)]
    runs, here, clusters = 1 if quick else 3, [], []
    for size in sizes:
        with simulated(size) as (path, truth):
            here.append({"labels": size.labels, "Dask workers": 0} | _fit(path, truth, runs))
            for workers in (1, 2) if size == sizes[0] else ():
                measured = _on_cluster(workers, path, truth, runs)
                clusters.append({"labels": size.labels, "Dask workers": workers} | measured)
    for rows in (here, clusters):
        yield from (row | {"ratio": row["s"] / rows[0]["s"]} for row in rows)


def _fit(path: Path, truth: np.ndarray, runs: int, scheduler: str | None = None) -> Row:
    printed, out = path.with_name("printed.csv"), path.with_name("out")
    flags = ["--scheduler", scheduler, "--out", out] if scheduler else ["--stream"]
    command = ["-m", "jaxds", "fit", path, "--method", "spa-kl", *flags]
    seconds, peak = np.median([measure(command, printed) for _ in range(runs)], axis=0)
    labels = pl.scan_parquet(out / "labels.parquet") if scheduler else pl.scan_csv(printed)
    task, label = labels.select(pl.col("task", "label").cast(pl.Int64)).collect().to_numpy().T
    error = 100 * np.mean(label != truth[task])
    return {"s": seconds, "MB": round(peak), "error, %": error}


def _on_cluster(workers: int, path: Path, truth: np.ndarray, runs: int) -> Row:
    import distributed

    cluster = distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        worker_dashboard_address="127.0.0.1:0",
        env={"POLARS_MAX_THREADS": "1"},
    )
    with cluster, distributed.Client(cluster, set_as_default=False) as client:
        for number, address in enumerate(client.nthreads()):
            client.run(_keep_to_one_core, number, workers=[address])
        return _fit(path, truth, runs, cluster.scheduler_address)


def _keep_to_one_core(number: int) -> None:
    """A lone worker would otherwise spread its own threads over the core of the second."""
    if hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, [cores[number % len(cores)]])
    import_module("jaxds.stream.api")  # as on a cluster that has run before
