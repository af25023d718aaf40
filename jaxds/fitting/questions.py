"""`jaxds.fit_questions`: a fit for each of the questions in one input."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from jaxds.data import Annotations
from jaxds.errors import InputError
from jaxds.fitting.api import fit
from jaxds.fitting.result import Result
from jaxds.io.read import read, read_questions
from jaxds.notes.phrases import show


def fit_questions(source: Any, method: str = "auto", **options: Any) -> dict[str, Result]:
    """Fit every question that the source asks of its tasks, and return the results by name.

    Args:
        source: What `jaxds.read_questions` returns or accepts.
        method: A name in `jaxds.METHODS`.
        **options: The keywords of `jaxds.read` and of `jaxds.fit`. They apply to all questions.
    """
    reading = {
        name: options.pop(name)
        for name in inspect.signature(read).parameters.keys() & options.keys()
    }
    if (
        isinstance(source, Mapping)
        and source
        and all(isinstance(x, Annotations) for x in source.values())
    ):
        questions = {name: read(data, **reading) for name, data in source.items()}
    else:
        questions = read_questions(source, **reading)
    results = {}
    for name, data in questions.items():
        with about(name):
            results[name] = fit(data, method, **options)
    return results


@contextmanager
def about(question: str) -> Iterator[None]:
    """Name the question in a refusal."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"question {show(question)}: {error}") from None
