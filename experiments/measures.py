"""Fit and score. The truth enters here, after fitting, and nowhere else."""

import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import softmax

import jaxds
from experiments.crowds import uniform_prior

# A name in `jaxds.METHODS`, or a user's function. `functools.partial` gives that its options.
Method = str | Callable[..., Any]

# The authors' code, where `paper=True` alone departs from it: the method and its further options.
AUTHORS: dict[str, tuple[str, dict[str, Any]]] = {
    "spa, authors' order": ("spa", {"align": False}),
    "spa-kl, authors' steps": ("spa-kl", {"solver": "mirror"}),
}

UNGUARDED = "em, with 0/0"

_LEAST = 1e-12  # as in `Result.score`
_TIE = 1e-9  # probabilities this close are equal but for rounding


def method_label(method: Method) -> str:
    """What a method's row is called. A function's has brackets, with any options in them."""
    if isinstance(method, str):
        return method
    function, options = (
        (method.func, method.keywords) if isinstance(method, partial) else (method, {})
    )
    listed = ", ".join(f"{name}={value}" for name, value in options.items())
    return f"{getattr(function, '__name__', type(function).__name__)}({listed})"


def timed_fit(data: jaxds.Annotations, method: Method, **options: Any) -> tuple[Any, float]:
    """The result and its seconds. The result is None where the method refuses such data."""
    if isinstance(method, str) and method in AUTHORS:
        method, options = AUTHORS[method][0], options | AUTHORS[method][1]
    began = time.perf_counter()
    if method == "sym-nmf-em":
        if (start := timed_fit(data, "sym-nmf", **options)[0]) is None:
            return None, 0.0
        method, options = "em", options | {"start": start.params}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", jaxds.JaxdsWarning)
        try:
            result = jaxds.fit(data, method, **options)
        except jaxds.NotApplicableError:
            result = None
    return result, time.perf_counter() - began


@np.errstate(divide="ignore", invalid="ignore")
def unguarded_em(data: jaxds.Annotations) -> tuple[jaxds.Params, np.ndarray]:
    """MV-D&S in dense arrays, with the flaw that we suspect behind its published figures.

    A task without an answer starts at a vote share of 0/0, which the first M-step spreads to every
    matrix. As with MATLAB's `max`, a row of NaN then gives the first class.
    """
    answers = np.zeros(data.shape)
    answers[data.task, data.worker, data.answer] = 1
    beliefs = answers.sum(axis=1) / answers.sum(axis=(1, 2))[:, None]
    for _ in range(10):
        counts = np.tensordot(answers, beliefs, (0, 0)).clip(_LEAST)
        confusion = counts / counts.sum(axis=1, keepdims=True)
        beliefs = softmax(np.tensordot(answers, np.log(confusion), 2), axis=1)
    return uniform_prior(np.nan_to_num(confusion)), np.eye(data.shape[2])[beliefs.argmax(axis=1)]


def label_error(probabilities: Any, truth: np.ndarray) -> float:
    """The error in % on the tasks whose truth is not -1. Tied classes share the point."""
    return float(100 - 100 * np.mean(points(probabilities, truth)))


def points(probabilities: Any, truth: np.ndarray) -> np.ndarray:
    """For each task whose truth is not -1: 1 if it is right, 0 if not, or its share of a tie."""
    known = np.asarray(probabilities)[truth >= 0]
    tied = known >= known.max(axis=1, keepdims=True) - _TIE
    return tied[np.arange(len(tied)), truth[truth >= 0]] / tied.sum(axis=1)


def first_of_ties(probabilities: Any) -> np.ndarray:
    """All of each task's probability on its first most probable class, as the authors score."""
    found = np.asarray(probabilities)
    return np.eye(found.shape[1])[np.argmax(found >= found.max(axis=1, keepdims=True) - _TIE, 1)]


def renamed(probabilities: Any, truth: np.ndarray) -> np.ndarray:
    """The probabilities under the naming of the classes that gets most labels right."""
    found, known = np.asarray(probabilities), truth >= 0
    hits = np.zeros((found.shape[1],) * 2)
    np.add.at(hits, truth[known], found[known] >= found[known].max(axis=1, keepdims=True) - _TIE)
    return found[:, linear_sum_assignment(hits, maximize=True)[1]]


def renamed_error(probabilities: Any, truth: np.ndarray) -> float:
    """`label_error` under that naming."""
    return label_error(renamed(probabilities, truth), truth)


def log_loss(probabilities: Any, truth: np.ndarray) -> float:
    """Minus the mean log-probability of the true class, on the tasks whose truth is not -1."""
    known = np.flatnonzero(truth >= 0)
    return float(-np.log(np.maximum(np.asarray(probabilities)[known, truth[known]], _LEAST)).mean())


def match_classes(found: Any, actual: Any) -> tuple[np.ndarray, float]:
    """One order of the found columns for all these workers, and the paper's MSE under it.

    That is the squared Frobenius error of each matrix over K, averaged over the workers.
    """
    found, actual = np.asarray(found), np.asarray(actual)
    cost = np.square(actual[..., :, None] - found[..., None, :]).sum(axis=1).mean(axis=0)
    rows, order = linear_sum_assignment(cost)
    return order, float(cost[rows, order].mean())


def entry_error(found: Any, actual: Any) -> float:
    """The root-mean-square error of the matrices' entries, with the classes as the fit has them."""
    return float(np.sqrt(np.mean(np.square(np.asarray(found) - np.asarray(actual)))))


def calibration_error(probabilities: Any, truth: np.ndarray) -> float:
    """The mean gap in % between the top label's confidence and its accuracy, in 10 equal bins."""
    confidence = np.asarray(probabilities)[truth >= 0].max(axis=1)
    right = points(probabilities, truth)
    bins = np.minimum((10 * confidence).astype(int), 9)
    return float(100 * np.abs(np.bincount(bins, confidence - right)).sum() / len(right))


SCORES = {"error, %": label_error, "log loss": log_loss, "calibration error, %": calibration_error}


def scores(probabilities: Any, truth: np.ndarray) -> dict[str, float]:
    """All of `SCORES`."""
    return {name: measure(probabilities, truth) for name, measure in SCORES.items()}
