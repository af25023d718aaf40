"""The notes and warnings of a fit."""

from collections.abc import Hashable, Sequence

from jaxds.notes import note
from jaxds.notes.phrases import count, listing

REPEAT_RULES = {
    "share": "a worker's answers to a task share one vote (--repeats changes this)",
    "all": "each counts as a rating of its own, but a worker is never paired with itself",
    "first": "only a worker's first answer to a task counts",
    "last": "only a worker's last answer to a task counts",
}
_NO_EVIDENCE = "The matrices and probabilities rest on the vote and are not evidence of accuracy"


def _are(number: int, noun: str) -> str:
    return f"{count(number, noun)} {'is' if number == 1 else 'are'}"


@note
def repeated_answers(answers: int, rule: str) -> str:
    return f"{_are(answers, 'answer')} repeated (same task and worker): {REPEAT_RULES[rule]}"


@note
def tied_tasks(tasks: int) -> str:
    return f"{_are(tasks, 'task')} tied: the label is the first of the tied classes"


@note
def known_tasks(tasks: int) -> str:
    return f"{tasks:,} tasks have a known answer"


@note
def classes_without_tasks(names: Sequence[Hashable], share: float) -> str:
    return (
        f"no task gets {listing(names)} as its label, though workers give {share:.0%} of their "
        "answers so. Known answers would show whether the fit has erased a real class (--gold)"
    )


@note
def unused_option(option: str, method: str, here: bool = False) -> str:
    return f"{option} has no effect on the method {method}{' with labels of this kind' * here}"


@note
def order_only_in_agreement(method: str) -> str:
    return f"the agreement uses the order of the classes; {method} does not, as auto does"


@note
def not_converged(steps: int) -> str:
    return (
        f"the fit had not converged after {steps:,} steps: raise the limit (--max-steps) "
        "or the smoothing (--smoothing)"
    )


@note
def unreliable_derivative() -> str:
    return (
        "the fit or the linear solve for its derivative did not converge, so these figures cannot "
        "be trusted: raise max_steps or the smoothing"
    )


@note
def paper_stops_early(steps: int) -> str:
    return f"the paper's schedule stops after {steps:,} steps, before convergence"


@note
def ignored_by_paper(ignored: int, workers: int, partners: int) -> str:
    return (
        f"the paper's rule ignores {ignored:,} of {workers:,} workers, who have fewer than "
        f"{partners} partners with a table of full rank"
    )


@note
def paper_rule_lifted(partners: int) -> str:
    return (
        f"most answers come from workers who have fewer than {partners} partners with a table of "
        "full rank. The authors' code would ignore them, so SPA used every table instead"
    )


@note
def one_class(name: Hashable) -> str:
    return (
        f"only one class seen ({name!r}): the model is not identifiable, and agreement says "
        "nothing about the workers"
    )


@note
def one_worker() -> str:
    return f"not identifiable: one worker. {_NO_EVIDENCE}"


@note
def two_workers() -> str:
    return f"not identifiable: two workers, three are needed. {_NO_EVIDENCE}"


@note
def no_overlap() -> str:
    return f"not identifiable: no task has two workers. {_NO_EVIDENCE}"


@note
def separate_groups(groups: int) -> str:
    return (
        f"{groups:,} groups of workers share no task: the model is identifiable only if each "
        "group is right more often than chance"
    )


@note
def unchecked_workers(unchecked: int, workers: int) -> str:
    return (
        f"not identifiable for {unchecked:,} of {workers:,} workers, who work alone or only in "
        "pairs that no third worker checks. Their matrices rest on the vote"
    )


@note
def no_task_has_two_workers() -> str:
    return "no task has two workers"


@note
def all_compared_answers_alike() -> str:
    return "the answers that can be compared are all of one class"


@note
def alpha(value: float | None, scale: str, undefined: str | None) -> str:
    if value is None:
        return f"undefined, because {undefined}"
    return f"{value:.3f} (Krippendorff's alpha, {scale})"


@note
def in_sample(tasks: int, finding: str) -> str:
    return f"in a sample of {count(tasks, 'task')}, {finding}"


@note
def agreement_of_sample(tasks: int) -> str:
    return f"the agreement is that of a sample of {count(tasks, 'task')}"
