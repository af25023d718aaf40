"""Run a method on a backend. Fits in memory, streamed fits and fits of counts all come here."""

from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import numpy as np

from jaxds._numerics.backend import (
    Array,
    has_accelerator,
    on_jax,
    on_numpy,
    on_numpy_alone,
    tree_map,
)
from jaxds.data import Annotations
from jaxds.errors import NotApplicableError, require_memory
from jaxds.estimators.estimate import Estimate
from jaxds.estimators.gold import fix_known
from jaxds.estimators.kernels.tiles import is_large
from jaxds.fitting.methods import METHODS, Method, find_method
from jaxds.fitting.options import FOR_ANY_METHOD, options_for, own_options, refuse_traced
from jaxds.model.coins import is_too_wide
from jaxds.model.rules import Rule
from jaxds.notes import fitting as notes
from jaxds.notes import refusals
from jaxds.notes.baselines import too_many_classes
from jaxds.solve import SOLVERS

# Copies that a fit holds at its peak: of the confusion matrices, of those in the solver's history,
# of the labels by class, and of the probabilities.
_MATRIX_COPIES, _HISTORY_COPIES, _LABEL_COPIES, _TASK_COPIES = 10, 30, 2, 4
_COIN_COPIES = 4  # of matrices that are formed only to be returned and written


def run_method(
    source: Any,
    names: Annotations,
    method: str,
    given: dict[str, Any],
    own: dict[str, Any] | None = None,
) -> tuple[Estimate, dict[str, Any]]:
    """The estimate in NumPy arrays, with warnings about the run, and the options that were used.

    Args:
        source: What the method fits: `Annotations`, or a `Source` if it streams.
        names: The workers and the classes, and whatever labels are held in memory.
        given: From `given_options`.
        own: The options of a user's function, which it gets as they are.
    """
    chosen = find_method(method)
    if chosen.most_classes and len(names.classes) > chosen.most_classes:
        raise NotApplicableError(too_many_classes(method, len(names.classes), chosen.most_classes))
    check_size(chosen, names)
    used = options_for(chosen, given, names) | own_options(chosen, own or {})
    with choose_backend(method, used, given.get("backend", "auto"), names):
        found = chosen.load()(source, **used)
        refuse_traced(found.params)
        name, *arrays = found.rule
        params, probabilities, per_worker, shared = tree_map(
            partial(np.require, requirements="EW"), (found.params, found.probabilities, *arrays)
        )
    converged, steps = bool(found.converged), int(found.steps)
    told, warnings = list(found.notes), list(found.warnings)
    if "gold_sample" in given:  # even gold that the method is not shown fixes its own tasks
        used |= {name: given[name] for name in ("gold", "gold_sample") if name in given}
    unused = sorted(given.keys() - used.keys() - FOR_ANY_METHOD)
    warnings += [notes.unused_option(option, method) for option in unused]
    if not converged and used.get("paper"):
        told.append(notes.paper_stops_early(steps))
    elif not converged:
        warnings.append(notes.not_converged(steps))
    rule = Rule(name, per_worker, shared)
    used.pop("start", None)
    facts = converged, steps, tuple(told), tuple(warnings)
    return Estimate(params, probabilities, *facts, rule, found.held_out), used


def choose_backend(
    method: str, options: dict[str, Any], backend: str, data: Annotations
) -> AbstractContextManager[None]:
    """By default NumPy runs what it can, unless the job is large and there is an accelerator."""
    obstacle = None
    if not find_method(method).numpy:
        obstacle = f"the method {method}"
    elif options.get("paper"):
        obstacle = "the paper's schedule (--paper)"
    elif options.get("solver", SOLVERS[0]) != SOLVERS[0]:
        obstacle = f"every solver but {SOLVERS[0]}"
    if backend == "numpy":
        if obstacle:
            raise NotApplicableError(f"{obstacle} runs on JAX only: leave out --backend numpy")
        return on_numpy_alone()
    if backend == "jax" or obstacle or (is_large(data) and has_accelerator()):
        return on_jax()
    return on_numpy()


def check_size(method: Method, data: Annotations) -> None:
    """Refuse a job that would not fit in memory."""
    tasks, workers, classes = data.shape
    matrices = _MATRIX_COPIES + _HISTORY_COPIES * method.accelerated
    if method is METHODS["auto"] and is_too_wide(data):
        matrices = _COIN_COPIES
    rows = matrices * workers * classes + _LABEL_COPIES * len(data) + _TASK_COPIES * tasks
    cause = refusals.job_size(workers, classes, len(data))
    require_memory(8 * rows * classes, cause, refusals.FEWER_CLASSES)


def label_tasks(estimate: Estimate, data: Annotations, weights: Any, gold: Any) -> Array:
    """A method's own probabilities or else those of its rule, with the known answers fixed."""
    probabilities = estimate.probabilities
    if probabilities is None:
        probabilities = estimate.rule.apply(estimate.params, data, weights)
    return fix_known(probabilities, gold)
