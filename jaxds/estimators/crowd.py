"""Fit any crowd, by the likelihood of its labels or by the paper's criterion on their pairs.

Either criterion is one function, from the logarithms of the crowd's probabilities to its value and
the expected counts. The counts are the gradient in those logarithms. So the parts can update
themselves from them, which is EM, or the chain rule carries them on to the parameters. Where the
crowd has confusion matrices and one prior they are Dawid-Skene's, and its kernels count them.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from operator import gt
from typing import Any, NamedTuple

import numpy as np

from jaxds._numerics.backend import (
    Array,
    ArrayLike,
    always,
    as_arrays,
    holds_tracer,
    jit,
    shape_of,
    stop_gradient,
    tree_map,
    vjp,
    xp,
)
from jaxds._numerics.trees import Flat, free_leaves, map_leaves, marked
from jaxds.data import Annotations
from jaxds.errors import InputError, require_choice, require_kind
from jaxds.kernels.expectation import is_large, label_statistics, tile
from jaxds.kernels.pairwise import pair_statistics
from jaxds.model.blocks import sum_blocks
from jaxds.model.crowd import (
    Crowd,
    Factors,
    adds_up,
    class_logs,
    expect,
    factors,
    flatten,
    has_states,
    is_chain,
)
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

    Fields that a part names in `hyper` are fitted with all others integrated out. The solution is
    differentiable in the weights, in the covariates and in whatever the parts hold fixed.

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
            require_counts(crowd, data, "the criterion pairs")
            pairs = pair_statistics(moments, xp.asarray(moments.balanced, dtype))
            return Objective(start, data, on_matrices(pairs), known, matrices=True)
        if not adds_up(crowd, data) or (data.task_evidence is not None and has_states(crowd, data)):
            return Objective(start, data, lambda x: expect(x, data, weights, task_weights), known)
        statistics = on_matrices(label_statistics(data, tiles, weights, task_weights, dtype))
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
    problem, tol = Problem(labels, start, known), descent.default_tolerance(tol, start)
    is_concrete = not holds_tracer((problem, tol, max_steps))
    if len(problem.hyper):
        solution = _fit_marginally(problem, solver, tol, max_steps, is_concrete)
    elif is_concrete and not recorded and _uses_lbfgs(crowd, solver) and _has_value(problem):
        solution = descent.minimise_from_host(
            partial(_slope, problem), start.vector, tol, max_steps
        )
    else:
        solution = _fit(labels, start, known, tol, max_steps, solver, recorded)
    return solution._replace(params=start.at(as_arrays(solution.params)))


class Problem(NamedTuple):
    """What an objective is made of, in a form that can pass through `jit`."""

    labels: Labels
    flat: Flat
    known: Params | None

    @property
    def hyper(self) -> np.ndarray:
        """The positions of the hyperparameters."""
        return self.flat.places(marked(self.flat.outline, "hyper"))

    def slope(self, vector: Array) -> tuple[Array, Array]:
        return self.labels.objective(self.flat, self.known).slope(vector)

    def gradient(self, vector: Array) -> Array:
        return self.slope(vector)[1]


_slope: Any = jit(when=always)(Problem.slope)


def crowd_loss(labels: Labels, crowd: Crowd, known: Params | None) -> float:
    """Minus the criterion and the parts' priors."""
    flat = flatten(crowd)
    return float(_slope(Problem(labels, flat, known), np.asarray(flat.vector))[0])


def _uses_lbfgs(crowd: Crowd, solver: Any) -> bool:
    return descent.find_optimiser(solver) is None and (solver is not None or not has_updates(crowd))


def _has_value(problem: Problem) -> bool:
    """A part may close over traced values."""
    return not holds_tracer(_slope(problem, np.asarray(problem.flat.vector)))


@jit
def _marginal(problem: Problem, vector: Array) -> Any:
    from jaxds.solve.laplace import marginal  # it imports JAX

    return marginal(problem.gradient, vector, problem.hyper)


