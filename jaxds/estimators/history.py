"""Workers' earlier labels in a fit. They enter as counts, so the labels need not be kept."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxds.model.params import Params
from jaxds.model.votes import TRACE


@dataclass(frozen=True, eq=False)
class WorkerHistory:
    """Earlier answers counted against their tasks' classes, for the workers of this fit."""

    counts: np.ndarray  # (workers, answer, truth); zero for a new worker
    load: np.ndarray  # (workers,) their labels in this fit

    @property
    def labels(self) -> np.ndarray:
        """How many earlier labels each worker's counts are worth."""
        return self.counts.sum(axis=(1, 2))

    @property
    def prior(self) -> Any:
        """The classes' shares in the earlier labels."""
        totals = self.counts.sum(axis=(0, 1)) + 1
        return totals / totals.sum()

    @property
    def covers_most(self) -> bool:
        """Whether most labels of this fit come from workers with a history."""
        return bool(2 * self.load @ (self.labels > 0) >= self.load.sum())

    def added_to(self, counts: Params) -> Params:
        """For EM's pseudo-labels. That equals a fit to all labels with the old posteriors held."""
        return counts._replace(confusion=counts.confusion + self.counts)

    def blended_with(self, params: Params) -> Params:
        """For a fit that takes no pseudo-labels: its matrices and the old, each by its labels."""
        counts = params.confusion * (self.load[:, None, None] * self.prior + TRACE) + self.counts
        return params._replace(confusion=counts / counts.sum(axis=1, keepdims=True))
