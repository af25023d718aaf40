"""A ranking as an SVG picture: a dot and an interval for each item. It needs no matplotlib."""

from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
import polars as pl

_ITEMS, _CHARACTERS = 60, 34  # the most that are shown
_ROW, _TOP, _NAMES, _LEFT, _RIGHT, _WIDTH = 20, 58, 250, 270, 670, 790  # pixels
_BLUE, _GREY, _FAINT = "#2563a8", "#555555", "#e2e2e2"


def draw_ranking(items: pl.DataFrame) -> str:
    """The first rows of a table of items. Each group gets a heading, if there are several."""
    shown, groups = items.head(_ITEMS), items["group"].n_unique()
    low, high = shown["score_low"].to_numpy().min(), shown["score_high"].to_numpy().max()
    bottom = _TOP + _ROW * (len(shown) + (groups > 1) * shown["group"].n_unique())
    height = bottom + 50
    size = {"width": str(_WIDTH), "height": str(height), "viewBox": f"0 0 {_WIDTH} {height}"}
    style = {"font-family": "sans-serif", "font-size": "12"}
    picture = Element("svg", size | style, xmlns="http://www.w3.org/2000/svg")

    def add(tag: str, text: str | None = None, **given: Any) -> None:
        attributes = {name.replace("_", "-"): str(value) for name, value in given.items()}
        SubElement(picture, tag, attributes).text = text

    def x(score: float) -> float:
        return round(float(np.interp(score, (low, high), (_LEFT, _RIGHT))), 1)

    add("rect", width="100%", height="100%", fill="white")
    part = f": the first {len(shown)} of {len(items):,} items" * (len(shown) < len(items))
    add("text", f"Ranking, with 95% intervals{part}", x=16, y=24, font_size=15, font_weight="bold")
    add("text", "rank", x=_RIGHT + 20, y=_TOP - 6, fill=_GREY)
    middle = x((low + high) / 2)
    add("text", "score (higher is better)", x=middle, y=bottom + 38, text_anchor="middle")
    for tick in _ticks(low, high):
        add("line", x1=x(tick), x2=x(tick), y1=_TOP - 4, y2=bottom + 4, stroke=_FAINT)
        add("text", f"{tick:g}", x=x(tick), y=bottom + 18, text_anchor="middle", fill=_GREY)
    y, group = _TOP - _ROW // 2, None
    for row in shown.iter_rows(named=True):
        if groups > 1 and group != (group := row["group"]):
            y += _ROW
            add("text", f"group {group} of {groups:,}", x=16, y=y + 4, font_weight="bold")
        y += _ROW
        ends = {"x1": x(row["score_low"]), "x2": x(row["score_high"]), "y1": y, "y2": y}
        ranks = f" ({row['rank_low']}–{row['rank_high']})" * (row["rank_low"] < row["rank_high"])
        add("text", _shortened(row["item"]), x=_NAMES, y=y + 4, text_anchor="end")
        add("line", None, **ends, stroke=_BLUE, stroke_width=2, stroke_opacity=0.5)
        add("circle", cx=x(row["score"]), cy=y, r=3.5, fill=_BLUE)
        add("text", f"{row['rank']}{ranks}", x=_RIGHT + 20, y=y + 4)
    return tostring(picture, encoding="unicode")


def _ticks(low: float, high: float) -> np.ndarray:
    """Up to eight round numbers."""
    steps = np.outer(10.0 ** np.arange(-6, 4), [1, 2, 5]).ravel()
    step = steps[np.searchsorted(steps, (high - low) / 8)]
    return np.arange(np.ceil(low / step), np.floor(high / step) + 1).astype(int) * step


def _shortened(name: object) -> str:
    """Long names often differ only at the end, so the middle goes. XML bars control characters."""
    text, half = "".join(x if x.isprintable() else " " for x in str(name)), _CHARACTERS // 2
    return text if len(text) <= _CHARACTERS else f"{text[:half]}…{text[1 - half :]}"
