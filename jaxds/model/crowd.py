"""A crowd: one part for how workers answer, and one for how the tasks' hidden states come about.

    P(answers of task n) = Σ_s truth_n[s] · ∏_l answers_l[s],  over the task's labels l

The fit, the posterior, simulation and all the rest follow from those two factors. The states are
usually the classes. They may be any others, and may form Markov chains.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxds._numerics.arrays import add_rows, safe_log, take_rows
from jaxds._numerics.backend import Array, always, jit, load_jax, special, tree_map, xp
from jaxds._numerics.trees import Flat, call_part, free_leaves
from jaxds.data import Annotations, Names
from jaxds.errors import InputError
from jaxds.model.chains import forward_backward
from jaxds.model.likelihood import infer, sum_by_task, tally
from jaxds.model.params import Params, Weights, float_type, normalise, weigh, weigh_labels
from jaxds.model.votes import TRACE, counted_params

_RULED_OUT = -1e30  # in place of the logarithm of zero


class Factors(NamedTuple):
    """The logarithms of a crowd's probabilities or, in the same shapes, their expected counts."""

    answers: Array  # (workers, answer, state), or (labels, state) of the answers that were given
    truth: Array  # (states,) or (tasks, states)
    transition: Any = None  # (state, next state) of a chain
    classes: Any = None  # (states, classes), where the data has evidence on the classes

    @property
    def by_worker(self) -> bool:
        """Whether the answers are confusion matrices."""
        return self.answers.ndim == 3


class Crowd(NamedTuple):
    """A model of the labels. Each part is any pytree, and its float leaves are its parameters.

    A part may also have `log_prior()`, of its parameters, and `fixed`, the names of fields that are
    not to be fitted. `hyper` names fields that are fitted with all other parameters integrated out.
    `per_worker` and `per_task` name those with a row for each worker or task. If both parts have
    `update(counts, data)`, which returns the part that suits these expected counts better, the fit
    is EM and need not be compiled. `jaxds.parts` has parts that are ready made.

    Attributes:
        answers: Has `confusion()`, of (workers, answer, state), or `log_prob(data)`, of (labels,
            state): the log-probability of each answer that was given. That is a density if the
            answers are numbers, and `sample(key, data, states)` then draws them.
        truth: Has `log_prob(data)`, of (states,) or (tasks, states). By default each state has one
            free share. With `classes()`, of (states, classes), each state has those probabilities
            of the classes. Without it the states are the classes if they are as many, and else
            they are numbered. With `log_transition()`, of (state, next state), they form chains.
    """

    answers: Any
    truth: Any = None

    def evidence(self, data: Annotations, weights: Weights = None) -> Array:
        """The log-probability of each task's answers under each state, (tasks, states)."""
        if hasattr(self.answers, "task_log_prob"):  # its answers are not independent
            return self.answers.task_log_prob(data, weights)
        return _evidence(factors(self, data), data, weights)

    def log_joint(self, data: Annotations, weights: Weights = None) -> Array:
        """The log-probability of each task's answers together with each class, (tasks, classes)."""
        if class_map(self, data) is not None or is_chain(self):
            beliefs, likelihood = infer_states(factors(self, data), data, weights)
            return safe_log(as_classes(self, data, beliefs)) + likelihood[:, None]
        joint = self.evidence(data, weights) + class_logs(self, data)
        return joint if data.task_evidence is None else joint + data.task_evidence

    def log_prior(self) -> Any:
        """The sum of the parts' priors."""
        return sum(xp.sum(part.log_prior()) for part in self if hasattr(part, "log_prior"))


def factors(crowd: Crowd, data: Annotations, matrices: bool = False) -> Factors:
    """A part that has both methods is asked for `log_prob`, unless `matrices` are needed."""
    answers = _answer_logs(crowd.answers, data, matrices)
    states, truth = answers.shape[-1], class_logs(crowd, data)
    if truth.shape[-1] != states:
        raise InputError(
            f"{type(crowd.answers).__name__} returned the shape {answers.shape}, for {states} "
            f"states, but {type(crowd.truth).__name__} has {truth.shape[-1]} states"
        )
    transition = _ask(crowd.truth, "log_transition", [(states,) * 2]) if is_chain(crowd) else None
    classes = None if data.task_evidence is None else class_map(crowd, data)
    logs = Factors(answers, truth, transition, None if classes is None else safe_log(classes))
    dtype = answers.dtype if crowd.truth is None else float_type(answers, truth)
    return tree_map(lambda x: x.astype(dtype), logs)


