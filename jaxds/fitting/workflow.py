"""A fit of labels in memory, with what surrounds it: a history, workers to leave out and costs."""

from dataclasses import replace
from functools import partial
from typing import Any

from jaxds._numerics.threads import side_by_side
from jaxds.checks.flags import flag_workers
from jaxds.checks.overlap import worker_groups
from jaxds.data import Annotations, in_fast_order
from jaxds.errors import InputError
from jaxds.fitting.checking import checked_fit, count_ties, describe_counting, with_findings
from jaxds.fitting.costs import read_costs, with_costs
from jaxds.fitting.groups import find_clusters, find_groups
from jaxds.fitting.history import fit_with_history, read_history
from jaxds.fitting.known import with_acceptance
from jaxds.fitting.leaving_out import flagged, read_flags, without, without_banned, without_named
from jaxds.fitting.methods import Method
from jaxds.fitting.options import given_options
from jaxds.fitting.own import as_method, for_workers
from jaxds.fitting.result import Fit
from jaxds.fitting.task_evidence import TaskNumbers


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
    if flags is not None and (dropped := flagged(result, flags)).any():
        result = fit_to(without(kept, dropped, "by flag"))
    elif flags is not None:
        result = replace(result, notes=(*result.notes, "No worker was left out by flag."))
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
    is_own = callable(method.location) or method.crowd is not None
    labels = data.in_numpy() if is_own else in_fast_order(data)
    result = checked_fit(method, data, given, labels, numbers)
    tested, repeated, tied, _ = side_by_side(
        partial(flag_workers, labels, result.params, result.probabilities),
        labels.count_repeats,
        partial(count_ties, labels, result.probabilities),
        partial(worker_groups, labels),  # which is remembered for the warnings
    )
    result = with_findings(result, labels, tested, describe_counting(data.repeats, repeated, tied))
    return result if accept is None else with_acceptance(result, accept)
