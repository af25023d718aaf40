"""The model of `parts.MACE` with crowd-kit's interface, start and variational fit."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import digamma

from jaxds._numerics.arrays import safe_log
from jaxds.compat.base import Aggregator, Returns, answers, encode, labels_series
from jaxds.data import Annotations
from jaxds.errors import InputError
from jaxds.kernels.expectation import expectation, tile
from jaxds.model.likelihood import log_likelihood, posterior
from jaxds.model.params import Params
from jaxds.parts.mace import count_guesses, matrices

_PSEUDO_HABIT = 10.0


@dataclass(eq=False)
class MACE(Aggregator):
    """Each worker knows a task's class, or else guesses by habit (Hovy et al., 2013).

    Args:
        n_restarts: The number of random starts, of which the likeliest fit is kept. With a seed
            they would all be the same, as crowd-kit's are, so one is run.
        n_iter: The rounds of each.
        method: "vb" for variational Bayes, or "em".
        smoothing: Ignored, as in crowd-kit: "em" adds `smoothing_` to its counts.
        default_noise: How far the start is from even odds.
        alpha: For "vb", the pseudo-labels that each worker guessed.
        beta: And those that it knew.
        random_state: The seed of the start, or None.
        verbose: Above 0, each start's log-likelihood is printed.

    A fit sets `labels_` and `probas_`. Workers and classes come in their order of appearance in
    `spamming_`, the probabilities of guessing and of knowing, and `thetas_`, those of each guess.
    """

    n_restarts: int = 10
    n_iter: int = 50
    method: str = "vb"
    smoothing: float = 0.1
    default_noise: float = 0.5
    alpha: float = 0.5
    beta: float = 0.5
    random_state: int | None = 0
    verbose: int = 0

    fit_predict_proba = Returns("probas_")

    def fit(self, data: pd.DataFrame) -> Self:
        """Fit a frame of task, worker and label."""
        if self.method not in ("vb", "em"):
            raise InputError(f"method must be vb or em, not {self.method!r}")
        coded = encode(answers(data))
        _, workers, classes = coded.shape
        self.smoothing_ = 0.01 / max(classes, 1)
        self.theta_priors_ = np.tile([float(self.alpha), self.beta], (workers, 1))
        self.strategy_priors_ = np.full((workers, classes), _PSEUDO_HABIT)
        self.spamming_, self.thetas_, beliefs = np.zeros((0, 2)), np.zeros((0, 0)), np.zeros((0, 0))
        if len(coded):
            starts = range(self.n_restarts if self.random_state is None else 1)
            fits = (self._fit_once(coded) for _ in starts)
            _, self.spamming_, self.thetas_ = max(fits, key=lambda fit: fit[0])
            beliefs = np.asarray(posterior(_params(self.spamming_, self.thetas_), coded))
        self.labels_ = labels_series(beliefs, coded)
        self.probas_ = pd.DataFrame(beliefs, coded.tasks, coded.classes).rename_axis(columns=None)
        return self

    def _fit_once(self, data: Annotations) -> tuple[float, Any, Any]:
        """The log-likelihood, `spamming_` and `thetas_`."""
        spamming, habits = map(self._start, (self.theta_priors_, self.strategy_priors_))
        expect = expectation(data, tile(data), None, None, float)
        for _ in range(self.n_iter):
            confusion, prior = _params(spamming, habits)
            counts = expect(safe_log(confusion), prior)[1].confusion
            totals, guessed = count_guesses(counts, spamming[:, 1], spamming[:, :1] * habits)
            spamming = self._chances(totals, self.theta_priors_)
            habits = self._chances(guessed, self.strategy_priors_)
        likelihood = float(log_likelihood(_params(spamming, habits), data))
        if self.verbose > 0:
            print(f"log-likelihood {likelihood:.4f}")
        return likelihood, spamming, habits

    def _start(self, like: np.ndarray) -> Any:
        draws = np.random.RandomState(self.random_state).rand(*like.shape)
        return _normalised(1 + (1 + self.default_noise) * draws)

    def _chances(self, counts: Any, prior: np.ndarray) -> Any:
        """The variational ones are geometric means, and sum to less than 1."""
        if self.method == "em":
            return _normalised(counts + self.smoothing_)
        counts = counts + prior
        return np.exp(digamma(counts) - digamma(counts.sum(axis=1, keepdims=True)))


def _normalised(counts: Any) -> Any:
    return counts / counts.sum(axis=1, keepdims=True)


def _params(spamming: Any, habits: Any) -> Params:
    even: Any = np.full(habits.shape[1], 1 / habits.shape[1])
    return Params(matrices(spamming[:, 1], spamming[:, :1] * habits), even)
