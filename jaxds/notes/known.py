"""What jaxds says of known answers, and of the figures that rest on them."""

from collections.abc import Hashable, Sequence

from jaxds.notes import note
from jaxds.notes.phrases import count, show


@note
def gold_is_not_random(declared_random: bool) -> str:
    found = "the known tasks differ from the others in their votes, so the gold is no random sample"
    if declared_random:
        return f"{found}, although --gold-sample says so. Figures that rest on it may not hold"
    return (
        f"{found}. It fixes its own tasks, teaches the fit nothing and backs no guarantee. "
        "--gold-sample selected says that you know, and --gold-sample random overrules this test"
    )


@note
def no_guarantee(aim: float) -> str:
    return (
        f"only the known tasks are accepted: a promise of {100 * aim:.4g}% right labels needs "
        "known answers that are drawn at random"
    )


@note
def nothing_accepted(aim: float, known: int, needed: int | None) -> str:
    remedy = "Even the most confident labels miss that aim: lower it, or collect more labels"
    if needed is not None:
        remedy = f"About {needed:,} known answers, drawn at random, would do"
    return (
        f"only the known tasks are accepted: {count(known, 'known answer')} cannot show that any "
        f"confidence gives {100 * aim:.4g}% right labels. {remedy}"
    )


@note
def accepted(tasks: int, others: int, threshold: float, aim: float) -> str:
    return (
        f"accepted {tasks:,} of the {count(others, 'task')} without a known answer "
        f"({tasks / max(others, 1):.1%}): those with a confidence of {threshold:.3f} or more. On "
        f"tasks like the known ones, at least {100 * aim:.4g}% of such labels are right, unless "
        "the draw of known tasks was among the least typical tenth"
    )


def _range(estimate: float, low: float, high: float) -> str:
    return f"{estimate:.1%} ({low:.1%} to {high:.1%})"


@note
def label_error(known: int, estimate: float, low: float, high: float) -> str:
    return (
        f"By {count(known, 'random known answer')}, {_range(estimate, low, high)} of the other "
        "labels are wrong. These intervals hold 95% of the time, whether or not the model does."
    )


@note
def panel_worth(
    votes: float, correlation: float, independent: float, low: float, high: float
) -> str:
    if votes == 1:
        return "Each task has 1 vote, so it is worth 1 independent vote."
    return (
        f"The workers' errors correlate at {correlation:.2f}, so a task's {votes:.1f} votes are "
        f"worth {independent:.1f} independent ones ({low:.1f} to {high:.1f})."
    )


@note
def class_shares(shares: Sequence[tuple[Hashable, float, float, float]]) -> str:
    listed = "; ".join(f"{show(name)} {_range(*figures)}" for name, *figures in shares)
    return f"Shares of the commonest classes: {listed}."


@note
def group_difference(
    group: str, other: str, name: str, difference: float, low: float, high: float
) -> str:
    return (
        f"The share of {show(name)} in {show(group)} less that in {show(other)} is "
        f"{100 * difference:+.1f} points ({100 * low:+.1f} to {100 * high:+.1f})."
    )


@note
def groups_rest_on_model() -> str:
    return (
        "These differences take the workers to judge all groups alike. A bias toward one group "
        "would not show: only known answers can reveal it (--gold)."
    )
