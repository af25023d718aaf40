"""A user's own function or crowd as a method."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from jaxds.data import Annotations
from jaxds.errors import InputError
from jaxds.estimators.crowd import has_updates
from jaxds.estimators.crowd_methods import run_crowd
from jaxds.fitting.methods import METHODS, Method, OwnMethod, find_method
from jaxds.io.read import match_names
from jaxds.model.axes import along_axes, find_axes
from jaxds.model.crowd import Crowd
from jaxds.notes.crowds import cannot_leave_out, not_a_crowd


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
        function,
        "a user's own function",
        options=frozenset(named).union(keywords if takes_any else ()),
        differentiable="weights" in named,
    )