def _answer_logs(part: Any, data: Annotations, matrices: bool = False) -> Array:
    if hasattr(part, "log_prob") and not matrices:
        return _ask(part, "log_prob", [(len(data), "states"), (*data.shape[1:], "states")], data)
    if not hasattr(part, "confusion"):
        raise InputError(
            f"{type(part).__name__} cannot model the answers: it needs a method confusion() or "
            "log_prob(data)"
        )
    return safe_log(_ask(part, "confusion", [(*data.shape[1:], "states")]))


def class_logs(crowd: Crowd, data: Annotations) -> Array:
    """The log-prior of the states, (states,) or (tasks, states). In a chain, of its first task."""
    if crowd.truth is None:
        states = _answer_logs(crowd.answers, data).shape[-1]
        return xp.full(states, -float(np.log(states)))
    if not hasattr(crowd.truth, "log_prob"):
        raise InputError(
            f"{type(crowd.truth).__name__} cannot model the truth: it needs a method log_prob(data)"
        )
    return _ask(crowd.truth, "log_prob", [("states",), (len(data.tasks), "states")], data)


def class_map(crowd: Crowd, data: Annotations) -> Array | None:
    """Each state's probabilities of the classes, if the truth gives them."""
    if not callable(getattr(crowd.truth, "classes", None)):
        return None
    states = class_logs(crowd, data).shape[-1]
    return _ask(crowd.truth, "classes", [(states, len(data.classes))]) * 1.0


def class_names(crowd: Crowd, data: Annotations) -> Names:
    """What a posterior is of: the data's classes, or else the numbers of the states."""
    states = class_logs(crowd, data).shape[-1]
    is_latent = states != len(data.classes) and class_map(crowd, data) is None
    return range(states) if is_latent else data.classes


def is_chain(crowd: Crowd) -> bool:
    """Whether each task's state depends on that of the task before it."""
    return hasattr(crowd.truth, "log_transition")


def is_density(crowd: Crowd, data: Annotations) -> bool:
    """Whether the crowd takes the answers as numbers."""
    return data.value is not None and hasattr(crowd.answers, "log_prob")


def has_states(crowd: Crowd, data: Annotations) -> bool:
    """Whether the states are anything other than independent classes."""
    is_mapped = class_map(crowd, data) is not None
    return is_mapped or is_chain(crowd) or class_names(crowd, data) is not data.classes


def adds_up(crowd: Crowd, data: Annotations, matrices: bool = False) -> bool:
    """Whether it has confusion matrices and one prior, so that counts over any tasks add up."""
    has_matrices = matrices or not hasattr(crowd.answers, "log_prob")
    return has_matrices and not is_chain(crowd) and class_logs(crowd, data).ndim == 1


def is_dawid_skene(crowd: Crowd, data: Annotations, matrices: bool = False) -> bool:
    """Whether it has such matrices, and its states are the classes."""
    return adds_up(crowd, data, matrices) and not has_states(crowd, data)


def is_local(crowd: Crowd, data: Annotations) -> bool:
    """Whether nothing in it follows the tasks, so that any of them can be labelled alone."""
    if hasattr(crowd.answers, "task_log_prob"):
        return True
    return is_dawid_skene(crowd, data, matrices=getattr(crowd.answers, "is_local", False))


def implied_params(
    crowd: Crowd,
    data: Annotations,
    beliefs: Any = None,
    weights: Weights = None,
    task_weights: Weights = None,
) -> Params:
    """A crowd's matrices and shares. Those that it lacks are counted against these beliefs."""
    classes, has_matrices = class_map(crowd, data), not hasattr(crowd.answers, "log_prob")
    matrices: Any = _ask(crowd.answers, "confusion") if has_matrices else None
    if not adds_up(crowd, data):
        params = counted_params(data, beliefs, weights, task_weights)
        return params._replace(confusion=matrices) if has_matrices and classes is None else params
    prior = xp.exp(class_logs(crowd, data))
    if classes is None:
        return Params(matrices, prior)
    joint = prior[:, None] * (classes + TRACE)
    return normalise(Params(matrices @ joint, joint.sum(axis=0)))


