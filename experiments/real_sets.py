"""The 30 real sets on which `auto` was developed.

`jaxds.datasets` has 18. The other twelve are read from the folder that `JAXDS_DATA` names, and are
left out where it does not hold them.
"""

import os
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

import jaxds

# The workers of these are language models.
PANELS = (
    "triviaqa",
    "llmbar",
    "hanna",
    "judgebench",
    "faithbench",
    "framing",
    "summeval",
    "stance",
    "emotion",
)
_LOCAL = "medical_cause", "medical_treat", "politifact", *PANELS


def names() -> tuple[str, ...]:
    """The sets that can be loaded, the panels last."""
    folder = os.environ.get("JAXDS_DATA")
    return *jaxds.datasets.CROWD, *(x for x in _LOCAL if folder and Path(folder, x).is_dir())


@cache
def load(name: str) -> tuple[jaxds.Annotations, np.ndarray]:
    """The labels, and each task's class as a position or -1."""
    if name not in _LOCAL:
        return jaxds.datasets.load(name)
    folder = Path(os.environ["JAXDS_DATA"], name)
    data = jaxds.read(folder / "labels.csv")
    known = dict(pl.read_csv(folder / "truth.csv", infer_schema=False).rows())
    position = {str(name): at for at, name in enumerate(data.classes)}
    return data, np.array([position[known[x]] if x in known else -1 for x in map(str, data.tasks)])


def smoothed_vote(data: jaxds.Annotations) -> np.ndarray:
    """The vote's probabilities, with one more vote spread over the classes."""
    votes = np.zeros(data.shape[::2])
    np.add.at(votes, (data.task, data.answer), 1 if data.share is None else data.share)
    return (votes + 1 / votes.shape[1]) / (votes.sum(axis=1, keepdims=True) + 1)
