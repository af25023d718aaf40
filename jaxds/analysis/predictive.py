"""Check a fitted model: does each pair of workers agree as often as in labels drawn from it?"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from jaxds._numerics.backend import on_numpy
from jaxds.data import Annotations, first_answers
from jaxds.errors import InputError
from jaxds.fitting.result import Result, labelling_crowd
from jaxds.model.crowd import answer_chances, as_crowd, factors
from jaxds.notes.fitting import no_task_has_two_workers


class AgreementCheck(NamedTuple):
    """What `check_agreement` found."""

    p_value: float  # the share of draws that stray as far from the model as the labels do
    pairs: pl.DataFrame  # worker, partner, tasks, agreement, expected, low, high, z; worst first


def check_agreement(result: Result, *, draws: int = 200, seed: int = 0) -> AgreementCheck:
    """Compare the agreement of all pairs of workers with that in labels simulated from the result.

    The simulations have the same tasks and workers. `low` and `high` hold 95% of them, and the test
    is of the sum of z² over the pairs. The model was fitted to these labels, so the test is
    cautious: a small `p_value` shows a fault, and a large one does not show that there is none.
    """
    data, rng = result.data.in_numpy(), np.random.default_rng(seed)
    crowd, rows = labelling_crowd(result) or as_crowd(result.params), first_answers(data)
    shared = sparse.triu(_agreements(replace(data, answer=0 * data.answer), rows), 1).tocoo()
    if draws < 2 or not shared.nnz:
        raise InputError(no_task_has_two_workers() if draws > 1 else "draws must be 2 or more")

    def agreement(answer: np.ndarray) -> np.ndarray:
        return _agreements(replace(data, answer=answer), rows)[shared.coords] / shared.data

    def choose(chances: np.ndarray) -> np.ndarray:
        below = chances.cumsum(axis=1)
        return np.sum(below[:, :-1] < rng.random((len(below), 1)) * below[:, -1:], axis=1)

    with on_numpy():
        priors = np.exp(factors(crowd, data).truth + np.zeros(data.shape[::2]))
        priors *= 1 if data.task_evidence is None else np.exp(data.task_evidence)
        truths = (choose(priors) for _ in range(draws))
        drawn = np.stack(
            [agreement(choose(np.asarray(answer_chances(crowd, data, x)))) for x in truths]
        )

    both = np.vstack([agreement(data.answer), drawn])
    z = (both - both.mean(axis=0)) / both.std(axis=0).clip(1e-12)
    misfit, names = np.sum(z**2, axis=1), pl.Series(list(data.workers), strict=False)
    low, high = np.quantile(drawn, [0.025, 0.975], axis=0)
    pairs = pl.DataFrame(
        {
            "worker": names.gather(shared.row),
            "partner": names.gather(shared.col),
            "tasks": shared.data,
            "agreement": both[0],
            "expected": drawn.mean(axis=0),
            "low": low,
            "high": high,
            "z": z[0],
        }
    )
    return AgreementCheck(float(np.mean(misfit >= misfit[0])), pairs[np.argsort(-np.abs(z[0]))])


def _agreements(data: Annotations, rows: np.ndarray) -> sparse.csr_array:
    """The number of tasks on which each two workers gave the same answer."""
    tasks, workers, classes = data.shape
    places = data.task[rows].astype(np.int64) * classes + data.answer[rows], data.worker[rows]
    given = sparse.csr_array((np.ones(len(rows), int), places), (tasks * classes, workers))
    return (given.T @ given).tocsr()
