"""The data, one fitted model, and what the checks found. `jaxds.Result` adds tables and files."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from jaxds._numerics.arrays import by_rows
from jaxds._numerics.backend import Shell, tree_map
from jaxds.checks.dependence import Copies, find_copies
from jaxds.checks.flags import Flags, flag_workers
from jaxds.checks.scores import TIE, Scores, highest, leaders, score
from jaxds.data import Annotations, Groups, Names, take_labels
from jaxds.errors import InputError, NotApplicableError, listing
from jaxds.estimators.calibration import Calibration
from jaxds.estimators.task_prior import Classifier
from jaxds.fitting.methods import Method
from jaxds.fitting.options import usable_options
from jaxds.fitting.record import FLAGS, Past, find_flags
from jaxds.io.archive import plain_options
from jaxds.io.read import read_answers
from jaxds.io.read.names import match_names
from jaxds.model.crowd import Crowd, class_logs, implied_params
from jaxds.model.likelihood import log_likelihood
from jaxds.model.params import Params
from jaxds.model.votes import vote_prior

_MOST = 100  # the table of differences has a row for each two groups and a class


class Draw(NamedTuple):
    """How the known answers were chosen. The arrays have an entry for each task."""

    picked: np.ndarray  # chosen on purpose, so they set their own labels and are not fitted to
    weights: np.ndarray | None  # 1 / π, or 0 if unknown. None if the gold gives no intervals
    rounds: int  # the number of the last
    doubted: bool  # whether the sample may not be random, so that its figures promise nothing
    estimated: bool = False  # whether π is only assumed: it was not given, or answers are missing
    unseen: int = 0  # tasks of the job that are not in this data, as in a stream's sample

    def training(self, gold: np.ndarray) -> np.ndarray | None:
        """The known answers that a fit may learn from, if there are any."""
        gold = np.where(self.picked, -1, gold)
        return gold if (gold >= 0).any() else None


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Shell):
    """Rows follow `data.tasks` and `data.workers`, and columns `data.classes`."""

    data: Annotations
    estimator: Method
    options: dict[str, Any]  # those that were given and that the method used
    crowd: Crowd
    calibration: Calibration
    probabilities: np.ndarray  # (tasks, classes)
    converged: bool = True
    steps: int = 0
    notes: tuple[str, ...] = ()  # what was done with the data
    warnings: tuple[str, ...] = ()  # reasons to doubt the result
    exact: bool = True  # whether the crowd and the calibration give these probabilities
    criterion: str | None = None  # these three are as in `Estimate`
    held_out: np.ndarray | None = None
    corrected: bool = False
    draw: Draw | None = None  # from `gold=`
    threshold: float | None = None  # from `accept=`
    tested: Flags | None = None  # the tests of the workers, if they have been made
    predicted: bool = False  # whether a saved model labelled these tasks, and did not fit them
    past: Past | None = None  # from `history=`, or from the model that predicted
    classifier: Classifier | None = None  # from `features=` or `task_prior=`

    @property
    def method(self) -> str:
        """The name of the method."""
        return self.estimator.name

    @cached_property
    def classes(self) -> Names:
        """Those of the data, or the numbers of the crowd's states where those are no classes."""
        states = self.probabilities.shape[1]
        return self.data.classes if states == len(self.data.classes) else range(states)

    @property
    def is_latent(self) -> bool:
        """Whether the states are no classes, so that no answer is right or wrong."""
        return self.classes is not self.data.classes

    def require_classes(self, what: str) -> None:
        """Refuse what compares answers with true classes."""
        if self.is_latent:
            raise NotApplicableError(
                f"{what} would compare answers with true classes, but this model has "
                f"{len(self.classes)} numbered states. Give its truth a method classes(), or use "
                "the tables labels, classes, confusion and workers"
            )

    @cached_property
    def curvature(self) -> Any:
        """The `estimators.curvature.Optimum` of the crowd."""
        from jaxds.estimators.curvature import Optimum  # it imports JAX

        known = map(self.method_options.get, ("gold", "history"))
        return Optimum(self.data.in_numpy(), self.crowd, self.criterion or "likelihood", *known)

    @cached_property
    def uses_curvature(self) -> bool:
        """Whether a user's crowd is small enough for its curvature to show what is identified."""
        if self.estimator.crowd is None or not self.criterion or self.predicted:
            return False
        from jaxds.estimators.curvature import has_scores

        return has_scores(self.data, self.crowd, class_logs(self.crowd, self.data).shape[-1])

    @cached_property
    def log_likelihood(self) -> float:
        """That of the answers under the crowd, without its priors."""
        return float(log_likelihood(self.crowd, self.data.in_numpy()))

    @property
    def aic(self) -> float:
        """Akaike's information criterion, for the identified parameters. Lower is better."""
        return 2 * self.curvature.parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, with the tasks as the observations."""
        return self.aic + self.curvature.parameters * (math.log(self.answered.sum()) - 2)

    @cached_property
    def params(self) -> Params:
        """The crowd's confusion matrices and the classes' shares.

        A crowd that has no matrices has its answers counted against the probabilities, and
        likewise the classes, if the method does not estimate their shares.
        """
        params = implied_params(self.crowd, self.data.in_numpy(), self.probabilities)
        if self.assumes_shares:
            params = params._replace(prior=vote_prior(self.answered @ self.probabilities))
        return tree_map(lambda x: np.require(x, requirements=["E", "W"]), params)

    @property
    def assumes_shares(self) -> bool:
        """Whether the method labels with equal shares, which then say nothing of the tasks."""
        return self.method == "mace" and "prior" not in self.options and not self.predicted

    @property
    def method_options(self) -> dict[str, Any]:
        """The keywords with which the method would repeat this fit."""
        return usable_options(self.estimator, self.options, self.draw)

    @property
    def recorded_options(self) -> dict[str, Any]:
        """The options and any threshold as plain values, for a file."""
        chosen = {} if self.threshold is None else {"threshold": self.threshold}
        return plain_options(self.options | chosen)

    @property
    def has_random_gold(self) -> bool:
        """Whether figures that need no model can be given."""
        return self.draw is not None and self.draw.weights is not None and not self.is_latent

    @cached_property
    def answered(self) -> np.ndarray:
        """Which tasks have a label: those with an answer, and all if they have priors."""
        return self.data.answered() | (self.data.task_evidence is not None)

    @cached_property
    def positions(self) -> np.ndarray:
        """Each task's label as a position in `data.classes`, or -1. A tie goes to the first."""
        first = by_rows(lambda x: leaders(x).argmax(axis=1), self.probabilities)
        return np.where(self.answered | self.is_gold, first, -1)

    @cached_property
    def labels(self) -> np.ndarray:
        """Each task's most probable class, by name; None for a task with no answer."""
        return np.fromiter([*self.classes, None], object)[self.positions]

    @cached_property
    def confidence(self) -> np.ndarray:
        """The probability of each task's label."""
        return highest(self.probabilities)

    @cached_property
    def is_gold(self) -> np.ndarray:
        """Which tasks had their class given to the fit."""
        gold = self.options.get("gold")
        return np.zeros(len(self.data.tasks), bool) if gold is None else np.asarray(gold) >= 0

    @cached_property
    def groups(self) -> Groups | None:
        """The groups of `by=`."""
        return find_groups(self.data)

    @cached_property
    def clusters(self) -> np.ndarray | None:
        """Each task's cluster under `cluster=`, as a number."""
        return find_clusters(self.data)

    @cached_property
    def accepted(self) -> np.ndarray:
        """Which tasks are known, or have the confidence that `accept=` asked for."""
        sure = self.confidence >= (np.inf if self.threshold is None else self.threshold) - TIE
        return self.is_gold | (sure & self.answered)

    @cached_property
    def copies(self) -> Copies:
        """The pairs of workers who are near copies."""
        return find_copies(self.data.in_numpy())

    @cached_property
    def flags(self) -> np.ndarray:
        """Which flags each worker has, (workers, flags). The table "workers" names them."""
        if self.is_latent:
            return np.zeros((len(self.data.workers), len(FLAGS)), bool)
        tested = self.tested or flag_workers(self.data, self.params, self.probabilities)
        return find_flags(self.data, tested, self.copies, self.past)

    def score(self, truth: Any) -> Scores:
        """Compare with true classes: a file, a frame or a mapping from task to class."""
        known = read_answers(truth, with_states(self.data, self.classes), unseen_classes=True)
        return score(self.probabilities, known)


