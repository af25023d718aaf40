"""What users call and hold: `fit`, `Result` and `Model`. It joins fitting to tables and files."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import polars as pl

from jaxds._numerics.backend import on_numpy
from jaxds.analysis.figures import with_corrected_shares
from jaxds.data import Annotations
from jaxds.errors import InputError, show, warn
from jaxds.fitting.methods import EVIDENCE
from jaxds.fitting.model import FittedModel
from jaxds.fitting.options import as_method, refuse_traced
from jaxds.fitting.result import Fit, with_states
from jaxds.fitting.saved import read_model, write_model
from jaxds.fitting.task_evidence import read_task_numbers
from jaxds.fitting.workflow import run
from jaxds.io.files import write_file
from jaxds.io.read import in_order, read, read_questions
from jaxds.io.read.gold import read_gold
from jaxds.model.crowd import Crowd, class_names
from jaxds.model.params import Params
from jaxds.report import Report
from jaxds.report.page import result_html
from jaxds.report.tables import as_pandas, as_polars

if TYPE_CHECKING:
    import pandas as pd
# The arguments of `fit` that say what to read and what to fit. All others are passed on.
_NOT_OPTIONS = {"data", "method", "classes", "repeats", "by", "cluster", "keep_columns", "keywords"}
_NOT_OPTIONS |= set(EVIDENCE)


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

        The tables are "labels", "workers", "confusion", "recall", "classes", "disagreements",
        "relabel", "overlap", "copies", "actions" and "agreement". A fit with `by=` also has
        "groups" and "differences", one with random gold has "outcomes", and one with `history=`,
        or a prediction, has "changes". Of two classes, "recall" has sensitivity and specificity.
        """
        return as_polars(self.report.table(table), with_states(self.data, self.classes))

    def to_pandas(self, table: str = "labels") -> pd.DataFrame:
        """The same tables as `to_polars`."""
        return as_pandas(self.report.table(table), with_states(self.data, self.classes))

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

    def _repr_html_(self) -> str | None:
        return None if self.is_latent else result_html(self.report)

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