def _ask(part: Any, method: str, shapes: Sequence[tuple[Any, ...]] = (), *arguments: Any) -> Array:
    """Call a part's method. Where a shape has a word, any size will do."""
    is_jax = not type(part).__module__.startswith("jaxds.") and not hasattr(part, "update")
    compiles = is_jax and all(type(x.task_covariates) is dict for x in arguments)
    values = xp.asarray(call_part(part, method, *arguments, compiles=compiles))
    fitting = (x for x in shapes if len(x) == values.ndim)
    if shapes and not any(
        x[:-1] == values.shape[:-1] and x[-1] in ("states", values.shape[-1]) for x in fitting
    ):
        raise InputError(
            f"{type(part).__name__}.{method} returned the shape {values.shape}, and these labels "
            f"need {' or '.join(map(str, shapes))}".replace("'", "")
        )
    return values


def infer_states(logs: Factors, data: Annotations, weights: Weights = None) -> tuple[Array, Array]:
    """Each task's posterior of the states, and its log-likelihood."""
    evidence, other = _evidence(logs, data, weights), data.task_evidence
    if other is not None:
        mapped = logs.classes is not None
        evidence += special.logsumexp(other[:, None] + logs.classes, axis=2) if mapped else other
    if logs.transition is None:
        return infer(None, evidence + logs.truth)
    return forward_backward(evidence, logs.truth, logs.transition, data)


def as_classes(crowd: Crowd, data: Annotations, beliefs: Array) -> Array:
    """From the posterior of the states to that of the classes."""
    if (classes := class_map(crowd, data)) is None:
        return beliefs
    if data.task_evidence is None:
        return beliefs @ classes
    given_state = special.softmax(data.task_evidence[:, None] + safe_log(classes), axis=2)
    return xp.einsum("ns,nsk->nk", beliefs, given_state)


def expect(
    logs: Factors, data: Annotations, weights: Weights = None, task_weights: Weights = None
) -> tuple[Array, Factors]:
    """The E-step: the log-likelihood, and its gradient in `logs`, which is the expected counts."""
    if logs.transition is not None or logs.classes is not None:
        return _expect_by_gradient(logs, data, weights, task_weights)
    beliefs, likelihood = (
        weigh(x, task_weights, "task") for x in infer_states(logs, data, weights)
    )
    if logs.by_worker:
        answers = tally(data, beliefs, weights)
    else:
        answers = weigh_labels(take_rows(beliefs, data.task), data, weights)
    truth = beliefs if logs.truth.ndim == 2 else beliefs.sum(axis=0)
    return likelihood.sum(), Factors(answers, truth)


@jit(when=always)
def _expect_by_gradient(
    logs: Factors, data: Annotations, weights: Weights, task_weights: Weights
) -> tuple[Array, Factors]:
    def likelihood(logs: Factors) -> Array:
        return weigh(infer_states(logs, data, weights)[1], task_weights, "task").sum()

    return load_jax().value_and_grad(likelihood)(logs)


def expected_counts(
    data: Annotations, weights: Weights, task_weights: Weights, logs: Array, prior: Array
) -> tuple[Array, Params]:
    """`expect` for the logarithms of confusion matrices, and a prior."""
    value, counts = expect(Factors(logs, safe_log(prior)), data, weights, task_weights)
    return value, Params(*counts[:2])


def _evidence(logs: Factors, data: Annotations, weights: Weights) -> Array:
    if logs.by_worker:
        return sum_by_task(logs.answers, data, weights)
    # A weight of zero must also silence an answer that a class rules out.
    terms = weigh_labels(xp.maximum(logs.answers, _RULED_OUT), data, weights)
    return add_rows(xp.zeros((len(data.tasks), terms.shape[1]), terms.dtype), data.task, terms)


def label_logs(crowd: Crowd, data: Annotations) -> Array:
    """The log-probability of each answer under each state, (labels, state)."""
    logs = factors(crowd, data)
    return logs.answers[data.worker, data.answer] if logs.by_worker else logs.answers


def flatten(crowd: Crowd, *weights: Weights, free: Crowd | None = None) -> Flat:
    """A crowd's parameters as one vector, in the widest float type among them and the weights.

    `free` has a truth value for each leaf, and is `free_leaves` by default.
    """
    free = free_leaves(crowd) if free is None else free
    return Flat.of(crowd, free, float_type(Flat.of(crowd, free).vector, *weights))
