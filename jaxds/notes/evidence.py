"""What jaxds says of the tasks' features, and of a model's probabilities for them."""

from collections.abc import Sequence

from jaxds.notes import note
from jaxds.notes.phrases import count, flag

FEWER_FEATURES = "Give fewer, such as the first principal components, or a model's --task-prior."


def too_many_features(features: int, most: int) -> str:
    """The message of an error."""
    return f"there are {features:,} features, and at most {most:,} can be used. {FEWER_FEATURES}"


@note
def task_priors(features: bool | None, probabilities: bool | None, unanswered: int) -> str:
    sources = {"the features": features, "the given probabilities": probabilities}
    verdicts = [
        f"{source} follow the answers, and give each task a prior, which may share their mistakes"
        if useful
        else f"{source} do not follow the answers, and get no weight"
        for source, useful in sources.items()
        if useful is not None
    ]
    if unanswered:
        verdicts.append(f"that prior alone labels {count(unanswered, 'task')} without an answer")
    return "; ".join(verdicts)


@note
def method_takes_no_evidence(method: str, able: Sequence[str]) -> str:
    return f"the method {method} cannot use features or task priors: choose {', '.join(able)}"


@note
def model_lacks(option: str) -> str:
    return f"the model was fitted without {flag(option, 'FILE')}, so it cannot use them"


@note
def not_given(option: str) -> str:
    return f"the model was fitted with {flag(option, 'FILE')}, and would label better with them"


@note
def rating_model() -> str:
    return (
        "auto takes the answers for ratings on a scale, and fits each rater's bias, slope and "
        "noise. Read the column expected_rating. A bias that all raters share would not show"
    )


@note
def looks_like_ratings(values: int) -> str:
    return (
        f"the answers are {values:,} different numbers, each of which counts as a class of its "
        "own. If they are ratings, add --ordered (ordered=True in Python) to get each task's "
        "expected rating"
    )
