"""What fits and predictions both say about how the answers were counted."""

from itertools import compress

import numpy as np

from jaxds.checks.habits import MIN_LABELS, given_answers
from jaxds.checks.scores import leaders
from jaxds.data import REPEATS, Annotations
from jaxds.notes import Note
from jaxds.notes import fitting as notes

_OFTEN = 0.05  # of all answers


def erased_classes(data: Annotations, tasks: np.ndarray) -> list[Note]:
    """A warning of classes that workers often give, and that none of the `tasks` by class gets."""
    given = given_answers(data).sum(axis=0) * (not data.scale)  # a mean is seldom a scale's end
    erased = (tasks == 0) & (given >= max(_OFTEN * given.sum(), MIN_LABELS))
    names = list(compress(data.classes, erased))
    return [notes.classes_without_tasks(names, given[erased].sum() / given.sum())] if names else []


def describe_counting(data: Annotations, probabilities: np.ndarray) -> list[Note]:
    """Notes on repeated answers and on ties."""
    told = []
    if data.repeats in REPEATS and (repeated := data.count_repeats()):
        told.append(notes.repeated_answers(repeated, data.repeats))
    several = np.einsum("nk->n", leaders(probabilities), dtype=np.int32) > 1
    if tied := int(np.count_nonzero(data.answered() & several)):
        told.append(notes.tied_tasks(tied))
    return told
