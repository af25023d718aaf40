"""Markdown tables and figures, in one style."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

_PANEL = 4.0, 3.2  # inches
_DPI = 90  # sharp enough to read, and small enough to keep in a repository


def markdown(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    """A table with names to the left and numbers to the right."""
    rule = ["---", *["--:"] * (len(header) - 1)]
    lines = (" | ".join("–" if x is None else str(x) for x in row) for row in (header, rule, *rows))
    return "".join(f"| {line} |\n" for line in lines)


def spread_table(frame: pl.DataFrame, rows: str, columns: str, value: str, digits: int = 2) -> str:
    """The mean and the standard deviation of `value` over the trials."""
    entries = {}
    for key, trials in frame.drop_nulls(value).group_by(rows, columns):
        values = trials[value].to_numpy()
        spread = f" ± {values.std(ddof=1):.{digits}f}" if len(values) > 1 else ""
        entries[key] = f"{values.mean():.{digits}f}{spread}"
    names, header = (frame[axis].unique(maintain_order=True) for axis in (rows, columns))
    body = ([name, *(entries.get((name, column)) for column in header)] for name in names)
    return markdown([rows, *header], body)


def panels(count: int, rows: int = 1, height: float = _PANEL[1]) -> tuple[Figure, list[Axes]]:
    """A figure with so many panels in each row. It needs no display."""
    figure = Figure(figsize=(_PANEL[0] * count, height * rows), dpi=_DPI, layout="constrained")
    axes = list(figure.subplots(rows, count, squeeze=False).flat)
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.25)
        panel.set_axisbelow(True)
    return figure, axes


def curves(panel: Axes, frame: pl.DataFrame, x: str, y: str, by: str) -> None:
    """A line for each value of `by`: the mean over the trials, with its standard error."""
    for (name,), line in frame.drop_nulls(y).group_by(by, maintain_order=True):
        error = (pl.col(y).std() / pl.len().sqrt()).fill_null(0).alias("standard error")
        points = line.group_by(x).agg(pl.col(y).mean(), error).sort(x)
        panel.errorbar(*points.to_numpy().T, marker="o", markersize=4, capsize=2, label=str(name))
    panel.set(xlabel=x, ylabel=y)
    panel.legend(frameon=False, fontsize="small")


def dots(panel: Axes, frame: pl.DataFrame, names: str, x: str, by: str) -> None:
    """A row for each name, with the mean of `x` as a mark for each value of `by`."""
    order = frame[names].unique(maintain_order=True).to_list()
    groups = frame.drop_nulls(x).group_by(by, maintain_order=True)
    for ((label,), group), marker in zip(groups, "ox+sd^v" * len(frame), strict=False):
        means = group.group_by(names).agg(pl.col(x).mean())
        panel.plot(means[x], [order.index(name) for name in means[names]], marker, label=str(label))
    panel.set_yticks(range(len(order)), map(str, order))
    panel.set(xlabel=x, ylim=(len(order) - 0.5, -0.5))


def save(figure: Figure, folder: Path, name: str) -> str:
    """Write a figure, and return the Markdown that shows it."""
    figure.savefig(folder / f"{name}.png")
    return f"![{name}]({name}.png)\n"
