"""What a fit does with known answers beside the method: cross-fit, and accept labels."""

from dataclasses import replace

import numpy as np

from jaxds.checks.acceptance import Checked, choose_threshold, gold_needed
from jaxds.checks.scores import highest, leaders
from jaxds.estimators.gold import folds
from jaxds.fitting.result import Fit
from jaxds.fitting.running import run_method
from jaxds.notes import Note
from jaxds.notes import known as notes


def cross_fitted(result: Fit) -> np.ndarray:
    """The probabilities, with those of each drawn task from a fit that did not see its class."""
    options, probabilities = result.method_options, result.probabilities.copy()
    known = np.flatnonzero((gold := options["gold"]) >= 0)
    if result.held_out is not None:
        probabilities[known] = result.held_out
        return probabilities
    data, fold = result.data.in_numpy(), folds(gold[known])
    for number in np.unique(fold):
        others = gold.copy()
        others[tasks := known[fold == number]] = -1
        refitted = run_method(result.estimator, data, options | {"gold": others})
        probabilities[tasks] = refitted.probabilities[tasks]
    return probabilities


def with_acceptance(result: Fit, aim: float) -> Fit:
    """The result with the threshold that its gold supports, and a note of what that accepts."""
    result = replace(result, options={**result.options, "accept": aim})
    assert result.draw is not None
    picked, weights, _, doubted = result.draw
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
    result = replace(result, threshold=threshold)
    return replace(result, notes=(*result.notes, describe_acceptance(result)))


def describe_acceptance(result: Fit) -> Note:
    """How many tasks are accepted, which is the sum of the column of that name."""
    accepted, options = result.accepted, result.options
    return notes.accepted(int(accepted.sum()), len(accepted), result.threshold, options["accept"])
