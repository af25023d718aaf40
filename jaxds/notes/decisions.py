"""What is said about history, workers left out, costs and the queue."""

from collections.abc import Hashable, Sequence

from jaxds.notes import note
from jaxds.notes.phrases import count, listing


@note
def workers_with_history(workers: int, new: Sequence[Hashable]) -> str:
    known = f"The history knows {workers - len(new):,} of {count(workers, 'worker')}."
    return f"{known} New: {listing(new)}." if new else known


@note
def newly_flagged(names: Sequence[Hashable]) -> str:
    return f"{count(len(names), 'worker')} with a flag that is new: {listing(names)}"


@note
def accuracy_fell(names: Sequence[Hashable]) -> str:
    return (
        f"the accuracy of {count(len(names), 'worker')} fell, so they are judged by their new "
        f"labels alone: {listing(names)}"
    )


@note
def left_out(names: Sequence[Hashable], labels: int, why: str) -> str:
    return (
        f"Left out {count(len(names), 'worker')} {why}, with {count(labels, 'label')}: "
        f"{listing(names)}."
    )


@note
def nobody_left_out(why: str) -> str:
    return f"No worker was left out {why}."


@note
def nobody_of_that_name(names: Sequence[Hashable]) -> str:
    return f"cannot leave out {listing(names)}: the labels have no such worker"


@note
def tasks_left_bare(names: Sequence[Hashable]) -> str:
    return (
        f"only workers who were left out had answered {count(len(names), 'task')}, which now "
        f"have no answer: {listing(names)}"
    )


@note
def least_cost(changed: int, cost: float, usual: float) -> str:
    return (
        f"The column least_cost_label differs from the most probable label on "
        f"{count(changed, 'task')}. Its expected cost is {cost:,.1f} in all, against {usual:,.1f}."
    )


@note
def queue_made(labels: int, tasks: int, loads: Sequence[int]) -> str:
    asked = f"The queue asks for {count(labels, 'label')} on {count(tasks, 'task')}"
    if not loads:
        return f"{asked}."
    return f"{asked}, from {count(len(loads), 'known worker')}. None gets more than {max(loads):,}."


@note
def queue_needs_a_person(tasks: int) -> str:
    return (
        f"Every trusted worker has already answered {count(tasks, 'task')} of the queue, so it "
        "names nobody there. These tasks are for a person to check."
    )


@note
def queue_needs_new_workers(labels: int) -> str:
    return (
        f"The queue names no worker for {count(labels, 'label')}, as the trusted workers have "
        "reached the cap or have the task already. Give these to someone new."
    )


@note
def queue_under_budget(labels: int, budget: int) -> str:
    return (
        f"The queue uses {labels:,} of the budget of {budget:,}: further answers would tell next "
        "to nothing."
    )
