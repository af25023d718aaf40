"""What reading skipped, merged, assumed or found suspicious.

Where the names can be millions, a note takes their number and only the first few.
"""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from jaxds.notes import note
from jaxds.notes.phrases import SHOWN_COLUMNS, SHOWN_NAMES, count, flag, join, listing, show, typed

Names = Sequence[Any]
Roles = Mapping[str, Names]  # the names of the task's, the worker's and the label's columns
Uses = Sequence[tuple[Any, int]]  # answers, each with the number of times that it was given
_NO_MERGE = "--no-merge (merge=False in jaxds.read)"
_ALL_QUESTIONS = "fit them all with `jaxds fit --all-questions` (jaxds.fit_questions in Python)"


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
def zero_bytes() -> str:
    return (
        "Dropped the zero bytes in the text. If it is UTF-16 without a byte-order mark, give "
        f"{flag('encoding', 'utf-16-le')} or utf-16-be."
    )


@note
def records_under(path: str) -> str:
    return f"Read the records under {show(path)}. For others, use {flag('records', 'PATH')}."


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
def closing_fence(place: str) -> str:
    return f"Skipped the Markdown fence at {place}."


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


def not_classes(source: str, tool: str, what: str) -> str:
    """The message of an error."""
    return (
        f"{source} holds {what} made in {tool}, which are not supported: jaxds needs one class for "
        "the whole task."
    )


@note
def survey_export(tool: str) -> str:
    return f"Read an export of {tool}."


@note
def skipped_respondents(rows: int, status: str) -> str:
    return f"Skipped {count(rows, 'response')} marked as {status}."


@note
def no_draft_status() -> str:
    return "This layout has no status, so any drafts count as answers."


@note
def nested_keys(turned: bool) -> str:
    outer, inner = ("workers", "tasks") if turned else ("tasks", "workers")
    return f"Read the outer keys as {outer} and the inner keys as {inner}."


@note
def three_columns(as_rows: bool) -> str:
    ways = ["(task, worker, label)", "three workers"][:: 1 if as_rows else -1]
    other = flag("layout", "matrix" if as_rows else "long")
    return f"Took the three columns as {ways[0]}. If they are {ways[1]}, use {other}."


@note
def paired_columns(pairs: int) -> str:
    return f"Read {pairs} pairs of worker and label columns."


@note
def rows_and_columns(turned: bool, key: Names, columns: Names, empty_cells: int) -> str:
    """`columns` is empty where the table has no header."""
    row, column = ("worker", "task") if turned else ("task", "worker")
    names = "named in the column without a header" if key else "numbered from 0"
    names = f"named in {listing(key)}" if columns and any(name != "" for name in key) else names
    empty = f", with {count(empty_cells, 'empty cell')}" if empty_cells else ""
    return (
        f"Read a row for each {row} ({names}) and a column for each {column} "
        f"({listing(columns) or 'there is no header'}){empty}."
    )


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
def worker_for_each_table(workers: Names, sheets: bool) -> str:
    kind = "sheet" if sheets else "file"
    return f"There is no worker column, so each {kind} is a worker: {listing(workers)}."


@note
def sheets_left_out(sources: Names) -> str:
    return f"Left out {join(sources[:SHOWN_NAMES], len(sources), '; ')}."


@note
def written_once(columns: Names) -> str:
    return f"Read each empty cell in {listing(columns)} as the name above it."


@note
def repeated_rows(column: Any, rows: int) -> str:
    return f"Repeated each row as often as {show(column)} says, which makes {count(rows, 'row')}."


@note
def counts_of_votes(classes: Names) -> str:
    return (
        f"Read counts of votes for {listing(classes)}. They name no workers, so the votes are "
        "dealt at random to 'vote 1', 'vote 2' and so on, whose figures describe the whole crowd."
    )


@note
def file_for_each_task() -> str:
    return "Each file is one task, and gives it its name."


# Checking a reading against the data. The readings that were tried follow, as commands.


def command(paths: Sequence[str], keywords: Mapping[str, Any], name: str = "fit") -> str:
    """What to type for a reading: a command for files, and otherwise a call."""
    if not paths:
        arguments = "".join(f", {key}={x!r}" for key, x in keywords.items())
        return f"jaxds.{'read' if name == 'fit' else name}(data{arguments})"
    files = ["./" * (path != "-" and path.startswith("-")) + path for path in paths]
    return f"jaxds {name} {shlex.join(files)} {_flags(keywords)}".rstrip()


def rank_command(paths: Sequence[str], keywords: Mapping[str, Any]) -> str:
    """What to type to rank the same input, with those keywords of a reading that `rank` has."""
    shared = "worker", "label", "frequency", "separator", "encoding", "sheet"
    return command(paths, {x: keywords[x] for x in shared if keywords.get(x) is not None}, "rank")


def what_it_reads(sizes: str, alpha: float | None, workers: Names, classes: Names) -> str:
    agreement = "no agreement to measure" if alpha is None else f"alpha {alpha:.3f}"
    return f"reads {sizes}; {agreement}; workers {listing(workers, 3)}; classes {listing(classes)}"


def no_clear_reading(source: str, lacking: Sequence[str], columns: str) -> str:
    """The message of an error."""
    if not lacking:
        return f"{source} can be read in more than one way. {columns}"
    return (
        f"{source} has no {' or '.join(lacking)} column. {columns} Name "
        f"{'it' if len(lacking) == 1 else 'them'} with {flag(lacking[0], 'COLUMN')}"
        f"{' and the like' * (len(lacking) > 1)}."
    )


@note
def better_reading(earlier: Mapping[str, Any]) -> str:
    return (
        "Took other tasks than the names or the shape suggest, since the answers to them agree far "
        f"better. To undo that, use {_flags(earlier)}."
    )


