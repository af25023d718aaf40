"""Markdown tables and figures, in one style."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from math import inf
from pathlib import Path
from typing import Any

import polars as pl
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from experiments.published import NAMES

_PANEL = 4.0, 3.2  # inches
_MARKERS = "osD^vx+"
_DPI = 90  # sharp enough to read, and small enough to keep in a repository


def paper_name(name: object) -> str:
    """A method's name in the paper, with any remark after a comma. Other names stay as they are."""
    method, comma, remark = str(name).partition(",")
    return NAMES.get(method, method) + comma + remark


def markdown(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    """A table with names to the left and numbers to the right."""
    rule = ["---", *["--:"] * (len(header) - 1)]
    lines = (" | ".join("–" if x is None else str(x) for x in row) for row in (header, rule, *rows))
    return "".join(f"| {line} |\n" for line in lines)


def spread_table(
    frame: pl.DataFrame,
    rows: str,
    columns: str,
    value: str,
    digits: int = 2,
    published: Mapping[tuple[str, str], float] | None = None,
) -> str:
    """The mean and the standard deviation of `value` over the trials, and any published figure."""
    entries = {}
    for (row, column), trials in frame.drop_nulls(value).group_by(rows, columns):
        values = trials[value].to_numpy()
        spread = f" ± {values.std(ddof=1):.{digits}f}" if len(values) > 1 else ""
        figure = (published or {}).get((str(row).partition(",")[0], column))
        beside = "" if figure is None else f" ({_as_printed(figure, digits)})"
        entries[row, column] = f"{values.mean():.{digits}f}{spread}{beside}"
    names, header = (frame[axis].unique(maintain_order=True) for axis in (rows, columns))
    body = (
        [paper_name(name), *(entries.get((name, column)) for column in header)] for name in names
    )
    return markdown([rows, *header], body)


def _as_printed(figure: float, digits: int) -> str:
    """With at least as many decimals as ours, and with all of its own."""
    return max(f"{figure:.{digits}f}", f"{figure:g}", key=len)


def panels(
    count: int,
    rows: int = 1,
    height: float = _PANEL[1],
    share_rows: bool = False,
    width: float = _PANEL[0],
) -> tuple[Figure, list[Axes]]:
    """A figure with so many panels in each row. It needs no display."""
    figure = Figure(figsize=(width * count, height * rows), dpi=_DPI, layout="constrained")
    axes = list(figure.subplots(rows, count, squeeze=False, sharey=share_rows).flat)
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.25)
        panel.set_axisbelow(True)
    return figure, axes


def log_ticks(panel: Axes, sizes: Iterable[float]) -> None:
    """A logarithmic x-axis with a tick at each size."""
    ticks = sorted(set(sizes))
    panel.set_xscale("log")
    panel.set_xticks(ticks, [f"{x / 1000:g}k" if x >= 1000 else f"{x:g}" for x in ticks])
    panel.set_xticks([], minor=True)


def curves(panel: Axes, frame: pl.DataFrame, x: str, y: str, by: str) -> None:
    """A line for each value of `by`: the mean over the trials, with its standard error."""
    markers = cycle(_MARKERS)
    for (name,), line in frame.drop_nulls(y).group_by(by, maintain_order=True):
        points = _means(line, x, y).sort(x)
        panel.errorbar(
            *points.to_numpy().T,
            marker=next(markers),
            markersize=4,
            capsize=2,
            label=paper_name(name),
        )
    panel.set(xlabel=x, ylabel=y)
    panel.legend(frameon=False, fontsize="small")


def dots(
    panel: Axes,
    frame: pl.DataFrame,
    names: str,
    x: str,
    by: str | None = None,
    order: Sequence[str] = (),
    limit: float = inf,
) -> None:
    """A row for each name, with the mean of `x` and its standard error for each value of `by`.

    The axis ends at `limit`. A row with a mean beyond it has its means written in the margin.
    """
    rows = list(order) or frame[names].unique(maintain_order=True).to_list()
    known = frame.drop_nulls(x)
    groups = known.partition_by(by, as_dict=True) if by else {("",): known}
    means = {label: _means(group, names, x) for (label,), group in groups.items()}
    for at, (label, group) in enumerate(means.items()):
        found, mean, error = group.filter(pl.col(x) <= limit).get_columns()
        shift = 0.6 * ((at + 0.5) / len(groups) - 0.5)
        heights = [rows.index(name) + shift for name in found]
        style: dict[str, Any] = {"markersize": 4, "capsize": 2, "label": str(label)}
        panel.errorbar(mean, heights, xerr=error, fmt=_MARKERS[at % len(_MARKERS)], **style)
    panel.set_yticks(range(len(rows)), map(paper_name, rows))
    panel.set(xlabel=x, ylim=(len(rows) - 0.5, -0.5))
    if limit < inf:
        every = pl.concat(means.values()).group_by(names).agg(x)
        beyond = {rows.index(name): xs for name, xs in every.iter_rows() if max(xs) > limit}
        _write_in_margin(panel, limit, beyond)


def _write_in_margin(panel: Axes, limit: float, beyond: dict[int, list[float]]) -> None:
    panel.set_xlim(right=limit + 0.02 * (limit - panel.get_xlim()[0]))
    place: dict[str, Any] = {"xycoords": ("axes fraction", "data"), "va": "center"}
    for row, (first, *others) in beyond.items():
        text = " ".join([f"→ {first:.1f}", *(f"({x:.1f})" for x in others)])
        panel.annotate(text, (1.01, row), fontsize="small", color="0.3", **place)


def save(figure: Figure, folder: Path, name: str) -> str:
    """Write a figure as PDF, SVG and PNG, and return the Markdown that shows it."""
    figure.savefig(folder / f"{name}.png")
    figure.set_layout_engine("none")  # the layout is done, and is slow
    # Fonts that publishers accept, and files that change only when the figure does.
    with rc_context({"pdf.fonttype": 42, "svg.hashsalt": name}):
        figure.savefig(folder / f"{name}.pdf", metadata={"CreationDate": None})
        figure.savefig(folder / f"{name}.svg", metadata={"Date": None})
    return f"![{name}]({name}.png)\n"


def _means(frame: pl.DataFrame, key: str, value: str) -> pl.DataFrame:
    """For each key the mean, and its standard error, which one trial leaves undefined."""
    error = (pl.col(value).std() / pl.len().sqrt()).fill_null(float("nan")).alias("standard error")
    return frame.group_by(key, maintain_order=True).agg(pl.col(value).mean(), error)
