"""Dawid-Skene EM with crowd-kit's interface, start, floors and stopping rule."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import entr

from jaxds.checks.agreement import vote_counts
from jaxds.compat import base
from jaxds.compat.base import COUNTS_ARE_SORTED, EM, answers, check_type, encode, number
from jaxds.data import Annotations, responses
from jaxds.errors import InputError, count, listing
from jaxds.model.likelihood import posterior, tally
from jaxds.model.params import Params

_FLOOR = 1e-10  # under counts and probabilities, as seen in crowd-kit's results
_LEVELS = ["worker", "label"]
# From counts (workers, answer, truth) and the mask of answers that each worker gave, to matrices.
Matrices = Callable[[Any, Any], Any]


class _State(NamedTuple):
    beliefs: Any  # (tasks, classes)
    counts: Any  # (workers, answer, truth), under those beliefs
    params: Params


def _full(counts: Any, given: Any) -> np.ndarray:
    """A column sums to 1 over the answers that its worker gave at least once."""
    counts = np.where(given[..., None], np.maximum(counts, _FLOOR), 0)
    return counts / counts.sum(axis=1, keepdims=True)


def _one_coin(counts: Any, given: Any) -> np.ndarray:
    classes, skill = counts.shape[1], _skills(counts)[:, None, None]
    matrices = np.where(np.eye(classes, dtype=bool), skill, (1 - skill) / max(classes - 1, 1))
    return matrices.clip(_FLOOR, 1 - _FLOOR)


def _skills(counts: Any) -> Any:
    return counts.trace(axis1=1, axis2=2) / counts.sum(axis=(1, 2))


def _maximise(data: Annotations, beliefs: Any, given: Any, matrices: Matrices) -> _State:
    counts = tally(data, beliefs)
    return _State(beliefs, counts, Params(matrices(counts, given), beliefs.mean(axis=0)))


def _step(
    data: Annotations, params: Params, gold: Any, given: Any, matrices: Matrices
) -> tuple[_State, float]:
    """One round of EM, and crowd-kit's loss.

    That is the evidence bound for each label, except that it counts the prior once a label and
    not once a task. So it can fall, which ends the fit.
    """
    beliefs: Any = posterior(params._replace(prior=params.prior.clip(_FLOOR)), data)
    beliefs = np.where(gold.any(axis=1, keepdims=True), gold, beliefs)
    state = _maximise(data, beliefs, given, matrices)
    confusion, prior = state.params
    joint = np.log(np.where(given[..., None], confusion, 1)) + np.log(prior.clip(_FLOOR))
    floored = beliefs.clip(_FLOOR)
    bound = (state.counts * joint).sum() + entr(floored).sum()
    return state._replace(beliefs=floored), float(bound / len(data))


@dataclass(eq=False)
class DawidSkene(EM):
    """A confusion matrix for each worker, by EM from the majority vote.

    Args:
        n_iter: The most rounds of EM.
        tol: Stop when a round raises `loss_history_` by less than this.
        initial_error_strategy: What `initial_error` does to the first matrices: "assign" replaces
            them, "addition" adds to their counts, and None ignores it.

    A fit sets `labels_`, `probas_`, `priors_`, `loss_history_` and `errors_`, which has a row for
    each worker and answer given, and a column for each true class.
    """

    n_iter: int = 100
    tol: float = 1e-5
    initial_error_strategy: Literal["assign", "addition"] | None = None

    def fit(
        self,
        data: pd.DataFrame,
        true_labels: pd.Series | None = None,
        initial_error: pd.DataFrame | None = None,
    ) -> Self:
        """Fit a frame of task, worker and label.

        `true_labels`, by task, are held fixed. `initial_error` is laid out as `errors_`.
        """
        self._fit(data, _full, true_labels, initial_error)
        return self

    def _fit(
        self,
        frame: pd.DataFrame,
        matrices: Matrices,
        true_labels: pd.Series | None = None,
        initial_error: pd.DataFrame | None = None,
    ) -> pd.Series:
        """Set the attributes, and return each worker's expected share of right answers."""
        data = encode(frame := answers(frame))
        if COUNTS_ARE_SORTED:  # the classes, and with no rounds the tasks, are in the vote's order
            answer, classes = number(frame["label"], sort=True)
            task, tasks = number(frame["task"], sort=not self.n_iter)
            data = replace(data, task=task, tasks=tasks, answer=answer, classes=classes)
        if not len(data):
            self.loss_history_ = []
            nothing = pd.Series(index=pd.Index([], "int64"), dtype=float)
            self.labels_, self.priors_ = nothing.rename("agg_label"), nothing.rename("prior")
            self.probas_, self.errors_ = pd.DataFrame(), pd.DataFrame()
            return nothing.rename("skill")
        data, gold = _with_gold(data, true_labels)
        votes = vote_counts(data)
        shares = np.where(gold.any(axis=1, keepdims=True), gold, votes / votes.sum(axis=1)[:, None])
        rows = pd.unique(responses(data))
        given = np.isin(np.arange(data.shape[1] * data.shape[2]), rows).reshape(data.shape[1:])
        state = _maximise(data, shares, given, matrices)
        self.errors_ = _errors_frame(state.params.confusion, data, rows)
        if initial_error is not None and self.initial_error_strategy is not None:
            self.errors_ = self._first_errors(
                _errors_frame(state.counts, data, rows), initial_error
            )
            every_row = pd.MultiIndex.from_product([data.workers, data.classes])
            table = self.errors_.reindex(every_row, fill_value=0).to_numpy()
            params = state.params._replace(confusion=table.reshape(state.counts.shape))
            state = state._replace(params=params)
        state = self._iterate(lambda last: _step(data, last.params, gold, given, matrices), state)
        if self.loss_history_:
            self.errors_ = _errors_frame(state.params.confusion, data, rows)
        self.priors_ = pd.Series(state.params.prior, pd.Index(data.classes), name="prior")
        self.probas_ = pd.DataFrame(state.beliefs, data.tasks, data.classes)
        self.labels_ = base.labels_series(state.beliefs, data)
        return pd.Series(_skills(state.counts), data.workers, name="skill")

    def _first_errors(self, counts: pd.DataFrame, initial: pd.DataFrame) -> pd.DataFrame:
        """The matrices that EM starts from, given the `counts` of answers against the vote."""
        strategy = self.initial_error_strategy
        if strategy not in ("assign", "addition"):
            raise InputError(f"initial_error_strategy must be assign or addition, not {strategy!r}")
        if list(initial.index.names) != _LEVELS:
            raise InputError(f"initial_error must be indexed by {_LEVELS}")
        if lacking := [name for name in counts.columns if name not in initial.columns]:
            raise InputError(f"initial_error has no column for the labels {lacking}")
        table = initial.reindex(columns=counts.columns).astype(float).fillna(0)
        if strategy == "assign":
            _check_assigned(initial, counts.index)
        else:
            table = sum(counts.align(table, fill_value=0))
        table = table.clip(_FLOOR)
        return table / table.groupby(level="worker").transform("sum")


