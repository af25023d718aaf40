"""Build `Annotations`: from the answers in a table, or from labels that were read before."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jaxds.data import SOFT, Annotations, Names, PackedNames, first_answers, take_labels, take_names
from jaxds.errors import SHOWN_NAMES, InputError, count, flag, join, listing, show
from jaxds.io.read.beside import read_beside
from jaxds.io.read.classes import find_classes, round_probabilities, stray_warnings, yes_or_no_for
from jaxds.io.read.coded import Coded, count_pairs, is_tidy
from jaxds.io.read.doubts import NO_MERGE
from jaxds.io.read.names import guarded_names, id_key, match_names, number, trim
from jaxds.io.read.nested import parts, unwrap
from jaxds.io.read.options import ORDER, Options
from jaxds.io.read.ratings import as_numbers
from jaxds.io.read.table import Answers, DoubtfulClass, Table


def build(answers: Answers, options: Options, earlier: Annotations | None = None) -> Annotations:
    """Clean the names, drop the rows without an answer, and number what is left.

    The answers may be those of `earlier` data, whose shares and covariates then follow them.
    """
    other = round_probabilities(answers, options) if earlier is None else None
    kept, task, worker, label = clean(answers, options)
    gold = _gold(answers, task.values, label.values, options.one_label)
    fields = read_beside(answers, kept, task, worker) if answers.beside else {}
    tasks = task.values if isinstance(task.values, PackedNames) else tuple(task.values)
    names = tasks, tuple(worker.values), tuple(label.values)
    fields["grades"] = find_grades(label.values, answers.label.order, options)
    fields |= {"notes": tuple(answers.notes), "warnings": tuple(answers.warnings)}
    data = Annotations(task.codes, worker.codes, label.codes, None, *names, gold=gold, **fields)
    if other is not None and len(data.classes) == 2:
        return _share_votes(data.with_repeats(options.repeats), other[kept])
    if earlier is None:
        return data
    has_rows = earlier.task_covariates or earlier.position is not None
    rows = match_names(data.tasks, earlier.tasks, labels=False) if has_rows else ()
    order = {x: y[rows] for x in ORDER if (y := getattr(earlier, x)) is not None}
    workers = match_names(data.workers, earlier.workers, labels=False)
    return replace(
        data,
        share=None if earlier.share is None else earlier.share[kept],
        value=None if earlier.value is None else earlier.value[kept],
        read_with=earlier.read_with,
        **order,
        label_covariates={name: x[kept] for name, x in earlier.label_covariates.items()},
        task_covariates={name: x[rows] for name, x in earlier.task_covariates.items()},
        worker_covariates={name: x[workers] for name, x in earlier.worker_covariates.items()},
        **{x: getattr(earlier, x) for x in ("levels", "groups", "clusters", "columns", "source")},
    )


def _share_votes(data: Annotations, other: np.ndarray) -> Annotations:
    """Give this share of each vote to the other class, as a further label."""
    split, votes = np.flatnonzero(other), 1 if data.share is None else data.share
    both = take_labels(data, np.r_[np.arange(len(data)), split])
    share = np.r_[votes * (1 - other), (votes * other)[split]]
    answer = np.r_[data.answer, 1 - data.answer[split]]
    return replace(both, answer=answer, share=share, repeats=SOFT)


def clean(answers: Answers, options: Options) -> tuple[np.ndarray, Coded, Coded, Coded]:
    """Which rows hold an answer, and their tasks, workers and classes. Adds to the notes."""
    if (empty := ~answers.label.filled).any():
        blank = empty & ~answers.task.filled & ~answers.worker.filled
        for rows, noun in ((blank, "empty row"), (empty & answers.worker.filled, "empty answer")):
            if skipped := answers.label.total(rows):
                answers.notes.append(f"Skipped {count(skipped, noun)}.")
    label = find_classes(answers, options)
    if not (kept := label.filled).any():
        raise InputError(" ".join([f"{answers.source} holds no answers.", *answers.notes]))
    task, worker = (_ids(answers, role, kept, options) for role in ("task", "worker"))
    label = label if kept.all() else label.take(kept)
    if options.classes is None:
        answers.warnings += stray_warnings(label, worker)
    return kept, task, worker, label


def with_classes(data: Annotations, options: Options) -> Annotations:
    """Declare the classes of data that was read before."""
    if tuple(data.classes) == options.classes:
        return data if data.grades is None else replace(data, grades=None)
    pairs = (data.task, data.tasks), (data.worker, data.workers), (data.answer, data.classes)
    task, worker, label = (Coded(np.asarray(codes), list(names)) for codes, names in pairs)
    answers = Answers("the data", task, worker, label, "the data, row {}".format, list(data.notes))
    answers.warnings = [x for x in data.warnings if not isinstance(x, DoubtfulClass)]
    answers.gold, answers.wide = list(data.gold.items()), True
    answers.positional = all(str(name) == str(row) for row, name in enumerate(data.tasks))
    rebuilt = build(answers, options, data)
    # The ids are checked again, which would repeat the warnings about them.
    rebuilt = replace(rebuilt, warnings=tuple(dict.fromkeys(rebuilt.warnings)))
    if len(rebuilt) == len(data) or data.repeats == SOFT:
        return replace(rebuilt, repeats=data.repeats)
    return rebuilt.with_repeats(data.repeats)


def in_order(data: Annotations) -> Annotations:
    """The data with its classes in the order of grades, for a fit that takes them as ordered."""
    if data.grades is None:
        return data
    if not data.grades:
        raise unknown_order(data.classes)
    return with_classes(data, Options(classes=data.grades))


def unknown_order(classes: Sequence[Any]) -> InputError:
    return InputError(
        f"--ordered needs the order of the classes, and {listing(classes)} are only sorted by "
        f"alphabet. Give them from the lowest to the highest with {flag('classes', 'A,B,C')}."
    )


def find_grades(classes: Names, order: Names, options: Options) -> tuple[Any, ...] | None:
    """The order of these classes as grades: None if they are in it, and () if it is unknown."""
    if options.classes is not None or options.one_label is not None:
        return None
    if order and (match_names(classes, order, labels=True) >= 0).all():
        gaps = match_names(order, options.missing or (), labels=True) >= 0
        return tuple(name for name, gap in zip(order, gaps, strict=True) if not gap)
    # Single letters are in order too, and so are words with rising numbers, such as `1 - poor`.
    digits = [re.findall(r"-?\d+", str(name)) for name in classes]
    ranks = [int(numbers[0]) for numbers in digits if len(numbers) == 1]
    if len(classes) < 3 or all(number(name) is not None for name in classes):
        return None
    if len(set(ranks)) == len(classes):
        ranked = tuple(name for _, name in sorted(zip(ranks, classes, strict=True)))
        return None if ranks == sorted(ranks) else ranked
    return None if all(re.fullmatch("[A-Za-z]", str(name)) for name in classes) else ()


def _ids(answers: Answers, role: str, kept: np.ndarray, options: Options) -> Coded:
    """The tasks or the workers of the kept rows."""
    ids: Coded = getattr(answers, role)
    if (orphans := kept & ~ids.filled).any():
        row, others = int(orphans.argmax()), answers.label.total(orphans) - 1
        raise InputError(
            f"{answers.where(row)}: the answer {show(answers.label.at(row))} has no {role}"
            + f" (nor do {others:,} more)" * (others > 0)
            + f". Fill in the {role} or delete the row, or choose another column with "
            f"{flag(role, 'COLUMN')}."
        )
    if options.merge:
        ids = _unguarded(tidy_ids(ids, role, answers), answers, role)
    if not kept.all():
        ids = ids.take(kept)
    if not answers.wide and ids.is_compact:
        return ids
    if idle := take_names(ids.values, np.flatnonzero(ids.counts == 0)):
        answers.notes.append(without_answers(role, len(idle), idle))
        if answers.positional and role == "task":
            return ids
    if answers.wide:
        return ids.keep(np.flatnonzero(ids.counts)) if idle else ids
    return ids.compact()


def without_answers(role: str, number: int, first: Sequence[Any]) -> str:
    outcome = "no label" if role == "task" else "no confusion matrix"
    return (
        f"{count(number, role)} {'has' if number == 1 else 'have'} no usable answer, "
        f"and so {outcome}: {join(list(map(show, first[:SHOWN_NAMES])), number)}."
    )


def tidied_names(role: str, number: int, old: Any, new: Any) -> str:
    return (
        f"Tidied the spelling of {count(number, f'{role} name')}, such as {show(old)} to "
        f"{show(new)}. To keep names as typed, use {NO_MERGE}."
    )


def tidy_ids(ids: Coded, role: str, source: Answers | Table) -> Coded:
    """Join the spellings of each id. Any notes and warnings are added to the source's."""
    if not is_tidy(ids.values):
        chosen = choose_spellings(ids.values)
        if changed := [name for name in ids.values if chosen[id_key(name)] != name]:
            old = changed[0]
            source.notes.append(tidied_names(role, len(changed), old, chosen[id_key(old)]))
        ids = ids.map(lambda name: chosen[id_key(name)])
    _warn_of_twins(source, ids.values, role)
    return ids


