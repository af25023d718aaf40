"""Run a method on a backend and check its result, for labels in memory and streamed ones alike."""

from contextlib import AbstractContextManager
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from jaxds._numerics.backend import Array, load_jax, on_jax, on_numpy, on_numpy_alone
from jaxds._numerics.trees import is_float, map_leaves
from jaxds.checks.flags import Flags, describe_flags
from jaxds.checks.habits import MIN_LABELS, given_answers
from jaxds.checks.overlap import identifiability_warnings
from jaxds.checks.scores import leaders
from jaxds.data import REPEATS, Annotations
from jaxds.errors import NotApplicableError, count, listing, require_memory
from jaxds.estimators.calibration import Estimate, probabilities
from jaxds.estimators.known import fix_known
from jaxds.estimators.recipes import with_known
from jaxds.estimators.source import Source
from jaxds.fitting.methods import EVIDENCE, METHODS, Method
from jaxds.fitting.options import (
    FOR_ANY_METHOD,
    call_method,
    read_prior,
    refuse_traced,
    usable_options,
)
from jaxds.fitting.record import has_few_labels
from jaxds.fitting.result import Draw, Fit
from jaxds.model.crowd import class_map, is_chain
from jaxds.model.distributions import check_distributions
from jaxds.parts.one_coin import needs_no_matrices
from jaxds.solve import SOLVERS
from jaxds.solve.loop import MAX_STEPS

# Copies that a fit holds at its peak: of the confusion matrices, of those that the solver and a
# history add, of the labels by class, and of the probabilities.
_MATRIX_COPIES, _SOLVER_COPIES, _HISTORY_COPIES, _LABEL_COPIES, _TASK_COPIES = 10, 30, 10, 2, 4
_COIN_COPIES = 4  # of matrices that are formed only to be returned and written
_OFTEN = 0.05  # of all answers
_REPEAT_RULES = {
    "share": "a worker's answers to a task share one vote (--repeats changes this)",
    "all": "each counts as a rating of its own, but a worker is never paired with itself",
    "first": "only a worker's first answer to a task counts",
    "last": "only a worker's last answer to a task counts",
}


def run_method(
    method: Method,
    data: Annotations,
    given: dict[str, Any],
    source: Any = None,
    draw: Draw | None = None,
) -> Fit:
    """Fit once, and say which options had no effect and whether the fit converged.

    Args:
        method: From `as_method`.
        data: The labels that are held in memory, which the result is of.
        given: From `given_options`.
        source: What the method fits, if not `data`: the same in another order, or a `Source`.
        draw: How the known answers among the options were chosen.
    """
    source, given = data if source is None else source, dict(given)
    if method.most_classes and len(data.classes) > method.most_classes:
        raise NotApplicableError(
            f"{method.name} is too slow for more than {method.most_classes} classes, and the data "
            f"has {len(data.classes):,}. The method em (--method em) can fit this."
        )
    if hasattr(given.get("start"), "params_for"):
        given["start"] = given["start"].params_for(data)
    if "prior" in given:
        given["prior"] = read_prior(given["prior"], data)
    used = usable_options(method, given, draw)
    check_size(method, data, used)
    if method.crowd is not None:
        check_distributions(method.crowd, data.in_numpy())
    with choose_backend(method, used, given.get("backend", "auto")):
        estimate = call_method(method, source, **used)
        refuse_traced(estimate.crowd)
    estimate = map_leaves(
        lambda x: np.require(x, requirements=["E", "W"]) if hasattr(x, "dtype") else x, estimate
    )
    used = {name: given[name] for name in used.keys() & given.keys() - set(estimate.unused)}
    if draw is not None:  # even gold that the method is not shown fixes its own tasks
        used |= {name: given[name] for name in ("gold", "gold_sample")}
    if method.takes_evidence:
        used |= {name: True for name in EVIDENCE if name in given and name not in estimate.unused}
    labels = source if isinstance(source, Annotations) else data
    options = {name: used[name] for name in sorted(used) if name != "start"}
    options |= {"ordered": True} if given.get("ordered") else {}  # the agreement uses it
    return Fit(
        *(data, method, options, estimate.crowd, estimate.calibration),
        np.asarray(label_tasks(estimate, labels, None, used.get("gold"))),
        *(bool(estimate.converged), int(estimate.steps)),
        *_describe_run(method.name, estimate, given, used),
        exact=estimate.probabilities is None,
        criterion=estimate.criterion,
        held_out=estimate.held_out,
        corrected=estimate.corrected,
        draw=draw,
    )


