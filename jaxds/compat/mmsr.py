"""M-MSR (Ma and Olshevsky, 2020): skills from a rank-one completion that withstands adversaries.

If worker m is right with probability p_m, and s_m = (K p_m − 1) / (K − 1), then two workers who
agree on a share a of their tasks have (K a − 1) / (K − 1) ≈ s_m s_l. The sizes of those products
are fitted as u vᵀ by trimmed means, and their signs afterwards.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from jaxds.checks.agreement import same_answers
from jaxds.compat.base import Iterative, Returns, answers, encode
from jaxds.compat.votes import WeightedVote

Factors = tuple[np.ndarray, np.ndarray]
_LARGEST = 1e50  # where few workers meet nothing is trimmed, and the factors can grow without bound


@dataclass(eq=False)
class MMSR(WeightedVote, Iterative):
    """A vote in which a worker weighs log((K − 1) p / (1 − p)), which can be negative.

    Args:
        n_iter: The most rounds.
        tol: Stop when a round changes u vᵀ by less than this.
        random_state: The seed of the start.

    `fit` sets `skills_` and `loss_history_`, and predicting sets `labels_` and `scores_`.
    """

    n_iter: int = 10_000
    tol: float = 1e-10
    random_state: int | None = 0

    _shares = "scores_"
    fit_predict_score = Returns("scores_")

    def predict_score(self, data: pd.DataFrame) -> pd.DataFrame:
        """Each class's share of the weight behind each task's answers."""
        return self._result("scores_", data)

    @np.errstate(divide="ignore", invalid="ignore")
    def fit(self, data: pd.DataFrame) -> Self:
        """Fit a frame of task, worker and label. Of repeated answers, the last counts."""
        coded = encode(answers(data)).with_repeats("last")
        (tasks, workers, _), classes = coded.shape, max(len(coded.classes), 2)
        wrong = classes - 1
        agreed = same_answers(coded, np.arange(workers))
        np.fill_diagonal(agreed, np.nan)
        sizes, met = np.abs(classes * agreed - 1) / wrong, np.isfinite(agreed).sum(axis=1)
        trimmed = met.min(initial=workers) // 2 - 1

        def step(last: Factors) -> tuple[Factors, float]:
            v = _trimmed_means(sizes, last[0], last[1], trimmed)
            u = _trimmed_means(sizes, v, last[0], trimmed)
            return (u, v), float(np.linalg.norm(np.outer(u, v) - np.outer(*last)))

        start = np.random.RandomState(self.random_state).rand(workers)
        u, v = self._iterate(step, (start, start))
        # As in crowd-kit, workers who never met count as disagreeing.
        signs = _two_camps(np.sign(classes * np.nan_to_num(agreed) - 1))
        skills = signs * u * np.sqrt(np.nan_to_num(np.linalg.norm(v) / np.linalg.norm(u)))
        margin = 1 / np.sqrt(max(tasks, 2))
        skills = skills.clip(margin - 1 / wrong, 1 - margin)
        weights = np.log1p(wrong * skills) - np.log1p(-skills)
        self.skills_ = pd.Series(weights, coded.workers, name="skill")
        return self


def _trimmed_means(sizes: np.ndarray, other: np.ndarray, last: np.ndarray, most: int) -> np.ndarray:
    """Each row's mean of sizes / other, without the `most` extreme on either side of `last`."""
    ratios = np.where(other > 0, sizes / other, sizes + np.inf)
    ratios.sort(axis=1)  # which puts NaN, for workers who never met, last
    below, above = (side(ratios, last[:, None]).sum(axis=1) for side in (np.less, np.greater))
    first, end = np.minimum(below, most), (ratios >= 0).sum(axis=1) - np.minimum(above, most)
    place = np.arange(len(last))
    kept = (first[:, None] <= place) & (place < end[:, None]) & np.isfinite(ratios)
    means = np.minimum(ratios.sum(axis=1, where=kept) / kept.sum(axis=1), _LARGEST)
    return np.where(kept.any(axis=1), means, last)


def _two_camps(signs: np.ndarray) -> np.ndarray:
    """A sign for each worker, whose products come close to these. The larger camp is positive."""
    camps = np.where(np.linalg.eigh(signs)[1][:, -1:].ravel() < 0, -1, 1)
    return -camps if camps.sum() < 0 else camps
