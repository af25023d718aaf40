"""`jaxds.fit`: validate, run a method in float64, and say what a user should know."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from jaxds._numerics.threads import side_by_side
from jaxds.checks.agreement import agreement
from jaxds.checks.flags import describe_flags, flag_workers
from jaxds.checks.overlap import identifiability_warnings
from jaxds.checks.sampling import sample
from jaxds.data import Annotations, in_fast_order
from jaxds.errors import InputError
from jaxds.fitting.costs import read_costs, with_costs
from jaxds.fitting.counting import describe_counting, erased_classes
from jaxds.fitting.gold_draw import judge_by_fit, judge_gold
from jaxds.fitting.groups import find_clusters, find_groups
from jaxds.fitting.history import fit_with_history, read_history
from jaxds.fitting.known import with_acceptance
from jaxds.fitting.leaving_out import flagged, read_flags, without, without_banned, without_named
from jaxds.fitting.methods import OwnMethod, find_method
from jaxds.fitting.options import given_options, refuse_traced
from jaxds.fitting.own import for_workers, method_name
from jaxds.fitting.result import Result, issue_warnings
from jaxds.fitting.running import run_method
from jaxds.fitting.task_evidence import TaskNumbers, learn_evidence, read_task_numbers
from jaxds.io.read import in_order, read
from jaxds.io.read.gold import read_gold
from jaxds.io.read.ratings import is_scale
from jaxds.model.crowd import Crowd
from jaxds.notes import fitting as notes
from jaxds.notes.decisions import nobody_left_out
from jaxds.notes.evidence import looks_like_ratings
from jaxds.notes.refusals import ACCEPT_NEEDS_GOLD

_CLOSER = 0.1


def fit(
    data: Any,
    method: str | Crowd | Callable[..., Any] = "auto",
    *,
    classes: Any = None,
    ordered: bool = False,
    repeats: str | None = None,
    gold: Any = None,
    gold_sample: str | None = None,
    accept: float | None = None,
    by: Any = None,
    cluster: Any = None,
    keep_columns: bool | list[str] = False,
    history: Any = None,
    leave_out: Any = None,
    leave_out_flagged: Any = None,
    readmit: Any = None,
    costs: Any = None,
    features: Any = None,
    task_prior: Any = None,
    prior: Any = None,
    start: Any = None,
    criterion: str | None = None,
    solver: Any = None,
    weighting: str | None = None,
    smoothing: float | None = None,
    paper: bool = False,
    align: bool | None = None,
    tol: float | None = None,
    max_steps: int | None = None,
    seed: int = 0,
    backend: str = "auto",
    **own: Any,
) -> Result:
    """Estimate every task's class and every worker's confusion matrix.

    Args:
        data: What `jaxds.read` returns or accepts.
        method: A name in `jaxds.METHODS`, a `Crowd`, or your own function of `Annotations` that
            returns `Params`, a `Solution` or probabilities. It gets the options that it names.
        classes: The classes, in order, as for `jaxds.read`.
        ordered: The classes are grades. `auto` and the agreement figure then use their order.
            Words need it from `classes`, or from an ordered categorical column.
        repeats: How a worker's repeated answers count: "share", "all", "first" or "last".
        gold: Known answers: a file, a frame or a mapping from task to class, or a list of files or
            frames. They fix those tasks. If they are a random sample, they also correct the others
            and give figures that hold whether or not the model does. A column `probability` says
            how likely each task was to be checked, with 1 for those picked on purpose.
        gold_sample: "random" or "selected", such as corrections. By default a test decides.
        accept: The share of right labels to aim for. Random gold then chooses a threshold, and
            `result.accepted` marks the tasks that reach it.
        history: An earlier result, a model or a saved model's path. What it knows of the workers
            counts in this fit, and the table "changes" says what is different now. Workers whom
            it left out stay out.
        leave_out: The names of workers whose labels are not to count.
        leave_out_flagged: Flags, such as "spammer". The fit is made again without those workers.
        readmit: The names of workers whom the history left out, and who are to count again.
        costs: What each mistake costs: a file or frame with the columns truth, label and cost, a
            mapping from (truth, label), or a matrix with a row for each true class. The table of
            labels gets the columns `least_cost_label` and `expected_cost`.
        by: A group for each task, such as the system under evaluation: one or more columns of the
            input, or a mapping from task to group. The tables "groups" and "differences" then
            compare the classes' shares, or the mean grades.
        cluster: Which tasks share a prompt or a document, in the same forms. The intervals of
            shares and differences then allow for it.
        keep_columns: Keep the input's other columns, as for `jaxds.read`.
        features: Numbers for each task, such as an embedding: a file or a frame with a column of
            tasks, or an array in the order of `data.tasks`. A classifier is learnt from them.
        task_prior: A model's probability of each class for each task, in the same forms. How far
            to trust it is learnt. A task that has either, and no answer, also gets a label.
        prior: The classes' known shares, in the order of `data.classes` or as a mapping.
        start: Where an iterative fit starts: `Params`, or an earlier result or saved model.
        criterion: For a crowd: "likelihood" (the default) or "pairs", as in `fit_crowd`.
        solver: "optax" or an optax optimiser. The KL fit also has "multiplicative" and "mirror".
        weighting: For the KL fit, what counts once: each "label", "count" or "pair" of workers.
        smoothing: Pseudo-labels for each confusion column, in place of the method's default.
        paper: Use the paper's settings in place of ours.
        align: With `paper`, whether the pairs put all workers' columns in one order. False orders
            each on its own, as the authors' code does, and is the default with the solver "mirror".
        tol: Stop when a step would change no probability by more than this.
        max_steps: Stop here at the latest, with `converged` false.
        seed: For methods that draw random numbers.
        backend: "jax" compiles the fit and "numpy" compiles nothing. "auto" takes NumPy where the
            method allows, and compiles only its largest loops.
        own: Further keywords for your own function.

    Reasons to doubt the result are issued as `JaxdsWarning` and kept in `result.warnings`.

    Raises:
        InputError: The data or an option is wrong, or the method cannot fit data of this size.
    """
    refuse_traced(data, method, gold, prior, start, smoothing, tol, max_steps, seed, own)
    method = method_name(method, own)
    data = read(
        data,
        classes=classes,
        repeats=repeats,
        by=None if hasattr(by, "items") else by,
        cluster=None if hasattr(cluster, "items") else cluster,
        keep_columns=keep_columns,
        ratings=ordered and method == "auto",
    )
    data = replace(data, groups=dict(by.items())) if hasattr(by, "items") else data
    data = replace(data, clusters=dict(cluster.items())) if hasattr(cluster, "items") else data
    data = in_order(data) if ordered else data
    data, numbers = read_task_numbers(data, features, task_prior)
    result = run(
        data,
        method,
        criterion=criterion,
        gold=None if gold is None else read_gold(gold, data),
        gold_sample=gold_sample,
        numbers=numbers,
        accept=accept,
        history=history,
        leave_out=leave_out,
        leave_out_flagged=leave_out_flagged,
        readmit=readmit,
        costs=costs,
        prior=prior,
        ordered=ordered or None,
        start=start,
        solver=solver,
        weighting=weighting,
        smoothing=smoothing,
        paper=paper,
        align=align,
        tol=tol,
        max_steps=max_steps,
        seed=seed,
        backend=backend,
        **own,
    )
    return issue_warnings(result)


def run(
    data: Annotations,
    method: str,
    *,
    history: Any = None,
    leave_out: Any = None,
    leave_out_flagged: Any = None,
    readmit: Any = None,
    costs: Any = None,
    **options: Any,
) -> Result:
    """`fit` on data already read, leaving the warnings in the result. None is no option."""
    # Mistakes in any of these are told before the work is done.
    costs = None if costs is None else read_costs(costs, data.classes)
    flags = None if leave_out_flagged is None else read_flags(leave_out_flagged)
    find_groups(data)
    find_clusters(data)
    given, earlier = given_options(options), None if history is None else read_history(history)
    record = earlier and earlier.track_record()

    def fit_to(kept: Annotations) -> Result:
        once: Any = partial(run_once, method=for_workers(method, data, kept), **given)
        return once(kept) if record is None else fit_with_history(once, kept, record)

    kept = data if leave_out is None else without_named(data, leave_out)
    if earlier or readmit:
        kept = without_banned(kept, earlier.left_out if earlier else (), readmit)
    result = fit_to(kept)
    if flags is not None and (dropped := flagged(result, flags)).any():
        result = fit_to(without(kept, dropped, "by flag"))
    elif flags is not None:
        result = replace(result, notes=(*result.notes, nobody_left_out("by flag")))
    return result if costs is None else with_costs(result, costs)


def run_once(
    data: Annotations,
    method: str,
    *,
    numbers: TaskNumbers | None = None,
    accept: float | None = None,
    **given: Any,
) -> Result:
    """One fit of all these labels, and what its checks find."""
    if accept is not None and not ("gold" in given and "gold" in find_method(method).options):
        raise InputError(ACCEPT_NEEDS_GOLD)
    if not given.get("ordered") and not data.scale and _look_like_ratings(data):
        data = replace(data, notes=(*data.notes, looks_like_ratings(len(data.classes))))
    # A user's own method may rely on the order of the rows.
    grouped = data.in_numpy() if isinstance(method, OwnMethod) else in_fast_order(data)
    insists = given.get("gold_sample") == "random"
    given, about_gold = judge_gold(grouped, method, given)
    classifier = None
    if numbers is not None:
        given |= numbers.options()
        data, classifier = learn_evidence(data, numbers, method, given)
        grouped = replace(grouped, task_evidence=data.task_evidence)
    result = run_method(method, data, given, grouped)
    result = result if insists else judge_by_fit(result)

    flags, about_counting, about_overlap = side_by_side(
        partial(flag_workers, grouped, result.params, result.probabilities),
        partial(describe_counting, grouped, result.probabilities),
        partial(identifiability_warnings, grouped),
    )
    few_labels, about_workers = describe_flags(data.workers, flags)
    tasks = np.bincount(result.positions + 1, minlength=len(data.classes) + 1)[1:]
    about_workers += erased_classes(grouped, tasks)
    told = *data.notes, *about_counting, *result.notes, *few_labels
    told += (notes.known_tasks(int(result.is_gold.sum())),) if "gold" in result.options else ()
    warnings = *data.warnings, *about_overlap, *about_gold, *result.warnings, *about_workers
    result = replace(result, notes=told, warnings=warnings, classifier=classifier)
    return result if accept is None else with_acceptance(result, accept)


def _look_like_ratings(data: Annotations) -> bool:
    """Whether the classes are a scale, on which answers to one task lie close together.

    Numbered classes that have no order show no more ordinal agreement than nominal.
    """
    if not is_scale(data.classes):
        return False
    part = sample(data.in_numpy())
    near, nominal = agreement(part, ordered=True).alpha, agreement(part).alpha
    return near is not None and nominal is not None and near > nominal + _CLOSER
