"""From a method's name and a user's options to a model, as `api.run` does for labels in memory."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxds._numerics.backend import tree_map
from jaxds.errors import JaxdsWarning
from jaxds.fitting.api import check_size, check_values, choose_backend, read_prior
from jaxds.fitting.methods import find_method
from jaxds.fitting.saved import Model
from jaxds.io.archive import plain_options
from jaxds.model.rules import Rule
from jaxds.stream.blocks import CannotStream
from jaxds.stream.methods import STREAMED
from jaxds.stream.partitions import Partitions

if TYPE_CHECKING:
    from jaxds.stream.counts import Counts

_FOR_ANY_METHOD = {"paper", "seed", "ordered"}
OPTIONS = _FOR_ANY_METHOD.union(
    *(list(inspect.signature(method).parameters)[1:] for method in STREAMED.values())
)


def check_options(method: str, options: dict[str, Any]) -> dict[str, Any]:
    """The options that were given, if the method can stream with them. None is no option."""
    find_method(method)
    if unknown := options.keys() - OPTIONS:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    given = {name: value for name, value in options.items() if value is not None}
    check_values(given)
    if method not in STREAMED:
        raise CannotStream(f"the method {method} cannot be streamed, unlike {', '.join(STREAMED)}")
    if given.get("paper"):
        raise CannotStream("the paper's settings (--paper) cannot be streamed")
    return given


def accepts(method: str, option: str) -> bool:
    """Whether a streamed method has a use for an option."""
    return option in inspect.signature(STREAMED[method]).parameters


def fit_model(
    source: Partitions | Counts, method: str, given: dict[str, Any]
) -> tuple[Model, int, tuple[str, ...], list[str]]:
    """The model, its number of steps, notes, and reasons to doubt it."""
    names = source.names
    check_size(names)
    used = {name: value for name, value in given.items() if accepts(method, name)}
    ignored = sorted(given.keys() - used.keys() - _FOR_ANY_METHOD)
    if hasattr(used.get("start"), "params_for"):
        used["start"] = used["start"].params_for(names)
    if "prior" in used:
        used["prior"] = read_prior(used["prior"], names)
    with choose_backend(find_method(method), used):
        fitted = STREAMED[method](source, **used)
        params, converged = tree_map(np.array, fitted.params), bool(fitted.converged)
    rule = Rule(fitted.rule.name, *tree_map(np.array, fitted.rule[1:]))
    record = plain_options({name: used[name] for name in used if name not in ("start", "gold")})
    if isinstance(source, Partitions) and source.gold_tasks:
        record["gold_tasks"] = source.gold_tasks
    doubts = [
        *fitted.warnings,
        *(f"{name} has no effect on the method {method}" for name in ignored),
    ]
    if not converged:
        doubts.append(
            f"the fit had not converged after {int(fitted.steps):,} steps: raise the limit "
            "(--max-steps) or the smoothing (--smoothing)"
        )
    facts = method, record, names.repeats, converged
    model = Model(names.workers, names.classes, params, rule, source.given, *facts, exact=True)
    return model, int(fitted.steps), fitted.notes, doubts


def warn(messages: Iterable[str]) -> None:
    """Issue warnings, as from the line that called the caller."""
    for message in messages:
        warnings.warn(message, JaxdsWarning, stacklevel=3)
