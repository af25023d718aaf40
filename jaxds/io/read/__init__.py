"""Read labels from the files and frames that people have.

Every input goes the same way: `sources` opens it as a `Table` of cells, a `Reading` says which
columns hold what, and `build` cleans and numbers the names. `layouts` chooses among the readings
of `proposals` by the agreement in a sample, and `doubts` shows the user those left open.
"""

import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from jaxds.data import REPEATS, SOFT, Annotations, in_fast_order
from jaxds.errors import SHOWN_NAMES, InputError, join, require_choice
from jaxds.io.read.build import build, in_order, with_classes
from jaxds.io.read.classes import declare
from jaxds.io.read.columns import matches
from jaxds.io.read.comparisons import Compared, find_compared
from jaxds.io.read.doubts import Adviser, SeveralQuestions
from jaxds.io.read.gold import read_answers
from jaxds.io.read.names import match_names
from jaxds.io.read.options import BESIDE, LAYOUTS, Options, as_list
from jaxds.io.read.ratings import as_ratings
from jaxds.io.read.sources import open_tables, paths_of, split
from jaxds.io.read.tables import find_all

__all__ = ["in_order", "make_options", "match_names", "read", "read_answers", "read_questions"]

Find = Callable[[Options], tuple[str, Any]]  # gives a question's name, and what was read
Questions = dict[str, tuple[Options, Annotations]]  # each with the options that pick it


def read(
    source: Any,
    *,
    task: Any = None,
    task_pattern: str | None = None,
    worker: Any = None,
    label: Any = None,
    classes: Iterable[Hashable] | None = None,
    repeats: str | None = None,
    layout: str | None = None,
    missing: Any = None,
    merge: bool = True,
    one_label: Hashable | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    frequency: Any = None,
    records: str | None = None,
    explode: Any = None,
    by: Any = None,
    cluster: Any = None,
    keep_columns: bool | Sequence[str] = False,
    label_covariates: Any = None,
    task_covariates: Any = None,
    worker_covariates: Any = None,
    ratings: bool = False,
) -> Annotations:
    """Read labels. What was skipped, merged or assumed is in the result's `notes`.

    Args:
        source: A path, a folder, a pattern, "-" for standard input, an open file, a pandas or
            Polars frame, a list of those, an array, (task, worker, label) rows, or `Annotations`.
        task: The task column, or several that name a task together. A column is given by its
            name, or as "#3" by its position from 0. "#" alone numbers the rows of each file.
        task_pattern: A regular expression. A task is named by the part of its name that matches
            the expression's group, or else the whole expression.
        worker: The worker column. In a wide table, the columns that are workers.
        label: The label column, or one of several questions or boxes to tick.
        classes: The classes in order. Other answers are skipped and counted.
        repeats: How a worker's repeated answers to a task count: they "share" one vote (the
            default), "all" count, or only the "first" or the "last" does.
        layout: "long" (a row an answer), "wide" (a row a task, under a header of workers),
            "matrix" (a row a task, with no names), "transposed" (a row a worker) or "counts" (a
            row a task, and the votes for each class). By default it is recognised.
        missing: The answers that mean no answer, besides an empty cell. They replace the
            defaults of wide tables (NA and the like) and of matrices (also -1).
        merge: Whether spellings such as "Cat" and "cat", or 1 and 1.0, are one class, and
            spaces around a name are dropped.
        one_label: For answers that list several labels, the one to aggregate as yes or no.
        separator: The character between the cells of a text file. By default it is recognised.
        encoding: The encoding of a text file, where it is not Unicode or Windows-1252.
        sheet: The sheet of a workbook, by name or by number from 1.
        frequency: The column that says how many times each row occurred.
        records: In JSON, the dotted path to the records.
        explode: The dotted path to a list, a text that joins values, or an object. Each element
            becomes a row, with its key or position in the column `<path>.key`. Several are paired.
        by: The column that gives each task a group, whose classes' shares a fit then compares.
            With several columns, each combination of their values is a group.
        cluster: The column, or several, that says which tasks share a prompt or a document.
        keep_columns: Keep every other column that has one value for each task, or the columns
            that are named. The tables of labels and outcomes then have them too.
        label_covariates: A column, or several, that describes each answer, such as its time. Each
            becomes an array in the result's field of the same name. Numbers are floats, dates are
            seconds since 1970, and text is positions in the result's `levels`.
        task_covariates: The same for columns that have one value for each task.
        worker_covariates: The same for columns that have one value for each worker.
        ratings: Numbers with many values, or with decimals, are ratings on a scale. They are
            rounded to at most 26 points. `auto` reads them so with `ordered=True`.

    Raises:
        InputError: The input is damaged or ambiguous. The message says where, and what to do.
    """
    data = read_unrounded(**locals())
    return as_ratings(data, classes) if ratings else data


def read_packed(source: Any, ratings: bool = False, **options: Any) -> Annotations:
    """`read` for the command line, which needs neither the rows' order nor a tuple of tasks."""
    data = read_unrounded(source, ratings, **options, any_order=True)
    return as_ratings(data, options.get("classes")) if ratings else data


