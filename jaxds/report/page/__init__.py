"""`report.html`: the findings as JSON inside one page, whose script draws them as text nodes."""

import base64
import hashlib
import json
from collections.abc import Sequence
from html import escape
from importlib.resources import files
from string import Template

from jaxds import __version__
from jaxds.checks.scores import Scores
from jaxds.fitting.record import FLAGS
from jaxds.phrases import count
from jaxds.report.catalogue import Catalogue
from jaxds.report.headlines import headlines
from jaxds.report.notebook import bullets
from jaxds.report.page.commands import commands
from jaxds.report.page.content import page_content

# One script is made of these. Each uses only those before it.
_TOOLS = "dom", "names", "navigation", "list", "heat"
_SCRIPTS = *_TOOLS, "ratings", "workers", "explanation", "tasks", "pairs", "overview"


def render(found: Catalogue, scores: Scores | None, typed: Sequence[str] | None) -> str:
    """The page. Its policy lets only its own script run, and nothing load."""
    result, source = found.result, found.data.source
    script = "\n".join(['"use strict";', *(_part(f"{name}.js") for name in _SCRIPTS)])
    # With no "<" in it, no name can end the script element that holds the data.
    shown = page_content(found) | {"commands": commands(found, typed)}
    content = json.dumps(shown, separators=(",", ":")).replace("<", "\\u003c")
    return Template(_part("page.html")).substitute(
        title=escape(f"Label report: {source}" if source else "Label report"),
        tab=escape(f"{count(len(found.data.tasks), 'task')} of {source or 'a label report'}"),
        style=_part("page.css"),
        script=script,
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        content=content,
        version=__version__,
        summary=bullets(headlines(found, scores)),
        warnings=bullets(result.warnings),
        notes=bullets(result.notes),
        flags=bullets(f"{flag}: {meaning}" for flag, meaning in FLAGS.items()),
    )


def _part(name: str) -> str:
    return files(__name__).joinpath(name).read_text("utf-8")
