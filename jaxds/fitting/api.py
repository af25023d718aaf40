"""`jaxds.fit`: validate, run a method in float64, and say what a user should know."""

import inspect
import math
from collections.abc import Container, Mapping
from contextlib import AbstractContextManager
from numbers import Integral, Real
from typing import Any

import numpy as np

from jaxds._numerics.backend import Array, on_jax, on_numpy, tree_map
from jaxds._numerics.memory import gigabytes, memory_limit, release_memory
from jaxds.checks.flags import worker_warnings
from jaxds.checks.overlap import identifiability_warnings
from jaxds.checks.scores import leaders
from jaxds.data import Annotations
from jaxds.errors import InputError, TooLargeError
from jaxds.estimators.estimate import Estimate
from jaxds.estimators.gold import fix_known
from jaxds.fitting.methods import Method, find_method
from jaxds.fitting.result import Result, issue_warnings
from jaxds.io.read import match_names, read, read_answers
from jaxds.model.rules import Rule
from jaxds.solve import SOLVERS

# Copies of the confusion matrices, of the labels by class and of the probabilities that a fit
# holds at its peak. Most of the first are the solver's history.
_MATRIX_COPIES, _LABEL_COPIES, _TASK_COPIES = 40, 2, 4
_CACHED_LABELS = 2**19  # the order of so few rows makes no difference to the speed
REPEAT_NOTES = {
    "share": "a worker's answers to a task share one vote (--repeats changes this)",
    "all": "each counts as a rating of its own, but a worker is never paired with itself",
    "first": "only a worker's first answer to a task counts",
    "last": "only a worker's last answer to a task counts",
}


def fit(
    data: Any,
    method: str = "auto",
    *,
    classes: Any = None,
    ordered: bool = False,
    repeats: str | None = None,
    gold: Any = None,
    prior: Any = None,
    start: Any = None,
    solver: Any = None,
    weighting: str | None = None,
    smoothing: float | None = None,
    paper: bool = False,
    tol: float | None = None,
    max_steps: int | None = None,
    seed: int = 0,
) -> Result:
    """Estimate every task's class and every worker's confusion matrix.

    Args:
        data: What `jaxds.read` returns or accepts.
        method: A name in `jaxds.METHODS`.
        classes: The classes, in order, as for `jaxds.read`.
        ordered: The classes are grades. `auto` and the agreement figure then use their order.
        repeats: How a worker's repeated answers count: "share", "all", "first" or "last".
        gold: Known answers: a file, a frame or a mapping from task to class. They fix those tasks,
            inform the workers' matrices and settle the order of the classes.
        prior: The classes' known shares, in the order of `data.classes` or as a mapping.
        start: Where an iterative fit starts: `Params`, or an earlier result or saved model.
        solver: For the KL fit: "multiplicative", "mirror", "optax" or an optax optimiser.
        weighting: For the KL fit, what counts once: each "label", "count" or "pair" of workers.
        smoothing: Pseudo-labels for each confusion column, in place of the method's default.
        paper: Use the paper's settings in place of ours.
        tol: Stop when a step would change no probability by more than this.
        max_steps: Stop here at the latest, with `converged` false.
        seed: For methods that draw random numbers.

    Reasons to doubt the result are issued as `JaxdsWarning` and kept in `result.warnings`.

    Raises:
        InputError: The data or an option is wrong, or the method cannot fit data of this size.
    """
    find_method(method)
    data = read(data, classes=classes, repeats=repeats)
    result = run(
        data,
        method,
        gold=None if gold is None else read_answers(gold, data),
        prior=prior,
        ordered=ordered or None,
        start=start,
        solver=solver,
        weighting=weighting,
        smoothing=smoothing,
        paper=paper,
        tol=tol,
        max_steps=max_steps,
        seed=seed,
    )
    return issue_warnings(result)


