"""`report.html`: the findings as JSON inside one page, whose script draws them as text nodes."""

import base64
import hashlib
import json
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np
import polars as pl

from jaxds import __version__
from jaxds.analysis.explanation import answer_weights, rivals
from jaxds.checks.overlap import worker_groups
from jaxds.checks.scores import Scores
from jaxds.report.findings import FLAGS, Findings
from jaxds.report.notebook import bullets
from jaxds.report.tables import pick

# These keep the page to a few megabytes whatever the data. It says what it leaves out.
_LISTED = 500  # rows in each list of tasks or pairs
_TASKS, _ANSWERS = 5000, 100_000  # that can be explained
_ANSWERS_A_TASK = 50  # those with the most weight
_CELLS = 2_000_000  # in all heat maps
_CLASSES = 100  # the commonest, in a heat map
_CHARACTERS = 300  # of a task's name, which can be a whole document


def render(found: Findings, scores: Scores | None) -> str:
    """The page. Its policy lets only its own script run, and nothing load."""
    template, style, script = (
        files("jaxds.report").joinpath(f"page.{kind}").read_text("utf-8")
        for kind in ("html", "css", "js")
    )
    result = found.result
    # With no "<" in it, no name can end the script element that holds the data.
    content = json.dumps(_content(found), separators=(",", ":")).replace("<", "\\u003c")
    return Template(template).substitute(
        style=style,
        script=script,
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        content=content,
        version=__version__,
        summary=bullets(found.headlines(scores)),
        warnings=bullets(result.warnings),
        notes=bullets(result.notes),
        flags=bullets(f"{flag}: {meaning}" for flag, meaning in FLAGS.items()),
    )


def _content(found: Findings) -> dict[str, Any]:
    data, result = found.data, found.result
    overruled, requests = found.overruled[:_LISTED], found.requests.task[:_LISTED]
    tasks = _explained_tasks(found, np.concatenate([overruled, requests]))
    busiest, shared = found.overlap
    return {
        "workerNames": list(map(str, data.workers)),
        "classes": _records(found.table("classes")),
        "workers": _records(found.table("workers"), found.ranking),
        "disagreements": _records(found.table("disagreements").head(_LISTED), overruled),
        "relabel": _records(found.table("relabel").head(_LISTED), requests),
        "copies": _records(found.table("copies").head(_LISTED)),
        "tasks": _explanations(found, tasks),
        "totals": {
            "tasks": len(data.tasks),
            "disagreements": len(found.overruled),
            "copies": len(found.copies.first),
            "groups": len(np.unique(worker_groups(data)[0][found.load > 0])),
        },
        "unit": "votes" if result.rule.name == "vote" else "log-odds",
        "followsRule": result.follows_rule,
        "confusion": _heat_maps(found),
        "overlap": {"workers": busiest.tolist(), "shared": shared.tolist()},
    }


def _records(table: pl.DataFrame, ids: np.ndarray | None = None) -> dict[str, list[Any]]:
    """Columns for the script. `id` is a position in the data."""
    table = table.with_columns(pl.col(pl.Float64).round(6).fill_nan(None))
    if "task" in table.columns:
        table = table.with_columns(pl.col("task").str.head(_CHARACTERS))
    return table.to_dict(as_series=False) | ({} if ids is None else {"id": ids.tolist()})


def _explained_tasks(found: Findings, listed: np.ndarray) -> np.ndarray:
    """Those that the page lists, and then the least confident while there is room."""
    priority = found.result.confidence
    priority[listed] = -1
    tasks = np.argsort(priority, kind="stable")[:_TASKS]
    depth = np.minimum(
        np.bincount(found.data.task, minlength=len(priority))[tasks], _ANSWERS_A_TASK
    )
    tasks = tasks[np.cumsum(depth) <= _ANSWERS]
    return tasks[np.argsort(found.result.confidence[tasks], kind="stable")]


def _explanations(found: Findings, tasks: np.ndarray) -> dict[str, list[Any]]:
    data, result = found.data, found.result
    rows = np.flatnonzero(np.isin(data.task, tasks, kind="table"))
    weights = answer_weights(result, rows).round(2)
    answers: dict[int, list[Any]] = {task: [] for task in tasks.tolist()}
    order = np.argsort(-np.abs(weights), kind="stable")
    columns = (x[rows[order]].tolist() for x in (data.task, data.worker, data.answer))
    for task, *answer in zip(*columns, weights[order].tolist(), strict=True):
        answers[task].append(answer)
    second = rivals(result, tasks)
    table = found.table("labels").select("task", "label", "confidence")[tasks]
    table = table.with_columns(
        rival=pick(data.classes, second),
        rival_probability=pl.Series(result.probabilities[tasks, second]),
        gold=pl.Series(result.is_gold[tasks]),
    )
    return _records(table, tasks) | {
        "depth": list(map(len, answers.values())),
        "answers": [given[:_ANSWERS_A_TASK] for given in answers.values()],
    }


def _heat_maps(found: Findings) -> dict[str, Any]:
    """Whole percentages, a byte each, as (matrix, truth, answer). The first is the crowd's."""
    confusion, prior = map(np.asarray, found.result.params)
    classes = np.sort(np.argsort(-prior, kind="stable")[:_CLASSES])
    workers = np.argsort(-found.load, kind="stable")[: _CELLS // len(classes) ** 2]
    matrices = np.concatenate(
        [found.crowd[np.ix_(classes, classes)][None], confusion[np.ix_(workers, classes, classes)]]
    )
    percent = (100 * matrices.transpose(0, 2, 1)).round().astype(np.uint8)
    return {
        "classes": classes.tolist(),
        "workers": workers.tolist(),
        "percent": base64.b64encode(percent.tobytes()).decode(),
    }
