"""Offer other readings, each as a whole command that was tried, with what it read."""

import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from jaxds.checks.agreement import agreement
from jaxds.data import Annotations
from jaxds.errors import InputError, listing, typed
from jaxds.io.read.options import Options
from jaxds.io.read.table import Table

Choice = Mapping[str, Any]  # keywords of `read`, in place of the user's; with "command", of `rank`
_SHOWN = 6
NO_MERGE = "--no-merge (merge=False in jaxds.read)"
ALL_QUESTIONS = "fit them all with `jaxds fit --all-questions` (jaxds.fit_questions in Python)"
_SWITCHES = {"merge": "--no-merge", "ratings": "--ordered", "keep_columns": "--keep-columns"}
_OF_RANK = "worker", "label", "frequency", "separator", "encoding", "sheet"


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


class Doubt(str):
    """A warning, with the readings that may be better. To users it is a plain string."""

    choices: Sequence[Choice]

    def __new__(cls, text: str, *choices: Choice) -> "Doubt":
        doubt = super().__new__(cls, text)
        doubt.choices = choices
        return doubt


class DoubtfulClass(Doubt):
    """An answer may not be a class. Declaring the classes settles that."""


class StrayAnswers(DoubtfulClass):
    """Some answers are rare, which on a scale of ratings is normal."""


def in_file(source: str, message: str) -> str:
    """A note or a warning about one of several files."""
    text = f"{source}: {message}"
    return type(message)(text, *message.choices) if isinstance(message, Doubt) else text


def hesitate(table: Table, cause: str, choices: Sequence[Choice], *, refuse: bool) -> Table:
    """Refuse a doubtful reading, or give its table a warning."""
    if refuse:
        raise Unclear(f"{table.source}: {cause}", choices)
    return replace(table, warnings=[*table.warnings, Doubt(cause, *choices)])


class Adviser(NamedTuple):
    """Tries the readings that a refusal or a warning offers, and adds those that work to it."""

    attempt: Callable[[Options], Annotations]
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

    def _lines(self, options: Options, choices: Sequence[Choice], deeper: bool = True) -> str:
        lines = []
        for choice in choices[:_SHOWN]:
            if "command" in choice:
                keywords = options.keywords() | dict(choice)
                shared = {x: keywords[x] for x in _OF_RANK if keywords.get(x) is not None}
                lines.append(f"\n{self._command('rank', shared)}")
                continue
            other = replace(options, **choice)
            try:
                data = self.attempt(other)
            except InputError as error:  # a sheet or a question may leave another choice open
                further = getattr(error, "choices", [])[:2] if deeper else []
                lines.append(self._lines(other, further, deeper=False))
            else:
                alpha = agreement(data).alpha
                lines.append(
                    f"\n{self._command('fit', other.keywords())}\n    {self.part}reads "
                    f"{data.describe()}; "
                    f"{'no agreement to measure' if alpha is None else f'alpha {alpha:.3f}'}; "
                    f"workers {listing(data.workers, 3)}; classes {listing(data.classes)}"
                )
        return "".join(dict.fromkeys(lines))

    def _command(self, name: str, keywords: Choice) -> str:
        """What to type for a reading: a command for files, and otherwise a call."""
        if not self.paths:
            arguments = "".join(f", {key}={x!r}" for key, x in keywords.items())
            return f"jaxds.{'read' if name == 'fit' else name}(data{arguments})"
        files = ["./" * (path != "-" and path.startswith("-")) + path for path in self.paths]
        return f"jaxds {name} {shlex.join(files)} {as_flags(keywords)}".rstrip()


def as_flags(keywords: Choice) -> str:
    """Write keywords of `jaxds.read` as flags."""
    words = []
    for name, value in keywords.items():
        if name in _SWITCHES:
            words.append(_SWITCHES[name])
        elif value is not None and not name.endswith("_covariates"):
            text = typed(*value) if isinstance(value, list | tuple) else shlex.quote(str(value))
            joint = "=" if text.lstrip("'").startswith("-") else " "
            words.append(f"--{name.replace('_', '-')}{joint}{text}")
    return " ".join(words)
