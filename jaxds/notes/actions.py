"""Why a worker should be stopped, retrained or checked."""

from collections.abc import Hashable, Sequence

from jaxds.notes import note
from jaxds.notes.phrases import SHOWN_NAMES, join, points, show


@note
def one_answer(answer: Hashable) -> str:
    return f"Answers {show(answer)} whatever the task."


@note
def uninformative() -> str:
    return "The answers say next to nothing about the true class."


@note
def worse_than_chance() -> str:
    return "Worse than chance, as if some classes were swapped."


@note
def inaccurate(accuracy: float, typical: float) -> str:
    return f"Right {accuracy:.0%} of the time, where a typical worker is at {typical:.0%}."


@note
def commonest_mistake(truth: Hashable, answer: Hashable) -> str:
    return f"The commonest mistake is to answer {show(answer)} when the truth is {show(truth)}."


@note
def noisy(noise: float, typical: float) -> str:
    return f"Strays by about {points(noise)}, where a typical rater strays by {points(typical)}."


@note
def biased(bias: float) -> str:
    return f"Rates {points(abs(bias))} {'above' if bias > 0 else 'below'} the average rater."


@note
def flat(slope: float) -> str:
    return f"Tells tasks apart by only {slope:.0%} as many points as the average rater."


@note
def other_camp() -> str:
    return "Agrees with a group that the others do not. Known answers would tell who is right."


@note
def copies(partners: Sequence[Hashable]) -> str:
    # Whole names, as those that start alike would look the same if they were cut.
    named = join(list(map(repr, partners[:SHOWN_NAMES])), len(partners))
    whom = named or "another worker in earlier labels"
    return f"Gives nearly the same answers as {whom}. The labels cannot say who copies."


@note
def fell(before: float, now: float) -> str:
    return f"Accuracy fell from {before:.0%} to {now:.0%}."
