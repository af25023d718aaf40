"""What the methods of other papers say of their results, and why they refuse some data."""

from jaxds.notes import note

USE_EM = "The method em (--method em) can fit this."


@note
def too_many_classes(method: str, classes: int, limit: int) -> str:
    return (
        f"{method} is too slow for more than {limit} classes, and the data has {classes:,}. "
        f"{USE_EM}"
    )


@note
def not_binary(method: str, classes: int) -> str:
    return (
        f"{method} is defined for two classes, and the data has {classes:,}: "
        "choose another method, such as kos"
    )


@note
def labels_only() -> str:
    return (
        "this method gives labels and no probabilities: a label's confidence is the share of the "
        "task's answers that agree with it, and the matrices count answers against the labels"
    )


@note
def too_few_for_groups(workers: int) -> str:
    return f"Spectral-D&S needs three workers, and the data has {workers}"


@note
def groups_share_no_task() -> str:
    return "Spectral-D&S splits the workers into three groups, and two of them share no task"


@note
def low_rank_moments(rank: int, classes: int) -> str:
    return (
        f"the groups' moments have rank {rank} where {classes} is needed, so the spectral "
        "start is partly arbitrary"
    )


@note
def too_many_triples(triples: float, most_labels: float) -> str:
    return (
        f"TensorADMM would count about {triples:,.0f} triples of labels, as tasks have "
        f"up to {most_labels:,.0f} labels each. {USE_EM}"
    )


@note
def matrices_are_counted() -> str:
    return (
        "the matrices count answers against the probabilities: the method's own depend on the task"
    )


@note
def flat_posterior() -> str:
    return "too few labels a worker for minimax entropy: its penalty left every class as likely"


# The next three name what needs the memory, for `require_memory`.
@note
def stored_pairs(pairs: int) -> str:
    return f"up to {pairs:,} pairs of workers"


@note
def stored_triples(triples: float) -> str:
    return f"up to {triples:,.0f} triples of answers"


@note
def stored_scores(labels: int, classes: int) -> str:
    return f"{labels:,} labels with {classes:,}×{classes:,} scores each"
