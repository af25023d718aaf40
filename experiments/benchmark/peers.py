"""What runs in a process of its own: `python peers.py NAME FILE`. Each imports only what it needs.

A peer prints its results as CSV. A name that ends in `_step` prints the seconds of an EM step.
"""

import ctypes
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

_TOL, _MAX_STEPS = 1e-5, 100  # of the fused loop, like crowd-kit's: on the likelihood a label


def crowd_kit(path: str) -> None:
    import pandas as pd
    from crowdkit.aggregation import DawidSkene

    DawidSkene().fit_predict(pd.read_csv(path)).to_csv(sys.stdout)


def bradley_terry(path: str) -> None:
    import pandas as pd
    from crowdkit.aggregation import BradleyTerry

    scores = BradleyTerry(n_iter=100).fit_predict(pd.read_csv(path))
    scores.to_csv(sys.stdout, index_label="item", header=["score"])


def stand_in(path: str, module: str, name: str) -> None:
    """A class of `crowdkit.aggregation` or of `jaxds.compat`."""
    import pandas as pd

    getattr(import_module(module), name)().fit_predict(pd.read_csv(path)).to_csv(sys.stdout)


def crowdlab(path: str) -> None:
    """CROWDLAB wants a classifier's probabilities. With no features, it gets the vote's shares."""
    import pandas as pd
    from cleanlab.multiannotator import get_label_quality_multiannotator

    labels = pd.read_csv(path)
    votes = pd.crosstab(labels["task"], labels["label"]).to_numpy() + 0.5
    found = get_label_quality_multiannotator(
        labels.pivot(index="task", columns="worker", values="label"),
        votes / votes.sum(axis=1, keepdims=True),
        return_detailed_quality=False,
        return_annotator_stats=False,
        verbose=False,
    )
    found["label_quality"]["consensus_label"].to_csv(sys.stdout)


def sparse_em(path: str) -> None:
    """Variational EM on one SciPy matrix for each class. It takes whole numbers from 0."""
    import polars as pl
    from scipy import sparse, special

    task, worker, label = (x.to_numpy() for x in pl.read_csv(path))
    shape, classes = (task.max() + 1, worker.max() + 1), label.max() + 1
    given = [
        sparse.csr_array((np.ones(rows.sum()), (task[rows], worker[rows])), shape)
        for rows in (label == answer for answer in range(classes))
    ]
    beliefs = np.stack([x.sum(axis=1) for x in given], axis=1)
    beliefs /= beliefs.sum(axis=1, keepdims=True).clip(1)
    for _ in range(_MAX_STEPS):
        counts = np.stack([x.T @ beliefs for x in given]) + 1 + np.eye(classes)[:, None]
        logs = special.digamma(counts) - special.digamma(counts.sum(axis=0))
        joint = sum(x @ log for x, log in zip(given, logs, strict=True))
        before, beliefs = beliefs, special.softmax(joint + special.digamma(beliefs.sum(0) + 1), 1)
        if np.abs(beliefs - before).max() < 1e-3:
            break
    pl.DataFrame({"label": beliefs.argmax(1)}).with_row_index("task").write_csv(sys.stdout.buffer)


def fused(path: str) -> None:
    """It takes equally deep tasks, numbered from 0, and checks nothing."""
    import polars as pl

    rows, confusion, prior, step = _fused_em(path)
    value = -np.inf
    for _ in range(_MAX_STEPS):
        before, value = value, step() / rows.size
        if value - before < _TOL:
            break
    table = np.log(confusion).reshape(-1, len(prior))
    label = (sum(table[column] for column in rows.T) + np.log(prior)).argmax(axis=1)
    pl.DataFrame({"label": label}).with_row_index("task").write_csv(sys.stdout.buffer)


def fused_step(path: str) -> None:
    step = _fused_em(path)[-1]
    _print_step(lambda steps: [step() for _ in range(steps)], 40, 5)


def crowd_kit_step(path: str) -> None:
    import pandas as pd
    from crowdkit.aggregation import DawidSkene

    frame = pd.read_csv(path)
    _print_step(lambda steps: DawidSkene(n_iter=steps, tol=-np.inf).fit(frame), 5, 2)


def fit_step(path: str) -> None:
    """What users get from `jaxds.fit` and the command line. At this size that is NumPy."""
    import warnings

    import jaxds

    warnings.simplefilter("ignore", jaxds.JaxdsWarning)
    data = jaxds.read(path)

    def fit(steps: int) -> None:
        if (taken := jaxds.fit(data, "em", tol=0.0, max_steps=steps).steps) < steps:
            raise RuntimeError(f"the fit was exact after {taken} steps of {steps}")

    _print_step(fit, 10, 5)


def core_step(path: str) -> None:
    import jax

    import jaxds

    data = jaxds.read(path)
    with jax.enable_x64(True):
        start = jaxds.from_vote(data)

        def fit(steps: int) -> None:
            jax.block_until_ready(jaxds.fit_em(data, start, tol=-1.0, max_steps=steps))

        _print_step(fit, 40, 5)


def seconds(function: Callable[[], Any], repeats: int = 5) -> float:
    """The shortest of some calls. The first may compile."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        function()
        times.append(time.perf_counter() - began)
    return min(times)


def _print_step(fit: Callable[[int], Any], extra: int, repeats: int) -> None:
    """The extra time of a longer fit, over its extra steps."""
    short = seconds(lambda: fit(2), repeats)
    print((seconds(lambda: fit(2 + extra), repeats) - short) / extra)


def _fused_em(path: str) -> tuple[np.ndarray, np.ndarray, np.ndarray, Callable[[], float]]:
    """The responses by task, the parameters, and the compiled step that updates those."""
    import polars as pl

    task, worker, label = pl.read_csv(path).sort("task").to_numpy().T
    tasks, workers, classes = (int(x.max()) + 1 for x in (task, worker, label))
    rows = np.ascontiguousarray((worker * classes + label).reshape(tasks, -1), np.int32)
    confusion = np.tile(0.5 * np.eye(classes) + 0.5 / classes, (workers, 1, 1))
    prior, scratch = np.full(classes, 1 / classes), np.empty_like(confusion)
    with tempfile.TemporaryDirectory() as folder:
        sizes = f"-DCLASSES={classes}", f"-DDEPTH={rows.shape[1]}"
        files = str(Path(__file__).with_name("fused.c")), "-o", f"{folder}/fused.so", "-lm"
        subprocess.run(
            ["cc", "-O3", "-march=native", "-shared", "-fPIC", *sizes, *files], check=True
        )
        step = ctypes.CDLL(f"{folder}/fused.so").step
    step.restype = ctypes.c_double
    arrays = [x.ctypes.data_as(ctypes.c_void_p) for x in (rows, confusion, prior, scratch)]
    return (
        rows,
        confusion,
        prior,
        lambda: step(ctypes.c_long(tasks), ctypes.c_long(workers), *arrays),
    )


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
