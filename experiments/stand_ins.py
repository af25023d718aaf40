"""`jaxds.compat` beside crowd-kit on the real sets: errors, differences and seconds.

python -m experiments.stand_ins [NAME ...]

GLAD and MACE run only if they are named, since crowd-kit's take hours.
"""

import sys
import time
import warnings
from collections.abc import Iterator, Sequence
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from experiments import real_sets
from experiments.runner import Row
from experiments.tables import frame_table
from jaxds import compat

VOTES = "Wawa", "GoldMajorityVote", "ZeroBasedSkill", "KOS", "MMSR"
METRICS = "alpha_krippendorff", "consistency", "uncertainty", "accuracy_on_aggregates"


@cache
def crowd_kit() -> Any:
    """Its classes and metrics. Three classes cannot predict until they get scikit-learn's tags."""
    from crowdkit import aggregation
    from crowdkit.metrics import data, workers
    from sklearn.base import BaseEstimator

    for name in "Wawa", "GoldMajorityVote", "ZeroBasedSkill":
        getattr(aggregation, name).__sklearn_tags__ = lambda _: BaseEstimator().__sklearn_tags__()
    return SimpleNamespace(**vars(aggregation) | vars(data) | vars(workers))


def both(name: str, *arguments: Any) -> Iterator[tuple[Any, float]]:
    """Our result and its seconds, and then crowd-kit's. A refusal's result is None."""
    for package in compat, crowd_kit():
        began, tool = time.perf_counter(), getattr(package, name)
        if name not in METRICS:
            tool = (tool(n_iter=100) if name == "BradleyTerry" else tool()).fit_predict
        try:
            with warnings.catch_warnings(action="ignore"):
                found = tool(*arguments)
        except (ValueError, KeyError):
            found = None
        yield found, time.perf_counter() - began


def compare(names: Sequence[str], sets: Sequence[str]) -> Iterator[Row]:
    """A row for each set on which both give a result. The truth is `GoldMajorityVote`'s gold."""
    for each in sets:
        data, known = real_sets.load(each)
        frame = pd.DataFrame({"task": data.task, "worker": data.worker, "label": data.answer})
        truth = pd.Series(known)[known >= 0]
        tested = frame[frame["worker"].isin(frame["worker"][frame["task"].isin(truth.index)])]
        for name in names:
            given = (tested, truth) if name == "GoldMajorityVote" else (frame,)
            (ours, took), (theirs, they_took) = both(name, *given)
            if ours is None or theirs is None:
                continue
            row = {"name": name, "set": each, "times faster": they_took / took}
            row["differ, %"] = 100 * np.mean(~np.isclose(ours, theirs, rtol=0, atol=1e-9))
            for side, labels in {"error, %": ours, "crowd-kit's": theirs}.items():
                row[side] = None if name in METRICS else 100 * (labels[truth.index] != truth).mean()
            yield row


if __name__ == "__main__":
    table = pl.DataFrame(list(compare(sys.argv[1:] or VOTES + METRICS, real_sets.names())))
    means = table.group_by("name", maintain_order=True).agg(pl.len(), pl.exclude("set").mean())
    print(frame_table(means))
