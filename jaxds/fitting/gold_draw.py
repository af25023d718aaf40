"""How the known answers were drawn, and so for how many tasks each one stands.

Corrections lie where the workers disagree, confirmed positives where they vote for one class, and
the rows that were nearest to hand lie together. A random sample has the agreement, the votes and
the places of all tasks. Each test fails about one random sample in a thousand, or fewer.

`chance` is each task's probability of being drawn, and `drawn` marks those that were.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import bdtr, bdtrc, kolmogorov

from jaxds.checks.agreement import vote_counts
from jaxds.checks.scores import highest, leaders
from jaxds.data import Annotations
from jaxds.estimators.calibration import probabilities
from jaxds.fitting.methods import Method
from jaxds.fitting.result import Draw, Fit, find_clusters, find_groups
from jaxds.io.read.gold import Gold
from jaxds.model.crowd import class_names

_LEVEL = 0.001
_SURPRISING = 0.05  # a group whose number of known tasks is less likely than this is a stratum
_BOUND = 0.01  # Chernoff's bound on a tail is some ten times the tail itself
_TILTS = np.geomspace(0.01, 100, 60)
_UNSURE = 0.05, 0.15, 0.4  # shares of the tasks
_CLEAR, _SHORT = 3.0, 2.5  # standard errors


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
    blank = ~known & (gold.probability < 1)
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
        if _differ(votes, drawn, blank):
            doubt = _doubt(
                f"the {int(blank.sum()):,} drawn tasks that were left blank differ from the others "
                "in how well the workers agree, so the gold is no random sample",
                insists,
                "is weighted to allow for that, but backs no guarantee",
                "Fill in the blank tasks, even with a best guess",
            )
        is_latent = method.crowd and class_names(method.crowd, data) is not data.classes
        if not is_latent and (shares := agreement_by_chance(votes[drawn], gold.classes[drawn])):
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
    doubted, estimated = bool(doubt) and not insists, bool(tested or blank.any())
    draw = Draw(picked, weights, int(gold.round.max()), doubted, estimated, gold.unseen)
    given |= {"gold": gold.classes, "gold_sample": sample}
    return given, draw, [doubt, *warnings] if doubt else warnings


def judge_by_fit(result: Fit) -> Fit:
    """The votes need not show that a round took the least sure tasks. The fitted model does."""
    draw = result.draw
    if draw is None or draw.weights is None or draw.doubted:
        return result
    confidence = highest(probabilities(result.crowd, result.calibration, result.data.in_numpy()))
    if not favours_the_unsure(confidence[~draw.picked], draw.weights[~draw.picked]):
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
    unweighted = known & ~picked & np.isnan(gold.probability)
    has_draw = any(gold.probability[known] < 1)
    chance = _chance(data, unweighted, picked)
    random = looks_random(votes, unweighted, chance)
    spread = is_spread_out(unweighted, chance, find_clusters(data))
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


def _differ(votes: np.ndarray, first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two sets of tasks differ in the workers' agreement, by a permutation test's z."""
    agreement = leading_share(votes)
    sizes = np.array([first.sum(), second.sum()])
    error = np.sqrt(np.var(agreement[first | second]) * np.sum(1 / sizes.clip(1))) + 1e-9
    gap = agreement[first].mean() - agreement[second].mean() if sizes.all() else 0
    return bool(abs(gap) > _SHORT * error)


def leading_share(votes: np.ndarray) -> np.ndarray:
    """The share of each task's votes that its leading class has."""
    return highest(votes) / votes.sum(axis=1).clip(1e-12)


def _chance(data: Annotations, drawn: np.ndarray, picked: np.ndarray) -> np.ndarray:
    """Each task's probability of being drawn, as far as the groups of `by=` show it."""
    groups, chance = find_groups(data), np.zeros(len(drawn))
    group = np.zeros(len(drawn), int) if groups is None else groups.of_task + 1
    chance[~picked] = chance_by_group(group[~picked], drawn[~picked])
    return chance


def _weigh(gold: Gold, picked: np.ndarray) -> tuple[np.ndarray, float]:
    """The weights, and the least share of the tasks for which a round speaks.

    Each round gives an unbiased estimate, in which the tasks known before it speak for themselves
    and its own for the rest. The weights are those of the estimates' mean, by the rounds' sizes.
    """
    drawn = (gold.classes >= 0) & ~picked
    weights, before, least = np.zeros(len(picked)), picked.copy(), 1.0
    for number in np.unique(gold.round[drawn]):
        in_round, rest = drawn & (gold.round == number), int(np.sum(~before)) + gold.unseen
        least = min(least, coverage(gold.probability[in_round], rest))
        inverse = 1 / gold.probability[in_round]
        weights[before] += in_round.sum()
        weights[in_round] += in_round.sum() * np.maximum(inverse * rest / inverse.sum(), 1)
        before |= in_round
    return weights / drawn.sum(), least


