"""Check a user's options, and turn them into those that a method takes."""

import math
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from jaxds._numerics.backend import holds_tracer
from jaxds.data import Annotations
from jaxds.errors import InputError
from jaxds.fitting.methods import BACKENDS, GOLD_SAMPLES, Method
from jaxds.io.read import match_names
from jaxds.phrases import unknown_choice
from jaxds.solve import SOLVERS

# These apply to a whole run, so a method that has no use for them causes no warning.
FOR_ANY_METHOD = frozenset({"seed", "ordered", "backend"})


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
    for name, least in (("max_steps", 1), ("seed", 0)):
        value = options.get(name, least)
        if not isinstance(value, Integral) or not least <= int(value) < 2**31:
            raise InputError(f"{name} must be a whole number from {least} to 2**31, not {value!r}")
    if not (isinstance(aim := options.get("accept", 0.5), Real) and 0 < float(aim) < 1):
        raise InputError(f"accept is a share between 0 and 1, such as 0.95, not {aim!r}")
    if options.get("gold_sample", GOLD_SAMPLES[0]) not in GOLD_SAMPLES:
        raise InputError(unknown_choice("gold_sample", options["gold_sample"], GOLD_SAMPLES))
    solver = options.get("solver", SOLVERS[0])
    if solver not in SOLVERS and not hasattr(solver, "update"):
        raise InputError(unknown_choice("solver", solver, SOLVERS))
    if options.get("backend", BACKENDS[0]) not in BACKENDS:
        raise InputError(unknown_choice("backend", options["backend"], BACKENDS))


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
