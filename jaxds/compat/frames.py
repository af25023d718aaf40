"""Between crowd-kit's frames and index arrays. Names are taken as they are, with no cleaning."""

from typing import Any

import numpy as np
import pandas as pd

from jaxds.data import Annotations
from jaxds.errors import InputError
from jaxds.phrases import listing

COLUMNS = ["task", "worker", "label"]
# crowd-kit's vote has the order of `value_counts`, which sorts the names only before pandas 3.
COUNTS_ARE_SORTED = int(pd.__version__.split(".")[0]) < 3


def answers(frame: pd.DataFrame) -> pd.DataFrame:
    """The three columns, without the rows that have a gap."""
    return frame[COLUMNS].dropna()


def encode(frame: pd.DataFrame, *, sort: bool = False) -> Annotations:
    """Number the names by first appearance, or in order. They are kept as named pandas indexes."""
    codes, names = zip(*(number(frame[column], sort) for column in COLUMNS), strict=True)
    task, worker, answer = codes
    return Annotations(task, worker, answer, None, *names)


def check_type(labels: pd.Series | pd.Index, classes: Any, argument: str) -> None:
    """Refuse text for classes that are numbers, and the reverse: "1" would be a class beside 1."""
    kinds = {isinstance(name, str) for name in classes}
    wrong = [name for name in labels.dropna().unique() if isinstance(name, str) not in kinds]
    if kinds and wrong:
        raise InputError(
            f"{argument} has {listing(pd.Index(wrong))}, but the answers are "
            f"{listing(pd.Index(classes))}: give both the same type"
        )


def matches(frame: pd.DataFrame, labels: pd.Series, by: str | None = None) -> Any:
    """The share of answers that give one of their task's labels: in all, or `by` a column.

    Tasks with no label are left out, an exact repeat counts once, and a column `weight` weighs.
    """
    labels = labels.dropna()
    frame = frame[frame["task"].isin(labels.index)].drop_duplicates(COLUMNS)
    weight = frame.get("weight", pd.Series(1.0, frame.index))
    correct = pd.MultiIndex.from_arrays([labels.index, labels])
    right = weight * pd.MultiIndex.from_frame(frame[["task", "label"]]).isin(correct)
    if by is None:
        return right.sum() / weight.sum()
    group, names = number(frame[by], sort=True)
    return pd.Series(np.bincount(group, right) / np.bincount(group, weight), names)


def labels_series(probabilities: np.ndarray, data: Annotations) -> pd.Series:
    """crowd-kit's `labels_`. A tie goes to the first column."""
    if not len(data):
        return pd.Series(index=pd.RangeIndex(0), dtype=object, name="agg_label")
    classes: Any = data.classes
    return pd.Series(classes.take(probabilities.argmax(axis=1)), data.tasks, name="agg_label")


def number(column: pd.Series, sort: bool) -> tuple[np.ndarray, Any]:
    """The position of each cell among the distinct names, and those."""
    codes, names = pd.factorize(column, sort=sort)
    if isinstance(names, pd.CategoricalIndex):  # unused categories are no classes
        names = names.astype(names.categories.dtype)
    return codes.astype(np.int32), names.rename(column.name)
