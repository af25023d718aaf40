"""`leave_out=` and `leave_out_flagged=`: fit without some workers."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from jaxds.data import Annotations, Names, take_labels
from jaxds.errors import InputError, count, listing, require_choice
from jaxds.fitting.record import COPIER, FLAGS
from jaxds.fitting.result import Fit
from jaxds.io.read import match_names

_KINDS = [flag.partition(" (")[0] for flag in FLAGS]  # "spammer" stands for both kinds


def without_named(data: Annotations, names: Any) -> Annotations:
    """A name that is not there only warns, so that one list of bans serves every week."""
    names = _listed(names)
    positions = match_names(names, data.workers, labels=False)
    if absent := list(compress(names, positions < 0)):
        warning = f"cannot leave out {listing(absent)}: the labels have no such worker"
        data = replace(data, warnings=(*data.warnings, warning), left_out=(*data.left_out, *absent))
    return without(data, np.isin(np.arange(len(data.workers)), positions), "by name")


def without_banned(data: Annotations, names: Names, readmit: Any = None) -> Annotations:
    """Leave out those whom a model's own fit left out, except for the workers to `readmit`."""
    if readmit is not None:
        if absent := [x for x in _listed(readmit) if match_names([x], names, labels=False) < 0]:
            raise InputError(f"cannot readmit {listing(absent)}: no history leaves them out")
        names = tuple(compress(names, match_names(names, _listed(readmit), labels=False) < 0))
    banned = match_names(data.workers, names, labels=False) >= 0
    data = without(data, banned, "as the model's fit did") if banned.any() else data
    return replace(data, left_out=tuple(dict.fromkeys((*data.left_out, *names))))


def read_flags(names: Any) -> np.ndarray:
    """A mask over `FLAGS`."""
    chosen = np.zeros(len(FLAGS), bool)
    for name in _listed(names):
        if name not in FLAGS:
            require_choice("flag", name, dict.fromkeys(_KINDS))
        chosen |= [name in pair for pair in zip(FLAGS, _KINDS, strict=True)]
    return chosen


def flagged(result: Fit, chosen: np.ndarray) -> np.ndarray:
    """The workers with one of these flags, but of each group of copies the busiest stays."""
    flags = result.flags & chosen
    busiest = np.argsort(-result.data.load, kind="stable")
    flags[busiest[np.unique(result.copies.group[busiest], return_index=True)[1]], COPIER] = False
    return flags.any(axis=1)


def without(data: Annotations, dropped: np.ndarray, why: str) -> Annotations:
    """Drop some workers and their labels. Every task stays, if need be without an answer."""
    if not dropped.any():
        return replace(data, notes=(*data.notes, f"No worker was left out {why}."))
    data = data.in_numpy()
    if not (rows := ~dropped[data.worker]).any():
        raise InputError(f"leaving workers out {why} leaves no label: keep at least one worker")
    names = list(compress(data.workers, dropped))
    who = f"{count(len(names), 'worker')} {why}, with {count(int(np.sum(~rows)), 'label')}"
    kept = replace(
        take_labels(data, rows),
        worker=(np.cumsum(~dropped, dtype=np.int32) - 1)[data.worker[rows]],
        worker_covariates={name: x[~dropped] for name, x in data.worker_covariates.items()},
        workers=tuple(compress(data.workers, ~dropped)),
        left_out=(*data.left_out, *names),
        notes=(*data.notes, f"Left out {who}: {listing(names)}."),
    )
    if bare := list(compress(data.tasks, data.answered() & ~kept.answered())):
        warning = (
            f"only workers who were left out had answered {count(len(bare), 'task')}, which now "
            f"have no answer: {listing(bare)}"
        )
        kept = replace(kept, warnings=(*data.warnings, warning))
    return kept


def _listed(names: Any) -> list[Hashable]:
    return [names] if isinstance(names, str) or not isinstance(names, Iterable) else list(names)
