"""Decide which cells of a wide table mean no answer, and check that against the agreement."""

from functools import partial

import numpy as np

from jaxds.errors import InputError
from jaxds.io.read.evidence import agreement, classes_of, sample_rows
from jaxds.io.read.long import skip
from jaxds.io.read.names import GAP_WORDS, label_key, match_names, number
from jaxds.io.read.options import Options
from jaxds.io.read.table import Answers
from jaxds.notes.reading import (
    gaps_may_be_answers,
    minus_one_as_class,
    minus_one_or_zero,
    skipped_gap_words,
)

_LARGE_SHARE = 0.1


def skip_gaps(answers: Answers, options: Options, *, matrix: bool, full: bool) -> None:
    """Skip what programs write into the cells that have no answer."""
    label = answers.label
    declared = match_names(label.values, options.classes or (), labels=True) >= 0
    keys = {
        label_key(value) for value, real in zip(label.values, declared, strict=True) if not real
    }
    gaps = keys & GAP_WORDS
    if "-1" in keys and options.classes is None and _may_abstain(keys - gaps - {"-1"}):
        if matrix and full and not gaps:
            gaps = {"-1"}
        elif matrix or (full and not gaps):
            answers.warnings.append(minus_one_as_class())
    if gaps:
        words = [value for value in label.values if label_key(value) in gaps]
        rows = label.where(lambda value: label_key(value) in gaps)
        if options.classes is None and rows.mean() >= _LARGE_SHARE:
            _check(answers, gaps, words, signed=keys == {"-1", "0", "1"})
        skip(answers, rows, partial(skipped_gap_words, words=words))


def _check(answers: Answers, gaps: set[str], words: list[str], signed: bool) -> None:
    """Workers agree on a class as much as on the others, and hardly on leaving a task out."""
    rows = sample_rows(answers.task)
    task, label = answers.task.codes[rows], answers.label.sample(rows)
    own = agreement(task, classes_of(label, gaps).codes)
    if signed:
        rival = agreement(task, classes_of(label, ["0"]).codes)
        if rival.good and rival.above(own) and own.alpha < rival.alpha / 2:
            raise InputError(f"{answers.source}: {minus_one_or_zero()}")
    on_gaps = agreement(task, label.where(lambda value: label_key(value) in gaps).astype(np.int32))
    if on_gaps.good and on_gaps.alpha > 0.75 * own.alpha:
        answers.warnings.append(minus_one_or_zero() if signed else gaps_may_be_answers(words))


def _may_abstain(others: set[str]) -> bool:
    """Beside other negative numbers, or beside 1 alone, -1 is a point on a scale."""
    return others != {"1"} and all((number(key) or 0) >= 0 for key in others)
