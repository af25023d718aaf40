"""A crowd: one part for how workers answer, and one for how the true classes come about.

    P(answers of task n) = Σ_k truth_n[k] · ∏_l answers_l[k],  over the task's labels l

The fit, the posterior, simulation and all the rest follow from those two factors.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxds._numerics.arrays import add_rows, safe_log, take_rows
from jaxds._numerics.backend import Array, is_traced, xp
from jaxds._numerics.trees import Flat, map_leaves, mark_fields
from jaxds.data import Annotations
from jaxds.errors import InputError
from jaxds.model.likelihood import infer, sum_by_task, tally
from jaxds.model.params import Params, Weights, float_type, weigh, weigh_labels
from jaxds.model.votes import counted_params

_ROUNDING = 1e-3  # allowed in a sum of probabilities
_RULED_OUT = -1e30  # in place of the logarithm of zero


class Factors(NamedTuple):
    """The logarithms of a crowd's probabilities or, in the same shapes, their expected counts."""

    answers: Array  # (workers, answer, truth), or (labels, truth) of the answers that were given
    truth: Array  # (classes,) or (tasks, classes)

    @property
    def by_worker(self) -> bool:
        """Whether the answers are confusion matrices."""
        return self.answers.ndim == 3


class Crowd(NamedTuple):
    """A model of the labels. Each part is any pytree, and its float leaves are its parameters.

    A part may also have `log_prior()`, of its parameters, and `fixed`, the names of fields that are
    not to be fitted, and `per_worker` and `per_task`, those of fields with a row for each worker or
    task. If both parts have `update(counts, data)`, which returns the part that suits
    these expected counts better, the fit is EM and need not be compiled. `jaxds.parts` has parts
    that are ready made.

    Attributes:
        answers: Has `confusion()`, of (workers, answer, truth), or `log_prob(data)`, of (labels,
            truth): the log-probability of each answer that was given.
        truth: Has `log_prob(data)`, of (classes,) or (tasks, classes). By default each class has
            one free share, and the shares start equal.
    """

    answers: Any
    truth: Any = None

    def evidence(self, data: Annotations, weights: Weights = None) -> Array:
        """The log-probability of each task's answers under each class, (tasks, classes)."""
        if hasattr(self.answers, "task_log_prob"):  # its answers are not independent
            return self.answers.task_log_prob(data, weights)
        return _evidence(factors(self, data), data, weights)

    def log_joint(self, data: Annotations, weights: Weights = None) -> Array:
        """The log-probability of each task's answers together with each class, (tasks, classes)."""
        joint = self.evidence(data, weights) + class_logs(self, data)
        return joint if data.task_evidence is None else joint + data.task_evidence

    def log_prior(self) -> Any:
        """The sum of the parts' priors."""
        return sum(xp.sum(part.log_prior()) for part in self if hasattr(part, "log_prior"))


def factors(crowd: Crowd, data: Annotations, matrices: bool = False) -> Factors:
    """A part that has both methods is asked for `log_prob`, unless `matrices` are needed."""
    _, workers, classes = data.shape
    if hasattr(crowd.answers, "log_prob") and not matrices:
        answers = _ask(crowd.answers, "log_prob", [(len(data), classes)], data)
    elif hasattr(crowd.answers, "confusion"):
        answers = safe_log(_ask(crowd.answers, "confusion", [(workers, classes, classes)]))
    else:
        raise InputError(
            f"{type(crowd.answers).__name__} cannot model the answers: it needs a method "
            "confusion() or log_prob(data)"
        )
    truth = class_logs(crowd, data)
    dtype = answers.dtype if crowd.truth is None else float_type(answers, truth)
    return Factors(answers.astype(dtype), truth.astype(dtype))


def class_logs(crowd: Crowd, data: Annotations) -> Array:
    """The log-prior of the classes, (classes,) or (tasks, classes)."""
    tasks, _, classes = data.shape
    if crowd.truth is None:
        return xp.full(classes, -float(np.log(classes)))
    if not hasattr(crowd.truth, "log_prob"):
        raise InputError(
            f"{type(crowd.truth).__name__} cannot model the truth: it needs a method log_prob(data)"
        )
    return _ask(crowd.truth, "log_prob", [(classes,), (tasks, classes)], data)


def is_dawid_skene(crowd: Crowd, data: Annotations, matrices: bool = False) -> bool:
    """Whether it has confusion matrices and one prior, so that counts over any tasks add up."""
    has_matrices = matrices or not hasattr(crowd.answers, "log_prob")
    return has_matrices and class_logs(crowd, data).ndim == 1


def is_local(crowd: Crowd, data: Annotations) -> bool:
    """Whether nothing in it follows the tasks, so that any of them can be labelled alone."""
    return hasattr(crowd.answers, "task_log_prob") or is_dawid_skene(crowd, data)


