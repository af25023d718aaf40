"""What `jaxds.fit` returns: NumPy arrays under the user's own names."""

from __future__ import annotations

import os
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxds._numerics.arrays import by_rows
from jaxds._numerics.backend import on_numpy
from jaxds.checks.copies import Copies, find_copies
from jaxds.checks.scores import TIE, Scores, highest, leaders, score
from jaxds.data import Annotations, Groups
from jaxds.errors import NotApplicableError, warn
from jaxds.estimators.task_prior import Classifier
from jaxds.fitting.groups import find_clusters, find_groups
from jaxds.fitting.options import taught_gold
from jaxds.fitting.record import Past, find_flags
from jaxds.io.read import read_answers
from jaxds.model.crowd import Crowd
from jaxds.model.likelihood import posterior
from jaxds.model.params import Params
from jaxds.model.rules import Rule
from jaxds.notes.crowds import no_crowd

# Files and pages are built on results, so the methods that lead to them import them when called.
if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

    from jaxds.fitting.saved import Model
    from jaxds.report import Report


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """Rows follow `data.tasks` and `data.workers`, and columns `data.classes`."""

    data: Annotations
    method: str
    options: dict[str, Any]  # those that were given and that the method used
    probabilities: np.ndarray  # (tasks, classes)
    params: Params
    rule: Rule  # how further tasks are labelled
    converged: bool
    steps: int
    notes: tuple[str, ...]  # what was done with the data
    warnings: tuple[str, ...]  # reasons to doubt the result
    held_out: np.ndarray | None = None  # as in `Estimate`
    predicted: bool = False  # whether a saved model labelled these tasks, and did not fit them
    past: Past | None = None  # from `history=`, or from the model that predicted
    classifier: Classifier | None = None  # from `features=` or `task_prior=`
    crowd: Crowd | None = None  # the fitted model, where the method states it as a `Crowd`

    @cached_property
    def standard_errors(self) -> Crowd:
        """Those of the crowd's parameters, in its structure. docs/models.md has the method."""
        from jaxds.estimators.standard_errors import standard_errors  # it imports JAX

        if self.crowd is None or self.predicted:
            raise NotApplicableError(no_crowd(self.method))
        known = {"gold": taught_gold(self.options), "history": self.options.get("history")}
        criterion = self.options.get("criterion", "likelihood")
        return standard_errors(self.data.in_numpy(), self.crowd, criterion, **known)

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
        return np.fromiter([*self.data.classes, None], object)[self.positions]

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
        sure = self.confidence >= self.options.get("threshold", np.inf) - TIE
        return self.is_gold | (sure & self.answered)

    @cached_property
    def follows_rule(self) -> bool:
        """Whether `rule` gives these probabilities. Some baselines have no rule of their own."""
        if self.rule.name != Rule().name:
            return True
        with on_numpy():
            again = np.asarray(posterior(self.params, self.data))
        inferred = self.answered & ~self.is_gold
        return np.allclose(again[inferred], self.probabilities[inferred], atol=1e-6)

    @cached_property
    def copies(self) -> Copies:
        """The pairs of workers who are near copies."""
        return find_copies(self.data.in_numpy())

    @cached_property
    def flags(self) -> np.ndarray:
        """Which flags each worker has, (workers, flags). The table "workers" names them."""
        return find_flags(self.data, self.params, self.probabilities, self.copies, self.past)

    @cached_property
    def report(self) -> Report:
        """The tables, plots and page that say which labels and workers to trust."""
        from jaxds.report import Report

        return Report(self)

    def score(self, truth: Any) -> Scores:
        """Compare with true classes: a file, a frame or a mapping from task to class."""
        return score(self.probabilities, read_answers(truth, self.data, unseen_classes=True))

    def explain(
        self, task: Hashable, *, against: Hashable | None = None, full: bool = False
    ) -> pl.DataFrame:
        """Why a task got its label: each answer, and its weight against the label's rival.

        The weights and `other_terms` add up to `total`, the log-odds of the label to its rival.

        Args:
            task: Its name.
            against: The class to take as the rival, in place of the runner-up.
            full: Give the other terms, such as the class's share, as rows of their own.
        """
        return self.report.explain(task, against=against, full=full)

    def to_polars(self, table: str = "labels") -> pl.DataFrame:
        """A table of the result, under the user's own names.

        The tables are "labels", "workers", "confusion", "classes", "disagreements", "relabel",
        "overlap", "copies", "actions" and "agreement". A fit with `by=` also has "groups" and
        "differences", one with random gold has "outcomes", and one with `history=`, or a
        prediction, has "changes".
        """
        from jaxds.report.frames import as_polars

        return as_polars(self.report.table(table), self.data)

    def to_pandas(self, table: str = "labels") -> pd.DataFrame:
        """The same tables as `to_polars`."""
        from jaxds.report.frames import as_pandas

        return as_pandas(self.report.table(table), self.data)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Save the model, without the tasks and answers, for `jaxds.load`."""
        self._model.save(path)

    def predict(self, source: Any, **reading: Any) -> Result:
        """Label further tasks without refitting, exactly as the saved model would."""
        return issue_warnings(self._model.label(source, **reading))

    def params_for(self, data: Annotations) -> Params:
        """The parameters in the order of other data's names, to start a fit from."""
        return self._model.params_for(data)

    @cached_property
    def _model(self) -> Model:
        from jaxds.fitting.saved import Model

        return Model.of(self)

    def _repr_html_(self) -> str:
        from jaxds.report.notebook import result_html

        return result_html(self)

    def __repr__(self) -> str:
        return f"Result({self.method!r}, {self.data!r}, converged={self.converged})"


def issue_warnings(result: Result) -> Result:
    """Issue a result's warnings, as from the line that called the caller."""
    warn(result.warnings, depth=2)
    return result


def labelling_crowd(result: Result) -> Crowd | None:
    """A result's crowd, if that says more than its matrices and its prior do."""
    return None if result.crowd is None or result.follows_rule else result.crowd