def with_states(data: Annotations, classes: Names) -> Annotations:
    """The tasks with these classes, for reading known answers that may name a model's states."""
    if classes is data.classes:
        return data
    return replace(take_labels(data, slice(0)), classes=tuple(classes), scale=False)


def find_groups(data: Annotations) -> Groups | None:
    """The groups that have a task of the data, in order of first appearance."""
    if not data.groups:
        return None
    groups = _divide(data, data.groups)
    if not 1 <= len(groups.names) <= _MOST:
        raise InputError(
            f"--by needs from 1 to {_MOST} groups among the tasks, and found "
            f"{len(groups.names):,}: {listing(groups.names) or 'it names no task of the data'}"
        )
    return groups


def find_clusters(data: Annotations) -> np.ndarray | None:
    """A number for each task's cluster. A task that has none is alone in its own."""
    if not data.clusters:
        return None
    names, of_task = _divide(data, data.clusters)
    alone = of_task < 0
    if not names or len(names) + alone.sum() < 2:
        raise InputError(
            "--cluster needs two or more clusters among the tasks, such as prompts or documents, "
            f"and found {listing(names) or 'none: it names no task of the data'}"
        )
    return np.where(alone, len(names) + np.cumsum(alone) - 1, of_task)


def _divide(data: Annotations, values: Mapping[Hashable, Hashable]) -> Groups:
    tasks = match_names(list(values), data.tasks, labels=False).tolist()
    # A missing value, None or NaN, is no group.
    given = {
        at: x
        for at, x in zip(tasks, values.values(), strict=True)
        if at >= 0 and x is not None and x == x
    }
    names = {name: at for at, name in enumerate(dict.fromkeys(given.values()))}
    of_task = np.full(len(data.tasks), -1)
    of_task[list(given)] = [names[name] for name in given.values()]
    return Groups(tuple(names), of_task)
