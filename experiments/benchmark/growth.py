"""How the time and the memory of each command and function grow with ten times the input."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from experiments.benchmark.inputs import Size, write_comparisons, write_labels
from experiments.benchmark.races import measure
from experiments.runner import Row

# In the folder of `_write_inputs`. The first command saves the model that later ones use.
COMMANDS = (
    "fit labels.csv --out model",
    "fit labels.csv --gold gold.csv --accept 0.9 --out checked",
    "fit labels.csv --ordered --by group --out grades",
    "fit labels.csv --history model",
    "fit labels.csv --features features.csv",
    "fit labels.csv --stream",
    "fit ratings.csv --ordered --out ratings",
    *(f"fit labels.csv --method {x}" for x in ("mace", "glad", "spectral-em", "minimax-entropy")),
    "predict model labels.csv",
    "queue labels.csv --budget 1000",
    "queue labels.csv --draw-gold 100",
    "judges panel.csv --people 0,1,2",
    "rank comparisons.csv",
    "diagnose labels.csv",
    "plan --workers 100 --tasks {tasks} --budget {labels}",
)
FUNCTIONS = (
    "intervals(fit(data))",
    "influence(lambda params, _: params.prior[0], fit(data, 'spa-kl'))",
    "cross_validate(data)",
    "check_agreement(fit(data, 'em'), draws=10)",
    "fit(data, Crowd(parts.Matrices.of(data), parts.Chain.of(data)))",
    "fit(data, Crowd(parts.Pooled.of(data)))",
    "fit(data, Crowd(parts.LowRank.of(data)))",
    "fit(tests := read('panel.csv'), parts.RandomEffect.crowd(tests)).standard_errors",
    "fit(x := read('ratings.csv', numeric=True), Crowd(parts.Gaussian.of(x)))",
)
_PROGRAM = """from jaxds import *; from jaxds import parts
data = read("labels.csv", sequence="group", position="position")
"""


def growth(quick: bool) -> Iterator[Row]:
    """Whole processes, once each, on 50,000 and on 500,000 labels of 100 workers."""
    jobs = {f"jaxds {x}": ["-m", "jaxds", *x.split()] for x in COMMANDS}
    jobs |= {x: ["-c", _PROGRAM + x] for x in FUNCTIONS}
    sizes = (500, 5000) if quick else (50_000, 500_000)
    with tempfile.TemporaryDirectory() as temporary:
        folders = [_write_inputs(Path(temporary, str(size)), size) for size in sizes]
        for name, line in list(jobs.items())[: 1 if quick else None]:
            (small, lean), (large, peak) = map(_run, [line] * 2, folders, sizes)
            times = {"seconds": small, "larger, s": large, "time ratio": large / small}
            yield {"job": name} | times | {"larger, MB": round(peak), "memory ratio": peak / lean}


def _run(line: list[str], folder: Path, labels: int) -> tuple[float, float]:
    words = [word.format(labels=labels, tasks=labels // 5) for word in line]
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"XDG_CACHE_HOME": cache}
        return measure(words, folder / "printed", environment, folder)


def _write_inputs(folder: Path, labels: int) -> Path:
    folder.mkdir()
    truth, rng = write_labels(Size(labels), folder / "labels.csv"), np.random.default_rng(0)
    table, task = pl.read_csv(folder / "labels.csv"), pl.col("task")
    ratings = 20 * truth[table["task"]] + table["worker"] % 7 + rng.normal(0, 10, len(table))
    table.with_columns(label=ratings.round(1)).write_csv(folder / "ratings.csv")
    table.with_columns(group=task % 10, position=task // 10).write_csv(folder / "labels.csv")
    known = rng.choice(len(truth), len(truth) // 50, replace=False)
    pl.DataFrame({"task": known, "label": truth[known]}).write_csv(folder / "gold.csv")
    features = rng.normal(rng.normal(0, 0.6, (4, 10))[truth]).round(4)
    pl.DataFrame(features).with_row_index("task").write_csv(folder / "features.csv")
    write_labels(Size(labels, workers=6, classes=2, depth=5), folder / "panel.csv")
    write_comparisons(labels, labels // 50, 100, "item", folder / "comparisons.csv")
    return folder
