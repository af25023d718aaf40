"""Notes on comparisons and their ranking."""

from collections.abc import Sequence
from typing import Any

from jaxds.notes import note
from jaxds.notes.phrases import SHOWN_NAMES, count, join, listing, show

Names = Sequence[Any]


def _flag(name: str, value: str) -> str:
    return f"--{name} {value} ({name}= in jaxds.rank)"


def no_sides(source: str, columns: str) -> str:
    """The message of an error."""
    return (
        f"{source}: it is not clear which two columns hold the items. {columns} Name them with "
        "--left and --right, or with --winner and --loser (left= and so on in jaxds.rank)."
    )


def no_outcome(source: str, columns: str) -> str:
    """The message of an error."""
    flag = _flag("label", "COLUMN")
    return f"{source} has no column that says who won. {columns} Name it with {flag}."


def unread_outcomes(place: str, column: Any, values: Names) -> str:
    """The message of an error."""
    return (
        f"{place}: {show(column)} has {listing(values)}, which is no item of its row, no side and "
        f"no tie. Say what stands for each with {_flag('outcomes', 'LEFT,RIGHT,TIE')}."
    )


def no_number(place: str, column: Any, value: Any) -> str:
    """The message of an error."""
    found = "is empty" if value is None else f"has {show(value)}"
    return f"{place}: the covariate {show(column)} {found} where a finite number is needed."


@note
def skipped_outcomes(rows: int, place: str, column: Any, values: Names) -> str:
    return f"skipped {count(rows, 'row')}. {unread_outcomes(place, column, values)}"


@note
def skipped_rows(rows: int, reason: str, place: str) -> str:
    return f"skipped {count(rows, 'row')} {reason}, first at {place}"


@note
def columns_read(sides: Names, label: Any, meaning: str, worker: Any) -> str:
    return (
        f"compared {show(sides[0])} with {show(sides[1])}; {show(label)} {meaning}; "
        f"{'no column' if worker is None else show(worker)} names the workers"
    )


@note
def clustered(columns: Names) -> str:
    if not columns:
        return (
            "the intervals take the rows as independent. If some share a prompt, they are too "
            f"short: give {_flag('cluster', 'COLUMN')}"
        )
    return f"the intervals allow for rows with the same {' or '.join(map(show, columns))}"


@note
def few_clusters(column: Any, clusters: int, enough: int) -> str:
    return (
        f"{show(column)} makes only {count(clusters, 'cluster')}: with fewer than {enough}, the "
        "intervals may be too short"
    )


@note
def rough_intervals(items: int, most: int) -> str:
    return (
        f"with {items:,} items, more than {most:,}, each interval takes the other scores as known, "
        "and may be too short"
    )


@note
def one_sided_items(verb: str, items: Names) -> str:
    return (
        f"{count(len(items), 'item')} never {verb}: {listing(items)}. The comparisons bound such a "
        "score on one side only, and the prior does on the other"
    )


@note
def groups_never_compared(groups: int, leaders: Names) -> str:
    return (
        f"the items fall into {groups:,} groups that were never compared with each other, led by "
        f"{listing(leaders)}. Scores and ranks hold only within a group"
    )


@note
def biased_workers(workers: Names, chances: Sequence[float]) -> str:
    shown = [f"{show(name)} {chance:.0%}" for name, chance in zip(workers, chances, strict=True)]
    return (
        "the scores allow for workers who favour a side. Of two equal items, the left is picked by "
        + join(shown[:SHOWN_NAMES], len(shown))
    )


@note
def not_converged(steps: int) -> str:
    return f"the fit had not converged after {steps:,} steps"