@on_numpy()
def fit(
    data: Any,
    method: str | Crowd | Callable[..., Any] = "auto",
    *,
    classes: Any = None,
    ordered: bool = False,
    repeats: str | None = None,
    gold: Any = None,
    gold_sample: str | None = None,
    accept: float | None = None,
    by: Any = None,
    cluster: Any = None,
    keep_columns: bool | list[str] = False,
    history: Any = None,
    leave_out: Any = None,
    leave_out_flagged: Any = None,
    readmit: Any = None,
    costs: Any = None,
    features: Any = None,
    task_prior: Any = None,
    prior: Any = None,
    start: Any = None,
    criterion: str | None = None,
    restarts: int | None = None,
    solver: Any = None,
    weighting: str | None = None,
    smoothing: float | None = None,
    paper: bool = False,
    align: bool | None = None,
    tol: float | None = None,
    max_steps: int | None = None,
    seed: int = 0,
    backend: str = "auto",
    **keywords: Any,
) -> Result:
    """Estimate every task's class and every worker's confusion matrix.

    Args:
        data: What `jaxds.read` returns or accepts.
        method: A name in `jaxds.METHODS`, a `Crowd`, or your own function of `Annotations` that
            returns `Params`, a `Solution` or probabilities. It gets the options that it names.
        classes: The classes, in order, as for `jaxds.read`.
        ordered: The classes are grades. `auto` and the agreement figure then use their order.
            Words need it from `classes`, or from an ordered categorical column.
        repeats: How a worker's repeated answers count: "share", "all", "first" or "last".
        gold: Known answers: a file, a frame or a mapping from task to class, or a list of files or
            frames. They fix those tasks. If they are a random sample, they also correct the others
            and give figures that hold whether or not the model does. A column `probability` says
            how likely each task was to be checked, with 1 for those picked on purpose.
        gold_sample: "random" or "selected", such as corrections. By default a test decides.
        accept: The share of right labels to aim for. Random gold then chooses a threshold, and
            `result.accepted` marks the tasks that reach it.
        history: An earlier result, a model or a saved model's path. What it knows of the workers
            counts in this fit, and the table "changes" says what is different now. Workers whom
            it left out stay out.
        leave_out: The names of workers whose labels are not to count.
        leave_out_flagged: Flags, such as "spammer". The fit is made again without those workers.
        readmit: The names of workers whom the history left out, and who are to count again.
        costs: What each mistake costs: a file or frame with the columns truth, label and cost, a
            mapping from (truth, label), or a matrix with a row for each true class. The table of
            labels gets the columns `least_cost_label` and `expected_cost`.
        by: A group for each task, such as the system under evaluation: one or more columns of the
            input, or a mapping from task to group. The tables "groups" and "differences" then
            compare the classes' shares, or the mean grades.
        cluster: Which tasks share a prompt or a document, in the same forms. The intervals of
            shares and differences then allow for it.
        keep_columns: Keep the input's other columns, as for `jaxds.read`.
        features: Numbers for each task, such as an embedding: a file or a frame with a column of
            tasks, or an array in the order of `data.tasks`. A classifier is learnt from them.
        task_prior: A model's probability of each class for each task, in the same forms. How far
            to trust it is learnt. A task that has either, and no answer, also gets a label.
        prior: The classes' known shares, in the order of `data.classes` or as a mapping.
        start: Where an iterative fit starts: `Params`, or an earlier result or saved model.
        criterion: For a crowd: "likelihood" (the default) or "pairs", as in `fit_crowd`.
        restarts: For a crowd: fit from so many starts, all but the first random, and keep the best.
        solver: "optax" or an optax optimiser. The KL fit also has "multiplicative" and "mirror".
        weighting: For the KL fit, what counts once: each "label", "count" or "pair" of workers.
        smoothing: Pseudo-labels for each confusion column, in place of the method's default.
        paper: Use the paper's settings in place of ours.
        align: With `paper`, whether the pairs put all workers' columns in one order. False orders
            each on its own, as the authors' code does, and is the default with the solver "mirror".
        tol: Stop when a step would change no probability by more than this.
        max_steps: Stop here at the latest, with `converged` false.
        seed: For methods that draw random numbers.
        backend: "jax" compiles the fit and "numpy" compiles nothing. "auto" takes NumPy where the
            method allows, and compiles only its largest loops.
        keywords: Further keywords for your own function.

    Reasons to doubt the result are issued as `JaxdsWarning` and kept in `result.warnings`.

    Raises:
        InputError: The data or an option is wrong, or the method cannot fit data of this size.
    """
    options = {name: value for name, value in locals().items() if name not in _NOT_OPTIONS}
    refuse_traced(data, method, gold, prior, start, smoothing, tol, max_steps, seed, keywords)
    chosen = as_method(method, keywords)
    data = read(
        data,
        classes=classes,
        repeats=repeats,
        by=None if hasattr(by, "items") else by,
        cluster=None if hasattr(cluster, "items") else cluster,
        keep_columns=keep_columns,
        ratings=ordered and chosen.name == "auto",
    )
    data = replace(data, groups=dict(by.items())) if hasattr(by, "items") else data
    data = replace(data, clusters=dict(cluster.items())) if hasattr(cluster, "items") else data
    data = in_order(data) if ordered else data
    data, numbers = read_task_numbers(data, features, task_prior)
    if gold is not None:
        names = data.classes if chosen.crowd is None else class_names(chosen.crowd, data.in_numpy())
        options["gold"] = read_gold(gold, with_states(data, names))
    options["ordered"] = ordered or None
    result = run(data, chosen, numbers=numbers, **options, **keywords)
    warn(result.warnings, depth=2)
    return Result.of(result)


def fit_questions(source: Any, method: str = "auto", **options: Any) -> dict[str, Result]:
    """Fit every question that the source asks of its tasks, and return the results by name.

    Args:
        source: What `jaxds.read_questions` returns or accepts.
        method: A name in `jaxds.METHODS`.
        **options: The keywords of `jaxds.read` and of `jaxds.fit`. They apply to all questions.
    """
    reading = {
        name: options.pop(name)
        for name in inspect.signature(read).parameters.keys() & options.keys()
    }
    given = source.values() if isinstance(source, Mapping) else ()
    if given and all(isinstance(x, Annotations) for x in given):
        questions = {name: read(data, **reading) for name, data in source.items()}
    else:
        questions = read_questions(source, **reading)
    results = {}
    for name, data in questions.items():
        with about(name):
            results[name] = fit(data, method, **options)
    return results


@contextmanager
def about(question: str) -> Iterator[None]:
    """Name the question in a refusal."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"question {show(question)}: {error}") from None
