"""What a project's manager adds to a fit: history, workers to leave out, and costs."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from jaxds.data import Annotations
from jaxds.fitting.carrying import fit_with_history, read_history
from jaxds.fitting.costs import read_costs, with_costs
from jaxds.fitting.leaving_out import flagged, read_flags, without, without_named
from jaxds.fitting.result import Result
from jaxds.notes.decisions import nobody_left_out


def decide(
    fit: Callable[..., Result],
    data: Annotations,
    history: Any = None,
    leave_out: Any = None,
    leave_out_flagged: Any = None,
    costs: Any = None,
) -> Result:
    """Run `fit` under these options of `jaxds.fit`. All are checked before the work is done."""
    costs = None if costs is None else read_costs(costs, data.classes)
    flags = None if leave_out_flagged is None else read_flags(leave_out_flagged)
    if history is not None:
        fit = partial(fit_with_history, fit, record=read_history(history))
    data = data if leave_out is None else without_named(data, leave_out)
    result = fit(data)
    if flags is not None and (dropped := flagged(result, flags)).any():
        result = fit(without(data, dropped, "by flag"))
    elif flags is not None:
        result = replace(result, notes=(*result.notes, nobody_left_out("by flag")))
    return result if costs is None else with_costs(result, costs)
