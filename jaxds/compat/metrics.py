"""crowd-kit's measures of a frame of task, worker and label."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr

from jaxds.compat.base import COLUMNS, encode, matches, number
from jaxds.compat.votes import MajorityVote
from jaxds.errors import InputError, listing

_VOTE = MajorityVote()  # crowd-kit's default argument


class _Refusal(InputError, AssertionError):
    """crowd-kit's metrics check their input by assertions, which its users may catch."""


def alpha_krippendorff(
    answers: pd.DataFrame, distance: Callable[[Any, Any], float] = lambda a, b: float(a != b)
) -> float:
    """Krippendorff's alpha: 1 is perfect agreement, and 0 is what chance gives.

    `distance` says how far two labels are apart. Every row counts as a rating, repeats too.
    """
    data = encode(_checked(answers))
    if len(data.classes) == 1:
        return 1.0
    votes = np.zeros(data.shape[::2])
    np.add.at(votes, (data.task, data.answer), 1)
    if not len(votes := votes[votes.sum(axis=1) > 1]):
        raise InputError("alpha needs a task with two answers or more")
    classes = list(data.classes)
    apart = np.array([[distance(a, b) for b in classes] for a in classes], float)

    def disagreement(counts: np.ndarray) -> Any:
        """The mean distance between two of a row's ratings."""
        ratings = counts.sum(axis=-1)
        return ((counts @ apart) * counts).sum(axis=-1) / (ratings * (ratings - 1))

    observed = np.average(disagreement(votes), weights=votes.sum(axis=1))
    return float(1 - observed / disagreement(votes.sum(axis=0))) if observed else 1.0


def consistency(
    answers: pd.DataFrame,
    workers_skills: pd.Series | None = None,
    aggregator: Any = _VOTE,
    by_task: bool = False,
) -> float | pd.Series:
    """The probability of the aggregator's labels, if a worker's skill is its accuracy.

    It is the mean over the tasks, unless `by_task`. The skills are the aggregator's by default.
    """
    frame = _checked(answers)
    labels = aggregator.fit_predict(frame)
    skills = _skills_of(aggregator) if workers_skills is None else workers_skills
    chances = _chances(frame, skills).groupby(frame["task"], observed=True).prod()
    chosen = chances.columns.get_indexer(labels.reindex(chances.index))
    result = (chances.to_numpy()[np.arange(len(chosen)), chosen] / chances.sum(axis=1)).fillna(0)
    return result if by_task else result.mean()


def uncertainty(
    answers: pd.DataFrame,
    workers_skills: pd.Series | None = None,
    aggregator: Any = None,
    compute_by: str = "task",
    aggregate: bool = True,
) -> float | pd.Series:
    """The entropy of the answers of each "task" or "worker", or if `aggregate` its mean.

    An answer counts for its label by the worker's skill, and the rest goes evenly to the others.
    The skills are `workers_skills`, or else the aggregator's, or else 1.
    """
    frame, skills = _checked(answers), workers_skills
    if skills is None and aggregator is not None:
        skills = _skills_of(aggregator.fit(frame))
    workers = pd.Index(frame["worker"].unique())
    skills = pd.Series(1.0, workers) if skills is None else skills
    if len(lacking := workers.difference(skills.dropna().index)):
        raise _Refusal(f"workers_skills has no skill for {listing(lacking)}")
    totals = _chances(frame, skills).groupby(frame[compute_by], observed=True).sum()
    entropy = entr(totals.div(totals.sum(axis=1), axis=0)).sum(axis=1)
    return entropy.mean() if aggregate else entropy


def accuracy_on_aggregates(
    answers: pd.DataFrame,
    aggregator: Any = _VOTE,
    aggregates: pd.Series | None = None,
    by: str | None = None,
) -> float | pd.Series:
    """The share of answers that match their task's label: in all, or `by` a column such as worker.

    The labels are `aggregates`, by task, or else the aggregator's.
    """
    if aggregates is None and aggregator is None:
        raise _Refusal("give an aggregator or aggregates")
    labels = aggregator.fit_predict(answers) if aggregates is None else aggregates
    return matches(answers.dropna(subset=COLUMNS), labels, by)


def _checked(frame: Any) -> pd.DataFrame:
    if lacking := [name for name in COLUMNS if name not in getattr(frame, "columns", ())]:
        raise _Refusal(f"answers must be a frame with the column {listing(lacking)}")
    return frame.dropna(subset=COLUMNS).reset_index(drop=True)


def _skills_of(aggregator: Any) -> pd.Series:
    if not hasattr(aggregator, "skills_"):
        raise _Refusal(f"{type(aggregator).__name__} finds no skills: give workers_skills")
    return aggregator.skills_


def _chances(frame: pd.DataFrame, skills: pd.Series) -> pd.DataFrame:
    """The probability of each answer under each class, which is NaN without a skill."""
    answer, classes = number(frame["label"], sort=False)
    right = skills.reindex(frame["worker"]).to_numpy(float)[:, None]
    wrong = (1 - right) / max(len(classes) - 1, 1)
    chances = np.where(answer[:, None] == np.arange(len(classes)), right, wrong)
    return pd.DataFrame(chances, columns=classes)
