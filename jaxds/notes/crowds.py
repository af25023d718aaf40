"""What jaxds says of a user's own model."""

from collections.abc import Hashable, Sequence

from jaxds.notes import note
from jaxds.notes.phrases import listing

_BY_MATRICES = "the labels come from confusion matrices, and not from the model itself"
NO_TASK_COVARIATES = "a regression needs covariates: name them in read(task_covariates=...)"
OPTIMISER_CANNOT_STREAM = "an optax optimiser cannot pass over files: use the criterion pairs"
SIMULATE_NEEDS_A_DESIGN = (
    "say who answers what: give either like=data for the same tasks and workers or, if the model "
    "has confusion matrices and one prior, a number of tasks"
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
def tied_to_its_labels() -> str:
    return (
        f"{_BY_MATRICES}, as it holds arrays that follow the rows or the numbering of the labels "
        "that it was fitted to. Let it read them from the covariates of `data`"
    )


@note
def model_not_rebuilt(reason: str) -> str:
    return f"{_BY_MATRICES}, as {reason}. Give any instance of it to jaxds.load(path, crowd=...)"


@note
def another_model(reason: str) -> str:
    return f"the file holds another model than the crowd that was given: {reason}"


@note
def cannot_leave_out() -> str:
    return "no worker can be left out of this crowd, whose arrays follow the labels' rows"


@note
def lacks_covariate(unit: str, name: str) -> str:
    return f"the labels have no {unit} covariate {name!r}: name it in read({unit}_covariates=...)"


@note
def unseen_level(name: str, values: Sequence[Hashable]) -> str:
    return f"the model has never seen these values of the covariate {name!r}: {listing(values)}"


@note
def no_crowd(method: str) -> str:
    return f"the method {method} fits no Crowd, so it has no standard errors: use jaxds.intervals"
