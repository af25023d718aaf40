"""Check a user's method and options, and call the method with those that it takes."""

import inspect
import math
from collections.abc import Mapping
from functools import partial
from numbers import Real
from pkgutil import resolve_name
from typing import Any

import numpy as np

from jaxds._numerics.backend import holds_tracer, is_traced, xp
from jaxds.data import Annotations
from jaxds.errors import InputError, require_choice, require_count
from jaxds.estimators.calibration import Estimate
from jaxds.estimators.crowd import has_updates, not_a_crowd, with_shares
from jaxds.estimators.source import Source
from jaxds.fitting.layout import UNKNOWN_AXES, along_axes, find_axes
from jaxds.fitting.methods import BACKENDS, GOLD_SAMPLES, METHODS, Method, find_method
from jaxds.io.read import match_names
from jaxds.model.crowd import Crowd
from jaxds.model.params import Params
from jaxds.model.votes import counted_params
from jaxds.parts.matrices import as_crowd
from jaxds.solve import SOLVERS
from jaxds.solve.loop import Solution

# These apply to a whole run, so a method that has no use for them causes no warning.
FOR_ANY_METHOD = frozenset({"seed", "ordered", "backend"})


def as_method(method: Any, keywords: Any = ()) -> Method:
    """The `Method` of a name, a crowd or a function. Only a function takes unknown `keywords`."""
    if hasattr(method, "confusion") or hasattr(method, "log_prob"):
        raise InputError(not_a_crowd(type(method).__name__))
    if isinstance(method, Crowd):  # it can do what the built-in crowd of its kind can
        method = METHODS["glad" if hasattr(method.answers, "log_prob") else "mace"]._replace(
            location="estimators.recipes:run_crowd",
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
    if unknown := set(keywords) - (method.options - {"gold_weights"}):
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
    if isinstance(place, str) and method.differentiable:  # these take a `Source`
        source = Source(data, *weights) if isinstance(data, Annotations) else data
        return function(source, **options)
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


def given_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that are not None, once their values are checked."""
    given = {name: value for name, value in options.items() if value is not None}
    _check_values(given)
    return given


def refuse_traced(*arguments: Any) -> None:
    """Point to the core if `jit`, `grad` or `vmap` was put around a fit."""
    if holds_tracer(arguments):
        raise InputError(
            "jaxds.fit reads names and returns NumPy arrays, so it cannot run under jit, grad or "
            "vmap. The core can: moments = jaxds.cooccurrence(data, weights), then params = "
            "jaxds.fit_kl(moments, jaxds.spa(moments)).params, then jaxds.posterior(params, data)"
        )


def usable_options(method: Method, options: Mapping[str, Any], draw: Any = None) -> dict[str, Any]:
    """The options that a method has a use for. `draw` says how any known answers were chosen."""
    if draw is not None:
        options = {**options, "gold": draw.training(options["gold"]), "gold_weights": draw.weights}
    return {x: value for x, value in options.items() if x in method.options and value is not None}


def _check_values(options: dict[str, Any]) -> None:
    for name in ("smoothing", "tol"):
        value = options.get(name, 0)
        if not isinstance(value, Real) or not math.isfinite(value) or value < 0:
            raise InputError(f"{name} must be a finite number of 0 or more, not {value!r}")
    require_count("restarts", options.get("restarts", 1))
    require_count("max_steps", options.get("max_steps", 1))
    require_count("seed", options.get("seed", 0), least=0)
    if not (isinstance(aim := options.get("accept", 0.5), Real) and 0 < float(aim) < 1):
        raise InputError(f"accept is a share between 0 and 1, such as 0.95, not {aim!r}")
    require_choice("gold_sample", options.get("gold_sample", GOLD_SAMPLES[0]), GOLD_SAMPLES)
    if not hasattr(solver := options.get("solver", SOLVERS[0]), "update"):
        require_choice("solver", solver, SOLVERS)
    require_choice("backend", options.get("backend", BACKENDS[0]), BACKENDS)


def read_prior(prior: Any, data: Annotations) -> np.ndarray:
    """One positive share a class, scaled to sum to 1."""
    classes = ", ".join(map(str, data.classes))
    problem = InputError(f"the prior needs one positive number for each class ({classes}): {prior}")
    if isinstance(prior, Mapping):
        positions = match_names(list(prior), data.classes, labels=True)
        if sorted(positions) != list(range(len(data.classes))):
            raise problem
        prior = np.array(list(prior.values()))[np.argsort(positions)]
    try:
        shares = np.asarray(prior, float)
    except (TypeError, ValueError):
        raise problem from None
    if shares.shape != (len(data.classes),) or not (np.isfinite(shares) & (shares > 0)).all():
        raise problem
    return shares / shares.sum()
