"""Doubts about what was read, and advice on them in the form of commands that were tried."""

import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxds.checks.agreement import agreement as exact_agreement
from jaxds.data import SOFT, first_answers, take_labels
from jaxds.errors import InputError, count, flag, listing, show, typed
from jaxds.io.read import evidence
from jaxds.io.read.coded import Coded
from jaxds.io.read.evidence import WEAK, WELL, Agreement, agreement, classes_of, cross, sizes
from jaxds.io.read.names import GAP_WORDS, label_key, match_names, number, trim
from jaxds.io.read.options import ORDER, Options, as_list
from jaxds.io.read.table import Answers, Choice, Doubt, DoubtfulClass, Table

Trials = Iterator[tuple[str, Agreement]]  # each command with what it read, and how well
_SHOWN = 6
NO_MERGE = "--no-merge (merge=False in jaxds.read)"
ALL_QUESTIONS = "fit them all with `jaxds fit --all-questions` (jaxds.fit_questions in Python)"
_SWITCHES = {"merge": "--no-merge", "ratings": "--ordered", "keep_columns": "--keep-columns"}
# These often mean a gap too, but are just as often an answer.
_POSSIBLE_GAPS = GAP_WORDS | {"none", "nil", "missing", "-", "--", "?", "."}
# What a spreadsheet or a program writes where it failed. "Fail" alone is a verdict.
_FAILURE = re.compile(
    r"#(div/0!|value!|ref!|name\?|num!|null!|spill!)|\W*(error|exception|timeout|timed out"
    r"|(api|parse|parsing|server|http|connection|timeout|rate[ _-]?limit)[ _-]?(error|fail\w+)"
    r"|rate[ _-]?limit\w*)(\W*|:.*)"
)
_NO_ERROR = re.compile(r"no\W*_?errors?")
_NEARLY_NONE = 0.05  # of the tasks
_RUN = 5  # tasks; a shorter outage cannot be told from chance
_MOST_CLASSES = 200  # in a sample; with more, none has enough answers to judge


class Unclear(InputError):
    """The input can be read in several ways, or in none without a choice."""

    def __init__(self, cause: str, choices: Iterable[Choice] = ()) -> None:
        super().__init__(cause)
        self.choices = list(choices)  # the best first


class SeveralQuestions(Unclear):
    """The input holds several questions, and none was chosen."""

    def __init__(self, cause: str, questions: Mapping[str, Choice]) -> None:
        self.questions = questions  # for each name, the keywords that pick it
        super().__init__(cause, self.questions.values())


def hesitate(table: Table, cause: str, choices: Sequence[Choice], *, refuse: bool) -> Table:
    """Refuse a doubtful reading, or give its table a warning."""
    if refuse:
        raise Unclear(f"{table.source}: {cause}", choices)
    return replace(table, warnings=[*table.warnings, Doubt(cause, *choices)])


