"""Read the tasks' features and a model's probabilities, and make them evidence in the data."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxds._numerics.backend import on_numpy
from jaxds.data import Annotations, Names
from jaxds.errors import InputError, NotApplicableError
from jaxds.estimators.task_prior import TaskPrior, learn_task_prior
from jaxds.fitting.running import label_tasks, run_method
from jaxds.io.read.task_tables import (
    columns_for,
    read_probabilities,
    read_task_table,
    rows_for,
    with_tasks_of,
)
from jaxds.notes import evidence as notes

# The methods that label by a posterior, into which a task's prior can enter.
TAKES_EVIDENCE = "auto", "em", "spa-em", "spa-kl", "spa", "one-coin"
_FLOOR = 1e-12


class TaskNumbers(NamedTuple):
    """In the order of the data's tasks."""

    features: np.ndarray | None
    feature_names: Names
    probabilities: np.ndarray | None


class Classifier(NamedTuple):
    """What a model keeps, to give further tasks their priors."""

    feature_names: Names
    prior: TaskPrior


def read_task_numbers(
    data: Annotations, features: Any, task_prior: Any, feature_names: Names | None = None
) -> tuple[Annotations, TaskNumbers | None]:
    """The data, with the tasks that only these tables have, and the tables in its order."""
    if features is None and task_prior is None:
        return data, None
    of_features = None if features is None else read_task_table(features, "features")
    of_prior = None if task_prior is None else read_task_table(task_prior, "task priors")
    for table in filter(None, (of_features, of_prior)):
        data = with_tasks_of(data, table)
    probabilities = of_prior and read_probabilities(of_prior, data)
    if of_features is None:
        return data, TaskNumbers(None, (), probabilities)
    if feature_names is not None:
        of_features = columns_for(feature_names, of_features, "feature", labels=False)
    names = of_features.names or range(of_features.values.shape[1])
    return data, TaskNumbers(rows_for(data, of_features), tuple(names), probabilities)


def learn_evidence(
    data: Annotations, numbers: TaskNumbers, method: str, given: dict[str, Any]
) -> tuple[Annotations, Classifier]:
    """The data with each task's evidence, which is learnt in turn with the method's own fit."""
    if method not in TAKES_EVIDENCE:
        raise NotApplicableError(notes.method_takes_no_evidence(method, TAKES_EVIDENCE))
    plain = replace(data.in_numpy(), task_evidence=None)
    blind = {name: x for name, x in given.items() if not name.startswith("gold")}
    gold = given.get("gold") if given.get("gold_sample") == "random" else None
    taught = plain.answered() | (False if gold is None else gold >= 0)

    def likelihood(evidence: np.ndarray | None) -> np.ndarray:
        labels = replace(plain, task_evidence=evidence)
        estimate, _ = run_method(labels, labels, method, blind)
        with on_numpy():
            probabilities = np.asarray(label_tasks(estimate, plain, None, gold))
        return np.log(probabilities + _FLOOR) - np.log(probabilities[taught].mean(axis=0) + _FLOOR)

    prior, evidence = learn_task_prior(likelihood, taught, numbers.features, numbers.probabilities)
    told = notes.task_priors(
        None if numbers.features is None else bool(prior.of_features.any()),
        None if numbers.probabilities is None else bool(prior.of_probabilities.any()),
        int(np.sum(~plain.answered())),
    )
    data = replace(data, task_evidence=evidence, notes=(*data.notes, told))
    return data, Classifier(numbers.feature_names, prior)


def with_saved_evidence(
    data: Annotations, classifier: Classifier | None, features: Any, task_prior: Any
) -> Annotations:
    """The data with the evidence that a saved model's classifier gives its tasks."""
    learnt = {
        "features": classifier is not None and len(classifier.feature_names) > 0,
        "task-prior": classifier is not None and len(classifier.prior.of_probabilities) > 0,
    }
    for (option, known), source in zip(learnt.items(), (features, task_prior), strict=True):
        if source is not None and not known:
            raise InputError(notes.model_lacks(option))
        if source is None and known:
            data = replace(data, notes=(*data.notes, notes.not_given(option)))
    names = classifier and classifier.feature_names
    data, numbers = read_task_numbers(data, features, task_prior, names)
    if classifier is None or numbers is None:
        return data
    return replace(
        data, task_evidence=classifier.prior.evidence(numbers.features, numbers.probabilities)
    )