def _unguarded(ids: Coded, answers: Answers, role: str) -> Coded:
    """Join `'=a`, as the report's page saves it, to `=a`, unless that makes answers repeat."""
    if not (bare := guarded_names(ids.values)):
        return ids
    names, other = set(ids.values), answers.worker if role == "task" else answers.task
    joined = ids.map(lambda name: bare[name] if bare.get(name) in names else name)
    return joined if count_pairs(joined, other) == count_pairs(ids, other) else ids


def choose_spellings(names: Sequence[Any]) -> dict[str, Any]:
    """For each id's key, its first spelling in normal form, or else its first spelling."""
    chosen: dict[str, Any] = {}
    for name in sorted(map(trim, names), key=lambda name: str(name) != id_key(name)):
        chosen.setdefault(id_key(name), name)
    return chosen


def _warn_of_twins(source: Answers | Table, names: Sequence[Any], role: str) -> None:
    """Warn of ids that differ only in letter case. Generated keys may, so they are not merged."""
    if isinstance(names, PackedNames):
        capitals = names.column.str.contains("[A-Z]").any()
        if not capitals or names.column.str.to_lowercase().n_unique() == len(names):
            return
    if set(map(type, names)) != {str} or (text := "".join(names)) in (text.lower(), text.upper()):
        return
    if not (twins := [key for key, uses in Counter(map(str.lower, names)).items() if uses > 1]):
        return
    source.warnings.append(
        f"Found {count(len(twins), f'{role} name')} in more than one letter case, such as "
        f"{listing(x for x in names if x.lower() == twins[0])}. Ids are compared letter for "
        f"letter, so these count as different {role}s. If they are the same, spell them alike."
    )


