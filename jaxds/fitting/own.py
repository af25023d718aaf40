"""A user's own function or crowd as a method."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from jaxds._numerics.backend import is_traced, xp
from jaxds.data import Annotations
from jaxds.errors import InputError
from jaxds.estimators.crowd import has_updates
from jaxds.estimators.crowd_methods import from_crowd, run_crowd
from jaxds.estimators.estimate import Estimate
from jaxds.estimators.source import InMemory
from jaxds.fitting.methods import METHODS, Method, OwnMethod, find_method
from jaxds.io.read import match_names
from jaxds.model.axes import along_axes, find_axes
from jaxds.model.crowd import Crowd
from jaxds.model.params import Params
from jaxds.model.votes import counted_params
from jaxds.notes import refusals
from jaxds.notes.crowds import cannot_leave_out, not_a_crowd
from jaxds.solve.solution import Solution


def method_name(method: Any, keywords: dict[str, Any]) -> str:
    """A name for `find_method`. That of a user's own method differs from all of ours.

    `keywords` are those that `jaxds.fit` does not know, which only a function can take.
    """
    if hasattr(method, "confusion") or hasattr(method, "log_prob"):
        raise InputError(not_a_crowd(type(method).__name__))
    if isinstance(method, Crowd):
        method = _named(type(method.answers).__name__, _of_crowd(method))
    elif callable(method):
        inner = method.func if isinstance(method, partial) else method
        text = getattr(inner, "__name__", type(inner).__name__)
        method = _named(text, _of_function(method, keywords))
    if unknown := keywords.keys() - find_method(method).options:
        raise TypeError(f"fit() got an unexpected keyword argument {min(unknown)!r}")
    return method


def for_workers(name: str, data: Annotations, kept: Annotations) -> str:
    """The same method for labels that have only some of these workers."""
    crowd = getattr(find_method(name).location, "keywords", {}).get("crowd")
    if crowd is None or len(kept.workers) == len(data.workers):
        return name
    if (axes := find_axes(crowd, data.in_numpy(), "worker")) is None:
        raise InputError(cannot_leave_out())
    found = match_names(kept.workers, data.workers, labels=False)
    return method_name(along_axes(lambda rows: rows[found], crowd, axes), {})


def _named(text: str, method: Method) -> OwnMethod:
    name = OwnMethod(f"own {text}" if text in METHODS else text)
    name.method = method
    return name


def _of_crowd(crowd: Crowd) -> Method:
    """It can do what the built-in crowd of its kind can."""
    like = METHODS["glad" if hasattr(crowd.answers, "log_prob") else "mace"]
    run = partial(run_crowd, crowd=crowd)
    return like._replace(location=run, summary="a user's own crowd", numpy=has_updates(crowd))


def _of_function(function: Callable[..., Any], keywords: dict[str, Any]) -> Method:
    """Its signature declares its options."""
    named = inspect.signature(function).parameters
    takes_any = any(x.kind is x.VAR_KEYWORD for x in named.values())
    return Method(
        partial(_run_function, function),
        "a user's own function",
        options=frozenset(named).union(keywords if takes_any else ()),
        differentiable="weights" in named,
    )


def _run_function(
    function: Callable[..., Any], data: Annotations, *weights: Any, **options: Any
) -> Estimate:
    found = function(data, *weights, **options)
    return found if isinstance(found, Estimate) else _as_estimate(found, InMemory(data, *weights))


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
