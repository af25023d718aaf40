"""`history=`: fit with the workers' record, and say what changed since it was made."""

import os
from collections.abc import Callable
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from jaxds.checks.decline import fallen_accuracy
from jaxds.checks.habits import MIN_LABELS
from jaxds.data import Annotations, votes_given
from jaxds.errors import InputError
from jaxds.estimators.history import WorkerHistory
from jaxds.fitting.record import TOO_FEW, Past, TrackRecord
from jaxds.fitting.result import Result
from jaxds.fitting.saved import Model, load
from jaxds.io.read import match_names
from jaxds.notes import decisions as notes
from jaxds.notes import facts_of
from jaxds.notes import fitting as about_overlap
from jaxds.notes.workers import flagged_workers

# These say that the labels cannot tell who is right, which the history then does.
_SETTLED = (
    about_overlap.one_worker,
    about_overlap.two_workers,
    about_overlap.no_overlap,
    about_overlap.unchecked_workers,
)


def read_history(source: Any) -> Model:
    """The model of a result, a model, or a saved model's path."""
    if isinstance(source, str | os.PathLike):
        source = load(source)
    if isinstance(source, Result):
        source = Model.of(source)
    if not isinstance(source, Model):
        raise InputError(
            f"history is a result, a model or the path of one, not {type(source).__name__}"
        )
    return source


def fit_with_history(fit: Callable[..., Result], data: Annotations, record: TrackRecord) -> Result:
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
    return _with_changes(replace(result, past=Past(record, before, fallen)))


def _with_changes(result: Result) -> Result:
    past, workers, flags = result.past, result.data.workers, result.flags
    assert past is not None
    settled = "history" in result.options and result.options["history"].covers_most
    warnings = [x for x in result.warnings if not (settled and getattr(x, "kind", 0) in _SETTLED)]
    told = [x for x in result.notes if facts_of(x, flagged_workers) is None]
    if few := list(compress(workers, flags[:, TOO_FEW])):  # their earlier labels now count too
        told.append(flagged_workers("too_few_labels", few, len(workers), MIN_LABELS))
    if flagged := list(compress(workers, past.new_flags(flags).sum(axis=1))):
        warnings.append(notes.newly_flagged(flagged))
    if fell := list(compress(workers, ~np.isnan(past.fallen))):
        warnings.append(notes.accuracy_fell(fell))
    new = list(compress(workers, past.new_workers))
    told += [notes.workers_with_history(len(workers), new)] if "history" in result.options else []
    return replace(result, notes=tuple(told), warnings=tuple(warnings))
