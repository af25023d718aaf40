"""Offer other readings, each as a whole command that was tried, with what it read."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from jaxds.checks.agreement import agreement
from jaxds.data import Annotations
from jaxds.errors import InputError
from jaxds.io.read.options import Options
from jaxds.io.read.table import Table
from jaxds.notes import Note, facts_of
from jaxds.notes.reading import command, in_file, rank_command, what_it_reads

Choice = Mapping[str, Any]  # keywords of `read`, in place of the user's; with "command", of `rank`
_SHOWN = 6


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


def offer(warning: Note, *choices: Choice) -> Note:
    """The warning, with the readings that may be better."""
    vars(warning)["choices"] = choices
    return warning


def hesitate(table: Table, cause: Note, choices: Sequence[Choice], *, refuse: bool) -> Table:
    """Refuse a doubtful reading, or give its table a warning."""
    if refuse:
        raise Unclear(f"{table.source}: {cause}", choices)
    return replace(table, warnings=[*table.warnings, offer(cause, *choices)])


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
        found = []
        for warning in warnings:
            inner = facts["told"] if (facts := facts_of(warning, in_file)) else warning
            lines = self._lines(options, getattr(inner, "choices", ()))
            found.append(Note(warning + lines) if lines else warning)
            if lines:
                vars(found[-1]).update(vars(warning), choices=())
        return tuple(found)

    def _lines(self, options: Options, choices: Sequence[Choice], deeper: bool = True) -> str:
        lines = []
        for choice in choices[:_SHOWN]:
            if "command" in choice:
                lines.append(f"\n{rank_command(self.paths, options.keywords() | dict(choice))}")
                continue
            other = replace(options, **choice)
            try:
                data = self.attempt(other)
            except InputError as error:  # a sheet or a question may leave another choice open
                further = getattr(error, "choices", [])[:2] if deeper else []
                lines.append(self._lines(other, further, deeper=False))
            else:
                found = what_it_reads(
                    data.describe(), agreement(data).alpha, data.workers, data.classes
                )
                lines.append(f"\n{command(self.paths, other.keywords())}\n    {self.part}{found}")
        return "".join(dict.fromkeys(lines))