def implied_params(
    crowd: Crowd,
    data: Annotations,
    beliefs: Any = None,
    weights: Weights = None,
    task_weights: Weights = None,
) -> Params:
    """A crowd's matrices and shares. Those that it lacks are counted against these beliefs."""
    if is_dawid_skene(crowd, data):
        return Params(xp.asarray(crowd.answers.confusion()), xp.exp(class_logs(crowd, data)))
    params = counted_params(data, beliefs, weights, task_weights)
    if hasattr(crowd.answers, "log_prob"):
        return params
    return params._replace(confusion=xp.asarray(crowd.answers.confusion()))


def _ask(part: Any, method: str, shapes: list[tuple[int, ...]], *arguments: Any) -> Array:
    values = xp.asarray(getattr(part, method)(*arguments))
    if values.shape not in shapes:
        raise InputError(
            f"{type(part).__name__}.{method} returned the shape {values.shape}, and these labels "
            f"need {' or '.join(map(str, shapes))}"
        )
    return values


def expect(
    logs: Factors, data: Annotations, weights: Weights = None, task_weights: Weights = None
) -> tuple[Array, Factors]:
    """The E-step: the log-likelihood, and its gradient in `logs`, which is the expected counts."""
    joint = _evidence(logs, data, weights) + logs.truth
    joint = joint if data.task_evidence is None else joint + data.task_evidence
    beliefs, likelihood = infer(None, joint)
    beliefs, likelihood = (weigh(x, task_weights, "task") for x in (beliefs, likelihood))
    if logs.by_worker:
        answers = tally(data, beliefs, weights)
    else:
        answers = weigh_labels(take_rows(beliefs, data.task), data, weights)
    truth = beliefs if logs.truth.ndim == 2 else beliefs.sum(axis=0)
    return likelihood.sum(), Factors(answers, truth)


def expected_counts(
    data: Annotations, weights: Weights, task_weights: Weights, logs: Array, prior: Array
) -> tuple[Array, Params]:
    """`expect` for the logarithms of confusion matrices, and a prior."""
    value, counts = expect(Factors(logs, safe_log(prior)), data, weights, task_weights)
    return value, Params(*counts)


def _evidence(logs: Factors, data: Annotations, weights: Weights) -> Array:
    if logs.by_worker:
        return sum_by_task(logs.answers, data, weights)
    # A weight of zero must also silence an answer that a class rules out.
    terms = weigh_labels(xp.maximum(logs.answers, _RULED_OUT), data, weights)
    return add_rows(xp.zeros(data.shape[::2], terms.dtype), data.task, terms)


def label_logs(crowd: Crowd, data: Annotations) -> Array:
    """The log-probability of each answer under each class, (labels, truth)."""
    logs = factors(crowd, data)
    return logs.answers[data.worker, data.answer] if logs.by_worker else logs.answers


def answer_chances(crowd: Crowd, data: Annotations, truth: Any) -> Array:
    """The probability of each answer that a label might have had, (labels, answer).

    `truth` gives each task a class.
    """
    rows, true = xp.arange(len(data)), xp.asarray(truth)[data.task]
    if (matrices := factors(crowd, data)).by_worker:
        return xp.exp(matrices.answers)[data.worker, :, true]
    answers = (np.full(len(data), x, np.int32) for x in range(len(data.classes)))
    logs = [label_logs(crowd, replace(data, answer=answer))[rows, true] for answer in answers]
    return xp.exp(xp.stack(logs, axis=1))


def check_distributions(crowd: Crowd, data: Annotations) -> None:
    """Refuse a crowd whose probabilities do not sum to 1, as a fit would exploit that."""
    logs = factors(crowd, data)
    if logs.by_worker:
        answers = xp.exp(logs.answers).sum(axis=1)
    else:
        answers = answer_chances(crowd, data, np.arange(len(data.tasks)) % len(data.classes)).sum(1)
    sums = answers, xp.exp(logs.truth).sum(axis=-1)
    for part, over, values in zip(crowd, ("answers", "classes"), sums, strict=True):
        if len(data.classes) < 2 or is_traced(values):
            continue
        if len(wrong := np.extract(~np.isclose(values, 1, atol=_ROUNDING), values)):
            raise InputError(
                f"the probabilities of {type(part).__name__} sum to {wrong[0]:.4g} over the "
                f"{over}, and must sum to 1. Confusion matrices have the axes (worker, answer, "
                "truth), and log_prob returns logarithms"
            )


def flatten(crowd: Crowd, *weights: Weights, free: Crowd | None = None) -> Flat:
    """A crowd's parameters as one vector, in the widest float type among them and the weights.

    `free` has a truth value for each leaf, and is `free_leaves` by default.
    """
    free = free_leaves(crowd) if free is None else free
    return Flat.of(crowd, free, float_type(Flat.of(crowd, free).vector, *weights))


def free_leaves(crowd: Crowd) -> Crowd:
    """For each leaf, whether it may be fitted, which it may unless its part calls it `fixed`."""
    fixed = (mark_fields(part, getattr(part, "fixed", ())) for part in crowd)
    return map_leaves(lambda mark: not mark, Crowd(*fixed))
