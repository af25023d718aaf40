"""What a method may return, checked and brought into the one form that the rest reads."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import numpy as np

from jaxds._numerics.backend import is_traced, xp
from jaxds.data import Annotations
from jaxds.errors import InputError
from jaxds.estimators.crowd_methods import from_crowd
from jaxds.estimators.estimate import Estimate
from jaxds.estimators.source import InMemory
from jaxds.model.crowd import Crowd
from jaxds.model.params import Params
from jaxds.model.votes import counted_params
from jaxds.notes import refusals
from jaxds.solve.solution import Solution


def returning_estimate(function: Callable[..., Any]) -> Callable[..., Estimate]:
    """The same method, where it may also return what a user's function may."""

    @wraps(function, assigned=(), updated=())
    def run(data: Annotations, *weights: Any, **options: Any) -> Estimate:
        found = function(data, *weights, **options)
        return (
            found if isinstance(found, Estimate) else _as_estimate(found, InMemory(data, *weights))
        )

    return run


def _as_estimate(found: Any, labels: InMemory) -> Estimate:
    """A function may return `Params`, a `Crowd`, a `Solution` of either, or probabilities."""
    tasks, workers, classes = (data := labels.data).shape
    if isinstance(found, Crowd):
        return from_crowd(found, labels)
    if isinstance(found, Solution):
        return _as_estimate(found.params, labels)._replace(
            converged=found.converged, steps=found.steps
        )
    if isinstance(found, Params):
        _check(found.confusion, (workers, classes, classes), 1, "confusion matrices", data)
        _check(found.prior, (classes,), 0, "a prior", data)
        return Estimate(found)
    _check(found, (tasks, classes), 1, "probabilities", data)
    found = xp.asarray(found, float)
    return Estimate(counted_params(data, found, labels.weights, labels.task_weights), found)


def _check(found: Any, shape: tuple[int, ...], axis: int, what: str, data: Annotations) -> None:
    refuse = partial(refusals.unusable_result, data.shape)
    if not hasattr(found, "shape"):
        raise InputError(refuse(type(found).__name__))
    if found.shape != shape:
        raise InputError(refuse(f"{what} of shape {found.shape}"))
    if not is_traced(found):
        values = np.asarray(found)
        if not ((values >= 0).all() and np.allclose(values.sum(axis), 1, atol=1e-3)):
            raise InputError(
                refuse(f"{what} with entries that are negative, NaN or do not sum to 1")
            )
