"""A fit of labels in memory, with what surrounds it: a history, workers to leave out and costs."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from jaxds._numerics.machine import side_by_side
from jaxds.checks.agreement import agreement
from jaxds.checks.flags import Flags, fallen_accuracy, flag_workers
from jaxds.checks.overlap import worker_groups
from jaxds.checks.sampling import sample
from jaxds.data import Annotations, in_fast_order, votes_given
from jaxds.errors import InputError, count, listing
from jaxds.estimators.known import WorkerHistory
from jaxds.fitting.acceptance import with_acceptance
from jaxds.fitting.costs import read_costs, with_costs
from jaxds.fitting.gold_draw import judge_by_fit, judge_gold
from jaxds.fitting.leaving_out import flagged, read_flags, without, without_banned, without_named
from jaxds.fitting.methods import Method
from jaxds.fitting.model import FittedModel
from jaxds.fitting.options import as_method, for_workers, given_options
from jaxds.fitting.record import Past, TrackRecord
from jaxds.fitting.result import Fit, find_clusters, find_groups
from jaxds.fitting.running import count_ties, describe_counting, run_method, with_findings
from jaxds.fitting.saved import read_model
from jaxds.fitting.task_evidence import TaskNumbers, learn_evidence
from jaxds.io.read import match_names
from jaxds.io.read.ratings import is_scale, looks_like_ratings

_CLOSER = 0.1  # by which ordinal agreement exceeds nominal agreement on a scale


def run(
    data: Annotations,
    method: Any,
    *,
    history: Any = None,
    leave_out: Any = None,
    leave_out_flagged: Any = None,
    readmit: Any = None,
    costs: Any = None,
    **options: Any,
) -> Fit:
    """`fit` on data already read, leaving the warnings in the result. None is no option."""
    # Mistakes in any of these are told before the work is done.
    costs = None if costs is None else read_costs(costs, data.classes)
    flags = None if leave_out_flagged is None else read_flags(leave_out_flagged)
    method = as_method(method)
    find_groups(data)
    find_clusters(data)
    given, earlier = given_options(options), None if history is None else read_history(history)

    def fit_to(kept: Annotations) -> Fit:
        once: Any = partial(run_once, method=for_workers(method, data, kept), **given)
        return once(kept) if earlier is None else fit_with_history(once, kept, earlier.record)

    kept = data if leave_out is None else without_named(data, leave_out)
    if earlier or readmit:
        kept = without_banned(kept, earlier.left_out if earlier else (), readmit)
    result = fit_to(kept)
    if flags is not None and not flagged(result, flags).any():
        result = replace(result, notes=(*result.notes, "No worker was left out by flag."))
    # Without the worst workers the fit is sharper, and may flag others.
    while flags is not None and (dropped := flagged(result, flags)).any():
        result = fit_to(kept := without(kept, dropped, "by flag"))
    if costs is not None:
        result.require_classes("costs")
    return result if costs is None else with_costs(result, costs)


def run_once(
    data: Annotations,
    method: Method,
    *,
    numbers: TaskNumbers | None = None,
    accept: float | None = None,
    **given: Any,
) -> Fit:
    """One fit of all these labels, and what its checks find."""
    if accept is not None and not ("gold" in given and "gold" in method.options):
        raise InputError(
            "--accept needs known answers, drawn at random (--gold), and a method that takes "
            "them, such as auto. A few hundred are a good start"
        )
    # A user's own method may rely on the order of the rows.
    labels = data.in_numpy() if method.is_custom else in_fast_order(data)
    result = checked_fit(method, data, given, labels, numbers)
    tested, repeated, tied, _ = side_by_side(
        partial(_test_workers, labels, result),
        labels.count_repeats,
        partial(count_ties, labels, result.probabilities),
        partial(worker_groups, labels),  # which is remembered for the warnings
    )
    result = with_findings(result, labels, tested, describe_counting(data.repeats, repeated, tied))
    if accept is not None:
        result.require_classes("accept")
    return result if accept is None else with_acceptance(result, accept)


def _test_workers(labels: Annotations, result: Fit) -> Flags:
    if result.is_latent:
        return Flags(*np.zeros((len(Flags._fields), len(labels.workers)), bool))
    return flag_workers(labels, result.params, result.probabilities)


def checked_fit(
    method: Method,
    data: Annotations,
    given: dict[str, Any],
    source: Any,
    numbers: TaskNumbers | None = None,
) -> Fit:
    """`run_method`, with the tests of any known answers and with any evidence on the tasks."""
    if (
        not given.get("ordered")
        and data.value is None
        and not data.scale
        and _look_like_ratings(data)
    ):
        data = replace(data, notes=(*data.notes, looks_like_ratings(len(data.classes))))
    insists, classifier = given.get("gold_sample") == "random", None
    given, draw, about_gold = judge_gold(data, method, given)
    if numbers is not None:
        given |= numbers.options()
        data, classifier = learn_evidence(data, numbers, method, given, draw)
        source = replace(source, task_evidence=data.task_evidence)
    result = run_method(method, data, given, source, draw)
    result = result if insists else judge_by_fit(result)
    return replace(result, warnings=(*about_gold, *result.warnings), classifier=classifier)


def _look_like_ratings(data: Annotations) -> bool:
    """Whether the classes are a scale, on which answers to one task lie close together.

    Numbered classes that have no order show no more ordinal agreement than nominal.
    """
    if not is_scale(data.classes):
        return False
    part = sample(data.in_numpy())
    near, nominal = agreement(part, ordered=True).alpha, agreement(part).alpha
    return near is not None and nominal is not None and near > nominal + _CLOSER


def read_history(source: Any) -> FittedModel:
    """The model of a result, a model, or a saved model's path."""
    if isinstance(source, str | os.PathLike):
        return read_model(source)
    if not isinstance(source, Fit | FittedModel):
        raise InputError(
            f"history is a result, a model or the path of one, not {type(source).__name__}"
        )
    return FittedModel.of(source) if isinstance(source, Fit) else source


