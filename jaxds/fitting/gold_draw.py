"""How the known answers were drawn, and so for how many tasks each one speaks."""

from dataclasses import replace
from typing import Any

import numpy as np

from jaxds.checks import gold_sample as tests
from jaxds.checks.agreement import vote_counts
from jaxds.checks.scores import highest
from jaxds.data import Annotations
from jaxds.estimators.calibration import probabilities
from jaxds.fitting.groups import find_clusters, find_groups
from jaxds.fitting.methods import Method
from jaxds.fitting.result import Draw, Fit
from jaxds.io.read.gold import Gold


def judge_gold(
    data: Annotations, method: Method, given: dict[str, Any]
) -> tuple[dict[str, Any], Draw | None, list[str]]:
    """The options with the gold's classes, its draw, and warnings about it.

    What the gold says of its draw is believed. Tasks without a probability are tested.
    """
    declared = (given := dict(given)).pop("gold_sample", None)
    if "gold" not in given or "gold" not in method.options:
        return given, None, []
    gold = given["gold"] if isinstance(given["gold"], Gold) else Gold.plain(given["gold"])
    known, votes, warnings = gold.classes >= 0, vote_counts(data), list(gold.warnings)
    on_purpose = (gold.probability == 1) & ~known.all()  # a census favours no task
    picked = known & (on_purpose | (declared == "selected"))
    weights, doubt, insists = None, None, declared == "random"
    if tested := np.isnan(gold.probability[known & ~picked]).any():
        gold, picked, doubt = _test_unweighted(data, votes, gold, picked, insists)
    if (drawn := known & ~picked).any():
        weights, share = _weigh(gold, picked)
        if (share := min(share, np.mean(_chance(data, drawn, picked)[~picked] > 0))) < 1:
            doubt = _doubt(
                f"by its probabilities or groups, the gold speaks for only about {share:.0%} of "
                "the tasks. The others had no chance to be checked, so it is no random sample",
                insists,
                "backs no guarantee, and its figures hold only if the others are like these",
                "Check some of the others too",
            )
        if shares := tests.agreement_by_chance(votes[drawn], gold.classes[drawn]):
            warnings.append(
                f"the known answers agree with the crowd no more than chance does: with "
                f"{shares[0]:.0%} of the votes, where chance gives {shares[1]:.0%}. Unless the "
                "workers cannot do this job, the answers are out of step with their tasks, as when "
                "one column was sorted alone, or use other codes for the classes. The fit believes "
                "them, so check the file"
            )
    elif declared != "selected" and known.any() and not tested:
        doubt = (
            "every known task has the probability 1, as if picked on purpose, so none speaks for "
            "the other tasks. The gold fixes its own tasks, teaches the fit nothing and backs no "
            "figure. jaxds queue --draw-gold draws a sample of the others"
        )
    sample = "random" if drawn.any() else "selected"
    draw = Draw(picked, weights, int(gold.round.max()), doubted=bool(doubt) and not insists)
    given |= {"gold": gold.classes, "gold_sample": sample}
    return given, draw, [doubt, *warnings] if doubt else warnings


def judge_by_fit(result: Fit) -> Fit:
    """The votes need not show that a round took the least sure tasks. The fitted model does."""
    draw = result.draw
    if draw is None or draw.weights is None or draw.doubted:
        return result
    confidence = highest(probabilities(result.crowd, result.calibration, result.data.in_numpy()))
    if not tests.favours_the_unsure(confidence[~draw.picked], draw.weights[~draw.picked]):
        return result
    doubt = _doubt(
        "too many known tasks are among the least sure, so the gold is no random sample",
        False,
        "teaches the fit, but backs no figure and no guarantee",
        "A column 'probability' can say so, with 1 for the tasks that were picked on purpose",
    )
    return replace(result, draw=draw._replace(weights=None), warnings=(doubt, *result.warnings))


def _test_unweighted(
    data: Annotations, votes: np.ndarray, gold: Gold, picked: np.ndarray, insists: bool
) -> tuple[Gold, np.ndarray, str | None]:
    """Give the known tasks without a probability that of an even draw, or count them as picked."""
    known = gold.classes >= 0
    unweighted, has_draw = (
        known & ~picked & np.isnan(gold.probability),
        any(gold.probability[known] < 1),
    )
    chance = _chance(data, unweighted, picked)
    random = tests.looks_random(votes, unweighted, chance)
    spread = tests.is_spread_out(unweighted, chance, find_clusters(data))
    chance *= len(known) / (len(known) + gold.unseen)
    gold = gold._replace(probability=np.where(unweighted, chance, gold.probability))
    if random and spread:
        return gold, picked, None
    if has_draw and not insists:  # beside a proper draw they do no harm, if they speak for no other
        return gold, picked | unweighted, None
    if random:
        doubt = _doubt(
            "the known tasks lie together in the input, as its first rows or one group's do, so "
            "the gold is no random sample",
            insists,
            "backs no guarantee, and its figures hold only if the rows are in random order",
            "If it was drawn by group, give --by or a column 'probability'. Otherwise jaxds queue "
            "--draw-gold draws a sample",
        )
        return gold, picked, doubt
    doubt = _doubt(
        "the known tasks differ from the others in their votes, so the gold is no random sample",
        insists,
        "fixes its own tasks, teaches the fit nothing and backs no guarantee",
        "A column 'probability' can say how likely each task was to be checked, with 1 for those "
        "picked on purpose. --gold-sample selected says that all were",
    )
    return gold, picked if insists else picked | unweighted, doubt


def _chance(data: Annotations, drawn: np.ndarray, picked: np.ndarray) -> np.ndarray:
    """Each task's probability of being drawn, as far as the groups of `by=` show it."""
    groups, chance = find_groups(data), np.zeros(len(drawn))
    group = np.zeros(len(drawn), int) if groups is None else groups.of_task + 1
    chance[~picked] = tests.chance_by_group(group[~picked], drawn[~picked])
    return chance


def _weigh(gold: Gold, picked: np.ndarray) -> tuple[np.ndarray, float]:
    """The weights, and the least share of the tasks for which a round speaks.

    Each round gives an unbiased estimate, in which the tasks known before it speak for themselves
    and its own for the rest. The weights are those of the estimates' mean, by the rounds' sizes.
    """
    drawn = (gold.classes >= 0) & ~picked
    weights, before, least = np.zeros(len(picked)), picked.copy(), 1.0
    for number in np.unique(gold.round[drawn]):
        own, rest = drawn & (gold.round == number), int(np.sum(~before))
        least = min(least, tests.coverage(gold.probability[own], rest + gold.unseen))
        inverse = 1 / gold.probability[own]
        weights[before] += own.sum()
        weights[own] += own.sum() * np.maximum(inverse * rest / inverse.sum(), 1)
        before |= own
    return weights / drawn.sum(), least


def _doubt(finding: str, declared_random: bool, effect: str, remedy: str) -> str:
    if declared_random:
        return f"{finding}, although --gold-sample says so. Figures that rest on it may not hold"
    return f"{finding}. It {effect}. {remedy}, and --gold-sample random overrules this test"