def _gold(answers: Answers, tasks: Names, classes: Names, one_label: Hashable) -> dict[Any, Any]:
    """Keep the known answers that are a class and do not contradict each other."""
    if not answers.gold:
        return {}
    names, given = zip(*answers.gold, strict=True)
    values = [unwrap(x) if one_label is None else yes_or_no_for(one_label, parts(x)) for x in given]
    known: dict[int, set[int]] = defaultdict(set)
    matches = match_names(names, tasks, labels=False), match_names(values, classes, labels=True)
    for task, answer in zip(*matches, strict=True):
        if task >= 0:
            known[task].add(answer)
    unanimous = {task: min(labels) for task, labels in known.items() if len(labels) == 1}
    gold = {tasks[task]: classes[at] for task, at in unanimous.items() if at >= 0}
    if gold:
        answers.notes.append(f"Found known answers for {count(len(gold), 'task')}.")
    if unusable := [tasks[task] for task in known if tasks[task] not in gold]:
        answers.warnings.append(
            f"Left out the known answers of {count(len(unusable), 'task')}, which contradict each "
            f"other or are not among the classes: {listing(unusable)}."
        )
    return gold


def side_by_side(judges: Annotations, people: Annotations, ordered: bool) -> Annotations:
    """The judges are the first workers. Of repeated answers only the first that counts is kept."""
    task = match_names(people.tasks, judges.tasks, labels=False)
    if not judges.answered()[task[task >= 0]].any():
        raise InputError(
            f"the people answered none of the judges' tasks. They have {listing(people.tasks, 3)}, "
            f"and the judges {listing(judges.tasks, 3)}."
        )
    classes, of_judges, of_people = _classes(judges, people, ordered)
    judge_rows, people_rows = first_answers(judges), first_answers(people)
    warnings = []
    if absent := take_names(people.tasks, np.flatnonzero(task < 0)):
        task[task < 0] = len(judges.tasks) + np.arange(len(absent))
        warnings.append(
            f"found {count(len(absent), 'task')} of the people that no judge answered: "
            f"{listing(absent)}"
        )
    if not ordered and (more := classes[len(judges.classes) :]):
        warnings.append(
            f"the people answer {listing(more)}, which no judge does. If that means one of "
            f"{listing(judges.classes)}, write them alike"
        )
    labels = (
        np.r_[judges.task[judge_rows], task[people.task[people_rows]]],
        np.r_[judges.worker[judge_rows], len(judges.workers) + people.worker[people_rows]],
        np.r_[of_judges[judges.answer[judge_rows]], of_people[people.answer[people_rows]]],
    )
    names = (*judges.tasks, *absent), (*judges.workers, *people.workers), classes
    both = Annotations(*labels, None, *names, clusters=judges.clusters, warnings=tuple(warnings))
    return both.select(np.isin(np.arange(len(both.tasks)), task[people.task[people_rows]]))


def of_workers(data: Annotations, chosen: np.ndarray) -> Annotations:
    """The labels of the marked workers, with every task and class."""
    data = take_labels(replace(data, worker_covariates={}), chosen[data.worker])
    workers = take_names(data.workers, np.flatnonzero(chosen))
    return replace(data, worker=(np.cumsum(chosen) - 1)[data.worker], workers=workers)


def _classes(judges: Annotations, people: Annotations, ordered: bool) -> tuple[Names, Any, Any]:
    """All classes, and the positions among them of the judges' and of the people's."""
    of_people = match_names(people.classes, judges.classes, labels=True)
    more = take_names(people.classes, np.flatnonzero(of_people < 0))
    classes, of_judges = (*judges.classes, *more), np.arange(len(judges.classes))
    of_people[of_people < 0] = len(of_judges) + np.arange(len(more))
    if ordered and (values := as_numbers(classes)) is not None:
        rank = np.argsort(order := np.argsort(values))
        return tuple(take_names(classes, order)), rank[of_judges], rank[of_people]
    if len(more) == len(people.classes) or (ordered and more):
        raise InputError(
            f"the people answer {listing(people.classes)}, and the judges "
            f"{listing(judges.classes)}. Write the classes alike, and declare them all with "
            "--classes (classes= in Python)."
        )
    return classes, of_judges, of_people
