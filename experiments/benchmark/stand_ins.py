"""`jaxds.compat` and `jaxds rank` against crowd-kit."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from experiments import ranking as comparisons
from experiments import stand_ins
from experiments.benchmark import peers
from experiments.benchmark.inputs import Size, write_comparisons
from experiments.benchmark.races import simulated
from experiments.runner import Row

_PATIENCE = 11  # a peer is stopped when it has taken so many times our time


def small(quick: bool) -> Iterator[Row]:
    """A fit or a metric, in one process: 10,000 labels of 2 classes, or 6,000 comparisons."""
    import pandas as pd

    with simulated(Size(200 if quick else 10**4, 10 if quick else 100, 2)) as (path, truth):
        labels = pd.read_csv(path)
    pairs = comparisons.simulate(0, prompts=2 if quick else 200).to_pandas()
    pairs["label"] = pairs["left"].where(pairs["label"] == "left", pairs["right"])
    for name in stand_ins.compat.__all__:
        given: Any = (pairs,) if name.endswith("BradleyTerry") else (labels,)
        if name == "BinaryRelevance":
            given = (labels.assign(label=[[label] for label in labels["label"]]),)
        given += (pd.Series(truth),) * (name == "GoldMajorityVote")
        runs = 1 if quick or name in ("GLAD", "MACE", "NoisyBradleyTerry") else 3
        times = [[took for _, took in stand_ins.both(name, *given)] for _ in range(runs)]
        ours, theirs = map(min, zip(*times, strict=True))
        yield {"name": name, "ms": 1e3 * ours, "times faster": theirs / ours}


def million(quick: bool) -> Iterator[Row]:
    """File to file on a million labels: 1,000 workers, 4 classes, 5 labels a task."""
    with simulated(Size(200, 10) if quick else Size(10**6, 1000)) as (path, _):
        for name in ("GLAD", "MACE")[quick:]:
            command = [peers.__file__, "stand_in", path]
            ours = _seconds([*command, "jaxds.compat", name])
            theirs = _seconds([*command, "crowdkit.aggregation", name], _PATIENCE * ours)
            yield {"name": name} | _ratio(ours, theirs)


def ranking(quick: bool) -> Iterator[Row]:
    """File to file on 10 million comparisons of 1,000 items by 1,000 workers."""
    sizes = (1000, 10, 10) if quick else (10**7, 1000, 1000)
    for names, prefix in {"numbers": "", "text": "item"}.items():
        with tempfile.TemporaryDirectory() as folder:
            write_comparisons(*sizes, prefix, path := Path(folder, "comparisons.csv"))
            ours = _seconds(["-m", "jaxds", "rank", path])
            theirs = _seconds([peers.__file__, "bradley_terry", path], _PATIENCE * ours)
            yield {"names": names} | _ratio(ours, theirs)


def _seconds(arguments: list[Any], limit: float | None = None) -> float:
    began = time.perf_counter()
    with suppress(subprocess.TimeoutExpired):
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True, timeout=limit)
    return time.perf_counter() - began


def _ratio(ours: float, theirs: float) -> Row:
    row = {"seconds": ours, "crowd-kit's": theirs, "times faster": theirs / ours}
    return row | {"peer stopped": theirs >= _PATIENCE * ours}
