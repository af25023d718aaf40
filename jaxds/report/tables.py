"""A result as tables. Names are written verbatim, so that they join back to the input."""

import io
from collections.abc import Iterable, Mapping
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
import polars as pl

from jaxds._numerics.trees import is_array, is_float
from jaxds.analysis.explanation import SHARE, Explanation
from jaxds.analysis.intervals import Interval
from jaxds.analysis.raters import RaterFigures, rater_figures
from jaxds.data import Annotations, Names, PackedNames, take_names
from jaxds.fitting.costs import cheapest
from jaxds.fitting.layout import along_axes, find_axes
from jaxds.fitting.result import Fit
from jaxds.io.read.columns import usual
from jaxds.io.read.names import CHANGED, FORMULA, column_key
from jaxds.io.read.ratings import as_numbers
from jaxds.model.crowd import Crowd

_NAME_COLUMNS = {
    "tasks": ("task",),
    "workers": ("worker", "partner", "alternative"),
    "classes": ("label", "truth", "answer", "vote", "class", "rival", "least_cost_label"),
}

Columns = dict[str, np.ndarray]


def labels_table(result: Fit) -> pl.DataFrame:
    """One row a task: its label, the confidence and each class's probability."""
    data = result.data
    known = pl.Series(result.positions >= 0)
    values = pl.DataFrame(
        {
            "label": as_text(result.classes).gather(result.positions.clip(0).astype(np.uint32)),
            "confidence": result.confidence,
            **_by_class(result.classes, result.probabilities),
        }
    )
    values = with_parameter_columns(values, result, "task")
    cells = pl.all() if known.all() else pl.when(known).then(pl.all())
    table = values.select(as_text(data.tasks).alias("task"), cells)
    if "costs" in result.options:
        chosen, cost = cheapest(result)
        table = table.with_columns(
            least_cost_label=pl.when(known).then(as_text(result.classes).gather(chosen.clip(0))),
            expected_cost=pl.when(known).then(pl.Series(cost)),
        )
    return table.with_columns(accepted=result.accepted) if "accept" in result.options else table


def outcomes_table(result: Fit, outcomes: np.ndarray, grades: np.ndarray | None) -> pl.DataFrame:
    """One row a task: its corrected outcomes, and what a regression may explain them by."""
    data, table = result.data, {"task": as_text(result.data.tasks), "known": result.is_gold}
    table |= {f"z_{name}": column for name, column in zip(data.classes, outcomes.T, strict=True)}
    table |= {} if grades is None else {"grade": outcomes @ grades}
    table |= {} if result.groups is None else {"group": pick(*result.groups)}
    table |= {} if result.clusters is None else {"cluster": result.clusters}
    whole = with_input_columns(pl.DataFrame(table), data)
    return whole.with_columns(map(_as_numbers, whole.drop(*table)))


def with_input_columns(
    table: pl.DataFrame, data: Annotations, tasks: np.ndarray | None = None
) -> pl.DataFrame:
    """A table of all tasks, or of these, followed by the columns that were kept from the input.

    A name that the table has, or that would pass for known answers, gets the prefix `input_`.
    """
    names = data.tasks if tasks is None else take_names(data.tasks, tasks)
    for name, values in data.columns.items():
        cells = (None if x is None else str(x) for x in map(values.get, names))
        column = pl.Series(cells, dtype=pl.String)
        if name in table.columns and column.equals(table[name]):
            continue
        while column_key(name) in map(column_key, table.columns) or usual([name], "gold"):
            name = f"input_{name}".replace(".", "_")
        table = table.with_columns(column.alias(name))
    return table


def _as_numbers(text: pl.Series) -> pl.Series:
    """Leading zeros mark a name."""
    for kind in () if text.str.contains(r"^0\d").any() else (pl.Int64, pl.Float64):
        if (numbers := text.cast(kind, strict=False)).null_count() == text.null_count():
            return numbers
    return text


def as_written(table: pl.DataFrame) -> pl.DataFrame:
    """A table of tasks for a CSV file, with its probabilities to about seven significant digits."""
    shares = pl.selectors.float() & pl.selectors.matches("^(confidence|p_(?s:.*))$")
    tiny = shares.is_between(0, np.finfo(np.float32).tiny.item(), closed="none").any()
    if any(column.item() for column in table.select(tiny)):
        return table.with_columns(shares.round_sig_figs(7))
    return table.with_columns(shares.cast(pl.Float32))  # which is twice as fast to write


def csv_part(table: pl.DataFrame, header: bool) -> bytes:
    """Some rows of a table of tasks, as text."""
    as_written(table).write_csv(text := io.BytesIO(), include_header=header)
    return text.getvalue()