def _doubt(finding: str, declared_random: bool, effect: str, remedy: str) -> str:
    if declared_random:
        return f"{finding}, although --gold-sample says so. Figures that rest on it may not hold"
    return f"{finding}. It {effect}. {remedy}, and --gold-sample random overrules this test"


def chance_by_group(group: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """An even draw, in which each group with surprisingly many or few tasks has its own rate."""
    size, hits = np.bincount(group), np.bincount(group, drawn).astype(int)
    tail = _tail(hits, int(drawn.sum()), size / len(group))
    apart = 2 * tail < np.where(hits > 0, _SURPRISING, _LEVEL / len(size))
    stratum = np.where(apart[group], group + 1, 0)
    return (np.bincount(stratum, drawn) / np.bincount(stratum).clip(1))[stratum]


def coverage(probability: np.ndarray, tasks: int) -> float:
    """The share of the tasks that a draw stands for, or 1 if luck can explain the shortfall."""
    total = np.sum(1 / probability)
    error = np.sqrt(np.sum((1 - probability) / probability**2) * tasks / total)
    return float(total / tasks) if total + _CLEAR * error + 1 < tasks else 1.0


def looks_random(votes: np.ndarray, drawn: np.ndarray, chance: np.ndarray) -> bool:
    """Whether the drawn tasks have the votes and the agreement of all."""
    depth = votes.sum(axis=1)
    won = leaders(votes) & (depth > 0)[:, None]
    won &= won.sum(axis=1, keepdims=True) == 1
    tails = _tail(won[drawn].sum(axis=0), int(drawn.sum()), chance @ won / chance.sum())
    if 2 * len(tails) * tails.min() < _LEVEL:
        return False
    shared = depth > 1.5
    if not drawn[shared].any():
        return True
    return _chernoff(_agreement(votes[shared]), drawn[shared], chance[shared]) > _BOUND


def is_spread_out(drawn: np.ndarray, chance: np.ndarray, cluster: np.ndarray | None) -> bool:
    """Kolmogorov's test of the drawn tasks' places. Whole clusters may have been drawn."""
    gap = np.cumsum(drawn / drawn.sum() - chance / chance.sum())
    draws = drawn.sum() if cluster is None else len(np.unique(cluster[drawn]))
    return kolmogorov(np.sqrt(draws) * np.abs(gap).max()) > _LEVEL


def favours_the_unsure(confidence: np.ndarray, weights: np.ndarray) -> bool:
    """Whether the least sure tasks have too much of the weight, which is 1 / π if drawn, or 0."""
    low = confidence <= np.quantile(confidence, _UNSURE)[:, None]
    draws = int(weights.sum() ** 2 / np.sum(weights**2))
    hits = (draws * (low @ weights) / weights.sum()).astype(int)
    return len(_UNSURE) * bdtrc(hits - 1, draws, low.mean(axis=1)).min() < _LEVEL


def agreement_by_chance(votes: np.ndarray, classes: np.ndarray) -> tuple[float, float] | None:
    """The share of the known tasks' votes for their class, and what chance gives, if it is no more.

    Few answers cannot show that they beat chance. So they must also fall clearly short of the
    workers' agreement with each other or, for a lone worker, of halfway from chance to 1.
    """
    depth = votes.sum(axis=1)
    votes, classes, depth = votes[depth > 0], classes[depth > 0], depth[depth > 0]
    if (size := len(classes)) < 2:
        return None
    shares, usual = votes / depth[:, None], np.bincount(classes, minlength=votes.shape[1]) / size
    hits, chance = shares[np.arange(size), classes], shares.mean(axis=0) @ usual
    centred = shares - shares.mean(axis=0)
    shuffled = np.sqrt(np.mean((centred - (centred @ usual)[:, None]) ** 2 @ usual) / (size - 1))
    due = np.full(size, (1 + chance) / 2)
    due[depth > 1.5] = _agreement(votes[depth > 1.5])
    short = np.mean(due - hits) > _SHORT * np.sqrt((np.var(due - hits) + 1 / size) / size)
    return (hits.mean(), chance) if short and hits.mean() < chance + _CLEAR * shuffled else None


def _agreement(votes: np.ndarray) -> np.ndarray:
    depth = votes.sum(axis=1)
    return (np.sum(votes**2, axis=1) - depth) / (depth * (depth - 1))


def _tail(hits: np.ndarray, draws: int, share: np.ndarray) -> np.ndarray:
    share = share.clip(0, 1)
    return np.minimum(bdtr(hits, draws, share), bdtrc(hits - 1, draws, share))


def _chernoff(values: np.ndarray, drawn: np.ndarray, chance: np.ndarray) -> float:
    """A bound on the chance that as many random values have a mean as far out as the drawn ones."""
    values, mean = values.round(3), values[drawn].round(3).mean()
    distinct, at = np.unique(values, return_inverse=True)
    tilts = np.concatenate([-_TILTS, _TILTS])
    moments = np.exp(np.outer(tilts, distinct - mean)) @ np.bincount(at, chance) / chance.sum()
    return float(min(moments.min(), 1) ** drawn.sum())
