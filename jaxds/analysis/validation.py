"""Choose among models without the truth, by how well each predicts answers that it has not seen."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import logsumexp

from jaxds._numerics.backend import on_numpy
from jaxds.data import Annotations, assignments, take_labels
from jaxds.errors import InputError, warn
from jaxds.fitting.methods import Method
from jaxds.fitting.options import given_options
from jaxds.fitting.own import as_method
from jaxds.fitting.running import run_method
from jaxds.io.read import in_order, read
from jaxds.model.crowd import is_local, label_logs

_FLOOR = 1e-12  # for a probability, as in the scores against the truth


@on_numpy()
def cross_validate(
    data: Any, method: Any = "auto", *, folds: int = 5, seed: int = 0, **options: Any
) -> float:
    """The mean log loss of held-out answers. Lower is better.

    Each task's answers are dealt out to the folds. A fit to the other folds then gives an answer
    the probability Σ_k P(k | the task's other answers) · P(answer | k). The folds depend only on
    the labels and the seed, so the scores of two models can be compared.

    Args:
        data: What `jaxds.read` returns or accepts.
        method: What `jaxds.fit` takes: a name, a `Crowd` or a function.
        folds: The number of fits.
        seed: For dealing the answers out, and for methods that draw random numbers.
        **options: The method's options, such as `criterion` or `smoothing`.
    """
    data = read(data, ratings=bool(options.get("ordered")) and method == "auto").in_numpy()
    data = in_order(data) if options.get("ordered") else data
    if held := options.keys() & {"gold", "features", "task_prior", "history"}:
        raise InputError(
            f"cross_validate judges a model by the labels alone: leave out {min(held)}"
        )
    method = as_method(method, {x: y for x, y in options.items() if x != "ordered"})
    loss, warnings = held_out_loss(data, method, given_options(options | {"seed": seed}), folds)
    warn(warnings, depth=2)
    return loss


def held_out_loss(
    data: Annotations, method: Method, given: dict[str, Any], folds: int = 5
) -> tuple[float, list[str]]:
    """`cross_validate` of labels already read, and the warnings of fits that did not converge."""
    if not isinstance(folds, int) or not 2 <= folds <= len(data):
        raise InputError(f"folds must be a whole number from 2 to the number of labels: {folds!r}")
    fold = _deal(data, folds, given.get("seed", 0))
    share = np.ones(len(data)) if data.share is None else data.share
    is_crowd, losses = method.takes_crowd, np.zeros(len(data))
    warnings: dict[str, None] = {}
    for number in np.unique(fold):
        held = fold == number
        # A crowd may hold arrays that follow the rows, so it keeps them all, and is compiled once.
        seen = replace(data, share=share * ~held) if is_crowd else take_labels(data, ~held)
        result = run_method(method, seen, given)
        if is_local(result.crowd, data):
            logs = np.log(result.params.confusion[data.worker[held], data.answer[held]])
        else:
            logs = np.asarray(label_logs(result.crowd, data))[held]
        losses[held] = -logsumexp(logs, axis=1, b=result.probabilities[data.task[held]])
        warnings |= dict.fromkeys(() if result.converged else result.warnings)
    return float(np.average(losses.clip(max=-np.log(_FLOOR)), weights=share)), list(warnings)


def _deal(data: Annotations, folds: int, seed: int) -> np.ndarray:
    """Spread each task's workers over the folds. A worker's repeated answers stay together."""
    keys, assignment = np.unique(assignments(data), return_inverse=True)
    shuffled = keys // len(data.workers) + np.random.default_rng(seed).random(len(keys))
    return (np.argsort(np.argsort(shuffled)) % folds)[assignment]
