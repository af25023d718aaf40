"""A result at a glance, for notebooks."""

from collections.abc import Iterable
from html import escape

import numpy as np

from jaxds.analysis.figures import Figures
from jaxds.fitting.result import Fit

_ROWS = 8


def result_html(figures: Figures) -> str:
    """The sizes, the warnings and notes, the first labels and the ends of the workers' ranking."""
    result, data = figures.result, figures.data
    is_plain = not (result.has_random_gold or result.predicted)  # which spares the intervals
    accuracy = result.params.accuracy if is_plain else figures.accuracy.estimate
    tasks = [
        (task, result.labels[at], f"{result.probabilities[at].max():.3f}")
        for at, task in enumerate(data.tasks[:_ROWS])
        if result.answered[at]
    ]
    ranked = np.argsort(-accuracy, kind="stable")
    ends = np.delete(ranked, slice(_ROWS // 2, -_ROWS // 2))
    workers = [(data.workers[at], f"{accuracy[at]:.3f}") for at in ends.tolist()]
    return (
        f"<div><p><strong>jaxds {escape(result.method)}</strong>: {data.describe()}</p>"
        f'{bullets(remarks(result))}<div style="display:flex;gap:2em;align-items:start">'
        f"{_table(('first tasks', 'label', 'confidence'), tasks)}"
        f"{_table(('best and worst workers', 'accuracy'), workers)}</div>"
        "<p>More in <code>.to_pandas()</code>, <code>.to_polars()</code> and "
        "<code>.report</code>.</p></div>"
    )


def remarks(result: Fit) -> list[str]:
    """The warnings and then the notes, each marked as such."""
    return [f"Warning: {x}" for x in result.warnings] + [f"Note: {x}" for x in result.notes]


def bullets(lines: Iterable[str]) -> str:
    """Text as an HTML list, or nothing."""
    items = "".join(f"<li>{escape(line)}</li>" for line in lines)
    return items and f"<ul>{items}</ul>"


def _table(header: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    def line(cells: Iterable[object], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(str(cell))}</{tag}>' for cell in cells)}</tr>"

    return f"<table>{line(header, 'th')}{''.join(line(row, 'td') for row in rows)}</table>"
