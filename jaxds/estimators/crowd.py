"""Fit any crowd, by the likelihood of its labels or by the paper's criterion on their pairs.

Either criterion is one function, from the logarithms of the crowd's probabilities to its value and
the expected counts. The counts are the gradient in those logarithms. So the parts can update
themselves from them, which is EM, or the chain rule carries them on to the parameters. Where the
crowd has confusion matrices and one prior they are Dawid-Skene's, and its kernels count them.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jaxds._numerics.arrays import safe_log
from jaxds._numerics.backend import Array, ArrayLike, jit, on_jax, tree_map, vjp, xp
from jaxds._numerics.trees import Flat
from jaxds.data import Annotations
from jaxds.errors import InputError, require_choice, require_kind
from jaxds.estimators.kernels.expectation import expectation, is_large, tile
from jaxds.estimators.kernels.pairwise import pair_statistics
from jaxds.model.blocks import sum_blocks
from jaxds.model.crowd import Crowd, Factors, class_logs, expect, factors, flatten, is_dawid_skene
from jaxds.model.likelihood import infer
from jaxds.model.params import Params, Weights, weigh
from jaxds.moments.cooccurrence import Moments, cooccurrence
from jaxds.parts import OneCoin, Shares
from jaxds.parts.one_coin import coin_evidence, count_coins
from jaxds.solve import descent
from jaxds.solve.fixed_point import accelerated_em, steps_to_record
from jaxds.solve.loop import MAX_STEPS, Solution, Statistics, Stopping

CRITERIA = "likelihood", "pairs"
Expect = Callable[[Factors], tuple[Array, Factors]]


def fit_crowd(
    data: Annotations,
    crowd: Crowd,
    weights: ArrayLike | None = None,
    task_weights: ArrayLike | None = None,
    criterion: str = "likelihood",
    *,
    solver: Any = None,
    tol: ArrayLike | None = None,
    max_steps: ArrayLike = MAX_STEPS,
    history: bool = False,
) -> Solution:
    """Maximise a criterion plus the parts' priors. The solution's `params` is the fitted crowd.

    It is differentiable in the weights, in the covariates and in whatever the parts hold fixed.

    Args:
        data: The labels.
        crowd: The model, at the parameters from which the fit starts.
        weights: One a label, in row order.
        task_weights: One a task. 2 is the task seen twice.
        criterion: "likelihood", or "pairs" for that of `fit_kl`, which needs confusion matrices.
        solver: "optax" (L-BFGS) or an optax optimiser. The default is EM if both parts have
            `update`, and else L-BFGS.
        tol: Stop when a step would change no parameter by more. By default 1e-10 in float64 and
            1e-5 in float32.
        max_steps: Stop there, with `converged` false.
        history: Record minus the objective, and the residual, in the solution's `history`.
    """
    require_kind(data, "Annotations", "answer")
    labels = Labels.of(data, weights, task_weights, criterion)
    recorded = steps_to_record(history, max_steps)
    return fit_labels(labels, crowd, None, solver, tol, max_steps, recorded)


class Labels(NamedTuple):
    """Labels in memory, laid out for one criterion."""

    data: Annotations
    weights: Weights
    task_weights: Weights
    tiles: Any  # for the likelihood
    moments: Moments | None

    @classmethod
    def of(cls, data: Annotations, weights: Weights, task_weights: Weights, name: str) -> Labels:
        if is_pairs(name):
            return cls(data, weights, task_weights, None, cooccurrence(data, weights, task_weights))
        return cls(data, weights, task_weights, tile(data), None)

    def objective(self, start: Flat, known: Params | None = None) -> Objective:
        """The criterion for crowds like `start`."""
        data, weights, task_weights, tiles, moments = self
        crowd, dtype = start.at(start.vector), start.vector.dtype
        if moments is not None:
            require_dawid_skene(crowd, data, "the criterion pairs")
            pairs = pair_statistics(moments, xp.asarray(moments.balanced, dtype))
            return Objective(start, data, on_matrices(pairs), known, matrices=True)
        if not is_dawid_skene(crowd, data):
            return Objective(start, data, lambda x: expect(x, data, weights, task_weights), known)
        kernel = expectation(data, tiles, weights, task_weights, dtype)
        statistics = on_matrices(lambda params: kernel(safe_log(params.confusion), params.prior))
        objective = Objective(start, data, statistics, known)
        if known is not None or type(crowd.answers) is not OneCoin:
            return objective
        return objective._replace(
            kernel=lambda x: sum_blocks(partial(_expect_coins, x), data, weights, task_weights)
        )


def _expect_coins(
    crowd: Crowd, data: Annotations, weights: Weights, task_weights: Weights
) -> tuple[Array, Factors]:
    """The E-step of `OneCoin`, which forms no matrix, and so serves very many classes."""
    joint = coin_evidence(crowd.answers.odds, data, weights) + class_logs(crowd, data)
    joint = joint if data.task_evidence is None else joint + data.task_evidence
    beliefs, likelihood = (weigh(x, task_weights, "task") for x in infer(None, joint))
    return likelihood.sum(), Factors(*count_coins(data, weights, beliefs))


def fit_labels(
    labels: Labels,
    crowd: Crowd,
    known: Params | None = None,
    solver: Any = None,
    tol: ArrayLike | None = None,
    max_steps: ArrayLike = MAX_STEPS,
    recorded: int = 0,
    free: Crowd | None = None,
) -> Solution:
    """`fit_crowd`, with `known` counts beside the labels, and with `free` as in `flatten`."""
    start = flatten(with_shares(crowd, labels.data), labels.weights, labels.task_weights, free=free)
    solution = _fit(labels, start, known, tol, max_steps, solver, recorded)
    return solution._replace(params=start.at(solution.params))


def _is_worth_compiling(labels: Labels, start: Flat, *_: Any) -> bool:
    return is_large(labels.data) and type(start.outline.answers) is not OneCoin


@jit(when=_is_worth_compiling, static=("solver", "recorded"))
def _fit(
    labels: Labels,
    start: Flat,
    known: Params | None,
    tol: ArrayLike | None,
    max_steps: ArrayLike,
    solver: Any,
    recorded: int,
) -> Solution:
    return labels.objective(start, known).maximise(solver, tol, max_steps, recorded)


class Objective(NamedTuple):
    """A criterion plus the parts' priors, as a function of a crowd's parameters."""

    start: Flat
    data: Annotations  # for the parts to read
    expect: Expect
    known: Params | None = None  # counts that are added to the criterion's
    matrices: bool = False  # as in `factors`
    kernel: Callable[[Crowd], tuple[Array, Factors]] | None = None  # a faster E-step for EM

    def maximise(
        self, solver: Any, tol: ArrayLike | None, max_steps: ArrayLike, recorded: int = 0
    ) -> Solution:
        """The solution holds the vector of the parameters."""
        stopping = Stopping(descent.default_tolerance(tol, self.start), max_steps, recorded)
        if solver is None and has_updates(self.start.outline):
            return accelerated_em(self.update, self.start, stopping)
        return descent.minimise_vector(
            self.slope, self.scale, self.start, stopping, descent.find_optimiser(solver)
        )

    def update(self, crowd: Crowd) -> tuple[Array, Crowd]:
        """The objective, and the crowd after one step of EM."""
        value, counts = self.kernel(crowd) if self.kernel else self._count(self._factors(crowd))
        parts = (part.update(x, self.data) for part, x in zip(crowd, counts, strict=True))
        return xp.asarray(value + crowd.log_prior(), self.start.vector.dtype), Crowd(*parts)

    def slope(self, vector: Array) -> tuple[Array, Array]:
        """Minus the objective, and its gradient, which takes no backward pass over the labels."""
        (logs, prior), pull = vjp(self._terms, vector)
        value, counts = self._count(logs)
        return -xp.asarray(value + prior, vector.dtype), -pull((counts, xp.ones_like(prior)))

    def maximise_in_numpy(self, solver: Any, tol: ArrayLike, max_steps: ArrayLike) -> Solution:
        """The same where `expect` cannot be traced, as it reads files."""
        if solver is None and has_updates(self.start.outline):
            return self.maximise(solver, tol, max_steps)
        if descent.find_optimiser(solver) is not None:
            raise InputError("an optax optimiser cannot pass over files: use the criterion pairs")
        counts = self._counts_at(point := self.start.vector)
        with on_jax():
            scale = np.asarray(self.scale(point, counts))
        return descent.scipy_lbfgs(self.slope, point, Stopping(tol, max_steps), scale)

    def scale(self, point: Array, counts: Factors | None = None) -> Array:
        """`curvature_scale` with the expected counts held, as if the classes were known."""
        counts = counts or self._counts_at(point)

        def gradient(vector: Array) -> Array:
            (_, prior), pull = vjp(self._terms, vector)
            return pull((counts, xp.ones_like(prior)))

        return descent.curvature_scale(gradient, point)

    def _terms(self, vector: Array) -> tuple[Factors, Array]:
        crowd = self.start.at(vector)
        return self._factors(crowd), xp.asarray(crowd.log_prior(), vector.dtype)

    def _counts_at(self, point: Array) -> Factors:
        return self._count(self._factors(self.start.at(point)))[1]

    def _factors(self, crowd: Crowd) -> Factors:
        return factors(crowd, self.data, self.matrices)

    def _count(self, logs: Factors) -> tuple[Array, Factors]:
        value, counts = self.expect(logs)
        if self.known is not None:
            known = Factors(*self.known)
            value += sum(tree_map(lambda count, log: xp.sum(count * log), known, logs))
            counts = tree_map(xp.add, counts, known)
        return value, tree_map(lambda count, log: xp.asarray(count, log.dtype), counts, logs)


def is_pairs(criterion: str) -> bool:
    """Which of the two criteria a user named."""
    require_choice("criterion", criterion, CRITERIA)
    return criterion == "pairs"


def on_matrices(statistics: Statistics) -> Expect:
    """A criterion of `Params` as one of a crowd that has them."""

    def expect(logs: Factors) -> tuple[Array, Factors]:
        value, counts = statistics(Params(*map(xp.exp, logs)))
        return value, Factors(*counts)

    return expect


def require_dawid_skene(crowd: Crowd, data: Annotations, what: str) -> None:
    """Refuse a crowd whose counts do not add up over tasks."""
    if not hasattr(crowd.answers, "confusion"):
        raise InputError(
            f"{what} needs confusion matrices, and {type(crowd.answers).__name__} has no method "
            "confusion()"
        )
    if not is_dawid_skene(crowd, data, matrices=True):
        raise InputError(
            f"{what} adds counts over all tasks, so it cannot fit a truth that differs between them"
        )


def with_shares(crowd: Crowd, data: Annotations) -> Crowd:
    """The crowd, with the default part for the truth if it has none."""
    if not isinstance(crowd, Crowd):
        raise InputError(not_a_crowd(type(crowd).__name__))
    if crowd.truth is not None:
        return crowd
    logits = xp.zeros(len(data.classes) - 1, flatten(crowd).vector.dtype)
    return crowd._replace(truth=Shares(logits, xp.zeros((), logits.dtype)))


def has_updates(crowd: Crowd) -> bool:
    """Whether EM can fit it."""
    return all(part is None or hasattr(part, "update") for part in crowd)


def not_a_crowd(kind: str) -> str:
    return f"expected a jaxds.Crowd, not {kind}: a part for the answers goes into Crowd(answers)"
