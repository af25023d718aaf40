"""What `auto` says of its choices."""

from collections.abc import Hashable, Mapping

from jaxds.notes import note
from jaxds.notes.phrases import show

MODELS = {
    "spa": "MultiSPA",
    "kl": "the KL fit",
    "em": "EM",
    "ordinal": "the model of ordered grades",
    "one-coin": "one accuracy a worker",
}
_OBSTACLES = {
    "one class": "all answers are the same",
    "unchecked": "no third worker checks any two",
    "one answer each": "no worker ever gives a second answer",
}


@note
def pool(weights: Mapping[str, float], correlation: float | None, vote_weight: float) -> str:
    used = [f"{MODELS[name]} ({weight:.0%})" for name, weight in weights.items()]
    found = "The labels show no correlation between workers' errors"
    if correlation is None:
        found = "Workers' errors are taken to be uncorrelated"
    if correlation:
        found = f"Workers' errors correlate at {correlation:.3f} or more, which tempers the result"
    return (
        f"auto pools {', '.join(used)}, and gives the vote a weight of {vote_weight:.0%}. {found}. "
        "A mistake that all workers share would not show: labels alone cannot reveal it, only "
        "known answers can (--gold)"
    )


@note
def nothing_to_learn(obstacle: str) -> str:
    return (
        f"{_OBSTACLES[obstacle]}, so there is nothing to learn: auto follows the vote and claims "
        "no certainty"
    )


@note
def tasks_sorted_by_class(effect: float) -> str:
    return (
        f"each worker saw mostly one class: who was given which tasks explains {effect:.0%} of the "
        "agreement. Confusion matrices would mistake that for a habit, so auto leans on one "
        "accuracy a worker. Shuffle the tasks before handing them out"
    )


@note
def class_without_support(margin: float) -> str:
    return (
        "confusion matrices would make a class of tasks that most workers call something else, "
        "as happens with ambiguous tasks beside a rare class. So auto leans on one accuracy a "
        "worker"
    )


@note
def too_few_labels(labels: int, parameters: int) -> str:
    return (
        f"too few labels for full matrices: {labels:,} for {parameters:,} parameters. They rest "
        "mostly on each worker's accuracy and habits"
    )


@note
def too_many_classes(labels: int, classes: int) -> str:
    return (
        f"too few labels for full matrices: {labels:,} for {classes:,} classes. So each worker has "
        "one accuracy, and is taken to spread its errors evenly"
    )


@note
def chosen_on_sample(labels: int) -> str:
    return f"auto made its choices on a sample of {labels:,} labels, and fitted the matrices to all"


@note
def models_disagree(subject: str, name: Hashable, low: float, high: float, gold: int) -> str:
    what = "share" if subject == "class" else "accuracy"
    return (
        f"the models disagree about the {what} of {subject} {show(name)}, from {low:.0%} to "
        f"{high:.0%}. Labels alone cannot settle that, so the interval spans them all. About "
        f"{gold:,} known answers, drawn at random, would (--gold)"
    )


@note
def rules() -> str:
    return (
        "the answers come from rules, which each name one class or abstain. auto weighs a rule by "
        "how seldom it and its class fire. How often a rule is right, labels alone cannot reveal: "
        "known answers can (--gold)"
    )
