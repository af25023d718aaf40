"""A result as tables. Names are written verbatim, so that they join back to the input."""

import io
from collections.abc import Iterable, Mapping

import numpy as np
import polars as pl

from jaxds.analysis.interval import Interval
from jaxds.analysis.own_columns import own_columns
from jaxds.data import Annotations, Names, PackedNames, take_names
from jaxds.fitting.costs import cheapest
from jaxds.fitting.result import Fit
from jaxds.io.read.columns import usual
from jaxds.io.read.names import CHANGED, FORMULA, column_key


def labels_table(result: Fit) -> pl.DataFrame:
    """One row a task: its label, the confidence and each class's probability."""
    data = result.data
    known = pl.Series(result.positions >= 0)
    values = pl.DataFrame(
        {
            "label": as_text(data.classes).gather(result.positions.clip(0).astype(np.uint32)),
            "confidence": result.confidence,
            **_by_class(data.classes, result.probabilities),
        }
    )
    values = with_own_columns(values, result, "task")
    cells = pl.all() if known.all() else pl.when(known).then(pl.all())
    table = values.select(as_text(data.tasks).alias("task"), cells)
    if "costs" in result.options:
        chosen, cost = cheapest(result)
        table = table.with_columns(
            least_cost_label=pl.when(known).then(as_text(data.classes).gather(chosen.clip(0))),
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


def with_own_columns(table: pl.DataFrame, result: Fit, unit: str) -> pl.DataFrame:
    """Add the model's own figures of each "worker" or "task". A name in use gets a prefix."""
    return table.with_columns(
        pl.Series("model_" * (name in table.columns) + name, x, nan_to_null=True)
        for name, x in own_columns(result, unit).items()
    )


def agreement_table(measures: Mapping[str, Interval]) -> pl.DataFrame:
    """One row a measure of agreement."""
    schema = {"measure": pl.String, "value": pl.Float64, "low": pl.Float64, "high": pl.Float64}
    return pl.DataFrame([(name, *x[:3]) for name, x in measures.items()], schema, orient="row")


def confusion_table(result: Fit) -> pl.DataFrame:
    """One row a worker and true class: the probability of each answer."""
    data = result.data
    _, workers, classes = data.shape
    rows = np.asarray(result.params.confusion).transpose(0, 2, 1).reshape(-1, classes)
    return pl.DataFrame(
        {
            "worker": as_text(data.workers).gather(np.repeat(np.arange(workers), classes)),
            "truth": as_text(data.classes).gather(np.tile(np.arange(classes), workers)),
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
