"""A prior for each task, from a model's probabilities or from features, and how far to trust it.

The features give probabilities too, through a cross-fitted classifier. With z_s the logarithms of
each source's probabilities, and L_n the likelihood of task n's answers, the prior is

    π_n = softmax(Σ_s α_s z_s[n] + b),  where α ≥ 0 and b maximise Σ_n log Σ_k π_n[k] L_n[k]

So an overconfident source gets a small α, and a useless one none. L is that of a fit without the
priors. Fitting the two in turn drifts: the workers get the blame for the source's mistakes.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_softmax, logsumexp, softmax

from jaxds._numerics.backend import on_jax
from jaxds.estimators.gold import folds

_ROUNDS = 2  # of training the classifier, between which the workers are fitted with its help
_FLOOR = 1e-6  # for a model's probabilities, so that no task's class is ruled out
_CLIP = 3.0  # standard deviations, beyond which a feature is cut
_WAVES, _LINEAR = 400, 0.25  # the Fourier features' number, and the plain ones' length beside them
_EVIDENCE = 4.0  # the gain in log-likelihood below which the sources count as noise


class Expansion(NamedTuple):
    """Standardised features, and random Fourier features of them (Rahimi and Recht, 2007).

    A linear classifier on both is close to one with a Gaussian kernel, and keeps no task.
    """

    centre: np.ndarray  # (features,)
    scale: np.ndarray  # (features,)
    frequencies: np.ndarray  # (features, waves)
    mean: np.ndarray  # (features + 2 waves,) of the result, which is subtracted

    @classmethod
    def of(cls, features: np.ndarray) -> "Expansion":
        size, spread = features.shape[1], features.std(axis=0)
        frequencies = np.random.default_rng(0).normal(size=(size, _WAVES if size else 0))
        raw = cls(features.mean(axis=0), np.where(spread > 0, spread, 1), frequencies, np.zeros(1))
        return raw._replace(mean=raw(features).mean(axis=0))

    def __call__(self, features: np.ndarray) -> np.ndarray:
        plain = np.clip((features - self.centre) / self.scale, -_CLIP, _CLIP)
        plain /= np.sqrt(len(self.scale))
        angles = plain @ self.frequencies
        waves = np.hstack([np.cos(angles), np.sin(angles)]) / np.sqrt(_WAVES)
        return np.hstack([_LINEAR * plain, waves]) - self.mean


class TaskPrior(NamedTuple):
    """What was learnt. It turns further tasks' features and probabilities into evidence."""

    centre: np.ndarray  # these four are the `Expansion` of the features
    scale: np.ndarray
    frequencies: np.ndarray
    mean: np.ndarray
    weights: np.ndarray  # (expanded features, classes) of the classifier
    of_features: np.ndarray  # α of the classifier, in the two forms of `_as_logits`; or empty
    of_probabilities: np.ndarray  # likewise of the given probabilities
    shift: np.ndarray  # (classes,) b
    usual: np.ndarray  # (classes,) the mean prior

    def evidence(self, features: np.ndarray | None, probabilities: np.ndarray | None) -> np.ndarray:
        """The logarithm of each task's prior over the usual one. Either source may be missing."""
        logits = self.shift
        if features is not None:
            classified = softmax(Expansion(*self[:4])(features) @ self.weights, axis=1)
            logits = logits + np.tensordot(self.of_features, _as_logits(classified), 1)
        if probabilities is not None:
            logits = logits + np.tensordot(self.of_probabilities, _as_logits(probabilities), 1)
        return log_softmax(logits, axis=1) - np.log(self.usual)


def learn_task_prior(
    likelihood: Callable[[np.ndarray | None], np.ndarray],
    taught: np.ndarray,
    features: np.ndarray | None,
    probabilities: np.ndarray | None,
) -> tuple[TaskPrior, np.ndarray]:
    """What was learnt, and each task's evidence, for which the classifier is cross-fitted.

    Args:
        likelihood: Fits the workers, given evidence or None, and returns log L of the answers.
        taught: Which tasks have an answer or a known class.
        features: (tasks, features)
        probabilities: (tasks, classes)
    """
    blind = answers = likelihood(None)
    tasks, classes = blind.shape
    expansion = Expansion.of(np.zeros((tasks, 0)) if features is None else features)
    given = np.zeros((0, tasks, classes)) if probabilities is None else _as_logits(probabilities)
    learnt, weights = given[:0], np.zeros((0, classes))
    usual = softmax(blind[taught], axis=1).mean(axis=0)
    for remaining in reversed(range(1 if features is None else _ROUNDS)):
        if features is not None:
            beliefs = softmax(answers + np.log(usual), axis=1) * taught[:, None]
            logits, weights = _train(expansion(features), beliefs, taught)
            learnt = _as_logits(softmax(logits, axis=1))
        sources = np.concatenate([learnt, given])
        trust, shift = _fit_trust(sources[:, taught], blind[taught])
        priors = log_softmax(np.tensordot(trust, sources, 1) + shift, axis=1)
        usual = np.exp(priors).mean(axis=0)
        evidence = priors - np.log(usual)
        if remaining:
            answers = likelihood(evidence)
    trusts = trust[: len(learnt)], trust[len(learnt) :]
    return TaskPrior(*expansion, weights, *trusts, shift, usual), evidence


def _as_logits(probabilities: np.ndarray) -> np.ndarray:
    """Two forms. The second has a high floor, for a source that is sometimes certain and wrong."""
    return np.log([probabilities + _FLOOR, probabilities + 0.5 / probabilities.shape[1]])


def _train(
    features: np.ndarray, beliefs: np.ndarray, taught: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    from jaxds.estimators.classifier import cross_fit  # it imports JAX and optax

    fold = np.full(len(taught), -1)
    fold[taught] = folds(beliefs[taught].argmax(axis=1))
    with on_jax():
        logits, weights = cross_fit(features, beliefs, fold)
    return np.asarray(logits), np.asarray(weights)


def _fit_trust(sources: np.ndarray, answers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """α and b, each with a weak Gaussian prior."""
    from scipy.optimize import minimize  # slow to import

    count, classes = len(sources), answers.shape[1]

    def loss(x: np.ndarray) -> tuple[float, np.ndarray]:
        priors = log_softmax(np.tensordot(x[:count], sources, 1) + x[count:], axis=1)
        joint = priors + answers
        total = logsumexp(joint, axis=1, keepdims=True)
        residuals = np.exp(priors) - np.exp(joint - total)
        gradient = np.append(np.tensordot(sources, residuals, 2), residuals.sum(axis=0))
        return x @ x / 20 - total.sum(), x / 10 + gradient

    def fit(most: float | None) -> Any:
        bounds = [(0, most)] * count + [(None, None)] * classes
        return minimize(loss, np.zeros(count + classes), jac=True, bounds=bounds)

    trusting, blind = fit(None), fit(0)
    found = trusting if blind.fun - trusting.fun > _EVIDENCE else blind
    return found.x[:count], found.x[count:]
