"""Read the tasks' features and a model's probabilities, and make them evidence in the data."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxds.data import Annotations, Names
from jaxds.errors import InputError, NotApplicableError, TooLargeError, count, flag, require_memory
from jaxds.estimators import calibration
from jaxds.estimators.known import fix_known
from jaxds.estimators.task_prior import MOST_FEATURES, TRAINING_TASKS, Classifier, learn_task_prior
from jaxds.fitting.methods import EVIDENCE, METHODS, Method
from jaxds.fitting.result import Draw, Fit
from jaxds.fitting.running import run_method
from jaxds.io.read import beside

_FLOOR = 1e-12


class TaskNumbers(NamedTuple):
    """In the order of the data's tasks."""

    features: np.ndarray | None
    feature_names: Names
    probabilities: np.ndarray | None

    def options(self) -> dict[str, np.ndarray]:
        """Those that were given, under their names in `jaxds.fit`."""
        given = zip(EVIDENCE, (self.features, self.probabilities), strict=True)
        return {name: values for name, values in given if values is not None}


def read_task_numbers(
    data: Annotations, features: Any, task_prior: Any, feature_names: Names | None = None
) -> tuple[Annotations, TaskNumbers | None]:
    """The data, with the tasks that only these tables have, and the tables in its order."""
    if features is None and task_prior is None:
        return data, None
    of_features = None if features is None else beside.read_task_table(features, "features")
    of_prior = None if task_prior is None else beside.read_task_table(task_prior, "task priors")
    for table in filter(None, (of_features, of_prior)):
        data = beside.with_tasks_of(data, table)
    probabilities = of_prior and beside.read_probabilities(of_prior, data)
    if of_features is None:
        return data, TaskNumbers(None, (), probabilities)
    if feature_names is not None:
        of_features = beside.columns_for(feature_names, of_features, "feature", labels=False)
    names = of_features.names or range(of_features.values.shape[1])
    return data, TaskNumbers(beside.rows_for(data, of_features), tuple(names), probabilities)


def learn_evidence(
    data: Annotations,
    numbers: TaskNumbers,
    method: Method,
    given: dict[str, Any],
    draw: Draw | None,
) -> tuple[Annotations, Classifier | None]:
    """The data with each task's evidence, which is learnt in turn with the method's own fit.

    A user's function that names these options gets them as they are.
    """
    names = numbers.options().keys()
    if names <= method.options:
        return data, None
    if not method.takes_evidence:
        able = [name for name, other in METHODS.items() if other.takes_evidence]
        raise NotApplicableError(
            f"the method {method.name} cannot use features or task priors: choose {', '.join(able)}"
        )
    if numbers.features is not None:
        _check_size(*numbers.features.shape)
    plain = replace(data.in_numpy(), task_evidence=None)
    blind = {name: x for name, x in given.items() if not name.startswith("gold")}
    gold = draw and draw.training(given["gold"])
    informed = plain.answered() | (False if gold is None else gold >= 0)

    def likelihood(fitted: Fit, tempered: bool = False) -> np.ndarray:
        """What the answers alone say of each class, under this fit."""
        beliefs = calibration.probabilities(fitted.crowd, fitted.calibration, plain)
        if not tempered:
            beliefs = calibration.untempered(beliefs, plain, fitted.calibration)
        beliefs = fix_known(beliefs, gold)
        return np.log(beliefs + _FLOOR) - np.log(beliefs[informed].mean(axis=0) + _FLOOR)

    def refit(evidence: np.ndarray) -> np.ndarray:
        return likelihood(run_method(method, replace(plain, task_evidence=evidence), blind))

    if not names <= (first := run_method(method, plain, blind)).options.keys():
        return data, None  # the method has no use for them with these labels, and will say so
    tempered = likelihood(first, tempered=True) if first.calibration.vote_weight else None
    sources = numbers.features, numbers.probabilities, tempered
    prior, evidence = learn_task_prior(likelihood(first), refit, informed, *sources)
    trusts = {"the features": prior.of_features, "the given probabilities": prior.of_probabilities}
    verdicts = [
        f"{source} follow the answers, and give each task a prior, which may share their mistakes"
        if trust.any()
        else f"{source} do not follow the answers, and get no weight"
        for source, trust in trusts.items()
        if len(trust)
    ]
    if unanswered := int(np.sum(~plain.answered())):
        verdicts.append(f"that prior alone labels {count(unanswered, 'task')} without an answer")
    data = replace(data, task_evidence=evidence, notes=(*data.notes, "; ".join(verdicts)))
    return data, Classifier(numbers.feature_names, prior)


def _check_size(tasks: int, features: int) -> None:
    remedy = "Give fewer, such as the first principal components, or a model's --task-prior."
    if features > MOST_FEATURES:
        raise TooLargeError(
            f"there are {features:,} features, and at most {MOST_FEATURES:,} can be used. {remedy}"
        )
    needed = 8 * (tasks + 3 * min(tasks, TRAINING_TASKS)) * features
    require_memory(needed, f"{features:,} features of {tasks:,} tasks", remedy)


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
            raise InputError(
                f"the model was fitted without {flag(option, 'FILE')}, so it cannot use them"
            )
        if source is None and known:
            note = f"the model was fitted with {flag(option, 'FILE')}, and would label better"
            data = replace(data, notes=(*data.notes, f"{note} with them"))
    names = classifier and classifier.feature_names
    data, numbers = read_task_numbers(data, features, task_prior, names)
    if classifier is None or numbers is None:
        return data
    return replace(
        data, task_evidence=classifier.prior.evidence(numbers.features, numbers.probabilities)
    )
