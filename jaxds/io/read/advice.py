"""Offer other readings, each as a whole command that was tried, with what it read."""

import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from jaxds.checks.agreement import agreement
from jaxds.errors import InputError, listing, typed
from jaxds.io.read import evidence
from jaxds.io.read.evidence import SAMPLE, WEAK, Agreement
from jaxds.io.read.options import Options, as_list
from jaxds.io.read.table import Choice, Doubt, Table

Trials = Iterator[tuple[str, Agreement]]  # each command with what it read, and how well
_SHOWN = 6
NO_MERGE = "--no-merge (merge=False in jaxds.read)"
ALL_QUESTIONS = "fit them all with `jaxds fit --all-questions` (jaxds.fit_questions in Python)"
_SWITCHES = {"merge": "--no-merge", "ratings": "--ordered", "keep_columns": "--keep-columns"}


class Unclear(InputError):
    """The input can be read in several ways, or in none without a choice."""

    def __init__(self, cause: str, choices: Iterable[Choice] = ()) -> None:
        super().__init__(cause)
        self.choices = list(choices)  # the best first


class SeveralQuestions(Unclear):
    """The input holds several questions, and none was chosen."""

    def __init__(self, cause: str, questions: Mapping[str, Choice] | None = None) -> None:
        self.questions = questions or {}  # for each name, the keywords that pick it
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

    def warnings(self, warnings: Iterable[Any], options: Options) -> tuple[str, ...]:
        return tuple(
            type(x)(x + self._lines(options, x.choices)) if isinstance(x, Doubt) else x
            for x in warnings
        )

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
            alpha, some = agreement(data).alpha, data.thinned(SAMPLE)
            measured = "no agreement to measure" if alpha is None else f"alpha {alpha:.3f}"
            names = f"workers {listing(data.workers, 3)}; classes {listing(data.classes)}"
            level = evidence.agreement(some.task, some.answer, some.worker)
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
        elif value is not None and not name.endswith("_covariates"):
            text = typed(*value) if isinstance(value, list | tuple) else shlex.quote(str(value))
            joint = "=" if text.lstrip("'").startswith("-") else " "
            words.append(f"--{name.replace('_', '-')}{joint}{text}")
    return " ".join(words)