def csv_to_fill_in(table: pl.DataFrame, tasks: Names) -> bytes:
    """A table of tasks as a CSV file that a spreadsheet opens and saves without harm.

    Text that it would run, and a task's name that it would change, get an apostrophe in front.
    """

    def guarded(text: pl.Series, pattern: str) -> pl.Series:
        text = text.alias("")  # Polars takes some names for patterns
        return ("'" + text).zip_with(text.str.contains(pattern).fill_null(False), text)

    names = guarded(table["task"], CHANGED)
    # Where the result is the name of another task, a space tells the two apart.
    taken = (names != table["task"]) & names.is_in(as_text(tasks).implode())
    cells = [names.str.replace("'", "' ").zip_with(taken, names)]
    cells += [guarded(x, FORMULA) if x.dtype == pl.String else x for x in table.get_columns()[1:]]
    header = guarded(pl.Series(table.columns), FORMULA)
    text = pl.DataFrame(dict(zip(header, cells, strict=True))).write_csv()
    # Excel needs the byte-order mark to read anything but ASCII as UTF-8.
    return text.encode("ascii" if text.isascii() else "utf-8-sig")


def with_parameter_columns(table: pl.DataFrame, result: Fit, unit: str) -> pl.DataFrame:
    """Add the model's own figures of each "worker" or "task". A name in use gets a prefix."""
    return table.with_columns(
        pl.Series("model_" * (name in table.columns) + name, x, nan_to_null=True)
        for name, x in parameter_columns(result, unit).items()
    )


def agreement_table(measures: Mapping[str, Interval]) -> pl.DataFrame:
    """One row a measure of agreement."""
    schema = {"measure": pl.String, "value": pl.Float64, "low": pl.Float64, "high": pl.Float64}
    return pl.DataFrame([(name, *x[:3]) for name, x in measures.items()], schema, orient="row")


def confusion_table(result: Fit) -> pl.DataFrame:
    """One row a worker and true class: the probability of each answer."""
    data = result.data
    workers, answers, classes = result.params.confusion.shape
    rows = np.asarray(result.params.confusion).transpose(0, 2, 1).reshape(-1, answers)
    return pl.DataFrame(
        {
            "worker": as_text(data.workers).gather(np.repeat(np.arange(workers), classes)),
            "truth": as_text(result.classes).gather(np.tile(np.arange(classes), workers)),
            **_by_class(data.classes, rows),
        }
    )


def formula_names(*names: Names) -> list[str]:
    """The names that a spreadsheet would run as a formula on opening a CSV file."""
    text = pl.concat(map(as_text, names))
    text = text.filter(text.str.contains(r"(?s)^\s*[=+@-]."))
    return text.filter(text.cast(pl.Float64, strict=False).is_finite().ne_missing(True)).to_list()


def as_text(names: Iterable[object]) -> pl.Series:
    """Names as they are written to files."""
    if isinstance(names, PackedNames):
        return names.column.alias("")
    names = names if isinstance(names, list | tuple) else list(names)
    text = names if set(map(type, names)) == {str} else list(map(str, names))
    return pl.Series(text, dtype=pl.String)


def pick(names: Names, positions: np.ndarray) -> pl.Series:
    """The names at some positions, as text, and null at -1."""
    return as_text(names).gather(pl.Series(positions).cast(pl.UInt32, strict=False))


def _by_class(classes: Names, table: np.ndarray) -> dict[str, np.ndarray]:
    return {f"p_{name}": column for name, column in zip(classes, table.T, strict=True)}


def answers_table(result: Fit, explained: Explanation) -> pl.DataFrame:
    """One row an answer. A task's weights and its `other_terms` add up to its `total`."""
    data, rows = result.data, explained.rows
    table = {
        "worker": pick(data.workers, data.worker[rows]),
        "answer": pick(data.classes, data.answer[rows]),
        "weight": explained.weights,
        "label": pick(data.classes, result.positions[data.task[rows]]),
        "rival": pick(data.classes, explained.rival[explained.task]),
        "other_terms": np.sum(list(explained.terms.values()), axis=0)[explained.task],
        "total": explained.total[explained.task],
    }
    return pl.DataFrame(table)


def strongest_first(answers: pl.DataFrame) -> pl.DataFrame:
    """Answers by their support for the label."""
    return answers.sort("weight", descending=True, maintain_order=True)


