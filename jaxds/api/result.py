"""What `jaxds.fit` and `jaxds.load` return."""

from __future__ import annotations

import os
from collections.abc import Hashable
from dataclasses import fields
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import polars as pl

from jaxds._numerics.backend import on_numpy
from jaxds.analysis.figures import with_corrected_shares
from jaxds.data import Annotations
from jaxds.errors import warn
from jaxds.fitting.model import FittedModel
from jaxds.fitting.result import Fit
from jaxds.fitting.saved import read_model, write_model
from jaxds.io.files import write_file
from jaxds.model.crowd import Crowd
from jaxds.model.params import Params
from jaxds.report import Report
from jaxds.report.frames import as_pandas, as_polars
from jaxds.report.notebook import result_html

if TYPE_CHECKING:
    import pandas as pd


class Result(Fit):
    """A fit's labels and model, in NumPy arrays under the user's own names.

    Rows follow `data.tasks` and `data.workers`, and columns `data.classes`.

    Attributes:
        data: The labels.
        options: Those that were given, and that the method used.
        crowd: The fitted model of how workers answer, and of how classes come about.
        probabilities: (tasks, classes)
        converged: Whether an iterative fit reached its tolerance.
        steps: How many it took.
        notes: What was done with the data.
        warnings: Reasons to doubt the result.
    """

    @classmethod
    def of(cls, fit: Fit) -> Result:
        fit = with_corrected_shares(fit)
        result = cls(*(getattr(fit, field.name) for field in fields(fit)))
        vars(result).update(vars(fit))  # with all that it has computed so far
        return result

    @cached_property
    def standard_errors(self) -> Crowd:
        """Those of the crowd's parameters, in its structure. docs/models.md has the method."""
        from jaxds.analysis.uncertainty import crowd_errors  # it imports JAX

        return crowd_errors(self)

    @cached_property
    def report(self) -> Report:
        """The tables, plots and page that say which labels and workers to trust."""
        return Report(self)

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
        return as_polars(self.report.table(table), self.data)

    def to_pandas(self, table: str = "labels") -> pd.DataFrame:
        """The same tables as `to_polars`."""
        return as_pandas(self.report.table(table), self.data)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Save the model, without the tasks and answers, for `jaxds.load`."""
        self._model.save(path)

    def predict(self, source: Any, **reading: Any) -> Result:
        """Label further tasks without refitting, exactly as the saved model would."""
        return _predict(self._model, source, reading)

    def params_for(self, data: Annotations) -> Params:
        """The parameters in the order of other data's names, to start a fit from."""
        return self._model.params_for(data)

    @cached_property
    def _model(self) -> Model:
        return Model.of(self)

    def _repr_html_(self) -> str:
        return result_html(self.report)

    def __repr__(self) -> str:
        return f"Result({self.method!r}, {self.data!r}, converged={self.converged})"


class Model(FittedModel):
    """A fitted model that can label further tasks. It holds no task and no answer.

    Attributes:
        workers: Their names.
        classes: Their names.
        crowd: The fitted `Crowd`, or None if its classes are not defined in this program.
        params: Its confusion matrices and the classes' shares.
        method: The name of the method that fitted it.
        converged: Whether that fit did.
    """

    def predict(self, source: Any, **reading: Any) -> Result:
        """Label tasks without refitting. `source` and the keywords are those of `jaxds.read`.

        A worker that the model has not seen counts as its average worker, and one that its fit
        left out stays out. An answer of a class that it has not seen is skipped, with a warning.
        `features=` and `task_prior=` are as in `jaxds.fit`. With either, `source` may be None.
        """
        return _predict(self, source, reading)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file, whole or not at all."""
        write_file(path, partial(write_model, self))


@on_numpy()
def load(path: str | os.PathLike[str], crowd: Crowd | None = None) -> Model:
    """Load what `result.save` wrote, or the model in a folder that `jaxds fit --out` wrote.

    Nothing in the file is executed. The classes of your own crowd's parts are found by their names,
    if they are defined. If they have moved, or hold functions, give any instance as `crowd`.

    Raises:
        InputError: The file is missing, damaged, no model, or from a newer release.
    """
    return Model(**vars(read_model(path, crowd)))


def _predict(model: Model, source: Any, reading: dict[str, Any]) -> Result:
    result = Result.of(model.label(source, **reading))
    warn(result.warnings, depth=3)
    return result
