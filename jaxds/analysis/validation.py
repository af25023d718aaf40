"""Check models without the truth: by held-out answers, and by the agreement that they imply.

A fit bends toward its own labels, so they stray less from it than fresh ones would. The check is
therefore a parametric bootstrap, in which each simulation gets a fit of its own.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy import sparse
from scipy.special import logsumexp, softmax

from jaxds._numerics.backend import on_numpy
from jaxds.data import Annotations, assignments, first_answers, take_labels
from jaxds.errors import InputError, NotApplicableError, warn
from jaxds.fitting.methods import Method
from jaxds.fitting.options import as_method, given_options
from jaxds.fitting.result import Fit
from jaxds.fitting.running import run_method
from jaxds.io.read import in_order, read
from jaxds.model.crowd import (
    Crowd,
    class_logs,
    class_map,
    factors,
    has_states,
    infer_states,
    is_chain,
    is_density,
    label_logs,
)
from jaxds.model.distributions import answer_chances, require_independent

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
    if method.crowd is not None:
        require_independent(method.crowd, data, "cross-validation")
    fold = _deal(data, folds, given.get("seed", 0))
    share = np.ones(len(data)) if data.share is None else data.share
    is_crowd, losses = method.takes_crowd, np.zeros(len(data))
    warnings: dict[str, None] = {}
    for number in np.unique(fold):
        held = fold == number
        # A crowd may hold arrays that follow the rows, so it keeps them all, and is compiled once.
        seen = replace(data, share=share * ~held) if is_crowd else take_labels(data, ~held)
        result = run_method(method, seen, given)
        crowd, beliefs = result.crowd, result.probabilities
        if has_states(crowd, data):
            beliefs = np.asarray(infer_states(factors(crowd, seen), seen)[0])
        if hasattr(crowd.answers, "task_log_prob"):
            logs = np.log(result.params.confusion[data.worker[held], data.answer[held]])
        else:
            logs = np.asarray(label_logs(crowd, data))[held]
        losses[held] = -logsumexp(logs, axis=1, b=beliefs[data.task[held]])
        warnings |= dict.fromkeys(() if result.converged else result.warnings)
    return float(np.average(losses.clip(max=-np.log(_FLOOR)), weights=share)), list(warnings)


def _deal(data: Annotations, folds: int, seed: int) -> np.ndarray:
    """Spread each task's workers over the folds. A worker's repeated answers stay together."""
    keys, assignment = np.unique(assignments(data), return_inverse=True)
    shuffled = keys // len(data.workers) + np.random.default_rng(seed).random(len(keys))
    return (np.argsort(np.argsort(shuffled)) % folds)[assignment]


class AgreementCheck(NamedTuple):
    """What `check_agreement` found."""

    p_value: float  # the share of draws that stray as far from their fit as the labels do
    pairs: pl.DataFrame  # worker, partner, tasks, agreement, expected and z, the worst first


@on_numpy()
def check_agreement(result: Fit, *, draws: int = 100, seed: int = 0) -> AgreementCheck:
    """Compare the agreement of all pairs of workers with what the model expects of them.

    Labels are simulated from the result, on the same tasks and workers, and fitted again. A pair's
    z is its excess agreement on the scale of those `draws`, and the test is of the sum of z².
    """
    data, rng = result.data.in_numpy(), np.random.default_rng(seed)
    if is_chain(result.crowd) or is_density(result.crowd, data):
        raise NotApplicableError("this check needs independent tasks, and answers that are classes")
    require_independent(result.crowd, data, "this check")
    rows, classes = first_answers(data), len(data.classes)
    shared = sparse.triu(_sum_of_products(data, rows, np.ones((len(data), 1))), 1).tocoo()
    if draws < 2 or not shared.nnz:
        raise InputError("no task has two workers" if draws > 1 else "draws must be 2 or more")

    def observed(labels: Annotations) -> np.ndarray:
        return _sum_of_products(data, rows, np.eye(classes)[labels.answer])[shared.coords]

    def expected(fitted: Fit) -> np.ndarray:
        crowd, total = fitted.crowd, np.zeros(shared.nnz)
        for truth, prior in enumerate(_priors(crowd, data).T):
            chances = answer_chances(crowd, data, np.full(len(prior), truth))
            terms = np.sqrt(prior)[data.task, None] * chances
            total += _sum_of_products(data, rows, terms)[shared.coords]
        return total

    def excess_in_a_draw() -> np.ndarray:
        truth = _choose(rng, _priors(result.crowd, data))
        drawn = replace(data, answer=_choose(rng, answer_chances(result.crowd, data, truth)))
        options, of_state = result.method_options, class_map(result.crowd, data)
        truth = truth if of_state is None else _choose(rng, of_state[truth])
        options |= {"gold": np.where(options["gold"] >= 0, truth, -1)} if "gold" in options else {}
        fitted = result if result.predicted else run_method(result.estimator, drawn, options)
        return observed(drawn) - expected(fitted)

    seen, due = observed(data), expected(result)
    excess = np.stack([seen - due, *(excess_in_a_draw() for _ in range(draws))])
    z = (excess - excess.mean(axis=0)) / excess.std(axis=0).clip(1e-12)
    misfit, names = np.sum(z**2, axis=1), pl.Series(list(data.workers), strict=False)
    pairs = pl.DataFrame(
        {
            "worker": names.gather(shared.row),
            "partner": names.gather(shared.col),
            "tasks": shared.data.astype(int),
            "agreement": seen / shared.data,
            "expected": due / shared.data,
            "z": z[0],
        }
    )
    return AgreementCheck(float(np.mean(misfit >= misfit[0])), pairs[np.argsort(-np.abs(z[0]))])


def _priors(crowd: Crowd, data: Annotations) -> np.ndarray:
    evidence = np.zeros((len(data.tasks), 1)) if data.task_evidence is None else data.task_evidence
    return softmax(class_logs(crowd, data) + evidence, axis=1)


def _choose(rng: np.random.Generator, chances: Any) -> np.ndarray:
    return np.sum(chances.cumsum(axis=1)[:, :-1] < rng.random((len(chances), 1)), axis=1)


def _sum_of_products(data: Annotations, rows: np.ndarray, terms: Any) -> sparse.csr_array:
    """For each two workers, the dot products of their labels' `terms`, over their shared tasks."""
    width = terms.shape[1]
    cell = data.task[rows, None].astype(np.int64) * width + np.arange(width)
    places, shape = (cell.ravel(), data.worker[rows].repeat(width)), data.shape[:2]
    given = sparse.csr_array((terms[rows].ravel(), places), (shape[0] * width, shape[1]))
    return (given.T @ given).tocsr()