class Adviser(NamedTuple):
    """Tries the readings that a refusal or a warning offers, and adds those that work to it."""

    attempt: Callable[[Options], Any]  # gives labels, or comparisons
    paths: Sequence[str]  # as they were given; none where the source is in memory
    part: str = ""  # which rows are tried, if not all

    @contextmanager
    def refusals(self, options: Options) -> Iterator[None]:
        try:
            yield
        except Unclear as error:
            error.args = (str(error) + self._lines(options, error.choices),)
            raise

    def warnings(self, warnings: Sequence[str], options: Options) -> tuple[str, ...]:
        lines = (self._lines(options, getattr(x, "choices", ())) for x in warnings)
        return tuple(type(x)(x + more) for x, more in zip(warnings, lines, strict=True))

    def _lines(self, options: Options, choices: Sequence[Choice]) -> str:
        """Leave out the readings in which workers agree by chance, or hardly and far less."""
        trials = list(self._trials(options, choices))
        best = max((level for _, level in trials), default=Agreement())
        poor = {x for _, x in trials if x.alpha < WEAK and x.error < 1 and best.far_above(x)}
        return "".join(dict.fromkeys(line for line, x in trials if not (x.by_chance or x in poor)))

    def _trials(self, options: Options, choices: Sequence[Choice], deeper: bool = True) -> Trials:
        for other in (replace(options, **choice) for choice in choices[:_SHOWN]):
            try:
                data = self.attempt(other)
            except InputError as error:  # a sheet or a question may leave another choice open
                yield from self._trials(other, getattr(error, "choices", [])[: 3 * deeper], False)
                continue
            line = f"\n{self._command(other)}\n    {self.part}reads "
            if other.rank:
                yield f"{line}{data}", Agreement()
                continue
            alpha, some = exact_agreement(data).alpha, data.thinned(evidence.SAMPLE)
            measured = "no agreement to measure" if alpha is None else f"alpha {alpha:.3f}"
            names = f"workers {listing(data.workers, 3)}; classes {listing(data.classes)}"
            some = take_labels(some, first_answers(some)) if data.repeats == SOFT else some
            level = agreement(some.task, some.answer, some.worker)
            line += f"{data.describe()}; {measured}; {names}"
            yield line, Agreement() if other.ratings else level

    def _command(self, options: Options) -> str:
        """What to type for a reading: a command for files, and otherwise a call."""
        name, keywords = "rank" if options.rank else "fit", options.keywords()
        if not self.paths:
            arguments = "".join(f", {key}={x!r}" for key, x in keywords.items())
            return f"jaxds.{'read' if name == 'fit' else name}(data{arguments})"
        files = ["./" * (path != "-" and path.startswith("-")) + path for path in self.paths]
        return f"jaxds {name} {shlex.join(files)} {as_flags(keywords)}".rstrip()


def as_flags(keywords: Choice) -> str:
    """Write keywords of `jaxds.read` as flags."""
    words = []
    for name, value in keywords.items():
        if name == "covariates":
            words += [f"--covariate {typed(*x.split(','))}" for x in as_list(value)]
        elif name in _SWITCHES:
            words.append(_SWITCHES[name])
        elif value is not None and not name.endswith(("_covariates", *ORDER)):
            text = typed(*value) if isinstance(value, list | tuple) else shlex.quote(str(value))
            joint = "=" if text.lstrip("'").startswith("-") else " "
            words.append(f"--{name.replace('_', '-')}{joint}{text}")
    return " ".join(words)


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
        reason = f"written as {listing(words)}, which means no answer {unless}"
        answers.notes.append(f"Skipped {count(int(rows.sum()), 'answer')} {reason}.")
        answers.label, answers.worker = label.only(~rows), answers.worker.only(~rows)


def _check_gaps(answers: Answers, words: list[str], signed: bool) -> None:
    """Workers agree on a class as much as on the others, and hardly on leaving a task out."""
    rows = evidence.sample_rows(answers.task)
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
    # Errors may be what the job is about, as in `error` and `no error`.
    errors = [key for key in map(label_key, words) if "error" in key]
    topic = any(map(_NO_ERROR.fullmatch, errors)) or 2 * len(errors) > len(words) > 2
    for at, name in enumerate(label.values):
        failure = bool(_FAILURE.fullmatch(key := label_key(name))) and not topic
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


def _is_sentinel(key: str, scale: list[Any]) -> bool:
    """Whether a number such as 99 or -9 lies far outside the others."""
    others = [x for x in scale if x != int(key)] if re.fullmatch(r"-?9+[89]?", key) else []
    return len(others) > 1 and min(abs(int(key) - x) for x in others) >= max(np.ptp(others), 4)


def check_in_tasks(answers: Answers, options: Options) -> None:
    """The doubts that only the answers to the same task can raise."""
    if options.classes is not None or options.one_label is not None:
        return
    label = answers.label.sample(rows := evidence.sample_rows(answers.task))
    if len(label.values) > _MOST_CLASSES:
        return
    task, worker = answers.task.codes[rows], answers.worker.codes[rows]
    if options.merge:
        _check_merges(answers, task, worker, label.map(trim))
    if options.missing != ():
        classes = classes_of(label, options.missing)
        if options.missing is None:
            _check_outage(answers, classes, label, rows)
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


def _check_outage(answers: Answers, classes: Coded, label: Coded, rows: np.ndarray) -> None:
    """In an outage all give one answer to a run of tasks, and nobody gives it to any other."""
    used = classes.filled & ((task := answers.task.codes[rows]) >= 0)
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