def _fit_marginally(
    problem: Problem, solver: Any, tol: Any, max_steps: ArrayLike, is_concrete: bool
) -> Solution:
    from jaxds.solve.implicit import differentiate_fixed_point  # these import JAX
    from jaxds.solve.laplace import minimise_marginal

    held, hyper = stop_gradient(problem), problem.hyper
    labels, flat, known = held
    inner = map_leaves(gt, free_leaves(flat.outline), marked(flat.outline, "hyper"))

    def fit_inner(vector: Array) -> Solution:
        solution = fit_labels(labels, flat.at(vector), known, solver, tol, max_steps, free=inner)
        return solution._replace(params=flat.vector_of(solution.params))

    def update(vector: Array) -> Array:
        gradient, step, _ = _marginal(problem, vector)
        return (vector + step).at[hyper].add(-gradient)

    start = xp.asarray(flat.vector)
    fitted = minimise_marginal(fit_inner, partial(_marginal, held), start, hyper, tol**0.5)
    if is_concrete:
        return fitted
    return fitted._replace(params=differentiate_fixed_point(update, fitted.params))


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
            self.slope, self._scale, self.start, stopping, descent.find_optimiser(solver)
        )

    def update(self, crowd: Crowd) -> tuple[Array, Crowd]:
        """The objective, and the crowd after one step of EM."""
        value, counts = self.kernel(crowd) if self.kernel else self._count(self._factors(crowd))
        of_truth = counts[1:3] if is_chain(crowd) else counts.truth
        parts = (
            crowd.answers.update(counts.answers, self.data),
            crowd.truth.update(of_truth, self.data),
        )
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
        point = self.start.vector
        scale = descent.difference_scale(self._gradient_given_counts(point), point)
        return descent.scipy_lbfgs(self.slope, point, Stopping(tol, max_steps), scale)

    def _scale(self, point: Array) -> Array:
        return descent.curvature_scale(self._gradient_given_counts(point), point)

    def _gradient_given_counts(self, point: Array) -> Callable[[Array], Array]:
        """With the expected counts held at those of `point`, as if the classes were known."""
        counts = self._count(self._factors(self.start.at(point)))[1]

        def gradient(vector: Array) -> Array:
            (_, prior), pull = vjp(self._terms, vector)
            return pull((counts, xp.ones_like(prior)))

        return gradient

    def _terms(self, vector: Array) -> tuple[Factors, Array]:
        crowd = self.start.at(vector)
        return self._factors(crowd), xp.asarray(crowd.log_prior(), vector.dtype)

    def _factors(self, crowd: Crowd) -> Factors:
        return factors(crowd, self.data, self.matrices)

    def _count(self, logs: Factors) -> tuple[Array, Factors]:
        value, counts = self.expect(logs)
        if self.known is not None:
            (answers, truth), known = logs[:2], self.known
            value += xp.sum(known.confusion * answers) + xp.sum(known.prior * truth)
            counts = Factors(counts.answers + known.confusion, counts.truth + known.prior)
        return value, tree_map(lambda count, log: xp.asarray(count, log.dtype), counts, logs)


def is_pairs(criterion: str) -> bool:
    """Which of the two criteria a user named."""
    require_choice("criterion", criterion, CRITERIA)
    return criterion == "pairs"


def on_matrices(statistics: Statistics) -> Expect:
    """A criterion of `Params` as one of a crowd that has them."""

    def expect(logs: Factors) -> tuple[Array, Factors]:
        value, counts = statistics(Params(*map(xp.exp, logs[:2])))
        return value, Factors(*counts)

    return expect


def require_counts(crowd: Crowd, data: Annotations, what: str) -> None:
    """Refuse a crowd whose counts do not add up over tasks."""
    if not hasattr(crowd.answers, "confusion"):
        raise InputError(
            f"{what} needs confusion matrices, and {type(crowd.answers).__name__} has no method "
            "confusion()"
        )
    if not adds_up(crowd, data, matrices=True):
        raise InputError(
            f"{what} adds counts over all tasks, so it cannot fit a truth that differs between "
            "them, or a chain"
        )


def with_shares(crowd: Crowd, data: Annotations) -> Crowd:
    """The crowd, with the default part for the truth if it has none."""
    if not isinstance(crowd, Crowd):
        raise InputError(not_a_crowd(type(crowd).__name__))
    if crowd.truth is not None:
        return crowd
    states = shape_of(lambda: class_logs(crowd, data))[-1]
    zeros: Any = partial(np.zeros, dtype=flatten(crowd).vector.dtype)
    return crowd._replace(truth=as_arrays(Shares(zeros(states - 1), zeros(()))))


def has_updates(crowd: Crowd) -> bool:
    """Whether EM can fit it."""
    if callable(getattr(crowd.truth, "classes", None)):
        return False
    return all(x is None or (hasattr(x, "update") and not hasattr(x, "hyper")) for x in crowd)


def not_a_crowd(kind: str) -> str:
    return f"expected a jaxds.Crowd, not {kind}: a part for the answers goes into Crowd(answers)"