def _describe_run(
    method: str, estimate: Estimate, given: dict[str, Any], used: dict[str, Any]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The method's own notes and warnings, and those about its options and its ending."""
    remarks, warnings = list(estimate.notes), list(estimate.warnings)
    asked = {name for name, value in given.items() if value is not False}
    for option in sorted(asked - used.keys() - FOR_ANY_METHOD):
        warnings.append(
            f"{option} has no effect on the method "
            f"{method}{' with labels of this kind' * (option in estimate.unused)}"
        )
    if "ordered" in asked - used.keys():
        remarks.append(
            f"the agreement uses the order of the classes; {method} does not, as auto does"
        )
    if not estimate.converged and used.get("paper"):
        remarks.append(
            f"the paper's schedule stops after {int(estimate.steps):,} steps, before convergence"
        )
    elif not estimate.converged:
        is_stuck = estimate.criterion and estimate.steps < used.get("max_steps", MAX_STEPS)
        advice = "raise the limit (--max-steps) or the smoothing (--smoothing)"
        advice = "check that the model and its gradient are finite there" if is_stuck else advice
        warnings.append(f"the fit had not converged after {int(estimate.steps):,} steps: {advice}")
    return tuple(remarks), tuple(warnings)


def choose_backend(
    method: Method, options: dict[str, Any], backend: str
) -> AbstractContextManager[None]:
    """By default NumPy runs what it can."""
    obstacle = None
    if not method.numpy:
        obstacle = f"the method {method.name}"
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
    cause = f"{workers:,} workers, {classes:,} classes and {len(data):,} labels"
    require_memory(
        8 * rows * classes, cause, "Merge rare classes, or declare those that matter (--classes)."
    )


def label_tasks(estimate: Estimate, data: Annotations, weights: Any, gold: Any) -> Array:
    """Each task's probabilities, with the known answers fixed."""
    if estimate.probabilities is not None:
        return fix_known(estimate.probabilities, gold)
    if gold is not None and is_chain(estimate.crowd):  # a known task tells of its neighbours too
        data = with_known(Source(data), estimate.crowd, "likelihood", gold, None)[0].data
    return fix_known(probabilities(estimate.crowd, estimate.calibration, data, weights), gold)


def with_findings(
    result: Fit, labels: Annotations, tested: Flags, counting: list[str], is_sample: bool = False
) -> Fit:
    """The result with all notes and warnings: of the data, of the fit and of the workers.

    Args:
        result: From `checked_fit`.
        labels: Its labels, in any order.
        tested: The tests of the workers, on all labels of the job.
        counting: From `describe_counting`, also of all labels.
        is_sample: Whether the job has more tasks than the result.
    """
    data, history = result.data, result.options.get("history")
    if result.uses_curvature:
        overlap = _unidentified(result)
    else:
        overlap = identifiability_warnings(labels, bool(history and history.covers_most))
    where = f"in a sample of {count(len(data.tasks), 'task')}, " * is_sample
    overlap = [where + warning for warning in overlap]
    few = has_few_labels(data, tested, history.counts) if history else tested.too_few_labels
    few_labels, flagged = describe_flags(data.workers, tested._replace(too_few_labels=few))
    known = [f"{result.is_gold.sum():,} tasks have a known answer"] * (result.draw is not None)
    return replace(
        result,
        tested=tested,
        notes=(*data.notes, *counting, *result.notes, *few_labels, *known),
        warnings=(*data.warnings, *overlap, *result.warnings, *flagged, *_erased(labels, result)),
    )


def _unidentified(result: Fit) -> list[str]:
    """A warning that names the parameters whose standard errors are infinite."""
    errors = load_jax().tree.leaves_with_path(result.curvature.errors())
    names = []
    for path, error in errors:
        if is_float(error) and (flat := np.isinf(np.asarray(error))).any():
            some = "" if flat.all() else f" ({flat.sum():,} of its {flat.size:,} entries)"
            names.append(load_jax().tree_util.keystr(path, simple=True, separator=".") + some)
    return bool(names) * [
        f"not identifiable: other values of {', '.join(names)} explain the labels equally well. "
        "Their estimates rest on the start and the priors. Fix a parameter, or add workers, "
        "covariates or known answers"
    ]


def count_ties(data: Annotations, probabilities: np.ndarray) -> int:
    """The number of tasks on which several classes are the most probable."""
    several = np.einsum("nk->n", leaders(probabilities), dtype=np.int32) > 1
    return int(np.count_nonzero(data.answered() & several))


def describe_counting(rule: str, repeated: int, tied: int) -> list[str]:
    """Notes on so many repeated answers, which count by this rule, and tied tasks."""
    notes = []
    if repeated and rule in REPEATS:
        answers = f"{count(repeated, 'answer')} {'is' if repeated == 1 else 'are'}"
        notes.append(f"{answers} repeated (same task and worker): {_REPEAT_RULES[rule]}")
    if tied:
        tasks = f"{count(tied, 'task')} {'is' if tied == 1 else 'are'}"
        notes.append(f"{tasks} tied: the label is the first of the tied classes")
    return notes


def _erased(data: Annotations, result: Fit) -> list[str]:
    """A warning of classes that workers often give, and that no task gets."""
    if result.is_latent or class_map(result.crowd, result.data) is not None:
        return []  # the model itself says which classes there are
    tasks = np.bincount(result.positions + 1, minlength=len(data.classes) + 1)[1:]
    given = given_answers(data).sum(axis=0) * (not data.scale)  # a mean is seldom a scale's end
    erased = (tasks == 0) & (given >= max(_OFTEN * given.sum(), MIN_LABELS))
    if not erased.any():
        return []
    return [
        f"no task gets {listing(compress(data.classes, erased))} as its label, though workers give "
        f"{given[erased].sum() / given.sum():.0%} of their answers so. Known answers would show "
        "whether the fit has erased a real class (--gold)"
    ]
