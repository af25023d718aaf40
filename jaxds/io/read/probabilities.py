"""Workers who give a probability where the others choose one of two classes."""

from dataclasses import replace

import numpy as np

from jaxds.data import SOFT, Annotations, take_labels
from jaxds.errors import flag, listing, show
from jaxds.io.read.advice import Unclear
from jaxds.io.read.classes import class_order
from jaxds.io.read.coded import Coded
from jaxds.io.read.evidence import classes_of
from jaxds.io.read.names import label_key, number
from jaxds.io.read.options import Options
from jaxds.io.read.ratings import as_numbers
from jaxds.io.read.table import Answers

_YES_OR_NO = {"no", "yes"}, {"false", "true"}
_HARD = 0.1  # the least share of answers that must be classes; with fewer, all are ratings


def round_probabilities(answers: Answers, options: Options) -> np.ndarray | None:
    """Replace any probabilities by their likelier class, and return the other one's share.

    Between two classes that are numbers, such as 1 and 2, the value 1.8 gives the second 80%.
    """
    label, worker = answers.label, answers.worker
    values = np.array([*map(number, label.values), None], float)
    if options.ratings or np.count_nonzero(fraction := values % 1 > 0) < 3:
        return None
    values, fraction = values[label.codes], fraction[label.codes]
    soft = np.isin(worker.codes, worker.codes[fraction])
    hard = classes_of(label.take(~soft).compact(), options.missing)
    classes = list(options.classes or sorted(hard.values, key=class_order))
    if len(classes) != 2 or hard.filled.sum() < _HARD * label.filled.sum():
        return None
    low, high = ends if (ends := as_numbers(classes)) is not None else (0, 1)
    second = np.where(soft, (values - low) / (high - low), np.nan)
    if (second < 0).any() or (second > 1).any():
        return None
    givers = listing(worker.take(soft).compact().values)
    if ends is None and options.classes is None and set(classes) not in _YES_OR_NO:
        raise Unclear(
            f"{answers.source}: {givers} gave probabilities, and the others {listing(classes)}. "
            f"Name the class of those probabilities last in {flag('classes', 'A,B')}.",
            [{"classes": tuple(classes)}, {"classes": tuple(classes[::-1])}],
        )
    spelled = {label_key(name): at for at, name in enumerate(label.values)}
    names = [label.values[spelled[x]] if x in spelled else x for x in classes]
    codes = np.where(np.isnan(second), label.codes, len(label.values) + (second > 0.5))
    answers.label = Coded(codes, [*label.values, *names]).map(lambda name: name)
    answers.notes.append(f"Read the numbers of {givers} as the probability of {show(names[1])}.")
    return np.nan_to_num(np.minimum(second, 1 - second))


def share_votes(data: Annotations, other: np.ndarray) -> Annotations:
    """Give this share of each vote to the other class, as a further label."""
    split, votes = np.flatnonzero(other), 1 if data.share is None else data.share
    both = take_labels(data, np.r_[np.arange(len(data)), split])
    share = np.r_[votes * (1 - other), (votes * other)[split]]
    return replace(
        both, answer=np.r_[data.answer, 1 - data.answer[split]], share=share, repeats=SOFT
    )
