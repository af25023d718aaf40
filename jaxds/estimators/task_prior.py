"""A prior for each task, from a model's probabilities or from features, and how far to trust it.

The features give probabilities too, through a cross-fitted `Regression`. With z_s the logarithms of
each source's probabilities, and L_n the likelihood of task n's answers, the `GivenPrior` is

    π_n = softmax(Σ_s α_s z_s[n] + b),  where α ≥ 0 and b maximise Σ_n log Σ_k π_n[k] L_n[k]

So an overconfident source gets a small α, and a useless one none. L is that of a fit without the
priors. Fitting the two in turn drifts: the workers get the blame for the source's mistakes.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_softmax, softmax

from jaxds._numerics.arrays import even_draws
from jaxds._numerics.backend import xp
from jaxds._numerics.machine import map_in_threads
from jaxds.data import Annotations, Names, unnamed
from jaxds.estimators.known import FOLDS, folds
from jaxds.model.crowd import Crowd, flatten
from jaxds.model.likelihood import infer
from jaxds.parts import GivenPrior, Regression
from jaxds.parts.common import Column, with_first
from jaxds.solve.descent import scipy_lbfgs
from jaxds.solve.loop import MAX_STEPS, Stopping

_ROUNDS = 2  # of training the classifier, between which the workers are fitted with its help
_FLOOR = 1e-6  # for a model's probabilities, so that no task's class is ruled out
_CLIP = 3.0  # standard deviations, beyond which a feature is cut
_FREQUENCIES = 400  # of the Fourier features
_LINEAR = 0.25  # the length of the plain features beside them
_RIDGE = 0.03  # of the classifier, whose features have a length of about 1
_STEPS, _TOL = 50, 1e-5  # of L-BFGS
TRAINING_TASKS = 20_000  # at most, evenly spread. All others only pass through the classifier
MOST_FEATURES = 10_000
_BLOCK = 2**21  # expanded features that are formed at a time
_COLUMN = Column("values")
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
    def of(cls, features: np.ndarray) -> tuple["Expansion", np.ndarray]:
        """The expansion that suits these tasks, and what it makes of them."""
        size, spread = features.shape[1], features.std(axis=0)
        frequencies = np.random.default_rng(0).normal(size=(size, _FREQUENCIES if size else 0))
        raw = cls(features.mean(axis=0), np.where(spread > 0, spread, 1), frequencies, np.zeros(1))
        expanded = np.concatenate(list(raw.blocks(features)))
        expanded -= (mean := expanded.mean(axis=0, dtype=float))
        return raw._replace(mean=mean), expanded

    def blocks(self, features: np.ndarray) -> Iterator[np.ndarray]:
        """Some tasks at a time, in float32, whose sines take a tenth of the time."""
        step = _BLOCK // (len(self.scale) + 2 * _FREQUENCIES) + 1

        def expand(first: int) -> np.ndarray:
            plain = (features[first : first + step] - self.centre) / self.scale
            plain = plain.clip(-_CLIP, _CLIP) / np.sqrt(len(self.scale))
            angles = (plain @ self.frequencies).astype(np.float32)
            waves = (wave(angles) / _FREQUENCIES**0.5 for wave in (np.cos, np.sin))
            return np.hstack([_LINEAR * plain, *waves], dtype=np.float32)

        return map_in_threads(expand, range(0, len(features), step))

    def logits(self, features: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Those of a classifier with these weights."""
        return np.concatenate([x @ weights for x in self.blocks(features)]) - self.mean @ weights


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
            classified = softmax(Expansion(*self[:4]).logits(features, self.weights), axis=1)
            logits = logits + np.tensordot(self.of_features, _as_logits(classified), 1)
        if probabilities is not None:
            logits = logits + np.tensordot(self.of_probabilities, _as_logits(probabilities), 1)
        return log_softmax(logits, axis=1) - np.log(self.usual)


class Classifier(NamedTuple):
    """What a model keeps, to give further tasks their priors."""

    feature_names: Names
    prior: TaskPrior