def fit_with_history(fit: Callable[..., Fit], data: Annotations, record: TrackRecord) -> Fit:
    """A worker whose accuracy fell loses its history, and the fit is made again."""
    data = data.in_numpy()
    before = record.for_names(data.workers, data.classes)
    load = votes_given(data)
    result = fit(data, history=WorkerHistory(before.counts, load))
    fallen = fallen_accuracy(data, result.params, before.counts)
    if (fell := ~np.isnan(fallen)).any():
        counts = record.counts.copy()
        counts[match_names(compress(data.workers, fell), record.workers, labels=False)] = 0
        record = record._replace(counts=counts)
        result = fit(data, history=WorkerHistory(before.counts * ~fell[:, None, None], load))
    result = replace(result, past=(past := Past(record, before, fallen)))
    remarks, warnings = result.notes, (*result.warnings, *fallen_warnings(result))
    if flagged := list(compress(data.workers, past.new_flags(result.flags).sum(axis=1))):
        warnings += (
            f"{count(len(flagged), 'worker')} with a flag that is new: {listing(flagged)}",
        )
    if "history" in result.options:
        new = list(compress(data.workers, past.new_workers))
        known = f"{len(data.workers) - len(new):,} of {count(len(data.workers), 'worker')}"
        remarks += (f"The history knows {known}." + f" New: {listing(new)}." * bool(new),)
    return replace(result, notes=remarks, warnings=warnings)


def fallen_warnings(result: Fit) -> list[str]:
    """A warning of the workers whose accuracy fell since the history, if any did."""
    fell = result.past and list(compress(result.data.workers, ~np.isnan(result.past.fallen)))
    if not fell:
        return []
    return [
        f"the accuracy of {count(len(fell), 'worker')} fell, so they are judged by their new "
        f"labels alone: {listing(fell)}"
    ]
