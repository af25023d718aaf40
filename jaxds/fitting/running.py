"""Run a method on a backend. Fits in memory, streamed fits and fits of counts all come here."""

from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from jaxds._numerics.backend import (
    Array,
    on_jax,
    on_numpy,
    on_numpy_alone,
)
from jaxds._numerics.trees import is_array, map_leaves
from jaxds.data import Annotations
from jaxds.errors import NotApplicableError, require_memory
from jaxds.estimators.estimate import Estimate
from jaxds.estimators.gold import fix_known
from jaxds.fitting.methods import EVIDENCE, METHODS, Method, find_method
from jaxds.fitting.options import FOR_ANY_METHOD, options_for, refuse_traced
from jaxds.fitting.result import Result
from jaxds.model.coins import needs_no_matrices
from jaxds.model.rules import Rule
from jaxds.notes import fitting as notes
from jaxds.notes import refusals
from jaxds.solve import SOLVERS

# Copies that a fit holds at its peak: of the confusion matrices, of those that the solver and a
# history add, of the labels by class, and of the probabilities.
_MATRIX_COPIES, _SOLVER_COPIES, _HISTORY_COPIES, _LABEL_COPIES, _TASK_COPIES = 10, 30, 10, 2, 4
_COIN_COPIES = 4  # of matrices that are formed only to be returned and written


def run_method(method: str, data: Annotations, given: dict[str, Any], source: Any = None) -> Result:
    """Fit once, and say which options had no effect and whether the fit converged.

    Args:
        method: For `find_method`.
        data: The labels that are held in memory, which the result is of.
        given: From `given_options`.
        source: What the method fits, if not `data`: the same in another order, or a `Source`.
    """
    chosen, source = find_method(method), data if source is None else source
    if chosen.most_classes and len(data.classes) > chosen.most_classes:
        raise NotApplicableError(
            f"{method} is too slow for more than {chosen.most_classes} classes, and the data has "
            f"{len(data.classes):,}. The method em (--method em) can fit this."
        )
    used = options_for(chosen, given, data)
    check_size(chosen, data, used)
    with choose_backend(method, used, given.get("backend", "auto")):
        found = chosen.load()(source, **used)
        refuse_traced(found.params)
    params, probabilities, per_worker, shared, held_out, crowd = map_leaves(
        lambda x: np.require(x, requirements=["E", "W"]) if is_array(x) else x,
        (found.params, found.probabilities, *found.rule[1:], found.held_out, found.crowd),
    )
    found = found._replace(params=params, probabilities=probabilities)
    found = found._replace(rule=Rule(found.rule.name, per_worker, shared))

    if "gold_sample" in given:  # even gold that the method is not shown fixes its own tasks
        used |= {
            name: given[name] for name in ("gold", "gold_sample", "gold_draw") if name in given
        }
    used |= {name: True for name in EVIDENCE if name in given and chosen.takes_evidence}
    used = {name: value for name, value in used.items() if name not in found.unused}
    told, warnings = _describe_run(method, found, given, used)
    with on_numpy():
        labels = source if isinstance(source, Annotations) else data
        probabilities = np.asarray(label_tasks(found, labels, None, used.get("gold")))
    options = {name: value for name, value in used.items() if name != "start"}
    options |= {"ordered": True} if given.get("ordered") else {}  # the agreement uses it
    fitted = probabilities, params, found.rule, bool(found.converged), int(found.steps)
    return Result(data, method, options, *fitted, told, warnings, held_out, crowd=crowd)


def _describe_run(
    method: str, found: Estimate, given: dict[str, Any], used: dict[str, Any]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The method's own notes and warnings, and those about its options and its ending."""
    told, warnings = list(found.notes), list(found.warnings)
    asked = {name for name, value in given.items() if value is not False}
    for option in sorted(asked - used.keys() - FOR_ANY_METHOD):
        warnings.append(notes.unused_option(option, method, here=option in found.unused))
    if "ordered" in asked - used.keys():
        told.append(notes.order_only_in_agreement(method))
    if not found.converged and used.get("paper"):
        told.append(notes.paper_stops_early(int(found.steps)))
    elif not found.converged:
        warnings.append(notes.not_converged(int(found.steps)))
    return tuple(told), tuple(warnings)


def choose_backend(
    method: str, options: dict[str, Any], backend: str
) -> AbstractContextManager[None]:
    """By default NumPy runs what it can."""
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
    if backend == "jax" or obstacle:
        return on_jax()
    return on_numpy()


def check_size(method: Method, data: Annotations, options: dict[str, Any]) -> None:
    """Refuse a job that would not fit in memory."""
    tasks, workers, classes = data.shape
    matrices = _MATRIX_COPIES + _SOLVER_COPIES * method.accelerated
    matrices += _HISTORY_COPIES * ("history" in options)
    if method is METHODS["auto"] and needs_no_matrices(
        data, options.get("ordered", False), options.get("history")
    ):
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
