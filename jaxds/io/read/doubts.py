"""Warn of answers that may not be classes: marks for no answer, failures, and false merges."""

import re
from collections import defaultdict
from typing import Any

import numpy as np

from jaxds.io.read.coded import Coded
from jaxds.io.read.evidence import agreement, classes_of, cross, sample_rows, sizes
from jaxds.io.read.names import GAP_WORDS, label_key, number, trim
from jaxds.io.read.options import Options
from jaxds.io.read.table import Answers
from jaxds.notes.reading import (
    class_by_chance,
    failure_as_class,
    gap_word_as_class,
    spellings_kept_apart,
    text_among_numbers,
)

# These often mean a gap too, but are just as often an answer.
_POSSIBLE_GAPS = GAP_WORDS | {"none", "nil", "missing", "-", "--", "?", "."}
# What a spreadsheet or a program writes where it failed. "Fail" alone is a verdict.
_FAILURE = re.compile(
    r"#(div/0!|value!|ref!|name\?|num!|null!|spill!)|\W*(error|exception|timeout|timed out"
    r"|(api|parse|parsing|server|http|connection|timeout|rate[ _-]?limit)[ _-]?(error|fail\w+)"
    r"|rate[ _-]?limit\w*)(\W*|:.*)"
)
_RUN = 5  # tasks; a shorter outage cannot be told from chance
_MOST_CLASSES = 200  # in a sample; with more, none has enough answers to judge


def note_odd_classes(answers: Answers, label: Coded, options: Options) -> None:
    """Tell of classes that look like no answer. This needs only the number of each."""
    values = [number(name) for name in label.values]
    scale = sorted(value for value in values if value is not None)
    words = [name for name, value in zip(label.values, values, strict=True) if value is None]
    odd = [name for name in words if re.search(r"\d", str(name))]
    if odd and len(scale) > len(odd):
        answers.notes.append(text_among_numbers(odd))
    numeric = len(scale) > 1 and all(label_key(name) in _POSSIBLE_GAPS for name in words)
    codes = len(words) > 1 and all(re.fullmatch("[A-Z]{2,5}", str(name)) for name in words)
    for at, name in enumerate(label.values):
        key = label_key(name)
        if _FAILURE.fullmatch(key) and not _is_vocabulary(words):
            told, kind = answers.warnings, failure_as_class
        elif (key in _POSSIBLE_GAPS and not codes) or _is_sentinel(key, scale):
            told, kind = answers.warnings if numeric else answers.notes, gap_word_as_class
        else:
            continue
        rows = label.codes == at
        stray = kind is failure_as_class and label.total(rows) < 2 and not key.startswith("#")
        if not stray and (options.missing != () or key.startswith("#")):
            told.append(kind(name, label.total(rows), answers.where(int(rows.argmax()))))


def _is_vocabulary(words: list[Any]) -> bool:
    """Whether errors are what the job is about, as in `error` and `no error`."""
    return any(re.fullmatch(r"no\W*_?errors?", label_key(name)) for name in words) or (
        2 * sum("error" in label_key(name) for name in words) > len(words) > 2
    )


def _is_sentinel(key: str, scale: list[Any]) -> bool:
    """Whether a number such as 99 or -9 lies far outside the others."""
    if not re.fullmatch(r"-?9+[89]?", key):
        return False
    if len(others := [value for value in scale if value != int(key)]) < 2:
        return False
    return bool(min(abs(int(key) - value) for value in others) >= max(others[-1] - others[0], 4))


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
    if options.missing is None:
        _check_outage(answers, task, classes_of(label), label, rows)
        _check_abstentions(answers, task, classes_of(label), label)


def _check_merges(answers: Answers, task: np.ndarray, worker: np.ndarray, label: Coded) -> None:
    """Spellings are classes if workers use both, and agree on where to use which."""
    spellings = defaultdict(list)
    for at, value in enumerate(label.values):
        spellings[label_key(value)].append(at)
    twins = [group for group in spellings.values() if len(group) > 1]
    for group in twins:
        rows = np.isin(label.codes, group)
        both = sizes(worker[rows]) > sizes(cross(worker[rows], label.codes[rows]))
        found = agreement(task[rows], label.codes[rows], worker[rows])
        # A batch that another program wrote spells every class its own way, and never mixes.
        batches = found.alpha > 0.99 and 2 * len(twins) > len(spellings)
        if both.mean() >= 0.5 and found.good and not batches:
            answers.warnings.append(spellings_kept_apart([label.values[at] for at in group]))
            return


def _check_abstentions(answers: Answers, task: np.ndarray, classes: Coded, label: Coded) -> None:
    """A common answer on which nobody agrees, and without which all do, may mean none."""
    uses = classes.counts()
    if len(uses) < 3 or (own := agreement(task, classes.codes)).alpha > 0.5:
        return
    used = classes.filled
    for at in np.flatnonzero(uses >= 0.2 * uses.sum()):
        given = classes.codes == at
        on_it = agreement(task[used], given[used].astype(int))
        rest = agreement(task[~given], classes.codes[~given])
        if rest.good and rest.above(own) and not on_it.real and on_it.alpha < rest.alpha / 5:
            answers.warnings.append(class_by_chance(label.at(int(given.argmax()))))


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
        if (
            unbroken
            and number(classes.values[at]) is None
            and (1 - disputed[others].mean()) ** len(run) < 0.002
        ):
            first = int(np.argmax(classes.codes == at))
            if not _FAILURE.fullmatch(classes.values[at]):  # or else its name will tell
                name = label.at(first)
                total = int(answers.label.where(lambda value, name=name: value == name).sum())  # type: ignore[misc]
                answers.warnings.append(
                    failure_as_class(name, total, answers.where(int(rows[first])))
                )