def terms_table(result: Fit, task: int, explained: Explanation) -> pl.DataFrame:
    """One row for each term of one task, in the order in which the method adds them."""
    terms = {name: x[0] for name, x in explained.terms.items() if x[0] or name == SHARE}
    others = pl.DataFrame({"term": list(terms), "weight": np.array(list(terms.values()))})
    answers = strongest_first(answers_table(result, explained)).with_columns(term=pl.lit("answer"))
    table = pl.concat([others[:1], answers, others[1:]], how="diagonal")
    label, rival = pick(result.data.classes, np.array([result.positions[task], explained.rival[0]]))
    return table.select("term", "worker", "answer", "weight").with_columns(
        label=pl.lit(label, pl.String), rival=pl.lit(rival), total=pl.lit(float(explained.total[0]))
    )


def as_polars(table: pl.DataFrame, data: Annotations) -> pl.DataFrame:
    """Names of mixed types stay text, because a Polars column has one type."""
    for column, names in _typed_columns(table, data).items():
        if len(set(map(type, names))) > 1 or isinstance(names[0], tuple):
            continue
        try:
            values = pl.Series(list(names))
        except (OverflowError, TypeError):  # such as an id of more digits than any integer type
            continue
        if values.dtype != pl.Object:
            table = table.with_columns(pl.col(column).replace_strict(as_text(names), values))
    return table


def as_pandas(table: pl.DataFrame, data: Annotations) -> Any:
    """This goes through NumPy, so that it needs no PyArrow."""
    pd = optional("pandas", "to_pandas")
    columns: dict[str, Any] = {column.name: column.to_numpy(writable=True) for column in table}
    for column, names in _typed_columns(table, data).items():
        by_text = {str(name): name for name in names}
        values = pd.Series(list(map(by_text.get, table[column])), dtype=object)
        columns[column] = values if table[column].has_nulls() else values.infer_objects()
    return pd.DataFrame(columns)


def optional(module: str, purpose: str) -> ModuleType:
    """Import a library that jaxds does not install by itself."""
    try:
        return import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise ImportError(f"{purpose} needs {package}: pip install {package}") from error


def _typed_columns(table: pl.DataFrame, data: Annotations) -> dict[str, Names]:
    """The columns whose names are not all text, each with all the names of its kind."""
    return {
        column: getattr(data, kind)
        for kind, columns in _NAME_COLUMNS.items()
        for column in columns
        if column in table.columns and set(map(type, getattr(data, kind))) != {str}
    }


def parameter_columns(result: Fit, unit: str) -> Columns:
    """Those of each "worker" or "task"."""
    columns = _of_crowd(result.crowd, result.data.in_numpy(), unit)
    if unit == "task" and (values := rating_values(result)) is not None:
        columns |= expected_ratings(values, result.probabilities)
    if unit == "worker" and (raters := raters_of(result)):
        for name, interval in raters._asdict().items():
            columns |= interval.columns(name)
    return columns


def raters_of(result: Fit) -> RaterFigures | None:
    """The raters' figures, if the classes are three or more ordered numbers."""
    values = rating_values(result)
    return None if values is None or len(values) < 3 else rater_figures(result.data.in_numpy())


def rating_values(result: Fit) -> np.ndarray | None:
    """The classes as numbers, if they are ordered ones."""
    ordered = result.options.get("ordered") or result.data.scale
    return as_numbers(result.data.classes) if ordered and not result.is_latent else None


def expected_ratings(values: np.ndarray, probabilities: np.ndarray) -> Columns:
    """The mean and standard deviation of each task's true rating."""
    mean = probabilities @ values
    variance = np.maximum(probabilities @ values**2 - mean**2, 0)
    return {"expected_rating": mean, "rating_spread": np.sqrt(variance)}


def _of_crowd(crowd: Crowd, data: Annotations, unit: str) -> Columns:
    """Sizes can coincide, so a figure is the workers' if it doubles in length when they do."""
    size = len(getattr(data, f"{unit}s"))
    figures = {name: x for name, x in _reported(crowd).items() if np.shape(x) == (size,)}
    if not figures or (axes := find_axes(crowd, data, unit)) is None:
        return {}
    doubled = _reported(along_axes(lambda x: x.repeat(2, axis=0), crowd, axes))
    return {name: np.asarray(x) for name, x in figures.items() if len(doubled[name]) > size}


def _reported(crowd: Crowd) -> dict[str, Any]:
    """The attributes that each part names in `reported`, or else its parameters."""
    figures: dict[str, Any] = {}
    asked = [name for part in crowd for name in getattr(part, "reported", ())]
    for part in (crowd.answers, crowd.truth):
        fields = getattr(part, "_fields", None) or getattr(part, "__dict__", ())
        free = [x for x in fields if x not in getattr(part, "fixed", ())]
        figures |= {name: getattr(part, name) for name in getattr(part, "reported", free)}
    return {
        name: x for name, x in figures.items() if is_float(x) or (is_array(x) and name in asked)
    }
