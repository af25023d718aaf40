"""Simulated crowds, and the ways in which people write them down."""

import csv
import io
import re
import shlex

import numpy as np

from jaxds.cli import build_parser
from jaxds.cli.reading import read_from_arguments
from jaxds.errors import InputError

WORDS = ("cat", "dog", "fox", "owl")


def crowd(tasks=40, workers=3, classes=WORDS[:3], skill=0.8, seed=0):
    """A (tasks, workers) array of answers, each the true class with about this probability."""
    random = np.random.default_rng(seed)
    truth = random.integers(len(classes), size=(tasks, 1))
    guess = random.integers(len(classes), size=(tasks, workers))
    return np.array(classes, object)[np.where(random.random(guess.shape) < skill, truth, guess)]


def long_rows(answers, workers=None):
    workers = workers or [f"w{at}" for at in range(answers.shape[1])]
    return [(f"t{n}", workers[m], str(x)) for (n, m), x in np.ndenumerate(answers) if x != ""]


def triples(data):
    rows = zip(data.task, data.worker, data.answer, strict=True)
    return sorted(
        (str(data.tasks[t]), str(data.workers[w]), str(data.classes[a])) for t, w, a in rows
    )


def by_task(data):
    """Each task's answers, where names do not matter."""
    return sorted(
        sorted(str(data.classes[a]) for a in data.answer[data.task == t]) for t in set(data.task)
    )


def votes(answers):
    return sorted(sorted(str(x) for x in row if x != "") for row in answers)


def table(rows, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(rows)
    return text.getvalue()


def save(path, rows, separator=","):
    path.write_text(rows if isinstance(rows, str) else table(rows, separator), encoding="utf-8")
    return path


def with_flags(source, flags=""):
    """Read as the command does, with flags as they are typed into a shell."""
    return read_from_arguments(build_parser().parse_args(["fit", str(source), *shlex.split(flags)]))


def doubt(source, flags=""):
    """The refusal, or else the warnings, of which there must be one."""
    try:
        warnings = with_flags(source, flags).warnings
    except InputError as error:
        return str(error)
    assert warnings
    return "\n".join(warnings)


def advice(message):
    """The runs of flags that a message offers, in order, as a user would copy them."""
    one = r"--no-merge|--[a-z-]+[ =](?:(?:'[^']*'|\"'\")+|[^\s;]*[^\s;,.`])"
    return re.findall(rf"(?:{one})(?: (?:{one}))*", message)


def commands(message):
    """The arguments of each whole command that a message offers, with what it is said to read."""
    found = re.findall(r"^jaxds (fit .*)\n    reads (.*)", message, re.MULTILINE)
    return [(shlex.split(command), promise) for command, promise in found]


def follow(source, choice=0, flags=""):
    """Read with a command that the first attempt offered."""
    arguments, _ = commands(doubt(source, flags))[choice]
    return read_from_arguments(build_parser().parse_args(arguments))
