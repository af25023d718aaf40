"""The majority vote, with crowd-kit's interface."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from jaxds.checks.agreement import vote_counts
from jaxds.compat.base import Aggregator, Returns
from jaxds.compat.frames import answers, encode, labels_series, matches
from jaxds.errors import InputError


@dataclass(eq=False)
class MajorityVote(Aggregator):
    """Give each task the label with the most votes, or with the most skill behind it.

    Args:
        default_skill: The skill of a worker missing from `skills`, if `on_missing_skill="value"`.
        on_missing_skill: For such a worker: raise an "error", "ignore" them, or use that "value".

    A fit sets `labels_`, `probas_` (the shares of the vote) and `skills_` (how often each worker
    gave the winning label).
    """

    default_skill: float | None = None
    on_missing_skill: str = "error"

    fit_predict_proba = Returns("probas_")

    def fit(self, data: pd.DataFrame, skills: pd.Series | None = None) -> Self:
        """Count a frame of task, worker and label. `skills`, by worker, weight the votes."""
        frame = answers(data)
        tasks, weights = frame["task"].nunique(), None
        if skills is not None:
            weights = self._weights(frame, skills)
            frame, weights = frame[~np.isnan(weights)], weights[~np.isnan(weights)]
        coded = encode(frame, sort=skills is not None)
        votes = vote_counts(replace(coded, share=weights))
        totals = votes.sum(axis=1, keepdims=True)
        if silent := tasks - np.count_nonzero(totals):
            raise InputError(f"{silent:,} tasks have no worker with a known skill other than 0")
        self.probas_ = pd.DataFrame(votes / totals, coded.tasks, coded.classes)
        self.labels_ = labels_series(votes / totals, coded)
        self.skills_ = matches(frame, self.labels_, "worker").rename("skill")
        return self

    def _weights(self, frame: pd.DataFrame, skills: pd.Series) -> np.ndarray:
        """One a row, and NaN for a worker to ignore."""
        policy = self.on_missing_skill
        if policy not in ("error", "ignore", "value"):
            raise InputError(f"on_missing_skill must be error, ignore or value, not {policy!r}")
        if (policy == "value") != (self.default_skill is not None):
            raise InputError('give default_skill and on_missing_skill="value" together, or neither')
        weights = skills.reindex(frame["worker"]).astype(float)
        if policy == "error" and weights.hasnans:
            raise InputError(
                f"skills lacks {weights.index[weights.isna()].nunique():,} of the workers: add "
                'them, or set on_missing_skill to "ignore" or "value"'
            )
        return (weights.fillna(self.default_skill) if policy == "value" else weights).to_numpy()
