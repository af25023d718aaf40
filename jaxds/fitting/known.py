"""What a fit does with known answers beside the method: cross-fit, and accept labels."""

from dataclasses import replace

import numpy as np

from jaxds.checks.acceptance import Checked, choose_threshold, gold_needed
from jaxds.checks.scores import highest, leaders
from jaxds.estimators.gold import folds
from jaxds.fitting.methods import find_method
from jaxds.fitting.options import taught_gold, usable_options
from jaxds.fitting.result import Result
from jaxds.fitting.running import run_method
from jaxds.notes import Note
from jaxds.notes import known as notes


def has_random_gold(result: Result) -> bool:
    """Whether figures that need no model can be given."""
    return "gold_draw" in result.options and result.options["gold_draw"].weights is not None


def cross_fitted(result: Result) -> np.ndarray:
    """The probabilities, with those of each drawn task from a fit that did not see its class."""
    gold, probabilities = taught_gold(result.options), result.probabilities.copy()
    known = np.flatnonzero(gold >= 0)
    if result.held_out is not None:
        probabilities[known] = result.held_out
        return probabilities
    data, fold = result.data.in_numpy(), folds(gold[known])
    options = usable_options(find_method(result.method), result.options)
    for number in np.unique(fold):
        others = gold.copy()
        others[tasks := known[fold == number]] = -1
        found = run_method(
            result.method, data, {**options, "gold": others, "gold_sample": "random"}
        )
        probabilities[tasks] = found.probabilities[tasks]
    return probabilities


def with_acceptance(result: Result, aim: float) -> Result:
    """The result with the threshold that its gold supports, and a note of what that accepts."""
    result = replace(result, options={**result.options, "accept": aim})
    picked, weights, _, doubted = result.options["gold_draw"]
    if weights is None or doubted:
        return replace(result, warnings=(*result.warnings, notes.no_guarantee(aim)))
    drawn, others = (x & result.answered for x in (result.is_gold & ~picked, ~result.is_gold))
    held_out = cross_fitted(result)[drawn]
    right = leaders(held_out).argmax(axis=1) == result.options["gold"][drawn]
    cluster = np.arange(len(right)) if result.clusters is None else result.clusters[drawn]
    checked = Checked(highest(held_out), right, weights[drawn], cluster)
    if (threshold := choose_threshold(checked, result.confidence[others], aim)) is None:
        needed = gold_needed(checked, aim)
        warning = notes.nothing_accepted(aim, len(right), needed)
        return replace(result, warnings=(*result.warnings, warning))
    result = replace(result, options={**result.options, "threshold": threshold})
    return replace(result, notes=(*result.notes, describe_acceptance(result)))


def describe_acceptance(result: Result) -> Note:
    """How many tasks are accepted, which is the sum of the column of that name."""
    accepted, options = result.accepted, result.options
    return notes.accepted(
        int(accepted.sum()), len(accepted), options["threshold"], options["accept"]
    )
