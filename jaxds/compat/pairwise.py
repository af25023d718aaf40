"""Scores from a frame of left, right and label, which is the item that won."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit, log_expit

from jaxds.compat.base import Aggregator, Iterative, Returns, number
from jaxds.errors import InputError, show
from jaxds.estimators.ranking import prior
from jaxds.model.comparisons import Comparisons, Preferences, log_likelihood

_COLUMNS = ["left", "right", "label"]


@dataclass(eq=False)
class BradleyTerry(Iterative):
    """Item i beats j with probability p_i / (p_i + p_j). The fit is Hunter's (2004).

    Args:
        n_iter: The most rounds.
        tol: Stop when a round changes the scores by less than this in all.

    A fit sets `scores_`, the p, which sum to 1, and `loss_history_`.
    """

    n_iter: int
    tol: float = 1e-5

    fit_predict = Returns("scores_")

    def fit(self, data: pd.DataFrame) -> Self:
        """Fit a frame of left, right and label."""
        left, right, won, items = _encode(data[_COLUMNS].dropna())
        size, sides = len(items), (np.where(won, left, right), np.where(won, right, left))
        wins = sparse.csr_array((np.ones(len(won)), sides), (size, size))
        won_by, met = wins.sum(axis=1), (wins + wins.T).tocoo()

        def step(last: Any) -> tuple[Any, float]:
            load = np.bincount(met.row, met.data / (last[met.row] + last[met.col]), size)
            scores = won_by / load / np.sum(won_by / load)
            return scores, np.abs(scores - last).sum()

        scores = self._iterate(step, np.ones(size) / size)
        self.scores_ = pd.Series(scores, items if size else None, name="agg_score")
        return self


@dataclass(eq=False)
class NoisyBradleyTerry(Aggregator):
    """The model and priors of `jaxds.rank`: workers may guess, and favour a side.

    Args:
        n_iter: The most steps of L-BFGS.
        tol: Stop when a step lowers the loss by a smaller share than this.
        regularization_ratio: Each item wins and loses so many times against an imaginary one.
        random_state: The seed of the start.

    A fit sets `scores_`, and the workers' `skills_` and `biases_` toward the left, all in (0, 1).
    """

    n_iter: int = 100
    tol: float = 1e-5
    regularization_ratio: float = 1e-5
    random_state: int = 0

    fit_predict = Returns("scores_")

    def fit(self, data: pd.DataFrame) -> Self:
        """Fit a frame of worker, left, right and label."""
        from scipy.optimize import minimize  # slow to import

        frame = data[["worker", *_COLUMNS]].dropna()
        (left, right, won, items), (worker, workers) = _encode(frame), number(frame["worker"], True)
        rows = Comparisons(left, right, worker, won.astype(float), np.zeros((len(won), 0)))
        draws = np.random.RandomState(self.random_state).rand(1 + len(items) + 2 * len(workers))
        ends = np.cumsum([1, len(items), len(workers)])
        imaginary, scores, habit, reliability = np.split(draws, ends)
        params = Preferences(scores, np.zeros(0), np.zeros(1), reliability, habit)
        mean, precision = prior(tuple(map(len, params)))

        def loss(vector: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = log_likelihood(params.at(vector), rows)
            params.at(gradient).side[:] = 0  # as in crowd-kit, only `biases_` favour a side
            lead, penalty = vector[: len(items)] - imaginary, precision * (vector - mean)
            gradient[: len(items)] -= self.regularization_ratio * np.tanh(lead / 2)
            value += self.regularization_ratio * np.sum(log_expit(lead) + log_expit(-lead))
            return penalty @ (vector - mean) / 2 - value, penalty - gradient

        if len(frame) and self.n_iter:
            limits = {"maxiter": self.n_iter, "ftol": self.tol}
            start = np.concatenate(params)
            params = params.at(minimize(loss, start, jac=True, method="L-BFGS-B", options=limits).x)
        self.scores_ = pd.Series(expit(params.scores), items.rename("label"), name="agg_score")
        self.skills_ = pd.Series(expit(params.reliability), workers.rename(None), name="skill")
        self.biases_ = pd.Series(expit(params.habit), workers.rename(None), name="bias")
        return self


def _encode(frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray, pd.Index]:
    """The left and the right items as positions, whether the left won, and the items in order."""
    codes, items = number(pd.concat([frame[name] for name in _COLUMNS]).rename(None), sort=True)
    left, right, label = np.split(codes, 3)
    if len(odd := np.flatnonzero((label != left) & (label != right))):
        raise InputError(
            f"the label {show(items[label[odd[0]]])} in row {frame.index[odd[0]]} is neither of "
            "that row's items. For ties, or labels that name a side, use jaxds.rank"
        )
    return left, right, label == left, items
