"""Turn the answers as typed into classes, or into probabilities of two classes."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

from jaxds.errors import SHOWN_NAMES, InputError, count, flag, join, listing, show
from jaxds.io.read import doubts
from jaxds.io.read.coded import EMPTY, Coded
from jaxds.io.read.doubts import ALL_QUESTIONS, NO_MERGE, SeveralQuestions, Unclear
from jaxds.io.read.evidence import classes_of
from jaxds.io.read.limits import MAX_CLASSES
from jaxds.io.read.names import id_key, label_key, match_names, number, plain, trim
from jaxds.io.read.nested import fields, find_separator, parse, parts, split
from jaxds.io.read.options import Options, as_list
from jaxds.io.read.ratings import as_numbers, looks_like_ratings
from jaxds.io.read.table import Answers, StrayAnswers

# A class has fewer spellings than this. So a column with this many times the limit of classes is
# refused as free text before any spellings are merged.
_SPELLINGS_A_CLASS = 10
# An answer is a stray if one worker alone gave it and a typical class is this much commoner.
_STRAY_RATIO = 10
_RARE = 0.05  # answers with several labels up to this share are slips, and no boxes to tick
# Merging this share of the answers, and so many, is more than tidying.
_LARGE_SHARE, _MANY = 0.25, 20
_YES_OR_NO = {"no", "yes"}, {"false", "true"}
_HARD = 0.1  # the least share of answers that must be classes; with fewer, all are ratings


class OutsideClasses(str):
    """The note on answers that are not a declared class. A saved model makes it a warning."""


def declare(classes: Any) -> tuple[Hashable, ...] | None:
    """Check the classes that the user declared."""
    if classes is None:
        return None
    names = list(map(plain, as_list(classes.split(",") if type(classes) is str else classes)))
    if isinstance(classes, set | frozenset):
        names.sort(key=class_order)
    if not names or any(name is None or trim(name) == "" for name in names):
        raise InputError("the declared classes must not be empty: write them as A,B,C")
    if len(names) > MAX_CLASSES:
        raise InputError(f"{len(names):,} classes are declared, and the limit is {MAX_CLASSES:,}")
    for key in (id_key, plain):  # Python also takes True for 1
        if twice := [name for name, uses in Counter(map(key, names)).items() if uses > 1]:
            raise InputError(f"the class {show(twice[0])} is declared twice")
    return tuple(trim(name) if isinstance(name, str) else name for name in names)


def find_classes(answers: Answers, options: Options) -> Coded:
    """Code the answers by class, emptying those to skip. Adds its notes to `answers`."""
    label = answers.label.keep(np.flatnonzero(answers.label.counts))
    refuse_free_text(answers.source, label.values, options)
    if options.missing:
        gaps = match_names(label.values, options.missing, labels=options.merge) >= 0
        answers.notes += [_skipped(label, gaps, "marked as missing")] if gaps.any() else []
        label = label.keep(np.flatnonzero(~gaps))
    lists = _in_parts(answers, label, options)
    if options.one_label is not None:
        label = _one_label(answers, lists, options.one_label)
    else:
        label = _single_labels(answers, label, lists)
    if options.classes is not None:
        return _declared(answers, label, options)
    if options.merge:
        label = merge_spellings(label, label_key, answers.notes, answers.warnings)
    _check_size(answers.source, label.values, MAX_CLASSES, options)
    order = sorted(range(len(label.values)), key=lambda at: class_order(label.values[at]))
    label = label.keep(np.array(order, int))
    doubts.note_odd_classes(answers, label, options)
    return label


def refuse_free_text(source: str, answers: Sequence[Any], options: Options) -> None:
    """Refuse more different answers than any merging could bring down to the limit."""
    if options.classes is None and options.one_label is None:
        _check_size(source, answers, MAX_CLASSES * _SPELLINGS_A_CLASS, options)


def stray_warnings(label: Coded, worker: Coded) -> list[str]:
    """Name the rare answers that only one worker gave: typos, or a model's error messages."""
    uses = label.counts
    ranked = np.sort(uses)
    # The size of the median answer's class. The 0.5 lets 1 answer be rare beside 5 in a small file.
    typical = ranked[np.searchsorted(np.cumsum(ranked), uses.sum() / 2)]
    rare = (uses > 0) & ((uses - 0.5) * _STRAY_RATIO <= typical)
    if not rare.any() or len(worker.values) < 2:
        return []
    rows = np.flatnonzero(rare[label.codes])
    givers = np.unique(label.codes[rows].astype(np.int64) << 32 | worker.codes[rows])
    classes, first, sizes = np.unique(givers >> 32, return_index=True, return_counts=True)
    strays = [
        f"{show(label.values[at])} ({'once' if uses[at] == 1 else count(uses[at], 'time')}, "
        f"by worker {show(worker.values[giver & 0xFFFFFFFF])})"
        for at, giver in zip(classes[sizes == 1], givers[first[sizes == 1]], strict=True)
    ]
    warning = StrayAnswers(
        f"Found {count(len(strays), 'stray answer')}, rare and given by one worker only: "
        f"{join(strays[:SHOWN_NAMES], len(strays))}. Each counts as a class. To skip them, "
        f"declare the real classes with {flag('classes', 'A,B,C')}."
    )
    return [warning] if strays else []


