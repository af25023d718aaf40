"""The report's pictures in matplotlib, which is imported only when one is drawn."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from jaxds.data import Names
from jaxds.report.tables import optional

_BLUE, _ORANGE = "#2563a8", "#c2570c"
_NAMED = 40  # ticks on an axis; more would overprint
_NUMBERED = 12  # rows of a heat map whose cells still hold their numbers
_CHARACTERS = 24  # of a name at a tick


def class_shares(classes: pl.DataFrame, ax: Any) -> Any:
    """Bars with intervals."""
    ax, rows = _axes(ax, len(classes)), np.arange(len(classes))
    ax.barh(rows, classes["share"], color=_BLUE)
    ax.hlines(rows, classes["share_low"], classes["share_high"], color="black")
    _name_ticks(ax.yaxis, classes["class"])
    ax.set(xlabel="share of tasks, with 95% interval", ylim=(len(rows) - 0.5, -0.5))
    return ax


def accuracies(workers: pl.DataFrame, ax: Any) -> Any:
    """A dot and a line for each worker."""
    ax, ranked = _axes(ax, len(workers)), workers.with_row_index("rank")
    flagged = ranked["flags"].is_not_null()
    for mask, colour, label in ((~flagged, _BLUE, "no flag"), (flagged, _ORANGE, "flagged")):
        if len(part := ranked.filter(mask)):
            ends = part["accuracy_low"], part["accuracy_high"]
            ax.hlines(part["rank"], *ends, color=colour, alpha=0.4)
            ax.plot(part["accuracy"], part["rank"], ".", color=colour, label=label)
    _name_ticks(ax.yaxis, workers["worker"])
    ax.set(xlabel="accuracy, with 95% interval", xlim=(0, 1.01), ylim=(len(ranked) - 0.5, -0.5))
    ax.legend()
    return ax


def recalls(table: pl.DataFrame, ax: Any) -> Any:
    """A dot and a line for each worker and class."""
    ax, by_class = _axes(ax, len(table)), table.partition_by("class", maintain_order=True)
    for at, rows in enumerate(by_class):
        place = np.arange(len(rows)) + (at + 0.5) / len(by_class) * 0.7 - 0.35
        ax.hlines(place, rows["recall_low"], rows["recall_high"], color=f"C{at}", alpha=0.5)
        name = f"{rows['measure'][0]} ({rows['class'][0][:_CHARACTERS]})".replace("$", r"\$")
        ax.plot(rows["recall"], place, ".", color=f"C{at}", label=name)
    _name_ticks(ax.yaxis, rows["worker"])
    ax.set(xlabel="right answers, with 95% interval", xlim=(0, 1.01), ylim=(len(rows) - 0.5, -0.5))
    ax.legend()
    return ax


def confusion(matrix: np.ndarray, classes: Names, title: str, ax: Any) -> Any:
    """One row a true class, as in `confusion.csv`."""
    ax = _heat_map(matrix.T, classes, 1, "{:.0%}", ax)
    ax.set(xlabel="answer", ylabel="true class")
    ax.set_title(title, parse_math=False)
    return ax


def overlap(shared: np.ndarray, workers: Names, ax: Any) -> Any:
    """The diagonal is left blank, as its large counts would take up the colour scale."""
    between = np.where(np.eye(len(shared), dtype=bool), np.nan, shared)
    ax = _heat_map(between, workers, np.nanmax(between, initial=1), "{:.0f}", ax)
    ax.set_title("Tasks that both answered")
    return ax


def _heat_map(values: np.ndarray, names: Names, top: float, style: str, ax: Any) -> Any:
    ax = _axes(ax, len(names) + 8)
    ax.figure.colorbar(ax.imshow(values, cmap="Blues", vmin=0, vmax=top), ax=ax)
    _name_ticks(ax.xaxis, names, rotation=90)
    _name_ticks(ax.yaxis, names)
    for row, column in np.argwhere(np.isfinite(values) & (len(names) <= _NUMBERED)):
        value = values[row, column]
        colour = "white" if value > top / 2 else "black"
        size = min(10, 70 / len(names))  # points, so that four digits fit a cell
        ax.text(column, row, style.format(value), ha="center", va="center", c=colour, size=size)
    return ax


def _axes(ax: Any, rows: int) -> Any:
    if ax is not None:
        return ax
    size = 7, 2 + 0.16 * min(rows, _NAMED)
    return optional("matplotlib.pyplot", "plotting").subplots(figsize=size, layout="constrained")[1]


def _name_ticks(axis: Any, names: Iterable[object], **style: Any) -> None:
    """A name between dollar signs stays a name, and is not typeset as mathematics."""
    texts = [x if len(x) <= _CHARACTERS else f"{x[:_CHARACTERS]}…" for x in map(str, names)]
    if len(texts) <= _NAMED:
        axis.set_ticks(range(len(texts)), texts, parse_math=False, **style)