def learn_task_prior(
    blind: np.ndarray,
    refit: Callable[[np.ndarray], np.ndarray],
    labelled: np.ndarray,
    features: np.ndarray | None,
    probabilities: np.ndarray | None,
    tempered: np.ndarray | None,
) -> tuple[TaskPrior, np.ndarray]:
    """What was learnt, and each task's evidence, for which the classifier is cross-fitted.

    Args:
        blind: (tasks, classes) log L of the answers.
        refit: Fits the workers again, given evidence on the tasks, and returns its log L.
        taught: Which tasks have an answer or a known class.
        features: (tasks, features)
        probabilities: (tasks, classes)
        tempered: The same log L as `auto` tempers it. The classifier then learns from that, once,
            and no source's α exceeds 1, as either would sharpen the crowd's shared mistakes.
    """
    answers, (tasks, classes) = blind if tempered is None else tempered, blind.shape
    training = np.flatnonzero(labelled)
    training = training[even_draws(len(training)) < TRAINING_TASKS / len(training)]
    expansion, expanded = Expansion.of(np.zeros((1, 0)) if features is None else features[training])
    given = np.zeros((0, tasks, classes)) if probabilities is None else _as_logits(probabilities)
    learnt, weights = given[:0], np.zeros((0, classes))
    usual = softmax(answers[labelled], axis=1).mean(axis=0)
    for remaining in reversed(range(_ROUNDS if features is not None and tempered is None else 1)):
        if features is not None:
            beliefs = softmax(answers[training] + np.log(usual), axis=1)
            held_out, weights = _cross_fit(expanded, beliefs)
            logits = expansion.logits(features, weights)
            logits[training] = held_out
            learnt = _as_logits(softmax(logits, axis=1))
        sources = np.concatenate([learnt, given])
        trust, shift = _fit_trust(sources[:, training], blind[training], tempered is not None)
        priors = log_softmax(np.tensordot(trust, sources, 1) + shift, axis=1)
        usual = np.exp(priors).mean(axis=0)
        evidence = priors - np.log(usual)
        if remaining:
            answers = refit(evidence)
    trusts = trust[: len(learnt)], trust[len(learnt) :]
    return TaskPrior(*expansion, weights, *trusts, shift, usual), evidence


def _as_logits(probabilities: np.ndarray) -> np.ndarray:
    """Two forms. The second has a high floor, for a source that is sometimes certain and wrong."""
    return np.log([probabilities + _FLOOR, probabilities + 0.5 / probabilities.shape[1]])


def _cross_fit(features: np.ndarray, beliefs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The classifier's logits, and its mean weights over the folds, both without the intercept.

    A task's logits come from the fit that left its fold out, because a classifier would otherwise
    repeat the labels that it was trained on.
    """
    data = _tasks_with(features, beliefs.shape[1])
    fold = folds(beliefs.argmax(axis=1))

    def train(left_out: int) -> np.ndarray:
        targets, start = beliefs * (fold != left_out)[:, None], Regression.of(data, ridge=_RIDGE)
        fitted, _ = _fit(start, data, lambda logs: (np.sum(targets * logs), targets), _STEPS)
        return np.asarray(with_first(fitted.weights))

    weights = np.stack(list(map_in_threads(train, range(FOLDS))))
    logits = np.zeros(beliefs.shape)
    for number, of_fold in enumerate(weights):
        logits[fold == number] = features[fold == number] @ of_fold
    return logits, weights.mean(axis=0)


def _fit_trust(
    sources: np.ndarray, answers: np.ndarray, capped: bool
) -> tuple[np.ndarray, np.ndarray]:
    """α and b, or no α at all where the sources gain too little."""

    def expect(logs: np.ndarray) -> tuple[Any, Any]:
        beliefs, likelihood = infer(None, xp.asarray(logs + answers))
        return likelihood.sum(), beliefs

    count, classes = len(sources), answers.shape[1]
    data = _tasks_with(np.exp(sources).swapaxes(0, 1), classes)

    def fit(least: Any, most: Any) -> tuple[Any, float]:
        start = GivenPrior(xp.zeros(count) + least, xp.zeros(classes), _COLUMN, learnt=True)
        free, of_trust = np.full(classes, np.inf), np.zeros(count)
        within = np.append(of_trust + least, -free), np.append(of_trust + most, free)
        return _fit(start, data, expect, MAX_STEPS, within=within)

    (fitted, gained), (blind, baseline) = fit(0, np.inf), fit(0, 0)
    if gained - baseline <= _EVIDENCE:
        fitted = blind
    elif capped:
        forms = fitted.trust.reshape(-1, 2)
        most = np.ravel(forms / forms.sum(axis=1, keepdims=True).clip(1))
        fitted = fit(most, most)[0]
    return fitted.trust, fitted.shift


def _tasks_with(values: np.ndarray, classes: int) -> Annotations:
    data = unnamed((len(values), 0, classes), *np.zeros((3, 0), np.int32))
    return replace(data, task_covariates={_COLUMN: values})


def _fit(
    start: Any, data: Annotations, expect: Callable[..., Any], steps: int, **bounds: Any
) -> tuple[Any, float]:
    """Fit a part for the truth alone, by its own `gradient`. Also the objective that it reaches."""
    flat, precision = flatten(Crowd(None, start)), data.task_covariates[_COLUMN].dtype

    def slope(vector: Any) -> tuple[Any, Any]:
        part = flat.at(vector.astype(precision)).truth
        value, counts = expect(logs := part.log_prob(data))
        residuals = counts - np.exp(logs) * counts.sum(axis=1, keepdims=True)
        gradient = part.gradient(residuals.astype(precision), data)
        return -(value + part.log_prior()), -flat.vector_of(Crowd(None, gradient))

    best = scipy_lbfgs(slope, flat.vector, Stopping(_TOL, steps), **bounds).params
    return flat.at(best).truth, -slope(best)[0]
