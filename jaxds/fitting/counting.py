"""What fits and predictions both say about how the answers were counted."""

import numpy as np

from jaxds.checks.scores import leaders
from jaxds.data import REPEATS, Annotations
from jaxds.notes import Note
from jaxds.notes import fitting as notes


def describe_counting(data: Annotations, probabilities: np.ndarray) -> list[Note]:
    """Notes on repeated answers and on ties."""
    told = []
    if data.repeats in REPEATS and (repeated := data.count_repeats()):
        told.append(notes.repeated_answers(repeated, data.repeats))
    several = np.einsum("nk->n", leaders(probabilities), dtype=np.int32) > 1
    if tied := int(np.count_nonzero(data.answered() & several)):
        told.append(notes.tied_tasks(tied))
    return told
