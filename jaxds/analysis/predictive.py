"""Check a fitted model: does each pair of workers agree as often as it should?

A fit bends toward its own labels, so they stray less from it than fresh ones would. The check is
therefore a parametric bootstrap, in which each simulation gets a fit of its own.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy import sparse
from scipy.special import softmax

from jaxds._numerics.backend import on_numpy
from jaxds.data import Annotations, first_answers
from jaxds.errors import InputError
from jaxds.fitting.result import Fit
from jaxds.fitting.running import run_method
from jaxds.model.crowd import Crowd, answer_chances, class_logs


class AgreementCheck(NamedTuple):
    """What `check_agreement` found."""

    p_value: float  # the share of draws that stray as far from their fit as the labels do
    pairs: pl.DataFrame  # worker, partner, tasks, agreement, expected and z, the worst first


@on_numpy()
def check_agreement(result: Fit, *, draws: int = 100, seed: int = 0) -> AgreementCheck:
    """Compare the agreement of all pairs of workers with what the model expects of them.

    Labels are simulated from the result, on the same tasks and workers, and fitted again. A pair's
    z is its excess agreement on the scale of those `draws`, and the test is of the sum of z².
    """
    data, rng = result.data.in_numpy(), np.random.default_rng(seed)
    rows, classes = first_answers(data), len(data.classes)
    shared = sparse.triu(_sum_of_products(data, rows, np.ones((len(data), 1))), 1).tocoo()
    if draws < 2 or not shared.nnz:
        raise InputError("no task has two workers" if draws > 1 else "draws must be 2 or more")

    def observed(labels: Annotations) -> np.ndarray:
        return _sum_of_products(data, rows, np.eye(classes)[labels.answer])[shared.coords]

    def expected(fitted: Fit) -> np.ndarray:
        crowd, total = fitted.crowd, np.zeros(shared.nnz)
        for truth, prior in enumerate(_priors(crowd, data).T):
            chances = answer_chances(crowd, data, np.full(len(prior), truth))
            terms = np.sqrt(prior)[data.task, None] * chances
            total += _sum_of_products(data, rows, terms)[shared.coords]
        return total

    def excess_in_a_draw() -> np.ndarray:
        truth = _choose(rng, _priors(result.crowd, data))
        drawn = replace(data, answer=_choose(rng, answer_chances(result.crowd, data, truth)))
        options = result.method_options
        options |= {"gold": np.where(options["gold"] >= 0, truth, -1)} if "gold" in options else {}
        fitted = result if result.predicted else run_method(result.estimator, drawn, options)
        return observed(drawn) - expected(fitted)

    seen, due = observed(data), expected(result)
    excess = np.stack([seen - due, *(excess_in_a_draw() for _ in range(draws))])
    z = (excess - excess.mean(axis=0)) / excess.std(axis=0).clip(1e-12)
    misfit, names = np.sum(z**2, axis=1), pl.Series(list(data.workers), strict=False)
    pairs = pl.DataFrame(
        {
            "worker": names.gather(shared.row),
            "partner": names.gather(shared.col),
            "tasks": shared.data.astype(int),
            "agreement": seen / shared.data,
            "expected": due / shared.data,
            "z": z[0],
        }
    )
    return AgreementCheck(float(np.mean(misfit >= misfit[0])), pairs[np.argsort(-np.abs(z[0]))])


def _priors(crowd: Crowd, data: Annotations) -> np.ndarray:
    evidence = np.zeros(data.shape[::2]) if data.task_evidence is None else data.task_evidence
    return softmax(class_logs(crowd, data) + evidence, axis=1)


def _choose(rng: np.random.Generator, chances: Any) -> np.ndarray:
    return np.sum(chances.cumsum(axis=1)[:, :-1] < rng.random((len(chances), 1)), axis=1)


def _sum_of_products(data: Annotations, rows: np.ndarray, terms: Any) -> sparse.csr_array:
    """For each two workers, the dot products of their labels' `terms`, over their shared tasks."""
    width = terms.shape[1]
    cell = data.task[rows, None].astype(np.int64) * width + np.arange(width)
    places, shape = (cell.ravel(), data.worker[rows].repeat(width)), data.shape[:2]
    given = sparse.csr_array((terms[rows].ravel(), places), (shape[0] * width, shape[1]))
    return (given.T @ given).tocsr()
