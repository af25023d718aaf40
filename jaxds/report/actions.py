"""What to do about the workers: whom to stop, retrain or check, and what changed."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from jaxds.errors import SHOWN_NAMES, InputError, join, show
from jaxds.fitting.record import CONSTANT, COPIER, FLAGS, FLIPPER, OTHER_CAMP, UNINFORMATIVE
from jaxds.report import ratings
from jaxds.report.findings import Findings

ACTIONS = "stop", "retrain", "check"
_STOP, _RETRAIN, _CHECK = ACTIONS
_ACTION_COLUMNS = {"worker": pl.String, "action": pl.String, "labels": pl.Int64, "why": pl.String}
_CHANGE_COLUMNS = {"worker": pl.String, "change": pl.String, "flags": pl.String, "labels": pl.Int64}
_CHANGE_COLUMNS |= {"accuracy_before": pl.Float64, "accuracy_now": pl.Float64}


def actions_table(report: Findings) -> pl.DataFrame:
    """One row for each worker who needs something done: the gravest, then the busiest, first."""
    advice = sorted(
        _advice(report), key=lambda row: (ACTIONS.index(row[1]), -report.load[row[0]], row[0])
    )
    merged: dict[int, tuple[str, list[str]]] = {}
    for worker, action, why in advice:
        merged.setdefault(worker, (action, []))[1].append(why)
    rows = [
        (str(report.data.workers[worker]), action, int(report.load[worker]), " ".join(why))
        for worker, (action, why) in merged.items()
    ]
    return pl.DataFrame(rows, _ACTION_COLUMNS, orient="row")


def changes_table(report: Findings) -> pl.DataFrame:
    """One row for each way in which a worker differs from the history."""
    if (past := report.judged.past) is None:
        raise InputError("this table compares with an earlier fit: fit with history= (--history)")
    counts, flags = past.before.counts, past.new_flags(report.flags)
    labels = counts.sum(axis=(1, 2))
    before = counts.trace(axis1=1, axis2=2) / np.where(labels > 0, labels, np.nan)
    kinds = {
        "accuracy fell": ~np.isnan(past.fallen),
        "new flag": flags.any(axis=1),
        "new worker": past.new_workers,
    }
    names, now = np.array(list(FLAGS)), report.accuracy.estimate
    rows = [
        (
            str(report.data.workers[at]),
            kind,
            "; ".join(names[flags[at]]) or None,
            *(x[at].item() for x in (report.load, before, now)),
        )
        for kind, mask in kinds.items()
        for at in np.flatnonzero(mask).tolist()
    ]
    return pl.DataFrame(rows, _CHANGE_COLUMNS, orient="row").fill_nan(None)


def _advice(report: Findings) -> Iterator[tuple[int, str, str]]:
    data, flags = report.data, report.flags
    constant_answer = np.zeros(len(flags), int)
    constant_answer[report.answered.worker] = report.answered.answer
    for at in _where(flags[:, CONSTANT]):
        yield at, _STOP, f"Answers {show(data.classes[constant_answer[at]])} whatever the task."
    for at in _where(flags[:, UNINFORMATIVE]):
        yield at, _STOP, "The answers say next to nothing about the true class."
    for at in _where(flags[:, FLIPPER]):
        mistake = _commonest_mistake(report, at)
        yield at, _RETRAIN, f"Worse than chance, as if some classes were swapped. {mistake}"
    explained = flags[:, [CONSTANT, UNINFORMATIVE, FLIPPER, OTHER_CAMP]].sum(axis=1)
    poor = [] if data.scale else list(_inaccurate(report))
    poor += ratings.advice(data, report.raters) if report.raters else []
    yield from (row for row in poor if not explained[row[0]])
    for at in _where(flags[:, OTHER_CAMP]):
        why = "Agrees with a group that the others do not. Known answers would tell who is right."
        yield at, _CHECK, why
    for at in _where(flags[:, COPIER]):
        group = _where(report.copies.group == report.copies.group[at])
        # Whole names, as those that start alike would look the same if they were cut.
        partners = [repr(data.workers[x]) for x in group if x != at]
        whom = join(partners[:SHOWN_NAMES], len(partners)) or "another worker in earlier labels"
        why = f"Gives nearly the same answers as {whom}. The labels cannot say who copies."
        yield at, _CHECK, why
    if (past := report.judged.past) is not None:
        for at in _where(~np.isnan(past.fallen)):
            before = past.before.counts[at].trace() / past.before.counts[at].sum()
            now = report.accuracy.estimate[at]
            yield at, _CHECK, f"Accuracy fell from {before:.0%} to {now:.0%}."


def _inaccurate(report: Findings) -> Iterator[tuple[int, str, str]]:
    accuracy, typical = report.accuracy.estimate, report.typical_accuracy
    for at in _where(report.poor & (accuracy < typical)):
        poor = f"Right {accuracy[at]:.0%} of the time, where a typical worker is at {typical:.0%}."
        yield at, _RETRAIN, f"{poor} {_commonest_mistake(report, at)}".rstrip()


def _commonest_mistake(report: Findings, at: int) -> str:
    """Counted against the labels, as a model's matrix may hold mistakes that were never made."""
    classes, mistakes = report.data.classes, report.mistakes[[at]]
    if not mistakes.nnz:
        return ""
    given, truth = (show(classes[x]) for x in divmod(int(mistakes.argmax()), len(classes)))
    return f"The commonest mistake is to answer {given} when the truth is {truth}."


def _where(mask: np.ndarray) -> list[int]:
    return np.flatnonzero(mask).tolist()
