"""What a fit does with known answers beside the method: judge them, cross-fit, accept labels."""

from dataclasses import replace
from typing import Any

import numpy as np

from jaxds.checks.acceptance import choose_threshold, gold_needed
from jaxds.checks.gold_sample import looks_random
from jaxds.checks.scores import highest, leaders
from jaxds.data import Annotations
from jaxds.estimators.gold import folds
from jaxds.fitting.methods import find_method
from jaxds.fitting.options import usable_options
from jaxds.fitting.result import Result
from jaxds.fitting.running import run_method
from jaxds.notes import Note
from jaxds.notes import known as notes


def judge_gold(
    data: Annotations, method: str, given: dict[str, Any]
) -> tuple[dict[str, Any], list[Note]]:
    """The options with `gold_sample` decided, and a warning if the user may think otherwise."""
    declared = (given := dict(given)).pop("gold_sample", None)
    if "gold" not in given or "gold" not in find_method(method).options:
        return given, []
    if declared == "selected" or looks_random(data, given["gold"] >= 0):
        return given | {"gold_sample": declared or "random"}, []
    warning = notes.gold_is_not_random(declared is not None)
    return given | {"gold_sample": declared or "selected"}, [warning]


def has_random_gold(result: Result) -> bool:
    """Whether figures that need no model can be given."""
    return bool(result.is_gold.any()) and result.options["gold_sample"] == "random"


def cross_fitted(result: Result) -> np.ndarray:
    """The probabilities, with those of each known task from a fit that did not see its class."""
    gold, probabilities = result.options["gold"], result.probabilities.copy()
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
    if not has_random_gold(result):
        return replace(result, warnings=(*result.warnings, notes.no_guarantee(aim)))
    known = result.is_gold & result.answered
    held_out = cross_fitted(result)[known]
    right = leaders(held_out).argmax(axis=1) == result.options["gold"][known]
    threshold = choose_threshold(highest(held_out), right, result.confidence[~result.is_gold], aim)
    if threshold is None:
        needed = gold_needed(highest(held_out), right, aim)
        warning = notes.nothing_accepted(aim, len(right), needed)
        return replace(result, warnings=(*result.warnings, warning))
    result = replace(result, options={**result.options, "threshold": threshold})
    return replace(result, notes=(*result.notes, describe_acceptance(result)))


def describe_acceptance(result: Result) -> Note:
    """How many of the tasks without a known answer reach the threshold."""
    others, options = ~result.is_gold, result.options
    accepted = int(np.sum(result.accepted & others))
    return notes.accepted(accepted, int(others.sum()), options["threshold"], options["accept"])
