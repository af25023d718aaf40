"""`history=`: fit with the workers' record, and say what changed since it was made."""

import os
from collections.abc import Callable
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from jaxds.checks.decline import fallen_accuracy
from jaxds.data import Annotations, votes_given
from jaxds.errors import InputError
from jaxds.estimators.history import WorkerHistory
from jaxds.fitting.model import FittedModel
from jaxds.fitting.record import Past, TrackRecord
from jaxds.fitting.result import Fit
from jaxds.fitting.saved import read_model
from jaxds.io.read import match_names
from jaxds.phrases import count, listing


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
