"""`parts.GLAD` with crowd-kit's interface."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from jaxds.compat.base import EM, answers, check_type, encode, labels_series
from jaxds.errors import InputError, listing
from jaxds.model.crowd import Crowd
from jaxds.model.likelihood import infer
from jaxds.parts import KnownShares, glad
from jaxds.solve.fixed_point import largest_change

_State = tuple[glad.GLAD, Any]  # the parameters, and the posterior under them


@dataclass(eq=False)
class GLAD(EM):
    """An ability α for each worker and an ease β for each task (Whitehill et al., 2009), by EM.

    Args:
        n_iter: The most rounds of EM.
        tol: Stop when a round raises `loss_history_`, the log-posterior a label, by less than this.
        silent: False prints each round's loss.
        labels_priors: The probability of each class. By default they are equal.
        alphas_priors_mean: The mean of the prior on each worker's α. By default it is 1.
        betas_priors_mean: The same for each task's β.
        m_step_max_iter: The most updates of α and β in a round.
        m_step_tol: A round ends when an update changes none of them by more.

    A fit sets `labels_`, `probas_`, `alphas_`, `betas_`, `priors_` and `loss_history_`.
    """

    n_iter: int = 100
    tol: float = 1e-5
    silent: bool = True
    labels_priors: pd.Series | None = None
    alphas_priors_mean: pd.Series | None = None
    betas_priors_mean: pd.Series | None = None
    m_step_max_iter: int = 25
    m_step_tol: float = 0.01

    def fit(self, data: pd.DataFrame) -> Self:
        """Fit a frame of task, worker and label."""
        coded = encode(frame := answers(data), sort=True)
        if self.labels_priors is not None:  # a class that nobody gave is still possible
            check_type(self.labels_priors.index, coded.classes, "labels_priors")
            classes = self.labels_priors.index.union(coded.classes).sort_values()
            answer = classes.get_indexer(coded.classes)[coded.answer]
            coded = replace(coded, answer=answer, classes=classes)
        start = glad.GLAD.of(coded)._replace(
            usual_ability=self._given("alphas_priors_mean", coded.workers),
            usual_ease=self._given("betas_priors_mean", coded.tasks),
        )
        truth = KnownShares.of(coded, self._given("labels_priors", coded.classes))

        def expect(part: glad.GLAD) -> tuple[_State, float]:
            beliefs, likelihood = infer(None, Crowd(part, truth).log_joint(coded))
            return (part, beliefs), float(likelihood.sum() + part.log_prior()) / len(coded)

        def step(state: _State) -> tuple[_State, float]:
            part, counts = state[0], state[1][coded.task]
            for _ in range(self.m_step_max_iter):
                last, part = part, part.update(counts, coded)
                if max(map(largest_change, part[:2], last[:2])) < self.m_step_tol:
                    break
            state, loss = expect(part)
            if not self.silent:
                print(f"round {len(self.loss_history_) + 1}: {loss:.6f}")
            return state, loss

        part, beliefs, self.loss_history_ = start, np.zeros((0, 0)), []
        if len(coded):
            part, beliefs = self._iterate(step, expect(start)[0])
        self.labels_ = labels_series(beliefs, coded)
        self.probas_ = pd.DataFrame(beliefs, coded.tasks, pd.Index(coded.classes, name="variable"))
        self.alphas_ = _as_seen(part.ability, coded.workers, frame["worker"]).rename("alpha")
        self.betas_ = _as_seen(part.ease, coded.tasks, frame["task"]).rename("beta")
        order = frame["label"] if self.labels_priors is None else self.labels_priors.index
        self.priors_ = _as_seen(truth.shares, coded.classes, order).rename_axis(None)
        return self

    def _given(self, argument: str, names: Any) -> Any:
        """An argument's value for each name, or else 1."""
        if (given := getattr(self, argument)) is None:
            return np.ones(len(names))
        if (values := given.reindex(names)).hasnans:
            raise InputError(f"{argument} has no value for {listing(names[values.isna()])}")
        return values.to_numpy(float)


def _as_seen(values: Any, names: Any, column: pd.Series | pd.Index) -> pd.Series:
    """In the order in which the names first appear."""
    return pd.Series(values, names).take(names.get_indexer(column.unique()))
