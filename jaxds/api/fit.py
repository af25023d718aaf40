"""`jaxds.fit` and `jaxds.fit_questions`: read, fit in float64, and say what a user should know."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from jaxds._numerics.backend import on_numpy
from jaxds.api.result import Result
from jaxds.data import Annotations
from jaxds.errors import InputError, warn
from jaxds.fitting.options import refuse_traced
from jaxds.fitting.own import as_method
from jaxds.fitting.task_evidence import read_task_numbers
from jaxds.fitting.workflow import run
from jaxds.io.read import in_order, read, read_questions
from jaxds.io.read.gold import read_gold
from jaxds.model.crowd import Crowd
from jaxds.phrases import show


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
    solver: Any = None,
    weighting: str | None = None,
    smoothing: float | None = None,
    paper: bool = False,
    align: bool | None = None,
    tol: float | None = None,
    max_steps: int | None = None,
    seed: int = 0,
    backend: str = "auto",
    **own: Any,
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
        own: Further keywords for your own function.

    Reasons to doubt the result are issued as `JaxdsWarning` and kept in `result.warnings`.

    Raises:
        InputError: The data or an option is wrong, or the method cannot fit data of this size.
    """
    refuse_traced(data, method, gold, prior, start, smoothing, tol, max_steps, seed, own)
    chosen = as_method(method, own)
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
    result = run(
        data,
        chosen,
        criterion=criterion,
        gold=None if gold is None else read_gold(gold, data),
        gold_sample=gold_sample,
        numbers=numbers,
        accept=accept,
        history=history,
        leave_out=leave_out,
        leave_out_flagged=leave_out_flagged,
        readmit=readmit,
        costs=costs,
        prior=prior,
        ordered=ordered or None,
        start=start,
        solver=solver,
        weighting=weighting,
        smoothing=smoothing,
        paper=paper,
        align=align,
        tol=tol,
        max_steps=max_steps,
        seed=seed,
        backend=backend,
        **own,
    )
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
    if (
        isinstance(source, Mapping)
        and source
        and all(isinstance(x, Annotations) for x in source.values())
    ):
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