def class_order(name: Any) -> tuple[Any, ...]:
    """Numbers by value, then words by alphabet."""
    value = number(name)
    return (value is None, value or 0, label_key(name), repr(name))


def _check_size(source: str, answers: Sequence[Any], most: int, options: Options) -> None:
    if len(answers) > most and as_numbers(answers) is not None:
        if not options.ratings:
            raise InputError(f"{source}: {looks_like_ratings(len(answers))}.")
    elif len(answers) > most:
        raise InputError(
            f"{source} has {len(answers):,} different answers, such as "
            f"{show(answers[-1])}, and the limit is {MAX_CLASSES:,} classes. If these are "
            f"free text or ids, choose another column with {flag('label', 'COLUMN')}, or keep "
            f"only the real classes with {flag('classes', 'A,B,C')}."
        )


def _in_parts(answers: Answers, label: Coded, options: Options) -> Coded:
    """Each answer as the labels that it lists."""
    wanted = options.one_label
    guess = wanted is not None or (options.merge and options.classes is None)
    separator = find_separator(label, wanted) if guess else None
    listed = [split(value, separator) if separator else parts(value) for value in label.values]
    lists = Coded(label.codes, listed, label.times)
    objects = [any(map(fields, labels)) for labels in listed]
    if options.classes is None and 2 * label.counts[objects].sum() > label.counts.sum():
        row = int(np.isin(label.codes, np.flatnonzero(objects)).argmax())
        names = next(filter(None, map(fields, lists.at(row))))
        raise InputError(
            f"{answers.where(row)}: the answer is an object with the fields "
            f"{listing(names)}, and not a class. Spans, boxes and the like are not supported. "
            "Put the class of each answer into a column of its own."
        )
    return lists


def _single_labels(answers: Answers, label: Coded, lists: Coded) -> Coded:
    if all(items == (value,) for items, value in zip(lists.values, label.values, strict=True)):
        return label
    several = lists.where(lambda items: len(set(items)) > 1)
    if 0 < label.total(several) <= _RARE * label.counts.sum():
        rare = np.isin(np.arange(len(label.values)), label.codes[several])
        answers.notes.append(_skipped(label, rare, "with several labels"))
        label, lists = (x.keep(np.flatnonzero(~rare)) for x in (label, lists))
    elif several.any():
        items = tuple(dict.fromkeys(lists.at(row := int(several.argmax()))))
        boxes = {label_key(x): x for labels in lists.values for x in labels if x is not None}
        joined = isinstance(whole := label.at(row), str) and parse(whole) is whole
        raise SeveralQuestions(
            f"{answers.where(row)}: an answer holds several labels ({listing(items)}), and a task "
            "has one true class. Each label is a question of yes or no. Choose one, as in "
            f"{flag('one-label', shlex.quote(str(items[0])))}, or {ALL_QUESTIONS}."
            f"{f' If such an answer is one class, use {NO_MERGE}.' * joined}",
            {str(box): {"one_label": box} for box in sorted(boxes.values(), key=class_order)},
        )
    single = lists.map(lambda items: items[0] if items and trim(items[0]) != "" else None)
    if emptied := label.total(label.filled & ~single.filled):
        answers.notes.append(f"Skipped {count(emptied, 'empty answer')}.")
    return single


def yes_or_no_for(wanted: Hashable, labels: Sequence[Any]) -> str:
    return "yes" if label_key(wanted) in map(label_key, labels) else "no"


def _one_label(answers: Answers, label: Coded, wanted: Hashable) -> Coded:
    binary = label.map(partial(yes_or_no_for, wanted))
    if "yes" not in binary.values:
        seen = dict.fromkeys(part for value in label.values for part in value)
        raise InputError(
            f"{answers.source}: no answer holds the label {show(wanted)}. "
            f"The labels found are {listing(seen)}."
        )
    answers.notes.append(f"Read each answer as yes or no for the label {show(wanted)}.")
    return binary


