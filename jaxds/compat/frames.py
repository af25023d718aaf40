"""Between crowd-kit's frames and index arrays. Names are taken as they are, with no cleaning."""

from typing import Any

import numpy as np
import pandas as pd

from jaxds.data import Annotations

COLUMNS = ["task", "worker", "label"]


def answers(frame: pd.DataFrame) -> pd.DataFrame:
    """The three columns, without the rows that have a gap."""
    return frame[COLUMNS].dropna()


def encode(frame: pd.DataFrame, *, sort: bool = False) -> Annotations:
    """Number the names by first appearance, or in order. They are kept as named pandas indexes."""
    codes, names = zip(*(_number(frame[column], sort) for column in COLUMNS), strict=True)
    task, worker, answer = codes
    return Annotations(task, worker, answer, None, *names)


def labels_series(probabilities: np.ndarray, data: Annotations) -> pd.Series:
    """crowd-kit's `labels_`. A tie goes to the first column."""
    classes: Any = data.classes
    return pd.Series(classes.take(probabilities.argmax(axis=1)), data.tasks, name="agg_label")


def _number(column: pd.Series, sort: bool) -> tuple[np.ndarray, Any]:
    codes, names = pd.factorize(column, sort=sort)
    if isinstance(names, pd.CategoricalIndex):  # unused categories are no classes
        names = names.astype(names.categories.dtype)
    return codes.astype(np.int32), names.rename(column.name)
