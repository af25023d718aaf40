"""What the stand-ins share: base classes, and conversions between frames and index arrays.

Names are taken as they are, with no cleaning.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from jaxds._numerics.backend import on_numpy_alone
from jaxds.data import Annotations
from jaxds.errors import InputError, listing

State = TypeVar("State")
COLUMNS = ["task", "worker", "label"]
# crowd-kit's vote has the order of `value_counts`, which sorts the names only before pandas 3.
COUNTS_ARE_SORTED = int(pd.__version__.split(".")[0]) < 3


class Returns:
    """A method that takes the arguments of its class's `fit`, fits, and returns an attribute."""

    def __init__(self, attribute: str) -> None:
        self.attribute = attribute

    def __get__(self, model: Any, owner: Any) -> Callable[..., Any]:
        @wraps(owner.fit, assigned=())
        def fit_predict(model: Aggregator, data: Any, *args: Any, **kwargs: Any) -> Any:
            return owner.fit(model, data, *args, **kwargs)._result(self.attribute, data)

        fit_predict.__doc__ = f"Fit, and return `{self.attribute}`."
        return fit_predict if model is None else fit_predict.__get__(model)


class Aggregator:
    """A subclass has `fit`, which sets attributes whose names end in an underscore."""

    fit_predict = Returns("labels_")

    def __init_subclass__(cls: Any) -> None:
        """Every fit runs in NumPy, in float64, as crowd-kit's does."""
        if "fit" in vars(cls):
            cls.fit = on_numpy_alone()(cls.fit)

    def _result(self, attribute: str, data: Any) -> Any:
        return getattr(self, attribute)


class Iterative(Aggregator):
    """A fit of at most `n_iter` rounds, each of which adds to `loss_history_`."""

    n_iter: int
    tol: float

    def _iterate(self, step: Callable[[State], tuple[State, float]], state: State) -> State:
        self.loss_history_: list[float] = []
        while len(self.loss_history_) < self.n_iter and not self._converged(self.loss_history_):
            state, loss = step(state)
            self.loss_history_.append(float(loss))
        return state

    def _converged(self, losses: list[float]) -> bool:
        """For a loss that is the size of a round's change."""
        return bool(losses) and losses[-1] < self.tol


class EM(Iterative):
    """What crowd-kit calls the loss of these is an objective, which should rise."""

    fit_predict_proba = Returns("probas_")

    def _converged(self, losses: list[float]) -> bool:
        return len(losses) > 1 and losses[-1] - losses[-2] < self.tol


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
