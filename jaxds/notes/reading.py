"""What reading skipped, merged, assumed or found suspicious.

Where the names can be millions, a note takes their number and only the first few.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from jaxds.notes import note
from jaxds.notes.phrases import SHOWN_NAMES, count, flag, join, listing, show

Names = Sequence[Any]
Roles = Mapping[str, Names]  # the names of the task's, the worker's and the label's columns
Uses = Sequence[tuple[Any, int]]  # answers, each with the number of times that it was given
_NO_MERGE = "--no-merge (merge=False in Python)"


@note
def in_file(source: str, told: str) -> str:
    """Another note, about one of several files."""
    return f"{source}: {told}"


# Finding the table.


@note
def not_unicode(names: Names) -> str:
    return (
        f"The text is not Unicode, so it was read as Windows-1252, which gives {listing(names)}. "
        f"If that looks wrong, give its {flag('encoding', 'NAME')}, such as cp1250, cp1251, gbk "
        "or shift_jis. If it looks right, --encoding cp1252 confirms it."
    )


@note
def quotes_as_text() -> str:
    return "Read quotation marks as ordinary text, since every line is a whole row."


@note
def chosen_sheet(source: str) -> str:
    return f"Read {source}, and none of the other sheets."


@note
def title_rows(rows: int, first: str) -> str:
    return f"Skipped {count(rows, 'row')} above the table, starting with {show(first)}."


@note
def units_row(place: str) -> str:
    return f"Skipped the row of units or dashes at {place}."


@note
def totals_row(name: str, place: str) -> str:
    return f"Skipped the row of totals {show(name)} at {place}."


@note
def repeated_headers(rows: int) -> str:
    return f"Skipped {count(rows, 'repeated header row')}."


# Finding its layout.


@note
def chosen_columns(roles: Roles) -> str:
    return f"Read {_roles(roles)}."


@note
def tool_export(tool: str, roles: Roles) -> str:
    return f"Read an export of {tool}: {_roles(roles)}."


@note
def no_draft_status() -> str:
    return "This layout has no status, so any drafts count as answers."


@note
def nested_keys() -> str:
    return "Read the outer keys as tasks and the inner keys as workers."


@note
def three_columns_as_long() -> str:
    return (
        "Took the three columns as (task, worker, label). If they are three workers, "
        f"use {flag('layout', 'matrix')}."
    )


@note
def three_columns_as_matrix() -> str:
    return (
        "Took the three columns as a table of tasks by workers. If they are (task, worker, "
        f"label), use {flag('layout', 'long')}."
    )


@note
def paired_columns(pairs: int) -> str:
    return f"Read {pairs} pairs of worker and label columns."


@note
def worker_from_file_name(worker: str) -> str:
    return f"There is no worker column, so the worker is {show(worker)}."


@note
def row_for_each_worker() -> str:
    return "Read a row for each worker, and a column for each task."


@note
def row_for_each_task(task_columns: Names, workers: Names | None, empty_cells: int) -> str:
    """`workers` is None where the table has no header."""
    tasks = "named in the column without a header" if task_columns else "numbered from 0"
    if workers is not None and any(name != "" for name in task_columns):
        tasks = f"named in {listing(task_columns)}"
    names = "there is no header" if workers is None else listing(workers)
    empty = f", with {count(empty_cells, 'empty cell')}" if empty_cells else ""
    return f"Read a row for each task ({tasks}) and a column for each worker ({names}){empty}."


@note
def unnamed_columns(workers: Names) -> str:
    return (
        "Some columns have no name of their own, and count as separate workers: "
        f"{listing(workers)}."
    )


@note
def columns_left_out(columns: Names) -> str:
    return (
        f"Left out {count(len(columns), 'column')} that seemed not to be a worker's: "
        f"{listing(columns)}. To choose the columns, use "
        f"{flag('layout', 'wide')} and {flag('worker', 'A,B,C')}."
    )


@note
def finer_tasks(task_column: Any, other_column: Any) -> str:
    return (
        f"Workers answer the same {show(task_column)} again for another {show(other_column)}. If "
        f"those are different tasks, use {flag('task', f'{task_column},{other_column}')}."
    )


# Skipped answers.


@note
def empty_rows(rows: int) -> str:
    return f"Skipped {count(rows, 'empty row')}."


@note
def empty_answers(answers: int) -> str:
    return f"Skipped {count(answers, 'empty answer')}."


@note
def skipped_by_tool(answers: int, status: str) -> str:
    return f"Skipped {count(answers, 'answer')} marked as {status}."


@note
def skipped_gap_words(answers: int, words: Names) -> str:
    return (
        f"Skipped {count(answers, 'answer')} written as {listing(words)}, which means no answer "
        f"unless {flag('missing', repr(''))} is given."
    )


@note
def marked_as_missing(answers: int, distinct: int, commonest: Uses) -> str:
    return _skipped(answers, "marked as missing", distinct, commonest)


@note
def outside_declared_classes(answers: int, distinct: int, commonest: Uses) -> str:
    return _skipped(answers, "outside the declared classes", distinct, commonest)


@note
def no_answer_in_classes(source: str, classes: Names, found: Names, whose: str = "declared") -> str:
    """The message of an error, which a saved model words again for its own classes."""
    return (
        f"{source}: no answer is one of the {whose} classes ({listing(classes)}). "
        f"The answers found are {listing(found)}."
    )


# Classes.


@note
def yes_or_no(label: Any) -> str:
    return f"Read each answer as yes or no for the label {show(label)}."


@note
def merged_spellings(answers: int, spellings: int, first: Sequence[tuple[Any, Any, int]]) -> str:
    """Each of `first` is a spelling, its class and its number of answers."""
    shown = [f"{show(old)} as {show(new)} ({times:,})" for old, new, times in first]
    return (
        f"Merged spellings in {count(answers, 'answer')}: read {join(shown, spellings)}. "
        f"To keep them apart, use {_NO_MERGE}."
    )


@note
def stray_answers(strays: int, first: Sequence[tuple[Any, int, Any]]) -> str:
    """Each of `first` is an answer, how often it was given, and by whom."""
    shown = [
        f"{show(answer)} ({'once' if times == 1 else count(times, 'time')}, "
        f"by worker {show(worker)})"
        for answer, times, worker in first
    ]
    return (
        f"Found {count(strays, 'stray answer')}, rare and given by one worker only: "
        f"{join(shown, strays)}. Each counts as a class. To skip them, "
        f"declare the real classes with {flag('classes', 'A,B,C')}."
    )


@note
def text_among_numbers(classes: Names) -> str:
    return (
        f"The classes are numbers, except {listing(classes)}, read as text and put last. To set "
        f"the order, use {flag('classes', 'A,B,C')}."
    )


@note
def gap_word_as_class(name: Any, answers: int, place: str) -> str:
    return (
        f"{show(name)} counts as a class ({count(answers, 'answer')}, first at {place}). If it "
        f"means no answer, treat it as missing with {flag('missing', show(name))}."
    )


@note
def minus_one_as_class() -> str:
    return (
        "-1 counts as a class here. If it means no answer, as in a Snorkel matrix, use "
        "--missing=-1 (missing= in Python)."
    )


# Tasks and workers. `role` says which.


@note
def without_answers(role: str, number: int, first: Names) -> str:
    outcome = "no label" if role == "task" else "no confusion matrix"
    return (
        f"{count(number, role)} {'has' if number == 1 else 'have'} no usable answer, "
        f"and so {outcome}: {_some(first, number)}."
    )


@note
def tidied_names(role: str, number: int, old: Any, new: Any) -> str:
    return (
        f"Tidied the spelling of {count(number, f'{role} name')}, such as {show(old)} to "
        f"{show(new)}. To keep names as typed, use {_NO_MERGE}."
    )


@note
def names_in_several_cases(role: str, number: int, example: Names) -> str:
    return (
        f"Found {count(number, f'{role} name')} in more than one letter case, such as "
        f"{listing(example)}. Ids are compared letter for letter, so these count as different "
        f"{role}s. If they are the same, spell them alike."
    )


# Known answers.


@note
def gold_found(tasks: int) -> str:
    return f"Found known answers for {count(tasks, 'task')}."


@note
def gold_left_out(tasks: int, first: Names) -> str:
    return (
        f"Left out the known answers of {count(tasks, 'task')}, which contradict each other or "
        f"are not among the classes: {_some(first, tasks)}."
    )


@note
def gold_not_streamed() -> str:
    return "The known answers in the input are not used."


@note
def gold_not_used() -> str:
    return "the known answers in the input are not used: --export-gold fits with them"


@note
def gold_not_scored(tasks: int) -> str:
    return f"only tasks that are not gold are scored: {count(tasks, 'task')} left out"


# Reading for a saved model.


@note
def outside_model_classes(answers: int, distinct: int, commonest: Uses) -> str:
    return _skipped(answers, "outside the model's classes", distinct, commonest)


@note
def unseen_workers(unseen: int, workers: int, first: Names) -> str:
    return (
        f"{unseen:,} of {count(workers, 'worker')} unseen by the model, each counted as its "
        f"average worker: {_some(first, unseen)}"
    )


@note
def no_rule_for_further_tasks(method: str) -> str:
    return (
        f"{method} has no rule for further tasks, so these labels are the posterior "
        "under its confusion matrices and may differ from those of a fit"
    )


def _some(first: Names, total: int) -> str:
    return join([show(name) for name in first[:SHOWN_NAMES]], total)


def _roles(roles: Roles) -> str:
    return ", ".join(f"the {role} from {listing(names)}" for role, names in roles.items())


def _skipped(answers: int, reason: str, distinct: int, commonest: Uses) -> str:
    shown = [f"{show(answer)} ({times:,})" for answer, times in commonest]
    return f"Skipped {count(answers, 'answer')} {reason}: {join(shown, distinct)}."
