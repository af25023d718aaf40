"""Results as HTML: a glance for notebooks, and `report.html`, which draws its JSON as text."""

import base64
import hashlib
import json
import shlex
from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files
from string import Template

import numpy as np

from jaxds import __version__
from jaxds.analysis.figures import Figures
from jaxds.checks.scores import Scores
from jaxds.errors import count
from jaxds.fitting.record import FLAGS
from jaxds.fitting.result import Fit
from jaxds.report.catalogue import Catalogue
from jaxds.report.findings import Findings
from jaxds.report.headlines import headlines
from jaxds.report.page.content import page_content

# One script is made of these. Each uses only those before it.
_TOOLS = "dom", "names", "navigation", "list", "heat"
_SCRIPTS = *_TOOLS, "ratings", "workers", "explanation", "tasks", "pairs", "overview"
_GOLD = 100  # tasks to have checked
_ROWS = 8


def render(report: Catalogue, scores: Scores | None, typed: Sequence[str] | None) -> str:
    """The page. Its policy lets only its own script run, and nothing load."""
    report.result.require_classes("the report")
    result, source = report.result, report.data.source
    script = "\n".join(['"use strict";', *(_part(f"{name}.js") for name in _SCRIPTS)])
    # With no "<" in it, no name can end the script element that holds the data.
    shown = page_content(report) | {"commands": commands(report, typed)}
    content = json.dumps(shown, separators=(",", ":")).replace("<", "\\u003c")
    return Template(_part("page.html")).substitute(
        title=escape(f"Label report: {source}" if source else "Label report"),
        tab=escape(f"{count(len(report.data.tasks), 'task')} of {source or 'a label report'}"),
        style=_part("page.css"),
        script=script,
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        content=content,
        version=__version__,
        summary=bullets(headlines(report, scores)),
        warnings=bullets(result.warnings),
        notes=bullets(result.notes),
        flags=bullets(f"{flag}: {meaning}" for flag, meaning in FLAGS.items()),
    )


def _part(name: str) -> str:
    return files(__name__).joinpath(name).read_text("utf-8")


def commands(report: Findings, typed: Sequence[str] | None) -> dict[str, str]:
    """`typed` is the fit's files and flags, or None in Python."""
    budget, gold = len(report.requests.task), min(_GOLD, int((~report.result.is_gold).sum()))
    if typed is None:
        return {
            "leaveOut": 'leave_out_flagged="spammer"',
            "queue": f"result.report.queue({budget})",
            "gold": f"result.report.draw_gold({gold})",
        }

    def line(command: str, flags: str) -> str:
        return f"jaxds {command} {flags} {shlex.join(typed)}".encode(errors="replace").decode()

    return {
        "leaveOut": line("fit", "--leave-out-flagged spammer --out without-spammers"),
        "queue": line("queue", f"--budget {budget} --out to-relabel"),
        "gold": line("queue", f"--draw-gold {gold} --out to-check"),
    }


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