@note
def agreement_by_chance(alpha: float) -> str:
    return (
        f"Workers agree no more than by chance (alpha {alpha:.2f}), so the tasks, the workers or "
        "the labels may be read from the wrong place."
    )


@note
def better_agreement(alpha: float | None) -> str:
    flaw = (
        "No task has two workers" if alpha is None else f"Workers agree little (alpha {alpha:.2f})"
    )
    return f"{flaw} in this reading, unlike in another."


@note
def many_repeats(share: float) -> str:
    return (
        f"In {share:.0%} of the answers a worker answers a task again, so different tasks or "
        "workers may have one name."
    )


@note
def side_by_side(left: Any, right: Any) -> str:
    return (
        f"The rows are side-by-side comparisons of {show(left)} and {show(right)}, and labels for "
        "such pairs are no ranking of the items. To rank them, use:"
    )


@note
def class_by_chance(name: Any) -> str:
    return (
        f"Workers agree on {show(name)} only by chance, and well on the other classes. If it means "
        f"no answer, use {flag('missing', _quoted(name))}; --missing '' keeps it a class."
    )


@note
def may_be_questions(questions: Names) -> str:
    return (
        f"The columns seem to answer different questions: {listing(questions)}. If so, choose one, "
        f"or {_ALL_QUESTIONS}."
    )


@note
def label_constant_in_tasks(label: Any, rival: Any) -> str:
    return f"{show(label)} never differs within a task, as the truth would, and {show(rival)} does."


@note
def may_be_no_worker(column: Any, computed: bool) -> str:
    cause = "follows from the others" if computed else "agrees with the others only by chance"
    return f"The column {show(column)} {cause}, so it may not be a worker's."


@note
def may_be_frequency(column: Any, names_tasks: bool = False) -> str:
    if names_tasks:
        return (
            f"A row that stands for several tasks cannot name one. {show(column)} may count votes."
        )
    return f"No two rows have the same answers, so {show(column)} may say how often each occurred."


@note
def gaps_may_be_answers(words: Names) -> str:
    return (
        f"Workers agree on {listing(words)} as on a class, though it usually means no answer. Say "
        f"which answers mean none with {flag('missing', 'A,B')}; --missing '' keeps them all."
    )


@note
def spellings_kept_apart(spellings: Names) -> str:
    return (
        f"Merged {listing(spellings)}, but the same workers use each, and agree on where. If they "
        f"are different classes, use {_NO_MERGE}."
    )


@note
def failure_as_class(name: Any, answers: int, place: str) -> str:
    return (
        f"{show(name)} counts as a class ({count(answers, 'answer')}, first at {place}), but looks "
        f"like a failure and not a verdict. To skip it, use {flag('missing', _quoted(name))}; "
        "--missing '' confirms that it is a class."
    )


# Questions.


@note
def several_questions(source: str, questions: Names) -> str:
    return (
        f"{source} holds several questions: {listing(questions, SHOWN_COLUMNS)}. Choose one with "
        f"{flag('label', 'NAME')}, or {_ALL_QUESTIONS}."
    )


@note
def several_labels(place: str, labels: Names, in_text: bool) -> str:
    whole = f" If such an answer is one class, use {_NO_MERGE}." if in_text else ""
    return (
        f"{place}: an answer holds several labels ({listing(labels)}), and a task has one true "
        f"class. Each label is a question of yes or no. Choose one, as in "
        f"{flag('one-label', shlex.quote(str(labels[0])))}, or {_ALL_QUESTIONS}.{whole}"
    )


@note
def further_questions(columns: Names) -> str:
    return (
        f"Workers also agree on {listing(columns)}. Choose another question, as in "
        f"{flag('label', typed(columns[0]))}, or {_ALL_QUESTIONS}."
    )


@note
def order_unknown(classes: Names) -> str:
    return (
        f"--ordered needs the order of the classes, and {listing(classes)} are only sorted by "
        f"alphabet. Give them from the lowest to the highest with {flag('classes', 'A,B,C')}."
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
        f"means no answer, treat it as missing with {flag('missing', _quoted(name))}."
    )


@note
def minus_one_as_class() -> str:
    return (
        "-1 counts as a class here. If it means no answer, as in a Snorkel matrix, use "
        f"{flag('missing', '-1')}."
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


def _flags(keywords: Mapping[str, Any]) -> str:
    """Write keywords of `jaxds.read` as flags."""
    words = []
    for name, value in keywords.items():
        if isinstance(value, bool):
            words.append(
                {"merge": "--no-merge", "ratings": "--ordered"}.get(name, "--keep-columns")
            )
        elif value is not None and not name.endswith("_covariates"):
            text = typed(*value) if isinstance(value, list | tuple) else shlex.quote(str(value))
            words.append(
                f"--{name.replace('_', '-')}{'=' if text.lstrip(chr(39))[:1] == '-' else ' '}{text}"
            )
    return " ".join(words)


def _quoted(name: Any) -> str:
    """A value for a flag, in quotes even where a shell needs none."""
    text = typed(name)
    return text if text[0] in "'-" else f"'{text}'"


def _some(first: Names, total: int) -> str:
    return join([show(name) for name in first[:SHOWN_NAMES]], total)


def _roles(roles: Roles) -> str:
    return ", ".join(f"the {role} from {listing(names)}" for role, names in roles.items())


def _skipped(answers: int, reason: str, distinct: int, commonest: Uses) -> str:
    shown = [f"{show(answer)} ({times:,})" for answer, times in commonest]
    return f"Skipped {count(answers, 'answer')} {reason}: {join(shown, distinct)}."