class OneCoinDawidSkene(DawidSkene):
    """Dawid-Skene with one number a worker: the chance of a right answer, kept in `skills_`.

    Wrong answers are spread evenly. As in crowd-kit, it takes no true labels or initial errors.
    """

    def fit(self, data: pd.DataFrame) -> Self:  # type: ignore[override]
        """Fit a frame of task, worker and label."""
        self.skills_ = self._fit(data, _one_coin)
        return self


def _errors_frame(matrices: Any, data: Annotations, rows: np.ndarray) -> pd.DataFrame:
    """Lay out an array of (workers, answer, truth) as `errors_`, with these responses as rows."""
    workers, classes = pd.Index(data.workers), pd.Index(data.classes)
    worker, answer = np.divmod(rows, len(classes))
    index = pd.MultiIndex.from_arrays([workers.take(worker), classes.take(answer)])
    columns = classes.astype(object) if classes.dtype.kind in "biuf" else classes
    return pd.DataFrame(matrices[worker, answer], index, columns.rename(None))


def _check_assigned(initial: pd.DataFrame, needed: pd.MultiIndex) -> None:
    """Refuse a table that cannot be the first matrices of the `needed` (worker, label) rows."""
    if lacking := needed.difference(initial.index, sort=False).tolist():
        raise InputError(
            f"initial_error lacks {count(len(lacking), 'row')} of (worker, label) that the data "
            f'has: {listing(lacking)}. Add them, or use initial_error_strategy="addition"'
        )
    if (initial.to_numpy(float) <= 1).all():  # a table with a larger entry holds counts
        totals = initial.groupby(level="worker").sum()
        if len(wrong := np.argwhere(~np.isclose(totals.to_numpy(float), 1))):
            row, column = wrong[0]
            raise InputError(
                f"initial_error holds probabilities, but those of worker {totals.index[row]} in "
                f"the column {totals.columns[column]} sum to {totals.iat[row, column]:g}, not 1"
            )


def _with_gold(data: Annotations, true_labels: pd.Series | None) -> tuple[Annotations, np.ndarray]:
    """One-hot rows for the known tasks. A true label that no worker gave becomes a class."""
    if true_labels is None:
        return data, np.zeros((len(data.tasks), len(data.classes)))
    known = true_labels[true_labels.index.isin(data.tasks)].dropna()
    check_type(known, classes := pd.Index(data.classes), "true_labels")
    if len(unseen := known[classes.get_indexer(known) < 0].unique()):
        classes = classes.append(pd.Index(unseen)).rename("label")
    if known.groupby(level=0).nunique().gt(1).any():
        raise InputError("true_labels gives some task two different labels")
    gold = np.zeros((len(data.tasks), len(classes)))
    gold[pd.Index(data.tasks).get_indexer(known.index), classes.get_indexer(known)] = 1
    return replace(data, classes=classes), gold
