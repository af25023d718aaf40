"""Answers that may not be classes: marks for no answer, failures, false merges and items."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxds.errors import count, flag, listing, show, typed
from jaxds.io.read.advice import NO_MERGE, Unclear
from jaxds.io.read.coded import Coded
from jaxds.io.read.evidence import WELL, agreement, classes_of, cross, sample_rows, sizes
from jaxds.io.read.names import GAP_WORDS, label_key, match_names, number, trim
from jaxds.io.read.options import Options
from jaxds.io.read.table import Answers, Doubt, DoubtfulClass

# These often mean a gap too, but are just as often an answer.
_POSSIBLE_GAPS = GAP_WORDS | {"none", "nil", "missing", "-", "--", "?", "."}
# What a spreadsheet or a program writes where it failed. "Fail" alone is a verdict.
_FAILURE = re.compile(
    r"#(div/0!|value!|ref!|name\?|num!|null!|spill!)|\W*(error|exception|timeout|timed out"
    r"|(api|parse|parsing|server|http|connection|timeout|rate[ _-]?limit)[ _-]?(error|fail\w+)"
    r"|rate[ _-]?limit\w*)(\W*|:.*)"
)
_NEARLY_NONE = 0.05  # of the tasks
_RUN = 5  # tasks; a shorter outage cannot be told from chance
_MOST_CLASSES = 200  # in a sample; with more, none has enough answers to judge


def skip_gaps(answers: Answers, options: Options, *, matrix: bool, full: bool) -> None:
    """Skip what programs write into the cells of a wide table that have no answer."""
    label = answers.label
    undeclared = match_names(label.values, options.classes or (), labels=True) < 0
    keys = {label_key(label.values[at]) for at in np.flatnonzero(undeclared).tolist()}
    gaps, others = keys & GAP_WORDS, keys - GAP_WORDS - {"-1"}
    # Beside other negative numbers, or beside 1 alone, -1 is a point on a scale.
    scale = others == {"1"} or any((number(key) or 0) < 0 for key in others)
    if "-1" in keys and options.classes is None and not scale:
        if matrix and full and not gaps:
            gaps = {"-1"}
        elif matrix or (full and not gaps):
            warning = (
                "-1 counts as a class here. If it means no answer, as in a Snorkel matrix, use "
                f"{flag('missing', '-1')}."
            )
            answers.warnings.append(Doubt(warning, {"missing": ["-1"]}))
    if gaps:
        words = [value for value in label.values if label_key(value) in gaps]
        rows = label.where(words.__contains__)
        if options.classes is None and rows.mean() >= 0.1:
            _check_gaps(answers, words, signed=keys == {"-1", "0", "1"})
        unless = f"unless {flag('missing', repr(''))} is given"
        answers.skip(rows, f"written as {listing(words)}, which means no answer {unless}")


def _check_gaps(answers: Answers, words: list[str], signed: bool) -> None:
    """Workers agree on a class as much as on the others, and hardly on leaving a task out."""
    rows = sample_rows(answers.task)
    task, label = answers.task.codes[rows], answers.label.sample(rows)
    current, rival = (agreement(task, classes_of(label, gaps).codes) for gaps in (words, ["0"]))
    choices = [{"missing": gaps} for gaps in (["0"], [], words)[not signed :]]
    cause = (
        f"Workers agree on {listing(words)} as on a class, though it usually means no answer. Say "
        f"which answers mean none with {flag('missing', 'A,B')}; --missing '' keeps them all."
    )
    if signed and rival.good and rival.above(current) and current.alpha < rival.alpha / 2:
        raise Unclear(f"{answers.source}: {cause}", choices)
    on_gaps = agreement(task, label.where(words.__contains__).astype(np.int32))
    if on_gaps.good and on_gaps.alpha > 0.75 * current.alpha:
        answers.warnings.append(Doubt(cause, *choices))


def note_odd_classes(answers: Answers, label: Coded, options: Options) -> None:
    """Tell of classes that look like no answer. This needs only the number of each."""
    values = [number(name) for name in label.values]
    scale = sorted(value for value in values if value is not None)
    words = [name for name, value in zip(label.values, values, strict=True) if value is None]
    odd = [name for name in words if re.search(r"\d", str(name))]
    if odd and len(scale) > len(odd):
        answers.notes.append(
            f"The classes are numbers, except {listing(odd)}, read as text and put last. To set "
            f"the order, use {flag('classes', 'A,B,C')}."
        )
    numeric = len(scale) > 1 and all(label_key(name) in _POSSIBLE_GAPS for name in words)
    codes = len(words) > 1 and all(re.fullmatch("[A-Z]{2,5}", str(name)) for name in words)
    for at, name in enumerate(label.values):
        key = label_key(name)
        failure = bool(_FAILURE.fullmatch(key)) and not _is_vocabulary(words)
        if not (failure or (key in _POSSIBLE_GAPS and not codes) or _is_sentinel(key, scale)):
            continue
        rows = label.codes == at
        stray = failure and label.total(rows) < 2
        if key.startswith("#") or not (stray or options.missing == ()):
            cause = _as_class(name, label.total(rows), answers.where(int(rows.argmax())), failure)
            messages = answers.warnings if failure or numeric else answers.notes
            messages.append(_may_be_missing(cause, name, options.missing))


def _as_class(name: Any, answers: int, place: str, failure: bool) -> str:
    but = ", but looks like a failure and not a verdict" * failure
    return f"{show(name)} counts as a class ({count(answers, 'answer')}, first at {place}){but}."


def _may_be_missing(cause: str, name: Any, missing: tuple[Any, ...] | None) -> DoubtfulClass:
    value = text if (text := typed(name))[0] in "'-" else f"'{text}'"
    return DoubtfulClass(
        f"{cause} If it means no answer, treat it as missing with {flag('missing', value)}; "
        "--missing '' confirms that it is a class.",
        {"missing": [*(missing or ()), name]},
    )


def _is_vocabulary(words: list[Any]) -> bool:
    """Whether errors are what the job is about, as in `error` and `no error`."""
    return any(re.fullmatch(r"no\W*_?errors?", label_key(name)) for name in words) or (
        2 * sum("error" in label_key(name) for name in words) > len(words) > 2
    )


def _is_sentinel(key: str, scale: list[Any]) -> bool:
    """Whether a number such as 99 or -9 lies far outside the others."""
    others = [x for x in scale if x != int(key)] if re.fullmatch(r"-?9+[89]?", key) else []
    return len(others) > 1 and min(abs(int(key) - x) for x in others) >= max(np.ptp(others), 4)


def check_in_tasks(answers: Answers, options: Options) -> None:
    """The doubts that only the answers to the same task can raise."""
    if options.classes is not None or options.one_label is not None:
        return
    rows = sample_rows(answers.task)
    label = answers.label.sample(rows)
    if len(label.values) > _MOST_CLASSES:
        return
    task, worker = answers.task.codes[rows], answers.worker.codes[rows]
    if options.merge:
        _check_merges(answers, task, worker, label.map(trim))
    if options.missing != ():
        classes = classes_of(label, options.missing)
        if options.missing is None:
            _check_outage(answers, task, classes, label, rows)
        for at in _abstentions(task, worker, classes) if len(classes.values) > 2 else ():
            name = label.at(int(np.argmax(classes.codes == at)))
            cause = f"Workers agree on {show(name)} only by chance, and well on the other classes."
            answers.warnings.insert(0, _may_be_missing(cause, name, options.missing))


def _check_merges(answers: Answers, task: np.ndarray, worker: np.ndarray, label: Coded) -> None:
    """Spellings are classes if workers use both, and agree on where to use which."""
    spellings = defaultdict(list)
    for at, value in enumerate(label.values):
        spellings[label_key(value)].append(at)
    twins = [group for group in spellings.values() if len(group) > 1]
    for group in twins:
        rows = np.isin(label.codes, group)
        both = sizes(worker[rows]) > sizes(cross(worker[rows], label.codes[rows]))
        usage = agreement(task[rows], label.codes[rows], worker[rows])
        # A batch that another program wrote spells every class its own way, and never mixes.
        batches = usage.alpha > 0.99 and 2 * len(twins) > len(spellings)
        if both.mean() >= 0.5 and usage.good and not batches:
            warning = (
                f"Merged {listing(label.values[at] for at in group)}, but the same workers use "
                f"each, and agree on where. If they are different classes, use {NO_MERGE}."
            )
            answers.warnings.append(Doubt(warning, {"merge": False}))
            return


def _abstentions(task: np.ndarray, worker: np.ndarray, classes: Coded) -> Iterator[int]:
    """Common answers on which nobody agrees, while the others agree well or win hardly a task."""
    task, worker, codes = (x[classes.filled] for x in (task, worker, classes.codes))
    for at in np.flatnonzero(classes.counts >= 0.2 * len(codes)):
        given = codes == at
        if (on_it := agreement(task, given.astype(int), worker)).alpha > WELL:
            continue
        rest = agreement(task[~given], codes[~given], worker[~given])
        clear = rest.good and not on_it.real
        won = np.unique(task[(2 * sizes(cross(task, codes)) > sizes(task)) & ~given])
        sweeps = given.mean() > 0.5 and len(won) < _NEARLY_NONE * len(np.unique(task))
        sweeps &= np.isin(worker[given], worker[~given]).mean() > 0.5  # or workers are constant
        if rest.real and on_it.alpha < rest.alpha / 4 and (sweeps or clear):
            yield int(at)


def _check_outage(
    answers: Answers, task: np.ndarray, classes: Coded, label: Coded, rows: np.ndarray
) -> None:
    """In an outage all give one answer to a run of tasks, and nobody gives it to any other."""
    used = classes.filled & (task >= 0)
    used[used] = sizes(task[used]) > 1
    if len(classes.values) < 3 or not used.any():
        return
    place, codes = np.unique(task[used], return_inverse=True)[1], classes.codes[used]
    disputed = sizes(cross(place, codes)) < sizes(place)
    for at in np.setdiff1d(codes, codes[disputed]):
        run, others = np.unique(place[codes == at]), codes != at
        unbroken = _RUN <= len(run) == run[-1] - run[0] + 1 <= place.max() + 1 - _RUN
        word = number(classes.values[at]) is None and not _FAILURE.fullmatch(classes.values[at])
        if unbroken and word and (1 - disputed[others].mean()) ** len(run) < 0.002:
            name = label.at(first := int(np.argmax(classes.codes == at)))
            total = answers.label.counts[list(answers.label.values).index(name)]
            cause = _as_class(name, int(total), answers.where(int(rows[first])), failure=True)
            answers.warnings.append(_may_be_missing(cause, name, None))
