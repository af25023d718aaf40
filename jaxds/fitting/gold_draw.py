"""How the known answers were drawn, and so for how many tasks each one speaks."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxds._numerics.backend import on_numpy
from jaxds.checks import gold_sample as tests
from jaxds.checks.agreement import vote_counts
from jaxds.checks.scores import highest
from jaxds.data import Annotations
from jaxds.fitting.groups import find_clusters, find_groups
from jaxds.fitting.methods import find_method
from jaxds.fitting.result import Result
from jaxds.io.read.gold import Gold
from jaxds.notes import Note
from jaxds.notes import known as notes


class Draw(NamedTuple):
    """A fit's option `gold_draw`. The arrays have an entry for each task."""

    picked: np.ndarray  # known on purpose: such a task speaks for itself, and teaches no fit
    weights: np.ndarray | None  # 1 / π, or 0 if unknown. None if the gold backs no figure
    rounds: int  # the number of the last
    doubted: bool  # whether the figures may not hold, so that they promise nothing


def judge_gold(
    data: Annotations, method: str, given: dict[str, Any]
) -> tuple[dict[str, Any], list[str]]:
    """The options with the gold's classes and its draw, and warnings about it.

    What the gold says of its draw is believed. Tasks without a probability are tested.
    """
    declared = (given := dict(given)).pop("gold_sample", None)
    if "gold" not in given or "gold" not in find_method(method).options:
        return given, []
    gold = given["gold"] if isinstance(given["gold"], Gold) else Gold.plain(given["gold"])
    known, votes, warnings = gold.classes >= 0, vote_counts(data), list(gold.warnings)
    on_purpose = (gold.probability == 1) & ~known.all()  # a census favours no task
    picked = known & (on_purpose | (declared == "selected"))
    weights, doubt, insists = None, None, declared == "random"
    if tested := np.isnan(gold.probability[known & ~picked]).any():
        gold, picked, doubt = _test_unsaid(data, votes, gold, picked, insists)
    if (drawn := known & ~picked).any():
        weights, share = _weigh(gold, picked)
        if (share := min(share, np.mean(_chance(data, drawn, picked)[~picked] > 0))) < 1:
            doubt = notes.gold_speaks_for_some(share, insists)
        if found := tests.agreement_by_chance(votes[drawn], gold.classes[drawn]):
            warnings.append(notes.gold_agrees_by_chance(*found))
    elif declared != "selected" and known.any() and not tested:
        doubt = notes.gold_all_picked()
    sample = "random" if drawn.any() else "selected"
    draw = Draw(picked, weights, int(gold.round.max()), doubted=bool(doubt) and not insists)
    given |= {"gold": gold.classes, "gold_sample": sample, "gold_draw": draw}
    return given, [doubt, *warnings] if doubt else warnings


def judge_by_fit(result: Result) -> Result:
    """The votes need not show that a round took the least sure tasks. The fit's own rule does."""
    draw = result.options.get("gold_draw")
    if draw is None or draw.weights is None or draw.doubted:
        return result
    with on_numpy():
        confidence = highest(np.asarray(result.rule.apply(result.params, result.data.in_numpy())))
    if not tests.favours_the_unsure(confidence[~draw.picked], draw.weights[~draw.picked]):
        return result
    options = result.options | {"gold_draw": draw._replace(weights=None)}
    return replace(result, options=options, warnings=(notes.gold_is_unsure(), *result.warnings))


def _test_unsaid(
    data: Annotations, votes: np.ndarray, gold: Gold, picked: np.ndarray, insists: bool
) -> tuple[Gold, np.ndarray, Note | None]:
    """Give the known tasks without a probability that of an even draw, or count them as picked."""
    known = gold.classes >= 0
    unsaid, has_draw = (
        known & ~picked & np.isnan(gold.probability),
        any(gold.probability[known] < 1),
    )
    chance = _chance(data, unsaid, picked)
    random = tests.looks_random(votes, unsaid, chance)
    spread = tests.is_spread_out(unsaid, chance, find_clusters(data))
    chance *= len(known) / (len(known) + gold.unseen)
    gold = gold._replace(probability=np.where(unsaid, chance, gold.probability))
    if random and spread:
        return gold, picked, None
    if has_draw and not insists:  # beside a proper draw they do no harm, if they speak for no other
        return gold, picked | unsaid, None
    if random:
        return gold, picked, notes.gold_lies_together(insists)
    return gold, picked if insists else picked | unsaid, notes.gold_is_not_random(insists)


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
        least = min(least, tests.spoken_for(gold.probability[own], rest + gold.unseen))
        inverse = 1 / gold.probability[own]
        weights[before] += own.sum()
        weights[own] += own.sum() * np.maximum(inverse * rest / inverse.sum(), 1)
        before |= own
    return weights / drawn.sum(), least
