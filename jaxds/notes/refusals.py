"""Why the core refuses some data or an option. These become the messages of errors."""

from collections.abc import Hashable, Iterable

from jaxds.notes import note

EM_FORMS_NO_PAIRS = "The method em (--method em) forms no pairs and can fit this."
SPA_KL_IS_SPARSE = "The method spa-kl (--method spa-kl) keeps only the cells that were seen."
FEWER_CLASSES = "Merge rare classes, or declare those that matter (--classes)."
BWA_HAS_NO_SUBTYPES = "The method bwa (--method bwa) needs far less."
ROUNDS_NEED_A_SOLVER = (
    "a fixed number of rounds (paper, unroll) needs the solver multiplicative or mirror"
)


@note
def unknown_choice(option: str, value: object, choices: Iterable[str]) -> str:
    return f"unknown {option} {value!r}: choose {', '.join(choices)}"


@note
def cooccurrences(cells: int, traced: bool) -> str:
    weights = "with traced weights " if traced else ""
    return f"{weights}the labels make at least {cells:,} co-occurrences, which"


@note
def whole_tables(pairs: int, classes: int) -> str:
    return f"the tables of {pairs:,} pairs of workers, with {classes:,} classes,"


@note
def crowded_task(task: Hashable, workers: int, cells: int) -> str:
    return (
        f"task {task!r} has {workers:,} workers, who make at least {cells:,} co-occurrences, which"
    )


@note
def subtypes(number: int) -> str:
    return f"EBCC's {number:,} subtypes"


@note
def job_size(workers: int, classes: int, labels: int) -> str:
    return f"{workers:,} workers, {classes:,} classes and {labels:,} labels"
