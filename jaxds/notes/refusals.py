"""Why the core refuses some data or an option. These become the messages of errors."""

from collections.abc import Hashable, Iterable

from jaxds.notes import note

EM_FORMS_NO_PAIRS = "The method em (--method em) forms no pairs and can fit this."
SPA_KL_IS_SPARSE = "The method spa-kl (--method spa-kl) keeps only the cells that were seen."
COUNT_OUTSIDE_JIT = "Count outside jit, which keeps only the cells that were seen."
COUNTS_ARE_NOT_NEGATIVE = "counts must be finite and not negative; a pair that never met has zeros"
FEWER_CLASSES = "Merge rare classes, or declare those that matter (--classes)."
BWA_HAS_NO_SUBTYPES = "The method bwa (--method bwa) needs far less."
NO_PARAMETERS = "there is nothing to fit: the parameters are the float leaves, so write 0.0 for 0"
HISTORY_NEEDS_A_LENGTH = "a history has max_steps entries, so max_steps cannot be traced"
FIT_IS_NOT_TRACEABLE = (
    "jaxds.fit reads names and returns NumPy arrays, so it cannot run under jit, grad or vmap. "
    "The core can: moments = jaxds.cooccurrence(data, weights), then params = "
    "jaxds.fit_kl(moments, jaxds.spa(moments)).params, then jaxds.posterior(params, data)"
)
ACCEPT_NEEDS_GOLD = (
    "--accept needs known answers, drawn at random (--gold), and a method that takes them, such "
    "as auto. A few hundred are a good start"
)
OWN_ORDER_NEEDS_PAPER = "--no-align (align=False) needs --paper (paper=True)"
ROUNDS_NEED_A_SOLVER = (
    "a fixed number of rounds (paper, unroll) needs the solver multiplicative or mirror"
)


@note
def unknown_choice(option: str, value: object, choices: Iterable[str]) -> str:
    return f"unknown {option} {value!r}: choose {', '.join(choices)}"


@note
def needs_simplices(solver: object) -> str:
    return f"the solver {solver!r} cannot fit this model: choose optax or give an optax optimiser"


@note
def loss_is_no_scalar(shape: tuple[int, ...]) -> str:
    return f"the loss must return a scalar, not an array of shape {shape}"


@note
def unusable_result(shape: tuple[int, int, int], found: str) -> str:
    tasks, workers, classes = shape
    return (
        f"the method returned {found}. It must return Params or a Solution for "
        f"{workers:,} workers and {classes:,} classes, or probabilities of shape "
        f"({tasks}, {classes})"
    )


@note
def not_tables(shape: tuple[int, ...]) -> str:
    return f"all tables need one shape, (workers, workers, classes, classes); found {shape}"


@note
def dense_table(tasks: int, workers: int, classes: int) -> str:
    sizes = f"{tasks:,} tasks, {workers:,} workers and {classes:,} classes"
    return f"with traced indices, dense tables for {sizes}"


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
