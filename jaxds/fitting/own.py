"""A name, a user's own function or a crowd as a `Method`, and calling one."""

import inspect
from functools import partial
from pkgutil import resolve_name
from typing import Any

import numpy as np

from jaxds._numerics.backend import is_traced, xp
from jaxds.data import Annotations
from jaxds.errors import InputError
from jaxds.estimators.crowd import has_updates, not_a_crowd, with_shares
from jaxds.estimators.estimate import Estimate
from jaxds.fitting.methods import METHODS, Method, find_method
from jaxds.io.read import match_names
from jaxds.model.axes import UNKNOWN_AXES, along_axes, find_axes
from jaxds.model.crowd import Crowd
from jaxds.model.params import Params
from jaxds.model.votes import counted_params
from jaxds.parts.matrices import as_crowd
from jaxds.solve.solution import Solution


def as_method(method: Any, keywords: Any = ()) -> Method:
    """The `Method` of a name, a crowd or a function. Only a function takes unknown `keywords`."""
    if hasattr(method, "confusion") or hasattr(method, "log_prob"):
        raise InputError(not_a_crowd(type(method).__name__))
    if isinstance(method, Crowd):  # it can do what the built-in crowd of its kind can
        method = METHODS["glad" if hasattr(method.answers, "log_prob") else "mace"]._replace(
            location="estimators.crowd_methods:run_own_crowd",
            numpy=has_updates(method),
            crowd=method,
            name=_name(type(method.answers)),
        )
    elif callable(method):  # its signature declares its options
        named = inspect.signature(method).parameters
        takes_any = any(x.kind is x.VAR_KEYWORD for x in named.values())
        method = Method(
            method,
            "a user's own function",
            options=frozenset(named).union(keywords if takes_any else ()),
            differentiable="weights" in named,
            name=_name(method.func if isinstance(method, partial) else method),
        )
    elif not isinstance(method, Method):
        method = find_method(method)
    if unknown := set(keywords) - method.options:
        raise TypeError(f"fit() got an unexpected keyword argument {min(unknown)!r}")
    return method


def _name(thing: Any) -> str:
    name = getattr(thing, "__name__", type(thing).__name__)
    return f"own {name}" if name in METHODS else name


def for_workers(method: Method, data: Annotations, kept: Annotations) -> Method:
    """The same method for labels that have only some of these workers."""
    if method.crowd is None or len(kept.workers) == len(data.workers):
        return method
    if (axes := find_axes(method.crowd, data.in_numpy(), "worker")) is None:
        raise InputError(f"no worker can be left out of this crowd: {UNKNOWN_AXES}")
    rows = match_names(kept.workers, data.workers, labels=False)
    return method._replace(crowd=along_axes(lambda x: x[rows], method.crowd, axes))


def call_method(method: Method, data: Any, *weights: Any, **options: Any) -> Estimate:
    """Import a method's function, and call it."""
    place = method.location
    function = place if callable(place) else resolve_name(f"jaxds.{place}")
    options = options if method.crowd is None else {"crowd": method.crowd} | options
    return _as_estimate(function(data, *weights, **options), data, *weights)


def _as_estimate(returned: Any, data: Annotations, *weights: Any) -> Estimate:
    """A function may return `Params`, a `Crowd`, a `Solution` of either, or probabilities."""
    if isinstance(returned, Estimate):
        return returned
    if isinstance(returned, Crowd):
        return Estimate(with_shares(returned, data))
    if isinstance(returned, Solution):
        estimate = _as_estimate(returned.params, data, *weights)
        return estimate._replace(converged=returned.converged, steps=returned.steps)
    tasks, workers, classes = data.shape
    if isinstance(returned, Params):
        _check(returned.confusion, (workers, classes, classes), 1, "confusion matrices", data)
        _check(returned.prior, (classes,), 0, "a prior", data)
        return Estimate(as_crowd(returned))
    _check(returned, (tasks, classes), 1, "probabilities", data)
    beliefs = xp.asarray(returned, float)
    return Estimate(as_crowd(counted_params(data, beliefs, *weights)), probabilities=beliefs)


def _check(array: Any, shape: tuple[int, ...], axis: int, what: str, data: Annotations) -> None:
    if not hasattr(array, "shape"):
        what = type(array).__name__
    elif array.shape != shape:
        what += f" of shape {array.shape}"
    elif is_traced(array) or (np.min(array) >= 0 and np.allclose(array.sum(axis), 1, atol=1e-3)):
        return
    else:
        what += " with entries that are negative, NaN or do not sum to 1"
    tasks, workers, classes = data.shape
    raise InputError(
        f"the method returned {what}. It must return Params or a Solution for {workers:,} workers "
        f"and {classes:,} classes, or probabilities of shape ({tasks}, {classes})"
    )
