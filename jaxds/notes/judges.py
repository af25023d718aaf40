"""What jaxds says of judges beside people, and of agreement."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from jaxds.notes import note
from jaxds.notes.phrases import count, join, listing, show


@note
def tasks_of_people_alone(tasks: int, first: Sequence[Hashable]) -> str:
    shown = join([show(name) for name in first], tasks)
    return f"left out {count(tasks, 'task')} of the people that no judge answered: {shown}"


@note
def classes_of_people_alone(classes: Sequence[Hashable], of_judges: Sequence[Hashable]) -> str:
    return (
        f"the people answer {listing(classes)}, which no judge does. If that means one of "
        f"{listing(of_judges)}, write them alike"
    )


@note
def judges_not_tested(judges: Sequence[Hashable], least: int) -> str:
    return (
        f"no winning rate for {listing(judges)}: the test needs a person who shares {least} tasks "
        "with the judge and with another person"
    )


@note
def judges_that_replace(passed: Sequence[Hashable], tested: int, margin: float) -> str:
    return (
        f"{len(passed):,} of {count(tested, 'judge')} can replace a person, by the alternative "
        f"annotator test with a margin of {margin:g}{f': {listing(passed, 20)}' if passed else ''}."
    )


@note
def agreement_among(whom: str, measures: Mapping[str, Sequence[Any]]) -> str:
    said = [f"{name} {x[0]:.3f} ({x[1]:.3f} to {x[2]:.3f})" for name, x in measures.items()]
    return f"Agreement among {whom}, with 95% intervals: {'; '.join(said)}."


@note
def best_panel(judges: Sequence[Hashable], measure: str, value: float) -> str:
    return (
        f"The panel that comes closest to the people is {listing(judges, 20)}, with a held-out "
        f"{measure} of {value:.3f}."
    )
