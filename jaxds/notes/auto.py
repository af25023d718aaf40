"""What `auto` says of its choices."""

from collections.abc import Hashable, Sequence

from jaxds.notes import note
from jaxds.notes.phrases import listing

_OBSTACLES = {
    "one class": "all answers are the same",
    "unchecked": "no third worker checks any two",
    "one answer each": "no worker ever gives a second answer",
}


@note
def asked_on_disagreement(settlers: Sequence[Hashable]) -> str:
    design = (
        "more labels were asked for only where the first ones disagree. That biases the pairs of "
        "workers, so auto fits the likelihood"
    )
    return design + bool(settlers) * (
        f". The labels cannot tell the accuracy of a worker who only settles disagreements, but "
        f"known answers can (--gold): {listing(settlers)}"
    )


@note
def nothing_to_learn(obstacle: str) -> str:
    return (
        f"{_OBSTACLES[obstacle]}, so there is nothing to learn: auto follows the vote and claims "
        "no certainty. Have more workers share the tasks, or give known answers (--gold)"
    )


@note
def tasks_sorted_by_class(effect: float) -> str:
    return (
        f"each worker saw mostly one class: who was given which tasks explains {effect:.0%} of the "
        "agreement. Confusion matrices would mistake that for a habit, so auto leans on one "
        "accuracy a worker. Shuffle the tasks before handing them out"
    )


@note
def class_without_support() -> str:
    return (
        "confusion matrices would make a class of tasks that most workers call something else, "
        "as happens with ambiguous tasks beside a rare class. So auto leans on one accuracy a "
        "worker"
    )


@note
def too_few_labels(labels: int, parameters: int) -> str:
    return (
        f"too few labels for full matrices: {labels:,} for {parameters:,} parameters. They rest "
        "mostly on the vote. Give each worker more tasks, or merge classes"
    )


@note
def too_many_classes(labels: int, classes: int) -> str:
    return (
        f"too few labels for full matrices: {labels:,} for {classes:,} classes. So each worker has "
        "one accuracy, and is taken to spread its errors evenly. Merge rare classes to learn more"
    )


@note
def chosen_on_sample(labels: int) -> str:
    return f"auto made its choices on a sample of {labels:,} labels, and fitted the matrices to all"


@note
def rules() -> str:
    return (
        "the answers come from rules, which each name one class or abstain. auto weighs a rule by "
        "how seldom it and its class fire. How often a rule is right, labels alone cannot reveal: "
        "known answers can (--gold)"
    )