def read_unrounded(source: Any, ratings: bool = True, **keywords: Any) -> Annotations:
    """`read`, but ratings keep their values, for a caller that has its own points to round to."""
    options, repeats = make_options(ratings=ratings, **keywords), keywords.get("repeats")
    if not isinstance(source, Annotations):
        with _opened(source, options) as (find, adviser):
            return _finished(find(options)[1], adviser, options)
    if beside := [x for x in (*BESIDE, "keep_columns") if x in options.keywords()]:
        raise InputError(f"this data has no columns any more: give {beside[0]}= to `jaxds.read`")
    if source.repeats == SOFT and repeats is not None:
        raise InputError("soft labels say how much each answer counts: give no repeats=")
    data = source if options.classes is None else with_classes(source, options)
    return data if repeats is None else data.with_repeats(repeats)


def read_questions(source: Any, **options: Any) -> dict[str, Annotations]:
    """Read every question that the source asks of its tasks, by name.

    Questions are columns, groups of columns, the controls of an export, or boxes to tick, each
    of which is a question of yes or no. The keywords are those of `read`. With `label`, only
    that column and its boxes are read.
    """
    if isinstance(source, Annotations):
        return {"label": read(source, **options)}
    given = replace(make_options(**options), every_question=True)
    with _opened(source, given) as (find, adviser):
        questions = _each_question(find, given)
    return {name: _finished(data, adviser, x) for name, (x, data) in questions.items()}


def read_comparisons(source: Any, **keywords: Any) -> Compared:
    """Read comparisons of two items. The keywords are those of `rank`."""
    with _opened(source, options := Options(rank=True, **keywords)) as (find, _):
        return find(options)[1]


def _finished(data: Annotations, adviser: Adviser, options: Options) -> Annotations:
    """The labels with the names of their files, and the commands that their warnings offer."""
    names = [os.path.basename(os.path.abspath(path)) for path in adviser.paths if path != "-"]
    source = join(names[:SHOWN_NAMES], len(names)).encode(errors="replace").decode()
    data = data if options.any_order else replace(data, tasks=tuple(data.tasks))
    return replace(data, source=source, warnings=adviser.warnings(data.warnings, options))


@contextmanager
def _opened(source: Any, options: Options) -> Iterator[tuple[Find, Adviser]]:
    """Give the means to read a source with any options, and add tried commands to a refusal."""
    members, paths = split(source), paths_of(source)
    # Options may change how a file is opened. A pipe or an open file can only be read once.
    again = all(paths_of(one) and (os.path.isfile(one) or os.path.isdir(one)) for one in members)
    kept = None if again else [open_tables(one, options) for one in members]

    def find(options: Options) -> tuple[str, Any]:
        try:
            sources = kept or [open_tables(one, options) for one in members]
            if options.rank:
                return "", find_compared(sources, options)
            answers = find_all(sources, options)
        except InputError:
            if options.label is None or options.every_question or options.rank:
                raise
            boxes: Questions = {}
            with suppress(InputError):  # a box to tick is a question, though no column has its name
                boxes = _each_question(find, replace(options, label=None, every_question=True))
            if len(boxes) < 2 or len(hits := matches(list(boxes), options.label)) != 1:
                raise
            return str(options.label), list(boxes.values())[hits[0]][1]
        return answers.question, _counted(build(answers, options), options)

    adviser = Adviser(lambda other: find(replace(other, every_question=False))[1], paths)
    with adviser.refusals(options):
        yield find, adviser


def _counted(data: Annotations, options: Options) -> Annotations:
    """Apply the rule for repeats. Grouping the rows, as a large fit must, shows any."""
    if data.repeats == SOFT:
        return data
    if options.any_order and (grouped := in_fast_order(data)) is not data:
        grouped = grouped.with_repeats(REPEATS[0])
        if grouped.share is None:
            return replace(grouped, repeats=options.repeats)
    return data.with_repeats(options.repeats)


def _each_question(find: Find, options: Options, name: str = "") -> Questions:
    """Follow each refusal for several questions, with the options that it offers."""
    try:
        question, data = find(options)
        return {name or question: (options, data)}
    except SeveralQuestions as several:
        questions: Questions = {}
        for question, choice in several.questions.items():
            if (chosen := replace(options, **choice)) == options:
                raise
            questions |= _each_question(find, chosen, f"{name}.{question}" if name else question)
        return questions


def inherited_repeats(source: Any, earlier: str) -> str | None:
    """The `repeats=` with which to read further labels for a model or counts made with `earlier`.

    It is None, which changes nothing, for soft labels and for data that was given its own rule.
    """
    return None if isinstance(source, Annotations) and source.repeats != REPEATS[0] else earlier


def make_options(
    *, classes: Any = None, missing: Any = None, repeats: str | None = None, **others: Any
) -> Options:
    """Check the keywords of `read`."""
    require_choice("rule for repeats", repeats := "share" if repeats is None else repeats, REPEATS)
    if others.get("layout") is not None:
        require_choice("layout", others["layout"], LAYOUTS)
    gaps = None if missing is None else tuple(as_list(missing))
    return Options(classes=declare(classes), missing=gaps, repeats=repeats, **others)
