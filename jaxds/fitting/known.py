"""What a fit does with known answers beside the method: cross-fit, and accept labels."""

from dataclasses import replace

import numpy as np

from jaxds.checks.acceptance import Checked, choose_threshold, gold_needed
from jaxds.checks.scores import highest, leaders
from jaxds.estimators.gold import folds
from jaxds.fitting.result import Fit
from jaxds.fitting.running import run_method
from jaxds.phrases import count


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
        warning = (
            f"only the known tasks are accepted: a promise of {100 * aim:.4g}% right labels needs "
            "known answers that are drawn at random"
        )
        return replace(result, warnings=(*result.warnings, warning))
    drawn, others = (x & result.answered for x in (result.is_gold & ~picked, ~result.is_gold))
    held_out = cross_fitted(result)[drawn]
    right = leaders(held_out).argmax(axis=1) == result.options["gold"][drawn]
    cluster = np.arange(len(right)) if result.clusters is None else result.clusters[drawn]
    checked = Checked(highest(held_out), right, weights[drawn], cluster)
    if (threshold := choose_threshold(checked, result.confidence[others], aim)) is None:
        remedy = "Even the most confident labels miss that aim: lower it, or collect more labels"
        if (needed := gold_needed(checked, aim)) is not None:
            remedy = f"About {needed:,} known answers, drawn at random, would do"
        warning = (
            f"only the known tasks are accepted: {count(len(right), 'known answer')} cannot show "
            f"that any confidence gives {100 * aim:.4g}% right labels. {remedy}"
        )
        return replace(result, warnings=(*result.warnings, warning))
    result = replace(result, threshold=threshold)
    return replace(result, notes=(*result.notes, describe_acceptance(result)))


def describe_acceptance(result: Fit) -> str:
    """How many tasks are accepted, which is the sum of the column of that name."""
    accepted, aim = result.accepted, result.options["accept"]
    return (
        f"accepted {accepted.sum():,} of the {count(len(accepted), 'task')} "
        f"({accepted.mean():.1%}): those with a known answer, and those with a confidence of "
        f"{result.threshold:.3f} or more. On tasks like the known ones, at least {100 * aim:.4g}% "
        "of such labels are right, unless the draw of known tasks was among the least typical tenth"
    )