def _declared(answers: Answers, label: Coded, options: Options) -> Coded:
    classes = list(options.classes or ())
    positions = match_names(label.values, classes, labels=options.merge)
    if label.values and (positions == EMPTY).all():
        raise InputError(
            f"{answers.source}: no answer is one of the expected classes ({listing(classes)}). "
            f"The answers found are {listing(label.values)}."
        )
    if (outside := positions == EMPTY).any():
        note = _skipped(label, outside, "outside the declared classes")
        answers.notes.append(OutsideClasses(note))
    uses = zip(label.values, positions, label.counts.tolist(), strict=True)
    _note_merged(answers.notes, [(old, classes[at], n) for old, at, n in uses if at != EMPTY])
    return label.recode(positions, classes)


def merge_spellings(
    label: Coded, key_of: Callable[[Any], str], notes: list[str], warnings: list[str]
) -> Coded:
    """Give all spellings of a name its commonest one."""
    uses = label.counts.tolist()
    spellings: dict[str, Counter[Any]] = defaultdict(Counter)
    for value, times in zip(label.values, uses, strict=True):
        spellings[key_of(value)][trim(value)] += times
    # Among equals, lower case comes first, so that the order of the rows decides nothing.
    names = {
        key: min(seen, key=lambda name: (-seen[name], len(str(name)), repr(name).swapcase()))
        for key, seen in spellings.items()
    }
    numbers = [key for key, name in names.items() if number(name) is not None]
    if not any("." in key for key in numbers):  # a gap makes pandas write class 2 as 2.0
        names |= {key: key for key in numbers if re.search("[.,]", str(names[key]))}
    changes = [
        (value, names[key_of(value)], times)
        for value, times in zip(label.values, uses, strict=True)
        if len(spellings[key_of(value)]) > 1 or (isinstance(value, str) and trim(value) != value)
    ]
    respelt = sum(times for old, new, times in changes if trim(old) != new)
    large = respelt >= max(_MANY, _LARGE_SHARE * sum(uses))
    _note_merged(warnings if large else notes, changes)
    return label.map(lambda value: names[key_of(value)])


def _note_merged(messages: list[str], changes: list[tuple[Any, Any, int]]) -> None:
    changes = [(old, new, times) for old, new, times in changes if old not in (new, str(new))]
    if changes:
        total = sum(times for _, _, times in changes)
        shown = [f"{show(x)} as {show(y)} ({n:,})" for x, y, n in changes[: 2 * SHOWN_NAMES]]
        messages.append(
            f"Merged spellings in {count(total, 'answer')}: read {join(shown, len(changes))}. "
            f"To keep them apart, use {NO_MERGE}."
        )


def _skipped(label: Coded, skipped: np.ndarray, reason: str) -> str:
    uses, positions = label.counts, np.flatnonzero(skipped)
    commonest = positions[np.argsort(-uses[positions], kind="stable")][:SHOWN_NAMES]
    shown = join([f"{show(label.values[at])} ({uses[at]:,})" for at in commonest], len(positions))
    return f"Skipped {count(int(uses[positions].sum()), 'answer')} {reason}: {shown}."


def round_probabilities(answers: Answers, options: Options) -> np.ndarray | None:
    """Replace any probabilities by their likelier class, and return the other one's share.

    Between two classes that are numbers, such as 1 and 2, the value 1.8 gives the second 80%.
    """
    label, worker = answers.label, answers.worker
    values = np.array([*map(number, label.values), None], float)
    if options.ratings or np.count_nonzero(fraction := values % 1 > 0) < 3:
        return None
    values, fraction = values[label.codes], fraction[label.codes]
    soft = np.isin(worker.codes, worker.codes[fraction])
    hard = classes_of(label.take(~soft).compact(), options.missing)
    classes = list(options.classes or sorted(hard.values, key=class_order))
    if len(classes) != 2 or hard.filled.sum() < _HARD * label.filled.sum():
        return None
    low, high = ends if (ends := as_numbers(classes)) is not None else (0, 1)
    second = np.where(soft, (values - low) / (high - low), np.nan)
    if (second < 0).any() or (second > 1).any():
        return None
    givers = listing(worker.take(soft).compact().values)
    if ends is None and options.classes is None and set(classes) not in _YES_OR_NO:
        raise Unclear(
            f"{answers.source}: {givers} gave probabilities, and the others {listing(classes)}. "
            f"Name the class of those probabilities last in {flag('classes', 'A,B')}.",
            [{"classes": tuple(classes)}, {"classes": tuple(classes[::-1])}],
        )
    spelled = {label_key(name): at for at, name in enumerate(label.values)}
    names = [label.values[spelled[x]] if x in spelled else x for x in classes]
    codes = np.where(np.isnan(second), label.codes, len(label.values) + (second > 0.5))
    answers.label = Coded(codes, [*label.values, *names]).map(lambda name: name)
    answers.notes.append(f"Read the numbers of {givers} as the probability of {show(names[1])}.")
    return np.nan_to_num(np.minimum(second, 1 - second))
