"""What jaxds says of a user's own model."""

from collections.abc import Hashable, Sequence

from jaxds.notes import note
from jaxds.notes.phrases import listing

SIMULATE_NEEDS_A_DESIGN = (
    "say who answers what: give like=data for the same tasks and workers or, if the model has "
    "confusion matrices and one prior, a number of tasks"
)


@note
def no_part_for_answers(part: str) -> str:
    return f"{part} cannot model the answers: it needs a method confusion() or log_prob(data)"


@note
def no_part_for_truth(part: str) -> str:
    return f"{part} cannot model the truth: it needs a method log_prob(data)"


@note
def wrong_shape(method: str, found: tuple[int, ...], shapes: Sequence[tuple[int, ...]]) -> str:
    expected = " or ".join(map(str, shapes))
    return f"{method} returned the shape {found}, and these labels need {expected}"


@note
def not_a_distribution(part: str, over: str, total: float) -> str:
    return (
        f"the probabilities of {part} sum to {total:.4g} over the {over}, and must sum to 1. "
        "Confusion matrices have the axes (worker, answer, truth), and log_prob returns logarithms"
    )


@note
def needs_matrices(what: str, part: str) -> str:
    return f"{what} needs confusion matrices, and {part} has no method confusion()"


@note
def needs_one_prior(what: str) -> str:
    return f"{what} adds counts over all tasks, so it cannot fit a truth that differs between them"


@note
def not_a_crowd(found: str) -> str:
    return f"expected a jaxds.Crowd, not {found}: a part for the answers goes into Crowd(answers)"


@note
def tied_to_its_labels(part: str) -> str:
    return (
        f"{part} cannot be applied to other labels, because it holds arrays that follow the rows or "
        "the numbering of its own. Let it read them from the covariates of `data`"
    )


@note
def model_not_rebuilt(reason: str) -> str:
    return (
        f"the labels come from the workers' confusion matrices and not from the model itself, as "
        f"{reason}. Give any instance of the model to jaxds.load(path, crowd=...)"
    )


@note
def lacks_covariate(unit: str, name: str) -> str:
    return f"the labels have no {unit} covariate {name!r}: name it in read({unit}_covariates=...)"


@note
def unseen_level(name: str, values: Sequence[Hashable]) -> str:
    return f"the model has never seen these values of the covariate {name!r}: {listing(values)}"


@note
def no_crowd(method: str) -> str:
    return f"the method {method} fits no Crowd, so it has no standard errors: use jaxds.intervals"