def run(data: Annotations, method: str, **options: Any) -> Result:
    """`fit` on data already read, leaving the warnings in the result. None is no option."""
    given = {name: value for name, value in options.items() if value is not None}
    check_values(given)
    check_size(data)
    if hasattr(given.get("start"), "params_for"):
        given["start"] = given["start"].params_for(data)
    if "prior" in given:
        given["prior"] = read_prior(given["prior"], data)
    chosen = find_method(method)
    used = usable_options(chosen, given)
    grouped = data.in_numpy()
    if len(data) > _CACHED_LABELS:
        grouped = grouped.by_task()
        release_memory()
    with choose_backend(chosen, used):
        estimate = chosen.load()(grouped, **used)
        probabilities = np.require(
            label_tasks(estimate, grouped, None, used.get("gold")), requirements="W"
        )
        params = tree_map(np.array, estimate.params)
    name, per_worker, shared = estimate.rule or Rule()
    rule = Rule(name, *tree_map(np.array, (per_worker, shared)))
    converged, steps = bool(estimate.converged), int(estimate.steps)

    notes = [*data.notes, *describe_counting(grouped, probabilities), *estimate.notes]
    if "gold" in used:
        notes.append(f"{np.count_nonzero(used['gold'] >= 0):,} tasks have a known answer")
    doubts = [*data.warnings, *identifiability_warnings(grouped), *estimate.warnings]
    doubts += worker_warnings(grouped, params, probabilities)
    # These three apply to a whole run, whether or not each method in it has a use for them.
    ignored = sorted(given.keys() - used.keys() - {"paper", "seed", "ordered"})
    doubts += [f"{name} has no effect on the method {method}" for name in ignored]
    if not converged and used.get("paper"):
        notes.append(f"the paper's schedule stops after {steps:,} steps, before convergence")
    elif not converged:
        doubts.append(
            f"the fit had not converged after {steps:,} steps: raise the limit (--max-steps) "
            "or the smoothing (--smoothing)"
        )
    used.pop("start", None)
    if given.get("ordered") and "ordered" not in used:
        used["ordered"] = True
        notes.append(
            f"the agreement uses the order of the classes; {method} does not, as auto does"
        )
    return Result(
        data,
        method,
        used,
        probabilities,
        params,
        rule,
        converged,
        steps,
        tuple(notes),
        tuple(doubts),
    )


def choose_backend(method: Method, options: dict[str, Any]) -> AbstractContextManager[None]:
    """The baselines, the paper's rules and the other solvers are written for JAX alone."""
    plain = not options.get("paper") and options.get("solver", SOLVERS[0]) == SOLVERS[0]
    return on_numpy() if plain and method.location.startswith("estimators.") else on_jax()


def label_tasks(estimate: Estimate, data: Annotations, weights: Any, gold: Any) -> Array:
    """A method's own probabilities or else those of its rule, with the known answers fixed."""
    probabilities = estimate.probabilities
    if probabilities is None:
        probabilities = (estimate.rule or Rule()).apply(estimate.params, data, weights)
    return fix_known(probabilities, gold)


def accepted_options(method: Method) -> Container[str]:
    """The names of a method's arguments."""
    return inspect.signature(method.load()).parameters


def usable_options(method: Method, options: dict[str, Any]) -> dict[str, Any]:
    """The options that a method has a use for."""
    accepted = accepted_options(method)
    return {name: value for name, value in options.items() if name in accepted}


def describe_counting(data: Annotations, probabilities: np.ndarray) -> list[str]:
    """Notes on repeated answers and on ties."""
    notes = []
    if data.repeats in REPEAT_NOTES and (repeated := data.count_repeats()):
        answers = "1 answer is" if repeated == 1 else f"{repeated:,} answers are"
        notes.append(f"{answers} repeated (same task and worker): {REPEAT_NOTES[data.repeats]}")
    several = np.einsum("nk->n", leaders(probabilities), dtype=np.int32) > 1
    if tied := np.count_nonzero(data.answered() & several):
        tasks = "1 task is" if tied == 1 else f"{tied:,} tasks are"
        notes.append(f"{tasks} tied: the label is the first of the tied classes")
    return notes


def check_values(options: dict[str, Any]) -> None:
    for name in ("smoothing", "tol"):
        value = options.get(name, 0)
        if not isinstance(value, Real) or not math.isfinite(value) or value < 0:
            raise InputError(f"{name} must be a finite number of 0 or more, not {value!r}")
    for name, least in (("max_steps", 1), ("seed", 0)):
        value = options.get(name, least)
        if not isinstance(value, Integral) or not least <= int(value) < 2**31:
            raise InputError(f"{name} must be a whole number from {least} to 2**31, not {value!r}")
    solver = options.get("solver", SOLVERS[0])
    if solver not in SOLVERS and not hasattr(solver, "update"):
        raise InputError(f"unknown solver {solver!r}: choose {', '.join(SOLVERS)}")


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


def check_size(data: Annotations) -> None:
    tasks, workers, classes = data.shape
    rows = _MATRIX_COPIES * workers * classes + _LABEL_COPIES * len(data) + _TASK_COPIES * tasks
    if (needed := 8 * rows * classes) > (limit := memory_limit()):
        raise TooLargeError(
            f"{workers:,} workers, {classes:,} classes and {len(data):,} labels need about "
            f"{gigabytes(needed)} of memory where there are {gigabytes(limit)}: merge rare "
            "classes, or declare those that matter (--classes)"
        )
