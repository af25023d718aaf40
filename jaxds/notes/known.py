"""What jaxds says of known answers, and of the figures that rest on them."""

from collections.abc import Callable, Hashable, Mapping, Sequence

from jaxds.notes import note
from jaxds.notes.phrases import count, join, show


def _doubt(finding: str, declared_random: bool, effect: str, remedy: str) -> str:
    if declared_random:
        return f"{finding}, although --gold-sample says so. Figures that rest on it may not hold"
    return f"{finding}. It {effect}. {remedy}, and --gold-sample random overrules this test"


@note
def gold_is_not_random(declared_random: bool) -> str:
    return _doubt(
        "the known tasks differ from the others in their votes, so the gold is no random sample",
        declared_random,
        "fixes its own tasks, teaches the fit nothing and backs no guarantee",
        "A column 'probability' can say how likely each task was to be checked, with 1 for those "
        "picked on purpose. --gold-sample selected says that all were",
    )


@note
def gold_lies_together(declared_random: bool) -> str:
    return _doubt(
        "the known tasks lie together in the input, as its first rows or one group's do, so the "
        "gold is no random sample",
        declared_random,
        "backs no guarantee, and its figures hold only if the rows are in random order",
        "If it was drawn by group, give --by or a column 'probability'. Otherwise jaxds queue "
        "--draw-gold draws a sample",
    )


@note
def gold_is_unsure() -> str:
    return _doubt(
        "too many known tasks are among the least sure, so the gold is no random sample",
        False,
        "teaches the fit, but backs no figure and no guarantee",
        "A column 'probability' can say so, with 1 for the tasks that were picked on purpose",
    )


@note
def gold_speaks_for_some(share: float, declared_random: bool) -> str:
    return _doubt(
        f"by its probabilities or groups, the gold speaks for only about {share:.0%} of the tasks. "
        "The others had no chance to be checked, so it is no random sample of all",
        declared_random,
        "backs no guarantee, and its figures hold only if the others are like these",
        "Check some of the others too",
    )


@note
def gold_all_picked() -> str:
    return (
        "every known task has the probability 1, as if picked on purpose, so none speaks for the "
        "other tasks. The gold fixes its own tasks, teaches the fit nothing and backs no figure. "
        "jaxds queue --draw-gold draws a sample of the others"
    )


@note
def gold_agrees_by_chance(agreeing: float, chance: float) -> str:
    return (
        f"the known answers agree with the crowd no more than chance does: with {agreeing:.0%} of "
        f"the votes, where chance gives {chance:.0%}. Unless the workers cannot do this job, "
        "the answers are out of step with their tasks, as when one column was sorted alone, or use "
        "other codes for the classes. The fit believes them, so check the file"
    )


@note
def gold_without_tasks(answers: int, first: Sequence[Hashable]) -> str:
    return (
        f"left out {count(answers, 'known answer')} whose task is not in the labels: "
        f"{join([show(name) for name in first], answers)}"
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
def accepted(tasks: int, total: int, threshold: float, aim: float) -> str:
    return (
        f"accepted {tasks:,} of the {count(total, 'task')} ({tasks / total:.1%}): those with a "
        f"known answer, and those with a confidence of {threshold:.3f} or more. On tasks like the "
        f"known ones, at least {100 * aim:.4g}% of such labels are right, unless the draw of known "
        "tasks was among the least typical tenth"
    )


def _range(estimate: float, low: float, high: float) -> str:
    return f"{estimate:.1%} ({low:.1%} to {high:.1%})"


@note
def label_error(known: int, doubted: bool, estimate: float, low: float, high: float) -> str:
    holds = "hold 95% of the time, whether or not the model does"
    return (
        f"By {count(known, 'known answer' if doubted else 'random known answer')}, "
        f"{_range(estimate, low, high)} of all the labels that the fit gives are wrong, whatever "
        "their confidence. These intervals "
        f"{'may not hold, as the gold is no random sample' if doubted else holds}."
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
def mean_grade(estimate: float, low: float, high: float) -> str:
    return f"The mean grade is {estimate:.2f} ({low:.2f} to {high:.2f})."


def _measure(name: str | None) -> tuple[str, Callable[[float], str], str]:
    """What is compared, how a difference in it is written, and its unit."""
    if name is None:
        return "mean grade", lambda x: f"{x:+.2f}", ""
    return f"share of {show(name)}", lambda x: f"{100 * x:+.1f}", " points"


@note
def group_difference(
    group: str, other: str, name: str | None, difference: float, low: float, high: float
) -> str:
    what, gap, unit = _measure(name)
    return (
        f"The {what} in {show(group)} less that in {show(other)} is {gap(difference)}{unit} "
        f"({gap(low)} to {gap(high)})."
    )


@note
def clear_differences(clear: int, compared: int) -> str:
    return (
        f"{clear:,} of the {compared:,} differences between groups {'is' if clear == 1 else 'are'} "
        "clear of zero, with intervals widened so that all hold together 95% of the time."
    )


@note
def surest_difference(group: str, other: str, name: str | None, bound: float) -> str:
    what, gap, unit = _measure(name)
    return (
        f"The surest of them: the {what} in {show(group)} is at least {gap(bound)[1:]}{unit} "
        f"{'above' if bound > 0 else 'below'} that in {show(other)}."
    )


@note
def tasks_taken_as_independent() -> str:
    return (
        "The tasks were taken as independent. If some share a prompt or a document, name that "
        "column with --cluster."
    )


@note
def tasks_in_clusters(clusters: int) -> str:
    return (
        f"The intervals allow for {count(clusters, 'cluster')} of tasks. They describe such "
        "clusters in general, and not only these."
    )


@note
def groups_rest_on_model() -> str:
    return (
        "These differences take the workers to judge all groups alike. A bias toward one group "
        "would not show: only known answers can reveal it (--gold)."
    )


@note
def sample_drawn(tasks: int, earlier: int) -> str:
    also = f", after another --gold for the {count(earlier, 'answer')} that you have" * bool(
        earlier
    )
    return (
        f"Drew {count(tasks, 'task')} at random, and unsure ones more often. Fill in each true "
        "label, keep the columns 'probability' and 'draw_round', and give the file as "
        f"--gold{also}. Other columns of the input are left out, unless --show names them."
    )


@note
def answers_for_widths(needed: Mapping[int, Sequence[int] | None]) -> str:
    said = [
        f"±{points} takes "
        + (" to ".join(f"{x:,}" for x in dict.fromkeys(sizes)) if sizes else "more tasks")
        for points, sizes in needed.items()
    ]
    ranged = any(len(set(sizes or ())) > 1 for sizes in needed.values())
    return (
        "How many known answers in all give the shares a wanted width, in points and for "
        f"independent tasks: {'; '.join(said)}."
        + " The lower number holds if the confidences are right."
        * ranged
    )
